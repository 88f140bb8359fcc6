import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { MiB, createSeededBytes, assertSameBytes, createTempDirectory, readObject } from '../support/common.js'
import { collectIds, listIds, readBytes } from '../support/store-conformance/helpers.js'
import { wrapWithMirror, wrapWithPrefix, createMinimalStore } from '../support/stores/minimal-store.js'

const key = generateKey()
const bytes = createSeededBytes(3 * MiB)

const STORES = {
  'a store with only the required methods': () => createMinimalStore(),
  'a wrapper that adds a prefix': (t) => wrapWithPrefix(fileStore(createTempDirectory(t)), 'tenant/'),
  'a wrapper that overrides only write': (t) => wrapWithMirror(fileStore(createTempDirectory(t)), {}),
}

for (const [name, open] of Object.entries(STORES)) {
  t.test(`${name} supports put, remove and rekey, and gets pagination and copy from the vault`, async (t) => {
    const store = open(t)
    const vault = createVault({ store, key })
    for (const id of ['b', 'd', 'a']) await vault.put(id, id === 'a' ? bytes : id)
    await vault.copy('a', 'c')
    await vault.remove('d')
    t.same(await collectIds(vault.list({ after: 'a', limit: 1 })), ['b'])
    const keys = Array.from({ length: 12 }, () => generateKey())
    t.match(await createVault({ store, key: keys, oldKeys: key }).rekey(), { rekeyed: 3 })
    assertSameBytes(t, await readObject(createVault({ store, key: keys }), 'c'), bytes)
  })

  t.test(`${name} rejects the conditions that it would ignore`, async (t) => {
    const store = open(t)
    const vault = createVault({ store, key })
    const { etag } = await vault.put('a', 'first')
    await vault.put('b', 'second')
    const unsupported = { code: 'UNSUPPORTED', message: /"supports"/ }
    await t.rejects(vault.put('a', 'x', { overwrite: false }), unsupported)
    await t.rejects(vault.put('new', 'x', { overwrite: false }), unsupported)
    await t.rejects(vault.put('a', 'x', { ifMatch: etag }), unsupported)
    await t.rejects(vault.copy('b', 'a', { overwrite: false }), unsupported)
    if (!store.remove.supports) {
      await t.rejects(vault.move('b', 'a'), unsupported)
      await t.rejects(vault.remove('a', { ifMatch: etag }), unsupported)
    }
    t.same(await listIds(store), ['a', 'b'])
    t.equal(String(await readObject(vault, 'a')), 'first')
  })
}

t.test("an inherited copy does not bypass a wrapper's overrides", async (t) => {
  const inner = memoryStore()
  await createVault({ store: inner, key }).put('a', "another tenant's")
  const tenant = createVault({ store: wrapWithPrefix(inner, 'tenant/'), key })
  await tenant.put('a', 'mine')
  await tenant.copy('a', 'b')
  t.same(await listIds(inner), ['a', 'tenant/a', 'tenant/b'])
  t.equal(String(await readObject(tenant, 'b')), 'mine')

  const mirror = {}
  const store = wrapWithMirror(fileStore(createTempDirectory(t)), mirror)
  await createVault({ store, key }).put('a', bytes)
  await createVault({ store, key }).copy('a', 'b')
  for (const id of 'ab')
    assertSameBytes(t, Buffer.concat(mirror[id]), await readBytes(store, id), `the mirror has ${id}`)
})

t.test('a wrapper that forwards the options can declare them in supports', async (t) => {
  const inner = memoryStore()
  const write = (id, source, options) => inner.write(id, source, options)
  const vault = createVault({
    store: { ...inner, write: Object.assign(write, { supports: inner.write.supports }) },
    key,
  })
  await vault.put('a', 'x', { overwrite: false })
  await t.rejects(vault.put('a', 'x', { overwrite: false }), { code: 'EXISTS' })
})
