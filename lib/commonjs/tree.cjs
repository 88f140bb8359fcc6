module.exports = require('./load.cjs')('../tree/index.js', () => require('../tree/index.js'))
