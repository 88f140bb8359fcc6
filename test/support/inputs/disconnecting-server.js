// Run with --expose-gc. Stores `req.pipe(createGzip())` in the directory in argv[2], while its client disconnects. Waits
// until garbage collection has stopped the heartbeat and removed the temporary file, and prints the stored object.

import { once } from 'node:events'
import fs from 'node:fs'
import http from 'node:http'
import { createGzip } from 'node:zlib'
import { HEARTBEAT_MS } from '../../../lib/heartbeat.js'
import { createVault, generateKey } from '../../../lib/index.js'
import { fileStore } from '../../../lib/stores/file.js'
import { createSeededBytes, MiB, waitUntil } from '../common.js'

const directory = process.argv[2]
const vault = createVault({ store: fileStore(directory), key: generateKey() })
await vault.put('a', 'the old object')

const heartbeats = new Set()
const { setInterval, clearInterval } = globalThis
globalThis.setInterval = (callback, delayMs) => {
  const timer = setInterval(callback, delayMs === HEARTBEAT_MS ? 20 : delayMs)
  if (delayMs === HEARTBEAT_MS) heartbeats.add(timer)
  return timer
}
globalThis.clearInterval = (timer) => (heartbeats.delete(timer), clearInterval(timer))

const server = http.createServer((req, res) => vault.put('a', req.pipe(createGzip())).then(() => res.end()))
await once(server.listen(0, '127.0.0.1'), 'listening')
const client = http.request({ host: '127.0.0.1', port: server.address().port, method: 'PUT', agent: false })
client.on('error', () => {}).write(createSeededBytes(4 * MiB))
await waitUntil(() => fs.readdirSync(directory).length > 1 && heartbeats.size > 0)
client.destroy()
await once(server.close(), 'close')

await waitUntil(() => (globalThis.gc(), heartbeats.size === 0 && fs.readdirSync(directory).length === 1))
const file = await vault.open('a')
console.log(String(await file.read()))
await file.close()
