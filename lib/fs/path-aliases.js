// Detects two spellings of one path on a file system that ignores letter case or Unicode normalization.
//
// Inode numbers cannot show this: FUSE file systems such as exFAT give each spelling its own. The evidence is instead that
// both spellings exist, while their directory lists only one.

import fs from 'node:fs'
import { sep } from 'node:path'
import { isForbidden } from './error-codes.js'
import { formatPath, isAscii, toRawName, withNativePath } from './names.js'

/** @import { RawName } from './names.js' */

/** @type {(path: RawName) => string} Returns a key that is equal for all paths that may be aliases. */
const foldPath = (path) => (isAscii(path) ? path : formatPath(path).normalize('NFD')).toUpperCase()

/** @param {string} realPath */
export const toRawPath = (realPath) => toRawName(realPath.replaceAll(sep, '/'))

/** @param {RawName} path */
const pathExists = (path) =>
  withNativePath(path, (nativePath) => fs.lstatSync(nativePath, { throwIfNoEntry: false })) !== undefined

export class PathAliases {
  #resolveDirectory
  /** @type {Map<string, RawName[]>} The added spellings of each folded path. */
  #spellings = new Map()
  /** @type {Set<string>} Each directory and folded name that was listed in several spellings. */
  #distinctNames = new Set()

  /** @param {(directory: RawName) => RawName} [resolveDirectory] Maps a path's ancestor, or '', to its path on disk. */
  constructor(resolveDirectory = (directory) => `${directory}/`) {
    this.#resolveDirectory = resolveDirectory
  }

  /** @param {RawName} path Normalized, with forward slashes and no symbolic link among its ancestors. */
  add(path) {
    const spellings = this.#spellings.getOrInsert(foldPath(path), [])
    if (!spellings.includes(path)) spellings.push(path)
  }

  /**
   * @param {RawName} path
   * @returns {RawName | undefined} An added path that is another spelling of the existing file `path`.
   */
  findAlias(path) {
    return this.#spellings.get(foldPath(path))?.find((other) => other !== path && this.isAlias(path, other))
  }

  /** @type {(path: RawName, other: RawName) => boolean} The paths must be equal after case folding. */
  isAlias(path, other) {
    const [names, otherNames] = [path.split('/'), other.split('/')]
    return names.every((name, index) => {
      if (name === otherNames[index]) return true
      const directory = this.#resolveDirectory(names.slice(0, index).join('/'))
      const bothExist = pathExists(`${directory}/${name}`) && pathExists(`${directory}/${otherNames[index]}`)
      return bothExist && this.#isListedOnce(directory, name)
    })
  }

  /** @type {(directory: RawName, name: RawName) => boolean} */
  #isListedOnce(directory, name) {
    /** @type {(entryName: RawName) => string} */
    const toKey = (entryName) => `${directory}/${foldPath(entryName)}`
    if (this.#distinctNames.has(toKey(name))) return false
    const listedKeys = new Set()
    try {
      for (const key of withNativePath(directory, (path) => fs.readdirSync(path, 'latin1')).map(toKey)) {
        if (listedKeys.has(key)) this.#distinctNames.add(key)
        listedKeys.add(key)
      }
    } catch (error) {
      // A write-only directory gives no evidence.
      if (!isForbidden(error)) throw error
    }
    return listedKeys.has(toKey(name)) && !this.#distinctNames.has(toKey(name))
  }
}
