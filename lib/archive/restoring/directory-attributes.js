// Sets directory attributes. This runs last, because adding an entry changes a directory's mtime, and because the
// directory's final mode may forbid writing.
//
// A directory's mode is often the only protection of its files. A directory that will receive the archive's mode is
// therefore never more permissive than that during extraction, and one that stays more permissive causes a warning.
// access-limits.js restricts what is restored into such a directory.

import fs from 'node:fs'
import { quote } from '../../errors.js'
import { SEARCH_BITS } from '../../fs/access.js'
import { withNativePath } from '../../fs/names.js'
import { getOriginalMode } from '../acl.js'
import { applyIfSupported } from './attribute-setter.js'

/** @import { RawName } from '../../fs/names.js' */
/** @import { Header } from '../tar/blocks.js' */
/** @import { AttributeSetter } from './attribute-setter.js' */
/** @import { DestinationOptions } from './destination.js' */
/** @import { Directories } from './directories.js' */

/** @type {(mode: number) => string} */
const formatOctalMode = (mode) => (mode & 0o777).toString(8).padStart(3, '0')

export class DirectoryAttributes {
  #directories
  #setter
  #options

  /**
   * @param {Directories} directories
   * @param {AttributeSetter} setter
   * @param {Pick<DestinationOptions, 'onError' | 'onWarning'>} options
   */
  constructor(directories, setter, options) {
    this.#directories = directories
    this.#setter = setter
    this.#options = options
  }

  /**
   * Records a directory's header, for use if any of its descendants is extracted.
   * @param {Header} entry
   */
  recordHeader(entry) {
    this.#directories.headers.set(entry.name, entry)
  }

  /** @returns {Header[]} The recorded headers of the directories created or entered so far, parents first. */
  get activeHeaders() {
    const { states, headers } = this.#directories
    return [...states.keys()].flatMap((name) => headers.get(name) ?? [])
  }

  /** @param {RawName} name */
  #getMode(name) {
    return withNativePath(this.#directories.resolvePath(name), (path) => fs.statSync(path).mode) & 0o7777
  }

  /**
   * @param {RawName} name
   * @param {number} mode
   */
  #setMode(name, mode) {
    applyIfSupported(() => withNativePath(this.#directories.resolvePath(name), (path) => fs.chmodSync(path, mode)))
  }

  /**
   * Grants the owner full access, and clears the group and other bits that the archive does not grant.
   * @param {Header} entry An existing directory that will receive the archive's attributes.
   */
  prepare(entry) {
    const currentMode = this.#getMode(entry.name)
    const mode = (currentMode & (getOriginalMode(entry) | ~0o077)) | 0o700
    if (mode !== currentMode) this.#setMode(entry.name, mode)
  }

  /** For a salvage with unnamed losses. A directory without a header keeps mode 0700. */
  warnAboutLostModes() {
    const { states, headers, formatPath } = this.#directories
    const names = [...states.keys()].filter((name) => name !== '.' && states.get(name) === 'new' && !headers.has(name))
    if (names.length === 0) return
    const subject = `${quote(formatPath(names[0]))}${names.length > 1 ? ` and of ${names.length - 1} more` : ''}`
    this.#options.onWarning?.(`The mode of the directory ${subject} is lost, so only the owner is given access.`)
  }

  /** Sets the attributes, deepest directory first, because a parent's mode may deny access. */
  apply() {
    const { states, formatPath } = this.#directories
    /** @type {{ entry: Header, mode: number }[]} */
    const tooPermissive = []
    for (const entry of this.activeHeaders.reverse()) {
      const { name } = entry
      const state = states.get(name)
      try {
        if (state !== 'kept') {
          withNativePath(this.#directories.resolvePath(name), (path) =>
            this.#setter.setOnDirectory(path, entry, state === 'new'),
          )
        }
        // Windows has no POSIX modes and reports synthetic values.
        if (state === 'new' || process.platform === 'win32') continue
        const mode = this.#getMode(name)
        if (mode & ~getOriginalMode(entry) & SEARCH_BITS) tooPermissive.push({ entry, mode })
      } catch (error) {
        this.#options.onError(name, error)
      }
    }
    const topmost = tooPermissive.pop()
    if (!topmost) return
    const { entry, mode } = topmost
    const others = tooPermissive.length > 0 ? ` The same holds for ${tooPermissive.length} more.` : ''
    this.#options.onWarning?.(
      `The directory ${quote(formatPath(entry.name))} already existed, and keeps its mode ${formatOctalMode(mode)}, although the ` +
        `archive has ${formatOctalMode(getOriginalMode(entry))}. So what was restored into it has a mode that excludes those users.` +
        `${others} To get the archive's modes, extract into a new directory.`,
    )
  }
}
