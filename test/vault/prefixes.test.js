// A bulk operation must not report success for a prefix whose objects it cannot list.

import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { reserveTemporaryFile } from '../../lib/fs/temporary.js'
import { createVault, generateKey } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { STAGING } from '../../lib/stores/id.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { copyTree, decryptTree, rekeyTree, verifyTree } from '../../lib/tree/index.js'
import { createTempDirectory } from '../support/common.js'

const store = memoryStore()
const vault = createVault({ store, key: generateKey() })
const LONGEST_SEGMENT = 'x'.repeat(250)
for (const id of ['acme/.hidden', LONGEST_SEGMENT]) await vault.put(id, 'content')

t.test('removeAll, rekey and copyTree reject a prefix that no id can start with', async (t) => {
  for (const prefix of ['/', '/acme/', './acme/', 'acme//', 'acme/../acme/', 'acme\r/', 'data\\acme/']) {
    const expectedError = { code: 'INVALID_ID', message: /"prefix"/ }
    await t.rejects(vault.removeAll({ prefix }), expectedError)
    await t.rejects(vault.rekey({ prefix }), expectedError)
    await t.rejects(copyTree(store, memoryStore(), { prefix }), expectedError)
  }
})

t.test('a prefix may end inside a segment, or be a whole id', async (t) => {
  for (const prefix of ['ac', 'acme/', 'acme/.', LONGEST_SEGMENT]) {
    t.equal((await vault.rekey({ prefix })).skipped, 1)
    t.equal((await copyTree(store, memoryStore(), { prefix })).copied, 1)
  }
})

t.test('remove, removeAll and rekey reject a symbolic link that is dangling or leaves the store', async (t) => {
  const directory = createTempDirectory(t)
  const vault = createVault({ store: fileStore(join(directory, 'data')), key: generateKey() })
  await vault.put('acme/videos/a', 'content')
  fs.renameSync(join(directory, 'data/acme'), join(directory, 'other-disk'))
  fs.symlinkSync('../other-disk', join(directory, 'data/acme'))
  fs.symlinkSync('../unmounted', join(directory, 'data/dangling'))
  for (const prefix of ['acme/', 'acme/videos/', 'acme/missing/', 'dangling/']) {
    await t.rejects(vault.removeAll({ prefix }), { code: 'INVALID_ID' }, prefix)
    await t.rejects(vault.rekey({ prefix }), { code: 'INVALID_ID' }, prefix)
    await t.rejects(vault.remove(`${prefix}a`), { code: 'INVALID_ID' }, prefix)
  }
  await t.resolves(vault.remove('missing/videos/a'))
  t.same(fs.readdirSync(join(directory, 'other-disk/videos')), ['a.ccr'])
  t.same(await vault.removeAll({ prefix: 'missing/videos/' }), { removed: 0, failed: [] })
})

const BULK_OPERATIONS = {
  rekey: (vault) => vault.rekey({ concurrency: 1 }),
  removeAll: (vault) => vault.removeAll({ prefix: 'acme/', concurrency: 1 }),
}

for (const [name, runOperation] of Object.entries(BULK_OPERATIONS)) {
  for (const isReplaced of [false, true]) {
    t.test(`${name} rejects if the store's directory is moved during the call (replaced: ${isReplaced})`, async (t) => {
      const root = join(createTempDirectory(t), 'data')
      const [store, oldKey] = [fileStore(root), generateKey()]
      await createVault({ store, key: oldKey }).put('acme/a', 'content')
      function list(options) {
        if (!fs.existsSync(`${root}-moved`)) fs.renameSync(root, `${root}-moved`)
        if (isReplaced) fs.mkdirSync(root, { recursive: true })
        return store.list(options)
      }
      const vault = createVault({ store: { ...store, list }, key: generateKey(), oldKeys: [oldKey] })
      await t.rejects(runOperation(vault), { code: 'CHANGED', message: /moved, replaced or unmounted/ })
    })
  }

  t.test(`${name} rejects a store behind a dangling symbolic link`, async (t) => {
    const directory = createTempDirectory(t)
    const openVault = (path) => createVault({ store: fileStore(join(directory, path)), key: generateKey() })
    fs.symlinkSync('unmounted', join(directory, 'link'))
    for (const path of ['link', 'link/data']) {
      await t.rejects(runOperation(openVault(path)), { code: 'NOT_FOUND' })
      await t.rejects(Array.fromAsync(openVault(path).list()), { code: 'STORE_FAILED' })
    }
    fs.mkdirSync(join(directory, 'unmounted'))
    t.same((await runOperation(openVault('link'))).failed, [])
  })

  t.test(`${name} rejects a store whose directory does not exist, which lists as empty`, async (t) => {
    const root = join(createTempDirectory(t), 'mistyped')
    const vault = createVault({ store: fileStore(root), key: generateKey() })
    await t.rejects(runOperation(vault), { code: 'NOT_FOUND', message: /mistyped.*does not exist/ })
    t.same(await Array.fromAsync(vault.list()), [])
    fs.mkdirSync(root)
    t.same((await runOperation(vault)).failed, [])
  })
}

t.test('every bulk operation fails each symbolic link that hides containers, and processes the rest', async (t) => {
  const directory = createTempDirectory(t)
  const [root, oldKey, key] = [join(directory, 'data'), generateKey(), generateKey()]
  const store = fileStore(root)
  for (const id of ['acme/a', 'acme/big/b', 'acme/c', 'other/d']) await createVault({ store, key: oldKey }).put(id, id)
  for (const name of ['big', 'c.ccr']) {
    fs.renameSync(join(root, 'acme', name), join(directory, name))
    fs.symlinkSync(join(directory, name), join(root, 'acme', name))
  }
  fs.symlinkSync(join(directory, 'unmounted'), join(root, 'acme/dangling'))
  fs.symlinkSync('../other', join(root, 'acme/shared'))
  fs.symlinkSync('a', join(root, 'acme/link-to-plaintext'))
  const formatFailures = ({ failed }) => failed.map(({ id, error }) => `${error.code} ${id}`).sort()
  const outsideStore = ['INVALID_ID acme/big', 'INVALID_ID acme/c', 'INVALID_ID acme/dangling']
  const outsidePrefix = [...outsideStore, 'INVALID_ID acme/shared']

  for (const tree of [root, store]) {
    const options = { key: oldKey }
    t.same(formatFailures(await verifyTree(tree, options)), outsideStore)
    t.same(formatFailures(await rekeyTree(tree, { ...options, add: key })), outsideStore)
    t.same(formatFailures(await decryptTree(tree, createTempDirectory(t), options)), outsideStore)
    t.same(formatFailures(await copyTree(tree, memoryStore(), { prefix: 'acme/' })), outsidePrefix)
  }
  const vault = createVault({ store, key, oldKeys: [oldKey] })
  t.match(await vault.rekey({ prefix: 'other/' }), { rekeyed: 1, failed: { length: 0 } })
  t.same(formatFailures(await vault.rekey()), outsideStore)
  t.same(formatFailures(await vault.rekey({ prefix: 'acme/' })), outsidePrefix)
  const report = await vault.removeAll({ prefix: 'acme/' })
  t.same([report.removed, formatFailures(report)], [1, outsidePrefix])
  t.same(fs.readdirSync(join(directory, 'big')), ['b.ccr'])
})

/** Stores "acme/a" and "other/b" under an old key, and returns a vault that rotates it. */
async function createRotatingVault(t) {
  const [root, oldKey] = [createTempDirectory(t), generateKey()]
  for (const id of ['acme/a', 'other/b']) await createVault({ store: fileStore(root), key: oldKey }).put(id, id)
  return { root, oldKey, vault: createVault({ store: fileStore(root), key: generateKey(), oldKeys: oldKey }) }
}

/** Copies a container to a temporary file in `directory`, whose writer has ended. */
async function createAbandonedFile(root, directory) {
  fs.mkdirSync(join(root, directory), { recursive: true })
  const { path, release } = await reserveTemporaryFile(join(root, directory))
  release()
  fs.copyFileSync(join(root, 'acme/a.ccr'), path)
  return path
}

for (const operation of ['removeAll', 'rekey']) {
  t.test(`${operation} fails each .ccr file under the prefix whose name is not a valid id`, async (t) => {
    const { root, vault } = await createRotatingVault(t)
    const names = ['acme/.ccr', 'acme/b.CCR', 'acme/tab\t/c.ccr', 'acme/x\\y.ccr']
    fs.mkdirSync(join(root, 'acme/tab\t'))
    for (const name of [...names, 'other/x\\y.ccr']) fs.copyFileSync(join(root, 'acme/a.ccr'), join(root, name))
    fs.writeFileSync(Buffer.from(join(root, 'acme/\xe9.ccr'), 'latin1'), '')
    fs.writeFileSync(join(root, 'acme/x\\y.txt'), '')
    const { failed, removed, rekeyed } = await vault[operation]({ prefix: 'acme/' })
    t.same(failed.map(({ id }) => id).sort(), [...names, 'acme/\\xe9.ccr'].sort())
    t.same(new Set(failed.map(({ error }) => error.code)), new Set(['INVALID_ID']))
    t.equal(removed ?? rekeyed, 1)
  })

  t.test(`${operation} removes each abandoned temporary file that may belong to the prefix`, async (t) => {
    const { root, vault } = await createRotatingVault(t)
    const directories = ['', 'acme', 'acme/videos', STAGING, 'other']
    const paths = await Promise.all(directories.map((directory) => createAbandonedFile(root, directory)))
    const active = await reserveTemporaryFile(join(root, 'acme'))
    t.teardown(active.release)
    fs.writeFileSync(active.path, '')
    t.same((await vault[operation]({ prefix: 'acme/' })).failed, [])
    t.same([...paths, active.path].filter(fs.existsSync), [paths.at(-1), active.path])
  })

  t.test(`${operation} reports an abandoned temporary file that it cannot remove`, async (t) => {
    const { root, vault } = await createRotatingVault(t)
    const [path, { rm }] = [await createAbandonedFile(root, 'acme'), fs.promises]
    const error = Object.assign(new Error('EIO'), { code: 'EIO', errno: -5, syscall: 'unlink', path })
    fs.promises.rm = (target, options) => (String(target) === path ? Promise.reject(error) : rm(target, options))
    t.teardown(() => void (fs.promises.rm = rm))
    t.match((await vault[operation]({ prefix: 'acme/' })).failed, [{ id: 'acme/', error: { code: 'STORE_FAILED' } }])
  })

  t.test(`${operation} does not call a custom sweep`, async (t) => {
    const store = { ...memoryStore(), sweep: () => t.fail('swept') }
    t.same((await createVault({ store, key: generateKey() })[operation]({ prefix: 'acme/' })).failed, [])
  })
}

t.test('rekeyTree removes an abandoned temporary file', async (t) => {
  const { root, oldKey } = await createRotatingVault(t)
  const path = await createAbandonedFile(root, 'acme')
  t.has(await rekeyTree(root, { key: oldKey, to: generateKey() }), { rekeyed: 2, leftOut: 0, failed: { length: 0 } })
  t.notOk(fs.existsSync(path))
})
