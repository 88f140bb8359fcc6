import { setImmediate as nextTurn } from 'node:timers/promises'
import { createVault, generateKey } from '../../lib/index.js'
import { STAGING } from '../../lib/stores/id.js'
import { createStagingVault } from '../../lib/vault/vault.js'
import { flipBit, createSeededBytes, assertSameBytes, readObject } from './common.js'
import { readObjectKeyIds } from './rekey/rotation.js'
import { createSegmentedSource, readBytes } from './store-conformance/helpers.js'

const [key, newKey] = [generateKey(), generateKey()]
const DATA = createSeededBytes(300_000)

export const listVaultEntries = (vault, options) => Array.fromAsync(vault.list(options))

export const listVaultIds = async (vault, options) => (await listVaultEntries(vault, options)).map(({ id }) => id)

export const readObjectText = async (vault, id, options) => String(await readObject(vault, id, options))

/** Wraps `store`, keeping its capabilities, so that `before` is awaited before each mutating call. */
export function interceptMutations(store, before) {
  const spy = { ...store }
  for (const method of ['write', 'remove', 'copy', 'replaceHeader'].filter((name) => store[name])) {
    const call = async (...args) => (await before(method, ...args), store[method](...args))
    spy[method] = Object.assign(call, store[method])
  }
  if (spy.copy) spy.copy.shortcutFor = [spy.read, spy.write]
  return spy
}

/** Wraps `store` so that `concurrentChange` runs once, just before the first call of one of `methods`. */
function injectRace(store, methods, concurrentChange) {
  let pending = true
  return interceptMutations(
    store,
    (method, id) =>
      pending && methods.includes(method) && !id.startsWith(STAGING) && ((pending = false), concurrentChange()),
  )
}

/** Tests a vault's races and migrations on any writable store. `open(t)` returns an empty `store`. */
export function testVaultOperations(t, { open }) {
  t.test('update writes only the header while it fits, and other vaults read the change', async (t) => {
    const { store } = await open(t)
    const calls = []
    const vault = createVault({ store: interceptMutations(store, (method) => calls.push(method)), key, bindIds: true })
    const other = createVault({ store, key, bindIds: true })
    let last = await other.put('a', DATA, { metadata: { name: 'one', type: 'text/plain' } })
    for (const name of ['two', 'one', 'x'.repeat(3000)]) {
      const reader = await other.open('a')
      const updated = await vault.update('a', { metadata: { name }, ifMatch: last.etag })
      t.match(updated, { id: 'a', size: DATA.length, metadata: { name, type: 'text/plain' } })
      const file = await other.open('a')
      t.same([file.metadata, file.etag], [updated.metadata, updated.etag], 'a cached header is not served')
      assertSameBytes(t, await reader.read(), DATA, 'an open reader continues')
      await t.rejects(vault.update('a', { metadata: {}, ifMatch: last.etag }), { code: 'CHANGED' })
      await t.rejects(other.put('a', 'stale', { ifMatch: last.etag }), { code: 'CHANGED' })
      last = updated
    }
    t.same(calls, ['replaceHeader', 'replaceHeader', 'write'])
    await createVault({ store, key: newKey, oldKeys: key, bindIds: true }).rekey()
    t.equal((await vault.inspect('a')).etag, last.etag, 'a rekey keeps the new ETag')
  })

  t.test('concurrent updates lose no field, and none reverts an upload', async (t) => {
    const { store } = await open(t)
    const vault = createVault({ store, key })
    await vault.put('a', 'old')
    const fields = { name: 'n', type: 't', mode: 1, user: { a: 1 } }
    await Promise.all(Object.entries(fields).map(([name, value]) => vault.update('a', { metadata: { [name]: value } })))
    t.same((await vault.open('a')).metadata, fields)

    const upload = () => injectRace(store, ['replaceHeader'], () => vault.put('a', 'newer'))
    await createVault({ store: upload(), key }).update('a', { metadata: { name: 'm' } })
    t.same([await readObjectText(vault, 'a'), (await vault.open('a')).metadata], ['newer', { name: 'm' }])
    const { etag } = await vault.inspect('a')
    await t.rejects(createVault({ store: upload(), key }).update('a', { metadata: {}, ifMatch: etag }), {
      code: 'CHANGED',
    })
  })

  for (const bindIds of [false, true]) {
    t.test(`copy and move, ${bindIds ? 'with' : 'without'} bindIds`, async (t) => {
      const { store } = await open(t)
      const calls = []
      const vault = createVault({ store: interceptMutations(store, (method) => calls.push(method)), key, bindIds })
      const metadata = { name: 'é', user: { n: 1 } }
      await vault.put('a', DATA, { metadata })
      await vault.put('taken', 'other')
      calls.length = 0
      const copied = await vault.copy('a', 'b/é +%')
      t.same(copied, { id: 'b/é +%', size: DATA.length, metadata, etag: (await vault.open('b/é +%')).etag })
      t.same(calls, [bindIds ? 'write' : 'copy'], "the store's own copy, where the context allows")
      for (const method of ['copy', 'move']) {
        for (const to of ['taken', 'a'])
          await t.rejects(vault[method]('a', to, { overwrite: false }), { code: 'EXISTS' })
        await t.rejects(vault[method]('none', 'taken'), { code: 'NOT_FOUND' })
        t.match(await vault[method]('a', 'a'), { id: 'a', metadata }, 'onto itself, nothing happens')
      }
      t.equal(await readObjectText(vault, 'taken'), 'other')
      t.match(await vault.move('a', 'taken'), { id: 'taken', size: DATA.length, metadata })
      t.same(await listVaultIds(vault), ['b/é +%', 'taken'])
      for (const id of ['b/é +%', 'taken']) assertSameBytes(t, await readObject(vault, id), DATA, id)
    })

    t.test(`a move ${bindIds ? 'with' : 'without'} bindIds loses nothing to a race or a failure`, async (t) => {
      const { store } = await open(t)
      const vault = createVault({ store, key, bindIds })
      const readContents = async () =>
        Promise.all((await listVaultIds(vault)).map(async (id) => `${id}=${await readObjectText(vault, id)}`))
      async function move(methods, concurrentChange, options) {
        await Promise.all([vault.put('a', 'old'), vault.remove('b')])
        const mover = createVault({ store: injectRace(store, methods, concurrentChange), key, bindIds })
        const { code } = await mover.move('a', 'b', options).catch((error) => error)
        return [code, ...(await readContents())]
      }
      const upload = (id) => () => vault.put(id, 'new')
      const rotation = createVault({ store, key: [key, newKey], bindIds })
      const crash = () => Promise.reject(Object.assign(new Error('killed'), { code: 'KILLED' }))
      t.same(await move(['copy', 'write'], upload('a')), [undefined, 'b=new'], 'an upload before the copy is moved')
      t.same(
        await move(['remove'], upload('a')),
        ['CHANGED', 'a=new', 'b=old'],
        'an upload after the copy is preserved',
      )
      t.same(await move(['copy', 'write'], upload('b'), { overwrite: false }), ['EXISTS', 'a=old', 'b=new'])
      t.same(await move(['remove'], () => rotation.rekey()), [undefined, 'b=old'], 'a rekey is no change')
      t.same(await move(['remove'], () => vault.remove('a')), ['CHANGED', 'b=old'], 'another call removed it')
      t.same(await move(['remove'], () => vault.move('b', 'a')), ['CHANGED', 'a=old'], 'a move back')
      t.same(await move(['remove'], crash), ['KILLED', 'a=old', 'b=old'])
      await vault.move('a', 'b')
      t.same(await readContents(), ['b=old'], 'and it can be run again')
    })
  }

  t.test('pages skip staged uploads, and continue past an invalid object', async (t) => {
    const { store } = await open(t)
    const vault = createVault({ store, key, bindIds: true })
    const ids = ['.a', '.staged', '.t', 'a', 'a-1', 'a/b', 'junk', 'tenant', 'é']
    for (const id of ids) await vault.put(id, id, { metadata: { name: id }, ...(id === 'tenant' && { key: newKey }) })
    await store.write('junk', createSegmentedSource(createSeededBytes(100)))
    const staging = createStagingVault(vault)
    for (const id of ['a', 'u/1', 'u/2']) await staging.put(id, 'staged')
    t.same(await listVaultIds(vault), ids)
    t.same(await listVaultIds(vault, { prefix: '.staged' }), ['.staged'])
    t.same(await listVaultIds(staging, { prefix: 'u/', after: 'u/1', limit: 5 }), ['u/2'])
    t.same([await readObjectText(vault, 'a'), await readObjectText(staging, 'a')], ['a', 'staged'])
    for (const limit of [1, 2, 4]) {
      for (let index = 0; index <= ids.length; index += limit) {
        t.same(await listVaultIds(vault, { after: ids[index - 1], limit }), ids.slice(index, index + limit))
      }
    }
    const page = await listVaultEntries(vault, { after: 'a/b', limit: 3, details: true })
    t.match(page, [{ error: { code: 'NOT_A_CONTAINER' } }, { error: { code: 'WRONG_KEY' } }, { id: 'é' }])
    t.same(page[2].file, { size: 2, metadata: { name: 'é' }, etag: (await vault.inspect('é')).etag })

    const rotating = createVault({ store, key: newKey, oldKeys: key, bindIds: true })
    t.match(await rotating.rekey(), { rekeyed: 7, skipped: 1, failed: [{ id: 'junk' }] })
    t.equal(await readObjectText(staging, 'u/1', { key: newKey }), 'staged', 'a rotation covers them')
  })

  t.test('after reencrypt, a saved copy of the old header decrypts nothing', async (t) => {
    const { store } = await open(t)
    const before = createVault({ store, key })
    for (const id of ['a', 'b']) await before.put(id, DATA, { metadata: { name: id } })
    const { headerSize } = await before.inspect('a')
    const oldHeader = await readBytes(store, 'a', { length: headerSize })
    const vault = createVault({ store, key: newKey, oldKeys: key })
    t.same(await vault.rekey({ ids: ['a'], reencrypt: true }), { rekeyed: 1, skipped: 0, failed: [] })
    t.same(
      [await readObjectKeyIds(vault, 'a'), await readObjectKeyIds(vault, 'b')],
      [[await newKey.id()], [await key.id()]],
    )
    assertSameBytes(t, await readObject(vault, 'a'), DATA)
    t.same((await vault.open('a')).metadata, { name: 'a' })
    await store.write(
      'grafted',
      createSegmentedSource(Buffer.concat([oldHeader, await readBytes(store, 'a', { offset: headerSize })])),
    )
    await t.rejects(readObject(createVault({ store, key, bindIds: false }), 'grafted'), { code: /DAMAGED/ })

    const damaged = flipBit(await readBytes(store, 'b'), 200_000)
    await store.write('b', createSegmentedSource(damaged))
    t.match(await vault.rekey({ ids: ['b'], reencrypt: true }), { failed: [{ error: { code: 'CHUNK_DAMAGED' } }] })
    assertSameBytes(t, await readBytes(store, 'b'), damaged, 'a damaged object is left as it is')
  })

  t.test('bindIds is turned on while the vault is served', async (t) => {
    const { store } = await open(t)
    const [unbound, bound] = [false, true].map((bindIds) => createVault({ store, key, bindIds }))
    const [first, second] = [false, true].map((bindIds) => createVault({ store, key, bindIds, rebinding: true }))
    await unbound.put('a', DATA, { metadata: { name: 'a' } })
    await first.put('b', 'by the first')
    await second.put('c', 'by the second')
    t.same([await readObjectText(unbound, 'b'), await readObjectText(second, 'b')], ['by the first', 'by the first'])
    t.equal(await readObjectText(first, 'c'), 'by the second')
    await second.update('b', { metadata: { name: 'b' } })
    await second.copy('b', 'd')
    await t.rejects(bound.open('a'), { code: 'WRONG_CONTEXT' })

    let running = true
    const traffic = (async () => {
      for (; running; await nextTurn()) await second.open('a').then((file) => file.close())
    })()
    const [report] = await Promise.all([second.rekey().finally(() => (running = false)), traffic])
    t.same(report, { rekeyed: 2, skipped: 2, failed: [] })
    t.same(await second.rekey(), { rekeyed: 0, skipped: 4, failed: [] })
    assertSameBytes(t, await readObject(bound, 'a'), DATA)
    t.same([await readObjectText(bound, 'd'), (await bound.open('b')).metadata], ['by the first', { name: 'b' }])
    await store.write('b', createSegmentedSource(await readBytes(store, 'c')))
    for (const vault of [bound, second]) await t.rejects(vault.open('b'), { code: 'WRONG_CONTEXT' }, 'a swap')
  })
}
