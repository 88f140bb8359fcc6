// Replaces one file with its container. The file is removed last, and only if the container decrypts to the same bytes
// and the file has not been modified since the initial `lstat`.

import fs from 'node:fs/promises'
import { dirname } from 'node:path'
import { Readable } from 'node:stream'
import { copyOptions } from '../arguments.js'
import { decryptFile, encryptFile } from '../container/files.js'
import { withSource } from '../container/inputs.js'
import { MAX_KEY_FILE_BYTES, mayContainAnyKey } from '../container/key-file.js'
import { findOpenWriter } from '../container/open-writers.js'
import { removeReplacedSource } from '../container/removal.js'
import { isStoreObject, readHeader } from '../container/source.js'
import { ChunkcryptError, getErrorMessage, quote } from '../errors.js'
import { computeEtag } from '../format/etag.js'
import { metadataToJson } from '../format/metadata.js'
import { checkFileList } from '../fs/directory-path.js'
import { readFully } from '../fs/descriptors.js'
import { flushDirectory } from '../fs/flush.js'
import { openHandle } from '../fs/handles.js'
import { createIoErrorHandler, toPath } from '../fs/io-errors.js'
import { getFileIdentity } from '../fs/real-path.js'
import { getFileIdentities } from '../fs/walk.js'
import { resolveKeys } from '../keys/parse.js'
import { createReadBackKey } from '../keys/random-keys.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { Output } from '../container/destinations.js' */
/** @import { ReadOptions } from '../container/options.js' */
/** @import { StoreObject } from '../container/source.js' */
/** @import { Key } from '../keys/key.js' */
/** @import { Store } from '../stores/contract.js' */

/** @typedef {string | URL | StoreObject} Container An output that can be read back. */

/** @type {(file: unknown) => file is string | URL} */
const isPath = (file) => typeof file === 'string' || file instanceof URL

/** @type {(source: string, reason: string) => ChunkcryptError} */
const createNotRemovableError = (source, reason) =>
  new ChunkcryptError('NOT_REMOVABLE', `${quote(source)} cannot be removed safely: ${reason}. Nothing was done.`)

/**
 * @param {string} source
 * @param {Output} output
 * @param {{ kept: (string | URL)[], keys: Key[] }} inUse
 * @returns {Promise<BigIntStats>} The stats of the source.
 */
async function checkRemovable(source, output, { kept, keys }) {
  const stats = await fs.lstat(source, { bigint: true }).catch(createIoErrorHandler('read', source))
  if (!stats.isFile()) throw createNotRemovableError(source, 'it is a directory, a symbolic link, a pipe or a device')
  const isProtected = getFileIdentities(kept).has(getFileIdentity(stats))
  if (isProtected || (stats.size <= MAX_KEY_FILE_BYTES && (await mayContainAnyKey(source, keys)))) {
    throw createNotRemovableError(source, 'it is a key file that is in use, or that opens the output')
  }
  const canBeReadBack =
    typeof output === 'string' || output instanceof URL
      ? ((await fs.stat(output).catch(() => undefined))?.isFile() ?? true)
      : isStoreObject(output)
  if (!canBeReadBack)
    throw createNotRemovableError(
      source,
      'the output is not a file or an object, so it cannot be read back and checked',
    )
  const writerPid = findOpenWriter(source, stats)
  if (writerPid) throw createNotRemovableError(source, `process ${writerPid} has it open for writing`)
  return stats
}

/**
 * Decrypts the whole container, and compares it with the source, byte for byte.
 * @param {Container} container
 * @param {string} source
 * @param {ReadOptions} options
 * @returns {Promise<string>} The ETag of the container that was compared.
 */
async function compareWithSource(container, source, options) {
  const createMismatchError = () => new ChunkcryptError('CHANGED', 'The decrypted data differs from the source.')
  const { header } = await withSource(container, { container: true }, (bytes) => readHeader(bytes, options.signal))
  await using original = await openHandle(source, 'r').catch(createIoErrorHandler('read', source))
  let buffer = Buffer.alloc(0)
  /** @param {number} length */
  async function readNext(length) {
    if (buffer.length < length) buffer = Buffer.alloc(length)
    const bytesRead = await readFully(original.fd, buffer.subarray(0, length), null).catch(
      createIoErrorHandler('read', source),
    )
    return buffer.subarray(0, bytesRead)
  }
  /** @param {Uint8Array} bytes */
  async function write(bytes) {
    if (!(await readNext(bytes.length)).equals(bytes)) throw createMismatchError()
  }
  await decryptFile(container, { write }, options)
  if ((await readNext(1)).length > 0) throw createMismatchError()
  return computeEtag(header)
}

/**
 * Any write updates the ctime, which a program cannot reset.
 * @param {BigIntStats} stats
 */
const getFileVersion = (stats) => `${getFileIdentity(stats)}:${stats.ctimeNs}:${stats.size}`

/** @param {string} source */
const createSourceChangedError = (source) =>
  new ChunkcryptError(
    'CHANGED',
    `${quote(source)} changed after it was opened, so it is kept. Stop its writer, and encrypt it again.`,
  )

/**
 * Throws CHANGED if `source` has another version, or is open for writing.
 * @param {string} source
 * @param {string | undefined} version
 */
async function checkUnmodified(source, version) {
  const stats = await fs.lstat(source, { bigint: true }).catch(createIoErrorHandler('read', source))
  if (getFileVersion(stats) !== version || findOpenWriter(source, stats)) throw createSourceChangedError(source)
}

/** @type {Store['read']} Returns the version of a file, and no content. */
async function readFileState(path) {
  const stats = await fs.lstat(path, { bigint: true }).catch(createIoErrorHandler('read', path))
  return { size: Number(stats.size), version: getFileVersion(stats), modified: stats.mtime, body: Readable.from([]) }
}

/** @type {(path: string, condition?: { version?: string }) => Promise<void>} */
async function removeFile(path, { version } = {}) {
  await checkUnmodified(path, version)
  await fs.unlink(path).catch(createIoErrorHandler('remove', path))
  await flushDirectory(dirname(path)).catch(createIoErrorHandler('remove', path))
}

/** The file system as a store for `removeReplacedSource`. An id is a path. */
const FILE_SYSTEM = { read: readFileState, remove: Object.assign(removeFile, { supports: ['version'] }) }

/**
 * @param {{ path: string, version: string }} source
 * @param {{ container: Container, etag: string }} copy
 * @param {AbortSignal} [signal]
 */
async function removeSource({ path, version }, { container, etag }, signal) {
  // The container is opened again, because another program may have replaced it during the comparison.
  const outcome = await withSource(container, { container: true }, (bytes) =>
    removeReplacedSource(
      { store: FILE_SYSTEM, id: path, version },
      { store: { read: (_, range = {}) => bytes.read(range) }, id: path, etag },
      { signal },
    ),
  )
  if (outcome === 'sourceChanged') throw createSourceChangedError(path)
  if (outcome === 'removed') return
  throw new ChunkcryptError('CHANGED', `${quote(path)} is kept, because its container was replaced. Encrypt it again.`)
}

/**
 * Encrypts a regular file, reads the container back to prove that it holds that file, and only then removes the file.
 * @param {string | URL} source
 * @param {Output} destination
 * @param {Parameters<typeof encryptFile>[2]} options As for `encryptFile`, except that `overwrite` defaults to
 *   false: an existing container may be the only copy of an earlier source. A file that `keep` names is neither replaced nor removed.
 * @returns {Promise<{ size: number, otherLinks: number }>} `otherLinks` counts the hard links that keep the plaintext.
 */
export async function encryptAndRemove(source, destination, options) {
  options = copyOptions(options)
  const container = /** @type {Container} */ (copyOptions(destination))
  const path = toPath('source', source)
  const { context, pool, signal, overwrite = false } = options
  const keep = checkFileList('keep', options.keep)
  const fileOptions = { ...options, overwrite, metadata: JSON.parse(metadataToJson(options.metadata)) }
  const { keys, release } = resolveKeys(options.key)
  const readBackKeys = keys.every(({ type }) => type === 'public') ? keys.map(createReadBackKey) : undefined
  const key = readBackKeys ?? keys
  try {
    const initialStats = await checkRemovable(path, container, { kept: keep.filter(isPath), keys })
    const version = getFileVersion(initialStats)
    const { size } = await encryptFile(path, container, { ...fileOptions, key })
    const etag = await compareWithSource(container, path, { key, context, pool, signal }).catch(async (cause) => {
      signal?.throwIfAborted()
      await checkUnmodified(path, version)
      const message = `${quote(path)} is kept, because its container failed its check. Do not rely on that container.`
      throw new ChunkcryptError('IO_FAILED', `${message} ${getErrorMessage(cause)}`, { cause })
    })
    await removeSource({ path, version }, { container, etag }, signal)
    return { size, otherLinks: Number(initialStats.nlink) - 1 }
  } finally {
    for (const key of readBackKeys ?? []) key.destroy()
    release()
  }
}
