import { getEventListeners } from 'node:events'
import { releaseBuffer } from '../../../lib/buffers.js'
import { createVault, generateKey } from '../../../lib/index.js'
import { MiB, createSeededBytes, assertSameBytes } from '../common.js'
import {
  collectBodyBytes,
  drainBody,
  createSegmentedSource,
  readBytes,
  readObjectVersion,
  assertCompleteOrError,
} from './helpers.js'

export const SPECIAL_CHARACTER_IDS = [
  `it's "quoted"`,
  `'); drop table chunkcrypt; --`,
  '$where',
  '$1 {"$gt": ""}',
  '100%',
  'a%2Fb',
  'a/b',
  'a_b',
  'a+b c',
  'a?b=c&d#e',
  '<x>&amp;',
  '.*',
  'twice.ccr',
  'größe/日本語/🎬.mp4',
].filter((id) => process.platform !== 'win32' || !/["*<>?:]/.test(id))

export const INVALID_IDS = ['', '../up', '/root', 'a//b', 'a\\b', 'nul\0', 'x'.repeat(801)]

const expandBoundaries = (edges) => edges.flatMap((edge) => [edge - 1, edge, edge + 1])

/** Tests that apply to every store, including read-only ones. `writer` writes the objects that `store` reads. */
export function testReadConformance(t, { open, chunkSize, onlyBehindVault, largeSize = 24 * MiB }) {
  t.test('ranges at the edges of storage chunks', async (t) => {
    const { store, writer = store } = await open(t)
    const bytes = createSeededBytes(2 * chunkSize + 1000)
    await writer.write('a', createSegmentedSource(bytes))
    const { size, modified, version } = await store.read('a', { length: 0 })
    t.equal(size, bytes.length)
    t.ok(Math.abs(modified - Date.now()) < 3_600_000, 'modified is a date near now')
    assertSameBytes(t, await readBytes(store, 'a'), bytes, 'the whole object')

    const retained = []
    for await (const buffer of (await store.read('a')).body) retained.push(buffer)
    assertSameBytes(t, Buffer.concat(retained), bytes, 'retained buffers are not overwritten')
    const { body } = await store.read('a')
    const copies = []
    for await (const buffer of body) {
      copies.push(Buffer.from(buffer))
      releaseBuffer(body, buffer)
    }
    assertSameBytes(t, Buffer.concat(copies), bytes, 'the whole object, when each buffer is released')

    for (const offset of [0, ...expandBoundaries([chunkSize, 2 * chunkSize, size]), 2 ** 40]) {
      for (const length of [0, 1, 2, chunkSize, chunkSize + 2, undefined]) {
        const read = await store.read('a', { offset, length, version })
        const expected = bytes.subarray(offset, offset + (length ?? size))
        t.same([read.size, read.version], [size, version])
        assertSameBytes(t, await collectBodyBytes(read.body), expected, `${length ?? 'all'} from ${offset}`)
      }
    }
  })

  t.test('empty objects, and those that end at a chunk edge', async (t) => {
    const { store, writer = store } = await open(t)
    for (const size of [0, 1, ...expandBoundaries([chunkSize])]) {
      const bytes = createSeededBytes(size)
      await writer.write(`${size}`, createSegmentedSource(bytes))
      const read = await store.read(`${size}`, { length: size + 10 })
      t.equal(read.size, size)
      t.equal(read.version, await readObjectVersion(store, `${size}`))
      assertSameBytes(t, await collectBodyBytes(read.body), bytes, `${size} bytes`)
      assertSameBytes(
        t,
        await readBytes(store, `${size}`, { offset: Math.max(0, size - 1) }),
        bytes.subarray(-1),
        'last byte',
      )
    }
  })

  t.test('ranges at the edges of frames, through a vault', async (t) => {
    const { store, writer = store } = await open(t)
    const key = generateKey()
    const frameSize = 65_536
    for (const size of [0, 1, frameSize, chunkSize + 2 * frameSize + 7]) {
      const bytes = createSeededBytes(size)
      await createVault({ store: writer, key }).put(`${size}`, createSegmentedSource(bytes), {
        metadata: { name: 'a.bin' },
      })
      const file = await createVault({ store, key }).open(`${size}`)
      t.same([file.size, file.metadata.name], [size, 'a.bin'])
      assertSameBytes(t, await collectBodyBytes(file.createReadStream()), bytes, `all of ${size} bytes`)
      const edges = expandBoundaries([0, frameSize, Math.floor(chunkSize / frameSize) * frameSize, chunkSize, size - 1])
      for (const start of edges.filter((edge) => edge >= 0 && edge < size)) {
        for (const end of [start, start + 1, start + frameSize].map((end) => Math.min(end, size - 1))) {
          assertSameBytes(
            t,
            await file.read({ start, end }),
            bytes.subarray(start, end + 1),
            `${start}-${end} of ${size}`,
          )
        }
      }
      await file.close()
    }
  })

  t.test('a missing object, a stale version and a bad id each have their own error', async (t) => {
    const { store, writer = store } = await open(t)
    await writer.write('a', createSegmentedSource(createSeededBytes(10)))
    const version = await readObjectVersion(store, 'a')
    await writer.write('a', createSegmentedSource(createSeededBytes(11)))
    for (const range of [{}, { length: 0 }, { offset: 99 }]) {
      await t.rejects(store.read('none', range), { code: 'NOT_FOUND' })
      await t.rejects(store.read('none', { ...range, version }), { code: 'CHANGED' })
      await t.rejects(store.read('a', { ...range, version }), { code: 'CHANGED' })
    }
    if (onlyBehindVault) return
    for (const id of INVALID_IDS) await t.rejects(store.read(id), { code: 'INVALID_ID' })
    await t.rejects(store.read({ $gt: '' }), TypeError)
  })

  t.test('special characters in ids are not interpreted', async (t) => {
    const { store, writer = store } = await open(t)
    for (const id of SPECIAL_CHARACTER_IDS) await writer.write(id, createSegmentedSource(Buffer.from(id)))
    for (const id of SPECIAL_CHARACTER_IDS) t.equal(String(await readBytes(store, id)), id)
  })

  t.test('a reader of a replaced or removed object gets the old bytes or CHANGED', async (t) => {
    const { store, writer = store } = await open(t)
    const key = generateKey()
    const old = createSeededBytes(largeSize, 1)
    const writing = createVault({ store: writer, key })
    for (const change of [
      () => writing.put('a', createSegmentedSource(createSeededBytes(old.length, 2))),
      () => writing.remove('a'),
    ]) {
      await writing.put('a', createSegmentedSource(old))
      const file = await createVault({ store, key }).open('a')
      assertCompleteOrError(t, await drainBody(file.createReadStream(), change), old, ['CHANGED'])
      assertCompleteOrError(t, await drainBody(file.createReadStream()), old, ['CHANGED'])
      await file.close()
    }
  })

  t.test('an abort ends a read with its reason', async (t) => {
    const { store, writer = store } = await open(t)
    await writer.write('a', createSegmentedSource(createSeededBytes(largeSize / 4)))
    const reason = new Error('aborted')
    t.equal(await store.read('a', { signal: AbortSignal.abort(reason) }).catch((error) => error), reason)

    const controller = new AbortController()
    const { signal } = controller
    await readBytes(store, 'a', { signal })
    await (await store.read('a', { signal })).body[Symbol.asyncIterator]().return()
    t.same(getEventListeners(signal, 'abort'), [], 'a finished read leaves no listener')

    const { body } = await store.read('a', { signal })
    const iterator = body[Symbol.asyncIterator]()
    controller.abort(reason)
    t.equal(await iterator.next().catch((error) => error), reason)
  })

  t.test('cancelled and paused readers do not starve a small pool', { timeout: 500_000 }, async (t) => {
    // The store timeout exceeds the test timeout, so that it cannot be what releases a connection.
    const timeout = 600_000
    const bytes = createSeededBytes(largeSize)
    const key = generateKey()
    async function openFile(connections) {
      const { store, writer = store } = await open(t, { connections, timeout })
      await createVault({ store: writer, key }).put('a', createSegmentedSource(bytes))
      const file = await createVault({ store, key }).open('a')
      t.teardown(() => file.close())
      return { store, file }
    }

    const poolOfFive = await openFile(5)
    for (let i = 0; i < 20; i++) {
      const stream = poolOfFive.file.createReadStream({ start: i })
      await stream[Symbol.asyncIterator]().next()
      stream.destroy()
      const controller = new AbortController()
      await poolOfFive.store.read('a', { signal: controller.signal })
      controller.abort()
      await (await poolOfFive.store.read('a')).body[Symbol.asyncIterator]().return()
    }
    assertSameBytes(
      t,
      await poolOfFive.file.read({ start: 5, end: 9 }),
      bytes.subarray(5, 10),
      'served after twenty cancels',
    )

    const poolOfTwo = await openFile(2)
    const paused = []
    for (let i = 0; i < 3; i++) {
      const iterator = poolOfTwo.file.createReadStream()[Symbol.asyncIterator]()
      paused.push({ first: (await iterator.next()).value, iterator })
    }
    assertSameBytes(
      t,
      await poolOfTwo.file.read({ start: 5, end: 9 }),
      bytes.subarray(5, 10),
      'served beside three paused readers',
    )
    for (const { first, iterator } of paused)
      assertSameBytes(t, Buffer.concat([first, await collectBodyBytes(iterator)]), bytes, 'a paused reader resumes')
  })
}
