// Copies and moves in a vault whose key function returns key services, and writes on a store with coarse timestamps.

import { randomBytes } from 'node:crypto'
import t from 'tap'
import { createVault, generateKey, keyService, rekey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { createLocalKeyService } from '../support/rekey/service.js'
import { listVaultIds, readObjectText } from '../support/vault-suite.js'

const getTenant = (id) => id.split('/')[0]

function createServiceFactory() {
  const masters = { acme: randomBytes(32), zeta: randomBytes(32) }
  return (id) => createLocalKeyService({ master: masters[getTenant(id)] }).key
}

/** Stores "acme/a" with an extra slot for a backup key. */
async function createFixture(key, options) {
  const [store, backupKey] = [memoryStore(), generateKey()]
  const vault = createVault({ store, key, ...options })
  await vault.put('acme/a', 'text')
  await rekey({ store, id: 'acme/a' }, { key: key('acme/a'), add: backupKey })
  return { store, vault, backupKey, backupVault: createVault({ store, key: backupKey }) }
}

const countSlots = async (vault, id) => (await vault.inspect(id)).slots.length

for (const method of ['copy', 'move']) {
  t.test(`${method} with a new keyService object for each call`, async (t) => {
    const { vault, backupVault } = await createFixture(createServiceFactory())
    const { etag } = await vault.inspect('acme/a')
    t.match(await vault[method]('acme/a', 'acme/b'), { etag })
    t.equal(await readObjectText(backupVault, 'acme/b'), 'text', 'the same tenant keeps the backup slot')
    t.equal(await countSlots(vault, 'acme/b'), 2)
    await vault[method]('acme/b', 'zeta/b')
    t.equal(await readObjectText(vault, 'zeta/b'), 'text')
    t.equal(await countSlots(vault, 'zeta/b'), 1, 'another tenant gets only its own slot')
  })
}

t.test('a move during a rotation to a key service replaces the old slot and keeps the backup slot', async (t) => {
  const oldKey = generateKey()
  const { store, backupVault } = await createFixture(() => oldKey)
  const vault = createVault({ store, key: createServiceFactory(), oldKeys: oldKey })
  await vault.move('acme/a', 'acme/b')
  t.equal(await readObjectText(backupVault, 'acme/b'), 'text')
  await t.rejects(vault.verify('acme/b', { key: oldKey }), { code: 'WRONG_KEY' })
})

t.test('with bindIds, a move that would drop the backup slot is refused', async (t) => {
  const [store, backupKey] = [memoryStore(), generateKey()]
  const key = createServiceFactory()
  const vault = createVault({ store, key, bindIds: true })
  await vault.put('acme/b', 'text')
  await rekey({ store, id: 'acme/b' }, { key: key('acme/b'), context: 'acme/b', add: backupKey })
  await t.rejects(vault.move('acme/b', 'acme/c'), { code: 'INVALID_KEY' })
})

/** A mock KMS whose "wrapped" key is the tenant's name followed by the file key. */
const createMockService = (tenant, canUnwrap) =>
  keyService({
    name: 'kms',
    wrap: (fileKey) => Buffer.concat([Buffer.from(tenant), fileKey]),
    unwrap: (wrapped) => (canUnwrap(Buffer.from(wrapped.subarray(0, 4)).toString()) ? wrapped.subarray(4) : null),
  })

for (const reusesObjects of [true, false]) {
  t.test(`a KMS that unwraps for every tenant, with reusesObjects: ${reusesObjects}`, async (t) => {
    const enabledTenants = new Set(['acme', 'zeta'])
    const services = new Map()
    const createService = (tenant) => createMockService(tenant, (owner) => enabledTenants.has(owner))
    const { vault } = await createFixture((id) =>
      reusesObjects ? services.getOrInsertComputed(getTenant(id), createService) : createService(getTenant(id)),
    )
    await vault.move('acme/a', 'zeta/a')
    enabledTenants.delete('acme')
    t.equal(await readObjectText(vault, 'zeta/a'), 'text', "it does not depend on the source tenant's master key")
    if (reusesObjects) t.equal(await countSlots(vault, 'zeta/a'), 1)
  })
}

t.test("a service that throws for another tenant's slot", async (t) => {
  const { vault } = await createFixture((id) =>
    createMockService(getTenant(id), (owner) => {
      if (owner !== getTenant(id)) throw new Error('denied')
      return true
    }),
  )
  await t.rejects(vault.move('acme/a', 'zeta/a'), { code: 'KEY_SERVICE_FAILED' }, 'no slot is dropped on an error')
  await vault.put('acme/b', 'text')
  await vault.move('acme/b', 'zeta/b')
  t.same(await listVaultIds(vault), ['acme/a', 'zeta/b'])
})

t.test('a put detects a rotation on a store that truncates "modified" to seconds', async (t) => {
  const startTime = 1_800_000_000_500
  t.capture(Date, 'now', () => startTime)
  const inner = memoryStore()
  const store = {
    ...inner,
    read: async (...args) => ({ ...(await inner.read(...args)), modified: new Date(startTime - 500) }),
  }
  const [oldKey, newKey] = [createLocalKeyService().key, generateKey()]
  const vault = createVault({ store, key: oldKey })
  const rotated = createVault({ store, key: newKey, oldKeys: oldKey })
  await vault.put('a', 'version 1')
  await t.rejects(vault.put('a', 'version 2', { beforePublish: () => rotated.rekey() }), { code: 'CHANGED' })
  t.equal(await readObjectText(createVault({ store, key: newKey }), 'a'), 'version 1')
  await t.resolves(createVault({ store, key: oldKey, oldKeys: newKey }).put('a', 'version 3'), 'one of oldKeys')
})
