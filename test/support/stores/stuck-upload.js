// Run as a child process: starts an upload, and reports 'stuck'. The message 'resume' completes it, and 'kill' sends SIGKILL.
import { once } from 'node:events'
import { createVault } from '../../../lib/index.js'
import { createSeededBytes, waitUntil } from '../common.js'
import { createGatedSource } from '../store-conformance/helpers.js'
import { openStore } from './open.js'

const [{ storeConfig, key, id, size }] = await once(process, 'message')
const { store, driver, close } = await openStore(storeConfig)
const { source, reached, release } = createGatedSource(createSeededBytes(size))

// An S3 store buffers parts, so the source can reach its gate before the upload has a marker. And a request that the server
// completes after the kill would look like a heartbeat.
let hasStoredBytes = storeConfig.kind !== 's3'
let pendingRequestCount = 0
driver?.middlewareStack?.add((next, { commandName }) => async (request) => {
  pendingRequestCount++
  const response = await next(request).finally(() => pendingRequestCount--)
  hasStoredBytes ||= commandName === 'UploadPartCommand'
  return response
})

process.once('message', async (message) => {
  if (message === 'resume') return release()
  await waitUntil(() => hasStoredBytes && pendingRequestCount === 0)
  process.kill(process.pid, 'SIGKILL')
})
reached.then(() => process.send('stuck'))
await createVault({ store, key }).put(id, source)
await close()
process.disconnect()
