// Reading an object of the file store.

import fs from 'node:fs'
import { withRecycler } from '../../buffers.js'
import { isMissingFileError } from '../../fs/error-codes.js'
import { computeFileVersion } from '../../fs/file-version.js'
import { readContainerStart } from '../../fs/journal.js'
import { clampRead } from '../clamp.js'
import { checkRead } from '../contract.js'
import { createObjectChangedError, createObjectNotFoundError } from '../errors.js'
import { createFileBody } from '../shared/file-body.js'
import { acquireCachedFile, openFile, getDescriptorStats } from './open-file.js'
import { toStoreError } from './root.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { StoreRead, StoreReadOptions } from '../contract.js' */
/** @import { OpenFile } from './open-file.js' */
/** @import { Root } from './root.js' */

/**
 * Checks that an opened file lies inside the store. It compares inodes, so that a link which was swapped between the
 * open and this check does not pass.
 * @param {Root} root
 * @param {string} path
 * @param {BigIntStats} openedStats
 * @returns {Promise<'inside' | 'outside' | 'replaced'>}
 */
async function classifyLocation(root, path, openedStats) {
  const realPath = await root.resolveContainedPath(path, fs.realpathSync.native(path))
  if (!realPath) return 'outside'
  const { dev, ino } = fs.lstatSync(realPath, { bigint: true })
  return dev === openedStats.dev && ino === openedStats.ino ? 'inside' : 'replaced'
}

/** Two frames of the default size: the most that a range of one chunk's length can span. */
const SHORT_READ_BYTES = 2 * (65536 + 16)
const MAX_POOLED_BUFFERS = 16

/**
 * A read up to this length is served directly from the page cache where possible. A longer one always uses libuv's thread
 * pool, so that long downloads do not delay short requests.
 */
const DIRECT_READ_BYTES = 2 * 2 ** 20
/** Nine frames of the default size, so that an unaligned range of 1 MiB takes two reads and two socket writes. */
const DIRECT_BUFFER_BYTES = 9 * (65536 + 16)

/**
 * Buffers of short reads that their readers have released. They contain only ciphertext.
 * @type {Uint8Array[]}
 */
const bufferPool = []

/** @param {number} length */
function acquireBuffer(length) {
  for (let index = bufferPool.length - 1; index >= 0; index--)
    if (bufferPool[index].length === length) return bufferPool.splice(index, 1)[0]
  return Buffer.allocUnsafeSlow(length)
}

/** The body of a short read, whose only buffer is already filled. It holds no descriptor, so it needs no abort listener. */
class ShortBody {
  #buffer
  #signal
  #isPending = true

  /**
   * @param {Uint8Array | undefined} buffer
   * @param {AbortSignal} [signal]
   */
  constructor(buffer, signal) {
    this.#buffer = buffer
    this.#signal = signal
    withRecycler(this, (buffer) => this.#releaseBuffer(buffer))
  }

  /** @param {Uint8Array} buffer */
  #releaseBuffer(buffer) {
    if (buffer !== this.#buffer) return
    this.#buffer = undefined
    if (bufferPool.push(buffer) > MAX_POOLED_BUFFERS) bufferPool.shift()
  }

  [Symbol.asyncIterator]() {
    return this
  }

  /** @returns {Promise<IteratorResult<Uint8Array>>} */
  async next() {
    if (!this.#isPending || !this.#buffer) return { done: true, value: undefined }
    this.#signal?.throwIfAborted()
    this.#isPending = false
    return { done: false, value: this.#buffer }
  }

  /** @returns {Promise<IteratorResult<Uint8Array>>} */
  async return() {
    this.#isPending = false
    return { done: true, value: undefined }
  }
}

/**
 * Reads frames of a version whose header has been read before, as a server does for each range. It skips two checks. The
 * first read showed that this file lies inside the store, and a rekey changes only the header, so no journal matters.
 * @param {OpenFile} file It is released here, or by the body.
 * @param {{ start: number, end: number, signal?: AbortSignal }} range
 * @returns {Promise<StoreRead>}
 */
async function readFrames(file, range) {
  const { size, version } = file
  const length = range.end - range.start
  const modified = new Date(file.modifiedMs)
  file.addToCache()
  if (length === 0 || length > SHORT_READ_BYTES) {
    const { readDirectly: read, createError, release } = file
    const body =
      length > DIRECT_READ_BYTES
        ? createFileBody(range, file)
        : createFileBody({ ...range, bufferBytes: DIRECT_BUFFER_BYTES }, { read, createError, release })
    return { size, version, modified, isLocal: true, body }
  }
  const buffer = acquireBuffer(length)
  let bytesRead
  try {
    bytesRead = await file.readDirectly(buffer, range.start)
  } catch (cause) {
    throw file.createError(cause)
  } finally {
    file.release()
  }
  if (bytesRead < length) throw file.createError()
  return { size, version, modified, isLocal: true, body: new ShortBody(buffer, range.signal) }
}

/**
 * One descriptor serves the whole read, so a concurrently replaced file still yields its old bytes.
 * @param {Root} root
 * @param {string} id
 * @param {StoreReadOptions} options
 * @returns {Promise<StoreRead>}
 */
export async function readObject(root, id, options) {
  const { version: expectedVersion, signal } = checkRead(id, options)
  const createMissingError = () =>
    expectedVersion === undefined ? createObjectNotFoundError(id) : createObjectChangedError(id)
  /** @type {OpenFile | undefined} */
  let file
  try {
    file =
      (expectedVersion === undefined ? undefined : acquireCachedFile(root, id, expectedVersion)) ??
      (await openFile(root, id))
    const { fd, stats, path, size, version } = file
    const { start, end } = clampRead(options, size)
    // This is not awaited, because `readFrames` releases the file itself, and the `catch` below would do that again.
    if (expectedVersion === version && start > 0) return readFrames(file, { start, end, signal })
    if (!stats.isFile() || (expectedVersion !== undefined && expectedVersion !== version)) throw createMissingError()
    const location = expectedVersion === undefined ? await classifyLocation(root, path, stats) : 'inside'
    if (location === 'outside') throw createMissingError()
    // If a rekey was killed, reading the header recovers the file, which changes its version.
    const headerRead =
      location === 'inside' && start === 0 && end > 0 ? await readContainerStart(fd, path, options) : undefined
    if (location === 'replaced' || (headerRead?.torn && computeFileVersion(getDescriptorStats(fd)) !== version)) {
      file.release()
      return readObject(root, id, options)
    }
    const body = createFileBody({ start, end, cachedPrefix: headerRead?.start, signal }, file)
    return { size, version, modified: new Date(file.modifiedMs), isLocal: true, body }
  } catch (error) {
    file?.release()
    throw isMissingFileError(error) ? createMissingError() : toStoreError(error, 'read', root.getObjectPath(id))
  }
}
