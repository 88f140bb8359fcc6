module.exports = require('./load.cjs')('../stores/file.js', () => require('../stores/file.js'))
