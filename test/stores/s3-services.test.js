// The documented limits of hosted services, emulated by a fake client that opens no connection.
import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { MiB, assertSameBytes, createSeededBytes } from '../support/common.js'
import { collectIds, createSegmentedSource, getOutcomeCode } from '../support/store-conformance/helpers.js'
import { createFakeS3Client, createS3Error, openS3Store } from '../support/stores/fake-s3.js'

const SIZES = [10, 5 * MiB + 1]
const CHANGES = ['PutObject', 'CompleteMultipartUpload', 'DeleteObject']
const R2 = { hostname: 'account.r2.cloudflarestorage.com', equalParts: true }
const B2 = { hostname: 's3.us-west-004.backblazeb2.com', conditions: 'refuse' }
const GOOGLE = { hostname: 'storage.googleapis.com', conditions: 'ignore', partCopy: 'refuse' }

const createObject = (store, id, size) =>
  store.write(id, createSegmentedSource(Buffer.alloc(size)), { overwrite: false })
const listProbeChanges = ({ requests }) =>
  requests.filter(({ name, input, output }) => output && CHANGES.includes(name) && input.Key.includes('probe'))

t.test('R2 gets one write to each key, and a conditional delete names its limit', async (t) => {
  const writtenKeys = new Set()
  function before(name, input) {
    if (name === 'DeleteObject') delete input.IfMatch
    if (!CHANGES.includes(name)) return
    if (writtenKeys.has(input.Key)) throw createS3Error('TooManyRequests', 429)
    writtenKeys.add(input.Key)
  }
  const client = createFakeS3Client({ ...R2, before })
  const store = openS3Store(client)
  for (const size of SIZES) await createObject(store, `${size}`, size)
  t.same([...writtenKeys], ['p/10.ccr', `p/${SIZES[1]}.ccr`])
  t.equal(client.requests.filter(({ input }) => input.IfNoneMatch === '*').length, 2)
  const { version } = await store.read('10', { length: 0 })
  await t.rejects(store.remove('10', { version }), {
    code: 'UNSUPPORTED',
    message: /^Cloudflare R2 has no conditional deletes.*singleWriter/,
  })
  writtenKeys.clear()
  await openS3Store(client, { singleWriter: true }).remove('10', { version })
  t.equal(client.objects.size, 1)
})

for (const [name, quirks] of Object.entries({ 'Backblaze B2': B2, "Google Cloud Storage's XML API": GOOGLE })) {
  t.test(`${name} refuses a condition by name, and works with singleWriter`, async (t) => {
    const client = createFakeS3Client(quirks)
    await t.rejects(createObject(openS3Store(client), 'a', 10), {
      code: 'UNSUPPORTED',
      message: new RegExp(`^${name} has no conditional writes.*singleWriter.*-f`),
    })
    const [store, oldKey, key] = [openS3Store(client, { singleWriter: true }), generateKey(), generateKey()]
    const vault = createVault({ store, key: oldKey })
    for (const size of SIZES) await vault.put(`${size}`, createSeededBytes(size), { overwrite: false })
    await t.rejects(vault.put('10', 'other', { overwrite: false }), { code: 'EXISTS' })
    t.match(await createVault({ store, key, oldKeys: [oldKey] }).rekey(), { rekeyed: 2, failed: [] })
    assertSameBytes(t, await createVault({ store, key }).get(`${SIZES[1]}`), createSeededBytes(SIZES[1]))
    t.same(listProbeChanges(client), [])
  })
}

t.test('write-only credentials for B2 can overwrite, and the error advises it before anything is sent', async (t) => {
  const client = createFakeS3Client({ ...B2, denied: ['HeadObject', 'HeadBucket', 'GetObject', 'ListObjectsV2'] })
  for (const singleWriter of [false, true]) {
    await t.rejects(createObject(openS3Store(client, { singleWriter }), 'a', SIZES[1]), {
      code: 'UNSUPPORTED',
      message: /^Backblaze B2 has no conditional writes.*allow the credentials to read.*overwriting \(-f\)/,
    })
  }
  t.notOk(client.requests.some(({ input }) => input.Body))
  for (const size of SIZES) await openS3Store(client).write(`${size}`, createSegmentedSource(Buffer.alloc(size)))
  t.same([client.objects.size, client.uploads.size], [2, 0])
})

t.test('a hosted service stores a key below an object without a probe, even with write-only credentials', async (t) => {
  for (const quirks of [R2, B2, GOOGLE]) {
    const client = createFakeS3Client({ ...quirks, denied: ['HeadObject', 'GetObject', 'ListObjectsV2'] })
    const ids = ['a.ccr/b', 'a.versions/b', '.uploads/b']
    for (const id of ids) await openS3Store(client).write(id, createSegmentedSource(Buffer.alloc(10)))
    t.same([client.objects.size, listProbeChanges(client)], [ids.length, []])
  }
})

t.test('write-only credentials can write under a prefix that another server omits from listings', async (t) => {
  const client = createFakeS3Client({ denied: ['HeadObject', 'GetObject', 'ListObjectsV2'] })
  await openS3Store(client, { prefix: 'p/a.versions/' }).write('b', createSegmentedSource(Buffer.alloc(10)))
  t.same([...client.objects.keys()], ['p/a.versions/b.ccr'])
})

t.test('a move on a service without conditional deletes names its source, and copies nothing', async (t) => {
  const client = createFakeS3Client(R2)
  const vault = createVault({ store: openS3Store(client), key: generateKey() })
  await vault.put('a', 'text')
  await t.rejects(vault.move('a', 'b'), { code: 'UNSUPPORTED', message: /check that "a" is unchanged.*singleWriter/ })
  t.same([...client.objects.keys()], ['p/a.ccr'])
})

t.test('a directory bucket is listed in order, by any prefix and from any id', async (t) => {
  const client = createFakeS3Client({ isDirectoryBucket: true, order: 'none' })
  const ids = Array.from({ length: 1100 }, (_, index) => `d/${1000 + index}`)
  for (const id of [...ids, 'd-1', 'e']) client.put(`p/${id}.ccr`, {})
  const store = openS3Store(client, { bucket: 'b--usw2-az1--x-s3' })
  t.same(await collectIds(store.list()), ['d-1', ...ids, 'e'])
  t.same(await collectIds(store.list({ prefix: 'd/15', after: 'd/1510', limit: 2 })), ['d/1511', 'd/1512'])
  t.same(await collectIds(store.list({ after: 'd/2098' })), ['d/2099', 'e'])
  t.same(
    await Array.fromAsync(
      createVault({ store, key: generateKey() }).list({ delimiter: '/' }),
      ({ id, prefix }) => id ?? prefix,
    ),
    ['d-1', 'd/', 'e'],
  )
})

t.test('a single writer needs no probe to create an object, and a server that can still checks it', async (t) => {
  for (const conditions of ['check', 'ignore', 'refuse']) {
    const client = createFakeS3Client({ conditions })
    for (const size of SIZES) await createObject(openS3Store(client, { singleWriter: true }), `${size}`, size)
    t.same([client.objects.size, client.uploads.size, listProbeChanges(client)], [2, 0, []])
  }
  const before = (name) => name === 'PutObject' && client.put('p/a.ccr', { size: 1 })
  const client = createFakeS3Client({ before })
  await t.rejects(createObject(openS3Store(client, { singleWriter: true }), 'a', 10), { code: 'EXISTS' })
  t.equal(client.objects.get('p/a.ccr').size, 1)
})

t.test('a conflict on completion is not retried, and reports what the other writer did', async (t) => {
  for (const [isCreatedMeanwhile, expectedCode] of [
    [true, 'EXISTS'],
    [false, 'STORE_FAILED'],
  ]) {
    let completionCount = 0
    function before(name, { Key }) {
      if (name !== 'CompleteMultipartUpload' || Key !== 'p/a.ccr') return
      completionCount++
      if (isCreatedMeanwhile) client.put(Key, { size: 1 })
      throw createS3Error('ConditionalRequestConflict', 409)
    }
    const client = createFakeS3Client({ before })
    const writing = createObject(openS3Store(client, { retryFor: '1m' }), 'a', SIZES[1])
    t.same([await getOutcomeCode(writing), completionCount, client.uploads.size], [expectedCode, 1, 0])
    if (!isCreatedMeanwhile) await t.rejects(writing, { message: /409.*concurrent change\. Upload it again/ })
  }
})
