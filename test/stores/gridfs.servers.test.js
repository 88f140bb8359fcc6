import { randomBytes } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { pipeline } from 'node:stream/promises'
import { promisify } from 'node:util'
import { Binary, BSON, Double, FindCursor, GridFSBucket, Long, MongoClient, UUID } from 'mongodb'
import mongoose from 'mongoose'
import t from 'tap'
import { createVault, encrypt, generateKey, rekey } from '../../lib/index.js'
import { gridfsStore } from '../../lib/stores/gridfs.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { copyTree, inspectTree, rekeyTree, verifyTree } from '../../lib/tree/index.js'
import { runCli } from '../support/cli.js'
import { MiB, createSeededBytes, assertSameBytes } from '../support/common.js'
import {
  collectBodyBytes,
  collectIds,
  listIds,
  getOutcomeCode,
  createSegmentedSource,
  readBytes,
  readObjectVersion,
} from '../support/store-conformance/helpers.js'
import { useServer } from '../support/store-conformance/server.js'
import { gridfs } from '../support/stores/backends.js'
import { assertFrozenObjects } from '../support/stores/frozen.js'

const key = randomBytes(32).toString('hex')
const server = await useServer(t, gridfs)

async function openBucketStore(t) {
  const tempStore = await server.open(t)
  return { ...tempStore, bucket: new GridFSBucket(tempStore.driver, { bucketName: tempStore.storeConfig.name }) }
}

t.test("the driver's own download is a container that the CLI decrypts", async (t) => {
  const { store, bucket } = await openBucketStore(t)
  const bytes = createSeededBytes(3 * MiB)
  await createVault({ store, key }).put('videos/a.mp4', createSegmentedSource(bytes))
  await store.replaceHeader(
    'videos/a.mp4',
    await readObjectVersion(store, 'videos/a.mp4'),
    await readBytes(store, 'videos/a.mp4', { length: 100 }),
  )
  const input = await collectBodyBytes(bucket.openDownloadStreamByName('videos/a.mp4'))
  const decrypting = runCli(['decrypt'], { input, env: { CHUNKCRYPT_KEY: key } })
  assertSameBytes(t, (await decrypting).bytes, bytes, 'the plaintext')
})

t.test("the driver's own uploads are read, listed, replaced and removed", async (t) => {
  const { store, bucket, driver, storeConfig, countOrphans } = await openBucketStore(t)
  const files = driver.collection(`${storeConfig.name}.files`)
  for (const seed of [1, 2]) {
    const upload = bucket.openUploadStream('a', { chunkSizeBytes: 1000 })
    await pipeline(createSegmentedSource(await encrypt(createSeededBytes(70_000, seed), { key })), upload)
    // As if from a machine whose clock is ahead.
    await files.updateOne({ _id: upload.id }, { $set: { uploadDate: new Date(Date.now() + seed * 3_600_000) } })
  }
  const file = await createVault({ store, key }).open('a')
  assertSameBytes(
    t,
    await collectBodyBytes(file.createReadStream()),
    createSeededBytes(70_000, 2),
    'the newest revision',
  )
  await file.close()
  t.same(await listIds(store), ['a'])

  await store.write('a', createSegmentedSource(createSeededBytes(10)))
  assertSameBytes(
    t,
    await collectBodyBytes(bucket.openDownloadStreamByName('a')),
    createSeededBytes(10),
    'a later write wins',
  )
  t.equal(await countOrphans(), 0)
  await store.remove('a')
  t.equal(await files.countDocuments(), 0)
})

t.test("a driver's older revision that an old key opens is reported", async (t) => {
  const { store, bucket, driver, storeConfig } = await openBucketStore(t)
  const files = driver.collection(`${storeConfig.name}.files`)
  const oldKey = generateKey()
  const uploadIds = []
  for (const [index, uploadKey] of [oldKey, key].entries()) {
    const upload = bucket.openUploadStream('b/a')
    await pipeline([await encrypt('text', { key: uploadKey })], upload)
    await files.updateOne({ _id: upload.id }, { $set: { uploadDate: new Date(index) } })
    uploadIds.push(upload.id)
  }
  const vault = createVault({ store, key, oldKeys: [oldKey], bindIds: false })
  await vault.put('c/a', 'text')
  t.same(await vault.rekey(), { rekeyed: 0, skipped: 2, failed: [], oldVersionsRemain: true })
  t.same(await vault.rekey({ prefix: 'c/' }), { rekeyed: 0, skipped: 1, failed: [] }, 'another prefix')
  const options = { key, to: key, ifNeeded: true }
  t.equal((await rekey({ store, id: 'b/a' }, options)).oldVersionsRemain, true)
  t.equal((await rekey({ store, id: 'c/a' }, options)).oldVersionsRemain, undefined, 'another id')
  const listFailures = async () =>
    (await inspectTree(store, { failIfKey: oldKey })).failed.map(({ id, error }) => [id, error.code])
  t.same(await listFailures(), [['b/a', 'KEY_FOUND']])

  await files.insertMany(Array.from({ length: 4999 }, (_, index) => ({ filename: `a/${index}` })))
  t.equal(await store.keepsOldVersions(), true, 'a page of 5,000 names ends between the two revisions')
  await files.deleteMany({ filename: /^a\// })

  await bucket.delete(uploadIds[0])
  t.same(await listFailures(), [])
  t.same(await vault.rekey(), { rekeyed: 0, skipped: 2, failed: [] })
})

t.test("a sweep completes an interrupted replacement, and skips the driver's uploads", async (t) => {
  const { store, bucket, driver, storeConfig, countOrphans } = await openBucketStore(t)
  const files = driver.collection(`${storeConfig.name}.files`)
  await store.write('a', createSegmentedSource(createSeededBytes(10, 1)))
  const older = bucket.openUploadStream('a')
  await pipeline(createSegmentedSource(createSeededBytes(10, 2)), older)
  await files.updateOne({ _id: older.id }, { $set: { uploadDate: new Date(0) } })
  const pending = { state: 'published', seen: new Date(2020, 0) }
  await files.updateOne({ _id: { $ne: older.id } }, { $set: { 'chunkcrypt.pending': pending } })
  const foreign = bucket.openUploadStream('b')
  await promisify(foreign.write).call(foreign, createSeededBytes(MiB))

  t.same(await store.sweep({ olderThan: 0 }), { removed: 1 })
  await promisify(foreign.end).call(foreign)
  t.equal(await countOrphans(), 0)
  assertSameBytes(t, await readBytes(store, 'a'), createSeededBytes(10, 1), 'the newer revision is preserved')
  assertSameBytes(t, await readBytes(store, 'b'), createSeededBytes(MiB), 'the other upload is intact')
})

t.test('an upload that a sweep has removed is never published', async (t) => {
  const { store, driver, storeConfig, countOrphans } = await openBucketStore(t)
  await store.write('a', createSegmentedSource(createSeededBytes(10)))
  async function* createSweptSource() {
    yield createSeededBytes(3 * MiB)
    await driver.collection(`${storeConfig.name}.files`).deleteMany({ filename: { $exists: false } })
    yield createSeededBytes(3 * MiB)
  }
  await t.rejects(store.write('a', createSweptSource()), { code: 'STORE_FAILED', message: /a sweep removed it/ })
  assertSameBytes(t, await readBytes(store, 'a'), createSeededBytes(10), 'the old object is unchanged')
  t.equal(await countOrphans(), 0)
})

/** Wraps `db` so that `hook(collection, method, arguments)` is awaited before each single-document write. */
function interceptWrites(db, hook) {
  function collection(name, options) {
    const original = db.collection(name, options)
    for (const method of ['updateOne', 'deleteOne']) {
      const run = original[method].bind(original)
      original[method] = async (...args) => (await hook(name.split('.').at(-1), method, args), run(...args))
    }
    return original
  }
  return { collection }
}

t.test("a rekey keeps the file's own fields, and its _id when the header fits", async (t) => {
  const { store, bucket, driver, storeConfig, countOrphans } = await openBucketStore(t)
  const files = driver.collection(`${storeConfig.name}.files`)
  const bytes = createSeededBytes(MiB)
  const metadata = {
    owner: new UUID(),
    count: Long.fromNumber(1),
    ratio: new Double(2),
    raw: new Binary(createSeededBytes(3), 128),
  }
  const upload = bucket.openUploadStream('a', { metadata })
  await pipeline(createSegmentedSource(await encrypt(bytes, { key })), upload)
  await files.updateOne({}, { $set: { contentType: 'video/mp4', md5: 'of the old bytes' } })
  const toCanonicalEjson = (fields) => BSON.EJSON.serialize(fields, { relaxed: false })
  const projection = { _id: 0, metadata: 1, contentType: 1, md5: 1 }
  const readCustomFields = async (filename) =>
    toCanonicalEjson(await files.findOne({ filename }, { projection, promoteValues: false }))

  // A header from `encrypt` has no padding, so it would not fit with the id.
  const next = generateKey()
  t.match(await createVault({ store, key: next, oldKeys: key, bindIds: false }).rekey(), { rekeyed: 1 })
  const container = await collectBodyBytes(bucket.openDownloadStream(upload.id))
  assertSameBytes(t, container, await readBytes(store, 'a'), 'the driver downloads the new header by the old _id')
  await t.rejects(createVault({ store, key }).open('a'), { code: 'WRONG_KEY' })
  const expected = toCanonicalEjson({ metadata, contentType: 'video/mp4' })
  t.same(await readCustomFields('a'), expected)

  const manyKeys = Array.from({ length: 12 }, () => generateKey())
  t.match(await createVault({ store, key: manyKeys, oldKeys: next }).rekey(), { rekeyed: 1 })
  t.ok((await readBytes(store, 'a')).length > container.length, 'this header exceeds its padding')
  t.same(await readCustomFields('a'), expected)
  await store.copy('a', 'b')
  t.same(await readCustomFields('b'), expected, 'a copy has them too')
  await store.write('b', createSegmentedSource(createSeededBytes(1)))
  t.notOk((await files.findOne({ filename: 'b' })).metadata, 'a new upload does not inherit them')
  t.equal(await countOrphans(), 0)
})

t.test(
  'a header replacement interrupted at any step reads as complete, and a sweep or a read with settle finishes it',
  async (t) => {
    const [old, header] = [createSeededBytes(MiB), createSeededBytes(700, 1)]
    const expected = Buffer.concat([header, old.subarray(700)])
    for (const [stopAt, finish] of [
      ['chunks', (store) => store.read('a', { length: 0, settle: true })],
      ['chunks', (store) => store.sweep({ olderThan: 0 })],
      ['unset', (store) => store.sweep({ olderThan: 0 })],
    ]) {
      const { store, bucket, driver, storeConfig } = await openBucketStore(t)
      const files = driver.collection(`${storeConfig.name}.files`)
      const { version } = await store.write('a', createSegmentedSource(old))
      const failingDb = interceptWrites(driver, (collection, _, [, update]) => {
        if (stopAt === collection || (stopAt === 'unset' && update?.$unset && !update.$set))
          throw new Error('connection closed')
      })
      await t.rejects(gridfsStore(failingDb, { bucket: storeConfig.name }).replaceHeader('a', version, header), {
        code: 'STORE_FAILED',
      })
      assertSameBytes(t, await readBytes(store, 'a'), expected, 'the store reads the new version')
      await store.copy('a', 'b')
      assertSameBytes(t, await readBytes(store, 'b'), expected, 'and copies it')

      await files.updateOne({ filename: 'a' }, { $set: { 'chunkcrypt.pending.seen': new Date(2020, 0) } })
      await finish(store)
      assertSameBytes(
        t,
        await collectBodyBytes(bucket.openDownloadStreamByName('a')),
        expected,
        'the old header is gone',
      )
      t.same(Object.keys((await files.findOne({ filename: 'a' })).chunkcrypt).sort(), ['modified', 'revision'])
    }
  },
)

t.test('the v2 fixture opens, with one header replaced in place, one partly replaced, and a stale lock', async (t) => {
  const { store, driver, storeConfig, countOrphans } = await openBucketStore(t)
  const frozen = readFileSync(new URL('../fixtures/stores/v2/gridfs.json', import.meta.url), 'utf8')
  for (const [part, documents] of Object.entries(BSON.EJSON.parse(frozen))) {
    await driver.collection(`${storeConfig.name}.${part}`).insertMany(documents)
  }
  await assertFrozenObjects(t, store)
  t.same(await store.sweep({ olderThan: 0 }), { removed: 2 })
  await assertFrozenObjects(t, store)
  t.equal(await countOrphans(), 0)
})

t.test('a read that started before replaceHeader never returns the new header under the old version', async (t) => {
  const { store } = await openBucketStore(t)
  const { version } = await store.write('a', createSegmentedSource(createSeededBytes(1000)))
  const { body } = await store.read('a')
  await store.replaceHeader('a', version, createSeededBytes(700, 1))
  await t.rejects(collectBodyBytes(body), { code: 'CHANGED' })
})

t.test('a writer that stalls while holding the lock blocks others only briefly, and cannot also succeed', async (t) => {
  const { store, driver, storeConfig, countOrphans } = await openBucketStore(t)
  for (const [getConditions, expectedOutcome] of [
    [async () => ({ overwrite: false }), 'EXISTS'],
    [async () => ({ version: await readObjectVersion(store, 'a') }), 'CHANGED'],
    [async () => ({}), 'ok'],
  ]) {
    const { promise: reached, resolve: resolveReached } = Promise.withResolvers()
    const { promise: resumed, resolve: resume } = Promise.withResolvers()
    // The writer has checked its condition, and its update is in flight.
    const stallingDb = interceptWrites(
      driver,
      (_, __, [, update]) => update?.$set?.filename && (resolveReached(), resumed),
    )
    const options = await getConditions()
    const pendingWrite = getOutcomeCode(
      gridfsStore(stallingDb, { bucket: storeConfig.name }).write(
        'a',
        createSegmentedSource(createSeededBytes(10, 1)),
        options,
      ),
    )
    await reached
    await store.write('a', createSegmentedSource(createSeededBytes(10, 2)), options)
    resume()
    t.equal(await pendingWrite, expectedOutcome)
    assertSameBytes(t, await readBytes(store, 'a'), createSeededBytes(10, expectedOutcome === 'ok' ? 1 : 2))
  }
  t.equal(await countOrphans(), 0)
})

t.test('a sweep removes the lock of a crashed writer', async (t) => {
  const { store, driver, storeConfig, countOrphans } = await openBucketStore(t)
  const failingDb = interceptWrites(
    driver,
    (_, method) => method === 'deleteOne' && Promise.reject(new Error('connection closed')),
  )
  await gridfsStore(failingDb, { bucket: storeConfig.name }).write('a', createSegmentedSource(createSeededBytes(10)))
  t.equal(await countOrphans(), 1)
  t.same(await listIds(store), ['a'])
  const old = { $set: { 'chunkcrypt.pending.seen': new Date(2020, 0) } }
  await driver.collection(`${storeConfig.name}.files`).updateOne({ lock: { $exists: true } }, old)
  t.same(await store.sweep({ olderThan: 0 }), { removed: 1 })
  t.equal(await countOrphans(), 0)
  assertSameBytes(t, await readBytes(store, 'a'), createSeededBytes(10))
})

async function assertBasicOperations(t, store) {
  const bytes = createSeededBytes(MiB)
  const { version } = await store.write('a', createSegmentedSource(bytes), { overwrite: false })
  await t.rejects(store.write('a', createSegmentedSource(createSeededBytes(1)), { overwrite: false }), {
    code: 'EXISTS',
  })
  await store.replaceHeader('a', version, bytes.subarray(0, 10))
  await store.copy('a', 'b')
  await store.remove('a')
  assertSameBytes(t, await readBytes(store, 'b'), bytes)
  t.same(await listIds(store), ['b'])
}

t.test('existing indexes with other names are reused', async (t) => {
  const { store, driver, storeConfig } = await openBucketStore(t)
  const [files, chunks] = ['files', 'chunks'].map((part) => driver.collection(`${storeConfig.name}.${part}`))
  await files.createIndex({ filename: 1, uploadDate: 1 }, { name: 'by_name' })
  await chunks.createIndex({ files_id: 1, n: 1 }, { name: 'by_file' })
  await assertBasicOperations(t, store)
  const listIndexNames = async (collection) => (await collection.indexes()).map(({ name }) => name)
  t.same(await listIndexNames(files), ['_id_', 'by_name', 'chunkcrypt.pending.state_1'])
  t.same(await listIndexNames(chunks), ['_id_', 'by_file'])
})

t.test("a collection's own collation neither merges ids nor changes their order", async (t) => {
  const { store, driver, storeConfig } = await openBucketStore(t)
  const files = await driver.createCollection(`${storeConfig.name}.files`, { collation: { locale: 'en', strength: 1 } })
  await files.createIndex({ filename: 1, uploadDate: 1 })
  const ids = ['A', 'B', 'a', 'z', 'á']
  for (const id of ids) await store.write(id, createSegmentedSource(Buffer.from(id)), { overwrite: false })
  for (const id of ids) t.equal(String(await readBytes(store, id)), id)
  t.same(await collectIds(store.list({ after: 'A', limit: 9 })), ids.slice(1))
  t.match(await files.indexes(), [{}, { collation: Object }, { key: { filename: 1 }, collation: undefined }])
})

t.test('ids that a collation would merge stay distinct for a user who may not list indexes', async (t) => {
  const { driver, storeConfig } = await openBucketStore(t)
  await driver.createCollection(`${storeConfig.name}.files`, { collation: { locale: 'en', strength: 1 } })
  const toArray = () => Promise.reject(Object.assign(new Error('not authorized'), { codeName: 'Unauthorized' }))
  const collection = (...args) => Object.assign(driver.collection(...args), { listIndexes: () => ({ toArray }) })
  const store = gridfsStore({ collection }, { bucket: storeConfig.name })
  for (const id of ['A', 'a']) await store.write(id, createSegmentedSource(Buffer.from(id)))
  t.same(await listIds(store), ['A', 'a'])
})

t.test("the client's write and read concerns do not change the outcome", async (t) => {
  for (const settings of [{ writeConcern: { w: 0 } }, { writeConcern: { w: 1 }, readConcernLevel: 'majority' }]) {
    const { storeConfig, countOrphans } = await openBucketStore(t)
    const client = await MongoClient.connect(server.env.MONGODB_URL, settings)
    t.teardown(() => client.close())
    await assertBasicOperations(t, gridfsStore(client.db(), { bucket: storeConfig.name }))
    t.equal(await countOrphans(), 0)
  }
})

t.test('mongoose.connection is accepted as db, before and after it connects', async (t) => {
  const { store: driverStore, storeConfig } = await openBucketStore(t)
  const store = gridfsStore(mongoose.connection, { bucket: storeConfig.name })
  await t.rejects(store.read('a'), { code: 'STORE_FAILED', message: /mongoose\.connect\(\)/ })
  t.teardown(() => mongoose.disconnect())
  const connecting = mongoose.connect(server.env.MONGODB_URL, { w: 0 })
  await assertBasicOperations(t, store)
  await connecting
  t.same(await store.locate(), await driverStore.locate())
  await mongoose.disconnect()
  await mongoose.connect(server.env.MONGODB_URL)
  t.same(await listIds(store), ['b'])
})

t.test('a tree operation fails for a file whose name is not a valid id', async (t) => {
  const { store, bucket } = await openBucketStore(t)
  const container = await encrypt('text', { key })
  for (const name of ['/uploads/a', 'b']) await pipeline([container], bucket.openUploadStream(name))
  const failed = [{ id: '/uploads/a.ccr', error: { code: 'INVALID_ID' } }]
  t.match(await copyTree(store, memoryStore()), { copied: 1, failed })
  t.match(await verifyTree(store, { key }), { verified: 1, failed })
  t.match(await rekeyTree(store, { key, to: generateKey() }), { rekeyed: 1, failed })
  await pipeline([container], bucket.openUploadStream('acme//a'))
  const { failed: erasureFailures } = await createVault({ store }).removeAll({ prefix: 'acme/' })
  t.same(
    erasureFailures.map(({ id }) => id),
    ['acme//a.ccr'],
  )
})

t.test('an update does not store a first chunk that was corrupted in transit', async (t) => {
  const vault = createVault({ store: (await openBucketStore(t)).store, key })
  await vault.put('a', createSeededBytes(100_000))
  const { toArray } = FindCursor.prototype
  t.teardown(() => void delete FindCursor.prototype.toArray)
  let chunkReadCount = 0
  FindCursor.prototype.toArray = async function () {
    const documents = await toArray.call(this)
    // The first read of the chunk is for the header, and the second is for the rewrite.
    if (documents[0]?.data && ++chunkReadCount === 2) documents[0].data[50_000] ^= 1
    return documents
  }
  await t.rejects(vault.update('a', { metadata: { name: 'new' } }), { code: 'STORE_FAILED', message: /Two downloads/ })
  await t.resolves(vault.verify('a'))
})
