// Uploads into a vault with per-id keys, and their erasure.

import t from 'tap'
import { createVault, generateKey } from '../../../lib/index.js'
import { STAGING } from '../../../lib/stores/id.js'
import { memoryStore } from '../../../lib/stores/memory.js'
import { writeLabel } from '../../../lib/vault/staged-uploads.js'
import { createStagingVault } from '../../../lib/vault/vault.js'
import { createSeededBytes, assertSameBytes, waitUntil, readObject } from '../../support/common.js'
import { createManualBody, listAllIds, SEGMENT_BYTES, countStagedObjects, startTusServer } from './support.js'

t.setTimeout(300_000)
const bytes = createSeededBytes(2 * SEGMENT_BYTES + 5)
const [firstPart, secondPart] = [bytes.subarray(0, 100_000), bytes.subarray(100_000)]
const getFileId = ({ metadata }) => metadata.filename
const getTenant = (id) => id.split('/')[0]

/** Creates a vault with a key for each tenant. Its key function throws for any other id. */
function createTenantVault(store = memoryStore()) {
  const keys = { ann: generateKey(), bob: generateKey() }
  const [oldKeys, requestedIds] = [{}, new Set()]
  async function key(id) {
    requestedIds.add(id)
    if (!keys[getTenant(id)]) throw new Error('No such tenant')
    return keys[getTenant(id)].export()
  }
  return {
    store,
    keys,
    oldKeys,
    requestedIds,
    vault: createVault({ store, key, oldKeys: (id) => oldKeys[getTenant(id)] }),
  }
}

async function startUpload(server, filename) {
  const upload = await server.create(bytes.length, { filename })
  await server.patch(upload, 0, firstPart)
  return upload
}

t.test("an upload is staged and stored under its tenant's key, with no option", async (t) => {
  const { store, vault, keys, requestedIds } = createTenantVault()
  const upload = await startUpload(await startTusServer(t, vault, { id: getFileId }), 'ann/a')
  const [record] = await listAllIds(createStagingVault(vault))
  await t.rejects(createStagingVault(vault).open(record, { key: keys.bob }), { code: 'WRONG_KEY' })
  const { patch, head, remove, errors } = await startTusServer(t, vault)
  t.has(await patch(upload, firstPart.length, secondPart), { status: 204, offset: bytes.length })
  t.has(await head(upload), { status: 200, offset: bytes.length })
  assertSameBytes(t, await readObject(createVault({ store, key: keys.ann }), 'ann/a'), bytes)
  t.same([(await remove(upload)).status, (await head(upload)).status, await countStagedObjects(vault)], [204, 404, 0])
  t.same([[...requestedIds], errors], [['ann/a'], []], 'the key function receives only file ids')
})

t.test("an upload survives a failure of the key function, and a rotation of its tenant's key", async (t) => {
  const { vault, keys, oldKeys } = createTenantVault()
  const server = await startTusServer(t, vault, { id: getFileId })
  const [ann, bob] = [await startUpload(server, 'ann/a'), await startUpload(server, 'bob/b')]
  const bobsKey = keys.bob
  delete keys.bob
  t.has(await server.head(bob), { status: 423 })
  oldKeys.ann = keys.ann
  keys.ann = generateKey()
  t.same((await vault.rekey({ prefix: 'ann/' })).failed, [])
  delete oldKeys.ann
  keys.bob = bobsKey
  for (const upload of [ann, bob])
    t.has(await server.patch(upload, firstPart.length, secondPart), { offset: bytes.length })
  assertSameBytes(t, await readObject(vault, 'ann/a'), bytes)
})

t.test("a forged label cannot make one tenant's key authorize another tenant's file", async (t) => {
  const { store, vault, keys } = createTenantVault()
  const upload = await startUpload(
    await startTusServer(t, createVault({ store, key: keys.bob }), { id: getFileId }),
    'ann/a',
  )
  const [record] = await listAllIds(createStagingVault(vault))
  await writeLabel(store, STAGING + record, 'bob/b')
  const { patch, errors } = await startTusServer(t, vault)
  t.has(await patch(upload, firstPart.length, secondPart), { status: 500 })
  t.match([errors, await listAllIds(vault)], [[{ code: 'WRONG_KEY' }], { length: 0 }])
})

t.test("an upload's id can be used again for another tenant", async (t) => {
  const { vault } = createTenantVault()
  const { post, head } = await startTusServer(t, vault, { id: getFileId }, { namingFunction: () => 'same' })
  for (const filename of ['ann/a', 'bob/b']) t.has(await post(2, { filename }, 'ab'), { status: 201, offset: 2 })
  t.has(await head('same'), { status: 200 })
  t.same(await listAllIds(vault), ['ann/a', 'bob/b'])
})

t.test('expiry removes labels too', async (t) => {
  const { vault } = createTenantVault()
  await startUpload(await startTusServer(t, vault, { id: getFileId }), 'ann/a')
  const { server } = await startTusServer(t, vault, { expiration: 1 })
  await waitUntil(async () => (await server.cleanUpExpiredUploads()) === 1)
  t.equal(await countStagedObjects(vault), 0)
})

const CONFIGURATIONS = {
  'one key': () => ({ vault: createVault({ store: memoryStore(), key: generateKey() }) }),
  'one key, erased by a vault with another key': () => {
    const store = memoryStore()
    return { vault: createVault({ store, key: generateKey() }), eraser: createVault({ store, key: generateKey() }) }
  },
  'a staging vault on a wrapper of the same store, erased by another process': () => {
    const { vault, store } = createTenantVault()
    return { vault, staging: createVault({ store: { ...store }, key: generateKey() }), eraser: createVault({ store }) }
  },
  'keys by id, revoked first': () => {
    const { vault, keys } = createTenantVault()
    return { vault, beforeErasure: () => delete keys.ann }
  },
  'a staging vault on the same store, erased by another process with no key': () => {
    const { vault, store } = createTenantVault()
    return { vault, staging: createVault({ store, key: generateKey() }), eraser: createVault({ store }) }
  },
  'a staging vault on another store': () => ({
    vault: createTenantVault().vault,
    staging: createVault({ store: memoryStore(), key: generateKey() }),
  }),
}
for (const [name, configure] of Object.entries(CONFIGURATIONS)) {
  t.test(`removeAll removes a tenant's uploads and records, and no others: ${name}`, async (t) => {
    const { vault, staging = vault, eraser = vault, beforeErasure } = configure()
    const server = await startTusServer(t, vault, { id: getFileId, staging })
    const otherUpload = await startUpload(server, 'bob/b')
    const expectedIds = await listAllIds(createStagingVault(staging))
    const uploads = [await startUpload(server, 'ann/a'), (await server.post(2, { filename: 'ann/b' }, 'ab')).upload]
    beforeErasure?.()
    t.same(await eraser.removeAll({ prefix: 'ann/' }), { removed: 1, failed: [] })
    t.same(await listAllIds(createStagingVault(staging)), expectedIds)
    for (const upload of uploads) t.has(await server.head(upload), { status: 404 })
    await server.patch(otherUpload, firstPart.length, secondPart)
    t.same(await listAllIds(vault), ['bob/b'])
  })
}

t.test('removeAll reports the uploads in a staging store that its process does not know', async (t) => {
  const { store, vault } = createTenantVault()
  const staging = createVault({ store: memoryStore(), key: generateKey() })
  const server = await startTusServer(t, vault, { id: getFileId, staging })
  await startUpload(server, 'ann/a')
  await startUpload(server, 'bob/b')
  const eraser = createVault({ store })
  const expectedReport = { failed: [{ error: { code: 'UNSUPPORTED', message: /staging/ } }] }
  t.match(await eraser.removeAll({ prefix: 'ann/' }), expectedReport)
  t.same((await eraser.removeAll({ prefix: 'eve/' })).failed, [], 'another prefix is unaffected')
  await startTusServer(t, eraser, { staging: createVault({ store: memoryStore(), key: generateKey() }) })
  t.match(await eraser.removeAll({ prefix: 'ann/' }), expectedReport, 'another staging store is no evidence')

  await startTusServer(t, eraser, { staging })
  await staging.removeAll({ prefix: 'bob/' })
  for (const prefix of ['ann/', 'bob/']) t.same((await eraser.removeAll({ prefix })).failed, [])
  t.same([await listAllIds(store), await countStagedObjects(staging)], [[], 0])
})

t.test("termination and expiry remove an upload's marker, and a rotation skips it", async (t) => {
  const { store, vault } = createTenantVault()
  const staging = createVault({ store: memoryStore(), key: generateKey() })
  const client = await startTusServer(t, vault, { id: getFileId, staging })
  await client.remove(await startUpload(client, 'ann/a'))
  t.same(await listAllIds(store), [])
  await startUpload(client, 'ann/a')
  await client.server.cleanUpExpiredUploads()
  t.same([(await vault.rekey()).failed, await countStagedObjects(vault)], [[], 1])
  const { server } = await startTusServer(t, vault, { staging, expiration: 1 })
  await waitUntil(async () => (await server.cleanUpExpiredUploads()) === 1)
  t.same(await listAllIds(store), [])
})

t.test('an upload in progress during an erasure fails, and leaves no objects', async (t) => {
  const { store, vault } = createTenantVault()
  const { create, patch } = await startTusServer(t, vault, { id: getFileId })
  const body = createManualBody(firstPart)
  const reply = patch(await create(bytes.length, { filename: 'ann/a' }), 0, body.stream)
  await waitUntil(async () => (await countStagedObjects(vault)) === 2)
  await vault.removeAll({ prefix: 'ann/' })
  body.add(secondPart)
  body.end()
  t.has(await reply, { status: 404 })
  t.same(await listAllIds(store), [])
})

t.test('removeAll reports a record whose target id it cannot decrypt', async (t) => {
  const store = memoryStore()
  await startUpload(await startTusServer(t, createVault({ store, key: generateKey() }), { id: getFileId }), 'ann/a')
  await store.remove((await listAllIds(store)).find((id) => id.endsWith('.label')))
  for (const options of [{}, { key: generateKey() }]) {
    const { failed } = await createVault({ store, ...options }).removeAll({ prefix: 'ann/' })
    t.match(failed, [{ error: { code: 'WRONG_KEY', message: /the key that staged it/ } }])
  }
})
