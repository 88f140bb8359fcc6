import fs from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { compareIds } from '../../lib/stores/id.js'
import { startProcess, startCli, createWorkspace } from '../support/cli.js'
import { MiB, createSeededBytes, assertSameBytes, createTempDirectory, waitUntil } from '../support/common.js'
import {
  collectBodyBytes,
  collectIds,
  listIds,
  createSegmentedSource,
  readBytes,
  readObjectVersion,
} from '../support/store-conformance/helpers.js'
import { mockCaseInsensitiveFs, mockPlatform, mockWindowsRename } from '../support/stores/platform-mocks.js'

t.setTimeout(600_000)
const createTextSource = (string) => createSegmentedSource(Buffer.from(string))

t.test('a page stats only its own files, and opens only the directories that it reaches', async (t) => {
  const directory = createTempDirectory(t)
  for (const name of 'abcd') {
    fs.mkdirSync(join(directory, name))
    for (let n = 100; n < 300; n++) fs.writeFileSync(join(directory, name, `${n}.ccr`), '')
  }
  const [stats, opens] = ['stat', 'readdir'].map((name) => t.capture(fs.promises, name, fs.promises[name]))
  t.same(await collectIds(fileStore(directory).list({ after: 'b/297', limit: 4 })), [
    'b/298',
    'b/299',
    'c/100',
    'c/101',
  ])
  t.same([stats().length, opens().length], [4, 3])
})

t.test('the next write recreates a removed root directory', async (t) => {
  const root = join(createTempDirectory(t), 'store')
  const store = fileStore(root)
  for (const id of ['a', 'b/c', 'd']) {
    fs.rmSync(root, { recursive: true, force: true })
    await store.write(id, createTextSource(id))
    t.same(await listIds(store), [id])
  }
})

t.test('locate resolves symbolic links, also for a root that does not exist', async (t) => {
  const directory = fs.realpathSync(createTempDirectory(t))
  fs.symlinkSync('real', join(directory, 'link'))
  t.same(await fileStore(join(directory, 'link/a')).locate(), { namespace: 'file', path: `${directory}/real/a/` })
})

t.test('every id that a write accepts is listed', async (t) => {
  const directory = createTempDirectory(t)
  const store = fileStore(directory)
  const sidecar = '.chunkcrypt-0123456789abcdef'
  const ids = [
    'lost+found/a',
    'real/a',
    '.ccr',
    'b.ccr/c',
    'é/\ufffd',
    '\ufeffa',
    '😀',
    `${sidecar}.tmp/a`,
    `${sidecar}.lock`,
  ]
  for (const id of ids) await store.write(id, createTextSource(id))
  fs.symlinkSync('real', join(directory, 'link'))
  for (const id of ['link/a', 'link/new/b', `${sidecar}.lock/a`])
    await t.rejects(store.write(id, createTextSource(id)), { code: 'INVALID_ID' }, id)
  await store.sweep({ olderThan: 0 })
  t.same(await collectIds(store.list()), ids.toSorted(compareIds))
})

t.test('a change to a version reports the hard links that keep the old bytes', async (t) => {
  const directory = createTempDirectory(t)
  const store = fileStore(directory)
  await store.write('a', createTextSource('first'))
  const linkAndGetVersion = (name) => {
    fs.linkSync(join(directory, 'a.ccr'), join(directory, name))
    return readObjectVersion(store, 'a')
  }
  t.match(await store.replaceHeader('a', await linkAndGetVersion('one'), Buffer.from('F')), { otherLinks: 1 })
  const version = await linkAndGetVersion('two')
  t.match(await store.write('a', createTextSource('second'), { version }), { otherLinks: 1 })
  const written = await store.replaceHeader('a', await readObjectVersion(store, 'a'), Buffer.from('S'))
  t.same(written, { version: await readObjectVersion(store, 'a') })
})

for (const platform of ['linux', 'win32']) {
  t.test(`a copy can replace the header (${platform})`, async (t) => {
    const store = fileStore(createTempDirectory(t))
    mockPlatform(t, platform)
    await store.write('a', createTextSource('old frames'))
    await store.copy('a', 'b', { header: Buffer.from('new') })
    t.same([String(await readBytes(store, 'a')), String(await readBytes(store, 'b'))], ['old frames', 'new frames'])
  })
}

t.test(
  'of concurrent writes to an unused id, one succeeds and returns its version, even without hard links',
  async (t) => {
    const store = fileStore(createTempDirectory(t))
    for (const id of ['linked', 'renamed']) {
      if (id === 'renamed')
        t.capture(fs.promises, 'link', () => Promise.reject(Object.assign(new Error(), { code: 'EPERM' })))
      const writes = ['0', '1', '2'].map((text) => store.write(id, createTextSource(text), { overwrite: false }))
      const outcomes = await Promise.all(writes.map((write) => write.catch(({ code }) => code)))
      const expected = Array(3).fill('EXISTS')
      expected[String(await readBytes(store, id))] = { version: await readObjectVersion(store, id) }
      t.same(outcomes, expected, id)
    }
  },
)

t.test('a write can set the modification time', async (t) => {
  const store = fileStore(createTempDirectory(t))
  const modified = new Date('2001-02-03T04:05:06Z')
  const { version } = await store.write('a', createTextSource('x'), { modified })
  t.match(await store.read('a', { length: 0 }), { version, modified })
})

t.test('a sweep skips the temporary file of a running or stopped encrypt, and removes it after SIGKILL', async (t) => {
  const { directory, path } = createWorkspace(t)
  const listTempFiles = () => fs.readdirSync(directory).filter((name) => name.endsWith('.tmp'))
  const sweep = () => fileStore(directory).sweep({ olderThan: 0 })
  async function startEncrypting(name) {
    const running = startCli(['encrypt', '-k', 'key', '-o', name], { cwd: directory, input: null })
    t.teardown(() => running.child.kill('SIGKILL'))
    running.child.stdin.write(createSeededBytes(1000))
    await waitUntil(() => listTempFiles().length === 1)
    return running
  }

  const live = await startEncrypting('a.ccr')
  live.child.kill('SIGSTOP')
  fs.utimesSync(path(listTempFiles()[0]), 0, 0)
  t.same(await sweep(), { removed: 0 })
  live.child.kill('SIGCONT')
  live.child.stdin.end()
  t.match(await live.done, { code: 0 })

  const killed = await startEncrypting('b.ccr')
  killed.child.kill('SIGKILL')
  await killed.done
  t.same(await sweep(), { removed: 1 })
  t.same(fs.readdirSync(directory).sort(), ['a.ccr', 'key'])
})

t.test(
  'a sweep ages a temporary file without an owner id by mtime, and one from another machine by its last change',
  async (t) => {
    const directory = createTempDirectory(t)
    const remoteTempName = '.chunkcrypt-0123456789abcdef_7_1_0123456789abcdef_1.tmp'
    for (const name of ['.chunkcrypt-0123456789abcdef.tmp', remoteTempName]) {
      fs.writeFileSync(join(directory, name), '')
      fs.utimesSync(join(directory, name), 1, 1)
    }
    t.same(await fileStore(directory).sweep({ olderThan: 60_000 }), { removed: 1 })
    t.same(fs.readdirSync(directory), [remoteTempName])
  },
)

for (const platform of ['linux', 'darwin']) {
  t.test(`on a disk that ignores case (${platform}), "A" is never the object "a"`, async (t) => {
    const directory = fs.realpathSync(createTempDirectory(t))
    mockPlatform(t, platform)
    mockCaseInsensitiveFs(t, directory)
    const store = fileStore(directory)
    for (const id of ['a', 'Bob/é', 'Юля/b']) await store.write(id, createTextSource(id))
    t.ok(await fs.promises.stat(join(directory, 'A.CCR')), 'the disk does ignore case')

    for (const [id, other] of Object.entries({ a: 'A', 'Bob/é': 'bob/é', 'Юля/b': 'юля/b' })) {
      const version = await readObjectVersion(store, id)
      await t.rejects(store.read(other), { code: 'NOT_FOUND' })
      await t.rejects(store.write(other, createTextSource('other')), { code: 'INVALID_ID', message: /letter case/ })
      await t.rejects(store.copy(id, other), { code: 'INVALID_ID' })
      await t.rejects(store.copy(other, 'copy'), { code: 'NOT_FOUND' })
      await t.rejects(store.replaceHeader(other, version, createSeededBytes(1)), { code: 'CHANGED' })
      await t.rejects(store.remove(other, { version }), { code: 'CHANGED' })
      await store.remove(other)
      t.equal(String(await readBytes(store, id)), id)
      await store.write(id, createTextSource('again'), { version })
    }
    await t.rejects(
      store.write('bob/new', createTextSource('x')),
      { code: 'INVALID_ID' },
      'it would be listed under another id',
    )

    const racing = await Promise.allSettled(['New', 'NEW', 'new'].map((id) => store.write(id, createTextSource(id))))
    t.equal(racing.filter(({ status }) => status === 'fulfilled').length, 1)
    const [winner] = (await listIds(store)).filter((id) => /new/i.test(id))
    t.equal(String(await readBytes(store, winner)), winner)

    for (const overwrite of [true, false]) {
      async function* createConflictingSource() {
        await store.write(`Late-${overwrite}/first`, createTextSource('first'))
        yield* createTextSource('second')
      }
      await t.rejects(
        store.write(`late-${overwrite}/second`, createConflictingSource(), { overwrite }),
        { code: 'INVALID_ID', message: /letter case/ },
        `a directory in another case is created during the write (overwrite: ${overwrite})`,
      )
    }
  })
}

t.test('on a platform that cannot replace an open file, a paused download does not block an upload', async (t) => {
  const directory = createTempDirectory(t)
  mockPlatform(t, 'win32')
  mockWindowsRename(t)
  const store = fileStore(directory)
  const [old, key, bytes] = [generateKey(), generateKey(), createSeededBytes(2 * MiB)]
  await createVault({ store, key: old }).put('a', createSeededBytes(2 * MiB, 1))
  const { body } = await store.read('a')
  await body.next()
  await createVault({ store, key: old }).put('a', bytes)
  await t.rejects(collectBodyBytes(body), { code: 'CHANGED' })

  // A hard link forces the rekey to write a copy, and a simulated virus scanner holds the file open for 300 ms.
  fs.linkSync(join(directory, 'a.ccr'), join(directory, 'snapshot'))
  const scanner = fs.openSync(join(directory, 'a.ccr'))
  setTimeout(() => fs.closeSync(scanner), 300)
  t.match(await createVault({ store, key, oldKeys: old }).rekey(), {
    rekeyed: 1,
    hardLinks: [{ id: 'a', otherLinks: 1 }],
  })
  const manyKeys = Array.from({ length: 12 }, () => generateKey())
  t.match(await createVault({ store, key: manyKeys, oldKeys: key }).rekey(), { rekeyed: 1 })
  await store.copy('a', 'b')
  const file = await createVault({ store, key: manyKeys, bindIds: false }).open('b')
  assertSameBytes(t, await file.read(), bytes)
  t.same(await readBytes(store, 'b', { offset: 9 * MiB }), Buffer.alloc(0))
  await file.close()
})

t.test("under Node's permission model, every operation works in a granted directory", async (t) => {
  const [directory, outside] = [createTempDirectory(t), createTempDirectory(t)]
  const project = fileURLToPath(new URL('../../', import.meta.url))
  const script = `
    import fs from 'node:fs'
    import { createVault, decryptFile, generateKey } from 'chunkcrypt'
    import { fileStore } from 'chunkcrypt/stores/file'
    const [directory, outside] = process.argv.slice(1)
    const writeFlags = []
    const { open } = fs.promises
    fs.promises.open = (path, flags, mode) => {
      if (flags & (fs.constants.O_WRONLY | fs.constants.O_RDWR)) writeFlags.push(flags)
      return open(path, flags, mode)
    }
    fs.promises.copyFile = () => Promise.reject(new Error('copyFile is not durable without fsync'))
    const [old, key] = [generateKey(), generateKey()]
    const store = fileStore(directory + '/data', { mode: 0o640 })
    const vault = createVault({ store, key: old })
    await vault.put('x/a', 'one', { overwrite: false })
    await vault.put('x/a', 'two', { ifMatch: '*' })
    await vault.move('x/a', 'b')
    const report = await createVault({ store, key, oldKeys: old }).rekey()
    for (const _ of [1, 2]) await decryptFile(directory + '/data/b.ccr', directory + '/data/b.txt', { key })
    const refused = await createVault({ store: fileStore(outside), key }).put('a', 'x').catch((error) => error)
    console.log(JSON.stringify({ report, writeFlags, swept: await vault.sweep({ olderThan: 0 }), refused: [refused.code, refused.message] }))`
  fs.mkdirSync(join(directory, 'data'), { mode: 0o770 })
  fs.chmodSync(join(directory, 'data'), 0o770)
  const flags = [
    '--permission',
    ...[project, fs.realpathSync(join(project, 'node_modules')), join(directory, 'data')].map(
      (path) => `--allow-fs-read=${join(path, '*')}`,
    ),
    `--allow-fs-write=${join(directory, 'data', '*')}`,
  ]
  const args = [...flags, '--no-warnings', '--input-type=module', '-e', script, directory, outside]
  const { stdout, stderr } = await startProcess(process.execPath, args, { cwd: project }).done
  t.equal(stderr, '')
  t.match(JSON.parse(stdout), { report: { rekeyed: 1 }, refused: ['STORE_FAILED', /--allow-fs-write/] })
  const { O_SYNC } = fs.constants
  const syncFlags = new Set(JSON.parse(stdout).writeFlags.map((flags) => flags & O_SYNC))
  t.same([...syncFlags], [O_SYNC], 'every file is written with O_SYNC')
  t.equal(fs.readFileSync(join(directory, 'data/b.txt'), 'utf8'), 'two')
  t.equal(fs.statSync(join(directory, 'data/b.ccr')).mode & 0o777, 0o640)
  t.same(fs.readdirSync(join(directory, 'data'), { recursive: true }).sort(), ['b.ccr', 'b.txt', 'x'])
})
