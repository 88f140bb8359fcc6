module.exports = require('./load.cjs')('../adapters/express/index.js', () => require('../adapters/express/index.js'))
