module.exports = require('./load.cjs')('../adapters/fastify.js', () => require('../adapters/fastify.js'))
