import { Readable } from 'node:stream'
import express from 'express'
import t from 'tap'
import { serve, upload as uploadHandler } from '../../../lib/adapters/express/index.js'
import { tusStore } from '../../../lib/adapters/tus/index.js'
import { createVault, generateKey, generateKeyPair, inspect } from '../../../lib/index.js'
import { memoryStore } from '../../../lib/stores/memory.js'
import { createStagingVault } from '../../../lib/vault/vault.js'
import { createSeededBytes, assertSameBytes, readObject } from '../../support/common.js'
import { startHttpServer } from '../../support/stores/static-host.js'
import { listAllIds, SEGMENT_BYTES, setUpTusVault, startTusServer } from './support.js'

t.setTimeout(300_000)
const bytes = createSeededBytes(2 * SEGMENT_BYTES + 5)
const readStoredBytes = async (store, id) => Buffer.concat(await Readable.from((await store.read(id)).body).toArray())

t.test('staged objects expose neither the content nor the name, and no two containers share a key', async (t) => {
  const { store, create, patch } = await setUpTusVault(t)
  const text = Buffer.from('very secret '.repeat(20_000))
  const upload = await create(text.length, { filename: 'salaries.txt' })
  await patch(upload, 0, text.subarray(0, -1))
  const ids = await listAllIds(store)
  const staged = await Promise.all(ids.map((id) => readStoredBytes(store, id)))
  const allStagedBytes = Buffer.concat([Buffer.from(ids.join()), ...staged])
  for (const secret of ['very secret', 'salaries', btoa('salaries.'), upload]) t.notOk(allStagedBytes.includes(secret))
  t.same([ids.length, new Set(staged.map((container) => container.toString('hex', 16, 48))).size], [6, 6])
  for (const container of staged) t.has(await inspect(container), { cipher: 'aes-gcm' })
})

t.test('staged data is not listed or served, and cannot be written through upload', async (t) => {
  const { store, vault, create, patch, endpoint } = await setUpTusVault(t)
  const upload = await create(4)
  await patch(upload, 0, 'ab')
  const app = express()
    .put('/*id', uploadHandler(vault, { dotfiles: 'allow' }), (req, res) => res.end())
    .use(serve(vault, { dotfiles: 'allow' }))
    .use((error, req, res, next) => (error.status ? res.sendStatus(error.status) : next(error)))
  const url = await startHttpServer(t, app)
  t.same(await listAllIds(vault), [])
  for (const id of await listAllIds(store)) {
    t.equal((await fetch(url + encodeURI(id))).status, 404)
    t.equal((await fetch(url + encodeURI(id), { method: 'PUT', body: 'x' })).status, 400)
    t.equal(await create(1, { filename: id }), undefined, 'nor through tus')
  }
  await patch(upload, 2, 'cd')
  t.equal((await fetch(`${endpoint}/${upload}`)).status, 404, 'the tus server serves no file')
  t.equal(await (await fetch(`${url}a`)).text(), 'abcd')
})

t.test('id and metadata', async (t) => {
  const paths = []
  const onUploadFinish = async (request, { storage }) => paths.push(storage.path) && {}
  const { vault, post } = await setUpTusVault(t, { id: undefined }, { onUploadFinish })
  await post(2, { filename: 'é 😀.webm', filetype: 'video/webm;codecs=vp8,opus' }, 'ab')
  await post(0, { name: 'uppy.bin', type: 'application/octet-stream' })
  t.match(paths, [/^[0-9a-f]{32}$/, /^[0-9a-f]{32}$/])
  const readMetadata = (id) => vault.openRange(id, () => undefined).then(({ file }) => file.metadata)
  t.strictSame(await Promise.all(paths.map(readMetadata)), [
    { name: 'é 😀.webm', type: 'video/webm' },
    { name: 'uppy.bin' },
  ])

  const modified = new Date(0)
  const customServer = await startTusServer(t, vault, {
    id: async ({ metadata }) => `docs/${metadata.filename}`,
    metadata: ({ metadata, size }) => (metadata.bad ? { oops: 1 } : { modified, user: { size } }),
  })
  await customServer.post(2, { filename: 'a.txt' }, 'ab')
  t.strictSame(await readMetadata('docs/a.txt'), { name: 'a.txt', modified: modified.toISOString(), user: { size: 2 } })
  t.match(await customServer.post(2, { filename: '../a' }), { status: 400, text: /cannot be an id/ })
  t.has(
    await customServer.post(2, { filename: 'a', bad: '1' }),
    { status: 500 },
    'bad metadata fails before any byte is sent',
  )
  t.match(customServer.errors, [{ message: /no field "oops"/ }])
})

t.test('limit', async (t) => {
  const { vault, post, create, patch, head } = await setUpTusVault(t, { limit: '1kb' })
  t.match(await post(1025), { status: 413, text: /1024 bytes/ })
  t.has(await post(1024, undefined, createSeededBytes(1024)), { status: 201, offset: 1024 })
  const upload = await create(undefined, { filename: 'deferred' })
  t.has(await patch(upload, 0, 'a', { 'Upload-Length': 1025 }), { status: 413 })
  t.has(await patch(upload, 0, createSeededBytes(1000)), { status: 204 })
  t.has(await patch(upload, 1000, createSeededBytes(25)), { status: 413 })
  t.has(await head(upload), { offset: 1000 })
  t.same(await listAllIds(vault), ['a'])
  t.has(await (await setUpTusVault(t)).post(2 ** 30 + 1), { status: 413 }, 'the default is that of upload')
})

t.test('overwrite', async (t) => {
  const { vault, post, create, patch, head } = await setUpTusVault(t, { overwrite: false })
  const uploads = await Promise.all(Array.from({ length: 6 }, () => create(2)))
  const replies = await Promise.all(uploads.map((upload) => patch(upload, 0, 'ab')))
  t.same(replies.map(({ status }) => status).sort(), [204, 409, 409, 409, 409, 409], 'even with the same bytes')
  const loser = uploads[replies.findIndex(({ status }) => status === 409)]
  t.has(await head(loser), { offset: 1 })
  t.match(await patch(loser, 1, 'b'), { status: 409, text: /exists/ })
  t.match(await post(2), { status: 409, text: /exists/ }, 'it is rejected before any byte is sent')

  const replacing = await startTusServer(t, vault, { id: () => 'a' })
  const upload = await replacing.create(3)
  await replacing.patch(upload, 0, 'xy')
  t.equal(String(await readObject(vault, 'a')), 'ab')
  await replacing.patch(upload, 2, 'z')
  t.equal(String(await readObject(vault, 'a')), 'xyz')
})

t.test("tenants' keys and contexts, and a tenant's key that changes in mid-upload", async (t) => {
  const store = memoryStore()
  const vault = createVault({ store })
  const keys = { ann: generateKey() }
  const events = []
  const options = {
    staging: createVault({ store, key: generateKey() }),
    id: ({ metadata }) => `${metadata.tenant}/${metadata.filename}`,
    key({ metadata: { tenant } }) {
      if (tenant === 'banned') throw Object.assign(new Error('Not you'), { status: 403 })
      return keys[tenant]
    },
    context: (upload, id) => `file ${id}`,
    onAccess({ id, outcome, status, bytes, duration }) {
      events.push([id, outcome, status, bytes])
      if (outcome === 'complete') t.ok(duration > 0, 'the duration covers all the requests')
    },
  }
  const onUploadCreate = async (request, { metadata }) => ({ metadata: { ...metadata, tenant: metadata.session } })
  const first = await startTusServer(t, vault, options, { onUploadCreate })
  const upload = await first.create(bytes.length, { filename: 'a', session: 'ann', tenant: 'forged' })
  await first.patch(upload, 0, bytes.subarray(0, 100_000))
  const oldKeys = keys.ann
  keys.ann = generateKey()
  t.same((await createVault({ store, key: keys.ann, oldKeys }).rekey({ prefix: 'ann/' })).failed, [])
  await (await startTusServer(t, vault, options)).patch(upload, 100_000, bytes.subarray(100_000))
  assertSameBytes(t, await readObject(vault, 'ann/a', { key: keys.ann, context: 'file ann/a' }), bytes)
  await t.rejects(vault.open('ann/a', { key: keys.ann }), { code: 'WRONG_CONTEXT' })
  await t.rejects(options.staging.open('ann/a', { context: 'file ann/a' }), { code: 'WRONG_KEY' })

  t.has(await first.post(1, { filename: 'a', session: 'nobody' }), { status: 500 }, 'a missing key does not fall back')
  t.has(await first.post(1, { filename: 'a', session: 'banned' }), { status: 403, text: 'Not you\n' })
  t.same(events, [
    ['ann/a', 'complete', 201, bytes.length],
    ['nobody/a', 'failed', 500, 0],
    ['banned/a', 'refused', 403, 0],
  ])
})

t.test('a vault that cannot decrypt requires a staging vault, and the error names the option', async (t) => {
  const { publicKey, privateKey } = await generateKeyPair()
  const store = memoryStore()
  for (const vault of [createVault({ store }), createVault({ store, key: publicKey })]) {
    const { post, errors } = await startTusServer(t, vault)
    t.has(await post(2), { status: 500 })
    t.match(errors, [{ message: /"staging"/ }])
  }
  const staging = createVault({ store: memoryStore(), key: generateKey() })
  const writeOnlyVault = createVault({ store: memoryStore(), key: publicKey })
  await (await startTusServer(t, writeOnlyVault, { staging, id: () => 'a' })).post(bytes.length, undefined, bytes)
  assertSameBytes(t, await readObject(writeOnlyVault, 'a', { key: privateKey }), bytes)
})

t.test('a rotation leaves nothing staged that the old key opens', async (t) => {
  const { store, key, create, patch } = await setUpTusVault(t)
  const upload = await create(bytes.length, { filename: 'docs/a' })
  await patch(upload, 0, bytes.subarray(0, 100_000))
  const newKey = generateKey()
  t.has(await createVault({ store, key: newKey, oldKeys: key }).rekey({ prefix: 'docs/' }), { rekeyed: 0 })
  const old = createStagingVault(createVault({ store, key }))
  for (const id of await listAllIds(old)) await t.rejects(old.open(id), { code: 'WRONG_KEY' })
  const stale = await startTusServer(t, createVault({ store, key }))
  t.has(await stale.head(upload), { status: 500 }, 'a process with the wrong key does not drop the upload')
  const vault = createVault({ store, key: newKey })
  await (await startTusServer(t, vault)).patch(upload, 100_000, bytes.subarray(100_000))
  assertSameBytes(t, await readObject(vault, 'docs/a'), bytes)
})

t.test('a store without conditional writes is rejected', async (t) => {
  const inner = memoryStore()
  const store = { ...inner, write: (id, source) => inner.write(id, source) }
  const { post, errors } = await startTusServer(t, createVault({ store, key: generateKey() }))
  t.has(await post(2), { status: 500 })
  t.match(errors, [{ code: 'UNSUPPORTED' }])
})

t.test('invalid options throw at construction', async (t) => {
  const vault = createVault({ store: memoryStore(), key: generateKey() })
  t.throws(() => tusStore(memoryStore()), /"vault" must be a vault/)
  for (const [name, value] of [
    ['limit', 'much'],
    ['expiration', 0],
    ['expiration', Infinity],
    ['segmentSize', 1],
    ['id', 'a'],
    ['key', undefined],
    ['authorize', undefined],
    ['staging', {}],
  ]) {
    t.throws(() => tusStore(vault, { [name]: value }), new RegExp(`"${name}"`))
  }
})
