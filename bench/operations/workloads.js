// The workloads of suites.js in this directory. Each is [name, chunkcrypt's call, its plain equivalent]. A call can be repeated,
// and its result is checked if it is a buffer or a tree's report. A plain write is flushed wherever chunkcrypt's is.

import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto'
import { createReadStream } from 'node:fs'
import fs from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { ReadableStream, WritableStream } from 'node:stream/web'
import { executeCommand } from '../harness/children.js'
import { KiB } from '../harness/plaintext.js'

/** @typedef {[name: string, ours: (fixture: any) => Promise<unknown>, plain: (fixture: any) => Promise<unknown>]} Workload */

const [SECRET, NONCE] = [randomBytes(32), randomBytes(12)]
const BLOCK_BYTES = 4 * KiB
const CONCURRENCY = 32

/** @type {(path: string, flags: string, callback: (handle: fs.FileHandle) => Promise<unknown>) => Promise<unknown>} */
async function withHandle(path, flags, callback) {
  await using handle = await fs.open(path, flags)
  return await callback(handle)
}

/** @type {(path: string) => Promise<unknown>} */
const flushPath = (path) => withHandle(path, 'r', (handle) => handle.sync())

/** @type {(from: string, to: string) => Promise<unknown>} */
const renameDurably = (from, to) => fs.rename(from, to).then(() => flushPath(dirname(to)))

/** @type {(path: string, bytes: Uint8Array) => Promise<unknown>} */
const writeDurably = (path, bytes) =>
  fs.writeFile(`${path}.tmp`, bytes, { flush: true }).then(() => renameDurably(`${path}.tmp`, path))

/** @type {(from: string, to: string) => Promise<void>} */
async function copyDurably(from, to) {
  await fs.copyFile(from, `${to}.tmp`)
  await flushPath(`${to}.tmp`)
  await renameDurably(`${to}.tmp`, to)
}

/** @type {(path: string) => Promise<unknown>} Like a rekey, without its lock and its journal. */
const overwriteStart = (path) =>
  withHandle(path, 'r+', async (handle) => {
    await handle.write((await handle.read(Buffer.alloc(256))).buffer, 0, 256, 0)
    await handle.sync()
  })

/** @type {(path: string) => Promise<unknown>} */
const readStart = (path) => withHandle(path, 'r', (handle) => handle.read(Buffer.alloc(256)))

/** @type {(size: number, readBlock: (start: number) => Promise<Uint8Array>) => Promise<Buffer>} */
async function readBlocks(size, readBlock) {
  const result = Buffer.allocUnsafe(size)
  for (let start = 0; start < size; start += BLOCK_BYTES) result.set(await readBlock(start), start)
  return result
}

/** @type {(file: any) => Promise<Buffer>} */
const readFileBlocks = (file) =>
  readBlocks(file.size, (start) => file.read({ start, end: start + BLOCK_BYTES - 1 })).finally(() => file.close())

/** @type {(fixture: any) => Promise<unknown>} */
const readPlainBlocks = ({ plain, data }) =>
  withHandle(plain, 'r', (handle) =>
    readBlocks(data.length, async (start) => {
      const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(BLOCK_BYTES), 0, BLOCK_BYTES, start)
      return buffer.subarray(0, bytesRead)
    }),
  )

/** @type {(bytes: Uint8Array) => Buffer[]} */
export function sealPlain(bytes) {
  const cipher = createCipheriv('aes-256-gcm', SECRET, NONCE)
  return [cipher.update(bytes), cipher.final(), cipher.getAuthTag()]
}

/** @type {(sealed: Buffer[]) => Buffer} */
function openPlain([ciphertext, , tag]) {
  const decipher = createDecipheriv('aes-256-gcm', SECRET, NONCE).setAuthTag(tag)
  const plaintext = decipher.update(ciphertext)
  decipher.final()
  return plaintext
}

/** @type {(bytes: Uint8Array, transform: any) => Promise<unknown>} */
function pipeWebStream(bytes, transform) {
  const chunkCount = Math.ceil(bytes.length / (64 * KiB))
  const chunks = Array.from({ length: chunkCount }, (_, index) =>
    bytes.subarray(index * 64 * KiB).subarray(0, 64 * KiB),
  )
  return ReadableStream.from(chunks).pipeThrough(transform).pipeTo(new WritableStream())
}

/** @type {(fixture: any) => Promise<unknown>} */
async function pipeWebCrypto({ data }) {
  const key = await crypto.subtle.importKey('raw', SECRET, 'AES-GCM', false, ['encrypt'])
  const transform = new TransformStream({
    transform: async (chunk, output) =>
      output.enqueue(await crypto.subtle.encrypt({ name: 'AES-GCM', iv: NONCE }, key, chunk)),
  })
  return pipeWebStream(data, transform)
}

/** @type {(pair: any[]) => any[]} Swaps the two values of `pair`, so that the next call reverses this one. */
const swapPair = (pair) => pair.reverse()

/** @type {Workload[]} */
export const OBJECT_WORKLOADS = [
  ['encrypt', (f) => f.lib.encrypt(f.data, f.options).then(Boolean), async (f) => sealPlain(f.data)],
  ['decrypt', (f) => f.lib.decrypt(f.container, f.options), async (f) => openPlain(f.plainSealed)],
  ['web stream, encrypt', (f) => pipeWebStream(f.data, f.web.createEncryptStream(f.options)), pipeWebCrypto],
  ['web stream, decrypt', (f) => pipeWebStream(f.container, f.web.createDecryptStream(f.options)), pipeWebCrypto],
  ['encryptFile', (f) => f.lib.encryptFile(f.plain, f.newPath(), f.options), (f) => copyDurably(f.plain, f.newPath())],
  ['decryptFile', (f) => f.lib.decryptFile(f.sealed, f.newPath(), f.options), (f) => copyDurably(f.plain, f.newPath())],
  ['verify', (f) => f.lib.verify(f.sealed, f.options), (f) => fs.readFile(f.plain)],
  ['inspect', (f) => f.lib.inspect(f.sealed, f.options), (f) => readStart(f.plain)],
  ['open, 4 KiB reads', (f) => f.lib.open(f.sealed, f.options).then(readFileBlocks), readPlainBlocks],
  [
    'rekey',
    (f) => f.lib.rekey(f.rotated, { key: f.keys[0], to: swapPair(f.keys)[0] }),
    (f) => overwriteStart(f.rotated),
  ],
  ['vault.put', (f) => f.vault.put(f.newName(), f.data), (f) => writeDurably(f.newPath(), f.data)],
  ['vault.get', (f) => f.vault.get('a'), (f) => fs.readFile(f.plain)],
  ['vault.get, uncached', (f) => (f.vault.forget(), f.vault.get('a')), (f) => fs.readFile(f.plain)],
  ['vault.createReadStream', (f) => buffer(f.vault.createReadStream('a')), (f) => buffer(createReadStream(f.plain))],
  ['vault.stat', (f) => f.vault.stat('a'), (f) => fs.stat(f.plain)],
  ['vault.exists', (f) => f.vault.exists('a'), (f) => fs.stat(f.plain)],
  ['vault.open, 4 KiB reads', (f) => f.vault.open('a').then(readFileBlocks), readPlainBlocks],
  ['vault.update', (f) => f.vault.update('a', { metadata: { name: f.newName() } }), (f) => overwriteStart(f.plain)],
  ['vault.copy', (f) => f.vault.copy('a', f.newName()), (f) => copyDurably(f.plain, f.newPath())],
  [
    'vault.copy and remove',
    (f) => f.vault.copy('a', 'b').then(() => f.vault.remove('b')),
    (f) => copyDurably(f.plain, f.spare).then(() => fs.unlink(f.spare).then(() => flushPath(dirname(f.spare)))),
  ],
  [
    'vault.move',
    (f) => f.vault.move(f.ids[0], swapPair(f.ids)[0]),
    (f) => renameDurably(f.paths[0], swapPair(f.paths)[0]),
  ],
]

/** @type {(fixture: any, operation: (path: string, name: string) => Promise<unknown>) => Promise<unknown>} */
async function forEachFile({ plain }, operation) {
  const names = (await fs.readdir(plain)).values()
  const runWorker = async () => {
    for (const name of names) await operation(join(plain, name), name)
  }
  return Promise.all(Array.from({ length: CONCURRENCY }, runWorker))
}

/** @type {(fixture: any) => Promise<unknown>} */
async function copyAllFiles(fixture) {
  const directory = fixture.newPath()
  await fs.mkdir(directory)
  return forEachFile(fixture, (path, name) => copyDurably(path, join(directory, name)))
}

/** @type {(operation: (path: string) => Promise<unknown>) => Workload[2]} */
const applyToAll = (operation) => (fixture) => forEachFile(fixture, (path) => operation(path))

/** @type {Workload[]} */
export const TREE_WORKLOADS = [
  ['vault.list', (f) => Array.fromAsync(f.vault.list()), applyToAll(fs.stat)],
  ['vault.list, details', (f) => Array.fromAsync(f.vault.list({ details: true })), applyToAll(readStart)],
  ['importTree', (f) => f.tree.importTree(f.plain, f.newPath(), f.options), copyAllFiles],
  ['importTree, repeated', (f) => f.tree.importTree(f.plain, f.sealed, f.options), applyToAll(readStart)],
  ['decryptTree', (f) => f.tree.decryptTree(f.sealed, f.newPath(), f.options), copyAllFiles],
  ['copyTree', (f) => f.tree.copyTree(f.sealed, f.newPath()), copyAllFiles],
  ['verifyTree', (f) => f.tree.verifyTree(f.sealed, f.options), applyToAll(fs.readFile)],
  ['inspectTree', (f) => f.tree.inspectTree(f.sealed, f.options), applyToAll(readStart)],
  [
    'rekeyTree',
    (f) => f.tree.rekeyTree(f.rotated, { key: f.keys[0], to: swapPair(f.keys)[0] }),
    applyToAll(overwriteStart),
  ],
]

/** @type {(fixture: any, ...args: string[]) => Promise<unknown>} */
const runCli = ({ root }, ...args) => executeCommand([process.execPath, join(root, 'bin/chunkcrypt.js'), ...args])

/** @type {(script: string) => Workload[2]} In `script`, $0 is the plaintext directory and $1 is an unused path. */
const runShell = (script) => (f) => executeCommand(['sh', '-ec', script, f.plain, f.newPath()])

const copyWithShell = runShell('cp -Rp "$0" "$1"; sync "$1"/* "$1"')

/** @type {Workload[]} */
export const COMMAND_WORKLOADS = [
  ['import', (f) => runCli(f, 'import', f.plain, f.newPath(), '-k', f.keyFile), copyWithShell],
  [
    'import, repeated',
    (f) => runCli(f, 'import', f.plain, f.sealed, '-k', f.keyFile),
    runShell('cp -Rpu "$0" "$0.copy"'),
  ],
  ['decrypt -R', (f) => runCli(f, 'decrypt', '-R', f.sealed, '-o', f.newPath(), '-k', f.keyFile), copyWithShell],
  ['verify -R', (f) => runCli(f, 'verify', '-R', f.sealed, '-k', f.keyFile), runShell('sha256sum "$0"/*')],
  [
    'rekey -R',
    (f) => runCli(f, 'rekey', '-R', f.rotated, '-k', f.keyFiles[0], '--to', swapPair(f.keyFiles)[0]),
    runShell('touch "$0"/*; sync "$0"/*'),
  ],
]
