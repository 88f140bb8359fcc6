module.exports = require('./load.cjs')('../stores/address.js', () => require('../stores/address.js'))
