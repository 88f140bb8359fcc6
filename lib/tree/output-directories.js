// Creates the directories of a restored tree, so that none grants more access than its original did, and keeps
// the outputs inside the output directory.

import { lstatSync } from 'node:fs'
import fs from 'node:fs/promises'
import { dirname, join, resolve } from 'node:path'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { restoreMode, SEARCH_BITS } from '../fs/access.js'
import { openHandle } from '../fs/handles.js'
import { createIoErrorHandler, toIoError } from '../fs/io-errors.js'
import { flushDirectory } from '../fs/flush.js'
import { makeDirectories } from '../stores/file/root.js'

/** @import { Stats } from 'node:fs' */

/** The mode of a directory whose original mode is not recorded. The owner always has these bits, to write the files. */
const OWNER_MODE = 0o700

const STICKY_BIT = 0o1000

const HAS_MODES = process.platform !== 'win32'

/**
 * Returns a mode for each of `count` nested directories. `recordedModes` is aligned with the innermost one, because an
 * import can add a prefix, and a restore can start at a subdirectory.
 * @param {number[]} recordedModes
 * @param {number} count
 * @returns {number[]}
 */
function alignModes(recordedModes, count) {
  const outerModes = recordedModes.slice(0, Math.max(1, recordedModes.length - count + 1))
  const outermostMode = outerModes.reduce((left, right) => left & right, 0o777)
  const modes = [...Array(count).fill(outermostMode), ...recordedModes.slice(outerModes.length)].slice(-count)
  return modes.map((mode) => (mode & 0o777) | OWNER_MODE)
}

/**
 * @param {string} path
 * @param {number} mode
 * @returns {Promise<boolean>} False if `path` exists.
 */
async function tryCreateDirectory(path, mode) {
  try {
    await fs.mkdir(path, { mode: OWNER_MODE })
  } catch (error) {
    if (hasCode(error, 'EEXIST')) return false
    throw error
  }
  if (mode !== OWNER_MODE && HAS_MODES) {
    await using handle = await openHandle(path, fs.constants.O_RDONLY | fs.constants.O_NOFOLLOW)
    await restoreMode(handle.fd, mode, path)
  }
  await flushDirectory(dirname(path))
  return true
}

/**
 * Returns whether the existing directory `path` can serve only this restore, so that its mode may change.
 * @param {string} path
 * @param {Stats} stats
 */
async function isUnusedDirectory(path, { uid, mode }) {
  if (uid !== process.geteuid?.() || mode & STICKY_BIT) return false
  await using directory = await fs.opendir(path)
  return (await directory.read()) === null
}

/**
 * Returns the permission bits without those of each class whose search bit is in `deniedBits`.
 * @param {number} deniedBits
 */
const toModeMask = (deniedBits) => 0o777 & ~(deniedBits * 0o7)

/**
 * Throws if a write to `path` would reach another file, a device or a pipe. A tree keeps the container of a file that was
 * moved and replaced with a symbolic link, so following that link would overwrite the moved file with outdated content.
 * @param {string} path
 * @param {Stats | undefined} stats The result of `lstat`, or undefined if `path` does not exist.
 */
function checkFileType(path, stats) {
  if (!stats || stats.isFile() || stats.isDirectory()) return
  const type = stats.isSymbolicLink() ? 'a symbolic link' : 'a special file'
  const message = `${quote(path)} is ${type}, which is neither written through nor replaced.`
  throw new ChunkcryptError('IO_FAILED', `${message} Remove it, or choose another output directory.`)
}

/**
 * Every container has its own record of its directories' modes, and one whose original was deleted has an outdated record.
 * So each record is applied, and the narrowest wins. A directory whose mode must not change, such as a shared output
 * directory, passes the restriction on to what the restore creates below it.
 */
export class OutputDirectories {
  #root
  /** @type {Map<string, Promise<unknown>>} The pending or successful creation of each directory of an output. */
  #creations = new Map()
  /** @type {Map<string, Promise<number>>} The result of `#applyModes` for each directory and record. */
  #modeMasks = new Map()
  /** @type {Map<string, Promise<unknown>>} The last update of each path. Concurrent ones could undo each other. */
  #lastUpdates = new Map()
  /** @type {Set<string>} The directories that contain only outputs of this restore. */
  #exclusivePaths = new Set()

  /** @param {string} root If it exists and is not empty, its mode does not change. */
  constructor(root) {
    this.#root = resolve(root)
  }

  /**
   * Creates the directories of the output `id`, and checks the type of an existing output.
   * Calls for one directory settle in order.
   * @param {string} id
   * @param {() => Promise<number[] | undefined>} readModes Called only if the directory has not been prepared yet.
   */
  async prepare(id, readModes) {
    const create = async () => this.getModeMask(id, await readModes())
    const creation = this.#creations.get(dirname(id))?.catch(create) ?? create()
    this.#creations.set(dirname(id), creation)
    await creation
    const path = join(this.#root, id)
    try {
      checkFileType(path, lstatSync(path, { throwIfNoEntry: false }))
    } catch (error) {
      throw toIoError(error, 'write', path)
    }
  }

  /**
   * Removes from the directories of the output `id` the access that `recordedModes` denies.
   * @param {string} id
   * @param {number[] | undefined} recordedModes
   * @returns {Promise<number>} The permission bits that the output file may have.
   */
  getModeMask(id, recordedModes) {
    const directory = dirname(id)
    return this.#modeMasks.getOrInsertComputed(`${directory}/${recordedModes}`, () =>
      this.#applyModes(id, recordedModes).catch(createIoErrorHandler('write', join(this.#root, directory))),
    )
  }

  /**
   * @param {string} id
   * @param {number[] | undefined} recordedModes
   * @returns {Promise<number>} The permission bits that the output file may have.
   */
  async #applyModes(id, recordedModes) {
    const names = ['', ...id.split('/').slice(0, -1)]
    const modes = alignModes(recordedModes ?? [OWNER_MODE], names.length)
    await makeDirectories(dirname(this.#root))
    // `deniedBits` has the search bits that an original denied, and that no directory so far denies.
    let [path, deniedBits] = [this.#root, 0]
    for (const [index, name] of names.entries()) {
      path = join(path, name)
      const rule = { mode: modes[index], modeMask: toModeMask(deniedBits), isRecorded: recordedModes !== undefined }
      const updateDirectory = this.#updateDirectory.bind(this, path, rule)
      const update = this.#lastUpdates.get(path)?.then(updateDirectory, updateDirectory) ?? updateDirectory()
      this.#lastUpdates.set(path, update)
      const actualMode = await update
      if (recordedModes && HAS_MODES) deniedBits |= ~modes[index] & SEARCH_BITS
      if ((actualMode & deniedBits) === 0) deniedBits = 0
    }
    return toModeMask(deniedBits)
  }

  /**
   * Creates the directory `path`, or narrows its mode.
   * @param {string} path
   * @param {{ mode: number, modeMask: number, isRecorded: boolean }} rule `modeMask` comes from the ancestors, so it does
   *   not apply to a directory that has other content.
   * @returns {Promise<number>} The resulting mode, or a wider one.
   */
  async #updateDirectory(path, { mode, modeMask, isRecorded }) {
    const isRoot = path === this.#root
    const isFirstUpdate = !this.#lastUpdates.has(path)
    if (await tryCreateDirectory(path, mode & modeMask)) {
      this.#exclusivePaths.add(path)
      return mode & modeMask
    }
    const stats = await fs.lstat(path)
    if (!isRoot) checkFileType(path, stats)
    if (!stats.isDirectory() || !HAS_MODES) return (await fs.stat(path)).mode
    if (isRoot && isFirstUpdate && (await isUnusedDirectory(path, stats).catch(() => false)))
      this.#exclusivePaths.add(path)
    const isExclusive = this.#exclusivePaths.has(path)
    if (!isRecorded || (isRoot && !isExclusive)) return stats.mode
    const narrowedMode = stats.mode & ~(0o077 & ~(isExclusive ? mode & modeMask : mode))
    if (narrowedMode !== stats.mode) await fs.chmod(path, narrowedMode)
    return narrowedMode
  }
}
