module.exports = require('./load.cjs')('../archive/index.js', () => require('../archive/index.js'))
