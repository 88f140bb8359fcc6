import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { encodeHeader } from '../../lib/archive/tar/encode-entry.js'
import { decodeBlock } from '../../lib/archive/tar/blocks.js'
import { listArchive, packFolders } from '../../lib/archive/index.js'
import { decodeRecords } from '../../lib/archive/tar/pax-records.js'
import { decrypt, encryptFile } from '../../lib/index.js'
import { writeFileTree, writeEdgeCaseTree, snapshotTree } from '../support/backups.js'
import { matchArgumentError, MiB, createSeededBytes, assertSameBytes, createTempDirectory } from '../support/common.js'
import {
  collect,
  extractToTempDirectory,
  key,
  generateFiles,
  encryptWithTestKey,
  packToBuffer,
  listPackedNames,
} from './support.js'

t.test('directories with the same basename are stored under their full paths', async (t) => {
  const root = createTempDirectory(t)
  writeFileTree(root, { 'etc/nginx/a': '', 'log/nginx/b': '', 'srv/c': '' })
  const [etc, log, srv] = ['etc/nginx', 'log/nginx', 'srv'].map((name) => join(root, name))
  const fullPaths = [root, `${root}/etc`, etc, `${etc}/a`, `${root}/log`, log, `${log}/b`]
  t.same(
    (await listPackedNames([etc, log, srv])).slice(-9),
    fullPaths.map((name) => name.slice(1)).concat('srv', 'srv/c'),
  )
  t.throws(() => packFolders([srv, `${srv}/`]), { code: 'SAME_FILE' })
  t.throws(() => packFolders([]), matchArgumentError('directory', RangeError))
  t.throws(() => packFolders(srv, { excludes: [] }), /no option "excludes"/)
})

t.test('a size over 8 GiB is stored both in a pax record and in base 256', async (t) => {
  const size = 9 * 2 ** 30 + 1
  const header = encodeHeader({
    name: 'huge',
    type: 'file',
    mode: 0o600,
    size,
    mtime: 0,
    target: '',
    user: '',
    group: '',
  })
  t.equal(new Map(decodeRecords(header.subarray(512, 1024))).get('size'), String(size))
  t.match(decodeBlock(header.subarray(-512)), { name: 'huge', size })
})

t.test('a missing input rejects with NOT_FOUND before any file is read', async (t) => {
  const root = createTempDirectory(t)
  writeFileTree(root, { 'a/file': createSeededBytes(MiB) })
  const output = packFolders([join(root, 'a'), join(root, 'typo')], { onError: t.fail })[Symbol.asyncIterator]()
  await t.rejects(output.next(), { code: 'NOT_FOUND', message: /typo": there is no such file or directory/ })
})

t.test('failIfEmpty rejects an input that has no file', async (t) => {
  const root = createTempDirectory(t)
  writeFileTree(root, { 'bare/': '', 'nested/a/b/': '', 'nested/c/': '', 'full/a/empty-file': '', nothing: '' })
  const pack = (...names) =>
    listPackedNames(
      names.map((name) => join(root, name)),
      { failIfEmpty: true },
    )
  for (const names of [['bare'], ['nested'], ['full', 'nested'], ['nothing']]) {
    await t.rejects(pack(...names), { code: 'EMPTY_INPUT', message: `${names.at(-1)}" is empty` })
  }
  t.same(await pack('full'), ['full', 'full/a', 'full/a/empty-file'])
})

t.test('an edge-case tree is stored identically by the native small-file reader', async (t) => {
  const root = join(createTempDirectory(t), 'd')
  writeFileTree(
    root,
    generateFiles(150, (index) => createSeededBytes(index * 37, index)),
  )
  writeEdgeCaseTree(join(root, 'tree'))
  writeFileTree(root, { 'y-output': 'left out', 'z-last': createSeededBytes(256 * 1024) })
  const container = await encryptWithTestKey(
    await packToBuffer(root, { leaveOut: [join(root, 'y-output')], onWarning: t.fail }),
  )
  const expected = snapshotTree(root)
  delete expected['./y-output']
  const { directory, errors } = await extractToTempDirectory(t, container)
  t.strictSame([errors, snapshotTree(join(directory, 'd'))], [[], expected])
  const { uid, gid } = fs.statSync(root)
  t.ok((await collect(listArchive(container, { key }))).every((entry) => entry.uid === uid && entry.gid === gid))
})

t.test('leaveOut omits a file that is itself an input', async (t) => {
  const root = createTempDirectory(t)
  writeFileTree(root, { 'd/a': 'a', key: 'key' })
  const options = { leaveOut: [join(root, 'key')] }
  t.same(await listPackedNames([join(root, 'key'), join(root, 'd')], options), ['d', 'd/a'])
  await t.rejects(packToBuffer(join(root, 'key'), options), { code: 'EMPTY_INPUT' })
})

t.test('the walk falls back to untyped readdir with identical output', async (t) => {
  const root = join(createTempDirectory(t), 'd')
  writeFileTree(root, { 'é/a': 'a', b: 'b', 'c/': '' })
  const expected = await packToBuffer(root)
  const { readdirSync } = fs
  t.teardown(() => (fs.readdirSync = readdirSync))
  // This is how Node fails on a name that is not ASCII, where it must look up the types itself.
  fs.readdirSync = (path, options) => readdirSync(options.withFileTypes ? `${root}/garbled` : path, options)
  assertSameBytes(t, await packToBuffer(root), expected)
})

t.test('retained output buffers are never modified, and released buffers do not corrupt the output', async (t) => {
  const root = join(createTempDirectory(t), 'd')
  writeFileTree(root, { a: createSeededBytes(2 * MiB), b: 'b' })
  for (const compress of [false, { level: 1 }]) {
    const encryptedBuffers = []
    await encryptFile(packFolders(root, { compress }), { write: (bytes) => encryptedBuffers.push(bytes) }, { key })
    assertSameBytes(t, await decrypt(Buffer.concat(encryptedBuffers), { key }), await packToBuffer(root, { compress }))
  }
})

t.test('ending the iteration early closes all files', async (t) => {
  const root = join(createTempDirectory(t), 'd')
  writeFileTree(root, { a: createSeededBytes(MiB), b: createSeededBytes(MiB), c: createSeededBytes(MiB) })
  const initialFdCount = fs.readdirSync('/dev/fd').length
  const output = packFolders(root)[Symbol.asyncIterator]()
  await output.next()
  t.equal(fs.readdirSync('/dev/fd').length, initialFdCount + 2)
  await output.return()
  t.equal(fs.readdirSync('/dev/fd').length, initialFdCount)
})
