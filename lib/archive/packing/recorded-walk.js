// Walks one input of an archive and records its listings, so that a later walk can find what differs.

import { posix } from 'node:path'
import { ChunkcryptError, quote } from '../../errors.js'
import { getFileIdentity } from '../../fs/real-path.js'
import { statWalkEntry, walkEntries } from '../../fs/walk.js'
import { toFileVersion } from './change-tracker.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { RawName } from '../../fs/names.js' */
/** @import { StatEntry, WalkEntry, WalkOptions } from '../../fs/walk.js' */
/** @import { ChangeTracker, FileVersion } from './change-tracker.js' */

/**
 * @typedef {WalkEntry & Pick<BigIntStats, 'ino' | 'birthtimeNs' | 'ctimeNs'> & { access: string, childNames: RawName }} Listing
 *   The stats precede the listing. `childNames` is joined by slashes.
 */
/**
 * @typedef {object} DifferenceState
 * @property {RawName} archiveName
 * @property {FileVersion} version
 * @property {unknown} [error] Why a directory cannot be listed.
 * @property {boolean} isStoredName The archive has an entry with this name, possibly for another file.
 * @property {boolean} isModified Its name is stored, and its ctime is later than that read.
 * @property {boolean} canAppend Its name is unused, and no stored ancestor has another type, mode or owner.
 */
/** @typedef {StatEntry & DifferenceState} Difference An entry that the archive may lack. */

/** @type {(name: RawName) => RawName} The root's name is empty. */
export const getParentName = (name) => (name.includes('/') ? posix.dirname(name) : '')

/** @type {(stats: BigIntStats) => string} */
const getAccessKey = ({ mode, uid, gid }) => `${mode}:${uid}:${gid}`

/** @type {(directory: StatEntry, children: { name: RawName }[]) => Listing} */
function createListing({ name, path, stats }, children) {
  const { ino, birthtimeNs, ctimeNs } = stats
  const childNames = children.map((child) => child.name).join('/')
  return { name, path, ino, birthtimeNs, ctimeNs, access: getAccessKey(stats), childNames }
}

/**
 * FAT and FUSE do not keep inode numbers stable, so a timestamp must agree. A rename updates only the ctime.
 * @type {(listing: Listing, stats: BigIntStats) => boolean}
 */
const isAnotherDirectory = (listing, { ino, birthtimeNs, ctimeNs, mtimeNs }) =>
  ino !== listing.ino && (birthtimeNs !== listing.birthtimeNs || ctimeNs !== mtimeNs)

/**
 * @param {WalkEntry} entry
 * @returns {BigIntStats | undefined} Undefined if the entry was removed or became unreadable after it was listed.
 */
function statIfAccessible(entry) {
  try {
    return statWalkEntry(entry)
  } catch {
    return undefined
  }
}

export class RecordedWalk {
  /** @type {Map<RawName, Listing>} The directories in the archive. */
  #listings = new Map()
  /** @type {Pick<Listing, 'name' | 'path' | 'ctimeNs'>[]} The directories that `findDifferences` last listed. */
  #comparedDirectories = []
  /** @type {string | undefined} Read after the root is listed, because listing can trigger an automount. */
  #rootIdentity
  #root
  #rules
  #tracker

  /**
   * @param {{ path: string, top: RawName }} root `top` is its name in the archive.
   * @param {Required<WalkOptions>} rules
   * @param {ChangeTracker} tracker
   */
  constructor(root, rules, tracker) {
    this.#root = root
    this.#rules = rules
    this.#tracker = tracker
  }

  /** @param {RawName} name The path below the root. */
  getArchiveName(name) {
    const { top } = this.#root
    return top && name ? `${top}/${name}` : top || name || '.'
  }

  walkEntries() {
    return walkEntries(this.#root.path, {
      ...this.#rules,
      filterChildren: (directory, children) => {
        const stats = statIfAccessible(directory) ?? directory.stats
        this.#tracker.recordRead(this.getArchiveName(directory.name), toFileVersion(stats))
        if (!directory.name) this.#rootIdentity = getFileIdentity(stats)
        const included = this.#rules.filterChildren(directory, children)
        this.#listings.set(directory.name, createListing(directory, included))
        return included
      },
    })
  }

  /** Call after the last entry is read. The walk opens entries by path, so a replaced root hides the rest of its tree. */
  checkRootNotReplaced() {
    const listing = this.#listings.get('')
    const stats = listing && statIfAccessible(listing)
    if (!stats || getFileIdentity(stats) === this.#rootIdentity) return
    const description = `${quote(this.#root.path)} was replaced by another directory while it was being read.`
    throw new ChunkcryptError('CHANGED', `${description} Try again, or use a snapshot.`)
  }

  /** The entries below such a directory may have been read from either one, with no change to their ctime. */
  hasReplacedDirectory() {
    return this.#listings.values().some((listing) => {
      const stats = statIfAccessible(listing)
      return stats && stats.ctimeNs !== listing.ctimeNs && isAnotherDirectory(listing, stats)
    })
  }

  /**
   * Walks the input again. Call after `walkEntries` is done.
   * @returns {Generator<Difference>} In pre-order. A directory that is stored under its name is no difference.
   */
  *findDifferences() {
    const { shouldSkip, shouldDescend } = this.#rules
    /** @type {{ name: RawName, storedNames: Set<RawName>, isReplaced: boolean, canAppend: boolean }[]} */
    const ancestors = []
    this.#comparedDirectories = []
    for (const entry of walkEntries(this.#root.path, this.#rules)) {
      const { name, path, error } = entry
      const stats = entry.stats ?? statIfAccessible(entry)
      if (!stats || stats.isSocket() || (name && shouldSkip({ name, path, stats }))) continue
      while (ancestors.length > 0 && ancestors.at(-1)?.name !== getParentName(name)) ancestors.pop()
      const parent = ancestors.at(-1)
      const isStoredName = parent?.storedNames.has(posix.basename(name)) ?? true
      let canAppend = !isStoredName && Boolean(parent?.canAppend)
      if (stats.isDirectory()) {
        const listing = this.#listings.get(name)
        const isDescended = shouldDescend({ name, path, stats })
        if (listing) canAppend = (parent?.canAppend ?? true) && listing.access === getAccessKey(stats)
        const isReplaced = Boolean(parent?.isReplaced || (listing && isAnotherDirectory(listing, stats)))
        ancestors.push({ name, storedNames: new Set(listing?.childNames.split('/')), isReplaced, canAppend })
        if (isDescended && !error) this.#comparedDirectories.push({ name, path, ctimeNs: stats.ctimeNs })
        if (listing || (isStoredName && !isDescended)) continue
      }
      const archiveName = this.getArchiveName(name)
      const version = toFileVersion(stats)
      const isModified = isStoredName && this.#tracker.hasChangedSinceRead(archiveName, version)
      if (isModified || !isStoredName || parent?.isReplaced)
        yield { name, path, stats, error, archiveName, version, isStoredName, isModified, canAppend }
    }
  }

  /** @param {Difference} entry It was appended to the archive. */
  recordAppended(entry) {
    const parent = /** @type {Listing} */ (this.#listings.get(getParentName(entry.name)))
    parent.childNames += `/${posix.basename(entry.name)}`
    if (entry.stats.isDirectory()) this.#listings.set(entry.name, createListing(entry, []))
  }

  /** @returns {WalkEntry | undefined} A directory that has changed since `findDifferences` listed it. */
  findUnstableDirectory() {
    return this.#comparedDirectories.find((directory) => statIfAccessible(directory)?.ctimeNs !== directory.ctimeNs)
  }
}
