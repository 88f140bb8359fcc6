// Times to the nanosecond, links to symbolic links, paths as passed, and the warning for root.

import fs from 'node:fs'
import { join, relative } from 'node:path'
import * as fc from 'fast-check'
import t from 'tap'
import { decryptFile, parseKey } from '../../lib/index.js'
import { loadNativeFiles } from '../../lib/native/files.js'
import { writeFileTree } from '../support/backups.js'
import { createTempDirectory } from '../support/common.js'
import { getFixturePath } from '../support/fixtures.js'
import { getFuzzSettings } from '../support/seeded.js'
import {
  buildIndexedTar,
  encryptWithTestKey,
  extractToTempDirectory,
  generateFiles,
  listArchivePaths,
  packToBuffer,
} from './support.js'

const native = loadNativeFiles()
const fixtureKey = parseKey(fs.readFileSync(getFixturePath('archives/key'), 'utf8'))
const stat = (...path) => fs.lstatSync(join(...path), { bigint: true })
const pack = async (paths, options) => encryptWithTestKey(await packToBuffer(paths, options))

/** Returns whether the file's mtime is `expected`, or without native calls at most 1 µs earlier. */
function hasTime(path, expected) {
  const deficit = expected - stat(path).mtimeNs
  return deficit >= 0n && deficit <= (native ? 0n : 1000n)
}

t.test('any time is restored for every type of entry, and is never rounded up', async (t) => {
  const time = fc.record({
    mtime: fc.oneof(fc.integer({ min: -3, max: 3 }), fc.integer({ min: -2e9, max: 2e9 })),
    nanoseconds: fc.oneof(fc.constantFrom(0, 1, 5e8, 999_999_999), fc.nat(999_999_999)),
  })
  const kinds = [{ type: 'folder', mode: 0o755 }, { type: 'symlink', target: 'x' }, {}]
  const items = (await fc.sample(time, getFuzzSettings(300))).map((fields, index) => ({
    name: `d/${index}`,
    ...kinds[index % 3],
    ...fields,
  }))
  const { directory, warnings } = await extractToTempDirectory(
    t,
    await encryptWithTestKey(await buildIndexedTar(items)),
  )
  const wrongItems = items.filter(
    ({ name, mtime, nanoseconds }) => !hasTime(join(directory, name), BigInt(mtime) * 10n ** 9n + BigInt(nanoseconds)),
  )
  t.same([wrongItems, warnings], [[], []])
})

t.test('the times of a directory of many files survive a round trip', async (t) => {
  const root = createTempDirectory(t)
  writeFileTree(join(root, 'd'), generateFiles(150, String))
  const { directory } = await extractToTempDirectory(t, await pack(join(root, 'd')))
  const names = fs.readdirSync(root, { recursive: true })
  t.same([names.length, names.filter((name) => !hasTime(join(directory, name), stat(root, name).mtimeNs))], [154, []])
})

t.test('hard links to a symbolic link come back as one inode, and one can be extracted alone', async (t) => {
  const root = join(createTempDirectory(t), 'd')
  writeFileTree(root, { file: 'data' })
  fs.symlinkSync('file', join(root, 'first'))
  fs.linkSync(join(root, 'first'), join(root, 'second'))
  const container = await pack(root)
  const { directory } = await extractToTempDirectory(t, container)
  t.match(stat(directory, 'd/second'), { ino: stat(directory, 'd/first').ino, nlink: 2n })
  t.equal(stat(directory, 'd/file').nlink, 1n)
  const alone = await extractToTempDirectory(t, container, { paths: ['d/second'] })
  t.equal(fs.readlinkSync(join(alone.directory, 'd/second')), 'file')
})

t.test('keepPaths names each input as tar does', async (t) => {
  const root = createTempDirectory(t)
  writeFileTree(root, { 'etc/a': '', 'var/www/b': '' })
  const listPaths = async (...paths) => listArchivePaths(await pack(paths, { keepPaths: true }))
  const top = relative('/', root)
  t.same((await listPaths(`${root}//var/./www/`)).slice(-4), [top, `${top}/var`, `${top}/var/www`, `${top}/var/www/b`])
  t.same(await listPaths(`${root}/var/../etc`, `${root}/etc/../var/www/b`), [
    'etc',
    'etc/a',
    'var',
    'var/www',
    'var/www/b',
  ])
  t.same(await listPaths(`${root}/var/www/..`), ['.', 'www', 'www/b'])
  await t.rejects(listPaths(`${root}/var`, `${root}/var/www`), { code: 'SAME_FILE' })
})

t.test('with oneFileSystem, a mount point inside one input may be another input', async (t) => {
  const root = createTempDirectory(t)
  writeFileTree(root, { 'outer/a': '', 'outer/mount/b': '', 'outer/plain/c': '', 'other/d': '' })
  fs.symlinkSync('mount', join(root, 'outer/link'))
  // Every directory named "mount" reports another device.
  for (const method of ['statSync', 'lstatSync']) {
    const original = fs[method]
    t.capture(fs, method, (path, options) => {
      const stats = original(path, options)
      if (options?.bigint && stats?.isDirectory() && /\/(mount|link)\/?$/.test(String(path))) stats.dev++
      return stats
    })
  }
  const packWithOuter = (path, oneFileSystem = true) =>
    pack([`${root}/other/../outer`, `${root}/other/../${path}`], { keepPaths: true, oneFileSystem })
  const container = await packWithOuter('outer/mount')
  const files = (await listArchivePaths(container)).filter((path) => /\/\w$/.test(path))
  t.same(files, ['outer/a', 'outer/plain/c', 'outer/mount/b'])
  const { directory, errors } = await extractToTempDirectory(t, container)
  t.same([errors, fs.readdirSync(join(directory, 'outer/mount'))], [[], ['b']])
  await t.rejects(packWithOuter('outer/mount', false), { code: 'SAME_FILE' })
  for (const path of ['outer', 'outer/plain', 'outer/link']) await t.rejects(packWithOuter(path), { code: 'SAME_FILE' })
})

t.test('with oneFileSystem, an input that is remounted before its walk is stored in full', async (t) => {
  const root = createTempDirectory(t)
  writeFileTree(root, { 'first/a': '', 'second/sub/b': '' })
  // After "first" is listed, "second" and its entries report another device.
  const listings = t.capture(fs, 'readdirSync', fs.readdirSync)
  for (const method of ['statSync', 'lstatSync']) {
    const original = fs[method]
    t.capture(fs, method, (path, options) => {
      const stats = original(path, options)
      if (options?.bigint && listings.calls.length > 0 && String(path).startsWith(join(root, 'second'))) stats.dev++
      return stats
    })
  }
  const container = await pack([join(root, 'first'), join(root, 'second')], { oneFileSystem: true })
  t.same(await listArchivePaths(container), ['first', 'first/a', 'second', 'second/sub', 'second/sub/b'])
})

t.test('only root is warned, once, and only if an owner or a set-id bit is dropped', async (t) => {
  async function countWarnings(fields, options) {
    const items = [{}, {}, {}, fields, fields].map((item, index) => ({ name: `d/${index}`, ...item }))
    const { warnings } = await extractToTempDirectory(
      t,
      await encryptWithTestKey(await buildIndexedTar(items)),
      options,
    )
    return warnings.filter((message) => /owner or set-id bits of ".*d\/[34]".*--same-owner/.test(message)).length
  }
  const dropped = [{ uid: 4001 }, { gid: 4002 }, { mode: 0o4755 }, { type: 'folder', mode: 0o2755 }]
  for (const fields of [...dropped, { type: 'symlink', target: 'x', uid: 4001 }]) {
    t.equal(await countWarnings(fields), process.geteuid() === 0 ? 1 : 0)
    t.equal(await countWarnings(fields, { sameOwner: true }), 0)
  }
  t.equal(await countWarnings({}), 0)
  t.equal(await countWarnings({ gid: 4002, mode: 0o640 }), 0, 'a group that matters is restored')
})

t.test('the fixtures with exact times restore', async (t) => {
  const { directory, errors } = await extractToTempDirectory(t, getFixturePath('archives/exact.tar.gz.ccr'), {
    key: fixtureKey,
  })
  const root = join(directory, 'srv/exact')
  await decryptFile(getFixturePath('archives/exact-time.ccr'), join(directory, 'single'), {
    key: fixtureKey,
    restoreAttributes: true,
  })
  const times = {
    '../../single': 1_700_000_000_999_999_999n,
    fraction: 1_700_000_000_999_999_999n,
    whole: 1_700_000_000_000_000_000n,
    negative: -1_250_000_000n,
    'link-too': 1_600_000_000_000_000_001n,
    inherits: 1_500_000_000_123_456_789n,
  }
  for (const [name, time] of Object.entries(times)) t.ok(hasTime(join(root, name), time), name)
  t.same([errors, stat(root, 'link').nlink, stat(root, 'inherits').mode], [[], 2n, 0o40755n])
  if (native) t.same(native.listXattrs(join(root, 'whole')), ['user.50%', 'user.a=b'])
})
