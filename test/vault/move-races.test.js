import t from 'tap'
import { ChunkcryptError, createVault, generateKey } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { createTempDirectory, matchArgumentError } from '../support/common.js'
import { interceptMutations, listVaultIds, readObjectText } from '../support/vault-suite.js'

const key = generateKey()

/** Wraps `store` so that `concurrentChange` runs once, just before or after the first `method` call for `id`. */
function injectRace(store, { method, id, isAfter }, concurrentChange) {
  let isPending = true
  async function call(...args) {
    const shouldRun = isPending && args.includes(id)
    if (shouldRun) isPending = false
    if (shouldRun && !isAfter) await concurrentChange()
    const result = await store[method](...args)
    if (shouldRun && isAfter) await concurrentChange()
    return result
  }
  return { ...store, copy: undefined, [method]: Object.assign(call, store[method]) }
}

t.test('of racing moves to different ids, exactly one succeeds, and only its id remains', async (t) => {
  for (const bindIds of [undefined, false, true]) {
    for (const store of [memoryStore(), fileStore(createTempDirectory(t))]) {
      const vault = createVault({ store, key, bindIds })
      await vault.put('a', 'text')
      const results = await Promise.allSettled(['b', 'c', 'd'].map((to) => vault.move('a', to)))
      const movedIds = results.flatMap(({ value }) => value?.id ?? [])
      t.equal(movedIds.length, 1)
      t.same(await listVaultIds(vault), movedIds)
      t.equal(await readObjectText(vault, movedIds[0]), 'text')
    }
  }
})

t.test('a move that loses to another process fails, and loses nothing', async (t) => {
  const [afterCopy, beforeRemoval] = [
    { method: 'write', id: 'b', isAfter: true },
    { method: 'remove', id: 'a' },
  ]
  const cases = [
    ['it withdraws the copy that it created', afterCopy, 'c', [], 'NOT_FOUND', ['c']],
    ['it keeps a copy that replaced an object', afterCopy, 'c', ['b'], 'CHANGED', ['b', 'c']],
    ["it keeps the winner's copy at the same id", afterCopy, 'b', [], 'CHANGED', ['b']],
    ['it keeps its copy once it has sent a removal', beforeRemoval, 'c', [], 'CHANGED', ['b', 'c']],
  ]
  for (const [name, when, winnerId, existingIds, code, expectedIds] of cases) {
    const store = memoryStore()
    const vault = createVault({ store, key })
    for (const id of ['a', ...existingIds]) await vault.put(id, `first at ${id}`)
    const loser = createVault({ store: injectRace(store, when, () => vault.move('a', winnerId)), key })
    await t.rejects(loser.move('a', 'b'), { code }, name)
    t.same(await listVaultIds(vault), expectedIds)
    t.equal(await readObjectText(vault, winnerId), 'first at a')
  }
})

t.test('a removal that succeeds but reports CHANGED does not lose the copy', async (t) => {
  const store = memoryStore()
  const reportChanged = () => Promise.reject(new ChunkcryptError('CHANGED', 'The repeated request found nothing.'))
  const vault = createVault({
    store: injectRace(store, { method: 'remove', id: 'a', isAfter: true }, reportChanged),
    key,
  })
  await vault.put('a', 'text')
  await t.rejects(vault.move('a', 'b'), { code: 'CHANGED' })
  t.equal(await readObjectText(vault, 'b'), 'text')
})

t.test('a move keeps its source if the copy is gone', async (t) => {
  const store = memoryStore()
  const racingStore = injectRace(store, { method: 'write', id: 'b', isAfter: true }, () => store.remove('b'))
  const vault = createVault({ store: racingStore, key })
  await vault.put('a', 'text')
  await t.rejects(vault.move('a', 'b'), { code: /CHANGED|STORE_FAILED/ })
  t.equal(await readObjectText(vault, 'a'), 'text')
})

t.test('removeAll removes an object that is moved behind its cursor', async (t) => {
  const store = memoryStore()
  const vault = createVault({ store, key })
  await vault.put('t/z', 'text')
  const racingStore = injectRace(store, { method: 'remove', id: 't/z' }, () => vault.move('t/z', 't/a'))
  t.same((await createVault({ store: racingStore }).removeAll({ prefix: 't/' })).failed, [])
  t.same(await listVaultIds(vault), [])
})

t.test('removeAll reports a failure if an object is moved in every pass', async (t) => {
  const store = memoryStore()
  const vault = createVault({ store, key })
  await vault.put('t/a', 'text')
  const racingStore = interceptMutations(store, (method, id) => vault.move(id, `${id}a`))
  const { failed } = await createVault({ store: racingStore }).removeAll({ prefix: 't/' })
  t.match(failed[0], { error: { code: 'CHANGED', message: 'written or moved' } })
})

t.test('a move that publishes after removeAll has finished withdraws its copy', async (t) => {
  const store = memoryStore()
  const vault = createVault({ store, key })
  await vault.put('t/a', 'text')
  async function* eraseBeforePublish(source) {
    yield* source
    t.same(await vault.removeAll({ prefix: 't/' }), { removed: 1, failed: [] })
  }
  const write = Object.assign(
    (id, source, options) => store.write(id, eraseBeforePublish(source), options),
    store.write,
  )
  await t.rejects(createVault({ store: { ...store, write }, key }).move('t/a', 't/b'), { code: 'NOT_FOUND' })
  t.same(await listVaultIds(vault), [])
})

t.test('removeAll refuses a prefix that does not end in a slash', async (t) => {
  const vault = createVault({ store: memoryStore(), key })
  for (const id of ['t1/a', 't10/a']) await vault.put(id, id)
  await t.rejects(vault.removeAll({ prefix: 't1' }), matchArgumentError('"prefix" must end in "/"', RangeError))
  t.same(await listVaultIds(vault), ['t1/a', 't10/a'])
})
