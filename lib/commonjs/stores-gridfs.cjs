module.exports = require('./load.cjs')('../stores/gridfs.js', () => require('../stores/gridfs.js'))
