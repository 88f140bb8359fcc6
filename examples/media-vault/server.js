import { once } from 'node:events'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { createPool, createVault, removeUnfinishedFiles } from 'chunkcrypt'
import { createApp } from './app.js'
import { loadOrCreateKey } from './key.js'
import { addSampleOnce } from './sample.js'
import { openStoreFromUrl } from './store.js'

const { PORT, STORE_URL, CHUNKCRYPT_KEY, DATA_DIR } = process.env
const dataDirectory = DATA_DIR || fileURLToPath(new URL('data', import.meta.url))
const HOUR_MS = 3_600_000

// An upload's completed segments are kept, so it can resume after a restart.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
  process.once(signal, () => {
    removeUnfinishedFiles()
    process.kill(process.pid, signal)
  })
}

async function main() {
  const keyPath = join(dataDirectory, 'vault.key')
  const { store } = await openStoreFromUrl(STORE_URL || join(dataDirectory, 'files'))
  const key = CHUNKCRYPT_KEY || (await loadOrCreateKey(keyPath, store))
  const pool = createPool()
  const vault = createVault({ store, key, pool, bindIds: true })
  const { app, tus } = createApp(vault)

  // Node's default `requestTimeout` is five minutes, which a large upload may exceed.
  const server = createServer({ requestTimeout: 0 }, app)
  await once(server.listen(Number(PORT || 3000), '127.0.0.1'), 'listening')
  const origin = `http://127.0.0.1:${/** @type {import('node:net').AddressInfo} */ (server.address()).port}`

  console.log(`Using the key in ${CHUNKCRYPT_KEY ? 'CHUNKCRYPT_KEY' : keyPath}.`)
  await addSampleOnce(vault, pool, origin)
  console.log(`The media vault is at ${origin}/ (Ctrl-C stops it)`)

  const cleanUp = () =>
    Promise.all([tus.cleanUpExpiredUploads(), store.sweep && vault.sweep()]).catch((error) =>
      console.error(error.message),
    )
  setInterval(cleanUp, HOUR_MS)
  await cleanUp()
}

main().catch((error) => {
  console.error(error.code === 'EADDRINUSE' ? `Port ${error.port} is in use. Set PORT to another.` : error.message)
  process.exit(1)
})
