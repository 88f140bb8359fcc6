// The directories above an input that is stored under a path.

import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { compareArchive, extractArchive, packFolders } from '../../lib/archive/index.js'
import { encryptFile, generateKey, readKeyFile } from '../../lib/index.js'
import { writeFileTree } from '../support/backups.js'
import { createTempDirectory } from '../support/common.js'
import { getFixturePath } from '../support/fixtures.js'

const key = generateKey()

/** Creates each directory of `modes` with one file. Paths are relative to the new directory. */
function createWorkspace(t, modes) {
  const root = createTempDirectory(t)
  const resolvePath = (name) => join(root, name)
  writeFileTree(root, { 'start/': '' })
  for (const [name, mode] of Object.entries(modes)) {
    writeFileTree(root, { [`${name}/file`]: name })
    fs.chmodSync(resolvePath(name), mode)
  }
  const archive = resolvePath('start/archive.ccr')
  return {
    resolvePath,
    getMode: (name) => fs.statSync(resolvePath(name)).mode & 0o777,
    pack(names, options = { keepPaths: true }) {
      // Only what follows the last ".." is stored.
      const paths = names.map((name) => `${root}/start/../${name}`)
      return encryptFile(packFolders(paths, options), archive, { key, overwrite: true })
    },
    extract: (name, options) => extractArchive(archive, resolvePath(name), { key, ...options }),
    compare: (name) => compareArchive(archive, resolvePath(name), { key, xattrs: false }),
  }
}

t.test('each parent is restored with its own mode, and without its other files', async (t) => {
  const modes = { var: 0o755, 'var/www': 0o755, 'var/private': 0o710, 'var/private/data': 0o755 }
  const { resolvePath, getMode, pack, extract } = createWorkspace(t, modes)
  await pack(['var/www', 'var/private/data'])
  t.equal((await extract('all')).entries, 6)
  await extract('one', { paths: ['var/private/data/file'] })
  for (const [name, mode] of Object.entries(modes)) t.equal(getMode(`all/${name}`), mode, name)
  t.same([getMode('one/var'), getMode('one/var/private')], [0o755, 0o710])
  t.same(fs.readdirSync(resolvePath('all/var')), ['private', 'www'])
})

t.test('inputs that share a basename have their parents too', async (t) => {
  const { resolvePath, getMode, pack, extract } = createWorkspace(t, { a: 0o755, 'a/x': 0o755, b: 0o700, 'b/x': 0o755 })
  await pack(['a/x', 'b/x'], {})
  await extract('out')
  t.same([getMode(`out/${resolvePath('a')}`), getMode(`out/${resolvePath('b')}`)], [0o755, 0o700])
})

t.test('an existing parent is neither updated nor compared', async (t) => {
  const { resolvePath, getMode, pack, extract, compare } = createWorkspace(t, { var: 0o755, 'var/www': 0o755 })
  await pack(['var/www'])
  fs.chmodSync(resolvePath('var'), 0o700)
  fs.chmodSync(resolvePath('var/www'), 0o700)
  await extract('.', { overwrite: true })
  t.same([getMode('var'), getMode('var/www')], [0o700, 0o755])
  t.match(await compare('.'), { equal: true, entries: 2 })
})

t.test('a parent replaces no file', async (t) => {
  const { resolvePath, pack, extract } = createWorkspace(t, { var: 0o755, 'var/www': 0o755 })
  await pack(['var/www'])
  writeFileTree(resolvePath('out'), { var: 'unrelated' })
  await t.rejects(extract('out', { overwrite: true }), { code: 'IO_FAILED', message: /var" is not a directory/ })
  t.equal(fs.readFileSync(resolvePath('out/var'), 'utf8'), 'unrelated')
})

t.test('a parent is private if a link leads through a private directory', async (t) => {
  for (const mode of [0o755, 0o700]) {
    const modes = { var: 0o755, disk: mode, 'disk/srv': 0o755, 'disk/srv/www': 0o755 }
    const { resolvePath, getMode, pack, extract } = createWorkspace(t, modes)
    fs.symlinkSync('../disk/srv/www', resolvePath('var/www'))
    fs.symlinkSync('disk/srv', resolvePath('srv'))
    await pack(['var/www', 'srv/www'])
    await extract('out')
    t.same([getMode('out/var'), getMode('out/srv')], [mode, mode])
  }
})

t.test('a parent is private if its name denotes two directories', async (t) => {
  const modes = { var: 0o755, 'var/www': 0o755, 'start/var': 0o700, 'start/var/lib': 0o755 }
  const { getMode, pack, extract } = createWorkspace(t, modes)
  await pack(['var/www', 'start/var/../var/lib'])
  await extract('out')
  t.equal(getMode('out/var'), 0o700)
})

t.test('a frozen archive restores its parent, which is not compared', async (t) => {
  const [archive, directory] = [getFixturePath('archives/parents.tar.zst.ccr'), createTempDirectory(t)]
  const options = { key: await readKeyFile(getFixturePath('archives/key')), xattrs: false }
  t.equal((await extractArchive(archive, directory, options)).entries, 3)
  t.equal(fs.statSync(join(directory, 'var')).mode & 0o777, 0o751)
  t.equal((await compareArchive(archive, directory, options)).entries, 2)
})
