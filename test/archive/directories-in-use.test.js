// What an archive holds or reports when data moves between entries while it is being written.

import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { writeFileTree } from '../support/backups.js'
import { MiB, createSeededBytes, createTempDirectory } from '../support/common.js'
import {
  collectErrors,
  interceptFsCalls,
  runBeforeFirstRead,
  throwAccessDenied,
  waitForClockLag,
} from './change-support.js'
import { encryptWithTestKey, extractToTempDirectory, listArchivePaths, packToBuffer } from './support.js'

const LARGE = createSeededBytes(MiB)

const listTarPaths = async (tar) => listArchivePaths(await encryptWithTestKey(tar))

/** Creates a tree that predates the archive, and calls `change` when the directory `d/z` is about to be listed. */
async function createChangingTree(t, change, extraFiles = {}) {
  const root = join(createTempDirectory(t), 'd')
  writeFileTree(root, { 'a/.ignore': '*.bak', 'a/cur/old': 'old', 'a/empty/': '', 'z/mail': 'mail', 'z/sub/x': 'x' })
  writeFileTree(root, extraFiles)
  await waitForClockLag()
  const move = (source, destination) => fs.renameSync(join(root, source), join(root, destination))
  let isDone = false
  interceptFsCalls(t, (path, call) => {
    if (isDone || call !== 'list' || path !== join(root, 'z')) return
    isDone = true
    change({ root, move })
  })
  return root
}

for (const [source, destination, newDirectory] of [
  ['z/mail', 'a/cur/mail'],
  ['z/mail', 'a/empty/mail'],
  ['z/mail', 'mail'],
  ['z/sub', 'a/sub'],
  ['z/mail', 'a/new/mail', 'a/new'],
]) {
  t.test(`moving ${source} to ${destination}, whose directory is already listed, stores it there`, async (t) => {
    const change = ({ root, move }) => {
      if (newDirectory) fs.mkdirSync(join(root, newDirectory))
      move(source, destination)
    }
    const paths = await listTarPaths(await packToBuffer(await createChangingTree(t, change)))
    t.ok(paths.includes(`d/${destination}`))
    t.equal(paths.filter((path) => /\/(mail|x)$/.test(path)).length, 2)
  })
}

t.test('data that is copied into a listed directory and removed from an unlisted one is stored', async (t) => {
  const root = await createChangingTree(t, ({ root }) => {
    writeFileTree(root, { 'a/cur/mail.1': 'mail', 'a/archive/sub/x': 'x' })
    fs.truncateSync(join(root, 'z/mail'))
    fs.rmSync(join(root, 'z/sub'), { recursive: true })
  })
  const { directory } = await extractToTempDirectory(t, await encryptWithTestKey(await packToBuffer(root)))
  t.equal(fs.readFileSync(join(directory, 'd/a/cur/mail.1'), 'utf8'), 'mail')
  t.equal(fs.readFileSync(join(directory, 'd/a/archive/sub/x'), 'utf8'), 'x')
})

for (const [description, moveData] of Object.entries({
  'appended to': (source, destination) => fs.appendFileSync(destination, fs.readFileSync(source)),
  'copied over': (source, destination) => fs.copyFileSync(source, destination),
})) {
  t.test(`data that is ${description} a stored file and removed from an unread one is reported`, async (t) => {
    const change = ({ root }) => {
      moveData(join(root, 'z/mail'), join(root, 'a/cur/old'))
      fs.truncateSync(join(root, 'z/mail'))
    }
    const expected = { code: 'CHANGED', message: /old" changed after it was read/ }
    await t.rejects(packToBuffer(await createChangingTree(t, change)), expected)
    const warnings = []
    const options = { allowChanged: true, onWarning: (message) => warnings.push(message) }
    const tar = await packToBuffer(await createChangingTree(t, change), options)
    t.match(warnings, { length: 1, 0: /"d\/a\/cur\/old" may be out of date/ })
    t.match((await collectErrors(t, tar)).errors, { length: 1, 0: { path: 'd/a/cur/old' } })
  })
}

t.test('data that leaves the last, large file after it is opened is reported', async (t) => {
  const root = await createChangingTree(t, () => {}, { 'z/x': LARGE, 'z/y': LARGE })
  const restoreCalls = runBeforeFirstRead(t, join(root, 'z/x'), () => {
    fs.copyFileSync(join(root, 'z/y'), join(root, 'a/cur/old'))
    fs.truncateSync(join(root, 'z/y'))
  })
  await t.rejects(packToBuffer(root).finally(restoreCalls), { code: 'CHANGED', message: /old" changed after/ })
})

t.test('if entries change only after they are read, the archive holds the tree as it was at the start', async (t) => {
  const root = await createChangingTree(t, ({ root, move }) => {
    fs.appendFileSync(join(root, 'a/cur/old'), 'more')
    writeFileTree(root, { 'a/download': 'partial' })
    move('a/empty', 'a/renamed')
  })
  const { directory, errors } = await collectErrors(t, await packToBuffer(root))
  t.same([errors, fs.readdirSync(join(directory, 'd/a'))], [[], ['.ignore', 'cur', 'empty']])
  t.equal(fs.readFileSync(join(directory, 'd/a/cur/old'), 'utf8'), 'old')
})

t.test('one log that grows before and after it is read is not reported', async (t) => {
  const root = await createChangingTree(t, () => {})
  const restoreCalls = interceptFsCalls(t, (path, call) => {
    if (call === 'list') fs.appendFileSync(join(root, 'a/cur/old'), 'more')
  })
  const tar = await packToBuffer(root).finally(restoreCalls)
  t.same((await collectErrors(t, tar)).errors, [])
})

t.test('a directory that keeps gaining files is reported, unless allowChanged is set', async (t) => {
  const root = await createChangingTree(t, () => {})
  let fileCount = 0
  const restoreCalls = interceptFsCalls(t, (path, call) => {
    if (call !== 'list' || path !== join(root, 'z')) return
    fileCount++
    writeFileTree(root, { [`a/${fileCount}`]: 'new', [`z/${fileCount}`]: 'new' })
  })
  await t.rejects(packToBuffer(root), { code: 'CHANGED', message: /was still changing at the end/ })
  const incompleteTar = await packToBuffer(root, { onError() {} })
  const acceptedTar = await packToBuffer(root, { allowChanged: true })
  restoreCalls()
  t.match((await collectErrors(t, incompleteTar)).errors, { length: 1, 0: { path: 'd/a', code: 'INCOMPLETE' } })
  t.same((await collectErrors(t, acceptedTar)).errors, [])
})

t.test('a new file that vanishes before it is opened is not reported', async (t) => {
  const root = await createChangingTree(t, ({ root }) => writeFileTree(root, { 'a/lock': '', 'z/new': '' }))
  const lockPath = join(root, 'a/lock')
  const restoreCalls = interceptFsCalls(t, (path) => path === lockPath && fs.unlinkSync(lockPath))
  const tar = await packToBuffer(root).finally(restoreCalls)
  t.notOk(fs.existsSync(lockPath))
  t.same((await collectErrors(t, tar)).errors, [])
})

t.test('nothing is added below a stored directory whose mode has changed', async (t) => {
  const root = await createChangingTree(t, ({ root, move }) => {
    fs.chmodSync(join(root, 'a'), 0o710)
    writeFileTree(root, { 'a/cur/secret': 'private text' })
    move('z/sub', 'a/cur/sub')
  })
  const reportedPaths = []
  const tar = await packToBuffer(root, { allowChanged: true, onError: (_error, path) => reportedPaths.push(path) })
  t.same(reportedPaths, [join(root, 'a/cur/secret'), join(root, 'a/cur/sub')])
  t.notMatch(tar.toString('latin1'), /private text/)
})

t.test('a file that is moved over a stored one is reported as changed', async (t) => {
  const change = ({ move }) => move('z/mail', 'a/cur/old')
  await t.rejects(packToBuffer(await createChangingTree(t, change)), {
    code: 'CHANGED',
    message: /old" changed after it was read/,
  })
  const tar = await packToBuffer(await createChangingTree(t, change), { onError() {} })
  t.match((await collectErrors(t, tar)).errors, { length: 1, 0: { path: 'd/a/cur/old', message: /out of date/ } })
})

for (const [description, source, destination, replacedName, reportedPath] of [
  ['a directory by one with the same names', 'z/next', 'a/cur', 'a/cur', /^d\/a\/cur\/old$/],
  ['a directory by one with the same descendants', 'z/tree', 'a', 'a', /^d\/a\/cur(\/old)?$/],
  ['a directory by a file', 'z/mail', 'a/cur', 'a/cur', /^d\/a\/cur$/],
  ['a file by a new directory', 'z/mail', 'a/cur/old/mail', 'a/cur/old', /^d\/a\/cur\/old$/],
]) {
  t.test(`replacing ${description} reports the data that is not stored`, async (t) => {
    const change = ({ root, move }) => {
      move(replacedName, 'previous')
      if (destination !== replacedName) fs.mkdirSync(join(root, replacedName))
      move(source, destination)
    }
    const root = await createChangingTree(t, change, { 'z/next/old': 'next', 'z/tree/cur/old': 'tree' })
    const { errors } = await collectErrors(t, await packToBuffer(root, { onError() {} }))
    t.match(errors, { length: 1, 0: { path: reportedPath, code: 'INCOMPLETE' } })
  })
}

t.test('replacing a directory by a stored one is not reported', async (t) => {
  const change = ({ move }) => {
    move('a/cur', 'a/previous')
    move('a/next', 'a/cur')
  }
  const tar = await packToBuffer(await createChangingTree(t, change, { 'a/next/old': 'next' }))
  t.same((await collectErrors(t, tar)).errors, [])
})

t.test('a file that is moved into a stored directory is stored after that directory is renamed', async (t) => {
  const root = await createChangingTree(t, ({ move }) => {
    move('z/mail', 'a/cur/mail')
    move('a', 'b')
  })
  const paths = await listTarPaths(await packToBuffer(root))
  t.same(paths.slice(paths.indexOf('d/b')), ['d/b', 'd/b/cur', 'd/b/cur/mail'])
})

t.test('an unreadable file in a changed directory is reported once', async (t) => {
  const root = await createChangingTree(t, ({ root }) => writeFileTree(root, { 'a/cur/new': 'new', 'z/new': 'new' }))
  const unreadablePath = join(root, 'a/cur/old')
  fs.chmodSync(unreadablePath, 0o600)
  const restoreCalls = interceptFsCalls(t, (path) => path === unreadablePath && throwAccessDenied())
  const reportedPaths = []
  await packToBuffer(root, { onError: (_error, path) => reportedPaths.push(path) }).finally(restoreCalls)
  t.same(reportedPaths, [unreadablePath])
})

t.test('an input that is replaced by another directory while it is read fails the archive', async (t) => {
  const root = await createChangingTree(t, ({ root }) => {
    fs.renameSync(root, `${root}.1`)
    writeFileTree(root, { 'z/': '' })
  })
  await t.rejects(packToBuffer(root, { onError() {} }), { code: 'CHANGED', message: /replaced by another directory/ })
})

t.test('a moved file is stored although a file on another device has its inode number', async (t) => {
  const root = await createChangingTree(t, ({ move }) => move('z/mail', 'a/mail'))
  const storedInode = fs.statSync(join(root, 'a/cur/old'), { bigint: true }).ino
  const { dev, ino } = fs.statSync(join(root, 'z/mail'), { bigint: true })
  const { fstatSync } = fs
  t.capture(fs, 'fstatSync', (...args) => {
    const stats = fstatSync(...args)
    return stats.ino === storedInode ? Object.assign(stats, { dev: dev + 1n, ino }) : stats
  })
  t.ok((await listTarPaths(await packToBuffer(root))).includes('d/a/mail'))
})

t.test('renamed files that were read with native calls are not stored twice', async (t) => {
  const names = Array.from({ length: 150 }, (_value, index) => `a/cur/${index}`)
  const change = ({ move }) => names.forEach((name) => move(name, `${name}.renamed`))
  const root = await createChangingTree(t, change, Object.fromEntries(names.map((name) => [name, name])))
  t.notMatch((await listTarPaths(await packToBuffer(root))).join(), /renamed/)
})

t.test('a move from a later input to an earlier one is stored', async (t) => {
  const root = await createChangingTree(t, ({ move }) => move('z/mail', 'a/mail'))
  t.ok((await listTarPaths(await packToBuffer([join(root, 'a'), join(root, 'z')]))).includes('a/mail'))
})

t.test('new, removed, excluded and already stored entries in listed directories are not reported', async (t) => {
  const root = await createChangingTree(t, ({ root, move }) => {
    writeFileTree(root, { 'a/cur/new': 'new', 'a/new/file': 'new' })
    move('a/cur/old', 'a/cur/old.1')
    fs.rmdirSync(join(root, 'a/empty'))
    move('z/mail', 'a/cur/mail.bak')
    move('z/sub', 'a/cache')
  })
  const tar = await packToBuffer(root, { exclude: ['cache'], ignoreFiles: ['.ignore'] })
  t.same((await collectErrors(t, tar)).errors, [])
})
