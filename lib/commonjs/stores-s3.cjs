module.exports = require('./load.cjs')('../stores/s3.js', () => require('../stores/s3.js'))
