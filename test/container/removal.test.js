import t from 'tap'
import { removeReplacedSource } from '../../lib/container/removal.js'
import { createVault, generateKey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'

async function setUpStore() {
  const store = memoryStore()
  const vault = createVault({ store, key: generateKey() })
  await vault.put('source', 'text')
  const { version } = await store.read('source', { length: 0 })
  const { etag } = await vault.put('copy', 'text')
  const listIds = async () => (await Array.fromAsync(store.list())).map(({ id }) => id).sort()
  return { store, vault, listIds, source: { store, id: 'source', version }, copy: { store, id: 'copy', etag } }
}

t.test('a source is removed once, and only while its copy exists', async (t) => {
  const { source, copy, listIds } = await setUpStore()
  t.equal(await removeReplacedSource(source, { ...copy, id: 'missing' }), 'replacementChanged')
  t.equal(await removeReplacedSource(source, { ...copy, etag: '"other"' }), 'replacementChanged')
  await t.rejects(removeReplacedSource({ ...source, version: undefined }, copy), TypeError)
  t.equal(await removeReplacedSource(source, copy), 'removed')
  t.equal(await removeReplacedSource(source, copy), 'sourceChanged')
  t.same(await listIds(), ['copy'])
})

t.test('a source that is its own copy is kept', async (t) => {
  const { source, vault, listIds } = await setUpStore()
  const { etag } = await vault.put('source', 'text')
  t.equal(await removeReplacedSource(source, { ...source, etag }), 'sourceChanged')
  t.same(await listIds(), ['copy', 'source'])
})

t.test('an extra is removed only if its original is absent, and it is outside the source store', async (t) => {
  const { store, listIds } = await setUpStore()
  const withLocation = (store, path) => ({ ...store, locate: path && (async () => ({ namespace: 'test', path })) })
  const removeExtra = (origin, fields) =>
    removeReplacedSource(
      { store: withLocation(store, '/data/'), id: 'copy' },
      { store: origin, id: 'copy', isDeleted: true, ...fields },
    )
  t.equal(await removeExtra(withLocation(store, '/other/')), 'replacementChanged')
  await t.rejects(removeExtra(withLocation(memoryStore(), '/data/old/')), { code: 'SAME_FILE' })
  await t.rejects(removeExtra(withLocation(memoryStore()), { isDisjoint: async () => false }), { code: 'UNSUPPORTED' })
  t.same(await listIds(), ['copy', 'source'])
  t.equal(await removeExtra(withLocation(memoryStore(), '/other/')), 'removed')
  t.same(await listIds(), ['source'])
})
