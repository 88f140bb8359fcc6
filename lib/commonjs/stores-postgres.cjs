module.exports = require('./load.cjs')('../stores/postgres.js', () => require('../stores/postgres.js'))
