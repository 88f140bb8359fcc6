// An existing output stays if it is an input or if the call is invalid, and an unconfirmed write is no success.

import fs from 'node:fs'
import { join } from 'node:path'
import streamx from 'streamx'
import t from 'tap'
import { extractArchive, packFolders } from '../../lib/archive/index.js'
import { decryptFile, encrypt, encryptFile, generateKey, readKeyFile } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { decryptTree, importTree } from '../../lib/tree/index.js'
import { assertSameBytes, createTempDirectory } from '../support/common.js'

const key = generateKey()
const container = await encrypt('the plaintext', { key })
const range = { start: 0, end: 2 }

t.test('the file that a source stream reads is never replaced', async (t) => {
  const path = join(createTempDirectory(t), 'file')
  fs.writeFileSync(path, container)
  await t.rejects(decryptFile(fs.createReadStream(path), path, { key, range }), { code: 'SAME_FILE' })
  await t.rejects(encryptFile(fs.createReadStream('', { fd: fs.openSync(path) }), path, { key }), { code: 'SAME_FILE' })
  assertSameBytes(t, fs.readFileSync(path), container)
})

t.test('decryptFile writes nothing if an asynchronous onMetadata rejects', async (t) => {
  const path = join(createTempDirectory(t), 'file')
  fs.writeFileSync(path, 'old content')
  const onMetadata = () => Promise.reject(new Error('unexpected type'))
  for (const options of [{}, { range }]) {
    await t.rejects(decryptFile(container, path, { key, onMetadata, ...options }), { message: 'unexpected type' })
  }
  t.equal(fs.readFileSync(path, 'utf8'), 'old content')
})

t.test('a source or a kept file is protected as a FileHandle, a store object and a Buffer path', async (t) => {
  const directory = createTempDirectory(t)
  const path = join(directory, 'object.ccr')
  fs.writeFileSync(path, container)
  await using handle = await fs.promises.open(path, 'r+')
  const expectedError = { code: 'SAME_FILE' }
  await t.rejects(decryptFile(path, handle, { key }), expectedError)
  await t.rejects(decryptFile(container, handle, { key, keep: [path] }), expectedError)
  await t.rejects(decryptFile(container, path, { key, keep: [Buffer.from(path)] }), expectedError)
  const object = { store: fileStore(directory), id: 'object' }
  await t.rejects(decryptFile(object, path, { key, range }), expectedError)
  await t.rejects(encryptFile(path, object, { key }), expectedError)
  await t.rejects(encryptFile(container, object, { key, keep: [path] }), expectedError)
  assertSameBytes(t, fs.readFileSync(path), container)
})

t.test('the file from which readKeyFile loaded the key is never replaced', async (t) => {
  const directory = createTempDirectory(t)
  const [source, tree, archive] = ['app', 'tree', 'app.tar.ccr'].map((name) => join(directory, name))
  const [keyPath, dataPath] = ['secret.key', 'data'].map((name) => join(source, name))
  fs.mkdirSync(source)
  fs.writeFileSync(keyPath, 'the key before a rotation')
  fs.writeFileSync(dataPath, 'data')
  await importTree(source, tree, { key })
  await encryptFile(packFolders(source), archive, { key })
  fs.writeFileSync(keyPath, key.export())
  const options = { key: await readKeyFile(keyPath), overwrite: true }

  await t.rejects(encryptFile(dataPath, keyPath, options), { code: 'SAME_FILE' })
  await t.rejects(decryptFile(container, keyPath, options), { code: 'SAME_FILE' })
  t.match(await decryptTree(tree, source, options), {
    decrypted: 1,
    failed: [{ id: 'secret.key', error: { code: 'SAME_FILE' } }],
  })
  await t.rejects(extractArchive(archive, directory, options), { code: 'SAME_FILE' })
  await t.rejects(extractArchive(archive, directory, { key, overwrite: true, keep: keyPath }), {
    name: 'TypeError',
    message: /"keep" must be an array/,
  })
  t.equal(fs.readFileSync(keyPath, 'utf8'), key.export())
})

t.test('a malformed "overwrite", "salvage" or "range" is a TypeError', async (t) => {
  for (const options of [{ overwrite: 'false' }, { salvage: 'false' }, { range: { from: 1 } }, { range: [1, 2] }]) {
    await t.rejects(decryptFile(container, null, { key, ...options }), { name: 'TypeError' })
  }
})

t.test('a writer that reports a short write, or cannot report a failure, is rejected', async (t) => {
  const write = async (buffer) => ({ buffer, bytesWritten: 1 })
  await t.rejects(decryptFile(container, { write }, { key }), { code: 'IO_FAILED' })
  const stream = new fs.Utf8Stream({ dest: join(createTempDirectory(t), 'file'), contentMode: 'buffer', sync: true })
  await t.rejects(decryptFile(container, stream, { key }), /cannot be a stream/)
  stream.destroy()
  const failingStream = new streamx.Writable({ write: (bytes, callback) => callback(new Error('ENOSPC')) })
  await t.rejects(encryptFile(container, failingStream, { key }), /cannot be a stream/)
})

t.test('a directory in a list of protected files is refused', async (t) => {
  const [source, tree] = [createTempDirectory(t), createTempDirectory(t)]
  const [path, expected] = [join(source, 'a'), { name: 'RangeError', message: /is a directory/ }]
  fs.writeFileSync(path, 'kept')
  await t.rejects(importTree(source, tree, { key, leaveOut: [source] }), expected)
  const options = { key, overwrite: true, keep: [source] }
  await t.rejects(decryptTree(tree, source, options), expected)
  await t.rejects(extractArchive(container, source, options), expected)
  await t.rejects(decryptFile(container, path, options), expected)
  await t.rejects(encryptFile(container, path, options), expected)
  t.same([fs.readFileSync(path, 'utf8'), fs.readdirSync(tree)], ['kept', []])
})
