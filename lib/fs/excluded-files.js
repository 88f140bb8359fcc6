// Identifies the files that must not be stored: those of `leaveOut`, and the signing key, with which every reader could
// sign. The key is also detected by its content, because its copy in a snapshot has another device or inode number.

import fs from 'node:fs'
import { sha256 } from '../crypto/node/primitives.js'
import { MAX_KEY_TEXT } from '../keys/parse.js'
import { toAbsolutePath } from './directory-path.js'
import { formatPath, withNativePath } from './names.js'
import { getFileIdentity } from './real-path.js'
import { getFileIdentities } from './walk.js'

/** @import { RawName } from './names.js' */

const { O_RDONLY, O_NONBLOCK = 0, O_NOCTTY = 0 } = fs.constants
/** The file may have been replaced by a named pipe or a device since its `stat`, and that must not block. */
const OPEN_FLAGS = O_RDONLY | O_NONBLOCK | O_NOCTTY

/** @type {Map<string, { size: number, digest: string }>} The last key file read from each pipe, by absolute path. */
const pipedKeyFiles = new Map()

/** @type {(bytes: Uint8Array) => string} */
const hashBytes = (bytes) => /** @type {Uint8Array} */ (sha256(bytes)).toHex()

/**
 * A pipe, as in `--sign <(sudo cat key)`, cannot be read again when an `ExcludedFiles` is created.
 * @param {string} path
 * @param {Uint8Array} bytes
 */
export function recordPipedKeyFile(path, bytes) {
  pipedKeyFiles.set(toAbsolutePath(path), { size: bytes.length, digest: hashBytes(bytes) })
}

/**
 * @param {string | Buffer} path
 * @param {number} size
 * @returns {string} The SHA-256 of the first `size` bytes.
 */
function hashFile(path, size) {
  const buffer = Buffer.alloc(size)
  const fd = fs.openSync(path, OPEN_FLAGS)
  try {
    return hashBytes(buffer.subarray(0, fs.readSync(fd, buffer, 0, size, 0)))
  } finally {
    buffer.fill(0)
    fs.closeSync(fd)
  }
}

export class ExcludedFiles {
  #identities
  #inodes
  /** @type {Set<number>} Only a file of one of these sizes is read. */
  #sizes = new Set()
  /** @type {Set<string>} */
  #digests = new Set()
  /** @type {Map<string, string>} The paths of the signing keys that have not been reported, by identity. */
  #unreportedKeyPaths = new Map()
  /** @type {Set<RawName>} */
  #reportedKeyCopies = new Set()
  #onKeyFile

  /**
   * @param {{ leaveOut?: (string | URL | { fd: number })[], signingKeyPaths: Iterable<string> }} files
   * @param {(path: string) => void} [onKeyFile] Called once for each signing key or copy that `has` finds, unless it is
   *   in `leaveOut`.
   */
  constructor({ leaveOut = [], signingKeyPaths }, onKeyFile) {
    this.#identities = getFileIdentities(leaveOut)
    for (const path of signingKeyPaths) {
      for (const identity of getFileIdentities([path]).difference(this.#identities)) {
        this.#identities.add(identity)
        this.#unreportedKeyPaths.set(identity, path)
      }
      this.#readKeyFile(path)
    }
    this.#inodes = [...this.#identities].map((identity) => Number(identity.split(':')[1]))
    this.#onKeyFile = onKeyFile
  }

  /** @param {string} path */
  #readKeyFile(path) {
    try {
      const pipedFile = pipedKeyFiles.get(toAbsolutePath(path))
      if (pipedFile) this.#addKeyFile(pipedFile)
      const stats = fs.statSync(path)
      if (!stats.isFile() || stats.size === 0 || stats.size > MAX_KEY_TEXT) return
      this.#addKeyFile({ size: stats.size, digest: hashFile(path, stats.size) })
    } catch {
      // The key is already loaded, so its file may have been deleted or become unreadable.
    }
  }

  /** @param {{ size: number, digest: string }} keyFile */
  #addKeyFile({ size, digest }) {
    this.#sizes.add(size)
    this.#digests.add(digest)
  }

  /**
   * A filter that needs no system call. If it returns false, so does `has`.
   * @param {{ ino: number, size: number }} file
   */
  mayHave({ ino, size }) {
    return this.#inodes.includes(ino) || this.#sizes.has(size)
  }

  /**
   * @param {{ path: RawName, stats: fs.BigIntStats }} file
   * @returns {boolean} Whether `file` must not be stored.
   */
  has(file) {
    const identity = getFileIdentity(file.stats)
    const keyPath = this.#unreportedKeyPaths.get(identity)
    if (keyPath && this.#unreportedKeyPaths.delete(identity)) this.#onKeyFile?.(keyPath)
    if (this.#identities.has(identity)) return true
    if (!this.#isKeyCopy(file)) return false
    if (!this.#reportedKeyCopies.has(file.path)) this.#onKeyFile?.(formatPath(file.path))
    this.#reportedKeyCopies.add(file.path)
    return true
  }

  /** @param {{ path: RawName, stats: fs.BigIntStats }} file */
  #isKeyCopy({ path, stats }) {
    const size = Number(stats.size)
    if (!this.#sizes.has(size) || !stats.isFile()) return false
    try {
      return this.#digests.has(withNativePath(path, (nativePath) => hashFile(nativePath, size)))
    } catch {
      // The caller's own read reports the error.
      return false
    }
  }
}
