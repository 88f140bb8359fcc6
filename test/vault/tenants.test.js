import t from 'tap'
import { ChunkcryptError, createVault, decrypt, generateKey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { createSeededBytes, assertSameBytes, readObject } from '../support/common.js'
import { readObjectKeyIds } from '../support/rekey/rotation.js'
import { readBytes } from '../support/store-conformance/helpers.js'
import { listVaultEntries, listVaultIds, interceptMutations, readObjectText } from '../support/vault-suite.js'

const getTenant = (id) => id.split('/')[0]

function createTenantVault(options) {
  const keys = { acme: generateKey(), zeta: generateKey() }
  const store = memoryStore()
  return { keys, store, vault: createVault({ store, key: async (id) => keys[getTenant(id)], ...options }) }
}

/** One call of each method that needs a key. */
const createKeyedCalls = (vault, id) => ({
  put: () => vault.put(id, 'new'),
  open: () => vault.open(id),
  openRange: () => vault.openRange(id, () => undefined),
  verify: () => vault.verify(id),
  update: () => vault.update(id, { metadata: {} }),
  updateIfMatch: () => vault.update(id, { metadata: {}, ifMatch: '*' }),
  copy: () => vault.copy(id, `${id}2`),
  move: () => vault.move(id, `${id}2`),
  list: async () => Promise.reject((await listVaultEntries(vault, { prefix: id, details: true }))[0].error),
  rekey: async () => Promise.reject((await vault.rekey({ ids: [id] })).failed[0].error),
})

t.test("every operation finds the key of its object's tenant", async (t) => {
  const { keys, vault } = createTenantVault()
  for (const tenant of ['acme', 'zeta']) {
    const id = `${tenant}/a`
    await vault.put(id, tenant)
    await vault.update(id, { metadata: { name: tenant } })
    t.same(await readObjectKeyIds(vault, id), [await keys[tenant].id()])
    t.same(await vault.verify(id), { size: 4, metadata: { name: tenant } })
    t.equal(await readObjectText(vault, id), tenant)
  }
  const names = (await listVaultEntries(vault, { details: true })).map(({ file }) => file.metadata.name)
  t.same(names, ['acme', 'zeta'])
  await t.rejects(vault.open('acme/a', { key: keys.zeta }), { code: 'WRONG_KEY' }, 'a per-call key takes precedence')
})

t.test('a key function may be synchronous, and may return key text', async (t) => {
  const key = generateKey()
  const vault = createVault({ store: memoryStore(), key: () => key.export(), oldKeys: () => undefined })
  await vault.put('a', 'text')
  await vault.move('a', 'b')
  t.same([await readObjectText(vault, 'b'), await readObjectText(vault, 'b', { key })], ['text', 'text'])
})

for (const bindIds of [false, true]) {
  t.test(`a copy or move between tenants encrypts again, ${bindIds ? 'with' : 'without'} bindIds`, async (t) => {
    const { keys, store, vault } = createTenantVault({ bindIds })
    const [data, metadata] = [createSeededBytes(200_000), { name: 'scan.pdf' }]
    await vault.put('acme/a', data, { metadata, key: [keys.acme, generateKey()] })
    const copied = await vault.copy('acme/a', 'zeta/a')
    t.same(copied, { id: 'zeta/a', size: data.length, metadata, etag: (await vault.open('zeta/a')).etag })
    t.same(await readObjectKeyIds(vault, 'zeta/a'), [await keys.zeta.id()], 'no reader of the first tenant is kept')

    const { headerSize } = await vault.inspect('acme/a')
    const frames = await readBytes(store, 'zeta/a', { offset: (await vault.inspect('zeta/a')).headerSize })
    const spliced = Buffer.concat([await readBytes(store, 'acme/a', { length: headerSize }), frames])
    const context = bindIds ? 'acme/a' : undefined
    await t.rejects(decrypt(spliced, { key: keys.acme, context }), { code: /DAMAGED/ }, 'the file key is new')

    await vault.move('zeta/a', 'acme/b')
    t.same(await listVaultIds(vault), ['acme/a', 'acme/b'])
    assertSameBytes(t, await readObject(vault, 'acme/b', { key: keys.acme }), data)
  })
}

t.test("within one tenant, a move is the store's own copy", async (t) => {
  const text = generateKey().export()
  const calls = []
  const vault = createVault({
    store: interceptMutations(memoryStore(), (method) => calls.push(method)),
    key: () => text,
  })
  const { etag } = await vault.put('acme/a', 'text')
  t.equal((await vault.move('acme/a', 'acme/b')).etag, etag)
  t.same(calls, ['write', 'remove', 'copy', 'remove'])
})

t.test("one tenant's key is rotated", async (t) => {
  const oldKeysByTenant = {}
  const { keys, vault } = createTenantVault({ oldKeys: async (id) => oldKeysByTenant[getTenant(id)] })
  for (const id of ['acme/a', 'acme/b', 'zeta/a']) await vault.put(id, id)
  oldKeysByTenant.acme = [keys.acme]
  keys.acme = generateKey()
  t.equal(await readObjectText(vault, 'acme/a'), 'acme/a')
  t.same(await vault.rekey(), { rekeyed: 2, skipped: 1, failed: [] })
  t.same(await readObjectKeyIds(vault, 'acme/b'), [await keys.acme.id()])
})

t.test('a revoked key stops working immediately, even with cached headers', async (t) => {
  const { keys, vault } = createTenantVault({ oldKeys: generateKey() })
  await vault.put('acme/a', 'text')
  await readObjectText(vault, 'acme/a')
  delete keys.acme
  for (const [name, call] of Object.entries(createKeyedCalls(vault, 'acme/a'))) {
    await t.rejects(call(), { code: 'KEY_SERVICE_FAILED', message: '"key" function returned no valid key' }, name)
  }
  await vault.put('zeta/a', 'text')
  await t.rejects(vault.move('zeta/a', 'acme/b'), { code: 'KEY_SERVICE_FAILED', message: '"acme/b"' })
  t.same(await listVaultIds(vault), ['acme/a', 'zeta/a'])
})

t.test("a key function's error code is never attributed to the object", async (t) => {
  const [store, key] = [memoryStore(), generateKey()]
  const { etag } = await createVault({ store, key }).put('a', 'text')
  for (const option of ['key', 'oldKeys']) {
    for (const code of ['NOT_FOUND', 'CHANGED', 'WRONG_KEY']) {
      const cause = new ChunkcryptError(code, 'a secret')
      let callCount = 0
      const vault = createVault({ store, key, [option]: () => (callCount++, Promise.reject(cause)) })
      for (const [name, call] of Object.entries(createKeyedCalls(vault, 'a'))) {
        if (name === 'put' && option === 'oldKeys') continue
        callCount = 0
        const error = await call().catch((error) => error)
        const actual = [error.code, error.cause === cause, error.message.includes('secret'), callCount]
        t.same(actual, ['KEY_SERVICE_FAILED', true, false, 1], `${name}, when ${option} fails with ${code}`)
      }
    }
  }
  t.equal((await createVault({ store, key }).open('a')).etag, etag)
})

t.test('an abort does not wait for a function that hangs', async (t) => {
  const vault = createVault({ store: memoryStore(), key: () => new Promise(() => {}) })
  const controller = new AbortController()
  const options = { signal: controller.signal }
  const calls = [vault.put('a', 'text', options), vault.open('a', options), vault.copy('a', 'b', options)]
  controller.abort()
  await Promise.all(calls.map((call) => t.rejects(call, { name: 'AbortError' })))
})

t.test('a move with per-call keys does not leave an object dependent on an old vault key', async (t) => {
  const [store, key, oldKey, tenant] = [memoryStore(), generateKey(), generateKey(), generateKey()]
  const vault = createVault({ store, key, oldKeys: oldKey })
  await vault.put('z', 'ours', { key: oldKey })
  await vault.put('y', 'theirs', { key: tenant })
  await vault.move('z', 'a', { key: [key, oldKey] })
  await vault.move('y', 'b', { key: [tenant, oldKey] })
  t.same(
    [await readObjectText(vault, 'a', { key }), await readObjectText(vault, 'a', { key: oldKey })],
    ['ours', 'ours'],
  )
  t.same(await readObjectKeyIds(vault, 'b'), [await tenant.id()], "another's object gets no key of the vault")
})

t.test('a write that spans a complete rotation gets the new key', async (t) => {
  const writes = {
    put: (vault) => vault.put('acme/b', 'text'),
    copy: (vault) => vault.copy('acme/a', 'acme/b'),
    'a move from another tenant': (vault) => vault.move('zeta/a', 'acme/b'),
  }
  for (const [name, write] of Object.entries(writes)) {
    const { keys, store, vault } = createTenantVault({ bindIds: true })
    for (const id of ['acme/a', 'zeta/a']) await vault.put(id, 'text')
    async function rotateAcme() {
      const oldKeys = keys.acme
      keys.acme = generateKey()
      const rotation = createVault({ store, key: keys.acme, oldKeys, bindIds: true })
      t.same((await rotation.rekey({ prefix: 'acme/' })).failed, [])
    }
    async function* yieldThenRotate(source) {
      yield* source
      await rotateAcme()
    }
    const slowWrite = (id, source, options) => store.write(id, yieldThenRotate(source), options)
    const slowStore = { ...store, write: Object.assign(slowWrite, store.write) }
    const { etag } = await write(createVault({ store: slowStore, key: (id) => keys[getTenant(id)], bindIds: true }))
    t.same(await readObjectKeyIds(vault, 'acme/b'), [await keys.acme.id()], name)
    t.same([await readObjectText(vault, 'acme/b'), (await vault.open('acme/b')).etag], ['text', etag])
  }
})
