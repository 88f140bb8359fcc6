// `encrypt` of directories, through the command line. Each case starts one or more processes.

import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { decrypt, inspect } from '../../lib/index.js'
import {
  parseJsonLines,
  listTreePaths,
  writeFileTree,
  writeEdgeCaseTree,
  snapshotTree,
  TEMPORARY_PATH_PATTERN,
  createFaultOptions,
} from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'
import { MiB, createSeededBytes, assertSameBytes } from '../support/common.js'
import { extractToBuffer, extractToTempDirectory, listArchivePaths } from './support.js'

t.jobs = 2
t.setTimeout(300_000)
const LARGE = createSeededBytes(3 * MiB)
const KEY = ['-k', 'key']
const splitLines = ({ stdout }) => stdout.trimEnd().split('\n')

t.test('a directory round-trips', async (t) => {
  const { run, path, key } = createWorkspace(t)
  writeEdgeCaseTree(path('tree'))
  t.match(await run(['encrypt', 'tree/', ...KEY]), { code: 0, stderr: /^$/ })
  t.has((await inspect(path('tree.tar.ccr'), { key })).metadata, { name: 'tree.tar', type: 'application/x-tar' })
  t.equal(fs.statSync(path('tree.tar.ccr')).mode & 0o777, 0o600)
  for (const flags of [[], ['-f']]) {
    t.match(await run(['extract', 'tree.tar.ccr', '-C', 'out', ...KEY, ...flags]), { code: 0, stderr: /^$/ })
    t.strictSame(snapshotTree(path('out/tree')), snapshotTree(path('tree')))
  }
  const listed = splitLines(await run(['list', 'tree.tar.ccr', ...KEY]))
  t.equal(listed.length, Object.keys(snapshotTree(path('tree'))).length)
  t.ok(listed.includes('tree/empty/') && listed.includes('tree/two\\u000alines é'))
  t.match(
    await run(['extract', 'tree.tar.ccr', '-C', 'each', ...KEY, ...listed]),
    { code: 0 },
    'paths as printed by list',
  )
  t.strictSame(snapshotTree(path('each/tree')), snapshotTree(path('tree')))
})

t.test('the output is named after the directory, and is never inside itself', async (t) => {
  const { run, path } = createWorkspace(t)
  writeFileTree(path('d'), { a: 'a' })
  const key = ['-k', path('key')]
  const insideOptions = { cwd: path('d') }
  t.match(await run(['encrypt', '.', ...key], insideOptions), { code: 0 })
  t.same(splitLines(await run(['list', 'd.tar.ccr', ...KEY])), ['d/', 'd/a'])
  for (const flags of [[], ['-f']])
    t.match(await run(['encrypt', '.', '-o', 'in', ...key, ...flags], insideOptions), { code: 0 })
  t.same(splitLines(await run(['list', 'd/in', ...KEY])), ['d/', 'd/a'])
  const fd = fs.openSync(path('d/in'), 'w')
  t.match(await run(['encrypt', 'd', '-o', '-', ...KEY], { stdio: ['pipe', fd, 'pipe'] }), { code: 0 })
  fs.closeSync(fd)
  t.same(splitLines(await run(['list', 'd/in', ...KEY])), ['d/', 'd/a'])
  t.match(await run(['encrypt', '/', ...KEY]), { code: 2, stderr: /no base name/ })
})

const FAULT_CASES = [
  [{ on: 'read', path: 'd/b$', after: 1, effect: 'append', victim: 'd/b' }, /"d\/b" changed/],
  [{ on: 'read', path: 'd/b$', after: 1, effect: 'truncate', victim: 'd/b' }, /"d\/b" changed/],
  [{ on: 'open', path: 'd/a$', effect: 'remove', victim: 'd/c' }, /"d\/c" vanished/],
  [{ on: 'open', path: 'd/a$', effect: 'EACCES' }, /Cannot read "d\/a": permission/],
  [{ on: 'scandir', path: 'd/c$', effect: 'EACCES' }, /Cannot read "d\/c": permission/],
  [{ on: 'read', path: 'd/b$', after: 1, effect: 'EIO' }, /Cannot read "d\/b": the device/],
  [{ on: 'write', path: TEMPORARY_PATH_PATTERN, after: 2, effect: 'ENOSPC' }, /disk is full/],
  [{ on: 'write', path: TEMPORARY_PATH_PATTERN, after: 2, effect: 'SIGINT' }],
  [{ on: 'write', path: TEMPORARY_PATH_PATTERN, after: 2, effect: 'SIGKILL' }],
]
for (const [fault, stderr] of FAULT_CASES) {
  t.test(`${fault.effect} at ${fault.on} preserves the previous backup`, async (t) => {
    const { run, path, directory } = createWorkspace(t)
    writeFileTree(directory, { 'd/a': 'a', 'd/b': createSeededBytes(3 * MiB), 'd/c/d': 'd', 'd.tar.ccr': 'earlier' })
    const result = await run(['encrypt', 'd', '-f', ...KEY], createFaultOptions(fault))
    t.match(result, stderr ? { code: 1, stderr } : { signal: fault.effect })
    t.equal(fs.readFileSync(path('d.tar.ccr'), 'utf8'), 'earlier')
    if (fault.effect !== 'SIGKILL') t.same(fs.readdirSync(directory).sort(), ['d', 'd.tar.ccr', 'key'])
  })
}

t.test('a failed backup to a pipe produces a truncated container', async (t) => {
  const { run, directory, key } = createWorkspace(t)
  writeFileTree(directory, { 'd/a': createSeededBytes(3 * MiB), 'd/b': 'b', 'd/c': 'c' })
  const fault = createFaultOptions({ on: 'open', path: 'd/c$', effect: 'EIO' })
  const { code, bytes } = await run(['encrypt', 'd', '-o', '-', ...KEY], fault)
  t.equal(code, 1)
  // The output may stop between two frames, or inside one.
  await t.rejects(decrypt(bytes, { key }), { code: /^(TRUNCATED|END_DAMAGED)$/ })
})

t.test('short reads and writes lose no data', async (t) => {
  const { run, path, directory } = createWorkspace(t)
  writeFileTree(directory, { 'd/a': 'small', 'd/b': createSeededBytes(2 * MiB) })
  for (const on of ['read', 'write']) {
    const fault = createFaultOptions({ on, path: '', effect: 'short' })
    t.match(await run(['encrypt', 'd', '-f', ...KEY], fault), { code: 0 })
    t.match(await run(['extract', 'd.tar.ccr', '-C', on, ...KEY], fault), { code: 0 })
    t.strictSame(snapshotTree(path(`${on}/d`)), snapshotTree(path('d')))
  }
})

for (const [fault, path, message, expectedFiles] of [
  [
    { on: 'read', path: 'd/b$', after: 1, effect: 'append', victim: 'd/b' },
    'd/b',
    /changed.*out of date or mixed/,
    { b: LARGE },
  ],
  [{ on: 'read', path: 'd/a$', effect: 'append', victim: 'd/a' }, 'd/a', /changed/, { a: Buffer.from('amore') }],
  [
    { on: 'read', path: 'd/b$', after: 1, effect: 'truncate', victim: 'd/b' },
    'd/b',
    /Zeros replace its last \d+ bytes/,
  ],
  [{ on: 'read', path: 'd/b$', after: 1, effect: 'EIO' }, 'd/b', /device reported.*Zeros replace/],
  [{ on: 'read', path: 'd/a$', effect: 'EIO' }, 'd/a', /device reported.*omitted/, { a: null }],
  [{ on: 'open', path: 'd/a$', effect: 'EACCES' }, 'd/a', /permission.*omitted/, { a: null }],
  [{ on: 'open', path: 'd/a$', effect: 'remove', victim: 'd/c' }, 'd/c', /vanished/, { c: null }],
  [{ on: 'scandir', path: 'd/c$', effect: 'EACCES' }, 'd/c', /permission/, { c: null }],
]) {
  t.test(`--keep-going reports ${path} after ${fault.effect} at ${fault.on}, and stores the other files`, async (t) => {
    const { run, directory, key, path: resolvePath } = createWorkspace(t)
    writeFileTree(directory, { 'd/a': 'a', 'd/b': LARGE, 'd/c/d': 'd', 'd/z': 'z' })
    const { code, stdout, stderr } = await run(
      ['encrypt', 'd', '--keep-going', '--json', ...KEY],
      createFaultOptions(fault),
    )
    t.match([code, stderr, parseJsonLines(stdout)[0].problems], [5, message, { length: 1, 0: { path } }])
    const {
      directory: outputDirectory,
      errors,
      warnings,
    } = await extractToTempDirectory(t, resolvePath('d.tar.ccr'), { key })
    t.match(errors, { length: 1, 0: { path, code: 'INCOMPLETE' } })
    t.same([warnings, fs.readFileSync(join(outputDirectory, 'd/z'), 'utf8')], [[], 'z'])
    for (const [name, bytes] of Object.entries(expectedFiles ?? {})) {
      if (bytes) assertSameBytes(t, fs.readFileSync(join(outputDirectory, 'd', name)), bytes)
      else t.notOk(fs.existsSync(join(outputDirectory, 'd', name)))
    }
  })
}

t.test('--keep-going still fails if the input directory is unreadable', async (t) => {
  const { run, directory, path } = createWorkspace(t)
  writeFileTree(directory, { 'd/a': 'a', 'd.tar.ccr': 'earlier' })
  const fault = createFaultOptions({ on: 'scandir', path: '^d$', effect: 'EACCES' })
  t.match(await run(['encrypt', 'd', '-f', '--keep-going', ...KEY], fault), { code: 1 })
  t.equal(fs.readFileSync(path('d.tar.ccr'), 'utf8'), 'earlier')
  t.match(await run(['encrypt', 'd', '-f', '--keep-going', ...KEY]), { code: 0 })
})

t.test('a hard link whose first name could not be read holds the contents itself', async (t) => {
  const { run, directory, path, key } = createWorkspace(t)
  writeFileTree(directory, { 'd/a': 'linked' })
  fs.linkSync(path('d/a'), path('d/b'))
  await run(
    ['encrypt', 'd', '--keep-going', ...KEY],
    createFaultOptions({ on: 'open', path: 'd/a$', effect: 'EACCES' }),
  )
  t.equal(String(await extractToBuffer(path('d.tar.ccr'), { key, paths: ['d/b'] })), 'linked')
})

t.test('--exclude-from accepts a BOM, CRLF, blank lines and trailing spaces', async (t) => {
  const { run, directory, path, key } = createWorkspace(t)
  writeFileTree(directory, {
    'd/a': '',
    'd/b': '',
    'd/c': '',
    'd/e': '',
    'd/sub/e': '',
    list: '\ufeffa\r\n\r\nb  \r\n',
  })
  writeFileTree(directory, { wide: Buffer.from('\ufeffa\n', 'utf16le') })
  const encrypt = (...args) => run(['encrypt', '.', '-f', '-k', path('key'), ...args], { cwd: path('d') })
  t.match(await encrypt('--exclude-from', '../list', '--exclude', './e'), { code: 0 })
  t.same(await listArchivePaths(path('d.tar.ccr'), { key }), ['d', 'd/c', 'd/sub', 'd/sub/e'])
  t.match(await encrypt('--exclude-from', '../wide'), { code: 2, stderr: /not UTF-8/ })
  t.match(await encrypt('--exclude-from', 'absent'), { code: 2, stderr: /cannot read "absent"/ })
  t.match(await encrypt('--exclude', '*', '--fail-if-empty'), { code: 1, stderr: /is empty/ })
  t.match(await run(['encrypt', 'list', '--exclude', 'a', ...KEY]), { code: 2, stderr: /applies to directories/ })
})

t.test('--exclude applies to the inputs of a glob, for one output or several', async (t) => {
  const { run, directory, path, key } = createWorkspace(t)
  writeFileTree(directory, { 'srv/app.log': 'a', 'srv/private/b': 'b', 'srv/readme': 'c' })
  fs.mkdirSync(path('out'))
  const command = 'encrypt srv/app.log srv/private srv/readme --exclude private --exclude *.log'
  const args = [...command.split(' '), ...KEY]
  t.match(await run([...args, '-o', 'all.ccr']), { code: 0, stderr: /"srv\/private" matches an exclude pattern/ })
  t.same(await listArchivePaths(path('all.ccr'), { key }), ['readme'])
  t.match(await run([...args, '-o', 'out']), { code: 0 })
  t.same(fs.readdirSync(path('out')), ['readme.ccr'])
  t.match(await run([...args, '--exclude', 'readme', '-f', '-o', 'all.ccr']), { code: 1, stderr: /Every input/ })
})

t.test('patterns from a pipe apply to every archive', async (t) => {
  const { run, directory, path, key } = createWorkspace(t)
  writeFileTree(directory, { 'a/file': 'a', 'a/secret': 'b', 'b/file': 'c', 'b/secret': 'd' })
  execFileSync('mkfifo', [path('patterns')])
  const [result] = await Promise.all([
    run(['encrypt', 'a', 'b', '--exclude-from', 'patterns', ...KEY]),
    fs.promises.writeFile(path('patterns'), 'secret\n'),
  ])
  t.match(result, { code: 0 })
  for (const name of ['a', 'b'])
    t.same(await listArchivePaths(path(`${name}.tar.ccr`), { key }), [name, `${name}/file`])
})

t.test('a directory on another file system is stored empty', async (t) => {
  const { run, directory, path, key } = createWorkspace(t)
  // Mounting needs privileges, so lstat is stubbed to report another device.
  const preload = `import fs from 'node:fs'
    const { lstatSync } = fs
    fs.lstatSync = (path, options) => Object.assign(lstatSync(path, options), /mounted/.test(path) && { dev: 1n << 60n })`
  writeFileTree(directory, { 'd/mounted/a': '', 'd/own/b': '', 'mount.mjs': preload })
  await run(['encrypt', 'd', '--one-file-system', ...KEY], { node: ['--import', './mount.mjs'] })
  t.same(await listArchivePaths(path('d.tar.ccr'), { key }), ['d', 'd/mounted', 'd/own', 'd/own/b'])
})

t.test('a path of over 4,096 bytes is stored and restored', async (t) => {
  const { run, path, key } = createWorkspace(t)
  const component = 'p'.repeat(200)
  // The tree is nested and unnested by renames, so that the test itself needs no long path.
  writeFileTree(path('d'), { small: 'deep', large: LARGE })
  fs.symlinkSync('small', path('d/link'))
  fs.linkSync(path('d/small'), path('d/hard'))
  for (let depth = 0; depth < 45; depth++) {
    fs.mkdirSync(path('next'))
    fs.renameSync(path('d'), path(`next/${component}`))
    fs.renameSync(path('next'), path('d'))
  }
  const results = [await run(['encrypt', 'd', ...KEY])]
  for (const flags of [[], ['-f']]) results.push(await run(['extract', 'd.tar.ccr', '-C', 'out', ...flags, ...KEY]))
  const listed = process.platform === 'linux' && (await listArchivePaths(path('d.tar.ccr'), { key }))
  for (const top of listed ? ['d', 'out/d'] : ['d']) {
    for (let depth = 0; depth < 45; depth++) {
      fs.renameSync(path(`${top}/${component}`), path('next'))
      fs.rmdirSync(path(top))
      fs.renameSync(path('next'), path(top))
    }
  }
  if (!listed) return t.match(results[0], { code: 1, stderr: /name is too long/ })
  t.match(results, Array(3).fill({ code: 0, stderr: /^$/ }))
  t.ok(listed.at(-1).length > 9000)
  t.same(listTreePaths(path('out')), ['d', 'd/hard', 'd/large', 'd/link', 'd/small'])
  t.same([fs.readFileSync(path('out/d/link'), 'utf8'), fs.statSync(path('out/d/hard')).nlink], ['deep', 2])
  assertSameBytes(t, fs.readFileSync(path('out/d/large')), LARGE)
})
