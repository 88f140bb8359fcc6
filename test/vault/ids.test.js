// The `id` field of the sealed metadata, and the three states of `bindIds`.

import { cpSync, readFileSync, renameSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { createVault, decrypt, generateKey, generateKeyPair, open } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { verifyTree } from '../../lib/tree/index.js'
import { assertSameBytes, createSeededBytes, createTempDirectory, matchArgumentError } from '../support/common.js'
import { createSegmentedSource, readBytes } from '../support/store-conformance/helpers.js'
import { listVaultEntries, listVaultIds, readObjectText } from '../support/vault-suite.js'

const [key, newKey] = [generateKey(), generateKey()]

/** Returns the error code of opening a copy of the stored bytes of `id` under another id. */
async function openUnderOtherId(store, id, options) {
  const otherStore = memoryStore()
  await otherStore.write('other', createSegmentedSource(await readBytes(store, id)))
  const verifying = createVault({ store: otherStore, key, ...options }).verify('other')
  return verifying.then(
    () => 'opens',
    (error) => error.code,
  )
}

t.test('two swapped files are WRONG_CONTEXT for every method, even with cached headers', async (t) => {
  const directory = createTempDirectory(t)
  const store = fileStore(directory)
  const vault = createVault({ store, key })
  for (const id of ['alice', 'carol']) await vault.put(id, id)
  for (const id of ['alice', 'carol']) t.equal(await readObjectText(vault, id), id)
  const rename = (from, to) => renameSync(join(directory, `${from}.ccr`), join(directory, `${to}.ccr`))
  rename('alice', 'temporary')
  rename('carol', 'alice')
  rename('temporary', 'carol')

  const calls = {
    openRange: () => vault.openRange('alice', () => ({ start: 0, end: 1 })),
    open: () => vault.open('carol'),
    'open with a per-call key': () => vault.open('alice', { key }),
    verify: () => vault.verify('alice'),
    inspect: () => vault.inspect('alice', { key }),
    update: () => vault.update('alice', { metadata: { name: 'a' } }),
    copy: () => vault.copy('alice', 'copy'),
    'copy onto itself': () => vault.copy('alice', 'alice'),
    move: () => vault.move('alice', 'moved'),
    list: async () => Promise.reject((await listVaultEntries(vault, { details: true }))[0].error),
    rekey: async () => Promise.reject((await vault.rekey()).failed[0].error),
    rebinding: async () =>
      Promise.reject((await createVault({ store, key, bindIds: true, rebinding: true }).rekey()).failed[0].error),
  }
  for (const [name, call] of Object.entries(calls)) await t.rejects(call(), { code: 'WRONG_CONTEXT' }, name)
  t.notMatch(await vault.open('alice').catch((error) => error.message), 'carol', 'the message omits the recorded id')
  t.same(await listVaultIds(vault), ['alice', 'carol'])
})

t.test('bindIds selects what is written and what is checked', async (t) => {
  const store = memoryStore()
  await createVault({ store, key }).put('default', 'text')
  await createVault({ store, key, bindIds: false }).put('false', 'text')
  await createVault({ store, key, bindIds: true }).put('true', 'text')
  t.equal(await openUnderOtherId(store, 'default'), 'WRONG_CONTEXT')
  t.equal(await openUnderOtherId(store, 'default', { bindIds: false }), 'opens')
  t.equal(await openUnderOtherId(store, 'false'), 'opens')
  t.equal(await openUnderOtherId(store, 'true', { bindIds: true }), 'WRONG_CONTEXT')
  await t.rejects(createVault({ store, key, bindIds: true }).open('default'), { code: 'WRONG_CONTEXT' })
  t.throws(() => createVault({ store, key, bindIds: 'false' }), matchArgumentError('"bindIds"'))
})

t.test('the field is not shown in the metadata, and cannot be set through it', async (t) => {
  const vault = createVault({ store: memoryStore(), key })
  const metadata = { name: 'a.txt' }
  const files = [await vault.put('a', 'text', { metadata }), await vault.copy('a', 'b'), await vault.open('b')]
  for (const file of files) t.strictSame(file.metadata, metadata)
  await t.rejects(vault.put('a', 'text', { metadata: { id: 'b' } }), matchArgumentError('no field "id"'))
  await t.rejects(vault.update('a', { metadata: { id: null } }), matchArgumentError('no field "id"'))
})

t.test('decrypt, open and the tree functions read the file alone', async (t) => {
  const directory = createTempDirectory(t)
  await createVault({ store: fileStore(directory), key }).put('a', 'text')
  const path = join(directory, 'renamed.ccr')
  renameSync(join(directory, 'a.ccr'), path)
  t.equal(String(await decrypt(readFileSync(path), { key })), 'text')
  const file = await open(path, { key })
  t.strictSame(file.metadata, {})
  await file.close()
  t.match(await verifyTree(directory, { key }), { verified: 1, failed: { length: 0 } })
})

t.test('copy and move keep the frames and the ETag, also if the id outgrows the header', async (t) => {
  for (const store of [memoryStore(), fileStore(createTempDirectory(t))]) {
    const vault = createVault({ store, key })
    const readFrames = async (id) => readBytes(store, id, { offset: (await vault.inspect(id)).headerSize })
    const { etag } = await vault.put('a', createSeededBytes(200_000))
    const frames = await readFrames('a')
    const longId = Array(3).fill('x'.repeat(240)).join('/')
    for (const [method, from, to] of [
      ['copy', 'a', 'b'],
      ['move', 'b', longId],
    ]) {
      t.same([(await vault[method](from, to)).etag, (await vault.open(to)).etag], [etag, etag])
      assertSameBytes(t, await readFrames(to), frames)
      t.equal(await openUnderOtherId(store, to), 'WRONG_CONTEXT')
    }
  }
})

t.test('an update and a rekey keep the field, whatever their bindIds', async (t) => {
  for (const bindIds of [undefined, false]) {
    const store = memoryStore()
    await createVault({ store, key: newKey }).put('a', 'text')
    const vault = createVault({ store, key, oldKeys: newKey, bindIds })
    const { etag } = await vault.update('a', { metadata: { name: 'a' } })
    await vault.rekey()
    t.equal((await vault.inspect('a')).etag, etag)
    await vault.rekey({ reencrypt: true })
    t.equal(await openUnderOtherId(store, 'a'), 'WRONG_CONTEXT')
  }
})

t.test('the frozen objects open, and a rekey adds the field to the one that lacks it', async (t) => {
  const directory = createTempDirectory(t)
  cpSync(new URL('../fixtures/ids/', import.meta.url), directory, { recursive: true })
  const [store, key] = [fileStore(join(directory, 'store')), readFileSync(join(directory, 'key'), 'utf8').trim()]
  const vault = createVault({ store, key })
  t.same(
    [await readObjectText(vault, 'users/alice'), await readObjectText(vault, 'unrecorded')],
    ['recorded', 'unrecorded'],
  )
  t.equal(await openUnderOtherId(store, 'users/alice', { key }), 'WRONG_CONTEXT')
  t.equal(await openUnderOtherId(store, 'unrecorded', { key }), 'opens')

  const { etag } = await vault.inspect('unrecorded')
  t.same(await vault.rekey(), { rekeyed: 1, skipped: 1, failed: [] })
  t.equal((await vault.open('unrecorded')).etag, etag)
  t.equal(await openUnderOtherId(store, 'unrecorded', { key }), 'WRONG_CONTEXT')
  t.same(await vault.rekey(), { rekeyed: 0, skipped: 2, failed: [] })
})

t.test('a field that cannot be added does not fail a rotation', async (t) => {
  const store = memoryStore()
  const { publicKey } = await generateKeyPair()
  const writer = createVault({ store, key, bindIds: false })
  await writer.put('public', 'text', { key: publicKey })
  t.same(await createVault({ store, key: publicKey }).rekey(), { rekeyed: 0, skipped: 1, failed: [] })
  await writer.remove('public')
  await writer.put('full', 'text', { metadata: { name: 'n'.repeat(65_490) } })
  await writer.put('bound', 'text', { key: newKey, context: 'context' })
  t.same(await createVault({ store, key: newKey, oldKeys: key }).rekey(), { rekeyed: 1, skipped: 1, failed: [] })
})

t.test('an object without an id can be moved although its metadata has no room for one', async (t) => {
  const options = { store: memoryStore(), key: generateKey() }
  const metadata = { name: 'n'.repeat(65_495) }
  await createVault({ ...options, bindIds: false }).put('a', 'text', { metadata })
  const vault = createVault(options)
  await vault.move('a', 'b')
  t.same(await vault.verify('b'), { size: 4, metadata })
})

t.test('a copy onto itself without bindIds, and then a rekey, record the ids of a new root', async (t) => {
  const directory = createTempDirectory(t)
  await createVault({ store: fileStore(directory), key }).put('films/a', 'Hello')
  const store = fileStore(join(directory, 'films'))
  const vault = createVault({ store, key })
  await t.rejects(vault.verify('a'), { code: 'WRONG_CONTEXT' })

  await createVault({ store, key, bindIds: false }).copy('a', 'a')
  await vault.rekey()
  t.equal(String(await vault.get('a')), 'Hello')
  t.equal(await openUnderOtherId(store, 'a'), 'WRONG_CONTEXT')
})

t.test('a rekey under another root records no id if any object shows that the root is wrong', async (t) => {
  for (const [root, failedId] of [
    ['', 'app/films/z'],
    ['app/films', 'z'],
  ]) {
    const directory = createTempDirectory(t)
    const store = fileStore(join(directory, 'app'))
    await createVault({ store, key, bindIds: false }).put('films/a', 'old')
    await createVault({ store, key }).put('films/z', 'new')

    const options = { key: newKey, oldKeys: key }
    const report = await createVault({ store: fileStore(join(directory, root)), ...options }).rekey({ concurrency: 1 })
    t.match(report, { rekeyed: 1, failed: { length: 1, 0: { id: failedId, error: { code: 'WRONG_CONTEXT' } } } })
    t.equal(await readObjectText(createVault({ store, key: newKey }), 'films/a'), 'old', 'its key is rotated')

    t.same(await createVault({ store, ...options }).rekey(), { rekeyed: 2, skipped: 0, failed: [] })
    t.equal(await openUnderOtherId(store, 'films/a', options), 'WRONG_CONTEXT')
  }
})

t.test('the ids that a rekey recorded under another root can be replaced', async (t) => {
  const directory = createTempDirectory(t)
  const store = fileStore(join(directory, 'app'))
  const [vault, uncheckedVault] = [createVault({ store, key }), createVault({ store, key, bindIds: false })]
  await uncheckedVault.put('a', 'Hello')
  await createVault({ store: fileStore(directory), key }).rekey()
  await t.rejects(vault.verify('a'), { code: 'WRONG_CONTEXT' })

  await uncheckedVault.copy('a', 'a')
  await vault.rekey()
  t.equal(await readObjectText(vault, 'a'), 'Hello')
})
