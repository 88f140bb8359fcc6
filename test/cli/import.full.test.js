import fs from 'node:fs'
import t from 'tap'
import { createVault, generateKeyPair } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { listTreePaths, writeFileTree, TEMPORARY_PATH_PATTERN, createFaultOptions } from '../support/backups.js'
import { startCli } from '../support/cli.js'
import { assertSameBytes, waitUntil } from '../support/common.js'
import { FILES, setUpImport, STORED_NAMES } from './support/import.js'

t.jobs = 2
t.setTimeout(300_000)

for (const pair of [undefined, await generateKeyPair()]) {
  const flags = pair ? ['-r', pair.publicKey.export()] : ['-k', 'key']

  t.test(`a second run imports only changed files (${flags[0]})`, async (t) => {
    const { runImport, path, readStored } = setUpImport(t)
    writeFileTree(path('src'), Object.fromEntries(Array.from({ length: 20 }, (_, index) => [`times/${index}`, ''])))
    for (let index = 0; index < 20; index++) fs.utimesSync(path(`src/times/${index}`), 1, 1.7e9 + index * 0.04321)
    await runImport(flags)
    const before = fs.readFileSync(path('data/z.ccr'))
    writeFileTree(path('src'), { 'a.txt': 'TEXT', new: 'new' })
    t.match(await runImport(flags), { code: 0, imported: 2, upToDate: 23 })
    t.equal(String(await readStored('a.txt', pair?.privateKey)), 'TEXT')
    assertSameBytes(t, fs.readFileSync(path('data/z.ccr')), before)
  })

  t.test(`an upload or a damaged file is replaced only with -f (${flags[0]})`, async (t) => {
    const { runImport, path, readStored, key } = setUpImport(t)
    await runImport(flags)
    await createVault({ store: fileStore(path('data')), key: pair?.publicKey ?? key }).put('a.txt', 'upload')
    fs.truncateSync(path('data/z.ccr'), 20)
    t.match(await runImport(flags), { code: 1, upToDate: 2, failures: ['EXISTS src/a.txt', 'EXISTS src/z'] })
    t.equal(String(await readStored('a.txt', pair?.privateKey)), 'upload')
    t.match(await runImport([...flags, '-f']), { code: 0, imported: 2, upToDate: 2 })
  })
}

for (const [fault, expected] of [
  [{ on: 'fsync', path: TEMPORARY_PATH_PATTERN, after: 2, effect: 'SIGKILL' }, { signal: 'SIGKILL' }],
  [{ on: 'fsync', path: TEMPORARY_PATH_PATTERN, after: 2, effect: 'SIGINT' }, { signal: 'SIGINT' }],
  [
    { on: 'write', path: TEMPORARY_PATH_PATTERN, after: 3, effect: 'ENOSPC' },
    { code: 1, stderr: /disk is full/ },
  ],
  [
    { on: 'read', path: 'mp4$', after: 1, effect: 'EIO' },
    { code: 1, imported: 3 },
  ],
  [
    { on: 'scandir', path: 'films$', effect: 'EACCES' },
    { code: 1, imported: 3 },
  ],
  [
    { on: 'write', path: TEMPORARY_PATH_PATTERN, effect: 'short' },
    { code: 0, imported: 4 },
  ],
]) {
  t.test(`after ${fault.effect}, a second run completes the import`, async (t) => {
    const { runImport, path, readStored } = setUpImport(t)
    t.match(await runImport(['-k', 'key', '--threads', '1'], createFaultOptions(fault)), expected)
    // A recent temporary file would first be polled for a heartbeat for several seconds.
    const temporaryFiles = listTreePaths(path('data')).filter((name) => name.endsWith('.tmp'))
    for (const name of temporaryFiles) fs.utimesSync(path(`data/${name}`), 1, 1)
    t.equal(temporaryFiles.length > 0, fault.effect === 'SIGKILL')
    t.match(await runImport(), { code: 0 })
    t.same(listTreePaths(path('data')), STORED_NAMES)
    for (const [id, bytes] of Object.entries(FILES)) assertSameBytes(t, await readStored(id), bytes)
  })
}

t.test('import never reads its own output', async (t) => {
  const { runImport, path, run } = setUpImport(t)
  for (const imported of [4, 0]) t.match(await runImport(undefined, { to: 'src/films/data' }), { code: 0, imported })
  t.same(listTreePaths(path('src/films/data')), STORED_NAMES)
  for (const directories of [
    ['src', 'src/'],
    ['src/films', 'src'],
    ['key', 'data'],
    ['src', 'key'],
  ]) {
    t.match(await run(['import', ...directories, '-k', 'key']), { code: 2 }, directories.join(' '))
  }
})

t.test('import preserves the temporary file of a running encrypt, even a suspended one', async (t) => {
  const { runImport, directory, path, readStored } = setUpImport(t)
  fs.mkdirSync(path('data'))
  const { child, done } = startCli(['encrypt', '-k', 'key', '-o', 'data/dump.ccr'], { cwd: directory, input: null })
  t.teardown(() => child.kill('SIGKILL'))
  child.stdin.write('slow')
  await waitUntil(() => listTreePaths(path('data')).length > 0)
  child.kill('SIGSTOP')
  fs.utimesSync(path(`data/${listTreePaths(path('data'))[0]}`), 1, 1)
  t.match(await runImport(), { code: 0, imported: 4 })
  child.kill('SIGCONT')
  child.stdin.end(' dump')
  t.match(await done, { code: 0 })
  t.equal(String(await readStored('dump')), 'slow dump')
})
