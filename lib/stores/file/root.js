import { lstatSync, realpathSync } from 'node:fs'
import fs from 'node:fs/promises'
import { basename, dirname, join, relative, resolve, sep } from 'node:path'
import { ChunkcryptError, hasCode, quote } from '../../errors.js'
import { ignoreMissingFile } from '../../fs/error-codes.js'
import { flushDirectory } from '../../fs/flush.js'
import { toIoError } from '../../fs/io-errors.js'
import { LRUCache } from '../../lru-cache.js'
import { checkId, EXTENSION } from '../id.js'

/** On Windows a colon names a drive or a hidden stream, these names are devices, and a final dot or space is dropped. */
const INVALID_ON_WINDOWS = /[<>:"|?*]|[. ]\/|(^|\/)(con|prn|aux|nul|com\d|lpt\d)($|[./])/i

/** Directory names that an id must not contain, because they would collide with a lock or a journal. */
const RESERVED_DIRECTORY = /(^|\/)\.chunkcrypt-[0-9a-f]{16}\.(lock|journal)\//i

/**
 * The inode and birth time of each directory whose entry this process has flushed, after those of its ancestors.
 * @type {LRUCache<string, string>}
 */
const durableDirectories = new LRUCache({ max: 4096 })

/** @param {string} id */
export const createLinkedIdError = (id) =>
  new ChunkcryptError(
    'INVALID_ID',
    `${quote(id)} has a directory that is a symbolic link, so the store could not list it. Choose another id.`,
  )

/** The directory of a file store. Ensures that neither an id nor a symbolic link escapes it. */
export class Root {
  /** False once the file system has rejected a reflink as unsupported. */
  maySupportReflinks = true
  #isCaseSensitive = false
  /** @type {Promise<void> | undefined} Concurrent writes share it, so that each waits for its flushes. */
  #creation

  /** @param {string} path */
  constructor(path) {
    this.path = resolve(path)
  }

  /** @param {string} id */
  getObjectPath(id) {
    checkId(id)
    if (process.platform === 'win32' && INVALID_ON_WINDOWS.test(id)) {
      throw new ChunkcryptError('INVALID_ID', `${quote(id)} cannot be a file name on Windows. Choose another id.`)
    }
    if (RESERVED_DIRECTORY.test(id)) {
      throw new ChunkcryptError(
        'INVALID_ID',
        `${quote(id)} has a directory whose name the store reserves for its locks and journals. Choose another id.`,
      )
    }
    return join(this.path, id + EXTENSION)
  }

  /**
   * @param {string} path Must exist.
   * @param {string} [realPath] Its real path, if the caller has resolved it.
   * @returns {Promise<string | undefined>} Its real path, or undefined if that is outside the store or the name on disk
   *   differs from `path` in letter case.
   */
  async resolveContainedPath(path, realPath) {
    realPath ??= await fs.realpath(path)
    const root = realpathSync.native(this.path)
    const isInside = realPath === root || realPath.startsWith(root.endsWith(sep) ? root : root + sep)
    return isInside && !(await this.hasCaseMismatch(path)) ? realPath : undefined
  }

  /**
   * Returns the nearest existing ancestor directory of an object's path. Creates the root if necessary. Rejects if the path
   * has a symbolic link to a directory, because a listing follows none, and so would omit the id.
   * @param {string} id
   * @returns {Promise<string>}
   */
  async findExistingAncestor(id) {
    await (this.#creation ??= makeDirectories(this.path).catch((error) => {
      this.#creation = undefined
      throw error
    }))
    for (let directory = dirname(this.getObjectPath(id)); ; directory = dirname(directory)) {
      try {
        if ((await this.resolveContainedPath(directory)) && !(await this.hasSymbolicLink(directory))) return directory
        throw createLinkedIdError(id)
      } catch (error) {
        if (!hasCode(error, 'ENOENT')) throw error
        if (directory !== this.path) continue
        // The root was removed externally. The caller's retry recreates it.
        this.#creation = undefined
        throw error
      }
    }
  }

  /**
   * Flushes the entries of `directory` and of its ancestors, up to the root's own. An existing directory may not be
   * durable: the writer that created it may still be running, or may have been killed.
   * @param {string} directory A path in the store.
   * @returns {Promise<void>}
   */
  async flushAncestors(directory) {
    const { dev, ino, birthtimeNs } = lstatSync(directory, { bigint: true })
    const identity = `${dev}-${ino}-${birthtimeNs}`
    if (durableDirectories.get(directory) === identity) return
    const parent = dirname(directory)
    // The root may be a writable mount in a read-only directory.
    if (directory === this.path)
      await flushDirectory(parent).catch((error) => hasCode(error, 'EROFS') || Promise.reject(error))
    else await Promise.all([flushDirectory(parent), this.flushAncestors(parent)])
    durableDirectories.set(directory, identity)
  }

  /**
   * Checks the ancestors first, so that it follows no link, and reveals nothing about a link's target.
   * @param {string} directory A path in the store.
   * @returns {Promise<boolean>} Whether it, or an ancestor below the root, is a symbolic link.
   */
  async hasSymbolicLink(directory) {
    if (directory === this.path) return false
    return (await this.hasSymbolicLink(dirname(directory))) || lstatSync(directory).isSymbolicLink()
  }

  /**
   * On a case-insensitive file system, the path of "A" resolves to the file of "a". That file is not the object "A".
   * @param {string} target A path in the store.
   * @returns {Promise<boolean>} Whether `target`, or an ancestor, exists with a name in a different case.
   */
  async hasCaseMismatch(target) {
    if (this.#isCaseSensitive || target === this.path) return false
    let directory = this.path
    for (const name of relative(this.path, target).split(sep)) {
      const path = join(directory, name)
      const swapped = name.replace(/[a-z]/gi, (letter) => (letter < 'a' ? letter.toLowerCase() : letter.toUpperCase()))
      if (!(await pathExists(path))) return false
      if (!(await pathExists(join(directory, swapped)))) {
        // The swapped-case name is missing, so the file system is case-sensitive, unless the file has just been removed.
        this.#isCaseSensitive = await pathExists(path)
        return false
      }
      if (await hasEntryCaseMismatch(directory, name)) return true
      directory = path
    }
    return false
  }
}

/** @param {string} path */
const pathExists = async (path) => (await fs.lstat(path).catch(ignoreMissingFile)) !== undefined

/**
 * On macOS and Windows, `realpath` returns a name's case on disk. Elsewhere only the directory listing does. Names are
 * compared in NFC, because some file systems always store them decomposed.
 * @param {string} directory
 * @param {string} name
 */
async function hasEntryCaseMismatch(directory, name) {
  const names = ['darwin', 'win32'].includes(process.platform)
    ? [basename((await fs.realpath(join(directory, name)).catch(ignoreMissingFile)) ?? name)]
    : await fs.readdir(directory)
  const expected = name.normalize()
  const caseVariants = names
    .map((entryName) => entryName.normalize())
    .filter((entryName) => entryName.toUpperCase() === expected.toUpperCase())
  return caseVariants.length > 0 && !caseVariants.includes(expected)
}

/**
 * Creates a directory and its parents, and flushes them so that they survive a power failure.
 * @param {string} path
 */
export async function makeDirectories(path) {
  // The walk upwards needs an absolute path to end, because the parent of "." is "." again.
  const deepest = resolve(path)
  const firstCreated = await fs.mkdir(deepest, { recursive: true })
  if (!firstCreated) return
  for (let directory = deepest; directory.length >= firstCreated.length; directory = dirname(directory))
    await flushDirectory(dirname(directory))
}

/**
 * Converts a file system error to STORE_FAILED. Returns any other error unchanged.
 * @param {unknown} error
 * @param {'read' | 'write' | 'remove'} action
 * @param {string} path
 * @returns {unknown}
 */
export function toStoreError(error, action, path) {
  const converted = toIoError(error, action, path)
  if (converted === error && !hasCode(error, 'IO_FAILED')) return error
  const { message, cause } = /** @type {ChunkcryptError} */ (converted)
  return new ChunkcryptError('STORE_FAILED', message, { cause })
}
