import fs from 'node:fs'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import t from 'tap'
import {
  ChunkcryptError,
  createVault,
  generateKey,
  generateKeyPair,
  keyService,
  password,
  rekey,
} from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { createStagingVault } from '../../lib/vault/vault.js'
import {
  matchArgumentError,
  matchOptionError,
  MINIMAL_ARGON2_COST,
  createTempDirectory,
  waitUntil,
  readObject,
} from '../support/common.js'
import { createSystemError, runWithDiskInterceptor } from '../support/rekey/faults.js'
import { readObjectKeyIds, testRotation, interceptRekeyWrites } from '../support/rekey/rotation.js'
import { createLocalKeyService } from '../support/rekey/service.js'
import { createContainerFile, NEW_KEY, OLD_KEY } from '../support/rekey/setup.js'

t.setTimeout(600_000)
const [oldKey, key] = [generateKey(), generateKey()]

t.test('the memory store', (t) => testRotation(t, () => ({ store: memoryStore() })))
t.test('the file store', (t) =>
  testRotation(t, (t) => {
    const directory = createTempDirectory(t)
    const countOrphans = () =>
      fs.readdirSync(directory, { recursive: true }).filter((name) => /\.chunkcrypt/.test(name)).length
    return { store: fileStore(directory), countOrphans }
  }),
)

async function createPopulatedStore(count, options = { key: oldKey }, store = memoryStore()) {
  const vault = createVault({ store, ...options })
  for (let n = 0; n < count; n++) await vault.put(`n/${n}`, `object ${n}`)
  return store
}

t.test('rekey continues after failures, and reports each object', async (t) => {
  const store = await createPopulatedStore(3)
  const vault = createVault({ store: { ...store, replaceHeader: undefined }, key, oldKeys: oldKey })
  await vault.put('of a tenant', 'x', { key: generateKey() })
  await vault.put('put since', 'x')
  await store.write(
    'malformed',
    (async function* () {
      yield Buffer.from('no container')
    })(),
  )
  const events = []
  const report = await vault.rekey({ concurrency: 1, onProgress: (event) => events.push(event) })
  const failed = [
    { id: 'of a tenant', error: { code: 'WRONG_KEY' } },
    { id: 'malformed', error: { code: 'NOT_A_CONTAINER' } },
  ]
  t.match(report, { rekeyed: 3, skipped: 1, failed })
  t.same(
    events.map(({ done }) => done),
    [1, 2, 3, 4, 5, 6],
  )
  t.match(events.slice(2, 5), [
    { id: 'n/2', outcome: 'rekeyed' },
    { ...failed[0], outcome: 'failed' },
    { outcome: 'skipped' },
  ])
})

t.test('a slot of a key that the vault does not have is preserved', async (t) => {
  const backup = (await generateKeyPair()).publicKey
  const vault = createVault({
    store: await createPopulatedStore(1, { key: [oldKey, backup] }),
    key,
    oldKeys: [oldKey, key],
  })
  t.match(await vault.rekey(), { rekeyed: 1 })
  t.same(await readObjectKeyIds(vault, 'n/0'), [await backup.id(), await key.id()])
  t.match(await vault.rekey(), { rekeyed: 0, skipped: 1 })
})

t.test('rotation works between every pair of key types', async (t) => {
  const createKeysOfEachType = async (text) => [
    generateKey(),
    password(text, MINIMAL_ARGON2_COST),
    createLocalKeyService().key,
    await generateKeyPair(),
  ]
  for (const from of await createKeysOfEachType('old')) {
    for (const to of await createKeysOfEachType('new')) {
      const [oldKeys, reader] = [from.privateKey ?? from, to.privateKey ?? to]
      const store = await createPopulatedStore(1, { key: oldKeys })
      const vault = createVault({ store, key: to.publicKey?.type ? to.publicKey : to, oldKeys })
      t.same(await vault.rekey(), { rekeyed: 1, skipped: 0, failed: [] }, `${oldKeys.type} to ${reader.type}`)
      t.equal(String(await readObject(vault, 'n/0', { key: reader })), 'object 0')
      await t.rejects(vault.open('n/0', { key: oldKeys }), { code: 'WRONG_KEY' })
      t.same(await vault.rekey(), { rekeyed: 0, skipped: 1, failed: [] })
    }
  }
})

t.test('prefix and context', async (t) => {
  const store = await createPopulatedStore(2)
  await createVault({ store, key: oldKey }).put('rows/7', 'bound', { context: 'row 7' })
  const vault = createVault({ store, key, oldKeys: oldKey })
  t.match(await vault.rekey({ prefix: 'rows/' }), { rekeyed: 0, failed: [{ error: { code: 'WRONG_CONTEXT' } }] })
  t.match(await vault.rekey({ prefix: 'rows/', context: async (id) => id.replace('s/', ' ') }), { rekeyed: 1 })
  t.same(await readObjectKeyIds(vault, 'n/0'), [await oldKey.id()])
})

t.test('concurrency is limited, and an abort waits for pending writes', async (t) => {
  const store = await createPopulatedStore(20)
  const pendingWrites = []
  const blockingStore = interceptRekeyWrites(store, () => new Promise((resolve) => pendingWrites.push(resolve)))
  const controller = new AbortController()
  const rotation = createVault({ store: blockingStore, key, oldKeys: oldKey }).rekey({
    concurrency: 3,
    signal: controller.signal,
  })
  await waitUntil(() => pendingWrites.length >= 3)
  controller.abort(new Error('enough'))
  pendingWrites.forEach((release) => release())
  await t.rejects(rotation, /enough/)
  t.equal(pendingWrites.length, 3)
  t.same(await createVault({ store, key, oldKeys: oldKey }).rekey(), { rekeyed: 17, skipped: 3, failed: [] })
})

t.test('invalid arguments and a listing error reject', async (t) => {
  const store = await createPopulatedStore(2)
  const vault = createVault({ store, key, oldKeys: oldKey, bindIds: true })
  await t.rejects(vault.rekey({ concurrency: 0 }), matchArgumentError('"concurrency"', RangeError))
  for (const options of [null, { prefix: 1 }, { onProgress: 1 }, { signal: 1 }, { context: () => 'x' }]) {
    await t.rejects(vault.rekey(options), matchOptionError(options))
  }
  await t.rejects(createVault({ store, oldKeys: oldKey }).rekey(), /"key"/)
  async function* list() {
    yield { id: 'n/0' }
    throw new Error('the listing broke')
  }
  await t.rejects(createVault({ store: { ...store, list }, key, oldKeys: oldKey }).rekey(), /the listing broke/)
})

t.test("the file store's objects keep their mode and owner", async (t) => {
  for (const newKey of [key, (await generateKeyPair({ postQuantum: true })).publicKey]) {
    const directory = createTempDirectory(t)
    await createPopulatedStore(1, { key: oldKey }, fileStore(directory, { mode: 0o640 }))
    const path = join(directory, 'n', '0.ccr')
    if (process.geteuid?.() === 0) fs.chownSync(path, 1234, 5678)
    const getOwnership = ({ mode, uid, gid } = fs.statSync(path)) => [mode, uid, gid]
    const before = getOwnership()
    t.match(await createVault({ store: fileStore(directory), key: newKey, oldKeys: oldKey }).rekey(), { rekeyed: 1 })
    t.same(getOwnership(), before)
  }
})

t.test('two rotations of one file store share the work', async (t) => {
  const directory = createTempDirectory(t)
  await createPopulatedStore(12, { key: oldKey }, fileStore(directory))
  const reports = await Promise.all(
    [1, 2].map(() => createVault({ store: fileStore(directory), key, oldKeys: oldKey }).rekey()),
  )
  t.same([reports[0].rekeyed + reports[1].rekeyed, reports.flatMap(({ failed }) => failed)], [12, []])
})

t.test('an error code from a user callback is never attributed to the object', async (t) => {
  for (const code of ['NOT_FOUND', 'CHANGED']) {
    const error = new ChunkcryptError(code, 'From a lookup.')
    let calls = 0
    const fail = () => (calls++, Promise.reject(error))
    const vault = createVault({ store: await createPopulatedStore(1), key, oldKeys: oldKey })
    t.strictSame(await vault.rekey({ context: fail }), { rekeyed: 0, skipped: 0, failed: [{ id: 'n/0', error }] })
    t.equal(calls, 1)
    for (const method of ['wrap', 'unwrap']) {
      const [from, to] =
        method === 'wrap'
          ? [oldKey, createLocalKeyService({ wrap: fail }).key]
          : [createLocalKeyService({ unwrap: fail }).key, key]
      const report = await createVault({
        store: await createPopulatedStore(1, { key: from }),
        key: to,
        oldKeys: from,
      }).rekey()
      t.match(report, { skipped: 0, failed: [{ error: { code: 'KEY_SERVICE_FAILED' } }] })
    }
  }
})

t.test('renew follows a key service that has rotated its own key', async (t) => {
  let [currentVersion, minimumVersion] = [1, 1]
  const service = keyService({
    name: 'kms',
    cacheTime: 0,
    wrap: (fileKey) => Uint8Array.of(currentVersion, ...fileKey),
    unwrap: (wrapped) => (wrapped[0] >= minimumVersion ? wrapped.subarray(1) : null),
  })
  const vault = createVault({
    store: await createPopulatedStore(2, { key: [service, oldKey] }),
    key: service,
    cacheSize: 0,
  })
  currentVersion = 2
  t.same(await vault.rekey(), { rekeyed: 0, skipped: 2, failed: [] })
  t.same(await vault.rekey({ renew: true }), { rekeyed: 2, skipped: 0, failed: [] })
  minimumVersion = 2
  t.equal(String(await readObject(vault, 'n/0')), 'object 0')
  t.same(await readObjectKeyIds(vault, 'n/0'), [await oldKey.id(), undefined], 'one slot, in place of the old')
})

t.test('renew fails if the key service cannot identify its old slot', async (t) => {
  const service = createLocalKeyService({ unwrap: () => Promise.reject(new Error('denied')) }).key
  const store = await createPopulatedStore(1, { key: [service, oldKey] })
  t.match(await createVault({ store, key: service, oldKeys: oldKey }).rekey({ renew: true }), { failed: { length: 1 } })
})

t.test('a retry with the same iterator or stream of ids rejects, and one with the same Set succeeds', async (t) => {
  const store = await createPopulatedStore(1)
  const vaultWithoutOldKey = createVault({ store, key })
  const vault = createVault({ store, key, oldKeys: oldKey })
  const idSet = new Set(['n/0'])
  for (const ids of [idSet.values(), Readable.from(idSet), ReadableStream.from(idSet)]) {
    t.match(await vaultWithoutOldKey.rekey({ ids }), { failed: [{ id: 'n/0' }] })
    await t.rejects(vault.rekey({ ids }), { code: 'BODY_CONSUMED' })
  }
  t.match(await vaultWithoutOldKey.rekey({ ids: idSet }), { failed: [{ id: 'n/0' }] })
  t.same(await vault.rekey({ ids: idSet }), { rekeyed: 1, skipped: 0, failed: [] })
})

t.test('ids selects the objects to rekey', async (t) => {
  const vault = createVault({ store: await createPopulatedStore(3), key, oldKeys: oldKey })
  const report = await vault.rekey({ ids: new Set(['n/0', 'n/typo', '../x', 7]), concurrency: 1 })
  t.same(
    [report.rekeyed, report.skipped, report.failed.map(({ error }) => error.code ?? error.name)],
    [1, 0, ['NOT_FOUND', 'INVALID_ID', 'TypeError']],
  )
  t.same(await vault.rekey({ ids: [] }), { rekeyed: 0, skipped: 0, failed: [] })
  t.same(await vault.rekey({ ids: Readable.from(['n/0', 'n/1']) }), { rekeyed: 1, skipped: 1, failed: [] })
  for (const options of [
    { ids: 'n/2' },
    { ids: null },
    { ids: [], prefix: 'n' },
    { force: true },
    { renew: 1 },
    { reencrypt: 'no' },
  ]) {
    await t.rejects(vault.rekey(options), matchOptionError(options))
  }
})

t.test('reencrypt preserves the access of other readers', async (t) => {
  const backup = await generateKeyPair()
  const store = await createPopulatedStore(1, { key: [oldKey, backup.publicKey] })
  const rotate = (key) => createVault({ store, key, oldKeys: oldKey }).rekey({ reencrypt: true })
  t.match(await rotate(key), { failed: [{ error: { code: 'INVALID_KEY' } }] })
  t.match(await rotate([key, backup.publicKey]), { rekeyed: 1 })
  t.equal(String(await readObject(createVault({ store, key: backup.privateKey }), 'n/0')), 'object 0')
})

t.test('a rotation by prefix includes the staged uploads whose target has that prefix', async (t) => {
  const vault = createVault({ store: memoryStore(), key, oldKeys: oldKey })
  const [staging, segmentKey] = [createStagingVault(vault), generateKey()]
  for (const target of ['a/1', 'b/1']) await staging.put(target, '', { key: oldKey, metadata: { user: { target } } })
  await staging.put('segment', '', { key: segmentKey })
  const getKeyIds = () =>
    Promise.all(['a/1', 'b/1', 'segment'].map(async (id) => (await readObjectKeyIds(staging, id))[0]))
  const forbiddenCallbacks = { context: () => t.fail('the hook'), onProgress: () => t.fail('progress') }
  t.same(await vault.rekey({ prefix: 'a/', ...forbiddenCallbacks }), { rekeyed: 0, skipped: 0, failed: [] })
  t.same(await getKeyIds(), [await key.id(), await oldKey.id(), await segmentKey.id()])
  t.same(await vault.rekey({ reencrypt: true, ...forbiddenCallbacks }), { rekeyed: 0, skipped: 0, failed: [] })
  t.same(await getKeyIds(), [await key.id(), await key.id(), await segmentKey.id()])
})

t.test('the report says when the store keeps older versions', async (t) => {
  const store = { ...(await createPopulatedStore(1)), keepsOldVersions: async () => true }
  t.match(await rekey({ store, id: 'n/0' }, { key: oldKey, add: key }), { oldVersionsRemain: true })
  t.match(await createVault({ store, key, oldKeys: oldKey }).rekey(), { rekeyed: 1, oldVersionsRemain: true })
})

t.test('a journal that cannot be removed is a failure', async (t) => {
  const file = await createContainerFile(t)
  const vault = createVault({ store: fileStore(file.directory), key: NEW_KEY, oldKeys: OLD_KEY })
  const failJournalUnlink = ({ name, run }) =>
    name === 'unlink journal' ? Promise.reject(createSystemError('EPERM', 'unlink')) : run()
  for (const run of ['first', 'second']) {
    t.match(
      await runWithDiskInterceptor(failJournalUnlink, () => vault.rekey()),
      { failed: [{ error: { message: /older header/ } }] },
      run,
    )
  }
  t.same([await vault.rekey(), file.listOrphans()], [{ rekeyed: 0, skipped: 1, failed: [] }, []])
})

/** A store that lists lazily, one id after another, and calls `onListed` with each id and the number of the pass. */
function createLazyListingStore(store, onListed) {
  let passCount = 0
  async function* list({ prefix }) {
    passCount++
    for (let after = ''; ;) {
      const { value: entry } = await store.list({ prefix, after, limit: 1 })[Symbol.asyncIterator]().next()
      if (!entry) return
      await onListed((after = entry.id), passCount)
      yield entry
    }
  }
  return { ...store, list }
}

for (const options of [{}, { reencrypt: true }, { renew: true }]) {
  t.test(`an object that is moved before the listing cursor is rekeyed (${Object.keys(options)})`, async (t) => {
    const store = await createPopulatedStore(3)
    const mover = createVault({ store })
    const moveBeforeCursor = (id, pass) => id === 'n/0' && pass === 1 && mover.move('n/2', 'a', { key: [key, oldKey] })
    const report = await createVault({
      store: createLazyListingStore(store, moveBeforeCursor),
      key,
      oldKeys: oldKey,
    }).rekey(options)
    t.same(report, { rekeyed: 3, skipped: 0, failed: [] })
    t.equal(String(await readObject(mover, 'a', { key })), 'object 2')
  })
}

t.test('a writer that keeps using the old key makes the rotation fail', async (t) => {
  const store = await createPopulatedStore(1)
  const write = (id, pass) => id === 'n/0' && createVault({ store, key: oldKey }).put(`a/${pass}`, 'late')
  const { failed } = await createVault({ store: createLazyListingStore(store, write), key, oldKeys: oldKey }).rekey()
  t.match(failed, { length: 1, 0: { error: { code: 'CHANGED', message: /every program that writes/ } } })
})

t.test('the second pass makes no key service call', async (t) => {
  const calls = []
  const service = keyService({
    name: 'kms',
    cacheTime: 0,
    wrap: (fileKey) => (calls.push('wrap'), fileKey),
    unwrap: (wrapped) => (calls.push('unwrap'), wrapped),
  })
  t.match(await createVault({ store: await createPopulatedStore(2), key: service, oldKeys: oldKey }).rekey(), {
    rekeyed: 2,
  })
  t.same(calls.toSorted(), ['unwrap', 'unwrap', 'wrap', 'wrap'], 'each new slot is checked once')
})

t.test("with keys by id, each object gets its own tenant's key", async (t) => {
  const store = await createPopulatedStore(1)
  for (const id of ['a/1', 'b/1']) await createVault({ store, key: oldKey }).put(id, id)
  const keys = { a: generateKey(), b: generateKey() }
  const vault = createVault({ store, key: async (id) => keys[id[0]]?.export(), oldKeys: () => [oldKey] })
  t.match(await vault.rekey(), { rekeyed: 2, failed: [{ id: 'n/0', error: { code: 'KEY_SERVICE_FAILED' } }] })
  for (const id of ['a/1', 'b/1']) t.same(await readObjectKeyIds(vault, id), [await keys[id[0]].id()])
})
