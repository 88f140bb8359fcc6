module.exports = require('./load.cjs')('../stores/memory.js', () => require('../stores/memory.js'))
