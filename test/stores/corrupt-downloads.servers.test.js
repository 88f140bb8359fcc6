// A proxy flips one bit at a fixed offset of every download that is long enough.
import { Readable } from 'node:stream'
import t from 'tap'
import { createVault, encryptFile, generateKey, rekey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { s3Store } from '../../lib/stores/s3.js'
import { copyTree } from '../../lib/tree/index.js'
import { createBucketPrefix } from '../support/bucket.js'
import { createWorkspace } from '../support/cli.js'
import { MiB, createSeededBytes } from '../support/common.js'
import { startGateway } from '../support/servers/gateway.js'
import { createTestS3Client } from '../support/servers/s3.js'
import { getOutcomeCode, listIds } from '../support/store-conformance/helpers.js'
import { useServer } from '../support/store-conformance/server.js'
import { s3 } from '../support/stores/backends.js'

const { env, open } = await useServer(t, s3)
const [key, newKey] = [generateKey(), generateKey()]
const FLIP_OFFSET = 50_000

const isDownload = ({ method, url }) => method === 'GET' && url.includes('x-id=GetObject')
const corruptDownload = (request) => (isDownload(request) ? { flipOffset: FLIP_OFFSET } : undefined)

async function openProxiedStore(t) {
  const { store, storeConfig } = await open(t)
  const gateway = await startGateway(t, env.S3_ENDPOINT)
  const client = createTestS3Client({ ...env, S3_ENDPOINT: gateway.url })
  t.teardown(() => client.destroy())
  return { store, gateway, proxied: s3Store(client, { bucket: env.S3_BUCKET, prefix: `${storeConfig.name}/` }) }
}

const OPERATIONS = {
  rekey: (store) => rekey({ store, id: 'a' }, { key, add: newKey, remove: key }),
  update: (store) => createVault({ store, key }).update('a', { metadata: { name: 'new' } }),
  'update that enlarges the header': (store) =>
    createVault({ store, key }).update('a', { metadata: { user: { text: 'x'.repeat(10_000) } } }),
  move: (store) => createVault({ store, key }).move('a', 'b'),
  copyTree: async (store) => {
    const { failed } = await copyTree(store, memoryStore())
    if (failed.length > 0) throw failed[0].error
  },
}

for (const size of [100_000, 9 * MiB]) {
  t.test(`a corrupt download of an object of ${size} bytes is never stored`, { timeout: 120_000 }, async (t) => {
    for (const [name, runOperation] of Object.entries(OPERATIONS)) {
      const { store, gateway, proxied } = await openProxiedStore(t)
      const vault = createVault({ store, key })
      await vault.put('a', createSeededBytes(size))
      gateway.fault = corruptDownload
      await t.rejects(runOperation(proxied), { code: 'STORE_FAILED', message: /Two downloads/ }, name)
      t.same([await listIds(store), await getOutcomeCode(vault.verify('a'))], [['a'], 'ok'], name)
      gateway.fault = () => {}
      t.equal(await getOutcomeCode(runOperation(proxied)), 'ok', `${name}, without the fault`)
    }
  })
}

t.test('an object that is damaged at rest can be rekeyed', async (t) => {
  const { store } = await open(t)
  await createVault({ store, key }).put('a', createSeededBytes(6 * MiB))
  const bytes = Buffer.concat(await Array.fromAsync((await store.read('a')).body))
  bytes[FLIP_OFFSET] ^= 1
  await store.write('a', Readable.from([bytes]))
  await OPERATIONS.rekey(store)
  t.equal(await getOutcomeCode(createVault({ store, key }).verify('a')), 'WRONG_KEY')
})

t.test('import refuses corrupt plaintext, and downloads intact plaintext once', async (t) => {
  const gateway = await startGateway(t, env.S3_ENDPOINT)
  const bucket = createBucketPrefix(t, env)
  await bucket.put('a', createSeededBytes(100_000))
  const { path, run } = createWorkspace(t)
  const options = { env: { ...bucket.env, AWS_ENDPOINT_URL: gateway.url, AWS_ENDPOINT_URL_S3: gateway.url } }
  const runImport = () => run(['import', bucket.url, path('output'), '-k', 'key'], options)
  gateway.fault = corruptDownload
  const { code, stderr } = await runImport()
  t.not(code, 0)
  t.match(stderr, /Two downloads/)
  let downloadCount = 0
  gateway.fault = (request) => void (downloadCount += isDownload(request))
  t.equal((await runImport()).code, 0)
  t.equal(downloadCount, 1)
})

/** The published check value of each algorithm, which is its digest of "123456789". */
const CHECK_VALUES = {
  crc32: 'cbf43926',
  crc32c: 'e3069283',
  crc64nvme: 'ae8b14860a799888',
  sha1: 'f7c3bc1d808e04732adf679965ccc34ca7ae3441',
  sha256: '15e2b0d3c33891ebb0f1ef609ec419420c20e320ce94c65fbc8c3312448eb225',
}

t.test('plaintext whose ETag is no MD5 is compared with its full-object checksum, or a second download', async (t) => {
  const { store, gateway, proxied } = await openProxiedStore(t)
  const { version } = await store.write('a', Readable.from([Buffer.from('123456789')]))
  async function encryptWithHeaders(checksumHeaders, fault) {
    const headers = { etag: version, 'content-length': 9, 'x-amz-server-side-encryption': 'aws:kms' }
    let downloadCount = 0
    gateway.fault = (request) => {
      if (request.method === 'HEAD') {
        const isRequested = request.headers['x-amz-checksum-mode'] === 'ENABLED'
        return { status: 200, headers: { ...headers, ...(isRequested && checksumHeaders) }, body: '' }
      }
      downloadCount++
      return fault
    }
    const encryption = encryptFile({ store: proxied, id: 'a' }, { store: memoryStore(), id: 'a' }, { key })
    return [await getOutcomeCode(encryption), downloadCount]
  }
  for (const [algorithm, hex] of Object.entries(CHECK_VALUES)) {
    const headers = { [`x-amz-checksum-${algorithm}`]: Buffer.from(hex, 'hex').toString('base64') }
    t.same(await encryptWithHeaders(headers), ['ok', 1], algorithm)
    t.same(await encryptWithHeaders(headers, { flipOffset: 1 }), ['STORE_FAILED', 3], algorithm)
  }
  for (const [name, headers] of Object.entries({
    'no checksum': {},
    'a composite checksum': { 'x-amz-checksum-crc32': 'AAAAAA==-2' },
  })) {
    t.same(await encryptWithHeaders(headers), ['ok', 3], name)
    t.same(await encryptWithHeaders(headers, { flipOffset: 1 }), ['STORE_FAILED', 3], name)
  }
  t.same(await encryptWithHeaders({ 'x-amz-checksum-crc32': 'AAAAAA==' }), ['ok', 3], 'a disproved checksum')
  const declaredHeaders = { 'x-amz-checksum-crc32': 'AAAAAA==', 'x-amz-checksum-type': 'FULL_OBJECT' }
  t.same(await encryptWithHeaders(declaredHeaders), ['STORE_FAILED', 1], 'a checksum that is declared as full-object')
})
