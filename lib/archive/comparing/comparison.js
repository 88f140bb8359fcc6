// One run of `compare`: compares each entry with the file of its name, and collects the differences.
//
// An entry counts as equal only after every check has run. Of two entries with one name the later counts, as in `extract`.

import fs from 'node:fs'
import { resolve } from 'node:path'
import { hasCode, quote } from '../../errors.js'
import { wasModified } from '../../fs/changes.js'
import { createInputChangedError, toIoError } from '../../fs/io-errors.js'
import { formatPath, toRawName, withNativePath } from '../../fs/names.js'
import { getFileIdentity } from '../../fs/real-path.js'
import { joinChildPath } from '../../fs/walk.js'
import { splitDeviceNumber } from '../../native/files.js'
import { checkEntryName } from '../entry-names.js'
import { readOwners } from '../owners.js'
import { getEntryType } from '../packing/header-builder.js'
import { createPeriodicYield } from '../periodic-yield.js'
import { restoreUnresolvedHardlinks } from '../restoring/unresolved-hardlinks.js'
import { compareAttributes } from './attributes.js'
import { hasEqualContents } from './contents.js'
import { createUnsupportedEntryError } from '../tar/unsupported.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { RawName } from '../../fs/names.js' */
/** @import { Problem } from '../problems.js' */
/** @import { EncryptedArchive } from '../reading/encrypted-archive.js' */
/** @import { Entry } from '../tar/reader.js' */

/**
 * @typedef {'missing' | 'type' | 'size' | 'content' | 'target' | 'device' | 'links' | 'mode' | 'owner' | 'time'
 *   | 'attributes'} DifferenceKind
 */

/**
 * @typedef {object} ComparisonOptions
 * @property {boolean} xattrs
 * @property {(name: RawName, error: unknown) => void} onError Called for each entry that could not be compared.
 * @property {(problem: Problem) => void} onProblem
 * @property {(progress: { done: number, total?: number }) => void} [onProgress]
 * @property {AbortSignal} [signal]
 */

const { O_RDONLY, O_NOFOLLOW = 0, O_NONBLOCK = 0, O_NOCTTY = 0 } = fs.constants
const BIGINT = /** @type {const} */ ({ bigint: true })

/** @type {(entry: Entry, stats: BigIntStats) => boolean} */
function hasEqualDevice({ device }, stats) {
  if (!device) return true
  const { major, minor } = splitDeviceNumber(stats.rdev)
  return stats.isBlockDevice() === (device.kind === 'block') && major === device.major && minor === device.minor
}

export class Comparison {
  /** @type {Map<RawName, DifferenceKind[]>} */
  differences = new Map()
  totals = { entries: 0, size: 0 }
  #archive
  #root
  #options
  #attributeOptions
  /** @type {Map<RawName, { start: number, identity?: string }>} The latest entry of each name, and its file's identity. */
  #compared = new Map()
  /** @type {Map<string, Set<RawName>>} The entries that each file with several links was compared with, in order. */
  #namesByIdentity = new Map()
  /** @type {Map<RawName, Entry>} */
  #hardlinks = new Map()
  #yieldIfDue = createPeriodicYield()

  /**
   * @param {EncryptedArchive} archive
   * @param {string} root
   * @param {ComparisonOptions} options
   */
  constructor(archive, root, options) {
    this.#archive = archive
    this.#root = toRawName(resolve(root))
    this.#options = options
    this.#attributeOptions = { owners: readOwners(), xattrs: options.xattrs }
  }

  #reportProgress = () => {
    this.#options.signal?.throwIfAborted()
    this.#options.onProgress?.(this.#archive.progress)
    return this.#yieldIfDue()
  }

  /** @param {RawName} name */
  #resolvePath = (name) => joinChildPath(this.#root, name)

  /** @param {Entry} entry */
  #stat({ name, isFollowedLink }) {
    try {
      return withNativePath(this.#resolvePath(name), (path) =>
        (isFollowedLink ? fs.statSync : fs.lstatSync)(path, BIGINT),
      )
    } catch (error) {
      if (hasCode(error, 'ENOENT', 'ENOTDIR')) return undefined
      throw error
    }
  }

  /**
   * @param {Entry} entry Not a hard link.
   * @param {BigIntStats} stats
   * @returns {boolean} False if an earlier entry, of which the archive has a separate copy, is the same file on disk.
   */
  #hasOwnInode({ name, isFollowedLink }, stats) {
    if (stats.nlink <= 1n || isFollowedLink) return true
    return this.#namesByIdentity.getOrInsert(getFileIdentity(stats), new Set()).add(name).size === 1
  }

  /**
   * Reverts `#hasOwnInode` for an entry that a later one replaces. The next entry with that inode then owns it.
   * @param {RawName} name
   */
  #releaseInode(name) {
    const names = this.#namesByIdentity.get(this.#compared.get(name)?.identity ?? '')
    if (!names?.delete(name)) return
    const [ownerName] = names
    const kinds = this.differences.get(ownerName)?.filter((kind) => kind !== 'links')
    if (kinds?.length) this.differences.set(ownerName, kinds)
    else this.differences.delete(ownerName)
  }

  /**
   * @param {Entry} entry
   * @param {BigIntStats} stats
   * @returns {Promise<Partial<Record<DifferenceKind, boolean>>>} Whether each is equal.
   */
  async #compareFile(entry, stats) {
    const path = this.#resolvePath(entry.name)
    const flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | (entry.isFollowedLink ? 0 : O_NOFOLLOW)
    const fd = withNativePath(path, (nativePath) => fs.openSync(nativePath, flags))
    try {
      const size = Number(stats.size) === entry.size
      const content = !size || (await hasEqualContents(entry, fd, this.#reportProgress))
      const attributes = compareAttributes(entry, { file: fd, stats }, this.#attributeOptions)
      if (wasModified(stats, fs.fstatSync(fd, BIGINT))) throw createInputChangedError(formatPath(path))
      return { size, content, links: this.#hasOwnInode(entry, stats), ...attributes }
    } finally {
      fs.closeSync(fd)
    }
  }

  /**
   * @param {Entry} entry Not a hard link.
   * @param {BigIntStats | undefined} stats
   * @returns {Promise<Partial<Record<DifferenceKind, boolean>>>} Whether each is equal.
   */
  async #compareWithStats(entry, stats) {
    if (!stats) return { missing: false }
    if (getEntryType(stats) !== entry.type) return { type: false }
    if (entry.type === 'file') return this.#compareFile(entry, stats)
    // A final slash follows a symbolic link to a directory.
    const suffix = entry.isFollowedLink && entry.type === 'folder' ? '/' : ''
    return withNativePath(this.#resolvePath(entry.name) + suffix, (file) => ({
      target: entry.type !== 'symlink' || fs.readlinkSync(file, 'latin1') === entry.target,
      device: hasEqualDevice(entry, stats),
      links: entry.type === 'folder' || this.#hasOwnInode(entry, stats),
      ...compareAttributes(entry, { file, stats }, this.#attributeOptions),
    }))
  }

  /** @param {Entry} entry Not a hard link. */
  async #compareEntry(entry) {
    const { name } = entry
    if (entry.type === 'unknown')
      throw createUnsupportedEntryError(`${quote(formatPath(name))} is`, entry.unsupportedReason)
    const stats = this.#stat(entry)
    this.#compared.set(name, { start: entry.start, identity: stats && getFileIdentity(stats) })
    const results = await this.#compareWithStats(entry, stats)
    if (this.differences.get(name)?.includes('links')) results.links = false
    const kinds = /** @type {DifferenceKind[]} */ (Object.keys(results)).filter((kind) => !results[kind])
    if (kinds.length > 0) this.differences.set(name, kinds)
    this.totals.size += entry.size
  }

  /**
   * @param {Entry} link
   * @param {RawName} original An entry that has been compared.
   * @returns {boolean} False if `link` is a separate file on disk, whose contents and attributes remain to be compared.
   */
  #compareLink(link, original) {
    const stats = this.#stat(link)
    const identity = stats && getFileIdentity(stats)
    const isSeparate = stats && identity !== this.#compared.get(original)?.identity
    if (!stats) this.differences.set(link.name, ['missing'])
    else if (isSeparate) this.differences.set(link.name, ['links'])
    this.#compared.set(link.name, { start: link.start, identity })
    return !isSeparate
  }

  /** @type {(name: RawName, error: unknown) => void} */
  #fail = (name, error) => {
    this.#options.signal?.throwIfAborted()
    this.#options.onError(name, toIoError(error, 'read', formatPath(this.#resolvePath(name))))
  }

  /** @param {Entry} entry */
  async add(entry) {
    const { name } = entry
    // An input's parent is not part of the backup: its mtime changes with files that the archive does not cover.
    if (entry.isParent && entry.type === 'folder') return
    this.totals.entries++
    // A hard link to its own name, which tar writes for a repeated input, changes nothing.
    if (entry.type === 'hardlink' && entry.target === name && this.#compared.has(name)) return
    this.#releaseInode(name)
    for (const map of [this.differences, this.#compared, this.#hardlinks]) map.delete(name)
    try {
      checkEntryName(entry)
      if (entry.type === 'hardlink') this.#hardlinks.set(name, { ...entry, reader: undefined })
      else await this.#compareEntry(entry)
    } catch (error) {
      this.#fail(name, error)
    }
    await this.#reportProgress()
  }

  /**
   * Call after the last entry. A hard link is compared with its original's contents if that original was not compared, or
   * is another file on disk.
   */
  async compareHardlinks() {
    const unresolved = []
    for (const link of this.#hardlinks.values()) {
      try {
        const hasOriginal = (this.#compared.get(link.target)?.start ?? Infinity) < link.start
        if (!hasOriginal || !this.#compareLink(link, link.target)) unresolved.push(link)
      } catch (error) {
        this.#fail(link.name, error)
      }
    }
    if (unresolved.length === 0) return
    await restoreUnresolvedHardlinks(unresolved, this.#archive, {
      add: (entry) => this.#compareEntry(entry),
      link: async (link, original) => this.#compareLink(link, original),
      fail: this.#fail,
      onProblem: this.#options.onProblem,
      isStopped: () => false,
    })
  }
}
