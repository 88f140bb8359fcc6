// Missing features and denied permissions of S3-compatible servers, emulated by a fake client.
import FakeTimers from '@sinonjs/fake-timers'
import express from 'express'
import t from 'tap'
import { HEARTBEAT_MS } from '../../lib/heartbeat.js'
import { createVault, generateKey } from '../../lib/index.js'
import { s3Store } from '../../lib/stores/s3.js'
import { MiB, createSeededBytes, assertSameBytes, waitUntil } from '../support/common.js'
import { createTestS3Client, createS3Env } from '../support/servers/s3.js'
import {
  createGatedSource,
  collectIds,
  getOutcomeCode,
  createSegmentedSource,
  readBytes,
} from '../support/store-conformance/helpers.js'
import { createFakeS3Client, createS3Error, openS3Store } from '../support/stores/fake-s3.js'
import { startHttpServer } from '../support/stores/static-host.js'

const LARGE = createSeededBytes(5 * MiB + 100)
const isTestObject = ({ Key }) => Key === 'p/a.ccr'

function openFakeStore(quirks, options) {
  const client = createFakeS3Client(quirks)
  return { client, store: openS3Store(client, options) }
}

/** Returns a `before` hook that throws `error` for the first `times` requests of `operation` on the object "a". */
function failOperation(operation, error, times = Infinity) {
  return (name, input) => {
    if (name === operation && isTestObject(input) && times-- > 0) throw error
  }
}

t.test('ConditionalRequestConflict and SlowDown are retried, and never reported as EXISTS', async (t) => {
  for (const error of [createS3Error('ConditionalRequestConflict', 409), createS3Error('SlowDown', 503)]) {
    const { store } = openFakeStore({ before: failOperation('PutObject', error, 1) })
    await store.write('a', createSegmentedSource(createSeededBytes(9)), { overwrite: false })
    assertSameBytes(t, await readBytes(store, 'a'), createSeededBytes(9), error.name)
  }
  const { store } = openFakeStore({
    before: failOperation('PutObject', createS3Error('ConditionalRequestConflict', 409)),
  })
  await t.rejects(store.write('a', createSegmentedSource(createSeededBytes(9)), { overwrite: false }), {
    code: 'STORE_FAILED',
    message: /PutObject.*409 ConditionalRequestConflict/,
  })
})

t.test("an error names the operation, the status and the server's code", async (t) => {
  const { store } = openFakeStore({
    before: failOperation('CompleteMultipartUpload', createS3Error('InvalidPart', 400, 'UnknownError')),
  })
  await t.rejects(store.write('a', createSegmentedSource(LARGE)), {
    code: 'STORE_FAILED',
    message: /^S3 refused CompleteMultipartUpload in the bucket "b" \(400 InvalidPart\)\. /,
  })
})

t.test('a non-S3 server that always responds 200 fails both write and list', async (t) => {
  const notS3 = { code: 'STORE_FAILED', message: /is not an S3 response\. Check that the endpoint/ }
  for (const page of [undefined, '<html><body>Blocked</body></html>', '{"ok":true}']) {
    const site = express().use((request, response) => request.resume().on('end', () => response.send(page)))
    const client = createTestS3Client(createS3Env(new URL(await startHttpServer(t, site)).port))
    t.teardown(() => client.destroy())
    const store = s3Store(client, { bucket: 'b', partSize: 5 * MiB })
    for (const bytes of [createSeededBytes(9), LARGE])
      await t.rejects(store.write('a', createSegmentedSource(bytes)), notS3)
    await t.rejects(collectIds(store.list()), notS3)
  }
})

t.test('a truncated listing without a continuation token is an error', async (t) => {
  const { client, store } = openFakeStore({ omitsContinuationToken: true })
  for (let i = 0; i < 1000; i++) client.put(`p/${i}.ccr`, {})
  t.equal((await collectIds(store.list())).length, 1000)
  client.put('p/one more.ccr', {})
  for (const listing of [store.list(), store.list.everyKey()]) {
    await t.rejects(collectIds(listing), { code: 'STORE_FAILED', message: /truncated listing.*ListObjectsV2/ })
  }
})

/** Opens a store whose server returns `pages` in a cycle for `operation` on its prefix. An endless listing gets a 403. */
function openRepeatingStore(operation, ...pages) {
  const { client, store } = openFakeStore()
  const send = client.send.bind(client)
  let requestCount = 0
  client.send = async (command, options) => {
    if (command.constructor.name !== `${operation}Command`) return send(command, options)
    if (command.input.Prefix !== 'p/') return { IsTruncated: false }
    if (requestCount > 100) throw createS3Error('AccessDenied', 403)
    return pages[requestCount++ % pages.length]
  }
  return store
}

t.test('a listing whose pages form a cycle is an error', async (t) => {
  const expectedError = { code: 'STORE_FAILED', message: /same page of a listing/ }
  for (const markers of [['a'], ['a', 'b'], ['a', 'b', 'c', 'd', 'e']]) {
    const openStore = (operation, createPage) =>
      openRepeatingStore(operation, ...markers.map((marker) => ({ IsTruncated: true, ...createPage(marker) })))
    for (const names of [['1', '2'], ['2', '3', '1'], []]) {
      const store = openStore('ListObjectsV2', (marker) => ({
        Contents: names.map((name) => ({ Key: `p/${marker}${name}.ccr`, Size: 1 })),
        NextContinuationToken: marker,
      }))
      await t.rejects(collectIds(store.list()), expectedError)
      await t.rejects(collectIds(store.list.everyKey()), expectedError)
    }
    const createPage = (marker) => ({ NextKeyMarker: `p/${marker}` })
    await t.rejects(openStore('ListMultipartUploads', createPage).sweep({ olderThan: 0 }), expectedError)
    await t.rejects(Array.fromAsync(openStore('ListObjectVersions', createPage).listOldVersions()), expectedError)
  }
})

t.test('a listing with a malformed entry is an error', async (t) => {
  const listings = [
    ['ListObjectsV2', 'Contents', (store) => createVault({ store, key: generateKey() }).rekey()],
    ['ListObjectsV2', 'CommonPrefixes', (store) => collectIds(store.list({ delimiter: '/' }))],
    ['ListObjectVersions', 'Versions', (store) => Array.fromAsync(store.listOldVersions())],
    ['ListMultipartUploads', 'Uploads', (store) => store.sweep({ olderThan: 0 })],
  ]
  const cases = [
    [undefined, /without a key/],
    ['other/a.ccr', /does not start with the prefix "p\/"/],
    ['p%2Fa.ccr', /does not start with the prefix "p\/"/],
  ]
  await Promise.all(
    listings.flatMap(([operation, field, runListing]) =>
      cases.map(([key, message]) => {
        // Some servers encode the keys of uploads without EncodingType, so this entry's defect is its missing UploadId.
        if (field === 'Uploads' && key?.includes('%')) message = /without an UploadId/
        const store = openRepeatingStore(operation, { IsTruncated: false, [field]: [{ Key: key, Prefix: key }] })
        return t.rejects(runListing(store), { code: 'STORE_FAILED', message }, `${field}: ${key}`)
      }),
    ),
  )
})

t.test(
  'an object in cold storage fails with advice to restore it, and a rotation continues with the others',
  async (t) => {
    const { store } = openFakeStore({ before: failOperation('GetObject', createS3Error('InvalidObjectState', 403)) })
    const [old, key] = [generateKey(), generateKey()]
    for (const id of 'ab') await createVault({ store, key: old }).put(id, createSeededBytes(9))
    const { rekeyed, failed } = await createVault({ store, key, oldKeys: [old] }).rekey()
    t.same([rekeyed, failed.map(({ id }) => id)], [1, ['a']])
    t.match(failed[0].error.message, /^"s3:\/\/b\/p\/a.ccr" is in cold storage.*Restore it/)
  },
)

t.test('a rotation and an erasure do not require the permission to list uploads', async (t) => {
  const { store } = openFakeStore({ denied: ['ListMultipartUploads'] })
  const vault = createVault({ store, key: generateKey() })
  for (const operation of ['rekey', 'removeAll']) t.same((await vault[operation]({ prefix: 'acme/' })).failed, [])
})

t.test('If-Match is quoted as the server requires, even if the credentials do not permit a probe', async (t) => {
  for (const denied of [[], ['DeleteObject']]) {
    const { store } = openFakeStore({ requiresUnquotedIfMatch: true, denied })
    const { version } = await store.write('a', createSegmentedSource(createSeededBytes(9)))
    await store.replaceHeader('a', version, Buffer.alloc(4))
    assertSameBytes(t, await readBytes(store, 'a'), createSeededBytes(9).fill(0, 0, 4))
    await t.rejects(store.write('a', createSegmentedSource(createSeededBytes(1)), { version }), { code: 'CHANGED' })
  }
})

t.test('a server that fails every condition is treated as not supporting conditions', async (t) => {
  const before = (name, input) => name === 'PutObject' && input.IfMatch && Promise.reject(createS3Error('Failed', 412))
  const { store } = openFakeStore({ before })
  const { version } = await store.write('a', createSegmentedSource(createSeededBytes(9)))
  await t.rejects(store.write('a', createSegmentedSource(createSeededBytes(1)), { version }), { code: 'UNSUPPORTED' })
  await t.rejects(store.replaceHeader('a', version, Buffer.alloc(4)), { code: 'UNSUPPORTED' })
})

t.test('a condition that cannot be checked on a multipart upload fails before its first part', async (t) => {
  const before = (name, input) => name === 'CompleteMultipartUpload' && delete input.IfNoneMatch
  const { client, store } = openFakeStore({ before })
  await t.rejects(store.write('a', createSegmentedSource(LARGE), { overwrite: false }), { code: 'UNSUPPORTED' })
  t.notOk(client.requests.some(({ name, input }) => name === 'UploadPart' && isTestObject(input)))
})

for (const partCopy of [undefined, 'refuse', 'ignore']) {
  t.test(`replaceHeader and copy work if the server would ${partCopy ?? 'accept'} UploadPartCopy`, async (t) => {
    const { client, store } = openFakeStore({ partCopy })
    const { version } = await store.write('a', createSegmentedSource(LARGE))
    client.objects.get('p/a.ccr').attributes.ContentType = 'kept'
    await store.replaceHeader('a', version, Buffer.alloc(100))
    await store.copy('a', 'b', { header: Buffer.alloc(50, 1) })
    await store.copy('b', 'c')
    assertSameBytes(t, await readBytes(store, 'c'), Buffer.from(LARGE).fill(0, 0, 100).fill(1, 0, 50))
    t.same([(await store.read('a', { length: 0 })).type, client.uploads.size], ['kept', 0])
  })
}

t.test('a retry rechecks the version, so it cannot revert an upload that completed during the backoff', async (t) => {
  const quirks = { conditions: 'ignore' }
  const { client, store } = openFakeStore(quirks, { singleWriter: true })
  const { version } = await store.write('a', createSegmentedSource(createSeededBytes(9)))
  quirks.before = (name, input) => {
    if (name !== 'PutObject' || !isTestObject(input)) return
    quirks.before = undefined
    client.put('p/a.ccr', { size: 5, bytes: createSeededBytes(5, 1) })
    throw createS3Error('SlowDown', 503)
  }
  await t.rejects(store.replaceHeader('a', version, Buffer.alloc(4)), { code: 'CHANGED' })
  assertSameBytes(t, await readBytes(store, 'a'), createSeededBytes(5, 1))
})

t.test('with singleWriter, exactly one of several concurrent changes succeeds', async (t) => {
  const { store } = openFakeStore({ conditions: 'ignore' }, { singleWriter: true })
  const race = async (change) => (await Promise.all([1, 2, 3].map(() => getOutcomeCode(change())))).sort()
  t.same(await race(() => store.write('a', createSegmentedSource(createSeededBytes(9)), { overwrite: false })), [
    'EXISTS',
    'EXISTS',
    'ok',
  ])
  const { version } = await store.read('a', { length: 0 })
  t.same(await race(() => store.remove('a', { version })), ['CHANGED', 'CHANGED', 'ok'])
})

t.test('a slow upload sends heartbeats, and leaves no multipart upload with or without abort permission', async (t) => {
  const clock = FakeTimers.install({ toFake: ['setInterval', 'clearInterval'] })
  t.teardown(() => clock.uninstall())
  for (const denied of [[], ['AbortMultipartUpload']]) {
    const { client, store } = openFakeStore({ denied })
    const countRequests = (name) => client.requests.filter((request) => request.name === name).length
    const { source, release } = createGatedSource(LARGE)
    const writing = store.write('a', source)
    await waitUntil(() => countRequests('UploadPart') === 1)
    for (let interval = 0; interval < 4; interval++) await clock.tickAsync(HEARTBEAT_MS)
    t.equal(
      countRequests('UploadPart') - 1,
      denied.length > 0 ? 0 : 3,
      'every interval but the first sends a heartbeat',
    )
    release()
    await writing
    assertSameBytes(t, await readBytes(store, 'a'), LARGE)
    t.equal(client.uploads.size, 0)
  }
})

t.test('a failed upload is aborted before the vault is idle, or the error says that it was not', async (t) => {
  const failing = failOperation('CompleteMultipartUpload', createS3Error('QuotaExceeded', 400))
  const { client, store } = openFakeStore({ before: failing })
  const vault = createVault({ store, key: generateKey() })
  const putting = vault.put('a', LARGE).catch((error) => error)
  await vault.idle()
  t.same([client.uploads.size, client.requests.at(-1).name], [0, 'AbortMultipartUpload'])
  t.match(await putting, { code: 'STORE_FAILED', message: /QuotaExceeded/ })
  t.notMatch((await putting).message, /aborted/)
  await t.rejects(
    openFakeStore({ before: failing, denied: ['AbortMultipartUpload'] }).store.write('a', createSegmentedSource(LARGE)),
    {
      message: /QuotaExceeded.*unfinished upload of "a" could not be aborted/,
    },
  )
})

t.test('everyKey reaches each object below the prefix by its exact key', async (t) => {
  const { client, store } = openFakeStore()
  for (const key of ['p/a.ccr', 'p/photo', 'p/x//y', 'other']) {
    client.put(key, { size: key.length, bytes: Buffer.from(key), attributes: { ContentType: 'text/plain' } })
  }
  const actual = {}
  for await (const { name, object } of store.list.everyKey()) {
    actual[name] =
      `${await readBytes(object.store, object.id)} ${(await object.store.read(object.id, { length: 0 })).type}`
  }
  t.same(actual, { 'a.ccr': 'p/a.ccr text/plain', photo: 'p/photo text/plain', 'x//y': 'p/x//y text/plain' })
})
