module.exports = require('./load.cjs')('../index.js', () => require('../index.js'))
