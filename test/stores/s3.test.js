import * as fc from 'fast-check'
import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { s3Store } from '../../lib/stores/s3.js'
import { EQUAL_PARTS, getPartSize } from '../../lib/stores/s3/multipart.js'
import { Part } from '../../lib/stores/s3/parts.js'
import { MemoryBudget } from '../../lib/stores/shared/budget.js'
import { MiB, createSeededBytes, assertSameBytes, createTempDirectory, compareUtf8 } from '../support/common.js'
import {
  createGatedSource,
  collectIds,
  createSegmentedSource,
  readBytes,
  readObjectVersion,
} from '../support/store-conformance/helpers.js'
import { createFakeS3Client } from '../support/stores/fake-s3.js'

const GiB = 1024 * MiB

function openFakeStore(quirks, options) {
  const client = createFakeS3Client(quirks)
  return { client, store: s3Store(client, { bucket: 'b', prefix: 'p/', ...options }) }
}

for (const order of ['bytes', 'directories', 'none']) {
  t.test(`pages are exact on a server whose order is: ${order}`, async (t) => {
    const text = fc.string({ unit: fc.constantFrom(...'aa-/ .c0é'), minLength: 1, maxLength: 5 })
    const id = text.filter((id) => !/(^|\/)\.{0,2}(\/|$)/.test(id))
    const page = fc.record(
      { prefix: text.map((prefix) => prefix.slice(0, 2)), after: text, limit: fc.integer({ min: 1, max: 30 }) },
      { requiredKeys: [] },
    )
    const cases = [
      fc.uniqueArray(id, { minLength: 100, maxLength: 300 }),
      fc.array(page, { minLength: 20, maxLength: 20 }),
    ]
    const property = fc.asyncProperty(...cases, async (ids, pages) => {
      const { client, store } = openFakeStore({ order })
      for (const id of ids) for (const key of [`p/${id}.ccr`, `p/${id}.txt`]) client.put(key, {})
      for (const options of pages) {
        const { prefix = '', after = '', limit } = options
        const expected = ids.filter((id) => id.startsWith(prefix) && compareUtf8(id, after) > 0).sort(compareUtf8)
        const actual = await collectIds(store.list(options))
        if (actual.join('\n') !== expected.slice(0, limit).join('\n')) throw new Error(JSON.stringify(options))
      }
    })
    await t.resolves(fc.assert(property, { seed: 1, numRuns: 10, endOnFailure: true }))
  })
}

t.test('a page costs the same among 1,000 objects and among 20,000', async (t) => {
  const costs = []
  for (const count of [1000, 20_000]) {
    const { client, store } = openFakeStore()
    for (let i = 0; i < count; i++) client.put(`p/photos/img-${100_000 + i}.jpg.ccr`, {})
    t.equal((await collectIds(store.list({ after: 'photos/img-100500.jpg', limit: 50 }))).length, 50)
    costs.push([client.requests.length, client.requests.flatMap(({ output }) => output.Contents).length])
  }
  t.same(costs[0], costs[1])
  t.ok(costs[0][0] <= 4 && costs[0][1] <= 60, 'a few requests, and hardly more keys than the page', { costs })
})

for (const conditions of ['ignore', 'refuse']) {
  t.test(`a server that would ${conditions} a condition is UNSUPPORTED, and nothing changes`, async (t) => {
    const { client, store } = openFakeStore({ conditions })
    const { version } = await store.write('a', createSegmentedSource(createSeededBytes(10)))
    const unsupported = { code: 'UNSUPPORTED', message: /singleWriter/ }
    await t.rejects(store.write('b', createSegmentedSource(createSeededBytes(1)), { overwrite: false }), unsupported)
    await t.rejects(store.write('a', createSegmentedSource(createSeededBytes(1)), { version }), unsupported)
    await t.rejects(store.copy('a', 'b', { overwrite: false }), unsupported)
    await t.rejects(store.remove('a', { version }), unsupported)
    t.same(
      [[...client.objects.keys()], client.uploads.size, await readObjectVersion(store, 'a')],
      [['p/a.ccr'], 0, version],
    )
  })

  t.test(`a rekey requires singleWriter on a server that would ${conditions} a condition`, async (t) => {
    const { client, store: sharedStore } = openFakeStore({ conditions })
    const store = s3Store(client, { bucket: 'b', prefix: 'p/', singleWriter: true })
    const [old, key] = [generateKey(), generateKey()]
    for (const size of [10, 6 * MiB]) await createVault({ store, key: old }).put(`${size}`, createSeededBytes(size))
    const failed = Array(2).fill({ error: { code: 'UNSUPPORTED', message: /singleWriter/ } })
    t.match(await createVault({ store: sharedStore, key, oldKeys: [old] }).rekey(), { rekeyed: 0, failed })
    t.match(await createVault({ store, key, oldKeys: [old] }).rekey(), { rekeyed: 2, failed: [] })
    const file = await createVault({ store, key }).open(`${6 * MiB}`)
    assertSameBytes(t, await file.read(), createSeededBytes(6 * MiB), 'the new key opens it')
  })

  t.test(`singleWriter checks the condition first on a server that would ${conditions} it`, async (t) => {
    const { store } = openFakeStore({ conditions }, { singleWriter: true })
    const { source, reached, release } = createGatedSource(createSeededBytes(9 * MiB))
    const pendingWrite = store.write('a', source, { overwrite: false })
    await reached
    const { version } = await store.write('a', createSegmentedSource(createSeededBytes(10)), { overwrite: false })
    release()
    await t.rejects(pendingWrite, { code: 'EXISTS' })
    await t.rejects(store.remove('a', { version: '"other"' }), { code: 'CHANGED' })
    await t.resolves(store.remove('a', { version }))
  })
}

t.test('condition support is probed once per server, and never on AWS', async (t) => {
  for (const [hostname, probeCount] of [
    ['s3.test', 1],
    ['b.s3.eu-west-1.amazonaws.com', 0],
    ['b.s3.amazonaws.com', 0],
    ['s3.dualstack.cn-north-1.amazonaws.com.cn', 0],
    ['ec2-1-2-3-4.eu-west-1.compute.amazonaws.com', 1],
    ['s3-minio-1234.us-east-1.elb.amazonaws.com', 1],
  ]) {
    const { client, store } = openFakeStore({ hostname })
    await Promise.all(
      [...'abc'].map((id) => store.write(id, createSegmentedSource(createSeededBytes(1)), { overwrite: false })),
    )
    t.equal(
      new Set(
        client.requests.filter(({ input }) => input.Body && input.Key.includes('probe')).map(({ input }) => input.Key),
      ).size,
      probeCount,
    )
    t.equal(client.objects.size, 3)
  }
})

t.test('write-only credentials can create an object once, and errors name the denied operation', async (t) => {
  const { client, store } = openFakeStore({ denied: ['HeadObject', 'GetObject', 'DeleteObject', 'ListObjectsV2'] })
  await store.write('a', createSegmentedSource(createSeededBytes(1)), { overwrite: false })
  await t.rejects(store.write('a', createSegmentedSource(createSeededBytes(1)), { overwrite: false }), {
    code: 'EXISTS',
  })
  t.same([...client.objects.keys()], ['p/.chunkcrypt-probe-PutObject', 'p/a.ccr'])
  await t.rejects(store.read('a'), { code: 'STORE_FAILED', message: /denied GetObject in the bucket "b".*permissions/ })
  await t.rejects(collectIds(store.list()), { code: 'STORE_FAILED', message: /denied ListObjectsV2/ })
})

t.test('Content-MD5 is sent to a bucket that requires it', async (t) => {
  for (const size of [10, 17 * MiB]) {
    const { store } = openFakeStore({ requiresMd5: true })
    await store.write('a', createSegmentedSource(createSeededBytes(size)))
    assertSameBytes(t, await readBytes(store, 'a'), createSeededBytes(size), `${size} bytes`)
  }
})

t.test('parts have equal sizes for a server that requires it', async (t) => {
  for (const hostname of ['account.r2.cloudflarestorage.com', 'behind-a-proxy.test']) {
    const { client, store } = openFakeStore({ equalParts: true, hostname })
    const { version } = await store.write('a', createSegmentedSource(createSeededBytes(17 * MiB)))
    await store.replaceHeader('a', version, Buffer.alloc(100))
    await store.copy('a', 'b')
    assertSameBytes(t, await readBytes(store, 'b'), createSeededBytes(17 * MiB).fill(0, 0, 100), hostname)
    t.equal(client.uploads.size, 0)
  }
  t.equal(getPartSize(EQUAL_PARTS - 1), getPartSize(0))
})

t.test('the part size follows partSize, and grows for a size hint that would not fit', async (t) => {
  const getPartSizes = async (options, size) => {
    const { client, store } = openFakeStore({}, options)
    await store.write('a', createSegmentedSource(createSeededBytes(11 * MiB)), { size })
    return client.objects.get('p/a.ccr').sizes.map((size) => size / MiB)
  }
  t.same(await getPartSizes({ partSize: 5 * MiB }), [5, 5, 1])
  t.same(await getPartSizes({}, NaN), [8, 3])
  t.same(await getPartSizes({}, EQUAL_PARTS * 10 * MiB), [10, 1])
  for (const invalidOptions of [{ partSize: MiB }, { maxBytesInFlight: 0 }, { singleWriter: 1 }]) {
    t.throws(() => openFakeStore({}, invalidOptions), new RegExp(`"${Object.keys(invalidOptions)}" must be`))
  }
})

t.test('a copy of 12 GiB is server-side', async (t) => {
  const { client, store } = openFakeStore()
  client.put('p/a.ccr', { size: 12 * GiB + 1 })
  await store.copy('a', 'b')
  t.equal(client.objects.get('p/b.ccr').size, 12 * GiB + 1)
  const ranges = client.requests.filter(({ name }) => name === 'UploadPartCopy').map(({ input }) => input)
  const bounds = ranges.sort((a, b) => a.PartNumber - b.PartNumber).map((input) => input.CopySourceRange.match(/\d+/g))
  t.ok(
    bounds.every(([start], i) => Number(start) === (i && Number(bounds[i - 1][1]) + 1)),
    'the ranges are contiguous',
  )
  const downloadedRanges = client.requests.filter(({ name }) => name === 'GetObject').map(({ input }) => input.Range)
  t.same(downloadedRanges, ['bytes=0-0'], 'one byte is downloaded, to confirm the size')
})

t.test('replaceHeader preserves the ACL, and drops an expired object lock', async (t) => {
  const { client, store } = openFakeStore()
  const everyone = 'http://acs.amazonaws.com/groups/global/AllUsers'
  const Grants = [
    { Grantee: { ID: 'me' }, Permission: 'FULL_CONTROL' },
    { Grantee: { URI: everyone }, Permission: 'READ' },
  ]
  const attributes = { ObjectLockMode: 'COMPLIANCE', ObjectLockRetainUntilDate: new Date(1000) }
  for (const [grants, expected] of [
    [Grants, ['id="me"', `uri="${everyone}"`]],
    [[Grants[0]], [undefined, undefined]],
  ]) {
    const { ETag } = client.put('p/a.ccr', { size: 9, attributes, acl: { Owner: { ID: 'me' }, Grants: grants } })
    await store.replaceHeader('a', ETag, createSeededBytes(1))
    const { GrantFullControl, GrantRead, ObjectLockMode } = client.objects.get('p/a.ccr').attributes
    t.same([GrantFullControl, GrantRead, ObjectLockMode], [...expected, undefined])
  }
})

t.test('stalled uploads that have exhausted the budget do not block other uploads', async (t) => {
  const { store } = openFakeStore({}, { maxBytesInFlight: 2 * MiB })
  const stalled = [0, 1, 2, 3].map((seed) => createGatedSource(createSeededBytes(MiB, seed), createSeededBytes(10)))
  const writes = stalled.map(({ source }, seed) => store.write(`${seed}`, source))
  await Promise.all(stalled.map(({ reached }) => reached))
  await store.write('a', createSegmentedSource(createSeededBytes(17 * MiB)))
  assertSameBytes(t, await readBytes(store, 'a'), createSeededBytes(17 * MiB), 'a later upload')
  for (const [seed, { release }] of stalled.entries()) {
    release()
    await writes[seed]
    assertSameBytes(
      t,
      await readBytes(store, `${seed}`),
      Buffer.concat([createSeededBytes(MiB, seed), createSeededBytes(10)]),
      'a resumed upload',
    )
  }
})

t.test(
  'a part that exceeds the budget is intact and leaves no file, with or without a temporary directory',
  async (t) => {
    const [directory, before] = [createTempDirectory(t), process.env.TMPDIR]
    t.teardown(() => (before === undefined ? delete process.env.TMPDIR : (process.env.TMPDIR = before)))
    for (const temporary of [directory, join(directory, 'missing')]) {
      process.env.TMPDIR = temporary
      const budget = new MemoryBudget(MiB)
      const part = new Part(budget)
      for await (const buffer of createSegmentedSource(createSeededBytes(3 * MiB))) await part.append(buffer)
      t.same(readdirSync(directory), [])
      assertSameBytes(t, await part.take(), createSeededBytes(3 * MiB), 'every byte')
      t.ok(budget.buffering.tryReserve(MiB / 2), 'the budget is fully released')
    }
  },
)
