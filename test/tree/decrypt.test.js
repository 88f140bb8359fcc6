import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { createVault, encrypt, generateKey } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { decryptTree, importTree, inspectTree, verifyTree } from '../../lib/tree/index.js'
import { writeFileTree } from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'
import { createTempDirectory, flipBit, formatFailures } from '../support/common.js'

const key = generateKey()

function setUp(t) {
  const directory = createTempDirectory(t)
  const path = (name) => join(directory, name)
  const getModes = (...names) => names.map((name) => (fs.statSync(path(name)).mode & 0o777).toString(8))
  return { path, getModes }
}

t.test('a restored directory has the mode of its original', { skip: process.platform === 'win32' }, async (t) => {
  const { path, getModes } = setUp(t)
  writeFileTree(path('src'), { 'private/inner/a': '', 'public/b': '' })
  for (const name of ['', 'private', 'private/inner', 'public']) fs.chmodSync(path(`src/${name}`), 0o755)
  await importTree(path('src'), path('data'), { key })
  fs.chmodSync(path('src/private'), 0o700)
  t.has(await importTree(path('src'), path('data'), { key }), { imported: 1, upToDate: 1 })
  await createVault({ store: fileStore(path('data')), key }).put('uploads/c', '')

  await decryptTree(path('data'), path('out'), { key })
  t.same(getModes('out/private', 'out/private/inner', 'out/public'), ['700', '755', '755'])
  t.same(getModes('out/uploads'), ['700'], 'a directory with no recorded mode is private')
  await decryptTree(path('data/private/inner'), path('subtree'), { key })
  t.same(getModes('subtree'), ['700'], 'a subtree is as private as its ancestors made it')
  await createVault({ store: fileStore(path('data')), key }).put('private/inner/0', '')
  await decryptTree(path('data'), path('data'), { key })
  t.same(getModes('data', 'data/private'), ['700', '700'], 'also beside the containers')
})

t.test(
  'a restore does not expose the files of a private directory',
  { skip: process.platform === 'win32' },
  async (t) => {
    /** Imports a source whose directories have mode 0755, apart from `privateName`. */
    async function importSource(t, privateName) {
      const { path, getModes } = setUp(t)
      writeFileTree(path('src'), { a: '', 'new/b': '', 'existing/c': '' })
      for (const name of ['a', 'new/b', 'existing/c']) fs.chmodSync(path(`src/${name}`), 0o644)
      for (const name of ['', 'new', 'existing'])
        fs.chmodSync(path(`src/${name}`), name === privateName ? 0o700 : 0o755)
      await importTree(path('src'), path('data'), { key })
      function createPublicDirectory(name) {
        fs.mkdirSync(path(name))
        fs.chmodSync(path(name), 0o755)
      }
      const restore = async () => formatFailures(await decryptTree(path('data'), path('out'), { key }))
      return { path, getModes, createPublicDirectory, restore }
    }

    t.test('an empty output directory is narrowed', async (t) => {
      const { getModes, createPublicDirectory, restore } = await importSource(t, '')
      createPublicDirectory('out')
      t.same(await restore(), [])
      t.same(getModes('out', 'out/a', 'out/new'), ['700', '644', '755'])
    })

    t.test('an output directory with other content keeps its mode, and the outputs are narrowed', async (t) => {
      const { getModes, createPublicDirectory, restore } = await importSource(t, '')
      for (const name of ['out', 'out/existing']) createPublicDirectory(name)
      t.same(await restore(), [])
      t.same(getModes('out', 'out/existing'), ['755', '755'])
      t.same(getModes('out/a', 'out/existing/c', 'out/new', 'out/new/b'), ['600', '600', '700', '644'])
    })

    t.test('an output directory that is a symbolic link keeps its mode, and the outputs are narrowed', async (t) => {
      const { path, getModes, createPublicDirectory, restore } = await importSource(t, '')
      createPublicDirectory('target')
      fs.symlinkSync(path('target'), path('out'))
      t.same(await restore(), [])
      t.same(getModes('target', 'target/a', 'target/new'), ['755', '600', '700'])
    })

    t.test('the container of a deleted file does not decide the mode', async (t) => {
      const { path, getModes, restore } = await importSource(t)
      fs.chmodSync(path('src/new'), 0o700)
      fs.renameSync(path('src/new/b'), path('src/new/z'))
      await importTree(path('src'), path('data'), { key })
      t.same(await restore(), [])
      t.same(getModes('out', 'out/new'), ['755', '700'])
    })
  },
)

t.test('the outdated container of a moved file is not restored through the link to that file', async (t) => {
  const { path } = setUp(t)
  writeFileTree(path('home'), { a: 'old', 'b/c': 'old' })
  await importTree(path('home'), path('data'), { key })
  fs.mkdirSync(path('home/moved'))
  for (const name of ['a', 'b']) {
    fs.renameSync(path(`home/${name}`), path(`home/moved/${name}`))
    fs.symlinkSync(path(`home/moved/${name}`), path(`home/${name}`))
  }
  writeFileTree(path('home/moved'), { a: 'new', 'b/c': 'new' })
  await importTree(path('home'), path('data'), { key })

  const report = await decryptTree(path('data'), path('home'), { key, overwrite: true })
  t.same(formatFailures(report).sort(), ['IO_FAILED a', 'IO_FAILED b/c'])
  for (const name of ['a', 'b/c']) t.equal(fs.readFileSync(path(`home/moved/${name}`), 'utf8'), 'new')
})

t.test(
  'a restore writes to no dangling link, device or named pipe',
  { skip: process.platform === 'win32' },
  async (t) => {
    const { path } = setUp(t)
    writeFileTree(path('src'), { dangling: 'text', device: 'text', pipe: 'text', regular: 'text' })
    await importTree(path('src'), path('data'), { key })
    fs.mkdirSync(path('out'))
    fs.symlinkSync(path('outside'), path('out/dangling'))
    fs.symlinkSync('/dev/null', path('out/device'))
    execFileSync('mkfifo', [path('out/pipe')])
    for (const overwrite of [false, true]) {
      const report = await decryptTree(path('data'), path('out'), { key, overwrite })
      t.same(formatFailures(report).sort(), ['IO_FAILED dangling', 'IO_FAILED device', 'IO_FAILED pipe'])
      t.equal(report.decrypted, 1)
    }
    t.notOk(fs.existsSync(path('outside')))
  },
)

t.test('a container that is moved during the listing is processed', async (t) => {
  const { path } = setUp(t)
  for (const [countName, run] of [
    ['decrypted', (store) => decryptTree(store, path('out'), { key })],
    ['verified', (store) => verifyTree(store, { key })],
    ['inspected', (store) => inspectTree(store, { failIfKey: generateKey() })],
  ]) {
    const store = memoryStore()
    const vault = createVault({ store, key })
    for (const id of ['m', 'z']) await vault.put(id, id)
    let isMoved = false
    async function* list(options) {
      for await (const entry of store.list(options)) {
        if (entry.id === 'z' && !isMoved) isMoved = Boolean(await vault.move('z', 'a'))
        else yield entry
      }
    }
    t.has(await run({ ...store, list }), { [countName]: 2 })
  }
})

for (const resolve of [(path) => path, fileStore]) {
  const kind = resolve === fileStore ? 'store' : 'directory'

  t.test(`no output replaces a container of the tree (${kind})`, async (t) => {
    const { path } = setUp(t)
    const container = await encrypt('text', { key })
    const files = { 'a.ccr': container, 'b.enc': container }
    writeFileTree(path('out/data'), { ...files, 'data/a.ccr.ccr': container, 'data/b.enc.ccr': container })
    const report = await decryptTree(resolve(path('out/data')), path('out'), { key, overwrite: true })
    t.same(formatFailures(report), ['SAME_FILE data/a.ccr', 'SAME_FILE data/b.enc'])
    for (const name in files) t.same(fs.readFileSync(path(`out/data/${name}`)), Buffer.from(container))
  })

  t.test(`a container inside the destination is named (${kind})`, async (t) => {
    const { path } = setUp(t)
    const container = await encrypt('text', { key })
    writeFileTree(path('data'), { 'a.ccr': container, 'out/b.ccr': container })
    const leftOut = []
    const onFile = ({ id, reason }) => reason && leftOut.push([id, reason])
    t.has(await decryptTree(resolve(path('data')), path('data/out'), { key, onFile }), { decrypted: 1 })
    t.same(leftOut, [['out/b', 'inDestination']])
  })

  t.test(`verifyTree skips neither a misnamed container nor a link silently (${kind})`, async (t) => {
    const { path } = setUp(t)
    const container = await encrypt('text', { key })
    writeFileTree(path('data'), { 'a.ccr': container, 'b.enc': flipBit(container, container.length - 1) })
    fs.symlinkSync(path('elsewhere'), path('data/link.ccr'))
    t.match(await verifyTree(resolve(path('data')), { key }), { verified: 1, leftOut: 0, failed: { length: 2 } })
  })
}

t.test('without a terminal, each -R command names a file that it did not process', async (t) => {
  const { run, path, key } = createWorkspace(t)
  const container = await encrypt('text', { key })
  writeFileTree(path('data'), { 'a.ccr': container, 'db.enc': flipBit(container, 0) })
  const commands = [['verify'], ['inspect'], ['decrypt', '-o', 'out'], ['rekey', '--add', 'key']]
  const results = await Promise.all(commands.map((command) => run([...command, '-R', 'data', '-k', 'key'])))
  for (const result of results) t.match(result, { code: 0, stderr: /db\.enc" is not a container/ })
})
