import * as sdk from '@aws-sdk/client-s3'
import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { checkNoOverlap } from '../../lib/stores/location.js'
import { s3Store } from '../../lib/stores/s3.js'
import { encodeNonAsciiHeaders } from '../../lib/stores/s3/request-body.js'
import { MiB, createSeededBytes, assertSameBytes, waitUntil, compareUtf8 } from '../support/common.js'
import { createTestS3Client } from '../support/servers/s3.js'
import {
  createGatedSource,
  collectIds,
  listIds,
  createSegmentedSource,
  readBytes,
  readObjectVersion,
} from '../support/store-conformance/helpers.js'
import { useServer } from '../support/store-conformance/server.js'
import { ceph, createDeadUpload, minio, s3 } from '../support/stores/backends.js'
import { startProxy } from '../support/stores/proxy.js'

t.setTimeout(900_000)

t.test('on SeaweedFS', async (t) => testOnEveryServer(t, await useServer(t, s3)))

t.test('on MinIO', async (t) => {
  const server = await useServer(t, minio)
  testOnEveryServer(t, server)
  testOnMinio(t, server)
})

t.test('on Ceph', async (t) =>
  testOnEveryServer(t, await useServer(t, ceph), { checksCompletion: false, acceptsInvalidExpires: true }),
)

/** Opens a second store on the same prefix, through a proxy. */
async function openStoreBehindProxy(t, { env, name }, { uploadRate, maxAttempts, ...options }) {
  const proxy = await startProxy(env.S3_ENDPOINT, { uploadRate })
  const client = createTestS3Client({ ...env, S3_ENDPOINT: proxy.url }, { maxAttempts })
  t.teardown(() => (client.destroy(), proxy.close()))
  return { proxy, store: s3Store(client, { bucket: env.S3_BUCKET, prefix: `${name}/`, ...options }) }
}

function testOnEveryServer(t, { env, open }, { checksCompletion = true, acceptsInvalidExpires = false } = {}) {
  const Bucket = env.S3_BUCKET
  // Most of these tests wait for the server, or for time to pass, and each has a prefix of its own.
  t.jobs = 4
  t.beforeEach((t) => t.setTimeout(300_000))

  t.test('a sweep skips an upload whose source is stalled, and the upload completes', async (t) => {
    const { store, countOrphans } = await open(t)
    const { source, release } = createGatedSource(createSeededBytes(8 * MiB + 1))
    const writing = store.write('a', source, { overwrite: false })
    await waitUntil(async () => (await countOrphans()) > 0)
    t.same(await store.sweep({ olderThan: 0 }), { removed: 0 })
    release()
    t.equal((await writing).version, await readObjectVersion(store, 'a'))
    assertSameBytes(t, await readBytes(store, 'a'), createSeededBytes(8 * MiB + 1))
    t.equal(await countOrphans(), 0)
  })

  t.test('a key that looks percent-encoded is copied from itself, and from no other', async (t) => {
    const { store } = await open(t)
    for (const [id, lookalike] of Object.entries({ 'a%41': 'aA', 'b?c+d': 'b?c d', 'e+f': 'e f' })) {
      await store.write(lookalike, createSegmentedSource(createSeededBytes(10, 1)))
      await store.write(id, createSegmentedSource(createSeededBytes(10, 2)))
      await store.copy(id, 'copy')
      assertSameBytes(t, await readBytes(store, 'copy'), createSeededBytes(10, 2), id)
    }
  })

  t.test("keys without the .ccr suffix are not listed, and other programs' uploads are not swept", async (t) => {
    const { store, driver: client, storeConfig, countOrphans } = await open(t)
    await store.write('a', createSegmentedSource(createSeededBytes(1)))
    const Key = `${storeConfig.name}/notes.txt`
    await client.send(new sdk.PutObjectCommand({ Bucket, Key, Body: 'notes' }))
    const upload = { Bucket, Key: `${storeConfig.name}/b.ccr` }
    const { UploadId } = await client.send(new sdk.CreateMultipartUploadCommand(upload))
    t.same(await listIds(store), ['a'])
    t.same(await store.sweep({ olderThan: 0 }), { removed: 0 })
    t.equal(await countOrphans(), 1)
    await client.send(new sdk.AbortMultipartUploadCommand({ ...upload, UploadId }))
  })

  t.test("replaceHeader and copy keep the object's attributes and tags", async (t) => {
    const { store, driver: client, storeConfig } = await open(t)
    const object = { Bucket, Key: `${storeConfig.name}/a.ccr` }
    const attributes = {
      ContentType: 'application/x-test',
      ContentDisposition: 'inline',
      ContentLanguage: 'de',
      Metadata: { owner: 'tests' },
    }
    for (const size of [1000, 6 * MiB]) {
      await client.send(
        new sdk.PutObjectCommand({ ...object, ...attributes, Tagging: 'a%20b=c%2Bd', Body: createSeededBytes(size) }),
      )
      await store.replaceHeader('a', await readObjectVersion(store, 'a'), createSeededBytes(100, 1))
      await store.copy('a', 'b')
      for (const result of [object, { Bucket, Key: `${storeConfig.name}/b.ccr` }]) {
        t.match(await client.send(new sdk.HeadObjectCommand(result)), attributes)
        t.same((await client.send(new sdk.GetObjectTaggingCommand(result))).TagSet, [{ Key: 'a b', Value: 'c+d' }])
      }
    }
  })

  t.test('replaceHeader and copy keep the bytes of non-ASCII attributes', async (t) => {
    const { store, driver: client, storeConfig } = await open(t)
    const [name, disposition] = ['é日', 'attachment; filename="é日.txt"']
    const encodeHeaders = (next) => (args) => next({ ...args, request: encodeNonAsciiHeaders(args.request) })
    // The requests that carry the attributes: PutObject, PutObject with `Expect`, and CreateMultipartUpload.
    for (const size of [1000, 3 * MiB, 6 * MiB]) {
      const command = new sdk.PutObjectCommand({
        Bucket,
        Key: `${storeConfig.name}/a.ccr`,
        Body: Buffer.from(createSeededBytes(size)),
        Metadata: { name },
        ContentDisposition: disposition,
      })
      command.middlewareStack.add(encodeHeaders, { step: 'deserialize', priority: 'low' })
      await store.replaceHeader('a', (await client.send(command)).ETag, createSeededBytes(100, 1))
      await store.copy('a', 'b')
      for (const id of ['a', 'b']) {
        const head = await client.send(new sdk.HeadObjectCommand({ Bucket, Key: `${storeConfig.name}/${id}.ccr` }))
        const values = [head.Metadata.name, head.ContentDisposition].map((text) => String(Buffer.from(text, 'latin1')))
        t.same(values, [name, disposition], `${id}, ${size} bytes`)
      }
    }
  })

  t.test('replaceHeader keeps Expires, and an invalid date remains in the past', async (t) => {
    const { store, driver: client, storeConfig } = await open(t)
    const object = { Bucket, Key: `${storeConfig.name}/a.ccr` }
    const validDate = new Date('2040-01-01')
    for (const [expires, expectedDate] of [
      [validDate.toUTCString(), validDate],
      ...(acceptsInvalidExpires ? [['0', new Date(0)]] : []),
    ]) {
      const command = new sdk.PutObjectCommand({ ...object, Body: createSeededBytes(1000) })
      const setExpires = (next) => (args) => (Object.assign(args.request.headers, { expires }), next(args))
      command.middlewareStack.add(setExpires, { step: 'build' })
      await store.replaceHeader('a', (await client.send(command)).ETag, createSeededBytes(100, 1))
      t.same((await client.send(new sdk.HeadObjectCommand(object))).Expires, expectedDate, expires)
    }
  })

  t.test('an upload that completes just before a conditional write is preserved', async (t) => {
    const { store, driver: client, storeConfig } = await open(t)
    const racing = {
      async send(command, options) {
        if (command.input.IfMatch && command.input.Key.endsWith('.ccr') && !(command instanceof sdk.GetObjectCommand))
          await store.write('a', createSegmentedSource(createSeededBytes(10, 2)))
        return client.send(command, options)
      },
    }
    const slower = s3Store(racing, {
      bucket: Bucket,
      prefix: `${storeConfig.name}/`,
      singleWriter: storeConfig.singleWriter,
    })
    for (const size of checksCompletion ? [100, 9 * MiB] : [100]) {
      await store.write('a', createSegmentedSource(createSeededBytes(10, 1)))
      const version = await readObjectVersion(store, 'a')
      await t.rejects(slower.write('a', createSegmentedSource(createSeededBytes(size)), { version }), {
        code: 'CHANGED',
      })
      assertSameBytes(t, await readBytes(store, 'a'), createSeededBytes(10, 2), 'the newer upload is preserved')
    }
  })

  t.test('one bucket is recognised under two endpoints', async (t) => {
    const { store, storeConfig } = await open(t)
    const { store: alias } = await openStoreBehindProxy(t, storeConfig, {})
    await t.rejects(checkNoOverlap({ store, prefix: 'old/' }, alias), { code: 'SAME_FILE' })
    t.same(await listIds(store), [])
  })

  t.test('a bucket without versioning keeps no old versions', async (t) => {
    t.equal(await (await open(t)).store.keepsOldVersions(), false)
  })

  t.test('sequential reads reuse one socket', async (t) => {
    const { store, driver: client } = await open(t, { connections: 1 })
    await store.write('a', createSegmentedSource(createSeededBytes(MiB)))
    const ports = new Set()
    const recordPort = (next) => async (request) => {
      const result = await next(request)
      ports.add(result.response.body.req.socket.localPort)
      return result
    }
    client.middlewareStack.add(recordPort, { step: 'deserialize', priority: 'low', name: 'recordPort' })
    for (const length of [1, 100_000, undefined, 1]) await readBytes(store, 'a', { length })
    client.middlewareStack.remove('recordPort')
    t.equal(ports.size, 1)
  })

  t.test('a missing bucket is not a missing object', async (t) => {
    const { driver: client } = await open(t)
    for (const length of [0, 1]) {
      const store = s3Store(client, { bucket: `${Bucket}-absent` })
      await t.rejects(store.read('a', { length }), { code: 'STORE_FAILED', message: /no bucket/ })
    }
  })

  t.test('ids that XML or a URL would change are listed, rotated and swept', async (t) => {
    const { store, driver: client, storeConfig, countOrphans } = await open(t)
    const ids = ['a b+c%41', 'a\ufffe', 'a\uffff']
    const [old, key] = [generateKey(), generateKey()]
    for (const id of ids) await createVault({ store, key: old }).put(id, createSeededBytes(10))
    t.same(await listIds(store), ids)
    t.match(await createVault({ store, key, oldKeys: [old] }).rekey(), { rekeyed: 3, failed: [] })
    await createDeadUpload(client, { Bucket, Key: `${storeConfig.name}/${ids[0]}.ccr` })
    t.same(await store.sweep({ olderThan: 0 }), { removed: 1 })
    t.equal(await countOrphans(), 0)
  })

  t.test('pages are exact when directories and ids share a prefix', async (t) => {
    const { store } = await open(t)
    const stems = ['a', 'a b', 'a-', 'a-/x', 'a.b', 'a/x', 'a/x-', 'a/x/y', 'a0']
    const ids = stems
      .flatMap((stem) => [stem, ...Array.from({ length: 23 }, (_, i) => `${stem}-${i}`)])
      .sort(compareUtf8)
    await Promise.all(ids.map((id) => store.write(id, createSegmentedSource(createSeededBytes(1)))))
    t.same(await collectIds(store.list()), ids)
    for (const limit of [7, 19]) {
      const listedIds = []
      for (let page; (page = await collectIds(store.list({ after: listedIds.at(-1), limit }))).length > 0;)
        listedIds.push(...page)
      t.same(listedIds, ids)
    }
  })

  t.test('a prefix may end in dots', async (t) => {
    const { store } = await open(t)
    for (const id of ['-', '..a', '.b', '.c/d', 'e', 'e/.f'])
      await store.write(id, createSegmentedSource(createSeededBytes(1)))
    const actual = await Promise.all(['.', '..', 'e/.', '../'].map((prefix) => listIds(store, { prefix })))
    t.same(actual, [['..a', '.b', '.c/d'], ['..a'], ['e/.f'], []])
  })

  t.test('a request whose response is lost succeeds if the server applied it', async (t) => {
    const { store: direct, storeConfig, countOrphans } = await open(t)
    const finalRequestPatterns = { 100: /^PUT \S+\.ccr/, [9 * MiB]: /^POST \S+\.ccr\S*uploadId=/ }
    for (const maxAttempts of [3, 1]) {
      const { store, proxy } = await openStoreBehindProxy(t, storeConfig, { maxAttempts, singleWriter: true })
      for (const size of [100, 9 * MiB]) {
        const changes = [
          () => store.write('a', createSegmentedSource(createSeededBytes(size)), { overwrite: false }),
          () => store.write('a', createSegmentedSource(createSeededBytes(size, 1))),
          async () => store.replaceHeader('a', await readObjectVersion(direct, 'a'), createSeededBytes(50, 2)),
        ]
        for (const change of changes) {
          proxy.dropResponseTo(finalRequestPatterns[size])
          t.equal((await change()).version, await readObjectVersion(direct, 'a'))
        }
        proxy.dropResponseTo(/^DELETE \S+\.ccr/)
        await store.remove('a', { version: await readObjectVersion(direct, 'a') })
      }
      t.same([proxy.faults, await listIds(direct)], [8, []])
      t.equal(await countOrphans(), 0)
    }
  })

  t.test('a reader that pauses repeatedly receives every byte, and few are fetched twice', async (t) => {
    const { store: direct, storeConfig } = await open(t)
    const { store, proxy } = await openStoreBehindProxy(t, storeConfig, {})
    await direct.write('a', createSegmentedSource(createSeededBytes(12 * MiB)))
    const buffers = []
    let size = 0
    for await (const buffer of (await store.read('a')).body) {
      buffers.push(buffer)
      if ((size += buffer.length) % (2 * MiB) < buffer.length) await sleep(700)
    }
    assertSameBytes(t, Buffer.concat(buffers), createSeededBytes(12 * MiB), 'every byte, once')
    t.ok(proxy.received < 3 * size, 'the rest is not fetched again after each pause', { found: proxy.received / size })
  })
}

function testOnMinio(t, { env, open }) {
  t.test('many uploads over a slow connection all succeed, and so does one large part', async (t) => {
    const { store: direct, storeConfig } = await open(t)
    // A loaded server can take seconds to respond. Each transfer lasts at least four timeouts.
    const openSlowStore = async (options) =>
      (await openStoreBehindProxy(t, storeConfig, { timeout: 15_000, ...options })).store
    const shared = await openSlowStore({ uploadRate: 3 * MiB, maxBytesInFlight: 32 * MiB })
    const single = await openSlowStore({ uploadRate: 0.4 * MiB, partSize: 32 * MiB })
    const [bytes, partBytes] = [createSeededBytes(17 * MiB), createSeededBytes(24 * MiB)]
    await Promise.all([
      single.write('long', createSegmentedSource(partBytes)),
      ...Array.from({ length: 11 }, (_, index) => shared.write(`${index}`, createSegmentedSource(bytes))),
    ])
    assertSameBytes(t, await readBytes(direct, '10'), bytes, 'the last')
    assertSameBytes(t, await readBytes(direct, 'long'), partBytes, 'the large part')
  })

  t.test('a removal or an edit of a version is UNSUPPORTED, as this server would not always check it', async (t) => {
    const { store } = await open(t, { singleWriter: false })
    const { version } = await store.write('a', createSegmentedSource(createSeededBytes(1)), { overwrite: false })
    await t.rejects(store.remove('a', { version }), { code: 'UNSUPPORTED' })
    await t.rejects(store.replaceHeader('a', version, Buffer.alloc(1)), { code: 'UNSUPPORTED' })
    t.same(await listIds(store), ['a'])
  })

  t.test('a rekey keeps an object lock, and reports that older versions remain', async (t) => {
    const client = createTestS3Client(env, { requestChecksumCalculation: 'WHEN_REQUIRED' })
    t.teardown(() => client.destroy())
    const Bucket = `locked-${randomUUID()}`
    const send = (name, input) => client.send(new sdk[`${name}Command`]({ Bucket, ...input }))
    await send('CreateBucket', { ObjectLockEnabledForBucket: true })
    const store = s3Store(client, { bucket: Bucket, singleWriter: true })
    const [old, key] = [generateKey(), generateKey()]
    const RetainUntilDate = new Date(Math.ceil(Date.now() / 1000) * 1000 + 86_400_000)
    const ids = [10, 6 * MiB].map(String)
    for (const id of ids) {
      await createVault({ store, key: old }).put(id, createSeededBytes(Number(id)), { overwrite: false })
      await send('PutObjectRetention', { Key: `${id}.ccr`, Retention: { Mode: 'GOVERNANCE', RetainUntilDate } })
      await send('PutObjectLegalHold', { Key: `${id}.ccr`, LegalHold: { Status: 'ON' } })
    }
    const { Versions, DeleteMarkers } = await send('ListObjectVersions', {})
    t.same([Versions.length, DeleteMarkers], [2, undefined], 'the condition probes left no objects')

    const lock = {
      ObjectLockMode: 'GOVERNANCE',
      ObjectLockRetainUntilDate: RetainUntilDate,
      ObjectLockLegalHoldStatus: 'ON',
    }
    for (const reencrypt of [false, true]) {
      const report = await createVault({ store, key, oldKeys: [old] }).rekey({ reencrypt, renew: true })
      t.match(report, { rekeyed: 2, failed: [] })
      t.ok(report.oldVersionsRemain)
      for (const id of ids) t.has(await send('HeadObject', { Key: `${id}.ccr` }), lock)
    }
  })
}
