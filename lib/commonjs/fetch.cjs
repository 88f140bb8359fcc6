module.exports = require('./load.cjs')('../adapters/fetch.js', () => require('../adapters/fetch.js'))
