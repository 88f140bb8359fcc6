import fs from 'node:fs'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import { extractArchive, listArchive, packFolders } from '../../lib/archive/index.js'
import { encodeExtension } from '../../lib/archive/tar/blocks.js'
import { encodeRecord } from '../../lib/archive/tar/pax-records.js'
import { TarWriter } from '../../lib/archive/tar/writer.js'
import { encrypt, encryptFile, generateKey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { buildRawTar } from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'
import { createSeededBytes, createTempDirectory, splitBytes } from '../support/common.js'

export const key = generateKey()

/** Each form in which an archive is written, and its `compress` option. */
export const COMPRESSIONS = Object.entries({ plain: undefined, gzip: { level: 1 }, zstd: { format: 'zstd' } })

export async function collect(iterable) {
  const items = []
  for await (const item of iterable) items.push(item)
  return items
}

/** A source that can be read only once. */
export const createOneShotStream = (bytes) => Readable.from(splitBytes(bytes, 70_001))

export const collectBuffer = async (buffers) => Buffer.concat(await collect(buffers))
export const packToBuffer = (directory, options) => collectBuffer(packFolders(directory, options))
export const encryptWithTestKey = (plaintext, options) => encrypt(plaintext, { key, ...options })

/** Returns the display paths of the listed entries. */
export const listArchivePaths = async (source, options) =>
  (await collect(listArchive(source, { key, ...options }))).map(({ displayPath }) => displayPath)

/** Extracts into a new temporary directory, and collects errors and warnings. */
export async function extractToTempDirectory(t, source, options) {
  const directory = join(createTempDirectory(t), 'out')
  const [errors, warnings] = [[], []]
  const onError = ({ code, message }, path) => errors.push({ path, code, message })
  const onWarning = (message) => warnings.push(message)
  const result = await extractArchive(source, directory, { key, onError, onWarning, ...options })
  return { directory, errors, warnings, ...result }
}

/** Returns the output of `extract -O`. */
export async function extractToBuffer(source, options) {
  const buffers = []
  await extractArchive(source, { write: (bytes) => buffers.push(bytes) }, { key, ...options })
  return Buffer.concat(buffers)
}

/** Text that compresses to about a half. */
export const createCompressibleBytes = (length, seed) =>
  Buffer.from(createSeededBytes(length / 2, seed).toString('hex'))

/** Returns `{ name: contents }` for `count` files, 50 per directory. */
export const generateFiles = (count, createContents) =>
  Object.fromEntries(
    Array.from({ length: count }, (_, index) => [
      `part-${Math.floor(index / 50)}/file-${index}.txt`,
      createContents(index),
    ]),
  )

/** Returns a store source, and `usage` counters for its requests and bytes. */
export async function createMeteredSource(plaintext) {
  const store = memoryStore()
  await encryptFile(plaintext, { store, id: 'a' }, { key })
  const usage = { requests: 0, bytes: 0 }
  async function read(id, options) {
    const result = await store.read(id, options)
    usage.requests++
    // Count the full requested range, because a server would start sending it.
    usage.bytes += Math.min(options.length ?? Infinity, result.size - (options.offset ?? 0))
    return result
  }
  return { source: { store: { ...store, read }, id: 'a' }, usage }
}

/** Returns a header like those of `packFolders`, with defaults for omitted fields. */
export const createHeader = ({ body = '', ...fields }) => ({
  type: 'file',
  mode: 0o644,
  mtime: 1e9,
  size: Buffer.byteLength(body),
  target: '',
  gid: process.getegid(),
  user: '',
  group: '',
  ...fields,
})

/**
 * A tar with its index, as `packFolders` lays it out, without the disk. Each item has the fields of a header and a
 * `body`. Its `problems` are recorded before it.
 */
export async function buildIndexedTar(items, compress) {
  const tar = new TarWriter(compress)
  const buffers = []
  for (const [index, { problems = [], ...item }] of items.entries()) {
    const isLast = index === items.length - 1
    const header = createHeader(item)
    for (const problem of problems) tar.addProblem(problem)
    if (tar.needsPage(isLast)) buffers.push(await collectBuffer(tar.writePage(isLast ? header : undefined)))
    tar.begin(header)
    tar.body.append(Buffer.from(item.body ?? ''))
    tar.finish()
  }
  return Buffer.concat([...buffers, await collectBuffer(tar.end())])
}

/** Runs `operation` as a non-root user, so that permission checks apply. */
export async function runUnprivileged(directory, operation) {
  if (process.getuid() !== 0) return operation()
  for (const name of ['.', ...fs.readdirSync(directory, { recursive: true })])
    fs.chownSync(join(directory, name), 4321, 4321)
  process.seteuid(4321)
  return operation().finally(() => process.seteuid(0))
}

/** A file's user, group and mode. */
export function getOwnerAndMode(path) {
  const { uid, gid, mode } = fs.lstatSync(path)
  return [uid, gid, mode & 0o7777]
}

/**
 * Returns a workspace in which `a.ccr` contains `entries` (tar entries or raw bytes). `runOnArchive` runs a command on it.
 */
export async function createArchiveWorkspace(t, entries) {
  const testWorkspace = createWorkspace(t)
  const container = await encryptWithTestKey(Array.isArray(entries) ? buildRawTar(entries) : entries)
  fs.writeFileSync(testWorkspace.path('key'), key.export())
  fs.writeFileSync(testWorkspace.path('a.ccr'), container)
  const runOnArchive = (command, args, options) => testWorkspace.run([command, 'a.ccr', '-k', 'key', ...args], options)
  const extract = (args = [], options) => runOnArchive('extract', ['-C', 'out', ...args], options)
  return {
    ...testWorkspace,
    key,
    container,
    runOnArchive,
    extract,
    readText: (name) => fs.readFileSync(testWorkspace.path(name), 'utf8'),
  }
}

export const encodePaxHeader = (flag, records) =>
  encodeExtension(
    flag,
    Object.entries(records)
      .map((pair) => encodeRecord(...pair))
      .join(''),
  )

export const listPackedNames = async (directories, options) =>
  listArchivePaths(await encryptWithTestKey(await packToBuffer(directories, options)))
