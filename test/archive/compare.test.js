// `compareArchive` reports every kind of difference, and is never `equal` about something that it did not check.

import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { compareArchive, extractArchive } from '../../lib/archive/index.js'
import { parseKey } from '../../lib/index.js'
import { loadNativeFiles } from '../../lib/native/files.js'
import { writeEdgeCaseTree, writeFileTree } from '../support/backups.js'
import { createSeededBytes, createTempDirectory, flipBit, MiB } from '../support/common.js'
import { getFixturePath } from '../support/fixtures.js'
import { buildIndexedTar, createOneShotStream, encryptWithTestKey, key, packToBuffer } from './support.js'

const native = loadNativeFiles()
const xattrs = Boolean(native)
const TIME = 1.5e9

async function compare(source, directory, options) {
  const errors = []
  const onError = ({ code }) => errors.push(code)
  const { equal, differences } = await compareArchive(source, directory, { key, xattrs, onError, ...options })
  return { equal, errors, differences: differences.map(({ path, kinds }) => `${path}: ${kinds}`) }
}
const EQUAL = { equal: true, errors: [], differences: [] }
const expectDifferences = (...differences) => ({ equal: false, errors: [], differences })
const expectErrors = (...errors) => ({ equal: false, errors, differences: [] })

function writeAt(path, position, text) {
  const fd = fs.openSync(path, 'r+')
  fs.writeSync(fd, text, position)
  fs.closeSync(fd)
}

/** Packs the directory `d`. `modify` changes it, and then resets all times, so that only that change can differ. */
async function createBackup(t) {
  const root = createTempDirectory(t)
  const path = (name) => join(root, 'd', name)
  writeFileTree(path(''), { a: 'same', b: 'same', large: createSeededBytes(300_000), sparse: 'start' })
  writeAt(path('sparse'), MiB, 'middle')
  fs.truncateSync(path('sparse'), 2 * MiB)
  fs.linkSync(path('large'), path('twin'))
  fs.symlinkSync('a', path('link'))
  function modify(change) {
    change(path)
    for (const name of ['', ...fs.readdirSync(path(''))]) fs.lutimesSync(path(name), TIME, TIME)
  }
  modify(() => {})
  const tar = await packToBuffer(path(''))
  return { root, path, modify, tar, container: await encryptWithTestKey(tar) }
}

function replaceWithCopy(path) {
  fs.copyFileSync(path, `${path}.copy`)
  fs.renameSync(`${path}.copy`, path)
}

t.test('a tree equals its archive, and so does its restore, from a file and from a pipe', async (t) => {
  const [root, restored] = [createTempDirectory(t), createTempDirectory(t)]
  writeEdgeCaseTree(join(root, 'd'))
  const container = await encryptWithTestKey(await packToBuffer(join(root, 'd'), { compress: true }))
  await extractArchive(container, restored, { key })
  t.same(await compare(container, root), EQUAL)
  t.same(await compare(createOneShotStream(container), restored), EQUAL)
})

const CHANGES = {
  'd/a: content': (path) => writeAt(path('a'), 3, 'E'),
  'd/large: content': (path) => writeAt(path('large'), 299_996, 'last'),
  'd/a: size': (path) => fs.appendFileSync(path('a'), '!'),
  'd/a: missing': (path) => fs.rmSync(path('a')),
  'd/a: type': (path) => (fs.rmSync(path('a')), fs.symlinkSync('b', path('a'))),
  'd/a: mode': (path) => fs.chmodSync(path('a'), fs.statSync(path('a')).mode | 0o4000),
  'd: mode': (path) => fs.chmodSync(path(''), 0o711),
  'd/link: target': (path) => (fs.rmSync(path('link')), fs.symlinkSync('b', path('link'))),
  'd/twin: links': (path) => replaceWithCopy(path('twin')),
  'd/b: links': (path) => (fs.rmSync(path('b')), fs.linkSync(path('a'), path('b'))),
  ...(native && { 'd/a: attributes': (path) => native.setXattr(path('a'), 'user.new', Buffer.from('1')) }),
  ...(process.getuid() === 0 && { 'd/link: owner': (path) => fs.lchownSync(path('link'), -1, 4002) }),
}
for (const [expected, change] of Object.entries(CHANGES)) {
  t.test(`reports "${expected}"`, async (t) => {
    const { root, modify, container } = await createBackup(t)
    modify(change)
    t.same(await compare(container, root), expectDifferences(expected))
  })
}

t.test('a time differs by less than a second, also from a whole second', async (t) => {
  const { root, path, container } = await createBackup(t)
  fs.utimesSync(path('a'), TIME, TIME + 0.001)
  fs.utimesSync(path('b'), TIME, TIME - 0.001)
  t.same(await compare(container, root), expectDifferences('d/a: time', 'd/b: time'))
})

t.test('a hole equals zeros, and nothing else', async (t) => {
  const { root, modify, container } = await createBackup(t)
  for (const position of [8192, MiB - 1, MiB + 8192, 2 * MiB - 1]) {
    modify((path) => writeAt(path('sparse'), position, '!'))
    t.same(await compare(container, root), expectDifferences('d/sparse: content'), `byte ${position}`)
    modify((path) => writeAt(path('sparse'), position, '\0'))
    t.same(await compare(container, root), EQUAL)
  }
})

t.test('a hard link that is selected alone is compared by its contents', async (t) => {
  const { root, modify, container } = await createBackup(t)
  const paths = ['d/twin']
  t.same(await compare(container, root, { paths }), EQUAL)
  t.same(await compare(createOneShotStream(container), root, { paths }), expectErrors('NOT_FOUND'))
  modify((path) => writeAt(path('twin'), 5, 'changed'))
  t.same(await compare(container, root, { paths }), expectDifferences('d/twin: content'))
})

t.test('a hard link that is a separate file on disk is also compared by its contents', async (t) => {
  const { root, path, modify } = await createBackup(t)
  modify(() => fs.linkSync(path('large'), path('twin2')))
  const container = await encryptWithTestKey(await packToBuffer(path('')))
  modify(() => ['twin', 'twin2'].map(path).forEach(replaceWithCopy))
  modify(() => writeAt(path('twin2'), 5, 'changed'))
  t.same(await compare(container, root), expectDifferences('d/twin: links', 'd/twin2: content,links'))
  modify(() => fs.appendFileSync(path('twin'), '!'))
  t.same(await compare(container, root), expectDifferences('d/twin: size,links', 'd/twin2: content,links'))
  t.same(await compare(createOneShotStream(container), root), {
    ...expectDifferences('d/twin: links', 'd/twin2: links'),
    errors: ['NOT_FOUND', 'NOT_FOUND'],
  })
})

t.test('whatever was not checked is an error', async (t) => {
  const { root, tar, container } = await createBackup(t)
  t.same(await compare(container, root, { paths: ['d/none'] }), expectErrors('NOT_FOUND'))
  t.same(await compare(container, root, { exclude: ['*'] }), expectErrors('NOT_FOUND'))
  t.same(await compare(await encryptWithTestKey(Buffer.alloc(1024)), root), expectErrors('NOT_FOUND'))
  t.same(await compare(await encryptWithTestKey(Buffer.concat([tar, tar])), root), expectErrors('BAD_ARCHIVE'))
  await t.rejects(compareArchive(flipBit(container, 150_000), root, { key, xattrs }), { code: 'CHUNK_DAMAGED' })
  if (!native) t.same(await compare(container, root, { xattrs: true }), expectErrors('IO_FAILED'))
})

t.test('a file that is modified while it is compared is an error', async (t) => {
  const { root, path, container } = await createBackup(t)
  const { readSync } = fs
  t.teardown(() => (fs.readSync = readSync))
  fs.readSync = (...args) => {
    const bytesRead = readSync(...args)
    if (fs.fstatSync(args[0]).ino === fs.statSync(path('a')).ino) fs.appendFileSync(path('a'), 'more')
    return bytesRead
  }
  t.same(await compare(container, root, { paths: ['d/a'] }), expectErrors('CHANGED'))
})

t.test('the later of two entries counts, and a recorded problem is an error', async (t) => {
  const root = createTempDirectory(t)
  const problems = [{ name: 'a', kind: 'changed', reason: 'CHANGED' }]
  const items = [
    { name: 'a', body: 'old' },
    { name: 'b', type: 'hardlink', target: 'a' },
    { name: 'a', body: 'new', problems },
  ].map((item) => ({ uid: process.geteuid(), ...item }))
  const container = await encryptWithTestKey(await buildIndexedTar(items))
  await extractArchive(container, root, { key, allowChanged: true })
  t.same(await compare(container, root, { allowChanged: true }), EQUAL)
  t.match(await compare(container, root), { equal: false, errors: ['INCOMPLETE'] })
  fs.rmSync(join(root, 'b'))
  fs.linkSync(join(root, 'a'), join(root, 'b'))
  t.match(await compare(container, root, { allowChanged: true }), { differences: [/^b: content/] })
})

t.test('a replaced entry does not count as a separate copy of a hard-linked file', async (t) => {
  const root = createTempDirectory(t)
  const createContainer = async (lastItem) => {
    const items = [{ name: 'a', body: 'old' }, { name: 'b', body: 'new' }, lastItem]
    return encryptWithTestKey(await buildIndexedTar(items.map((item) => ({ uid: process.geteuid(), ...item }))))
  }
  const linkContainer = await createContainer({ name: 'a', type: 'hardlink', target: 'b' })
  await extractArchive(linkContainer, root, { key })
  t.same(await compare(linkContainer, root), EQUAL)
  t.same(await compare(await createContainer({ name: 'a', body: 'new' }), root), expectDifferences('a: links'))
})

t.test('an archive that has only seconds is compared to the second', async (t) => {
  const options = { key: parseKey(fs.readFileSync(getFixturePath('archives/key'), 'utf8')) }
  const [source, root] = [getFixturePath('archives/indexed.tar.ccr'), createTempDirectory(t)]
  await extractArchive(source, root, options)
  const findTimeDifferences = async () =>
    (await compare(source, root, options)).differences.filter((text) => !text.endsWith(': owner'))
  const seconds = fs.statSync(join(root, 'tree')).mtimeMs / 1000
  fs.utimesSync(join(root, 'tree'), seconds, seconds + 0.9)
  t.same(await findTimeDifferences(), [])
  fs.utimesSync(join(root, 'tree'), seconds, seconds + 1)
  t.match(await findTimeDifferences(), { length: 1, 0: /^tree: .*time$/ })
})

t.test('an input that is a symbolic link to a directory is compared with that directory', async (t) => {
  const { root, path } = await createBackup(t)
  native?.setXattr(path(''), 'user.note', Buffer.from('value'))
  fs.symlinkSync('d', join(root, 'current'))
  for (const suffix of ['', '/', '/.']) {
    const container = await encryptWithTestKey(await packToBuffer(`${root}/current${suffix}`))
    t.same(await compare(container, root), EQUAL)
    fs.utimesSync(path(''), TIME, TIME + suffix.length + 1)
    t.same(await compare(container, root), expectDifferences('current: time'))
  }
})

t.test('two symbolic links that share an inode only on disk differ', async (t) => {
  const { root, path, modify } = await createBackup(t)
  modify(() => fs.symlinkSync('a', path('link2')))
  const container = await encryptWithTestKey(await packToBuffer(path('')))
  modify(() => {
    fs.unlinkSync(path('link2'))
    fs.linkSync(path('link'), path('link2'))
  })
  t.same(await compare(container, root), expectDifferences('d/link2: links'))
})
