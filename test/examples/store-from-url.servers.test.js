import { pathToFileURL } from 'node:url'
import t from 'tap'
import { openStoreFromUrl } from '../../examples/media-vault/store.js'
import { startServers } from '../support/servers.js'
import { createSeededBytes, assertSameBytes, createTempDirectory } from '../support/common.js'
import { createSegmentedSource, readBytes } from '../support/store-conformance/helpers.js'

t.setTimeout(300_000)
const { env, stop } = await startServers()
t.teardown(stop)
for (const name of Object.keys(process.env)) if (/^AWS_(?!SDK_JS_)/.test(name)) delete process.env[name]
Object.assign(process.env, env)

const directory = createTempDirectory(t)
const URLS = {
  path: directory,
  file: pathToFileURL(directory).href,
  memory: 'memory:',
  mongodb: env.MONGODB_URL,
  postgres: env.POSTGRES_URL,
  postgresql: env.POSTGRES_URL.replace('postgres:', 'postgresql:'),
  s3: `s3://${env.S3_BUCKET}/from%20url?endpoint=${env.S3_ENDPOINT}`,
}

for (const [name, url] of Object.entries(URLS)) {
  t.test(name, async (t) => {
    const { store, close } = await openStoreFromUrl(url)
    t.teardown(close)
    const id = `from-url-${process.pid}`
    await store.write(id, createSegmentedSource(createSeededBytes(100)))
    assertSameBytes(t, await readBytes(store, id), createSeededBytes(100), 'read back')
    await store.remove(id)
  })
}

t.test('the error for an unknown scheme names the scheme and omits the credentials', async (t) => {
  const error = await openStoreFromUrl('mysql://user:hush@127.0.0.1/db').catch((error) => error)
  t.match(error.message, /"mysql:"/)
  t.notMatch(error.message, /hush/)
})
