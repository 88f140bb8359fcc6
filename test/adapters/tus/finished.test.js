// The checks before an upload's file is published, and the state that a finished upload reports.

import t from 'tap'
import { MemoryLocker } from '@tus/server'
import { createStagingVault } from '../../../lib/vault/vault.js'
import { createSeededBytes, assertSameBytes, MiB, readObject } from '../../support/common.js'
import {
  createInterceptedVault,
  listAllIds,
  SEGMENT_BYTES,
  setUpTusVault,
  startTusServer,
  countStagedObjects,
  uploadWithClient,
} from './support.js'

t.setTimeout(300_000)
const bytes = createSeededBytes(2 * SEGMENT_BYTES + 5)

t.test('a finished upload returns 410 once its file is removed or replaced, so a client uploads again', async (t) => {
  const { vault, endpoint, post, head, patch, errors } = await setUpTusVault(t)
  const changes = { removed: () => vault.remove('a'), replaced: () => vault.put('a', 'xy') }
  for (const [name, change] of Object.entries(changes)) {
    const { upload } = await post(2, undefined, 'ab')
    await vault.update('a', { metadata: { name: 'renamed' } })
    t.has(await head(upload), { status: 200, offset: 2 }, 'new metadata is still the same file')
    await change()
    t.same([(await head(upload)).status, (await patch(upload, 2, '')).status], [410, 410], name)
    const resumeOptions = { endpoint, uploadUrl: `${endpoint}/${upload}`, metadata: { filename: 'a' } }
    await uploadWithClient(Buffer.from('ab'), resumeOptions)
    t.equal(String(await readObject(vault, 'a')), 'ab')
  }
  t.same(errors, [])
})

t.test('onUploadFinish runs once, however the upload ends and however often the client retries', async (t) => {
  const finished = []
  const onUploadFinish = async (request, { metadata }) => finished.push(metadata.filename) && {}
  const { post, create, patch } = await setUpTusVault(t, {}, { onUploadFinish })
  const patched = await create(2, { filename: 'patched' })
  await patch(patched, 0, 'ab')
  const uploads = [
    [patched, 2],
    [(await post(2, { filename: 'posted' }, 'ab')).upload, 2],
    [await create(0, { filename: 'empty' }), 0],
    [(await post(0, { filename: 'empty with a body' }, new Uint8Array())).upload, 0],
  ]
  for (const [upload, offset] of [...uploads, ...uploads])
    t.has(await patch(upload, offset, ''), { status: 204, offset })
  t.same(finished, ['patched', 'posted', 'empty', 'empty with a body'])
})

t.test('the hooks run once if the write that marks an upload finished is applied but reports a failure', async (t) => {
  const { store, vault, create, patch } = await setUpTusVault(
    t,
    { onAccess: ({ outcome }) => events.push(outcome) },
    { onUploadFinish: async () => events.push('finish') && {} },
  )
  const events = []
  const upload = await create(2)
  const { write } = store
  store.write = Object.assign(async (id, source, options) => {
    const result = await write(id, source, options)
    if (options.version === undefined) return result
    events.push('failure')
    throw new Error('The response to the conditional write was lost.')
  }, write)
  t.has(await patch(upload, 0, 'ab'), { status: 204, offset: 2 })
  await vault.idle()
  t.same(events, ['failure', 'complete', 'finish'])
})

t.test('an upload that is terminated during its assembly does not replace a newer file', async (t) => {
  const [assembled, terminating, replaced] = Array.from({ length: 3 }, () => Promise.withResolvers())
  const locker = new MemoryLocker()
  const { vault, create, patch, remove, errors } = await setUpTusVault(
    t,
    { beforePublish: () => (assembled.resolve(), replaced.promise) },
    { locker: (request) => (request.method === 'DELETE' && terminating.resolve(), locker) },
  )
  const upload = await create(5)
  const patching = patch(upload, 0, 'stale')
  await assembled.promise
  const removal = remove(upload)
  await terminating.promise
  await vault.put('a', 'newer')
  replaced.resolve()
  t.equal((await removal).status, 204)
  t.not((await patching).status, 204)
  t.same([String(await readObject(vault, 'a')), await countStagedObjects(vault), errors], ['newer', 0, []])
})

t.test('onUploadFinish may move the file, even within the request that creates the upload', async (t) => {
  const onUploadFinish = (request, { storage }) => vault.move(storage.path, `checked/${storage.path}`).then(() => ({}))
  const { vault, post } = await setUpTusVault(t, {}, { onUploadFinish })
  t.has(await post(2, { filename: 'a' }, 'ab'), { status: 201, offset: 2 })
  t.has(await post(0, { filename: 'b' }), { status: 201 })
  t.same(await listAllIds(vault), ['checked/a', 'checked/b'])
})

t.test("a finished record's metadata is readable only with both the upload's id and its file", async (t) => {
  const { vault, datastore, post } = await setUpTusVault(t, { id: () => 'a' })
  const metadata = { filename: 'Jane Doe.pdf', patient: 'Jane Doe' }
  const { upload } = await post(2, metadata, 'ab')
  const [id, ...others] = await listAllIds(createStagingVault(vault))
  const content = await readObject(createStagingVault(vault), id)
  const record = JSON.parse(content.subarray(32))
  t.same([others, content.subarray(0, 32)], [[`${id}.label`], Buffer.alloc(32)])
  t.same(Object.keys(record), ['nonce', 'created', 'size', 'file', 'finished', 'receipt'])
  t.notMatch(content + atob(record.receipt), 'Jane')
  t.has(await datastore.getUpload(upload), { metadata, size: 2, offset: 2, storage: { path: 'a' } })
})

t.test('limit as a function', async (t) => {
  const requestedIds = []
  const limit = async ({ metadata }, id) => requestedIds.push(id) && metadata.quota
  const { vault, post, create, patch } = await setUpTusVault(t, { limit })
  t.match(await post(1025, { filename: 'over', quota: '1kb' }), { status: 413, text: /1024 bytes/ })
  t.has(await post(1025, { filename: 'within', quota: '2kb' }, createSeededBytes(1025)), { status: 201, offset: 1025 })
  t.same(requestedIds, ['over', 'within'])
  const deferred = await create(undefined, { filename: 'deferred', quota: '1kb' })
  t.has(await patch(deferred, 0, 'a', { 'Upload-Length': 1025 }), { status: 413 })
  t.has(await patch(deferred, 0, createSeededBytes(1000)), { status: 204 })
  t.match(await patch(deferred, 1000, createSeededBytes(25)), { status: 413, text: /1024 bytes/ })
  t.has(await post(1, { filename: 'no quota' }), { status: 500 })
  t.same(await listAllIds(vault), ['within'])
})

t.test('beforePublish receives the first bytes of an unpublished file, however the requests were split', async (t) => {
  const calls = []
  async function beforePublish({ id, size, head }, upload) {
    calls.push([id, size, upload.metadata.filename, (await listAllIds(vault)).includes(id)])
    assertSameBytes(t, head, bytes.subarray(0, Math.min(size, 4100)))
  }
  const { vault, post, create, patch } = await setUpTusVault(t, { beforePublish })
  await post(bytes.length, { filename: 'whole' }, bytes)
  await post(0, { filename: 'empty' })
  const upload = await create(bytes.length, { filename: 'resumed' })
  await patch(upload, 0, bytes.subarray(0, 3))
  await patch(upload, 3, bytes.subarray(3))
  t.same(calls, [
    ['whole', bytes.length, 'whole', false],
    ['empty', 0, 'empty', false],
    ['resumed', bytes.length, 'resumed', false],
  ])
  for (const id of ['whole', 'resumed']) assertSameBytes(t, await readObject(vault, id), bytes)
})

t.test(
  'an upload that beforePublish rejects is removed, and one that it fails to check is kept for a retry',
  async (t) => {
    let hookBehavior
    const { vault, create, patch, head, errors } = await setUpTusVault(t, { beforePublish: () => hookBehavior() })
    const createFailingHook = (status) => () => Promise.reject(Object.assign(new Error('No PDF'), { status }))
    await vault.put('a', 'old')
    for (const [rejectingHook, expected] of [
      [createFailingHook(415), { status: 415, text: 'No PDF\n' }],
      [() => false, { status: 403 }],
    ]) {
      hookBehavior = rejectingHook
      const upload = await create(bytes.length)
      t.has(await patch(upload, 0, bytes), expected)
      t.same([(await head(upload)).status, await countStagedObjects(vault)], [404, 0])
    }
    t.equal(String(await readObject(vault, 'a')), 'old')

    const upload = await create(bytes.length)
    hookBehavior = createFailingHook(undefined)
    t.has(await patch(upload, 0, bytes), { status: 500 })
    hookBehavior = createFailingHook(429)
    t.has(await patch(upload, bytes.length - 1, bytes.subarray(-1)), { status: 429 })
    hookBehavior = () => true
    t.has(await patch(upload, bytes.length - 1, bytes.subarray(-1)), { status: 204, offset: bytes.length })
    assertSameBytes(t, await readObject(vault, 'a'), bytes)
    t.equal(errors.length, 1)
  },
)

t.test('a large upload is acknowledged before its segments are removed, and idle waits for that removal', async (t) => {
  const removalAllowed = Promise.withResolvers()
  const vault = createInterceptedVault((method) => method === 'remove' && removalAllowed.promise)
  const { post, head, errors } = await startTusServer(t, vault, { id: () => 'a', limit: Infinity, segmentSize: '16mb' })
  const content = Buffer.alloc(32 * MiB, 'content')
  const { upload, status } = await post(content.length, undefined, content)
  t.equal(status, 201)
  t.has(await head(upload), { status: 200, offset: content.length })
  assertSameBytes(t, await readObject(vault, 'a'), content)
  t.ok((await countStagedObjects(vault)) > 1)
  removalAllowed.resolve()
  await vault.idle()
  t.equal(await countStagedObjects(vault), 1, 'only the record is left')
  t.same(errors, [])
})
