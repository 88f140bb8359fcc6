// Tests the optional capabilities that a store declares with `supports` and `copy`.

import { checkNoOverlap } from '../../../lib/stores/location.js'
import { STAGING } from '../../../lib/stores/id.js'
import { MiB, createSeededBytes, assertSameBytes, compareUtf8 } from '../common.js'
import {
  createGatedSource,
  collectIds,
  listIds,
  getOutcomeCode,
  createSegmentedSource,
  readBytes,
  readObjectVersion,
} from './helpers.js'
import { assertNoOrphans, getMultiRequestSize } from './writing.js'

/** `atomicRemove` is false for a server that ignores the condition of a removal, so that the store checks it first. */
export function testConditionConformance(t, subject) {
  const { open, onlyBehindVault, atomicRemove = true, rounds = 12 } = subject
  const sizes = [0, 100, getMultiRequestSize(subject)]

  t.test('the store declares its supported conditions, and write returns the version', async (t) => {
    const { store } = await open(t)
    t.same(store.write.supports, ['overwrite', 'version'])
    t.same(store.remove.supports, ['version'])
    for (const size of sizes) {
      const created = await store.write(`${size}`, createSegmentedSource(createSeededBytes(size)), { overwrite: false })
      t.equal(created.version, await readObjectVersion(store, `${size}`))
      const edited = await store.write(`${size}`, createSegmentedSource(createSeededBytes(size + 1)), {
        version: created.version,
      })
      t.equal(edited.version, await readObjectVersion(store, `${size}`))
      t.equal(
        (await store.write(`${size}`, createSegmentedSource(createSeededBytes(size)))).version,
        await readObjectVersion(store, `${size}`),
      )
    }
  })

  t.test('a write with overwrite: false never replaces an object, even one written concurrently', async (t) => {
    const { store, countOrphans } = await open(t)
    for (const size of sizes) {
      const { source, reached, release } = createGatedSource(createSeededBytes(size, 1))
      const pendingWrite = getOutcomeCode(store.write('a', source, { overwrite: false }))
      await reached
      await store.write('a', createSegmentedSource(createSeededBytes(10, 2)))
      release()
      t.equal(await pendingWrite, 'EXISTS')
      await t.rejects(store.write('a', createSegmentedSource(createSeededBytes(size, 3)), { overwrite: false }), {
        code: 'EXISTS',
        message: /"a"/,
      })
      assertSameBytes(t, await readBytes(store, 'a'), createSeededBytes(10, 2), 'the object is unchanged')
      await store.remove('a')
    }
    t.equal(
      await getOutcomeCode(store.write('a', createSegmentedSource(createSeededBytes(1)), { overwrite: false })),
      'ok',
      'a removed id is free',
    )
    for (const invalidOptions of onlyBehindVault ? [] : [{ overwrite: 'no' }, { overwrite: false, version: '1' }]) {
      await t.rejects(store.write('b', createSegmentedSource(createSeededBytes(1)), invalidOptions), TypeError)
    }
    t.same(await listIds(store), ['a'])
    await assertNoOrphans(t, countOrphans)
  })

  t.test('of six writers to an unused id, exactly one succeeds', async (t) => {
    const { store, countOrphans } = await open(t)
    for (let round = 0; round < rounds; round++) {
      const contents = [1, 2, 3, 4, 5, 6].map((seed) => createSeededBytes(100 + round, seed))
      const write = (bytes) => getOutcomeCode(store.write('a', createSegmentedSource(bytes), { overwrite: false }))
      const outcomes = await Promise.all(contents.map(write))
      t.same(outcomes.toSorted(), [...Array(5).fill('EXISTS'), 'ok'])
      assertSameBytes(t, await readBytes(store, 'a'), contents[outcomes.indexOf('ok')], 'its bytes are the object')
      await store.remove('a')
    }
    await assertNoOrphans(t, countOrphans)
  })

  t.test('a conditional removal does not remove another version', async (t) => {
    const { store, countOrphans } = await open(t)
    const { version: old } = await store.write('a', createSegmentedSource(createSeededBytes(10, 1)))
    const { version } = await store.write('a', createSegmentedSource(createSeededBytes(11, 2)))
    await t.rejects(store.remove('a', { version: old }), { code: 'CHANGED' })
    await t.rejects(store.remove('a', { version: "no ' version" }), { code: 'CHANGED' })
    assertSameBytes(t, await readBytes(store, 'a'), createSeededBytes(11, 2), 'the newer version is preserved')
    await store.remove('a', { version })
    t.same(await listIds(store), [])
    for (const id of ['a', 'no/directory']) await t.rejects(store.remove(id, { version }), { code: 'CHANGED' })
    await assertNoOrphans(t, countOrphans)
  })

  t.test('of six removals of one version, exactly one succeeds', async (t) => {
    const { store } = await open(t)
    for (let round = 0; round < 3; round++) {
      const { version } = await store.write('a', createSegmentedSource(createSeededBytes(10, round)))
      const outcomes = await Promise.all(
        Array.from({ length: 6 }, () => getOutcomeCode(store.remove('a', { version }))),
      )
      t.same(outcomes.toSorted(), [...Array(5).fill('CHANGED'), 'ok'])
    }
  })

  if (!atomicRemove) return
  t.test('of a removal, a write and a new header over one version, exactly one succeeds', async (t) => {
    const { store, countOrphans } = await open(t)
    for (let round = 0; round < rounds; round++) {
      const old = createSeededBytes(200, round)
      const { version } = await store.write('a', createSegmentedSource(old))
      const competingChanges = [
        [() => store.remove('a', { version }), undefined],
        [() => store.write('a', createSegmentedSource(createSeededBytes(7)), { version }), createSeededBytes(7)],
        [
          () => store.replaceHeader('a', version, createSeededBytes(5, 99)),
          Buffer.concat([createSeededBytes(5, 99), old.subarray(5)]),
        ],
      ].slice(0, store.replaceHeader ? 3 : 2)
      // Each takes a different time to reach its last step, so they start at varied times.
      const start = ([run], i) => new Promise((resolve) => setTimeout(resolve, (round >> i) % 4)).then(run)
      const outcomes = await Promise.all(competingChanges.map(start).map(getOutcomeCode))
      t.same(outcomes.toSorted(), [...Array(competingChanges.length - 1).fill('CHANGED'), 'ok'])
      const [, expected] = competingChanges[outcomes.indexOf('ok')]
      if (expected) assertSameBytes(t, await readBytes(store, 'a'), expected, "the winner's bytes are the object")
      else t.same(await listIds(store), [])
    }
    await assertNoOrphans(t, countOrphans)
  })
}

export function testLocationConformance(t, { open }) {
  t.test('a store overlaps its wrapper and its own prefixes, and no other store', async (t) => {
    const [{ store }, { store: other }] = [await open(t), await open(t)]
    await t.rejects(checkNoOverlap(store, { ...store }), { code: 'SAME_FILE' })
    await t.rejects(checkNoOverlap({ store: { ...store }, prefix: 'a/' }, store), { code: 'SAME_FILE' })
    t.equal(await checkNoOverlap({ store, prefix: 'a/' }, { store, prefix: 'a-b/' }), true)
    t.equal(await checkNoOverlap(store, other), true)
  })

  t.test('the location does not change with the first write', async (t) => {
    const { store } = await open(t)
    const location = await store.locate()
    await store.write('a', createSegmentedSource(createSeededBytes(1)))
    t.same(await store.locate(), location)
  })
}

export function testCopyConformance(t, subject) {
  const { open, chunkSize, largeSize = Infinity, rounds = 9 } = subject
  t.test('a copy is complete, and independent of its source', async (t) => {
    const { store, countOrphans } = await open(t)
    t.same(store.copy.shortcutFor, [store.read, store.write])
    const [from, to] = ['größe/100% a+b', "new directory/it's?"]
    for (const size of [0, 100, chunkSize, getMultiRequestSize(subject)]) {
      await store.write(from, createSegmentedSource(createSeededBytes(size)))
      const { version } = await store.copy(from, to)
      t.equal(version, await readObjectVersion(store, to))
      assertSameBytes(t, await readBytes(store, from), createSeededBytes(size), 'the source is unchanged')
      if (size > 0) await store.replaceHeader(from, await readObjectVersion(store, from), createSeededBytes(50, 1))
      await store.remove(from)
      assertSameBytes(t, await readBytes(store, to), createSeededBytes(size), `${size} bytes`)
    }
    await store.copy(to, to)
    assertSameBytes(
      t,
      await readBytes(store, to),
      createSeededBytes(getMultiRequestSize(subject)),
      'a copy onto itself loses nothing',
    )
    await assertNoOrphans(t, countOrphans)
  })

  t.test('a copy has a distinct version, or accepts a replacement header', async (t) => {
    const { store, countOrphans } = await open(t)
    const header = createSeededBytes(700, 1)
    for (const size of [700, getMultiRequestSize(subject)]) {
      const { version: sourceVersion } = await store.write('a', createSegmentedSource(createSeededBytes(size)))
      const options = store.copy.supports?.includes('header') ? { header } : {}
      const { version } = await store.copy('a', 'b', { ...options, sourceVersion, overwrite: false })
      t.same([version === sourceVersion, await readObjectVersion(store, 'b')], [false, version])
      const expected = createSeededBytes(size)
      expected.set(options.header ?? [])
      assertSameBytes(t, await readBytes(store, 'b'), expected, 'the copy')
      assertSameBytes(t, await readBytes(store, 'a'), createSeededBytes(size), 'the source')
      await t.rejects(store.copy('a', 'b', { ...options, overwrite: false }), { code: 'EXISTS' })
      await store.remove('b')
    }
    await assertNoOrphans(t, countOrphans)
  })

  t.test('a copy checks the source and destination conditions', async (t) => {
    const { store, countOrphans } = await open(t)
    const { version: stale } = await store.write('a', createSegmentedSource(createSeededBytes(10, 1)))
    const { version: sourceVersion } = await store.write('a', createSegmentedSource(createSeededBytes(11, 2)))
    const { version } = await store.write('b', createSegmentedSource(createSeededBytes(12, 3)))
    const reason = new Error('enough')
    await t.rejects(store.copy('none', 'b'), { code: 'NOT_FOUND' })
    await t.rejects(store.copy('none', 'b', { sourceVersion }), { code: 'CHANGED' })
    await t.rejects(store.copy('a', 'b', { sourceVersion: stale }), { code: 'CHANGED' })
    await t.rejects(store.copy('a', 'b', { version: stale }), { code: 'CHANGED' })
    await t.rejects(store.copy('a', 'c', { version }), { code: 'CHANGED' })
    await t.rejects(store.copy('a', 'b', { overwrite: false }), { code: 'EXISTS' })
    await t.rejects(store.copy('../a', 'b'), { code: 'INVALID_ID' })
    await t.rejects(store.copy('a', '../b'), { code: 'INVALID_ID' })
    await t.rejects(store.copy('a', 'b', { signal: AbortSignal.abort(reason) }), reason)
    assertSameBytes(t, await readBytes(store, 'b'), createSeededBytes(12, 3), 'the destination is unchanged')
    await store.copy('a', 'b', { sourceVersion, version })
    assertSameBytes(
      t,
      await readBytes(store, 'b'),
      createSeededBytes(11, 2),
      'with both versions right, it is replaced',
    )

    const outcomes = await Promise.all(
      [...'123456'].map(() => getOutcomeCode(store.copy('a', 'c', { overwrite: false }))),
    )
    t.same(outcomes.toSorted(), [...Array(5).fill('EXISTS'), 'ok'])
    t.same(await listIds(store), ['a', 'b', 'c'])
    await assertNoOrphans(t, countOrphans)
  })

  t.test('a copy that races a change of its source is all of the version named, or CHANGED', async (t) => {
    const { store, countOrphans } = await open(t)
    const bytes = createSeededBytes(Math.min(2 * MiB, largeSize))
    for (let round = 0; round < rounds; round++) {
      const { version } = await store.write('a', createSegmentedSource(bytes))
      const change = [
        () => store.write('a', createSegmentedSource(createSeededBytes(10))),
        () => store.remove('a'),
        () => store.replaceHeader('a', version, createSeededBytes(700, 1)),
      ][round % 3]
      const copying = getOutcomeCode(store.copy('a', 'b', { sourceVersion: version }))
      await new Promise((resolve) => setTimeout(resolve, round))
      await change()
      if ((await copying) === 'ok') assertSameBytes(t, await readBytes(store, 'b'), bytes, 'the old bytes')
      else t.same([await copying, await listIds(store, { prefix: 'b' })], ['CHANGED', []])
      await store.remove('b')
    }
    await assertNoOrphans(t, countOrphans)
  })
}

/**
 * The byte order of these ids differs from locale order, UTF-16 order, the order of file names with an extension, and
 * the order of a walk that sorts a directory by its name without the slash.
 */
const SORT_EDGE_CASE_IDS = [
  ...['B', 'a', 'a b', 'a-1', 'a-2', 'a.b', 'a.ccq', 'a.d', 'a/b', 'a/b-1', 'a/b/c', 'a/c', 'a0', 'a_', 'z', 'é'],
  ...['\ue000', '\uffff', '🎬', `${STAGING}a`],
]

export function testPaginationConformance(t, { open }) {
  t.test('pages follow the order of UTF-8 bytes, wherever they start and end', async (t) => {
    const { store } = await open(t)
    t.same(store.list.supports, ['after', 'limit'])
    t.same(await collectIds(store.list({ limit: 5 })), [])
    for (const id of SORT_EDGE_CASE_IDS.toReversed()) await store.write(id, createSegmentedSource(Buffer.from(id)))
    const sorted = SORT_EDGE_CASE_IDS.toSorted(compareUtf8)

    const [actual, expected] = [{}, {}]
    for (const after of ['', ...sorted, 'a-', 'a.ccr', 'a/', 'a/b/', 'b', '\u{10ffff}']) {
      for (const page of [{ limit: 1 }, { limit: 3 }, {}, { prefix: 'a', limit: 2 }, { prefix: 'a/b' }]) {
        const matchingIds = sorted.filter((id) => id.startsWith(page.prefix ?? '') && compareUtf8(id, after) > 0)
        const options = { after, ...page }
        actual[JSON.stringify(options)] = await collectIds(store.list(options))
        expected[JSON.stringify(options)] = matchingIds.slice(0, page.limit)
      }
    }
    t.same(actual, expected)
    for await (const entry of store.list({ after: 'a', limit: 1 }))
      t.match(entry, { id: 'a b', size: 3, modified: Date })
    for (const invalidOptions of [
      { limit: 0 },
      { limit: 1.5 },
      { limit: '1' },
      { after: { $gt: '' } },
      { after: '\ud800' },
    ]) {
      await t.rejects(async () => collectIds(store.list(invalidOptions)), { message: /"(limit|after)" must be/ })
    }
  })

  t.test('pagination returns each persistent object once, while others are added and removed', async (t) => {
    const { store } = await open(t)
    const persistentIds = Array.from({ length: 12 }, (_, i) => `n/${i}`).sort()
    for (const id of persistentIds) await store.write(id, createSegmentedSource(createSeededBytes(1)))
    const listedIds = []
    for (let page; (page = await collectIds(store.list({ after: listedIds.at(-1), limit: 5 }))).length > 0;) {
      if (listedIds.push(...page) > persistentIds.length) break
      await store.remove(page.at(-1))
      await store.write(`earlier/${listedIds.length}`, createSegmentedSource(createSeededBytes(1)))
    }
    t.same(listedIds, persistentIds)
  })
}
