import { once } from 'node:events'
import { buffer } from 'node:stream/consumers'
import t from 'tap'
import { createPool, createVault, generateKey } from '../../lib/index.js'
import { createEnvelope } from '../../lib/keys/envelope.js'
import { resolveWriteSettings } from '../../lib/container/options.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { MiB, assertSameBytes, createSeededBytes, flipBit, matchArgumentError } from '../support/common.js'
import { createSegmentedSource, readBytes } from '../support/store-conformance/helpers.js'

const key = generateKey()
const DATA = createSeededBytes(MiB)

/** Creates a vault with DATA at "a". `counts` has the store's reads, and the bodies that were started and not ended. */
async function createCountingVault() {
  const store = memoryStore()
  const counts = { reads: 0, openBodies: 0 }
  async function read(id, options) {
    counts.reads++
    const { body, ...object } = await store.read(id, options)
    async function* generateBody() {
      counts.openBodies++
      try {
        yield* body
      } finally {
        counts.openBodies--
      }
    }
    return { ...object, body: generateBody() }
  }
  await createVault({ store, key }).put('a', DATA)
  return { store, counts, vault: createVault({ store: { ...store, read }, key }) }
}

t.test('with a cached header, get, stat and exists each make one store read', async (t) => {
  const { vault, counts } = await createCountingVault()
  await vault.stat('a')
  for (const method of ['get', 'stat', 'exists']) {
    counts.reads = 0
    await vault[method]('a')
    t.same(counts, { reads: 1, openBodies: 0 }, method)
  }
})

t.test('get refuses a size that cannot be a Buffer, without reading the object', async (t) => {
  const chunkSize = 65_536
  const chunkCount = 2 ** 33
  const { header, frames } = await createEnvelope(resolveWriteSettings({ key, chunkSize }), 0)
  const frameSize = frames.getUnitSize('open')
  const size = header.length + chunkCount * frameSize + 16
  let [frameCount, openBodyCount] = [0, 0]
  /** Seals the frames of 512 TiB of zeros on demand. */
  async function* generateBody(offset, end) {
    openBodyCount++
    try {
      if (offset < header.length) yield header.slice(offset, end)
      for (offset = Math.max(offset, header.length); offset < end; frameCount++) {
        const index = Math.floor((offset - header.length) / frameSize)
        const last = index === chunkCount
        const frame = new Uint8Array(last ? 16 : frameSize)
        await frames.process({ direction: 'seal', index, last }, new Uint8Array(frame.length - 16), frame)
        const part = frame.subarray((offset - header.length) % frameSize).subarray(0, end - offset)
        offset += part.length
        yield part
      }
    } finally {
      openBodyCount--
    }
  }
  const read = async (id, { offset = 0, length = size }) => ({
    size,
    version: '1',
    modified: new Date(),
    body: generateBody(offset, Math.min(size, offset + length)),
  })
  const vault = createVault({ store: { read }, key })
  await t.rejects(vault.get('a'), { code: 'TOO_LARGE', message: `${chunkCount * chunkSize} bytes do not fit` })
  t.ok(frameCount < 10, `${frameCount} frames were read`)
  t.equal(openBodyCount, 0)
  t.same([...(await vault.get('a', { start: 2 ** 48, end: 2 ** 48 + 1 }))], [0, 0])
})

t.test('a stream reads nothing until it is read, and releases the store however it ends', async (t) => {
  const { vault, counts, store } = await createCountingVault()
  await once(vault.createReadStream('a').destroy(), 'close')
  t.equal(counts.reads, 0)

  for (const waitForProgress of [(stream) => stream.read(), (stream) => once(stream, 'readable')]) {
    const stream = vault.createReadStream('a')
    await waitForProgress(stream)
    await once(stream.destroy(), 'close')
    t.equal(counts.openBodies, 0)
  }

  const controller = new AbortController()
  const aborted = vault.createReadStream('a', { signal: controller.signal })
  aborted.once('readable', () => controller.abort())
  await t.rejects(once(aborted, 'end'), { name: 'AbortError' })
  t.equal(counts.openBodies, 0)

  await store.write('a', createSegmentedSource(flipBit(await readBytes(store, 'a'), MiB / 2)))
  await t.rejects(buffer(vault.createReadStream('a')), { code: 'CHUNK_DAMAGED' })
  await t.rejects(vault.get('a'), { code: 'CHUNK_DAMAGED' })
  t.equal(counts.openBodies, 0)
})

t.test('invalid arguments are refused before the store is read', async (t) => {
  const { vault, counts } = await createCountingVault()
  await t.rejects(vault.get('a', { start: 2, end: 1 }), matchArgumentError(/"end"/, RangeError))
  t.throws(() => vault.createReadStream('a', { start: -1 }), matchArgumentError(/"start"/, RangeError))
  for (const range of [{ start: 2, end: 1 }, { start: -1 }, { end: NaN }])
    await t.rejects(vault.get('a', range), { status: 416 })
  t.throws(() => vault.list({ after: '\0' }), { status: 400 })
  t.throws(() => vault.createReadStream('a', { encoding: 'utf8' }), matchArgumentError(/"encoding"/))
  t.throws(() => vault.list({ delimiter: '-' }), matchArgumentError(/"delimiter" must be "\/"/, RangeError))
  await t.rejects(vault.exists('../a'), { code: 'INVALID_ID' })
  await t.rejects(vault.exists('a', { signal: AbortSignal.abort() }), { name: 'AbortError' })
  t.equal(counts.reads, 0)
})

t.test('`await using` closes a file and a pool, and destroys a key', async (t) => {
  const { vault } = await createCountingVault()
  let resources
  {
    await using file = await vault.open('a')
    await using pool = createPool({ threads: 2 })
    await using key = generateKey()
    await pool.ready()
    t.equal(pool.workers, 1)
    assertSameBytes(t, await file.read(), DATA)
    resources = { file, pool, key }
  }
  await t.rejects(resources.file.read(), /closed/)
  t.equal(resources.pool.workers, 0)
  t.throws(() => resources.key.export(), { code: 'INVALID_KEY' })
})

t.test(
  'a listing with a delimiter seeks past large subdirectories, on a store that ignores the delimiter',
  async (t) => {
    const store = memoryStore()
    for (const directory of 'abc')
      for (let index = 0; index < 3000; index++)
        await store.write(`${directory}/${index}`, createSegmentedSource(Buffer.of(0)))
    let entryCount = 0
    async function* list({ prefix, after, limit }) {
      for await (const entry of store.list({ prefix, after, limit })) {
        entryCount++
        yield entry
      }
    }
    const vault = createVault({ store: { ...store, list: Object.assign(list, store.list) } })
    t.same(await Array.fromAsync(vault.list({ delimiter: '/' })), [
      { prefix: 'a/' },
      { prefix: 'b/' },
      { prefix: 'c/' },
    ])
    t.ok(entryCount < 1100, `${entryCount} of 9,000 entries were listed`)
  },
)
