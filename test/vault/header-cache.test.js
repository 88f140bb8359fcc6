import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { LRUCache } from '../../lib/lru-cache.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { HeaderCache } from '../../lib/vault/header-cache.js'
import { waitUntil } from '../support/common.js'
import { createLocalKeyService } from '../support/rekey/service.js'
import { readObjectText } from '../support/vault-suite.js'

const MINUTE = 60_000

/** Mocks `clocks` until the test ends. Returns a function that advances them by `ms`. */
function skewClocks(t, clocks = [Date, performance]) {
  let skew = 0
  for (const clock of clocks) {
    const now = clock.now.bind(clock)
    clock.now = () => now() + skew
    t.teardown(() => (clock.now = now))
  }
  return (ms) => (skew += ms)
}

async function createServiceVault(options) {
  const [store, service] = [memoryStore(), createLocalKeyService(options)]
  const vault = createVault({ store, key: service.key })
  for (const id of ['a', 'b/a']) await vault.put(id, id)
  return { store, service, vault }
}

t.test('a revoked key stops working five minutes after the last service call', async (t) => {
  const advanceClocks = skewClocks(t)
  const { store, service, vault } = await createServiceVault()
  const secondVault = createVault({ store, key: service.key })
  await readObjectText(vault, 'a')
  service.down = true
  for (let minutes = 1; minutes <= 4; minutes++) {
    advanceClocks(MINUTE)
    t.equal(await readObjectText(vault, 'a'), 'a')
  }
  t.equal(await readObjectText(secondVault, 'a'), 'a', "a header that is opened from the service's cache")
  advanceClocks(MINUTE)
  for (const testedVault of [vault, secondVault]) await t.rejects(testedVault.open('a'), { code: 'KEY_SERVICE_FAILED' })
})

t.test('time spent in system suspend counts towards the TTL', async (t) => {
  const advanceClocks = skewClocks(t, [Date])
  const { service, vault } = await createServiceVault({ cacheTime: 0 })
  for (const id of ['a', 'a']) await readObjectText(vault, id)
  t.equal(service.unwraps, 1)
  advanceClocks(5 * MINUTE)
  await readObjectText(vault, 'a')
  t.equal(service.unwraps, 2)
})

t.test('an idle entry is zeroed without being accessed', async (t) => {
  const zeroed = []
  const frames = { clone: () => ({ destroy: () => zeroed.push('header') }) }
  new HeaderCache(5).set('name', { frames, metadata: {}, modified: new Date() }, { maxAge: 10 })
  new LRUCache({ max: 5, ttl: 10, ttlAutopurge: true, dispose: (name) => zeroed.push(name) }).set(1, 'any')
  await waitUntil(() => zeroed.length === 2)
  t.same(zeroed.sort(), ['any', 'header'])
})

t.test('changing the metadata of one result does not change the cached header', async (t) => {
  const vault = createVault({ store: memoryStore(), key: generateKey() })
  for (const metadata of [{ name: 'a.txt' }, { name: 'a.txt', user: { tags: ['draft'] } }]) {
    await vault.put('a', 'text', { metadata })
    for (let readCount = 0; readCount < 3; readCount++) {
      const { file } = await vault.openRange('a', () => undefined)
      t.strictSame(file.metadata, metadata)
      file.metadata.name = 'changed'
      file.metadata.user?.tags.push('changed')
    }
  }
})

t.test('forget evicts one id or all ids', async (t) => {
  const { service, vault } = await createServiceVault()
  const tenant = createLocalKeyService()
  await vault.put('t', 't', { key: tenant.key })
  const openFile = await vault.open('a')
  await Promise.all([readObjectText(vault, 'b/a'), readObjectText(vault, 't', { key: tenant.key })])
  service.down = tenant.down = true

  vault.forget('a')
  await t.rejects(vault.open('a'), { code: 'KEY_SERVICE_FAILED' })
  t.same(
    [await readObjectText(vault, 'b/a'), String(await openFile.read())],
    ['b/a', 'a'],
    'other ids and open files remain readable',
  )
  vault.forget()
  await t.rejects(vault.open('b/a'), { code: 'KEY_SERVICE_FAILED' })
  await t.rejects(vault.open('t', { key: tenant.key }), { code: 'KEY_SERVICE_FAILED' }, "a call's own key")
  t.throws(() => vault.forget('../a'), { code: 'INVALID_ID' })
  t.doesNotThrow(() => createVault({ store: memoryStore(), key: generateKey(), cacheSize: 0 }).forget())
})

t.test('a header that is being opened during forget is not cached', async (t) => {
  const { store, service } = await createServiceVault()
  const read = (id, options) => (service.down || vault.forget(), store.read(id, options))
  const vault = createVault({ store: { ...store, read }, key: service.key })
  await vault.open('a')
  service.down = true
  await t.rejects(vault.open('a'), { code: 'KEY_SERVICE_FAILED' })
})
