import { createVault, generateKey } from '../../../lib/index.js'
import { MiB, createSeededBytes, assertSameBytes } from '../common.js'
import {
  drainBody,
  createGatedSource,
  collectIds,
  listIds,
  createSegmentedSource,
  readBytes,
  readObjectVersion,
  assertCompleteOrError,
} from './helpers.js'
import { SPECIAL_CHARACTER_IDS, INVALID_IDS } from './reading.js'

/** `countOrphans` is undefined for a store that cannot have orphans, such as the memory store. */
export const assertNoOrphans = async (t, countOrphans) => countOrphans && t.equal(await countOrphans(), 0, 'no orphans')

/** Returns an object size that the store uploads in more than one request. */
export const getMultiRequestSize = ({ chunkSize, largeSize = Infinity }) =>
  Math.min(largeSize, Math.max(chunkSize + MiB, 5 * MiB))

export function testWriteConformance(t, subject) {
  const { open, onlyBehindVault, pageSize = 1000, rounds = 12 } = subject
  const sizes = [100, getMultiRequestSize(subject)]

  t.test('a write publishes everything or nothing', async (t) => {
    const { store, countOrphans } = await open(t)
    const old = createSeededBytes(1000, 1)
    await store.write('old', createSegmentedSource(old))
    const reason = new Error('the source failed')
    async function* createFailingSource(size) {
      yield* createSegmentedSource(createSeededBytes(size))
      throw reason
    }
    async function assertUntouched() {
      t.same(await listIds(store), ['old'])
      await t.rejects(store.read('new'), { code: 'NOT_FOUND' })
      assertSameBytes(t, await readBytes(store, 'old'), old, 'the old object is intact')
    }

    for (const [id, size] of sizes.flatMap((size) => ['old', 'new'].map((id) => [id, size]))) {
      t.equal(await store.write(id, createFailingSource(size)).catch((error) => error), reason)
      const controller = new AbortController()
      const { source, reached, release } = createGatedSource(createSeededBytes(size))
      const outcome = store.write(id, source, { signal: controller.signal }).catch((error) => error)
      await reached
      await assertUntouched()
      controller.abort(reason)
      if (onlyBehindVault) release()
      t.equal(await outcome, reason, 'an abort ends a write whose source is stalled')
      await assertUntouched()
    }
    await assertNoOrphans(t, countOrphans)
  })

  t.test('of several concurrent writes to one id, exactly one is stored intact', async (t) => {
    const { store, countOrphans } = await open(t)
    for (const size of [...sizes, ...Array(rounds >> 2).fill(100)]) {
      const contents = [1, 2, 3].map((seed) => createSeededBytes(size + seed, seed))
      const gates = contents.map((bytes) => createGatedSource(bytes))
      const writes = gates.map(({ source }) => store.write('a', source))
      await Promise.all(gates.map(({ reached }) => reached))
      for (const { release } of gates) release()
      await Promise.all(writes)
      const actual = await readBytes(store, 'a')
      t.equal(contents.filter((bytes) => bytes.equals(actual)).length, 1)
      t.same(await listIds(store), ['a'])
      await assertNoOrphans(t, countOrphans)
      await store.remove('a')
    }
    await t.rejects(store.read('a'), { code: 'NOT_FOUND' }, 'no overwritten revision reappears')
  })

  t.test('a write over a version never undoes a newer upload or a removal', async (t) => {
    const { store, countOrphans } = await open(t)
    for (const size of sizes) {
      await store.write('a', createSegmentedSource(createSeededBytes(10, 1)))
      const first = await readObjectVersion(store, 'a')
      await store.write('a', createSegmentedSource(createSeededBytes(size, 2)), { version: first })
      assertSameBytes(t, await readBytes(store, 'a'), createSeededBytes(size, 2), 'the current version is replaced')
      await t.rejects(store.write('a', createSegmentedSource(createSeededBytes(size, 3)), { version: first }), {
        code: 'CHANGED',
      })

      async function assertWriteConflicts(change) {
        const { source, reached, release } = createGatedSource(createSeededBytes(size, 4), createSeededBytes(10))
        const write = store.write('a', source, { version: await readObjectVersion(store, 'a') })
        await reached
        await change()
        release()
        await t.rejects(write, { code: 'CHANGED' })
      }
      await assertWriteConflicts(() => store.write('a', createSegmentedSource(createSeededBytes(10, 5))))
      assertSameBytes(t, await readBytes(store, 'a'), createSeededBytes(10, 5), 'the newer upload is preserved')
      await assertWriteConflicts(() => store.remove('a'))
      t.same(await listIds(store), [])
    }
    await assertNoOrphans(t, countOrphans)
  })

  t.test('of several writers over one version, exactly one succeeds', async (t) => {
    const { store, countOrphans } = await open(t)
    await store.write('a', createSegmentedSource(createSeededBytes(1)))
    for (let round = 1; round <= rounds; round++) {
      const version = await readObjectVersion(store, 'a')
      const contents = [1, 2, 3, 4].map((seed) => createSeededBytes(100 + round, seed))
      const write = (bytes) =>
        store.write('a', createSegmentedSource(bytes), { version }).then(
          () => undefined,
          (error) => error.code,
        )
      const outcomes = await Promise.all(contents.map(write))
      t.same(outcomes.toSorted(), ['CHANGED', 'CHANGED', 'CHANGED', undefined])
      assertSameBytes(t, await readBytes(store, 'a'), contents[outcomes.indexOf(undefined)], 'its bytes are the object')
    }
    await assertNoOrphans(t, countOrphans)
  })

  t.test('list and remove do not interpret special characters in ids and prefixes', async (t) => {
    const { store, countOrphans } = await open(t)
    for (const id of SPECIAL_CHARACTER_IDS) await store.write(id, createSegmentedSource(createSeededBytes(5)))
    for (const prefix of [
      undefined,
      '',
      'a',
      'a%',
      'a_',
      'a/',
      'a+',
      '.',
      '$',
      '100%',
      'größe/日',
      'twice.ccr.',
      'z',
    ]) {
      const expected = SPECIAL_CHARACTER_IDS.filter((id) => id.startsWith(prefix ?? '')).sort()
      t.same(await listIds(store, { prefix }), expected, `prefix ${prefix}`)
    }
    for await (const entry of store.list({ prefix: '100%' })) t.match(entry, { id: '100%', size: 5, modified: Date })
    for (const [index, id] of SPECIAL_CHARACTER_IDS.entries()) {
      await store.remove(id)
      t.same(await listIds(store), SPECIAL_CHARACTER_IDS.slice(index + 1).sort())
    }
    await t.resolves(store.remove('none'))
    for (const id of onlyBehindVault ? [] : INVALID_IDS) {
      await t.rejects(store.write(id, createSegmentedSource(createSeededBytes(1))), { code: 'INVALID_ID' })
      await t.rejects(store.remove(id), { code: 'INVALID_ID' })
    }
    await assertNoOrphans(t, countOrphans)
  })

  t.test('listing works past one page', async (t) => {
    const { store } = await open(t)
    const ids = Array.from({ length: pageSize + 30 }, (_, i) => `many/${i}`)
    const queue = [...ids, 'last', 'other'].values()
    const writeQueuedIds = async () => {
      for (const id of queue) await store.write(id, createSegmentedSource(createSeededBytes(1)))
    }
    await Promise.all(Array.from({ length: 8 }, writeQueuedIds))
    t.same(await listIds(store, { prefix: 'many/' }), ids.toSorted())
    t.equal((await listIds(createVault({ store, key: generateKey() }))).length, ids.length + 2)
    const limit = pageSize + 20
    if (store.list.supports)
      t.same(await collectIds(store.list({ after: 'last', limit })), ids.toSorted().slice(0, limit))
  })
}

/** For a store that has the optional `replaceHeader`. */
export function testHeaderConformance(t, subject) {
  const { open } = subject
  const largeSize = getMultiRequestSize(subject)

  t.test('replaceHeader changes the first bytes, the version and nothing else', async (t) => {
    const { store, countOrphans } = await open(t)
    const id = 'größe/100% a+b'
    for (const [size, headerSize] of [
      [700, 700],
      [5000, 700],
      [largeSize, 700],
      [largeSize, Math.min(MiB, largeSize / 2)],
    ]) {
      const old = createSeededBytes(size)
      await store.write(id, createSegmentedSource(old))
      const header = createSeededBytes(headerSize, 1)
      const { version, body } = await store.read(id, { offset: headerSize })
      const payloadResult = await drainBody(body, () => store.replaceHeader(id, version, header))
      if (size === headerSize) await store.replaceHeader(id, version, header)
      assertCompleteOrError(t, payloadResult, old.subarray(headerSize), ['CHANGED'])

      const expected = Buffer.concat([header, old.subarray(headerSize)])
      t.not(await readObjectVersion(store, id), version)
      await t.rejects(store.replaceHeader(id, version, createSeededBytes(headerSize, 2)), { code: 'CHANGED' })
      assertSameBytes(t, await readBytes(store, id), expected, `${headerSize} of ${size} bytes`)
    }
    await t.rejects(store.replaceHeader('none', await readObjectVersion(store, id), createSeededBytes(1)), {
      code: 'CHANGED',
    })
    await t.rejects(store.replaceHeader('../up', 'any', createSeededBytes(1)), { code: 'INVALID_ID' })
    t.same(await listIds(store), [id])
    await assertNoOrphans(t, countOrphans)
  })
}
