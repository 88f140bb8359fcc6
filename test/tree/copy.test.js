import fs from 'node:fs'
import { join } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { copyTree } from '../../lib/tree/index.js'
import { createStagingVault } from '../../lib/vault/vault.js'
import { snapshotTree } from '../support/backups.js'
import { createSeededBytes, assertSameBytes, createTempDirectory, flipBit } from '../support/common.js'
import { readBytes } from '../support/store-conformance/helpers.js'

const [key, newKey] = [generateKey(), generateKey()]
const FILES = { 'acme/a': createSeededBytes(300_000), 'acme/empty': Buffer.alloc(0), 'other/b': createSeededBytes(10) }
const createReport = (copied, upToDate, removed = 0) => ({ copied, upToDate, removed, failed: [] })

async function createPopulatedVault(store) {
  const vault = createVault({ store, key, bindIds: true })
  for (const [id, bytes] of Object.entries(FILES)) await vault.put(id, bytes)
  return vault
}

async function readEtags(store) {
  const [vault, etags] = [createVault({ store }), {}]
  for await (const { id } of vault.list({ after: '' })) etags[id] = (await vault.inspect(id)).etag
  return etags
}

async function writeRaw(store, id, bytes) {
  await store.write(
    id,
    (async function* () {
      yield bytes
    })(),
  )
}

/** Wraps a store to expose only the four required methods, without optional capabilities. */
const createMinimalStore = ({ read, write, remove, list }) => ({
  read,
  write: async (id, source) => void (await write(id, source)),
  remove: (id) => remove(id),
  list: ({ prefix }) => list({ prefix }),
})

for (const [kinds, createStores] of [
  ['file to memory', (t) => [fileStore(createTempDirectory(t)), memoryStore()]],
  ['memory to file', (t) => [memoryStore(), fileStore(createTempDirectory(t))]],
  ['two plain stores', () => [createMinimalStore(memoryStore()), createMinimalStore(memoryStore())]],
]) {
  t.test(`copyTree preserves ETags, and a second run copies only what differs (${kinds})`, async (t) => {
    const [from, to] = createStores(t)
    const vault = await createPopulatedVault(from)
    t.strictSame(await copyTree(from, to), createReport(3, 0))
    t.same(await readEtags(to), await readEtags(from))
    t.strictSame(await copyTree(from, to), createReport(0, 3))

    await vault.put('other/b', createSeededBytes(10).reverse())
    await vault.remove('acme/empty')
    t.strictSame(await copyTree(from, to), createReport(1, 1))
    t.strictSame(await copyTree(from, to, { removeExtra: true }), createReport(0, 2, 1))
    t.same(await readEtags(to), await readEtags(from))
    assertSameBytes(
      t,
      await (await createVault({ store: to, key, bindIds: true }).open('acme/a')).read(),
      FILES['acme/a'],
    )
  })
}

t.test('a rekeyed object with an unchanged ETag is copied by replacing only its header', async (t) => {
  const [from, to] = [memoryStore(), memoryStore()]
  await createPopulatedVault(from)
  await copyTree(from, to)
  await createVault({ store: from, key: newKey, oldKeys: key, bindIds: true }).rekey()
  t.strictSame(await copyTree(from, { ...to, write: () => t.fail('written whole') }), createReport(3, 0))
  t.match(await createVault({ store: to, key: newKey, bindIds: true }).verify('acme/a'), { size: 300_000 })
})

t.test('prefix limits both copying and removal, and staged uploads are copied only without it', async (t) => {
  const [from, to] = [memoryStore(), memoryStore()]
  await createStagingVault(await createPopulatedVault(from)).put('upload', 'part')
  const copy = createVault({ store: to, key })
  for (const id of ['acme/extra', 'third/c']) await copy.put(id, '')
  t.strictSame(await copyTree(from, to, { prefix: 'acme/', removeExtra: true }), createReport(2, 0, 1))
  t.same(Object.keys(await readEtags(to)), ['acme/a', 'acme/empty', 'third/c'])
  await t.rejects(createStagingVault(copy).open('upload'), { code: 'NOT_FOUND' })
  t.strictSame(await copyTree(from, to), createReport(1, 2))
  t.equal(String(await (await createStagingVault(copy).open('upload')).read()), 'part')
})

t.test('a damaged copy is repaired, and a damaged original is not copied and prevents removal', async (t) => {
  const [from, to] = [memoryStore(), memoryStore()]
  const vault = await createPopulatedVault(from)
  await copyTree(from, to)
  await writeRaw(to, 'acme/a', Buffer.from('invalid'))
  await writeRaw(from, 'other/b', Buffer.from('invalid'))
  await vault.remove('acme/empty')
  const failed = [{ id: 'other/b', error: { code: 'NOT_A_CONTAINER' } }]
  t.match(await copyTree(from, to, { removeExtra: true }), { copied: 1, removed: 0, failed })
  for (const id in FILES) t.ok(await createVault({ store: to, key, bindIds: true }).verify(id), id)
})

t.test('an object that is replaced during the copy is copied completely, in its new version', async (t) => {
  const [from, to] = [memoryStore(), memoryStore()]
  const vault = await createPopulatedVault(from)
  let replaced
  async function read(id, options) {
    if (options.version) await (replaced ??= vault.put(id, 'newer'))
    return from.read(id, options)
  }
  t.strictSame(await copyTree({ ...from, read }, to, { prefix: 'other/' }), createReport(1, 0))
  t.equal((await readEtags(to))['other/b'], (await replaced).etag)
})

for (const [kind, wrapStore] of [
  ['stores', (store) => store],
  ['stores without locate', createMinimalStore],
]) {
  t.test(`overlapping ${kind} are rejected before any change`, async (t) => {
    const directory = createTempDirectory(t)
    const [outer, inner] = [directory, join(directory, 'old')].map((path) => wrapStore(fileStore(path)))
    await createPopulatedVault(fileStore(join(directory, 'old')))
    const before = snapshotTree(directory)
    await t.rejects(copyTree(inner, outer, { removeExtra: true }), { code: 'SAME_FILE' })
    await t.rejects(copyTree(outer, inner, { removeExtra: true }), { code: 'SAME_FILE' })
    t.same(snapshotTree(directory), before)
  })
}

t.test("removeExtra rejects a prefix that does not end in a slash, including the store's own", async (t) => {
  const [from, to] = [memoryStore(), memoryStore()]
  await createPopulatedVault(from)
  await createVault({ store: to, key }).put('acme-corp/a', '')
  await t.rejects(copyTree(from, to, { prefix: 'acme', removeExtra: true }), /must end in "\/"/)
  const prefixed = { ...to, locate: async () => ({ namespace: 'bucket', path: 'acme' }) }
  await t.rejects(copyTree(from, prefixed, { removeExtra: true }), /must end in "\/"/)
  const ignoringPrefix = { ...to, list: () => to.list() }
  t.strictSame(await copyTree(from, ignoringPrefix, { prefix: 'acme/', removeExtra: true }), createReport(2, 0))
})

for (const removeExtra of [false, true]) {
  t.test(`an object that is moved behind the listing cursor is copied (removeExtra: ${removeExtra})`, async (t) => {
    const [from, to] = [memoryStore(), memoryStore()]
    const vault = await createPopulatedVault(from)
    if (removeExtra) await copyTree(from, to)
    let moving
    async function* list(options) {
      yield* from.list({ ...options, prefix: 'acme/' })
      await (moving ??= vault.move('other/b', 'acme/b'))
      yield* from.list({ ...options, prefix: 'other/' })
    }
    async function remove(id) {
      t.ok((await readEtags(to))['acme/b'], 'the new id is copied before the old one is removed')
      return to.remove(id)
    }
    t.strictSame((await copyTree({ ...from, list }, { ...to, remove }, { removeExtra })).failed, [])
    t.same(await readEtags(to), await readEtags(from))
  })
}

t.test('a source that changes in every pass is reported', async (t) => {
  const [from, to] = [memoryStore(), memoryStore()]
  const vault = await createPopulatedVault(from)
  async function* list(options) {
    await vault.put('busy', '')
    yield* from.list(options)
  }
  t.match((await copyTree({ ...from, list }, to)).failed, [{ id: 'busy', error: { code: 'CHANGED' } }])
})

t.test('a misnamed container fails, and prevents removal', async (t) => {
  const [directory, to] = [createTempDirectory(t), memoryStore()]
  await createPopulatedVault(fileStore(directory))
  await copyTree(directory, to)
  fs.renameSync(join(directory, 'other/b.ccr'), join(directory, 'other/b.enc'))
  fs.writeFileSync(join(directory, 'notes.txt'), 'not a container')
  for (const source of [directory, fileStore(directory)]) {
    const failed = Object.assign([{ id: 'other/b.enc', error: { code: 'INVALID_ID' } }], { length: 1 })
    t.match(await copyTree(source, to, { removeExtra: true }), { upToDate: 2, removed: 0, failed })
  }
})

t.test('damage inside the frames is never up to date, and never overwrites an intact copy', async (t) => {
  const [from, to] = [memoryStore(), memoryStore()]
  await createPopulatedVault(from)
  const intact = Buffer.from(await readBytes(from, 'acme/a'))
  const [flipped, truncated] = [flipBit(intact, 200_000), intact.subarray(0, -100)]
  for (const [original, copy] of [
    [intact, flipped],
    [flipped, intact],
    [truncated, intact],
  ]) {
    await writeRaw(from, 'acme/a', Buffer.from(original))
    await writeRaw(to, 'acme/a', Buffer.from(copy))
    t.match((await copyTree(from, to)).failed, [{ id: 'acme/a', error: { code: 'CHUNK_DAMAGED' } }])
    assertSameBytes(t, await readBytes(to, 'acme/a'), copy)
  }
  await writeRaw(from, 'acme/a', Buffer.from(intact))
  await writeRaw(to, 'acme/a', Buffer.from(truncated))
  t.strictSame(await copyTree(from, to), createReport(1, 2), 'a truncated copy is repaired')
  assertSameBytes(t, await readBytes(to, 'acme/a'), intact)
})

t.test('arguments that would destroy the originals are rejected', async (t) => {
  const directory = createTempDirectory(t)
  const [data, inner] = [join(directory, 'data'), join(directory, 'data', 'acme')]
  await createPopulatedVault(fileStore(data))
  await t.rejects(copyTree(memoryStore(), data, { removeExtra: true }), { code: 'NOT_FOUND', message: /is empty/ })
  await t.rejects(copyTree(inner, data, { removeExtra: true }), { code: 'SAME_FILE' })
  await t.rejects(copyTree(join(directory, 'typo'), data), { code: 'NOT_FOUND', message: /typo/ })
  await t.rejects(copyTree(createVault({ store: memoryStore() }), data), /"from" must be/)
  t.strictSame(await copyTree(data, join(directory, 'copy')), createReport(3, 0))
  const getMtime = (root) => Math.round(fs.statSync(join(root, 'acme/a.ccr')).mtimeMs / 10)
  t.ok(Math.abs(getMtime(join(directory, 'copy')) - getMtime(data)) <= 1, 'a directory keeps the times')
})

t.test('a symbolic link out of the source fails, and the copies of its objects are not removed', async (t) => {
  for (const [name, id, options] of [
    ['acme', 'acme', {}],
    ['acme/a.ccr', 'acme/a', { prefix: 'acme/' }],
    ['acme/a.ccr', 'acme/a', {}],
  ]) {
    const directory = createTempDirectory(t)
    const [source, mirror, target] = ['source', 'mirror', 'target'].map((name) => join(directory, name))
    await createPopulatedVault(fileStore(source))
    fs.symlinkSync('other', join(source, 'latest'))
    t.same(await copyTree(source, mirror), createReport(3, 0), 'a link within the source is ignored')
    fs.renameSync(join(source, name), target)
    fs.symlinkSync(target, join(source, name))
    const expected = { removed: 0, failed: [{ id, error: { code: 'INVALID_ID' } }] }
    t.match(await copyTree(source, mirror, { ...options, removeExtra: true }), expected)
    fs.rmSync(target, { recursive: true })
    t.match(await copyTree(source, mirror, { ...options, removeExtra: true }), expected, 'also if it is dangling')
    if (name === 'acme')
      await t.rejects(copyTree(source, mirror, { prefix: 'acme/', removeExtra: true }), { code: 'INVALID_ID' })
    t.same(Object.keys(await readEtags(fileStore(mirror))), Object.keys(FILES))
  }
})

t.test('a source that disappears during the copy is an error, and the mirror stays complete', async (t) => {
  const directory = createTempDirectory(t)
  for (const removeExtra of [true, false]) {
    const [from, to] = [join(directory, `from-${removeExtra}`), memoryStore()]
    await createPopulatedVault(fileStore(from))
    await copyTree(from, to)
    function onFile() {
      if (fs.existsSync(`${from}-moved`)) return
      fs.renameSync(from, `${from}-moved`)
      fs.mkdirSync(from)
    }
    await t.rejects(copyTree(fileStore(from), to, { removeExtra, onFile }), { code: 'CHANGED', message: /unmounted/ })
    t.same(Object.keys(await readEtags(to)), Object.keys(FILES))
  }
  await t.rejects(copyTree(fileStore(join(directory, 'typo')), memoryStore()), { code: 'NOT_FOUND', message: /typo/ })

  const [from, to] = [memoryStore(), memoryStore()]
  await createPopulatedVault(from)
  await copyTree(from, to)
  const onFile = () => Object.keys(FILES).forEach((id) => from.remove(id))
  await t.rejects(copyTree(from, to, { removeExtra: true, onFile }), { code: 'NOT_FOUND', message: /is empty/ })
  t.same(Object.keys(await readEtags(to)), Object.keys(FILES))
})

t.test('an async onFile is awaited, and its rejection ends the job', async (t) => {
  const from = memoryStore()
  await createPopulatedVault(from)
  const ids = []
  await copyTree(from, memoryStore(), { onFile: ({ id }) => setImmediate().then(() => ids.push(id)) })
  t.same(ids, Object.keys(FILES))
  const error = new Error('The manifest cannot be written.')
  await t.rejects(copyTree(from, memoryStore(), { onFile: () => Promise.reject(error) }), error)
})

t.test('removeExtra rejects a prefix under which the source has no object', async (t) => {
  const [directory, to] = [createTempDirectory(t), memoryStore()]
  await createPopulatedVault(fileStore(directory))
  await copyTree(directory, to)
  fs.rmSync(join(directory, 'acme'), { recursive: true })
  const mirrorPrefix = (prefix) => copyTree(directory, to, { prefix, removeExtra: true })
  const expected = { code: 'NOT_FOUND', message: /is empty under the "prefix" "acme\/"/ }
  await t.rejects(mirrorPrefix('acme/'), expected, 'a missing directory')
  fs.mkdirSync(join(directory, 'acme'))
  await t.rejects(mirrorPrefix('acme/'), expected, 'an empty mount point')
  t.same(Object.keys(await readEtags(to)), Object.keys(FILES))
  t.strictSame(await mirrorPrefix('unused/'), createReport(0, 0), 'a prefix that is empty in both stores')
})
