import fs from 'node:fs'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import t from 'tap'
import { ACCESS_ACL, formatAcl } from '../../lib/archive/acl.js'
import { compareArchive, extractArchive, listArchive } from '../../lib/archive/index.js'
import { readOwners } from '../../lib/archive/owners.js'
import { loadNativeFiles } from '../../lib/native/files.js'
import { listTreePaths, writeFileTree, buildRawTar } from '../support/backups.js'
import { matchArgumentError, MiB, createSeededBytes, createTempDirectory } from '../support/common.js'
import {
  collect,
  extractToTempDirectory,
  buildIndexedTar,
  key,
  generateFiles,
  getOwnerAndMode,
  createOneShotStream,
  encryptWithTestKey,
  packToBuffer,
  runUnprivileged,
} from './support.js'

t.setTimeout(300_000)
const IS_ROOT = process.getuid() === 0
const buildArchive = (entries) => encryptWithTestKey(buildRawTar(entries))

/** Replaces a function of node:fs until the test ends. */
function patchFsFunction(t, name, replacement) {
  const original = fs[name]
  fs[name] = (...args) => replacement(original, ...args)
  t.teardown(() => (fs[name] = original))
}

t.test('owners and set-id bits are restored only with sameOwner', async (t) => {
  const owner = { uid: 4001, gid: 4002 }
  const archive = await buildArchive([
    { path: 'd/', type: 'Directory', mode: 0o2750, ...owner },
    { path: 'd/tool', mode: 0o4755, body: 'x', ...owner },
    { path: 'd/large', mode: 0o2755, body: createSeededBytes(MiB), ...owner },
    { path: 'd/link', type: 'SymbolicLink', linkpath: 'tool', ...owner },
    { path: 'd/named', mode: 0o600, ...owner, uname: 'root', gname: 'no such group' },
    { path: 'd/ownerless', mode: 0o4755 },
  ])
  const getOwners = (directory) =>
    ['', 'tool', 'large', 'named', 'ownerless'].map((name) => getOwnerAndMode(join(directory, 'd', name)))
  const withCurrentOwner = (...modes) => modes.map((mode) => [process.geteuid(), process.getegid(), mode])
  const modesWithoutSetId = [0o700, 0o755, 0o755, 0o600, 0o755]
  const [directoryOwner, ...fileOwners] = withCurrentOwner(...modesWithoutSetId)
  t.same(getOwners((await extractToTempDirectory(t, archive)).directory), [
    IS_ROOT ? [0, 4002, 0o750] : directoryOwner,
    ...fileOwners,
  ])

  const directory = createTempDirectory(t)
  await runUnprivileged(directory, async () => {
    const errors = []
    await extractArchive(archive, directory, { key, sameOwner: true, onError: ({ message }) => errors.push(message) })
    t.match(errors, { length: 6, 0: /is restored, but not its owner. That needs root/ })
    t.same(getOwners(directory), withCurrentOwner(...modesWithoutSetId))
  })
  if (!IS_ROOT) return
  const result = await extractToTempDirectory(t, archive, { sameOwner: true })
  t.same(getOwners(result.directory), [
    [4001, 4002, 0o2750],
    [4001, 4002, 0o4755],
    [4001, 4002, 0o2755],
    [0, 4002, 0o600],
    [0, 0, 0o755],
  ])
  t.equal(getOwnerAndMode(join(result.directory, 'd/link'))[0], 4001)
  t.same(
    result.errors.map(({ path }) => path),
    ['d/ownerless'],
  )
})

t.test("the permissions of the archive's group never apply to another group", async (t) => {
  const acl = 'user::rw-,user:4001:r--,group::r--,mask::r--,other::---'
  const items = [
    { name: 'd', type: 'folder', mode: 0o755 },
    { name: 'd/own', mode: 0o640 },
    ...['d/a', 'd/b'].map((name) => ({ name, mode: 0o640, gid: 4002 })),
    { name: 'd/denied', mode: 0o604, gid: 4002 },
    { name: 'd/public', mode: 0o664, gid: 4002 },
    { name: 'd/acl', mode: 0o640, gid: 4002, acl },
  ]
  const archive = await encryptWithTestKey(await buildIndexedTar(items))
  const getGroupsAndModes = (root) => items.slice(1, -1).map(({ name }) => getOwnerAndMode(join(root, name)).slice(1))
  const gid = process.getegid()
  const directory = createTempDirectory(t)
  await runUnprivileged(directory, () => extractArchive(archive, directory, { key }))
  const restricted = [0o640, 0o600, 0o600, 0o600, 0o644].map((mode) => [gid, mode])
  t.same(getGroupsAndModes(directory), restricted)
  const storedAcl = loadNativeFiles()?.getXattr(join(directory, 'd/acl'), ACCESS_ACL)
  if (storedAcl) t.equal(formatAcl(storedAcl, readOwners()), acl.replace('group::r--', 'group::---'))
  await extractArchive(archive, directory, { key, overwrite: true })
  t.same(getGroupsAndModes(directory), restricted, 'a replaced file keeps its group, which gains nothing')
  if (!IS_ROOT) return
  t.same(
    getGroupsAndModes((await extractToTempDirectory(t, archive)).directory),
    items.slice(1, -1).map((item) => [item.gid ?? gid, item.mode]),
  )
})

t.test('a file is restored into a read-only directory, whose mode is preserved', async (t) => {
  const archive = await buildArchive([
    { path: 'locked/', type: 'Directory', mode: 0o555 },
    ...['old', 'new', 'sub/file'].map((name) => ({ path: `locked/${name}`, body: 'restored' })),
    { path: 'locked/large', body: createSeededBytes(MiB) },
    { path: 'locked/link', type: 'SymbolicLink', linkpath: 'new' },
  ])
  const directory = createTempDirectory(t)
  writeFileTree(directory, { 'locked/old': 'old' })
  fs.chmodSync(join(directory, 'locked'), 0o555)
  for (const name of ['old', 'new', 'sub/file', 'large', 'link']) {
    const options = { key, paths: [`locked/${name}`], overwrite: name === 'old' }
    t.match(await runUnprivileged(directory, () => extractArchive(archive, directory, options)), { entries: 1 })
    t.equal(getOwnerAndMode(join(directory, 'locked'))[2], 0o555)
  }
  t.same(listTreePaths(join(directory, 'locked')), ['large', 'link', 'new', 'old', 'sub', 'sub/file'])
  t.equal(fs.readFileSync(join(directory, 'locked/old'), 'utf8'), 'restored')
  fs.chmodSync(join(directory, 'locked'), 0o755)
})

t.test('a file is flushed before it replaces another, and a new one is not flushed', async (t) => {
  const files = generateFiles(60, (index) => createSeededBytes(index === 7 ? MiB : 100, index))
  const archive = await buildArchive(Object.entries(files).map(([path, body]) => ({ path, body })))
  const flushed = new Set()
  const unflushedRenames = []
  patchFsFunction(t, 'fsync', (original, fd, done) =>
    original(fd, (error) => (flushed.add(fs.fstatSync(fd).ino), done(error))),
  )
  patchFsFunction(t, 'renameSync', (original, from, to) => {
    if (fs.existsSync(to) && !flushed.delete(fs.statSync(from).ino)) unflushedRenames.push(to)
    return original(from, to)
  })
  const { directory } = await extractToTempDirectory(t, archive)
  t.equal(flushed.size, 0)
  t.match(await extractArchive(archive, directory, { key, overwrite: true }), { entries: 60 })
  t.same([unflushedRenames, listTreePaths(directory).length], [[], 62])
})

t.test('a failed fsync preserves the existing file', async (t) => {
  const directory = createTempDirectory(t)
  writeFileTree(directory, { a: 'old' })
  const accessError = Object.assign(new Error('EACCES: fsync'), { code: 'EACCES', syscall: 'fsync', errno: -13 })
  patchFsFunction(t, 'fsync', (original, fd, done) => done(accessError))
  const archive = await buildArchive([{ path: 'a', body: 'new' }])
  await t.rejects(extractArchive(archive, directory, { key, overwrite: true }), { code: 'IO_FAILED' })
  t.same([listTreePaths(directory), fs.readFileSync(join(directory, 'a'), 'utf8')], [['a'], 'old'])
})

t.test('a partially written file is never visible under its final name', async (t) => {
  const files = {
    top: createSeededBytes(10),
    ...generateFiles(120, (index) => createSeededBytes(index === 70 ? MiB : 100, index)),
  }
  const archive = await buildArchive(Object.entries(files).map(([path, body]) => ({ path, body })))
  const directory = createTempDirectory(t)
  const isPartial = (name) =>
    ![undefined, files[name].length].includes(fs.statSync(join(directory, name), { throwIfNoEntry: false })?.size)
  let [checkCount, partialCount] = [0, 0]
  patchFsFunction(t, 'openSync', (original, ...args) => {
    const fd = original(...args)
    checkCount++
    partialCount += Object.keys(files).filter(isPartial).length
    return fd
  })
  await extractArchive(archive, directory, { key })
  t.same([checkCount > 120, partialCount, listTreePaths(directory).length], [true, 0, 124])
})

t.test('the library reads every kind of source', async (t) => {
  const root = createTempDirectory(t)
  writeFileTree(root, { 'd/a': 'a', 'd/large': createSeededBytes(MiB) })
  fs.linkSync(join(root, 'd/a'), join(root, 'd/b'))
  const container = await encryptWithTestKey(await packToBuffer(join(root, 'd')))
  const path = join(root, 'a.ccr')
  fs.writeFileSync(path, container)
  const fd = fs.openSync(path)
  t.teardown(() => fs.closeSync(fd))
  const streams = [
    () => fs.createReadStream(path),
    () => Readable.toWeb(fs.createReadStream(path)),
    () => new Blob([container]),
  ]
  for (const source of [() => path, () => container, () => ({ fd }), ...streams]) {
    t.equal((await collect(listArchive(source(), { key }))).length, 4)
    t.match(await extractToTempDirectory(t, source()), { entries: 4, size: MiB + 1, errors: { length: 0 } })
  }
  const { errors } = await extractToTempDirectory(t, createOneShotStream(container), { paths: ['d/b'] })
  t.match(errors, [{ path: 'd/b', message: /a pipe cannot be read again/ }])
  const stream = fs.createReadStream(path)
  for await (const entry of listArchive(stream, { key })) if (entry) break
  await new Promise((resolve) => (stream.closed ? resolve() : stream.on('close', resolve)))
  await t.rejects(
    extractArchive(path, root, { key }),
    { code: 'EXISTS' },
    'without onError, the first failure is thrown',
  )
  await t.rejects(extractArchive(path, root, { key, force: true }), /no option "force"/)
  await t.rejects(extractArchive(path, process.stdout, { key }), matchArgumentError('must be'))
})

t.test('an abort after the last entry rejects, because a hard link may still lack its contents', async (t) => {
  const items = [
    { name: 'original', body: createSeededBytes(70_000) },
    { name: 'link', type: 'hardlink', target: 'original' },
  ]
  const controller = new AbortController()
  const reason = new Error('Stopped')
  const options = { paths: ['link'], signal: controller.signal, onProgress: () => controller.abort(reason) }
  await t.rejects(extractToTempDirectory(t, await encryptWithTestKey(await buildIndexedTar(items)), options), reason)
})

t.test('a FileHandle with short writes receives every byte', async (t) => {
  const path = join(createTempDirectory(t), 'out')
  const handle = await fs.promises.open(path, 'w')
  const write = handle.write.bind(handle)
  handle.write = (bytes) => write(bytes.subarray(0, 2))
  await extractArchive(await buildArchive([{ path: 'a', body: 'hello' }]), handle, { key })
  await handle.close()
  t.equal(fs.readFileSync(path, 'utf8'), 'hello')
})

t.test('every reader rejects an empty "paths" or "include" array', async (t) => {
  const directory = createTempDirectory(t)
  const container = await buildArchive([{ path: 'a', body: 'archived' }])
  const readers = [
    (options) => extractArchive(container, directory, options),
    (options) => extractArchive(container, directory, { ...options, overwrite: true }),
    (options) => Array.fromAsync(listArchive(container, options)),
    (options) => compareArchive(container, directory, options),
  ]
  for (const [name, otherName] of [
    ['paths', 'include'],
    ['include', 'paths'],
  ]) {
    const expected = { name: 'RangeError', message: `"${name}" must not be empty` }
    for (const read of readers) {
      await t.rejects(Promise.try(read, { key, [name]: [] }), expected)
      await t.rejects(Promise.try(read, { key, [name]: [], [otherName]: ['a'] }), expected)
    }
  }
  t.same(fs.readdirSync(directory), [])
  t.match(await extractArchive(container, directory, { key, paths: undefined, exclude: [] }), { entries: 1 })
})
