import { request } from 'node:http'
import { Readable } from 'node:stream'
import { EVENTS } from '@tus/server'
import t from 'tap'
import { createSeededBytes, assertSameBytes, waitUntil, readObject } from '../../support/common.js'
import {
  createManualBody,
  createTusClient,
  listAllIds,
  SEGMENT_BYTES,
  setUpTusVault,
  countStagedObjects,
  startTusServer,
} from './support.js'

t.setTimeout(300_000)
const bytes = createSeededBytes(3 * SEGMENT_BYTES + 5)

t.test('the bytes received before a disconnect stay staged', async (t) => {
  const { vault, endpoint, create, head, patch, errors } = await setUpTusVault(t)
  const upload = await create(bytes.length)
  const headers = {
    'Tus-Resumable': '1.0.0',
    'Content-Type': 'application/offset+octet-stream',
    'Upload-Offset': 0,
    'Content-Length': bytes.length,
  }
  const abortedRequest = request(`${endpoint}/${upload}`, { method: 'PATCH', headers }).on('error', () => {})
  abortedRequest.write(bytes.subarray(0, SEGMENT_BYTES + 1000))
  await waitUntil(async () => (await countStagedObjects(vault)) === 2)
  abortedRequest.destroy()
  await waitUntil(async () => (await head(upload)).offset === SEGMENT_BYTES + 1000)
  t.same(await listAllIds(vault), [])
  t.has(await patch(upload, SEGMENT_BYTES + 1000, bytes.subarray(SEGMENT_BYTES + 1000)), {
    status: 204,
    offset: bytes.length,
  })
  assertSameBytes(t, await readObject(vault, 'a'), bytes)
  t.same(errors, [])
})

t.test("a slow client's bytes are staged after ten seconds, however few they are", async (t) => {
  const { vault, create, patch } = await setUpTusVault(t)
  const { head } = await startTusServer(t, vault)
  const upload = await create(bytes.length)
  const now = performance.now.bind(performance)
  let clockOffsetMs = 0
  t.intercept(performance, 'now', { value: () => now() + clockOffsetMs })
  const body = createManualBody(bytes.subarray(0, 1))
  const reply = patch(upload, 0, body.stream)
  let sentBytes = 1
  await waitUntil(async () => {
    clockOffsetMs += 10_000
    body.add(bytes.subarray(sentBytes, ++sentBytes))
    return (await head(upload)).offset > 0
  })
  body.add(bytes.subarray(sentBytes))
  body.end()
  t.has(await reply, { status: 204, offset: bytes.length })
  assertSameBytes(t, await readObject(vault, 'a'), bytes)
})

t.test('a request that loses a race with another server gets 409, and appends nothing', async (t) => {
  const { vault, create, patch, errors } = await setUpTusVault(t)
  const other = await startTusServer(t, vault)
  for (const length of [SEGMENT_BYTES + 10, bytes.length]) {
    const upload = await create(bytes.length)
    const initialCount = await countStagedObjects(vault)
    const stale = createManualBody(bytes.subarray(0, SEGMENT_BYTES + 7))
    const reply = patch(upload, 0, stale.stream)
    await waitUntil(async () => (await countStagedObjects(vault)) > initialCount)
    t.has(await other.patch(upload, SEGMENT_BYTES, bytes.subarray(SEGMENT_BYTES, length)), {
      status: 204,
      offset: length,
    })
    stale.add(createSeededBytes(100, 'other bytes'))
    stale.end()
    t.has(await reply, { status: 409 })
    if (length < bytes.length) await patch(upload, length, bytes.subarray(length))
    assertSameBytes(t, await readObject(vault, 'a'), bytes)
    t.equal(await countStagedObjects(vault), initialCount)
  }
  t.same(errors, [])
})

t.test('a wrong offset or an oversized body is rejected, and the upload can resume', async (t) => {
  const { vault, create, patch, head, errors } = await setUpTusVault(t)
  const upload = await create(bytes.length)
  t.has(await patch(upload, 5, bytes.subarray(5)), { status: 409 })
  const oversizedBody = Readable.toWeb(Readable.from([bytes, Buffer.from('more')]))
  t.has(await patch(upload, 0, oversizedBody), { status: 413 })
  t.same(await listAllIds(vault), [])
  await waitUntil(async () => {
    const { offset } = await head(upload)
    return (await patch(upload, offset, bytes.subarray(offset))).status === 204
  })
  assertSameBytes(t, await readObject(vault, 'a'), bytes)
  t.has(await patch(upload, bytes.length, ''), { status: 204, offset: bytes.length })
  t.same(errors, [])
})

t.test('Upload-Length: 0 replaces a file only if the body is empty', async (t) => {
  const { vault, post, server, datastore } = await setUpTusVault(t)
  // An app's listener can call the DataStore between `create` and `write`.
  server.on(EVENTS.POST_CREATE, (req, { id }) => datastore.getUpload(id))
  await vault.put('a', 'old')
  for (const body of ['new', new Blob(['new']).stream()]) {
    t.has(await post(0, undefined, body), { status: 413 })
    await vault.idle()
    t.equal(String(await readObject(vault, 'a')), 'old')
  }
  t.has(await post(0, undefined, new Blob([]).stream()), { status: 201, offset: 0 })
  t.equal(String(await readObject(vault, 'a')), '')
})

t.test('a condition that is not enforced is rejected at creation', async (t) => {
  const { vault, endpoint, server } = await setUpTusVault(t)
  const { etag } = await vault.put('a', 'old')
  const createOnly = { 'If-None-Match': '*' }
  for (const headers of [createOnly, { 'If-Match': etag }, { 'If-Unmodified-Since': new Date(0).toUTCString() }]) {
    t.match(await createTusClient(endpoint, headers).post(3, undefined, 'new'), { status: 400, text: /cannot enforce/ })
    const init = {
      method: 'POST',
      headers: { 'Tus-Resumable': '1.0.0', 'Upload-Length': 0, 'Upload-Metadata': 'filename YQ==', ...headers },
    }
    t.equal((await server.handleWeb(new Request(endpoint, init))).status, 400)
  }
  t.same([String(await readObject(vault, 'a')), await countStagedObjects(vault)], ['old', 0])
})

t.test('a PATCH with a checksum or a condition is rejected, and leaves the upload as it was', async (t) => {
  const { vault, endpoint, server, create, patch, head } = await setUpTusVault(t)
  const { etag } = await vault.put('a', 'old')
  const upload = await create(3)
  await patch(upload, 0, 'n')
  const md5 = Buffer.alloc(16).toString('base64')
  for (const [name, value] of Object.entries({
    'Upload-Checksum': `md5 ${md5}`,
    'Content-MD5': md5,
    'Content-Digest': `md5=:${md5}:`,
    'Repr-Digest': `md5=:${md5}:`,
    Digest: `MD5=${md5}`,
    'If-None-Match': '*',
    'If-Match': etag,
    'If-Unmodified-Since': new Date(0).toUTCString(),
  })) {
    const expected = { status: 400, text: new RegExp(`"${name}"`, 'i') }
    t.match(await patch(upload, 1, 'ew', { [name]: value }), expected)
    t.match(await createTusClient(endpoint, { [name]: value }).post(3, undefined, 'new'), expected)
    const headers = { 'Tus-Resumable': '1.0.0', 'Upload-Offset': 1, 'Content-Type': 'application/offset+octet-stream' }
    const init = { method: 'PATCH', headers: { ...headers, [name]: value }, body: 'ew' }
    t.equal((await server.handleWeb(new Request(`${endpoint}/${upload}`, init))).status, 400)
  }
  t.same([String(await readObject(vault, 'a')), (await head(upload)).offset], ['old', 1])
  t.has(await patch(upload, 1, 'ew', { 'Content-Digest': 'unknown=:AA==:' }), { status: 204, offset: 3 })
})

t.test('a client may send an enforced If-None-Match with every request', async (t) => {
  for (const options of [{ id: undefined }, { overwrite: false }]) {
    const { endpoint } = await setUpTusVault(t, options)
    const { create, patch } = createTusClient(endpoint, { 'If-None-Match': '*' })
    const upload = await create(3)
    t.has(await patch(upload, 0, 'n'), { status: 204, offset: 1 })
    t.has(await patch(upload, 1, 'ew'), { status: 204, offset: 3 })
    t.has(await patch(upload, 3, ''), { status: 204, offset: 3 })
  }
})

t.test('a deferred length can be declared early, or after the last byte, but only once', async (t) => {
  const { vault, create, patch, head } = await setUpTusVault(t)
  const early = await create(undefined, { filename: 'early' })
  t.equal((await head(early)).headers.get('upload-defer-length'), '1')
  await patch(early, 0, 'ab', { 'Upload-Length': 4 })
  t.has(await head(early), { offset: 2, length: 4 })
  t.has(await patch(early, 2, 'cde', { 'Upload-Length': 5 }), { status: 400 })
  await patch(early, 2, 'cd')
  t.equal(String(await readObject(vault, 'early')), 'abcd')

  const late = await create(undefined, { filename: 'late' })
  await patch(late, 0, 'abcd')
  t.same(await listAllIds(vault), ['early'])
  t.has(await patch(late, 4, '', { 'Upload-Length': 4 }), { status: 204, offset: 4 })
  t.has(await head(late), { offset: 4, length: 4 })
  t.equal(String(await readObject(vault, 'late')), 'abcd')
})

t.test('termination removes what was staged, and leaves a finished file', async (t) => {
  const { vault, create, patch, head, remove } = await setUpTusVault(t)
  const other = await startTusServer(t, vault)
  const upload = await create(bytes.length)
  const body = createManualBody(bytes.subarray(0, SEGMENT_BYTES + 1))
  const reply = patch(upload, 0, body.stream)
  await waitUntil(async () => (await countStagedObjects(vault)) === 2)
  t.has(await other.remove(upload), { status: 204 })
  body.add(bytes.subarray(SEGMENT_BYTES + 1))
  body.end()
  t.has(await reply, { status: 404 })
  t.same([await listAllIds(vault), await countStagedObjects(vault)], [[], 0])
  t.same([(await head(upload)).status, (await remove(upload)).status], [404, 404])

  const finished = await create(2)
  await patch(finished, 0, 'ab')
  t.has(await remove(finished), { status: 204 })
  t.same([await listAllIds(vault), await countStagedObjects(vault)], [['a'], 0])
})

t.test('an expired upload returns 410 and is removed', async (t) => {
  const { vault, post, patch } = await setUpTusVault(t, { expiration: '2h' })
  const { upload, headers } = await post(4)
  t.ok(Math.abs(Date.parse(headers.get('upload-expires')) - Date.now() - 7_200_000) < 600_000)
  await patch(upload, 0, 'ab')
  const shortExpiryServer = await startTusServer(t, vault, { expiration: 1 })
  await waitUntil(async () => (await shortExpiryServer.head(upload)).status === 410)
  t.has(await shortExpiryServer.patch(upload, 2, 'cd'), { status: 410 })
  await waitUntil(async () => (await shortExpiryServer.server.cleanUpExpiredUploads()) === 1)
  t.same([await listAllIds(vault), await countStagedObjects(vault)], [[], 0])
})

t.test("an id from the app's namingFunction can be reused once its upload has finished", async (t) => {
  const { vault, post, patch } = await setUpTusVault(t, {}, { namingFunction: () => 'same' })
  await post(4)
  await patch('same', 0, 'ab')
  t.has(await post(3), { status: 409 })
  await patch('same', 2, 'cd')
  t.has(await post(3), { status: 201 })
  await patch('same', 0, 'xyz')
  t.equal(String(await readObject(vault, 'a')), 'xyz')
})
