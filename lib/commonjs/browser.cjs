module.exports = require('./load.cjs')('../browser/index.js', () => require('../browser/index.js'))
