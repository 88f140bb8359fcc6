import { once } from 'node:events'
import { createReadStream } from 'node:fs'
import { createServer } from 'node:http'
import { PassThrough, Readable } from 'node:stream'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import t from 'tap'
import { createVault, encryptFile, generateKey, generateKeyPair } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import {
  matchArgumentError,
  matchOptionError,
  createSeededBytes,
  assertSameBytes,
  splitBytes,
  waitUntil,
  readObject,
} from '../support/common.js'

const key = generateKey()
const DATA = createSeededBytes(300_000)
const createDataStream = () => Readable.from(splitBytes(DATA, 10_000), { objectMode: false })

async function createPopulatedVault(store = memoryStore()) {
  const vault = createVault({ store, key })
  const { etag } = await vault.put('a', 'good')
  return { vault, store, etag, text: async () => String(await readObject(vault, 'a')) }
}

t.test('the source length must equal size', async (t) => {
  const { vault, text: readText } = await createPopulatedVault()
  await t.rejects(vault.put('a', createDataStream(), { size: DATA.length + 1 }), { code: 'TRUNCATED' })
  await t.rejects(vault.put('a', createDataStream(), { size: DATA.length - 1 }), { code: 'TOO_LARGE' })
  await t.rejects(vault.put('a', 'x', { size: 0 }), { code: 'TOO_LARGE' })
  await t.rejects(vault.put('a', '', { size: 1 }), { code: 'TRUNCATED' })
  await t.rejects(vault.put('a', 'x', { size: '1' }), matchArgumentError('"size"'))
  await t.rejects(vault.put('a', 'x', { size: NaN }), matchArgumentError('"size"', RangeError))
  const infiniteStream = new Readable({ read: () => infiniteStream.push(DATA) })
  await t.rejects(vault.put('a', infiniteStream, { size: 5 }), { code: 'TOO_LARGE' }, 'without waiting for the end')
  t.equal(await readText(), 'good')
  t.match(await vault.put('a', 'é', { size: 2 }), { size: 2 }, 'it counts bytes')
})

t.test('overwrite and ifMatch', async (t) => {
  const { vault, store, etag, text: readText } = await createPopulatedVault()
  await t.rejects(vault.put('a', 'x', { overwrite: false }), { code: 'EXISTS' })
  for (const ifMatch of ['"other"', `W/${etag}`, [], '']) {
    await t.rejects(vault.put('a', 'x', { ifMatch }), { code: 'CHANGED' })
  }
  for (const ifMatch of [etag, '*']) await t.rejects(vault.put('b', 'x', { ifMatch }), { code: 'CHANGED' })
  for (const options of [{ overwrite: 'no' }, { ifMatch: null }, { ifMatch: etag, overwrite: false }]) {
    await t.rejects(vault.put('a', 'x', options), matchOptionError(options))
  }
  t.equal(await readText(), 'good')

  let latestEtag = etag
  for (const formatCondition of [(tag) => tag, (tag) => ['"other"', tag], (tag) => tag.slice(1, -1), () => '*']) {
    const stored = await vault.put('a', 'next', { ifMatch: formatCondition(latestEtag) })
    t.not(stored.etag, latestEtag)
    latestEtag = stored.etag
  }
  const writeOnly = createVault({ store, key: (await generateKeyPair()).publicKey })
  await t.resolves(writeOnly.put('a', 'x', { ifMatch: latestEtag }), 'a writer need not be able to read')
})

t.test('a precondition that the store does not support is rejected', async (t) => {
  const inner = memoryStore()
  const {
    vault,
    etag,
    text: readText,
  } = await createPopulatedVault({ ...inner, write: (id, source) => inner.write(id, source) })
  await t.rejects(vault.put('a', 'x', { overwrite: false }), { code: 'UNSUPPORTED' })
  await t.rejects(vault.put('a', 'x', { ifMatch: etag }), { code: 'UNSUPPORTED' })
  t.equal(await readText(), 'good')
})

t.test('every failure closes the source', async (t) => {
  const { vault, store } = await createPopulatedVault()
  const failingVault = createVault({ store: { ...store, write: () => Promise.reject(new Error('down')) }, key })
  const failures = {
    'a bad id': [(source) => vault.put('../a', source), { code: 'INVALID_ID' }],
    'a bad option': [(source) => vault.put('a', source, { sise: 1 }), matchArgumentError('"sise"')],
    'bad metadata': [(source) => vault.put('a', source, { metadata: { name: 1 } }), matchArgumentError('name')],
    'a bad key': [(source) => vault.put('a', source, { key: 'nonsense' }), { code: 'INVALID_KEY' }],
    'an abort': [(source) => vault.put('a', source, { signal: AbortSignal.abort() }), { name: 'AbortError' }],
    'a stale ETag': [(source) => vault.put('a', source, { ifMatch: '"other"' }), { code: 'CHANGED' }],
    'a store that is down': [(source) => failingVault.put('a', source), /down/],
  }
  for (const [name, [put, expected]] of Object.entries(failures)) {
    const closedSources = []
    const file = createReadStream(new URL(import.meta.url))
    const iterator = { next: async () => ({ done: true }), return: async () => closedSources.push('iterator') }
    const sources = [
      file,
      new ReadableStream({ cancel: () => void closedSources.push('web') }),
      { [Symbol.asyncIterator]: () => iterator },
    ]
    for (const source of sources) await t.rejects(put(source), expected)
    t.same([file.destroyed, closedSources], [true, ['web', 'iterator']], name)
  }
  const controller = new AbortController()
  const stalledStream = new Readable({ read: () => void setImmediate(() => controller.abort()) })
  await t.rejects(vault.put('a', stalledStream, { signal: controller.signal }), { name: 'AbortError' })
  t.ok(stalledStream.destroyed, 'a source with a pending read is destroyed too')
})

t.test('a request whose put failed can still be answered', async (t) => {
  const { vault } = await createPopulatedVault()
  const server = createServer((req, res) => vault.put('../a', req).catch(({ code }) => res.end(code)))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.teardown(() => server.close().closeAllConnections())
  const response = await fetch(`http://127.0.0.1:${server.address().port}`, { method: 'PUT', body: DATA })
  t.equal(await response.text(), 'INVALID_ID')
})

t.test('a stream with other data listeners is stored completely', async (t) => {
  const inner = memoryStore()
  const write = (...args) => new Promise((resolve) => setTimeout(resolve, 20)).then(() => inner.write(...args))
  const vault = createVault({ store: { ...inner, write }, key })
  for (const when of ['before', 'after']) {
    const source = createDataStream()
    let observedBytes = 0
    const listen = () => source.on('data', (bytes) => (observedBytes += bytes.length))
    if (when === 'before') listen()
    const stored = vault.put('a', source)
    if (when === 'after') listen()
    await stored
    assertSameBytes(t, await readObject(vault, 'a'), DATA, `a listener added ${when} the call`)
    t.equal(observedBytes, DATA.length)
  }
})

t.test('a partially consumed stream is rejected', async (t) => {
  const { vault, text: readText } = await createPopulatedVault()
  const flowing = createDataStream()
  await once(flowing, 'data')
  await t.rejects(vault.put('a', flowing), { code: 'BODY_CONSUMED' })

  const web = Readable.toWeb(createDataStream())
  const reader = web.getReader()
  await t.rejects(vault.put('a', web), { code: 'BODY_CONSUMED' }, 'locked')
  await reader.read()
  reader.releaseLock()
  await t.rejects(vault.put('a', web), { code: 'BODY_CONSUMED' }, 'read and unlocked')

  const shared = createDataStream()
  const first = vault.put('b', shared)
  await t.rejects(vault.put('a', shared), { code: 'BODY_CONSUMED' }, 'given to two puts')
  t.match(await first, { size: DATA.length })

  const contendedStream = new PassThrough()
  const stored = vault.put('a', contendedStream)
  contendedStream.end('ab')
  contendedStream.read(1)
  await t.rejects(stored, { code: 'BODY_CONSUMED' }, 'read from during the put')
  t.equal(await readText(), 'good')

  const peeked = createDataStream()
  await once(peeked, 'readable')
  peeked.unshift(peeked.read(4))
  t.match(await vault.put('a', peeked), { size: DATA.length }, 'unshifted bytes are stored')
})

t.test('the store receives the size, if it is known', async (t) => {
  const inner = memoryStore()
  const sizes = []
  const store = { ...inner, write: (id, source, options) => (sizes.push(options.size), inner.write(id, source)) }
  const vault = createVault({ store, key })
  for (const source of [DATA, new Blob([DATA]), createDataStream()]) await vault.put('a', source)
  await vault.put('a', createDataStream(), { size: DATA.length })
  await encryptFile(new Blob([DATA]), { store, id: 'a' }, { key })
  t.same(sizes, [DATA.length, DATA.length, undefined, DATA.length, DATA.length])
})

t.test('a store write that resolves before consuming its source fails with STORE_FAILED', async (t) => {
  const store = { ...memoryStore(), write: async (id, source) => void (await source[Symbol.asyncIterator]().next()) }
  await t.rejects(createVault({ store, key }).put('a', createDataStream()), { code: 'STORE_FAILED' })
  await t.rejects(encryptFile(createDataStream(), { store, id: 'a' }, { key }), { code: 'STORE_FAILED' })
})

t.test('a File keeps its name and type', async (t) => {
  const { vault } = await createPopulatedVault()
  const file = new File(['x'], 'é.txt', { type: 'text/plain' })
  await vault.put('a', file)
  t.strictSame((await vault.open('a')).metadata, { name: 'é.txt', type: 'text/plain' })
  const { metadata } = await vault.put('a', file, { metadata: { name: 'other', user: { n: 1 } } })
  t.strictSame(metadata, { name: 'other', type: 'text/plain', user: { n: 1 } })
})

t.test('beforePublish receives the ETag before publication, and can abort it', async (t) => {
  const { vault, text: readText } = await createPopulatedVault()
  await t.rejects(vault.put('a', 'x', { beforePublish: () => Promise.reject(new Error('no')) }), /no/)
  for (const data of ['', 'new']) {
    const [before, observed] = [await readText(), []]
    const stored = await vault.put('a', data, { beforePublish: async (file) => observed.push(file, await readText()) })
    t.strictSame(observed, [stored, before])
  }
})

t.test('a stalled put retains no buffer of its source', async (t) => {
  setFlagsFromString('--expose-gc')
  const collectGarbage = runInNewContext('gc')
  const { vault } = await createPopulatedVault()
  const source = new PassThrough()
  const stored = vault.put('a', source)
  const send = (bytes) => (source.write(bytes), new WeakRef(bytes.buffer))
  const bufferRef = send(Buffer.alloc(200_000))
  await t.resolves(waitUntil(() => (collectGarbage(), !bufferRef.deref())))
  source.end()
  t.match(await stored, { size: 200_000 })
})
