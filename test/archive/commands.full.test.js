// The cases of `list` and `extract` that need many processes.

import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import t from 'tap'
import { extractArchive } from '../../lib/archive/index.js'
import {
  parseJsonLines,
  listTreePaths,
  writeFileTree,
  TEMPORARY_PATH_PATTERN,
  createFaultOptions,
} from '../support/backups.js'
import { flipBit, MiB, createSeededBytes, assertSameBytes } from '../support/common.js'
import {
  extractToBuffer,
  key,
  generateFiles,
  getOwnerAndMode,
  listArchivePaths,
  createArchiveWorkspace,
} from './support.js'

t.setTimeout(600_000)
t.jobs = 2
const IS_ROOT = process.getuid() === 0
const KEY = ['-k', 'key']
const splitLines = ({ stdout }) => stdout.trimEnd().split('\n')

for (const [effect, on, outcome] of [
  ['ENOSPC', 'write', { code: 1, stderr: /disk is full/ }],
  ['EIO', 'read', { code: 1, stderr: /device reported/ }],
  ['SIGINT', 'write', { signal: 'SIGINT' }],
  ['SIGKILL', 'write', { signal: 'SIGKILL' }],
]) {
  t.test(`${effect} during extraction leaves the existing file intact`, async (t) => {
    const { extract, path, readText } = await createArchiveWorkspace(t, [
      { path: 'a', body: createSeededBytes(4 * MiB) },
    ])
    writeFileTree(path('out'), { a: 'earlier' })
    t.match(
      await extract(
        ['-f'],
        createFaultOptions({ on, path: on === 'read' ? 'a.ccr' : TEMPORARY_PATH_PATTERN, after: 8, effect }),
      ),
      outcome,
    )
    t.equal(readText('out/a'), 'earlier')
    if (effect !== 'SIGKILL') t.same(listTreePaths(path('out')), ['a'])
  })
}

t.test('damage in one file affects only that file', async (t) => {
  const last = createSeededBytes(300_000, 1)
  const entries = [
    { path: 'a', body: 'a' },
    { path: 'b', body: createSeededBytes(MiB) },
    { path: 'c', body: last },
  ]
  const { run, extract, path, container } = await createArchiveWorkspace(t, entries)
  fs.writeFileSync(path('a.ccr'), flipBit(container, 100_000))
  t.same(splitLines(await run(['list', 'a.ccr', ...KEY])), ['a', 'b', 'c'])
  t.match(await extract(['c']), { code: 0 })
  t.match(await extract(['-f']), { code: 4, stderr: /^chunkcrypt: b: / })
  t.same(listTreePaths(path('out')), ['a', 'c'])
  assertSameBytes(t, fs.readFileSync(path('out/c')), last)
})

t.test('overwriting requires -f, and the archive and the key file are never replaced', async (t) => {
  const entries = ['key', 'a.ccr', 'mine', 'new'].map((path) => ({ path, body: 'theirs' }))
  const { run, path, directory, readText, container, key } = await createArchiveWorkspace(t, [
    { path: './', type: 'Directory', mode: 0o777 },
    ...entries,
  ])
  writeFileTree(directory, { mine: 'mine' })
  t.match(await run(['extract', 'a.ccr', 'mine', 'new', ...KEY]), { code: 1, stderr: /"mine" already exists.*-f/ })
  t.same([readText('mine'), readText('new')], ['mine', 'theirs'])
  t.match(await run(['extract', 'a.ccr', '-f', ...KEY]), { code: 2, stderr: /never replaced/ })
  t.same([readText('mine'), readText('key').trim()], ['theirs', key.export()])
  assertSameBytes(t, fs.readFileSync(path('a.ccr')), container)
  t.equal(fs.statSync(directory).mode & 0o777, 0o700)
})

t.test('set-id bits are dropped, and control characters in names are escaped', async (t) => {
  const name = 'a\x1b[2J\u202e'
  const { run, extract, path } = await createArchiveWorkspace(t, [
    { path: name, mode: 0o6755, body: 'abc' },
    { path: 'link', type: 'SymbolicLink', linkpath: name, mode: 0o777 },
  ])
  t.same(splitLines(await run(['list', '-l', 'a.ccr', ...KEY])), [
    '-rwsr-sr-x ?/?                          3 2001-09-09 01:46:40 a\\u001b[2J\\u202e',
    'lrwxrwxrwx ?/?                          0 2001-09-09 01:46:40 link -> a\\u001b[2J\\u202e',
  ])
  const [first] = parseJsonLines((await run(['list', '--json', 'a.ccr', ...KEY])).stdout)
  t.strictSame(first, { path: name, type: 'file', size: 3, mode: 0o6755, modified: '2001-09-09T01:46:40.000Z' })
  await extract()
  t.equal(fs.statSync(path(`out/${name}`)).mode & 0o7777, 0o755)
  t.notMatch((await extract()).stderr.replaceAll('\n', ''), /\p{Cc}|\u202e/u)
})

t.test('list -l shows special bits and owners', async (t) => {
  const { runOnArchive } = await createArchiveWorkspace(t, [
    { path: 'a', mode: 0o4755, uid: 70, gid: 71, uname: 'postgres', gname: 'dba' },
    { path: 'b', mode: 0o6644, uid: 1000, gid: 0 },
    { path: 'c/', type: 'Directory', mode: 0o1777, uid: 0, gid: 0 },
    { path: 'd/', type: 'Directory', mode: 0o3770, uid: 0, gid: 0 },
  ])
  const lines = (await runOnArchive('list', ['-l'])).stdout.trim().split('\n')
  t.same(
    lines.map((line) => line.split(' ', 2).join(' ')),
    ['-rwsr-xr-x postgres/dba', '-rwSr-Sr-- 1000/0', 'drwxrwxrwt 0/0', 'drwxrws--T 0/0'],
  )
  t.match(parseJsonLines((await runOnArchive('list', ['--json', 'a'])).stdout), [
    { uid: 70, gid: 71, user: 'postgres', group: 'dba' },
  ])
})

t.test('display paths are unique, and each selects its entry', async (t) => {
  const names = ['a\nb', 'a\\u000ab', 'a\\\\u000ab', 'a\\xe9', 'back\\slash']
  const entries = names.map((path) => ({ path, body: path }))
  const latin1 = [
    { path: '././@LongLink', type: 'NextFileHasLongPath', body: Buffer.from('a\xe9', 'latin1') },
    { path: 'x', body: 'latin-1' },
  ]
  const { runOnArchive, path } = await createArchiveWorkspace(t, [...entries, ...latin1])
  const listed = (await runOnArchive('list', [])).stdout.trim().split('\n')
  t.same(listed, ['a\\u000ab', 'a\\\\u000ab', 'a\\\\\\\\u000ab', 'a\\\\xe9', 'back\\\\slash', 'a\\xe9'])
  for (const [index, name] of listed.entries()) {
    t.equal(String(await extractToBuffer(path('a.ccr'), { paths: [name] })), names[index] ?? 'latin-1')
  }
  t.equal(
    String(await extractToBuffer(path('a.ccr'), { paths: ['back\\slash'] })),
    'back\\slash',
    'an unescaped path also matches',
  )
  const json = parseJsonLines((await runOnArchive('list', ['--json'])).stdout)
  t.equal(new Set(json.map((entry) => entry.displayPath ?? entry.path)).size, 6)
})

t.test('paths and patterns filter list and extract', async (t) => {
  const files = ['etc/a.conf', 'etc/b.txt', 'etc/old/c.conf', 'srv/d.conf']
  const { runOnArchive, path } = await createArchiveWorkspace(t, [
    { path: 'etc/', type: 'Directory', mode: 0o750 },
    ...files.map((path) => ({ path, body: path })),
  ])
  for (const [options, expected] of [
    [{ include: ['*.conf'] }, [0, 2, 3]],
    [{ include: ['*.conf'], paths: ['etc'], exclude: ['old'] }, [0]],
    [{ include: ['old', 'd.*'] }, [2, 3]],
    [{ exclude: ['/etc'] }, [3]],
  ]) {
    t.same(
      await listArchivePaths(path('a.ccr'), options),
      expected.map((index) => files[index]),
    )
  }
  t.match(await runOnArchive('list', ['etc/old', 'none']), {
    code: 1,
    stdout: /^etc\/old\/c.conf\n$/,
    stderr: /"none" is not in/,
  })
  t.match(await runOnArchive('extract', ['--include', '*.conf', '--exclude', 'old', '-C', 'out']), { code: 0 })
  t.same(listTreePaths(path('out')), ['etc', 'etc/a.conf', 'srv', 'srv/d.conf'])
  t.equal(getOwnerAndMode(path('out/etc'))[2], 0o750)
  t.match(await runOnArchive('extract', ['--include', '*.cnf']), { code: 1, stderr: /"\*\.cnf" matches nothing/ })
  t.match(await runOnArchive('extract', ['*.conf']), { code: 1, stderr: /use --include/ })
  for (const [args, name] of [
    ['etc/old --exclude old', 'etc/old'],
    ['etc/old srv --exclude old', 'etc/old'],
    ['etc/old srv --include d.conf', 'etc/old'],
    ['--include c.conf --include d.conf --exclude old', 'c.conf'],
  ]) {
    for (const command of ['list', 'extract -f', 'compare']) {
      const [commandName, ...flags] = `${command} ${args}`.split(' ')
      const expected = { code: 1, stderr: `"${name}" selects only excluded entries` }
      t.match(await runOnArchive(commandName, flags), expected, `${command} ${args}`)
    }
  }
  for (const options of [
    { exclude: ['*'] },
    { paths: ['etc', 'srv'], exclude: ['etc'] },
    { include: ['*.conf'], exclude: ['etc', 'srv'] },
  ]) {
    await t.rejects(extractToBuffer(path('a.ccr'), options), { code: 'NOT_FOUND' })
  }
  t.same(await listArchivePaths(path('a.ccr'), { paths: ['etc', 'srv'], exclude: ['old'] }), [
    'etc',
    'etc/a.conf',
    'etc/b.txt',
    'srv/d.conf',
  ])
})

t.test('-O writes only file contents to stdout and creates no file', async (t) => {
  const large = createSeededBytes(3 * MiB)
  const { runOnArchive, directory } = await createArchiveWorkspace(t, [
    { path: 'd/', type: 'Directory' },
    { path: 'd/a', body: large },
    { path: 'd/link', type: 'SymbolicLink', linkpath: 'a' },
    { path: 'd/b', body: 'b' },
    ...['x', 'y'].map((path) => ({ path, type: 'Link', linkpath: 'd/b' })),
  ])
  const { code, bytes, stderr } = await runOnArchive('extract', ['-O', '--json'])
  assertSameBytes(t, bytes, Buffer.concat([large, Buffer.from('bbb')]))
  t.match([code, JSON.parse(stderr)], [0, { ok: true, entries: 4, output: '-' }])
  t.match(await runOnArchive('extract', ['--to-stdout', 'y']), { code: 0, stdout: /^b$/ })
  t.match(await runOnArchive('extract', ['-O', 'd']), { code: 0 })
  t.match(await runOnArchive('extract', ['-O', 'd/link', 'd/b']), {
    code: 1,
    stdout: /^b$/,
    stderr: /"d\/link" is a symbolic link to "a", and has no contents/,
  })
  t.match(await runOnArchive('extract', ['-O', '--include', 'li*']), {
    code: 1,
    stderr: /"d\/link" is a symbolic link/,
  })
  t.match(await runOnArchive('extract', ['-O', '--include', 'y']), { code: 0, stdout: /^b$/ })
  t.match(await runOnArchive('extract', ['-O', '--include', 'd']), { code: 0 })
  t.match(await runOnArchive('extract', ['-O', '-C', 'out']), { code: 2 })
  t.same(listTreePaths(directory), ['a.ccr', 'key'])
})

t.test('a replaced file keeps its owner', async (t) => {
  const { runOnArchive, path } = await createArchiveWorkspace(t, [
    { path: 'small', body: 'new', mode: 0o640, uid: 7, gid: 7 },
    { path: 'large', body: createSeededBytes(MiB), mode: 0o640, uid: 7, gid: 7 },
  ])
  const owner = IS_ROOT ? [4001, 4002] : [process.getuid(), process.getgroups().at(-1)]
  writeFileTree(path('out'), { small: 'old', large: 'old' })
  for (const name of ['small', 'large']) fs.chownSync(path(`out/${name}`), ...owner)
  t.match(await runOnArchive('extract', ['-f', '-C', 'out']), { code: 0 })
  for (const name of ['small', 'large']) t.same(getOwnerAndMode(path(`out/${name}`)), [...owner, 0o640])
  t.match(await runOnArchive('extract', ['-f', '-C', 'out', '--same-owner']), { code: IS_ROOT ? 0 : 1 })
  t.equal(getOwnerAndMode(path('out/small'))[0], IS_ROOT ? 7 : owner[0])
})

t.test('an interrupted restore leaves no temporary files', async (t) => {
  const files = generateFiles(4000, () => createSeededBytes(1000))
  const { runOnArchive, path } = await createArchiveWorkspace(
    t,
    Object.entries(files).map(([name, body]) => ({ path: `d/${name}`, body })),
  )
  const result = await runOnArchive(
    'extract',
    ['-C', 'out'],
    createFaultOptions({ on: 'read', path: 'a.ccr', after: 6, effect: 'SIGINT' }),
  )
  t.equal(result.signal, 'SIGINT')
  t.same(
    listTreePaths(path('out')).filter((name) => name.includes('.chunkcrypt-')),
    [],
  )

  const controller = new AbortController()
  const onProgress = ({ done }) => done > MiB && controller.abort()
  await t.rejects(extractArchive(path('a.ccr'), path('aborted'), { key, signal: controller.signal, onProgress }), {
    name: 'AbortError',
  })
  const names = listTreePaths(path('aborted'))
  t.ok(names.length > 50 && names.length < 4000 && names.every((name) => name.startsWith('d')))
})

t.test('modes and times are restored under Node’s permission model', async (t) => {
  const { runOnArchive, path } = await createArchiveWorkspace(
    t,
    ['a', 'd/b'].map((path) => ({ path, mode: 0o644 })),
  )
  const flag = process.allowedNodeEnvironmentFlags.has('--permission') ? '--permission' : '--experimental-permission'
  t.match(
    await runOnArchive('extract', ['-C', 'out'], {
      node: [flag, '--allow-fs-read=*', '--allow-fs-write=*'],
      warns: /ExperimentalWarning/,
    }),
    { code: 0 },
  )
  for (const name of ['a', 'd/b']) t.match(fs.statSync(path(`out/${name}`)), { mode: 0o100644, mtimeMs: 1e12 })
})

t.test(
  'a signal is handled during the creation of thousands of directories, and leaves no temporary files',
  async (t) => {
    const long = { path: '././@LongLink', type: 'NextFileHasLongPath', body: `${'d/'.repeat(4096)}f` }
    const { path, runOnArchive } = await createArchiveWorkspace(t, [long, { path: 'x' }])
    const fault = createFaultOptions({ on: 'mkdir', path: 'd/d/d', effect: 'SIGTERM' })
    const { signal } = await runOnArchive('extract', ['-C', 'out'], fault)
    t.same([signal, fs.readdirSync(path('out'))], ['SIGTERM', ['d']])
    const depth = execFileSync('find', [path('out/d'), '-delete', '-printf', '.']).length
    t.ok(depth < 4096, `it stopped at the depth ${depth}`)
  },
)
