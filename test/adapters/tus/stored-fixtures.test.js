import { readFileSync } from 'node:fs'
import { Readable } from 'node:stream'
import t from 'tap'
import { tusStore } from '../../../lib/adapters/tus/index.js'
import { createVault, generateKey } from '../../../lib/index.js'
import { memoryStore } from '../../../lib/stores/memory.js'
import { removeStagedUploads } from '../../../lib/vault/removal.js'
import { getVaultState } from '../../../lib/vault/state.js'
import { readObject } from '../../support/common.js'
import { listAllIds, countStagedObjects } from './support.js'
import { bindToTusRequest } from '../../support/tus-request.js'

const createStream = (...text) => Readable.from([Buffer.from(...text)])

async function loadStore(objects) {
  const store = memoryStore()
  for (const [id, bytes] of Object.entries(objects)) await store.write(id, createStream(bytes, 'base64'))
  return store
}

function readFixture(t, name) {
  const fixture = JSON.parse(readFileSync(new URL(`../../fixtures/${name}.json`, import.meta.url)))
  t.intercept(Date, 'now', { value: () => Date.parse(fixture.created) })
  return fixture
}

async function loadFixture(t, name) {
  const { key, objects } = readFixture(t, name)
  return { store: await loadStore(objects), key }
}

/** The vault has the upload "finished", and the upload "deferred", which lacks its last five bytes. */
async function assertResumable(t, vault) {
  const uploads = tusStore(vault)
  const finished = { size: 4, offset: 4, storage: { path: 'finished.txt' }, metadata: { filename: 'finished.txt' } }
  t.has(await uploads.getUpload('finished'), finished)
  t.has(await uploads.getUpload('deferred'), { size: 13, offset: 8, metadata: { filename: 'deferred.txt' } })
  const { write } = await bindToTusRequest(uploads)
  t.equal(await write(createStream('three'), 'deferred', 8), 13)
  t.equal(String(await readObject(vault, 'deferred.txt')), 'one two three')
  await vault.remove('finished.txt')
  await t.rejects(uploads.getUpload('finished'), { status_code: 410 })
}

/** Like an app's key function, it accepts only file ids. */
const createKeyFunction = (key) => (id) => (id.endsWith('.txt') ? key : Promise.reject(new Error('No such tenant')))

for (const name of ['tus-v1', 'tus-v2']) {
  t.test(`${name}: uploads resume`, async (t) => assertResumable(t, createVault(await loadFixture(t, name))))

  for (const [kind, createKeyOption] of Object.entries({
    'a fixed key': (key) => key,
    'keys by id': createKeyFunction,
  })) {
    t.test(`${name}: uploads resume under ${kind}, before a rotation and after it`, async (t) => {
      const key = createKeyOption(generateKey())
      const before = await loadFixture(t, name)
      await assertResumable(t, createVault({ store: before.store, key, oldKeys: before.key }))
      const { store, key: oldKeys } = await loadFixture(t, name)
      t.same((await createVault({ store, key, oldKeys }).rekey()).failed, [])
      await assertResumable(t, createVault({ store, key }))
    })

    t.test(`${name}: uploads are erased under ${kind}`, async (t) => {
      const { store, key: oldKeys } = await loadFixture(t, name)
      const vault = createVault({ store, key: createKeyOption(generateKey()), oldKeys })
      // The fixtures' ids have no directory, so no prefix that removeAll accepts selects one of them.
      t.same(await removeStagedUploads(getVaultState(vault), 'deferred'), [])
      t.equal(await countStagedObjects(vault), 1, 'the other upload stays')
      t.same(await removeStagedUploads(getVaultState(vault), 'finished'), [])
      t.same(await listAllIds(store), ['finished.txt'])
    })
  }
}

t.test('tus-endpoint: the upload resumes only at the path that created it', async (t) => {
  const vault = createVault(await loadFixture(t, 'tus-endpoint'))
  const other = await bindToTusRequest(tusStore(vault), '/other')
  await t.rejects(other.write(createStream('three'), 'partial', 8), { status_code: 404 })
  const { write } = await bindToTusRequest(tusStore(vault), '/uploads')
  t.equal(await write(createStream('three'), 'partial', 8), 13)
  t.equal(String(await readObject(vault, 'a.txt')), 'one two three')
})

/** The vault's store has only the marker of the upload "partial" to "ann/a.txt", which lacks its last five bytes. */
async function loadMarkerFixture(t) {
  const { key, objects, stagingObjects, stagingLocation } = readFixture(t, 'tus-marker')
  const store = await loadStore(objects)
  const stagingStore = { ...(await loadStore(stagingObjects)), locate: async () => stagingLocation }
  return { store, stagingStore, vault: createVault({ store, key }), staging: createVault({ store: stagingStore, key }) }
}

t.test('tus-marker: the upload resumes, and its termination removes the marker', async (t) => {
  const { store, vault, staging } = await loadMarkerFixture(t)
  const uploads = tusStore(vault, { staging })
  const { write } = await bindToTusRequest(uploads)
  t.equal(await write(createStream('three'), 'partial', 8), 13)
  t.equal(String(await readObject(vault, 'ann/a.txt')), 'one two three')
  await uploads.remove('partial')
  t.same(await listAllIds(store), ['ann/a.txt'])
})

t.test('tus-marker: erasure reports the upload until it has the staging vault', async (t) => {
  const { store, stagingStore, vault, staging } = await loadMarkerFixture(t)
  t.same((await vault.removeAll({ prefix: 'bob/' })).failed, [])
  t.match((await vault.removeAll({ prefix: 'ann/' })).failed, [{ error: { code: 'UNSUPPORTED' } }])
  tusStore(vault, { staging })
  t.same((await vault.removeAll({ prefix: 'ann/' })).failed, [])
  t.same([await listAllIds(store), await listAllIds(stagingStore)], [[], []])
})

t.test("tus-marker: the marker's location digest identifies a staging store that is already erased", async (t) => {
  const { store, stagingStore, vault, staging } = await loadMarkerFixture(t)
  for (const id of await listAllIds(stagingStore)) await stagingStore.remove(id)
  tusStore(vault, { staging })
  t.same([(await vault.removeAll({ prefix: 'ann/' })).failed, await listAllIds(store)], [[], []])
})
