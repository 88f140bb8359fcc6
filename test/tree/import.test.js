import fs from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import t from 'tap'
import { createVault, generateKey, readKeyFile, writeKeyFile } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { copyTree, importTree } from '../../lib/tree/index.js'
import { writeFileTree } from '../support/backups.js'
import { matchArgumentError, createTempDirectory, formatFailures } from '../support/common.js'

const key = generateKey()
const readText = async (vault, id) => String(await (await vault.open(id)).read())

function createSourceDirectory(t) {
  const directory = createTempDirectory(t)
  writeFileTree(directory, { 'a.txt': 'text', 'scans/b.png': 'picture' })
  return directory
}

for (const [kind, createStore] of [
  ['memory', () => memoryStore()],
  ['file', (t) => fileStore(createTempDirectory(t))],
]) {
  t.test(`a vault opens what is imported under a tenant's prefix (${kind})`, async (t) => {
    const [source, keys] = [createSourceDirectory(t), { acme: generateKey(), other: generateKey() }]
    const getTenantKey = async (id) => keys[id.split('/')[0]].export()
    const vault = createVault({ store: createStore(t), key: getTenantKey, bindIds: true, cipher: 'aes-ctr' })
    t.has(await importTree(source, vault, { prefix: 'acme/' }), { imported: 2, failed: { length: 0 } })
    t.equal(await readText(vault, 'acme/scans/b.png'), 'picture')
    const slots = [{ keyId: await keys.acme.id() }]
    t.match(await vault.inspect('acme/a.txt'), { cipher: 'aes-ctr', bound: true, slots })

    writeFileTree(source, { 'a.txt': 'newer' })
    t.has(await importTree(source, vault, { prefix: 'acme/' }), { imported: 1, upToDate: 1 })
    t.equal(await readText(vault, 'acme/a.txt'), 'newer')
    await vault.put('acme/a.txt', 'upload')
    t.same(formatFailures(await importTree(source, vault, { prefix: 'acme/' })), ['EXISTS acme/a.txt'])
    t.match(
      formatFailures(await importTree(source, vault, { prefix: 'unknown/' })),
      Array(2).fill(/^KEY_SERVICE_FAILED/),
    )
  })
}

t.test('vault.idle() waits for an import', async (t) => {
  const vault = createVault({ store: fileStore(createTempDirectory(t)), key })
  let fileCount = 0
  const importPromise = importTree(createSourceDirectory(t), vault, { onFile: () => fileCount++ })
  await vault.idle()
  t.equal(fileCount, 2)
  await importPromise
})

t.test('options that would make the objects unreadable by the vault are rejected', async (t) => {
  const [source, store] = [createSourceDirectory(t), memoryStore()]
  const vault = createVault({ store, key })
  await t.rejects(importTree(source, vault, { bindIds: true }), /"bindIds" differs/)
  await t.rejects(importTree(source, vault, { prefix: 'acme' }), { code: 'INVALID_ID', message: /use "acme\/"/ })
  await t.rejects(importTree(source, vault, { prefix: '/acme/' }), { code: 'INVALID_ID' })
  await t.rejects(importTree(source, vault, { key: undefined }), /"key" must be/)
  await t.rejects(importTree(source, createVault({ store })), /"key" must be given/)
  await t.rejects(importTree(source, store), /"key" must be/)
})

t.test('an option of the wrong type cannot disable a safeguard', async (t) => {
  const [source, store] = [createSourceDirectory(t), memoryStore()]
  await t.rejects(importTree(source, store, { key, leaveOut: join(source, 'a.txt') }), matchArgumentError('"leaveOut"'))
  await t.rejects(importTree(source, store, { key, overwrite: 'false' }), matchArgumentError('"overwrite"'))
})

t.test('the file of a key in use is left out', async (t) => {
  const source = createTempDirectory(t)
  await writeKeyFile(join(source, 'secret.key'), generateKey().export())
  const fileKey = await readKeyFile(join(source, 'secret.key'))
  for (const [destination, options] of [
    [memoryStore(), { key: fileKey }],
    [createVault({ store: memoryStore(), key: fileKey })],
    [createVault({ store: memoryStore(), key, oldKeys: fileKey })],
  ])
    t.has(await importTree(source, destination, options), { imported: 0, leftOut: 1, failed: [] })
})

t.test("an import during a rotation opens containers with the vault's oldKeys", async (t) => {
  const [source, store, newKey] = [createSourceDirectory(t), memoryStore(), generateKey()]
  await importTree(source, createVault({ store, key }))
  await createVault({ store, key }).put('upload.txt', 'uploaded')
  writeFileTree(source, { 'a.txt': 'changed text', 'upload.txt': 'original' })
  const vault = createVault({ store, key: newKey, oldKeys: () => key })
  const report = await importTree(source, vault)
  t.has(report, { imported: 1, upToDate: 1 })
  t.same(formatFailures(report), ['EXISTS upload.txt'])
  t.equal(String(await createVault({ store, key: newKey }).get('a.txt')), 'changed text')
  t.has(await vault.rekey(), { rekeyed: 2, skipped: 1 })
})

t.test('leaveOut excludes a file', async (t) => {
  const source = createSourceDirectory(t)
  t.has(await importTree(source, memoryStore(), { key, leaveOut: [join(source, 'a.txt')] }), {
    imported: 1,
    leftOut: 1,
  })
})

t.test('an imported object records its id', async (t) => {
  const [source, directory] = [createSourceDirectory(t), createTempDirectory(t)]
  await importTree(source, directory, { key })
  fs.copyFileSync(join(directory, 'a.txt.ccr'), join(directory, 'scans/b.png.ccr'))
  await t.rejects(createVault({ store: fileStore(directory), key }).open('scans/b.png'), { code: 'WRONG_CONTEXT' })
  writeFileTree(source, { 'scans/b.png': 'text' })
  t.same(formatFailures(await importTree(source, directory, { key })), ['EXISTS scans/b.png'])
})

t.test('an import that outlasts a rotation publishes nothing under the old key', async (t) => {
  const [store, newKey] = [memoryStore(), generateKey()]
  let currentKey = key
  const rotate = () => void (currentKey = newKey)
  const source = createTempDirectory(t)
  writeFileTree(source, { a: 'text' })
  const vault = createVault({ store, key: () => currentKey })
  t.same(formatFailures(await importTree(source, vault, { onProgress: rotate })), ['CHANGED a'])
  t.same(await Array.fromAsync(vault.list()), [])
})

t.test('a file that is moved behind the listing cursor is imported', async (t) => {
  const source = createTempDirectory(t)
  writeFileTree(source, { ...Object.fromEntries(Array.from({ length: 60 }, (_, n) => [`m/${n}`, ''])), 'z/z': 'moved' })
  const vault = createVault({ store: memoryStore(), key })
  const onFile = ({ id }) => id === 'm/0' && fs.renameSync(join(source, 'z/z'), join(source, 'a'))
  t.strictSame((await importTree(source, vault, { onFile })).failed, [])
  t.equal(await readText(vault, 'a'), 'moved')
})

t.test('a directory that has a new file in every pass is imported without a failure', async (t) => {
  const source = createTempDirectory(t)
  writeFileTree(source, { a: 'old' })
  const vault = createVault({ store: memoryStore(), key })
  let fileCount = 0
  const onFile = () => fs.writeFileSync(join(source, `new${fileCount++}`), 'new')
  t.same((await importTree(source, vault, { onFile })).failed, [])
  t.same([await readText(vault, 'a'), await readText(vault, 'new0')], ['old', 'new'])
})

for (const [scenario, { removedId, isChanging }, expectedFailures] of [
  ['a file that is created and removed during the run is not a failure', { removedId: 'new' }, []],
  ['an older file that is removed after its listing is a failure', { removedId: 'old' }, ['NOT_FOUND old']],
  ['a new file that changes while it is read and still exists is a failure', { isChanging: true }, ['CHANGED new']],
]) {
  t.test(scenario, async (t) => {
    const source = createTempDirectory(t)
    const newPath = join(source, 'new')
    writeFileTree(source, { first: 'text', old: 'text' })
    // The key function is called between a file's listing and its read.
    const getKey = (id) => {
      if (id === removedId) fs.rmSync(join(source, id), { force: true })
      return key
    }
    const onFile = async ({ id }) => {
      if (id !== 'first') return
      // Birth times come from a coarse clock, which lags `Date.now()`.
      await setTimeout(50)
      fs.writeFileSync(newPath, Buffer.alloc(8 * 2 ** 20))
    }
    let mtime = 0
    const onProgress = () => isChanging && fs.existsSync(newPath) && fs.utimesSync(newPath, 0, ++mtime)
    const vault = createVault({ store: memoryStore(), key: getKey })
    t.same(formatFailures(await importTree(source, vault, { onFile, onProgress })), expectedFailures)
    t.equal(await readText(vault, 'first'), 'text')
  })
}

t.test('overlap is detected for a directory, a store and a vault', async (t) => {
  for (const resolve of [(path) => path, fileStore, (path) => createVault({ store: fileStore(path), key })]) {
    const source = createSourceDirectory(t)
    await t.rejects(importTree(source, resolve(source), { key }), { code: 'SAME_FILE' })
    await t.rejects(importTree(join(source, 'scans'), resolve(source), { key }), { code: 'SAME_FILE' })
    for (const imported of [1, 0]) {
      const leftOut = []
      const onFile = ({ id, reason }) => reason && leftOut.push([id, reason])
      t.has(await importTree(source, resolve(join(source, 'scans')), { key, onFile }), { imported })
      t.same(leftOut, [['scans/b.png', 'inDestination']], 'plaintext in the destination is named')
    }
  }
})

t.test('a symbolic link between two containers makes neither import nor copyTree lose a file', async (t) => {
  const [source, original] = [createTempDirectory(t), createTempDirectory(t)]
  writeFileTree(source, { p: 'first', q: 'second' })
  await importTree(source, original, { key })
  for (const update of [
    (data) => importTree(source, data, { key, overwrite: true }),
    (data) => copyTree(original, data),
  ]) {
    const data = createTempDirectory(t)
    fs.copyFileSync(join(original, 'p.ccr'), join(data, 'p.ccr'))
    fs.symlinkSync('p.ccr', join(data, 'q.ccr'))
    t.same(formatFailures(await update(data)), [])
    const vault = createVault({ store: fileStore(data), key })
    t.same([await readText(vault, 'p'), await readText(vault, 'q')], ['first', 'second'])
  }
})

t.test('a source with no file is NOT_FOUND', async (t) => {
  const source = createTempDirectory(t)
  fs.mkdirSync(join(source, 'empty'))
  for (const destination of [memoryStore(), join(source, 'data')])
    await t.rejects(importTree(source, destination, { key }), { code: 'NOT_FOUND', message: /no file or object below/ })
})
