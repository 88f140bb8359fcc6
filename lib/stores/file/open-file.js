// The file store's descriptor cache. A media player requests consecutive ranges, so a file stays open briefly after a
// read of its frames, and each further range costs one stat and one read.

import fs from 'node:fs'
import { readFully } from '../../fs/descriptors.js'
import { computeFileVersion, hasSameVersion } from '../../fs/file-version.js'
import { releaseWhenCollected } from '../../fs/handles.js'
import { nativePageCache } from '../../native/page-cache.js'
import { createMissingBytesError } from '../errors.js'
import { toStoreError } from './root.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { Root } from './root.js' */

const { promisify } = process.getBuiltinModule('node:util')

const open = promisify(fs.open)

// Without O_NONBLOCK, opening a named pipe waits for a writer.
export const READ_FLAGS = fs.constants.O_RDONLY | (fs.constants.O_NONBLOCK ?? 0)

/**
 * Synchronous, because the open has just cached the inode. The call does not block on the disk, and costs far less than a
 * round trip to libuv's thread pool.
 * @param {number} fd
 */
export const getDescriptorStats = (fd) => fs.fstatSync(fd, { bigint: true })

/**
 * Closes synchronously, for the same reason. A deleted file is the exception, because its last close frees all its blocks.
 * @param {number} fd
 */
function closeDescriptor(fd) {
  let isLinked = false
  try {
    isLinked = fs.fstatSync(fd).nlink > 0
    if (isLinked) fs.closeSync(fd)
  } catch {
    // Nothing was written, so nothing is lost.
  }
  if (!isLinked) fs.close(fd, () => {})
}

const MAX_CACHED_FILES = 64

/** Loading the native call is amortized only by a frequently read file. */
const READS_BEFORE_NATIVE = 16

/** A cached file is closed after being idle for between one and two of these intervals. */
const IDLE_CHECK_MS = 500

/**
 * The cached open files, keyed by version, which identifies one state of one file.
 * @type {Map<string, OpenFile>}
 */
const fileCache = new Map()

/** A direct read copies from the page cache on the main thread. This is the limit per event loop iteration. */
const DIRECT_BYTES_PER_TICK = 16 * 2 ** 20
/** A direct read counts as at least this many bytes, since even a tiny one takes time. */
const MIN_DIRECT_BYTES = 64 * 1024

let directBytes = 0

/**
 * Direct reads never yield to the event loop, so a loop of them would starve timers and sockets. Once an iteration has
 * used `DIRECT_BYTES_PER_TICK`, further reads use libuv's thread pool until the next iteration.
 * @param {number} length
 */
function tryReserveDirectBytes(length) {
  if (directBytes === 0) setImmediate(() => (directBytes = 0))
  directBytes += Math.max(length, MIN_DIRECT_BYTES)
  return directBytes <= DIRECT_BYTES_PER_TICK
}

/** A reference-counted descriptor. It is closed once all reads and `fileCache` have released it, or have been garbage collected. */
export class OpenFile {
  #referenceCount = 1
  #wasUsed = false
  #directReadCount = 0
  #cancelRelease

  /**
   * @param {number} fd
   * @param {BigIntStats} stats
   * @param {{ root: Root, id: string, path: string }} location
   */
  constructor(fd, stats, { root, id, path }) {
    this.#cancelRelease = releaseWhenCollected(this, closeDescriptor, fd)
    this.fd = fd
    this.stats = stats
    this.root = root
    this.id = id
    this.path = path
    this.version = computeFileVersion(stats)
    this.size = Number(stats.size)
    this.modifiedMs = Number(stats.mtimeMs)
  }

  retain() {
    this.#referenceCount++
    this.#wasUsed = true
    return this
  }

  release = () => {
    if (--this.#referenceCount !== 0) return
    this.#cancelRelease()
    closeDescriptor(this.fd)
  }

  /**
   * @param {Uint8Array} bytes
   * @param {number} position
   */
  read = (bytes, position) => readFully(this.fd, bytes, position)

  /**
   * Like `read`, but bypasses libuv's thread pool if the bytes are in the page cache.
   * @param {Uint8Array} bytes
   * @param {number} position
   */
  readDirectly = async (bytes, position) => {
    const canReadDirectly = ++this.#directReadCount > READS_BEFORE_NATIVE && tryReserveDirectBytes(bytes.length)
    const native = canReadDirectly ? nativePageCache.load() : undefined
    return native?.readIfCached(this.fd, bytes, position) ? bytes.length : this.read(bytes, position)
  }

  /** @param {unknown} [cause] Undefined for a short read. */
  createError = (cause) => (cause ? toStoreError(cause, 'read', this.path) : createMissingBytesError(this.id))

  addToCache() {
    // Windows cannot replace a file that is open.
    if (fileCache.has(this.version) || fileCache.size >= MAX_CACHED_FILES || process.platform === 'win32') return
    fileCache.set(this.version, this.retain())
    this.#wasUsed = false
    const timer = setInterval(() => {
      if (this.#wasUsed) return void (this.#wasUsed = false)
      clearInterval(timer)
      fileCache.delete(this.version)
      this.release()
    }, IDLE_CHECK_MS).unref()
  }
}

/**
 * Looks up `version` in `fileCache`. Every read stats the path, so a replaced or removed file is detected immediately.
 * The stat is synchronous, because an inode that was used within the last second is cached.
 * @param {Root} root
 * @param {string} id
 * @param {string} version
 * @returns {OpenFile | undefined}
 */
export function acquireCachedFile(root, id, version) {
  const file = fileCache.get(version)
  if (!file) return undefined
  const path = file.root === root && file.id === id ? file.path : root.getObjectPath(id)
  const stats = fs.statSync(path, { bigint: true, throwIfNoEntry: false })
  return stats && hasSameVersion(stats, file.stats) ? file.retain() : undefined
}

/**
 * @param {Root} root
 * @param {string} id
 */
export async function openFile(root, id) {
  const path = root.getObjectPath(id)
  const fd = await open(path, READ_FLAGS)
  try {
    return new OpenFile(fd, getDescriptorStats(fd), { root, id, path })
  } catch (error) {
    closeDescriptor(fd)
    throw error
  }
}
