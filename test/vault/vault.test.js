import { Readable } from 'node:stream'
import t from 'tap'
import { ChunkcryptError, createVault, generateKey, generateKeyPair } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { matchArgumentError, MiB, createSeededBytes, assertSameBytes, splitBytes } from '../support/common.js'

const key = generateKey()
const readText = async (vault, id, options) => String(await (await vault.open(id, options)).read())

/** Creates a store that records its reads, and splits or truncates response bodies with `reshape`. */
function createRecordingStore() {
  const inner = memoryStore()
  const store = {
    ...inner,
    reads: [],
    reshape: (bytes) => [bytes],
    async read(id, options) {
      store.reads.push(options)
      const result = await inner.read(id, options)
      const bytes = Buffer.concat(await Readable.from(result.body).toArray())
      return { ...result, body: options.version ? store.reshape(bytes) : [bytes] }
    },
  }
  return store
}

t.test('put accepts every supported source type', async (t) => {
  const vault = createVault({ store: memoryStore(), key })
  const bytes = new TextEncoder().encode('héllo')
  const sources = [
    'héllo',
    bytes,
    bytes.slice().buffer,
    ['hé', 'llo'],
    new Blob([bytes]),
    new Blob([bytes]).stream(),
    Readable.from([bytes]),
  ]
  for (const source of sources) {
    t.strictSame(await vault.put('a', source, { metadata: { name: 'n' } }), {
      id: 'a',
      size: 6,
      metadata: { name: 'n' },
      etag: (await vault.open('a')).etag,
    })
    t.equal(await readText(vault, 'a'), 'héllo')
  }
  await t.rejects(vault.put('a', { not: 'data' }), matchArgumentError('must be'))
  await t.rejects(vault.put('a', [1, 2]), matchArgumentError('must be'))
  await t.rejects(vault.put('../a', 'x'), { code: 'INVALID_ID' })
  await t.rejects(vault.put('a', new Readable({ read: () => {} }).destroy(new Error('early'))), /early/)
  const stalledStream = new Readable({ read: () => {} })
  const controller = new AbortController()
  setImmediate(() => controller.abort())
  await t.rejects(vault.put('a', stalledStream, { signal: controller.signal }), { name: 'AbortError' })
  t.equal(await readText(vault, 'a'), 'héllo', 'failures leave the old object')
  await vault.remove('a')
  await t.rejects(vault.open('a'), { code: 'NOT_FOUND' })
})

t.test('oldKeys only decrypt, and bound ids cannot be swapped', async (t) => {
  const store = memoryStore()
  const newKey = generateKey()
  await createVault({ store, key, bindIds: true }).put('a', 'first')
  const vault = createVault({ store, key: newKey, oldKeys: [key], bindIds: true })
  await vault.put('b', 'second')
  t.same([await readText(vault, 'a'), await readText(vault, 'b')], ['first', 'second'])
  await t.rejects(vault.open('b', { key }), { code: 'WRONG_KEY' })
  await store.write('b', (await store.read('a')).body)
  await t.rejects(vault.open('b'), { code: 'WRONG_CONTEXT' })
  t.throws(() => createVault({ store, key: undefined }), /"key"/)
})

t.test('a cached header serves only the keys and context that opened it', async (t) => {
  const store = createRecordingStore()
  const vault = createVault({ store })
  const { publicKey, privateKey } = await generateKeyPair()
  await vault.put('a', 'secret', { key: publicKey, context: 'x' })
  ;(await vault.open('a', { key: privateKey, context: 'x' })).metadata.name = 'changed by one caller'
  store.reads.length = 0
  t.same((await vault.open('a', { key: privateKey.export(), context: 'x' })).metadata, {})
  t.same(
    store.reads.map(({ length }) => length),
    [0],
    'only the version is checked',
  )
  await t.rejects(vault.open('a', { key: publicKey, context: 'x' }), { code: 'WRONG_KEY' })
  await t.rejects(vault.open('a', { key, context: 'x' }), { code: 'WRONG_KEY' })
  await t.rejects(vault.open('a', { key: privateKey, context: 'y' }), { code: 'WRONG_CONTEXT' })
  await vault.put('a', 'newer', { key: publicKey, context: 'x' })
  t.equal(await readText(vault, 'a', { key: privateKey, context: 'x' }), 'newer')
})

t.test('range reads fetch only the covering frames, and resume after truncation', async (t) => {
  const store = createRecordingStore()
  const vault = createVault({ store, key })
  const data = createSeededBytes(MiB + 100)
  await vault.put('a', data)
  const { headerSize } = await vault.inspect('a')
  const file = await vault.open('a')

  store.reads.length = 0
  t.same(await file.read({ start: 131071, end: 131072 }), data.subarray(131071, 131073))
  t.same(
    store.reads.map(({ offset, length }) => [offset, length]),
    [[headerSize + 65552, 2 * 65552]],
    'one read, of the covering frames',
  )

  for (const size of [999, 65551, 65552, 65553, 300_000]) {
    store.reshape = (bytes) => splitBytes(bytes, size)
    assertSameBytes(t, await file.read({ start: 5 }), data.subarray(5), `a body in buffers of ${size} bytes`)
  }
  store.reshape = (bytes) => [bytes.subarray(0, 200_000)]
  assertSameBytes(t, await file.read(), data, 'a truncated body is resumed from the last authenticated frame')
  store.reshape = (bytes) => [bytes.subarray(0, 100)]
  await t.rejects(file.read(), { code: 'STORE_FAILED' }, 'a retry without progress fails')

  await vault.put('a', createSeededBytes(MiB + 100, 1))
  const error = await file.read().catch((error) => error)
  t.ok(error instanceof ChunkcryptError && error.code === 'CHANGED')
})
