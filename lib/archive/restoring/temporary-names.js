// Outside a staged directory, a file is written under a temporary name and then renamed, so that it appears atomically.

import fs from 'node:fs'
import { posix } from 'node:path'
import { withNativePath, MAX_PATH_BYTES, toNativePath, tryDecodeUtf8 } from '../../fs/names.js'
import { flushDirectory } from '../../fs/flush.js'
import { renameNoReplaceSync } from '../../fs/rename.js'

/** @import { RawName } from '../../fs/names.js' */
/** @import { Directories } from './directories.js' */

/** @typedef {{ name: string, relativePath: RawName, path: string | Buffer }} TemporaryName `relativePath` is below the root. */

export class TemporaryNames {
  #directories
  #freeNames
  /** @type {Set<RawName>} */
  #directoriesToFlush = new Set()

  /**
   * @param {Directories} directories
   * @param {string[]} names As many as can be in use at once.
   */
  constructor(directories, names) {
    this.#directories = directories
    this.#freeNames = names
  }

  /**
   * Returns a temporary name in the entry's directory, or in the root if that path is too long for a signal handler to
   * remove.
   * @param {RawName} name Must not be in a staged directory, whose path will change.
   * @returns {TemporaryName} The caller must `release` it.
   */
  acquire(name) {
    const freeName = /** @type {string} */ (this.#freeNames.pop())
    const siblingPath = posix.join(posix.dirname(name), freeName)
    const relativePath = this.#directories.resolvePath(siblingPath).length > MAX_PATH_BYTES ? freeName : siblingPath
    const path = toNativePath(this.#directories.resolvePath(relativePath))
    this.#directories.resources.addPath(path)
    return { name: freeName, relativePath, path }
  }

  /** @param {TemporaryName} temporary Whatever still has this name is removed. */
  release({ name, relativePath, path }) {
    this.#directories.resources.deletePath(path)
    this.#freeNames.push(name)
    if (this.#directories.statEntry(relativePath))
      this.#directories.runWithWritableParent(relativePath, () => fs.unlinkSync(path))
  }

  /**
   * @param {RawName} temporaryPath Below the root.
   * @param {RawName} name
   * @param {boolean} replaces If false, it fails rather than replace a file that has appeared in the meantime.
   */
  publish(temporaryPath, name, replaces) {
    const directories = this.#directories
    const renameFile = replaces ? fs.renameSync : renameNoReplaceSync
    const renameTemporary = () =>
      withNativePath(directories.resolvePath(temporaryPath), (from) =>
        withNativePath(directories.resolvePath(name), (to) => renameFile(from, to)),
      )
    directories.runWithWritableParent(name, renameTemporary)
    if (replaces) this.#directoriesToFlush.add(posix.dirname(name))
  }

  /** Makes replacements durable. If a directory cannot be flushed, a power failure may restore the intact old file. */
  async flush() {
    for (const name of this.#directoriesToFlush) {
      const path = this.#directories.resolvePath(name)
      const text = tryDecodeUtf8(path)
      if (text && path.length <= MAX_PATH_BYTES) await flushDirectory(text)
    }
  }
}
