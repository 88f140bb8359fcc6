// A file that changes while it is read, and a descriptor that is not at the start of its file.

import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { compress } from '../../lib/archive/index.js'
import { createVault, decrypt, encrypt, encryptFile, generateKey, inspect, open, verify } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { MiB, createSeededBytes, assertSameBytes, createTempDirectory } from '../support/common.js'

const key = generateKey()
const DATA = createSeededBytes(3 * MiB)
const OLD_MTIME = new Date('2020-01-01T00:00:00Z')

/** Repeats `change` until the ctime advances, since file timestamps have a coarse resolution. */
function repeatUntilCtimeChanges(path, change) {
  const getCtime = () => fs.statSync(path, { bigint: true }).ctimeNs
  for (const before = getCtime(); getCtime() === before;) change()
}

function overwriteFile(path) {
  repeatUntilCtimeChanges(path, () => {
    fs.writeFileSync(path, Buffer.alloc(DATA.length), { flag: 'r+' })
    fs.utimesSync(path, OLD_MTIME, OLD_MTIME)
  })
}

/** Each of these updates the ctime without changing the content. */
const METADATA_CHANGES = {
  removed: (path) => fs.rmSync(path),
  renamed: (path) => fs.renameSync(path, `${path}.1`),
  replaced: (path) => (fs.writeFileSync(`${path}.new`, 'other'), fs.renameSync(`${path}.new`, path)),
  linked: (path) => fs.linkSync(path, `${path}.link`),
  'mode changed': (path) => fs.chmodSync(path, 0o400),
}

const createFileStream = (path, onFirstRead) => fs.createReadStream(path).once('data', onFirstRead)

async function encryptAndDecrypt(source, options) {
  const buffers = []
  await encryptFile(source, { write: (buffer) => void buffers.push(buffer) }, { key, ...options })
  return decrypt(Buffer.concat(buffers), { key })
}

async function putAndRead(source) {
  const vault = createVault({ store: memoryStore(), key })
  await vault.put('a', source)
  return (await vault.open('a')).read()
}

/** Each calls `onFirstRead` after its first read. */
const READERS = {
  'encryptFile of a path': (path, onFirstRead) => encryptAndDecrypt(path, { onProgress: onFirstRead }),
  'encryptFile between files': async (path, onFirstRead) => {
    await encryptFile(path, `${path}.ccr`, { key, onProgress: onFirstRead })
    return decrypt(fs.readFileSync(`${path}.ccr`), { key })
  },
  'encryptFile of a stream': (path, onFirstRead) => encryptAndDecrypt(createFileStream(path, onFirstRead)),
  'put of a stream': (path, onFirstRead) => putAndRead(createFileStream(path, onFirstRead)),
}

function setUp(t, change) {
  const path = join(createTempDirectory(t), 'file')
  fs.writeFileSync(path, DATA)
  fs.utimesSync(path, OLD_MTIME, OLD_MTIME)
  let callCount = 0
  return [path, () => callCount++ === 0 && change(path)]
}

for (const [name, read] of Object.entries(READERS)) {
  t.test(name, async (t) => {
    await t.rejects(read(...setUp(t, overwriteFile)), { code: 'CHANGED' }, 'rewritten, with its mtime restored')
    for (const [label, change] of Object.entries(METADATA_CHANGES)) {
      const [path, onFirstRead] = setUp(t, (path) => (overwriteFile(path), change(path)))
      await t.rejects(read(path, onFirstRead), { code: 'CHANGED' }, `rewritten, and then ${label}`)
      if (name.endsWith('stream')) assertSameBytes(t, await read(...setUp(t, change)), DATA, `only ${label}`)
    }
  })
}

t.test('compress, descriptors and FileHandle streams also detect a modified file', async (t) => {
  let [path, onFirstRead] = setUp(t, overwriteFile)
  await t.rejects(putAndRead(compress(createFileStream(path, onFirstRead))), { code: 'CHANGED' }, 'compress')
  ;[path, onFirstRead] = setUp(t, overwriteFile)
  const handle = await fs.promises.open(path)
  await t.rejects(
    encryptAndDecrypt({ fd: handle.fd }, { onProgress: onFirstRead }),
    { code: 'CHANGED' },
    'a descriptor',
  )
  fs.writeFileSync(path, DATA)
  const stream = handle.createReadStream({ start: 0 }).once('data', () => overwriteFile(path))
  await t.rejects(putAndRead(stream), { code: 'CHANGED' }, "a FileHandle's stream")
})

t.test('a stream of a growing log, or of a file range, is stored', async (t) => {
  const [log, append] = setUp(t, (path) => fs.appendFileSync(path, 'more'))
  assertSameBytes(t, await putAndRead(createFileStream(log, append)), Buffer.concat([DATA, Buffer.from('more')]))
  const [path, writeElsewhere] = setUp(t, (path) => fs.writeFileSync(path, 'x', { flag: 'r+' }))
  assertSameBytes(
    t,
    await putAndRead(fs.createReadStream(path, { start: MiB }).once('data', writeElsewhere)),
    DATA.subarray(MiB),
  )
})

t.test('a stream fails if its file is rewritten with more bytes, or its range is overwritten', async (t) => {
  const rewriteLonger = (path) => fs.writeFileSync(path, Buffer.alloc(DATA.length + 1))
  await t.rejects(putAndRead(createFileStream(...setUp(t, rewriteLonger))), { code: 'CHANGED' })
  const [path, onFirstRead] = setUp(t, overwriteFile)
  const range = fs.createReadStream(path, { start: MiB, end: 2 * MiB }).once('data', onFirstRead)
  await t.rejects(putAndRead(range), { code: 'CHANGED' })
})

t.test("every function starts at a descriptor's position", async (t) => {
  const path = join(createTempDirectory(t), 'two')
  const first = await encrypt('first', { key })
  fs.writeFileSync(path, Buffer.concat([first, await encrypt(DATA, { key })]))
  const fd = fs.openSync(path)
  t.teardown(() => fs.closeSync(fd))
  fs.readSync(fd, Buffer.alloc(first.length))
  t.match(await inspect({ fd }, { key }), { size: DATA.length })
  const file = await open({ fd }, { key })
  assertSameBytes(t, await file.read({ start: 5, end: MiB }), DATA.subarray(5, MiB + 1))
  await file.close()
  t.match(await verify({ fd }, { key }), { size: DATA.length }, 'inspect and open did not move the position')
})

t.test('open and inspect read from offset 0 if no container starts at the position', async (t) => {
  const path = join(createTempDirectory(t), 'one')
  const fd = fs.openSync(path, 'w+')
  t.teardown(() => fs.closeSync(fd))
  await encryptFile(DATA, { fd }, { key })
  t.match(await inspect({ fd }, { key }), { size: DATA.length }, 'after writing it')
  const sniffed = fs.openSync(path)
  t.teardown(() => fs.closeSync(sniffed))
  fs.readSync(sniffed, Buffer.alloc(8))
  t.match(await inspect({ fd: sniffed }, { key }), { size: DATA.length }, 'after reading its first bytes')
})
