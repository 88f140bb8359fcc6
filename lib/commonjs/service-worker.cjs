module.exports = require('./load.cjs')('../browser/service-worker.js', () => require('../browser/service-worker.js'))
