module.exports = require('./load.cjs')('../adapters/tus/index.js', () => require('../adapters/tus/index.js'))
