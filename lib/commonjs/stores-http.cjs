module.exports = require('./load.cjs')('../stores/http.js', () => require('../stores/http.js'))
