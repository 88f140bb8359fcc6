// Extracting archives that are hostile, damaged or repeat a name.

import fs from 'node:fs'
import { join } from 'node:path'
import { gzipSync } from 'node:zlib'
import t from 'tap'
import { extractArchive } from '../../lib/archive/index.js'
import { readKeyFile } from '../../lib/index.js'
import { parseJsonLines, listTreePaths, writeFileTree, snapshotTree, buildRawTar } from '../support/backups.js'
import { flipBit, createSeededBytes, createTempDirectory } from '../support/common.js'
import { getFixturePath } from '../support/fixtures.js'
import { extractToTempDirectory, key, encryptWithTestKey, packToBuffer, createArchiveWorkspace } from './support.js'

t.setTimeout(300_000)

t.test('nothing is written outside the target', async (t) => {
  const { extract, path, directory, readText } = await createArchiveWorkspace(t, [])
  writeFileTree(directory, { 'outside/file': 'mine', 'out/': '' })
  for (const [name, target] of Object.entries({ old: 'outside', linked: 'outside', 'to-file': 'outside/file' })) {
    fs.symlinkSync(path(target), path(`out/${name}`))
  }
  fs.linkSync(path('outside/file'), path('out/hard'))
  const before = snapshotTree(path('outside'))
  const entries = [
    { path: '../outside/up', body: 'x' },
    { path: 'a/../../outside/file', body: 'x' },
    { path: '..', type: 'Directory', mode: 0 },
    { path: '/absolute', body: 'x' },
    { path: 'new', type: 'SymbolicLink', linkpath: '../outside' },
    { path: 'new/file', body: 'x' },
    { path: 'old/sub/file', body: 'x' },
    { path: 'linked', type: 'Directory', mode: 0o777 },
    { path: 'dir', type: 'Directory', mode: 0o777 },
    { path: 'dir', type: 'SymbolicLink', linkpath: '../outside' },
    { path: 'dir/file', body: 'x' },
    { path: 'stolen', type: 'Link', linkpath: '../outside/file' },
    { path: 'through', type: 'Link', linkpath: 'new/file' },
    { path: 'to-file', body: 'x' },
    { path: 'hard', body: 'x' },
    { path: '.', type: 'SymbolicLink', linkpath: 'outside' },
  ]
  fs.writeFileSync(path('a.ccr'), await encryptWithTestKey(buildRawTar(entries)))
  const { code, stdout } = await extract(['-f', '--json'])
  t.equal(code, 4)
  t.same(
    parseJsonLines(stdout)
      .map(({ input }) => input)
      .sort(),
    [
      '.',
      '..',
      '../outside/up',
      'a.ccr',
      'a/../../outside/file',
      'dir',
      'linked',
      'new/file',
      'old/sub/file',
      'stolen',
    ],
  )
  for (const name of ['absolute', 'dir/file', 'through', 'to-file', 'hard']) t.equal(readText(`out/${name}`), 'x')
  before['./file'].links = 1
  t.strictSame(snapshotTree(path('outside')), before)
})

t.test('a damaged chunk that spans a file and the next header is reported once', async (t) => {
  const entries = ['a', 'b', 'c'].map((path) => ({ path, body: createSeededBytes(100_000) }))
  for (const plaintext of [buildRawTar(entries), gzipSync(buildRawTar(entries), { level: 0 })]) {
    const { extract, path, container } = await createArchiveWorkspace(t, plaintext)
    fs.writeFileSync(path('a.ccr'), flipBit(container, 90_000))
    const { code, stderr } = await extract()
    const countOccurrences = (text) => stderr.split(text).length - 1
    t.same(
      [code, countOccurrences('is damaged'), countOccurrences('--salvage'), countOccurrences('\n')],
      [4, 1, 1, 2],
      stderr,
    )
    t.match(stderr, /Nothing after that point is extracted/)
  }
})

t.test('only the selected paths are extracted', async (t) => {
  const root = join(createTempDirectory(t), 'd')
  writeFileTree(root, { a: 'linked', 'private/b': 'b', 'private/c': 'c', privateer: '', 'z/': '' })
  fs.chmodSync(join(root, 'private'), 0o700)
  for (const name of ['z/one', 'z/two']) fs.linkSync(join(root, 'a'), join(root, name))
  const container = await encryptWithTestKey(await packToBuffer(root))
  async function extract(...paths) {
    const { directory, errors } = await extractToTempDirectory(t, container, { paths })
    return { resolvePath: (name) => join(directory, name), failed: errors.map(({ code, path }) => `${code} ${path}`) }
  }
  const fileResult = await extract('./d/private/b', 'd/z/two')
  t.same([fileResult.failed, listTreePaths(fileResult.resolvePath('d'))], [[], ['private', 'private/b', 'z', 'z/two']])
  t.equal(fs.readFileSync(fileResult.resolvePath('d/z/two'), 'utf8'), 'linked', 'a hard link without its first name')
  t.equal(
    fs.statSync(fileResult.resolvePath('d/private')).mode & 0o777,
    0o700,
    'the directories above keep their modes',
  )
  const directoryResult = await extract('d/z/', 'd/private', 'd/priv')
  t.same(directoryResult.failed, ['NOT_FOUND d/priv'])
  t.same(listTreePaths(directoryResult.resolvePath('d')), ['private', 'private/b', 'private/c', 'z', 'z/one', 'z/two'])
  t.equal(fs.statSync(directoryResult.resolvePath('d/z/one')).nlink, 2)
  const missingResult = await extract('d/private/none')
  t.same([missingResult.failed, fs.existsSync(missingResult.resolvePath('.'))], [['NOT_FOUND d/private/none'], false])
})

t.test('a duplicate name replaces the earlier entry, and a hard link keeps the earlier contents', async (t) => {
  const container = await encryptWithTestKey(
    buildRawTar([
      { path: 'a', body: 'first' },
      { path: 'b', type: 'Link', linkpath: 'a' },
      { path: 'a', body: 'second' },
    ]),
  )
  const directory = createTempDirectory(t)
  for (const options of [{ paths: ['b'] }, { overwrite: true }]) {
    await extractArchive(container, directory, { key, ...options })
    t.equal(fs.readFileSync(join(directory, 'b'), 'utf8'), 'first')
  }
  t.equal(fs.readFileSync(join(directory, 'a'), 'utf8'), 'second')
})

t.test('a truncated or malformed tar is rejected', async (t) => {
  const tar = buildRawTar([
    { path: 'a', body: 'a' },
    { path: 'b', body: createSeededBytes(2000) },
  ])
  for (const [bytes, message] of [
    ['', /holds no tar/],
    [createSeededBytes(5000), /holds no tar/],
    [tar.subarray(0, 1000), /truncated/],
    [tar.subarray(0, 2000), /truncated/],
    [flipBit(tar, 1024), /bad tar header at byte 1024/],
    [Buffer.from(tar).fill(0, 1024, 1536), /bad tar header at byte 1024/],
    [buildRawTar([{ path: 'x', type: 'ExtendedHeader', body: '0 path=a\n' }]), /bad tar header/],
    [buildRawTar([{ path: 'x', type: 'ExtendedHeader', size: 2 ** 32 }]), /over 1 MiB/],
  ]) {
    const directory = createTempDirectory(t)
    await t.rejects(extractArchive(await encryptWithTestKey(bytes), directory, { key }), {
      code: 'BAD_ARCHIVE',
      message,
    })
    t.notOk(fs.existsSync(join(directory, 'b')))
  }
})

t.test('-f refuses to replace the symbolic link through which an input was read', async (t) => {
  const { run, path, directory, readText } = await createArchiveWorkspace(t, [])
  writeFileTree(directory, { 'disk/data/a': 'good', 'disk/config': 'good' })
  for (const name of ['data', 'config']) fs.symlinkSync(`disk/${name}`, path(name))
  t.match(await run(['encrypt', 'data', 'config', '-o', 'b.ccr', '-k', 'key']), { code: 0 })
  writeFileTree(directory, { 'disk/data/a': 'corrupt', 'disk/config': 'corrupt' })
  const { code, stderr } = await run(['extract', 'b.ccr', '-f', '-k', 'key'])
  t.equal(code, 1)
  for (const name of ['data', 'config']) {
    t.match(stderr, new RegExp(`"${name}" is a symbolic link.* -C`))
    t.equal(fs.readlinkSync(path(name)), `disk/${name}`)
  }
  t.match(await run(['extract', 'b.ccr', '-f', '-C', 'disk', '-k', 'key']), { code: 0 })
  t.same([readText('data/a'), readText('config')], ['good', 'good'])
})

t.test('a stored archive marks a file that was read through a symbolic link', async (t) => {
  const directory = createTempDirectory(t)
  fs.symlinkSync('elsewhere', join(directory, 'config'))
  const options = { key: await readKeyFile(getFixturePath('archives/key')), overwrite: true }
  await t.rejects(
    extractArchive(getFixturePath('archives/followed-link.tar.ccr'), directory, options),
    /is a symbolic link/,
  )
})
