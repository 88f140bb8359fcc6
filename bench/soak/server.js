/**
 * The server under load. Over IPC it receives a store's configuration, sends its address, and replies to each later
 * message with its usage.
 */

import { once } from 'node:events'
import { existsSync, readdirSync } from 'node:fs'
import express from 'express'
import multer from 'multer'
import { multerStorage, serve, upload } from '../../lib/adapters/express/index.js'
import { createVault, generateKey } from '../../lib/index.js'
import { openStore } from '../../test/support/stores/open.js'

/**
 * @typedef {object} Usage
 * @property {number} rss
 * @property {number} peakRss
 * @property {number} held `heapUsed` plus `arrayBuffers`, in bytes.
 * @property {number} descriptors Open file descriptors, or 0 on Windows, which has no /dev/fd.
 * @property {number} failures The number of `onError` calls.
 */

let failures = 0
/** @param {unknown} error */
function onError(error) {
  if (failures++ < 10) console.error(error)
}

/** @type {express.RequestHandler} */
const sendCreated = (req, res) => void res.sendStatus(201)
/** @type {express.ErrorRequestHandler} */
const sendErrorStatus = (error, req, res, next) =>
  res.headersSent ? next(error) : void res.sendStatus(error.status ?? 400)

const [storeConfig] = await once(process, 'message')
const vault = createVault({ store: (await openStore(storeConfig)).store, key: generateKey() })
const server = express()
  .use(serve(vault, { onError }))
  .put('/:id', upload(vault, { onError }), sendCreated)
  .post('/:id', multer({ storage: multerStorage(vault, { onError }) }).single('file'), sendCreated)
  .use(sendErrorStatus)
  .listen(0, '127.0.0.1', () => process.send?.(server.address()))
// Closing an idle connection just as the client reuses it would count as an error.
server.keepAliveTimeout = 0
// An upload over a throttled connection exceeds Node's default of five minutes.
server.requestTimeout = 0

process.on('message', (/** @type {{ collect?: boolean }} */ { collect }) => {
  // Buffers that one collection finds unreachable are counted until the next.
  for (let i = 0; collect && i < 2; i++) globalThis.gc?.()
  const { rss, heapUsed, arrayBuffers } = process.memoryUsage()
  const descriptors = existsSync('/dev/fd') ? readdirSync('/dev/fd').length : 0
  process.send?.({
    rss,
    peakRss: process.resourceUsage().maxRSS * 1024,
    held: heapUsed + arrayBuffers,
    descriptors,
    failures,
  })
})
process.on('disconnect', () => process.exit())
