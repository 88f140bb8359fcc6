import { Readable } from 'node:stream'
import t from 'tap'
import { createVault, generateKey } from '../../../lib/index.js'
import { fileStore } from '../../../lib/stores/file.js'
import { flipBit, createSeededBytes, assertSameBytes, createTempDirectory, readObject } from '../../support/common.js'
import { failEachCall } from './outages.js'
import {
  listAllIds,
  SEGMENT_BYTES,
  setUpTusVault,
  countStagedObjects,
  startTusServer,
  uploadWithClient,
  createInterceptedVault,
} from './support.js'

t.setTimeout(300_000)
const bytes = createSeededBytes(3 * SEGMENT_BYTES + 5)

t.test('a client retries while the store is unavailable, and resumes from its offset', async (t) => {
  let isUnavailable = false
  const vault = createInterceptedVault(() => {
    if (isUnavailable) throw new Error('secret detail')
  })
  const { endpoint, errors } = await startTusServer(t, vault, { id: () => 'a' })
  const exchanges = []
  await uploadWithClient(bytes, {
    endpoint,
    chunkSize: 3 * SEGMENT_BYTES,
    retryDelays: [0, 0, 0, 0],
    onAfterResponse(request, response) {
      t.notMatch(response.getBody(), 'secret')
      const count = exchanges.push(`${request.getMethod()} ${response.getStatus()}`)
      isUnavailable = count >= 2 && count < 5
    },
  })
  t.same(exchanges, ['POST 201', 'PATCH 204', 'PATCH 423', 'HEAD 423', 'HEAD 423', 'HEAD 200', 'PATCH 204'])
  assertSameBytes(t, await readObject(vault, 'a'), bytes)
  t.match(errors, { length: 3, 0: { message: 'secret detail' } })
})

t.test('after a failed assembly the offset is size - 1, and only the same last byte finishes the upload', async (t) => {
  let isFailing = true
  const vault = createInterceptedVault((method, id) => {
    if (isFailing && method === 'write' && id === 'a') throw new Error('secret detail')
  })
  const finished = []
  const onUploadFinish = async (request, { storage }) => void finished.push(storage.path)
  const { create, patch, head, errors } = await startTusServer(t, vault, { id: () => 'a' }, { onUploadFinish })
  const upload = await create(bytes.length)
  const reply = await patch(upload, 0, bytes)
  t.equal(reply.status, 500)
  t.notMatch(reply.text, 'secret')
  t.match(errors, [{ message: 'secret detail' }])
  isFailing = false
  const offset = bytes.length - 1
  t.has(await head(upload), { offset })
  t.has(await patch(upload, offset, ''), { status: 204, offset })
  t.has(await patch(upload, offset, flipBit(bytes.subarray(offset), 0)), { status: 409 })
  t.same([finished, await listAllIds(vault)], [[], []])
  t.has(await patch(upload, offset, bytes.subarray(offset)), { status: 204, offset: bytes.length })
  t.same(finished, ['a'])
  assertSameBytes(t, await readObject(vault, 'a'), bytes)
})

t.test('a failure of one call to the store costs only a retry', (t) => failEachCall(t, { step: 7 }))

t.test('damaged, missing or swapped segments never publish a file, and the client restarts', async (t) => {
  const read = async (store, id) => Buffer.concat(await Readable.from((await store.read(id)).body).toArray())
  const faults = {
    damaged: async (store, [id]) => store.write(id, Readable.from([flipBit(await read(store, id), 5000)])),
    missing: (store, [id]) => store.remove(id),
    swapped: async (store, [first, second]) => store.write(first, Readable.from([await read(store, second)])),
  }
  for (const [name, fault] of Object.entries(faults)) {
    const { store, vault, endpoint, create, patch, head, errors } = await setUpTusVault(t)
    const upload = await create(bytes.length)
    await patch(upload, 0, bytes.subarray(0, 3 * SEGMENT_BYTES))
    await head(upload)
    await fault(
      store,
      (await listAllIds(store)).filter((id) => /\.\d$/.test(id)),
    )
    t.equal((await patch(upload, 3 * SEGMENT_BYTES, bytes.subarray(3 * SEGMENT_BYTES))).status, 500, name)
    t.same(await listAllIds(vault), [])
    await uploadWithClient(bytes, { endpoint, uploadUrl: `${endpoint}/${upload}`, metadata: { filename: 'a' } })
    assertSameBytes(t, await readObject(vault, 'a'), bytes)
    t.equal(errors.length, 1)
  }
})

t.test('a single-request upload is not read back, and a partial one leaves no temporary file', async (t) => {
  const store = fileStore(createTempDirectory(t))
  const lengths = []
  const read = (id, range) => store.read(id, range).then((result) => lengths.push(result.size) && result)
  const vault = createVault({ store: { ...store, read }, key: generateKey() })
  const { post } = await startTusServer(t, vault, { id: ({ metadata }) => metadata.filename })
  t.has(await post(bytes.length, { filename: 'part' }, bytes.subarray(0, -1)), { offset: bytes.length - 1 })
  t.same([await listAllIds(vault), await vault.sweep({ olderThan: 0 })], [[], { removed: 0 }])
  lengths.length = 0
  t.has(await post(bytes.length, { filename: 'whole' }, bytes), { offset: bytes.length })
  t.ok(Math.max(...lengths) < SEGMENT_BYTES, 'only the record was read')
  assertSameBytes(t, await readObject(vault, 'whole'), bytes)
})

t.test('finding the offset costs few reads, however many segments there are', async (t) => {
  let readCount = 0
  const vault = createInterceptedVault((method) => (readCount += method === 'read'))
  const { create, patch } = await startTusServer(t, vault, { segmentSize: 1024 })
  const upload = await create(bytes.length)
  await patch(upload, 0, bytes.subarray(0, -1))
  const { head } = await startTusServer(t, vault)
  for (const maxReads of [24, 4]) {
    readCount = 0
    t.has(await head(upload), { offset: bytes.length - 1 })
    t.ok(readCount <= maxReads, `${readCount} reads`)
  }
})

t.test('no request lists the store, whose cost would grow with every other upload', async (t) => {
  const methods = new Set()
  const vault = createInterceptedVault((method) => methods.add(method))
  const { create, patch, head, remove } = await startTusServer(t, vault)
  const [finished, terminated] = [await create(bytes.length), await create(bytes.length)]
  for (const upload of [finished, terminated]) await patch(upload, 0, bytes.subarray(0, -1))
  t.has(await patch(finished, bytes.length - 1, bytes.subarray(-1)), { offset: bytes.length })
  await head(finished)
  const statuses = []
  for (const upload of [finished, terminated, 'unknown']) statuses.push((await remove(upload)).status)
  t.same(statuses, [204, 204, 404])
  t.same([...methods].sort(), ['read', 'remove', 'write'])
  t.equal(await countStagedObjects(vault), 0)
})
