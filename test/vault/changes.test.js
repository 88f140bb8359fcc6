import { readFileSync } from 'node:fs'
import t from 'tap'
import { parseHeader } from '../../lib/format/header.js'
import { ChunkcryptError, createVault, decrypt, generateKey, generateKeyPair, verify } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { STAGING } from '../../lib/stores/id.js'
import { createStagingVault } from '../../lib/vault/vault.js'
import { matchArgumentError, matchOptionError, flipBit, createSeededBytes } from '../support/common.js'
import { readObjectKeyIds } from '../support/rekey/rotation.js'
import { createLocalKeyService } from '../support/rekey/service.js'
import { createSegmentedSource, readBytes } from '../support/store-conformance/helpers.js'
import { createMinimalStore } from '../support/stores/minimal-store.js'
import { listVaultEntries, listVaultIds, interceptMutations, readObjectText } from '../support/vault-suite.js'

const [key, otherKey] = [generateKey(), generateKey()]

t.test('update merges metadata fields, and rejects invalid ones', async (t) => {
  const vault = createVault({ store: memoryStore(), key })
  await vault.put('a', 'x', { metadata: { name: 'n', type: 't', mode: 1, user: { a: 1 } } })
  const updateMetadata = async (metadata) => (await vault.update('a', { metadata })).metadata
  const modified = new Date(0)
  t.strictSame(await updateMetadata({ user: { b: 2 }, type: null, mode: undefined, modified }), {
    name: 'n',
    user: { b: 2 },
    modified: modified.toISOString(),
  })
  const { etag } = await vault.inspect('a')
  for (const metadata of [undefined, null, 'n', { name: 1 }, { title: 'x' }, { title: null }]) {
    await t.rejects(updateMetadata(metadata), matchArgumentError(/metadata|"title"/))
  }
  await t.rejects(
    updateMetadata({ user: { text: 'x'.repeat(65_480) } }),
    { code: 'LIMIT' },
    'too long with the old fields',
  )
  await t.rejects(vault.update('a', { metadata: {}, key: otherKey }), { code: 'WRONG_KEY' })
  await t.rejects(vault.update('none', { metadata: {} }), { code: 'NOT_FOUND' })
  await t.rejects(vault.update('none', { metadata: {}, ifMatch: '*' }), { code: 'CHANGED' })
  t.equal((await vault.inspect('a')).etag, etag)
  t.strictSame(await updateMetadata({ name: null, user: null, modified: null }), {})
  t.strictSame((await vault.open('a')).metadata, {})
})

t.test('each update has a unique nonce and ETag, and preserves the slots and frames', async (t) => {
  const store = memoryStore()
  const vault = createVault({ store, key })
  const etags = new Set([(await vault.put('a', 'text', { key: [key, otherKey] })).etag])
  const [nonces, slotsAndFrames] = [new Set(), new Set()]
  for (let length = 0; length < 140; length++) {
    etags.add((await vault.update('a', { metadata: { name: 'x'.repeat(length % 70) } })).etag)
    const bytes = await readBytes(store, 'a')
    const header = await parseHeader(bytes)
    nonces.add(String(header.sealedMetadata.subarray(0, 12).join()))
    slotsAndFrames.add(
      [...header.slots.map(({ body }) => body.join()), bytes.subarray(header.bytes.length).join()].join(),
    )
  }
  t.same([etags.size, nonces.size, slotsAndFrames.size], [141, 140, 1])
  t.equal(String(await decrypt(await readBytes(store, 'a'), { key: otherKey })), 'text')
})

t.test('frozen objects keep their ETags, before and after an update', async (t) => {
  const directory = new URL('../fixtures/etags/', import.meta.url)
  const { key, objects } = JSON.parse(readFileSync(new URL('expected.json', directory), 'utf8'))
  const store = memoryStore()
  for (const [id, expected] of Object.entries(objects)) {
    await store.write(id, createSegmentedSource(readFileSync(new URL(`${id}.ccr`, directory))))
    const file = await createVault({ store, key }).open(id)
    t.same({ etag: file.etag, metadata: file.metadata, text: String(await file.read()) }, expected)
  }
})

t.test("copy with a tenant's key and contexts", async (t) => {
  const vault = createVault({ store: memoryStore(), key })
  await vault.put('a', 'x', { key: otherKey, context: 'row 1' })
  await t.rejects(vault.copy('a', 'b', { context: 'row 1' }), { code: 'WRONG_KEY' })
  await t.rejects(vault.move('a', 'b', { key: otherKey }), { code: 'WRONG_CONTEXT' })
  await t.rejects(vault.move('a', '../b', { key: otherKey, context: 'row 1' }), { code: 'INVALID_ID' })
  for (const options of [{ overwrite: 0 }, { metadata: {} }, { ifMatch: '*' }, { key: undefined }, null]) {
    await t.rejects(vault.move('a', 'b', options), matchOptionError(options))
  }
  await vault.copy('a', 'b', { key: otherKey, context: 'row 1' })
  await vault.copy('b', 'c', { key: otherKey, context: 'row 1', toContext: 'row 2' })
  await vault.copy('a', 'a', { key: otherKey, context: 'row 1', toContext: 'a' })
  for (const [id, context] of Object.entries({ a: 'a', b: 'row 1', c: 'row 2' })) {
    t.same(
      [await readObjectText(vault, id, { key: otherKey, context }), await readObjectKeyIds(vault, id)],
      ['x', [await otherKey.id()]],
    )
  }
})

t.test('a move under bindIds preserves the access of every reader', async (t) => {
  const { publicKey, privateKey } = await generateKeyPair()
  const vault = createVault({ store: memoryStore(), key, bindIds: true })
  await vault.put('a', 'x', { key: [key, publicKey] })
  await t.rejects(vault.move('a', 'b'), { code: 'INVALID_KEY', message: await publicKey.id() })
  t.same(await listVaultIds(vault), ['a'])
  await vault.move('a', 'b', { key: [key, publicKey] })
  t.equal(await readObjectText(vault, 'b', { key: privateKey }), 'x')
})

t.test('an object that is moved during a rotation does not keep its old key', async (t) => {
  const store = memoryStore()
  for (const id of ['m', 'z']) await createVault({ store, key: otherKey }).put(id, id)
  const vault = createVault({ store, key, oldKeys: otherKey })
  const racingStore = interceptMutations(store, () => vault.move('z', 'a'))
  t.same((await createVault({ store: racingStore, key, oldKeys: otherKey }).rekey({ concurrency: 1 })).failed, [])
  t.same(await readObjectKeyIds(vault, 'a'), [await key.id()])
})

t.test('a store without optional capabilities supports the unconditional operations', async (t) => {
  const vault = createVault({ store: createMinimalStore(), key })
  for (const id of ['c', 'a', 'd', 'b']) await vault.put(id, id)
  await createStagingVault(vault).put('u', 'staged')
  t.same(
    [await listVaultIds(vault, { limit: 3 }), await listVaultIds(vault, { after: 'c', limit: 3 })],
    [['a', 'b', 'c'], ['d']],
  )
  t.same((await listVaultIds(vault)).sort(), ['a', 'b', 'c', 'd'])
  t.match(await vault.update('a', { metadata: { name: 'n' } }), { metadata: { name: 'n' } })
  t.match(await vault.copy('a', 'e'), { size: 1, metadata: { name: 'n' } })
  await t.rejects(vault.update('a', { metadata: {}, ifMatch: '*' }), { code: 'UNSUPPORTED' })
  await t.rejects(vault.copy('a', 'f', { overwrite: false }), { code: 'UNSUPPORTED' })
  await t.rejects(vault.move('a', 'f'), { code: 'UNSUPPORTED' })
  t.same(await listVaultIds(vault, { limit: 9 }), ['a', 'b', 'c', 'd', 'e'])
})

t.test('details opens one page with bounded concurrency', async (t) => {
  const inner = memoryStore()
  const service = createLocalKeyService()
  let [activeReads, maxActiveReads] = [0, 0]
  async function read(id, options) {
    maxActiveReads = Math.max(maxActiveReads, ++activeReads)
    await new Promise((resolve) => setTimeout(resolve, id.at(-1) % 3))
    activeReads--
    return inner.read(id, options)
  }
  const vault = createVault({ store: { ...inner, read }, key: service.key })
  for (let n = 100; n < 200; n++) await vault.put(`${n}`, 'x'.repeat(n), { context: `row ${n}` })
  const options = { after: '149', limit: 20, details: true, context: (id) => `row ${id}` }
  const listSizes = async () => (await listVaultEntries(vault, options)).map(({ file }) => file.size)
  const expected = Array.from({ length: 20 }, (_, n) => 150 + n)
  t.same([await listSizes(), await listSizes(), service.unwraps, maxActiveReads], [expected, expected, 20, 8])

  const hookError = Object.assign(new Error('no such row'), { code: 'NOT_FOUND' })
  await t.rejects(
    listVaultEntries(vault, { ...options, context: () => Promise.reject(hookError) }),
    hookError,
    "a hook's error",
  )
  await t.rejects(listVaultEntries(vault, { ...options, key: 'nonsense' }), { code: 'INVALID_KEY' })
  await t.rejects(listVaultEntries(vault, { ...options, signal: AbortSignal.abort() }), { name: 'AbortError' })
  t.equal(activeReads, 0)
  for (const invalidOptions of [{ limit: '5' }, { after: 5 }, { prefix: 5 }, { details: 'yes' }, { page: 2 }]) {
    t.throws(() => vault.list(invalidOptions), matchOptionError(invalidOptions))
  }
  t.throws(() => vault.list({ limit: 0 }), matchArgumentError('"limit"', RangeError))
})

t.test('public methods cannot address a staged upload', async (t) => {
  const store = memoryStore()
  const vault = createVault({ store, key })
  await createStagingVault(vault).put('u', 'staged')
  await vault.put('a', 'x')
  const id = `${STAGING}u`
  const calls = [
    ...['open', 'inspect', 'remove'].map((method) => () => vault[method](id)),
    () => vault.put(id, 'x'),
    () => vault.openRange(id, () => {}),
    () => vault.update(id, { metadata: {} }),
    () => vault.copy(id, 'b'),
    () => vault.move('a', id),
  ]
  for (const call of calls) await t.rejects(call(), { code: 'INVALID_ID' })
  for (const limit of [undefined, 5]) t.same(await listVaultIds(vault, { prefix: STAGING, limit }), [])
  await store.copy(id, 'u')
  await t.rejects(createVault({ store, key, bindIds: true }).open('u'), { code: 'WRONG_CONTEXT' })
})

t.test('inspect authenticates the header when given a key', async (t) => {
  const vault = createVault({ store: memoryStore(), key, bindIds: true })
  const { etag } = await vault.put('a', 'x'.repeat(100_000), { metadata: { name: 'n'.repeat(5000) } })
  const unauthenticatedInfo = await vault.inspect('a')
  t.match(unauthenticatedInfo, { size: 100_000, bound: true, authenticated: false, metadata: undefined, etag })
  t.same(await vault.inspect('a', { key }), {
    ...unauthenticatedInfo,
    authenticated: true,
    metadata: { name: 'n'.repeat(5000) },
  })
  await t.rejects(vault.inspect('a', { key: otherKey }), { code: 'WRONG_KEY' })
})

t.test('vault.verify reports the same damage as verify, and bypasses the cache', async (t) => {
  const store = memoryStore()
  const vault = createVault({ store, key, bindIds: true, chunkSize: 1000 })
  await vault.put('a', createSeededBytes(10_500), { metadata: { name: 'n' } })
  const bytes = await readBytes(store, 'a')
  let progress
  t.same(await vault.verify('a', { onProgress: (event) => (progress = event) }), {
    size: 10_500,
    metadata: { name: 'n' },
  })
  t.same(progress, { done: bytes.length, total: bytes.length })
  t.match(await createVault({ store, key, rebinding: true }).verify('a'), { size: 10_500 })
  await t.rejects(vault.verify('a', { key: otherKey }), { code: 'WRONG_KEY' })
  await t.rejects(vault.verify('none'), { code: 'NOT_FOUND' })
  await vault.open('a')
  const getOutcome = (promise) =>
    promise.then(
      () => 'whole',
      ({ code, damaged, missingFrom }) => ({ code, damaged, missingFrom }),
    )
  for (const corrupted of [
    flipBit(flipBit(bytes, 2000), 8000),
    bytes.subarray(0, 5000),
    flipBit(bytes, 60),
    flipBit(bytes, 400),
  ]) {
    await store.write('a', createSegmentedSource(corrupted))
    const actual = await getOutcome(vault.verify('a'))
    t.match(actual, { code: /DAMAGED/ })
    t.same(actual, await getOutcome(verify(corrupted, { key, context: 'a' })))
  }
})

t.test('a move reports the completed copy when the removal fails', async (t) => {
  const store = memoryStore()
  await createVault({ store, key }).put('a', 'x')
  const createFailingStore = (code, shouldFail) =>
    interceptMutations(
      store,
      (method, id) => method === 'remove' && shouldFail(id) && Promise.reject(new ChunkcryptError(code, 'No.')),
    )
  const moveObject = (store) => createVault({ store, key }).move('a', 'b')
  await t.rejects(moveObject(createFailingStore('UNSUPPORTED', () => true)), { code: 'UNSUPPORTED' })
  t.same(await listVaultIds(store), ['a'], 'missing support for conditional removal is detected before the copy')
  await t.rejects(moveObject(createFailingStore('STORE_FAILED', (id) => id === 'a')), {
    code: 'STORE_FAILED',
    message: /was copied/,
  })
  t.same(await listVaultIds(store), ['a', 'b'])
})

t.test('a copy or move of a truncated container does not replace an object', async (t) => {
  for (const store of [memoryStore(), createMinimalStore()]) {
    const vault = createVault({ store, key })
    await vault.put('truncated', createSeededBytes(300_000))
    await store.write('truncated', createSegmentedSource((await readBytes(store, 'truncated')).subarray(0, 200_000)))
    await vault.put('intact', 'text')
    for (const method of store.remove.supports ? ['copy', 'move'] : ['copy']) {
      await t.rejects(vault[method]('truncated', 'intact'), { code: 'END_DAMAGED' })
      t.equal(String(await vault.get('intact')), 'text')
      await t.resolves(vault[method]('truncated', `quarantine/${method}`), 'an unused id is allowed')
    }
  }
})
