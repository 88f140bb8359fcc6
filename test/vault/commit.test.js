// A write whose keys are replaced, disabled or revoked before it publishes, or at the moment that it does.

import { randomBytes } from 'node:crypto'
import { linkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { PutBatch } from '../../lib/vault/put-batch.js'
import { putFile } from '../../lib/vault/put-file.js'
import { getVaultState } from '../../lib/vault/state.js'
import { createTempDirectory } from '../support/common.js'
import { createLocalKeyService } from '../support/rekey/service.js'
import { listIds } from '../support/store-conformance/helpers.js'
import { readObjectText } from '../support/vault-suite.js'

/**
 * Wraps `store` without its `copy`. `pausable.during` runs once in the next write: before the last buffer if `at` is
 * "data", and after the source has ended if it is "publish".
 */
function createPausableStore(store, at) {
  async function runHook() {
    const { during } = pausable
    pausable.during = undefined
    await during?.()
  }
  async function* pause(source) {
    for await (const buffer of source) {
      yield buffer
      if (at === 'data') await runHook()
    }
    await runHook()
  }
  const write = Object.assign((id, source, options) => store.write(id, pause(source), options), store.write)
  const pausable = { ...store, write, copy: undefined }
  return pausable
}

/** A tenant whose key is a key service, with the objects "t/a" and "t/source". */
async function createTenant(at) {
  const inner = memoryStore()
  const store = createPausableStore(inner, at)
  const [oldService, newService] = ['old', 'new'].map((name) => createLocalKeyService({ name, cacheTime: 0 }))
  const tenant = { inner, store, oldService, newService, key: oldService.key }
  tenant.vault = createVault({ store, key: () => tenant.key, chunkSize: 512 })
  await tenant.vault.put('t/a', 'version 1')
  await tenant.vault.put('t/source', 'source')
  tenant.rotate = async () => {
    tenant.key = newService.key
    t.same((await createVault({ store: inner, key: newService.key, oldKeys: oldService.key }).rekey()).failed, [])
    oldService.down = true
  }
  tenant.erase = async (vault = tenant.vault) => {
    tenant.key = undefined
    t.same((await vault.removeAll({ prefix: 't/' })).failed, [])
  }
  return tenant
}

async function* generateSlowSource(duringUpload) {
  yield 'version '
  await duringUpload()
  yield '2'
}

t.test('a put that outlasts a rotation fails, and version 1 stays readable', async (t) => {
  const puts = {
    'a slow source': ({ vault, rotate }) => vault.put('t/a', generateSlowSource(rotate)),
    'a slow beforePublish': ({ vault, rotate }) => vault.put('t/a', 'version 2', { beforePublish: rotate }),
    'an import': ({ vault, rotate }) => {
      const path = join(createTempDirectory(t), 'a')
      writeFileSync(path, 'version 2')
      return putFile(getVaultState(vault), 't/a', path, { beforePublish: rotate })
    },
    'a batch': async ({ vault, rotate }) => {
      const batch = new PutBatch()
      await batch.put(vault, { id: 't/a', source: 'version 2', options: {} }, 'staged')
      await rotate()
      await batch.commit().catch((error) => batch.abort(error).then(() => Promise.reject(error)))
    },
    'a vault with a fixed key': ({ store, oldService, rotate }) =>
      createVault({ store, key: oldService.key }).put(
        't/a',
        generateSlowSource(() => sleep(5).then(rotate)),
      ),
  }
  for (const [name, put] of Object.entries(puts)) {
    const tenant = await createTenant()
    await t.rejects(put(tenant), { code: 'CHANGED', message: 'nothing was stored' }, name)
    t.equal(await readObjectText(tenant.vault, 't/a'), 'version 1')
  }
})

t.test('a put with a per-call key service that was disabled replaces nothing', async (t) => {
  const { vault, oldService, rotate } = await createTenant()
  const putting = vault.put('t/a', generateSlowSource(rotate), { key: oldService.key })
  await t.rejects(putting, { code: 'KEY_SERVICE_FAILED' })
  t.equal(await readObjectText(vault, 't/a'), 'version 1')
})

t.test('a slow put with a fixed secret key does not undo a rotation by another process', async (t) => {
  const [store, key, newKey] = [memoryStore(), generateKey(), generateKey()]
  const [vault, rotation] = [createVault({ store, key }), createVault({ store, key: newKey, oldKeys: key })]
  await vault.put('a', 'version 1')
  const source = generateSlowSource(() => sleep(1050).then(() => rotation.rekey()))
  await t.rejects(vault.put('a', source), { code: 'CHANGED' })
  t.equal(await readObjectText(vault, 'a', { key: newKey }), 'version 1')
})

t.test('a copy or move whose key is replaced starts again with the new one', async (t) => {
  for (const method of ['copy', 'move']) {
    const [oldKey, newKey, store] = [generateKey(), generateKey(), createPausableStore(memoryStore(), 'data')]
    let key = oldKey
    const vault = createVault({ store, key: () => key, oldKeys: oldKey })
    await vault.put('a', 'text')
    store.during = () => (key = newKey)
    await vault[method]('a', 'b')
    t.equal(await readObjectText(vault, 'b', { key: newKey }), 'text', method)
    await t.rejects(vault.open('b', { key: oldKey }), { code: 'WRONG_KEY' })
  }
})

t.test('a write that publishes just after a rotation gets the new key, without the disabled service', async (t) => {
  const writes = [
    [(vault) => vault.put('t/a', 'version 2'), 'version 2'],
    [(vault) => vault.copy('t/source', 't/a'), 'source'],
  ]
  for (const [write, expected] of writes) {
    const { vault, store, rotate } = await createTenant('publish')
    store.during = rotate
    const { etag } = await write(vault)
    t.equal(await readObjectText(vault, 't/a'), expected)
    t.match(await vault.inspect('t/a'), { etag, slots: { length: 1, 0: { name: 'new' } } })
  }
})

t.test('no write survives a revocation and removeAll', async (t) => {
  const writes = {
    'a new object': (vault) => vault.put('t/new', 'text'),
    'a replacement': (vault) => vault.put('t/a', 'text'),
    copy: (vault) => vault.copy('t/source', 't/a'),
    move: (vault) => vault.move('t/source', 't/new'),
    update: (vault) => vault.update('t/a', { metadata: { name: 'n'.repeat(1000) } }),
  }
  for (const at of ['data', 'publish']) {
    for (const [name, write] of Object.entries(writes)) {
      const { vault, inner, store, erase } = await createTenant(at)
      store.during = erase
      await t.rejects(write(vault), { code: /KEY_SERVICE_FAILED|NOT_FOUND/ }, `${name}, paused at ${at}`)
      t.same(await listIds(inner), [])
    }
  }
})

t.test('a new object is withdrawn if another process erases its tenant as it publishes', async (t) => {
  const { vault, inner, store, erase } = await createTenant('publish')
  store.during = () => erase(createVault({ store: inner }))
  await t.rejects(vault.put('t/new', 'text'), { code: 'KEY_SERVICE_FAILED' })
  t.same(await listIds(inner), [])
})

t.test('a key lookup that fails just after a replacement was published loses nothing', async (t) => {
  const tenant = await createTenant('publish')
  tenant.store.during = () => (tenant.key = undefined)
  await t.rejects(tenant.vault.put('t/a', 'version 2'), { code: 'KEY_SERVICE_FAILED', message: '"t/a" was stored' })
  tenant.key = tenant.oldService.key
  t.equal(await readObjectText(tenant.vault, 't/a'), 'version 2')
})

t.test('a key lookup that throws does not withdraw a write that replaced a concurrent one', async (t) => {
  const [inner, key] = [memoryStore(), generateKey()]
  const [store, other] = [createPausableStore(inner, 'publish'), createVault({ store: inner, key })]
  let isDown = false
  store.during = async () => {
    await other.put('a', 'version 1')
    isDown = true
  }
  const vault = createVault({ store, key: () => (isDown ? Promise.reject(new Error('down')) : key) })
  await t.rejects(vault.put('a', 'version 2'), { code: 'KEY_SERVICE_FAILED', message: '"a" was stored' })
  t.equal(await readObjectText(other, 'a'), 'version 2')
})

t.test('a put uses the options as they were at the call', async (t) => {
  const vault = createVault({ store: memoryStore(), key: generateKey() })
  const options = { metadata: { user: {} } }
  const puts = ['a', 'b'].map((id) => {
    options.metadata.user.owner = id
    return vault.put(id, 'version 1', options)
  })
  t.same(
    (await Promise.all(puts)).map(({ metadata }) => metadata.user.owner),
    ['a', 'b'],
  )

  for (const [conditions, code] of [
    [{ overwrite: false }, 'EXISTS'],
    [{ ifMatch: '"other"' }, 'CHANGED'],
  ]) {
    const writing = vault.put('a', 'version 2', conditions)
    Object.assign(conditions, { overwrite: undefined, ifMatch: undefined })
    await t.rejects(writing, { code })
  }
  t.equal(await readObjectText(vault, 'a'), 'version 1')
})

t.test('an update does not publish after a revocation', async (t) => {
  const [store, key] = [memoryStore(), generateKey()]
  const { etag } = await createVault({ store, key }).put('a', 'text')
  const keys = [key]
  const updating = createVault({ store, key: () => keys.pop() }).update('a', { metadata: { name: 'a' } })
  await t.rejects(updating, { code: 'KEY_SERVICE_FAILED' })
  t.equal((await createVault({ store, key }).inspect('a')).etag, etag)
})

t.test('a key function may return a new object for the same key service each time', async (t) => {
  let master = randomBytes(32)
  const vault = createVault({ store: memoryStore(), key: () => createLocalKeyService({ master }).key })
  await vault.put('a', 'version 1')
  await vault.copy('a', 'b')
  t.equal(await readObjectText(vault, 'b'), 'version 1')
  const source = generateSlowSource(() => (master = randomBytes(32)))
  await t.rejects(vault.put('a', source), { code: 'CHANGED' }, 'another key under the same name is a change')
})

t.test('a rotation reports the hard links that the old key still opens', async (t) => {
  const [directory, oldKeys, key] = [createTempDirectory(t), generateKey(), generateKey()]
  const store = fileStore(join(directory, 'store'))
  for (const reencrypt of [false, true]) {
    for (const id of ['linked', 'single']) await createVault({ store, key: oldKeys }).put(id, id)
    linkSync(join(directory, 'store/linked.ccr'), join(directory, `snapshot-${reencrypt}.ccr`))
    t.strictSame(await createVault({ store, key, oldKeys }).rekey({ reencrypt }), {
      rekeyed: 2,
      skipped: 0,
      failed: [],
      hardLinks: [{ id: 'linked', otherLinks: 1 }],
    })
  }
})
