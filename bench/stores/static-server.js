// A child process that serves the directory in argv[2], and sends its URL to the parent.
import express from 'express'

const server = express()
  .use(express.static(process.argv[2]))
  .listen(0, '127.0.0.1', () => {
    const { port } = /** @type {import('node:net').AddressInfo} */ (server.address())
    process.send?.(`http://127.0.0.1:${port}/`)
  })
process.on('disconnect', () => process.exit())
