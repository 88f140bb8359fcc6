// Decides which existing files are replaced, and when. An entry that the archive records as incomplete never replaces one.
//
// An entry's problem is recorded, at the latest, in the first index page after that entry. A reader that cannot fetch
// pages ahead, as from a pipe, has written the entry by then. The replacement is therefore *pending*: it stays in a
// temporary directory beside its destination until that page, or the end of the archive, has been read. If a
// salvage has lost that page, the replacement is discarded. In a tar that another program compressed, every
// replacement is pending until the end, where the checksum is.

import fs from 'node:fs'
import { posix } from 'node:path'
import { ChunkcryptError, quote } from '../../errors.js'
import { toNativePath, withNativePath } from '../../fs/names.js'
import { PathAliases } from '../../fs/path-aliases.js'
import { getFileIdentity } from '../../fs/real-path.js'
import { MAX_PAGE_LIMITS } from '../tar/index-format.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { RawName } from '../../fs/names.js' */
/** @import { Header } from '../tar/blocks.js' */
/** @import { Row } from '../tar/index-format.js' */
/** @import { DestinationOptions } from './destination.js' */
/** @import { Directories } from './directories.js' */
/** @import { TemporaryNames } from './temporary-names.js' */

/** @typedef {Pick<Row, 'name' | 'type' | 'target' | 'start' | 'size'>} Replacement */

export class Replacements {
  #directories
  #temporaries
  #pendingDirectoryName
  #options
  #aliases = new PathAliases((directory) => this.#directories.resolvePath(directory || '.'))
  /** @type {Set<RawName>} */
  #incompleteNames = new Set()
  /** @type {Set<RawName>} The names whose replacement was discarded because its index page may have been lost. */
  #unconfirmedNames = new Set()
  /** Every problem of the entries that start before this tar offset is known. */
  #confirmedOffset = 0
  /** @type {Map<RawName, Replacement & { relativePath: RawName }>} Oldest first. */
  #pending = new Map()
  /** @type {Map<RawName, string | Buffer>} The temporary directories, with their paths as `node:fs` takes them. */
  #pendingDirectories = new Map()
  #pendingFileCount = 0
  /** @type {Set<RawName>} The names whose pending replacement was discarded. */
  #unreplacedNames = new Set()
  /** @type {Set<RawName>} The replaceable names that existed before this extraction, if `hasTrailingChecksum`. */
  existingNames = new Set()

  /**
   * @param {Directories} directories
   * @param {TemporaryNames} temporaries
   * @param {string} pendingDirectoryName A reserved temporary name.
   * @param {DestinationOptions} options
   */
  constructor(directories, temporaries, pendingDirectoryName, options) {
    this.#directories = directories
    this.#temporaries = temporaries
    this.#pendingDirectoryName = pendingDirectoryName
    this.#options = options
  }

  /** @param {RawName} name Of an entry that is being written, which no other spelling of `name` may replace. */
  reserveName(name) {
    if (this.#options.overwrite) this.#aliases.add(name)
  }

  /**
   * Throws if the entry's name exists and must not be replaced.
   * @param {Header} entry
   * @param {boolean} isRepeated
   * @returns {BigIntStats | undefined} The stats of the existing file.
   */
  checkReplaceable({ name, type, isFollowedLink }, isRepeated) {
    const existing = this.#directories.statEntry(name)
    if (!existing) return undefined
    const path = quote(this.#directories.formatPath(name))
    if (existing.isDirectory()) {
      throw new ChunkcryptError('IO_FAILED', `${path} is a directory, and is never replaced. Move it, or use -C.`)
    }
    if (this.#options.keep.has(getFileIdentity(existing))) {
      throw new ChunkcryptError('SAME_FILE', `${path} is the archive or a key file, and is never replaced. Use -C.`)
    }
    const alias = this.#aliases.findAlias(name)
    if (alias !== undefined) {
      const description = `${path} and ${quote(this.#directories.formatPath(alias))} are one file on this file system`
      throw new ChunkcryptError('SAME_FILE', `${description}. Extract this entry into another directory with -C.`)
    }
    // Replacing the link would report success, and leave the data at its target unrestored.
    if (existing.isSymbolicLink() && !isRepeated && (type === 'folder' || isFollowedLink)) {
      const advice = 'To restore its target, extract into a new directory with -C, and move the contents there.'
      throw new ChunkcryptError(
        'IO_FAILED',
        `${path} is a symbolic link, which is neither followed nor replaced. ${advice}`,
      )
    }
    if (!isRepeated && this.#options.hasTrailingChecksum()) this.existingNames.add(name)
    if (this.#options.overwrite || isRepeated) return existing
    throw new ChunkcryptError('EXISTS', `${path} already exists. Extract into another directory with -C.`)
  }

  /** @param {RawName} name */
  markIncomplete(name) {
    this.#incompleteNames.add(name)
  }

  /** @param {Replacement} entry */
  isIncomplete({ name, type, target }) {
    return this.#incompleteNames.has(name) || (type === 'hardlink' && this.#incompleteNames.has(target))
  }

  /** @param {Replacement} entry */
  #mayBeIncomplete(entry) {
    const isLinkToUnconfirmed = entry.type === 'hardlink' && this.#unconfirmedNames.has(entry.target)
    return this.isIncomplete(entry) || isLinkToUnconfirmed || this.#options.isRecordLost(entry.start)
  }

  /**
   * @param {RawName} name
   * @param {string} [reason]
   */
  warnKept(name, reason = "the archive's copy is incomplete") {
    const description = `${quote(this.#directories.formatPath(name))} is not replaced, because ${reason}`
    this.#options.onWarning?.(`${description}. To get that copy, extract into another directory with -C.`)
  }

  /**
   * @param {RawName} name Of an entry that this extraction wrote.
   * @returns {RawName | undefined} Its current path below the root. Undefined if it was discarded.
   */
  getRelativePath(name) {
    return this.#pending.get(name)?.relativePath ?? (this.#unreplacedNames.has(name) ? undefined : name)
  }

  /**
   * Replaces the file at the entry's name, immediately if the entry is known to be complete.
   * @param {RawName} temporaryPath The new file, below the root.
   * @param {Replacement} entry
   */
  add(temporaryPath, entry) {
    const { name, type, target, start, size } = entry
    this.#unreplacedNames.delete(name)
    const hasContents = type === 'file' || type === 'hardlink'
    if (!hasContents || (start < this.#confirmedOffset && !this.#mayBeIncomplete(entry)))
      return this.#temporaries.publish(temporaryPath, name, true)
    const relativePath = `${this.#createPendingDirectory(posix.dirname(temporaryPath))}/${this.#pendingFileCount++}`
    this.#directories.runWithWritableParent(temporaryPath, () =>
      withNativePath(this.#directories.resolvePath(relativePath), (path) =>
        fs.renameSync(toNativePath(this.#directories.resolvePath(temporaryPath)), path),
      ),
    )
    this.#pending.set(name, { name, type, target, start, size, relativePath })
    // No page lists more entries than this, so the oldest one is in a tar without an index.
    if (this.#pending.size > MAX_PAGE_LIMITS.rows && !this.#options.hasTrailingChecksum())
      this.resolve(this.#pending.keys().next().value ?? name)
  }

  /** @param {RawName} parent */
  #createPendingDirectory(parent) {
    const directory = posix.join(parent, this.#pendingDirectoryName)
    if (this.#pendingDirectories.has(directory)) return directory
    const path = toNativePath(this.#directories.resolvePath(directory))
    this.#directories.runWithWritableParent(directory, () => fs.mkdirSync(path, 0o700))
    this.#directories.resources.addPath(path)
    this.#pendingDirectories.set(directory, path)
    // The parent's default ACL can clear the owner's bits in the mode that `mkdir` was passed.
    fs.chmodSync(path, 0o700)
    return directory
  }

  /**
   * Publishes the pending replacement of `name`, if there is one, or discards it if it is incomplete.
   * @param {RawName} name
   */
  resolve(name) {
    const replacement = this.#pending.get(name)
    if (!replacement) return
    this.#pending.delete(name)
    try {
      if (!this.#mayBeIncomplete(replacement)) return this.#temporaries.publish(replacement.relativePath, name, true)
      withNativePath(this.#directories.resolvePath(replacement.relativePath), fs.unlinkSync)
      if (this.isIncomplete(replacement)) this.warnKept(name)
      else {
        this.#unconfirmedNames.add(name)
        this.warnKept(name, "the archive's record of incomplete files may be in a damaged range")
      }
    } catch (error) {
      this.#options.onError(name, error)
    }
    this.#unreplacedNames.add(name)
    this.#options.onDiscard(replacement)
  }

  /** @param {number} offset Every problem of the entries that start before this tar offset has been marked. */
  confirmUpTo(offset) {
    if (offset < Infinity && this.#options.hasTrailingChecksum()) return
    this.#confirmedOffset = Math.max(this.#confirmedOffset, offset)
    for (const { name, start } of this.#pending.values()) if (start < offset) this.resolve(name)
  }

  /** Discards the replacements that are still pending, and removes the temporary directories. */
  close() {
    for (const entry of this.#pending.values()) if (this.#mayBeIncomplete(entry)) this.resolve(entry.name)
    for (const replacement of this.#pending.values()) this.#options.onDiscard(replacement)
    for (const [directory, path] of this.#pendingDirectories) {
      this.#directories.runWithWritableParent(directory, () => fs.rmSync(path, { recursive: true, force: true }))
      this.#directories.resources.deletePath(path)
    }
    const [firstName] = this.#pending.keys()
    if (firstName === undefined) return
    const others = this.#pending.size > 1 ? ` and ${this.#pending.size - 1} more` : ''
    const subject = `${quote(this.#directories.formatPath(firstName))}${others}`
    this.#options.onWarning?.(
      `Not replaced, because the archive's record of incomplete files was not reached: ${subject}.`,
    )
  }
}
