// Converts walk entries to tar entries.

import fs from 'node:fs'
import { hasCode } from '../../errors.js'
import { ExcludedFiles } from '../../fs/excluded-files.js'
import { releaseWhenCollected } from '../../fs/handles.js'
import { createInputChangedError, toIoError } from '../../fs/io-errors.js'
import { withNativePath, formatPath } from '../../fs/names.js'
import { getFileIdentity } from '../../fs/real-path.js'
import { statWalkEntry } from '../../fs/walk.js'
import { loadSmallFileReader } from '../../native/small-file.js'
import { ChangeTracker, toFileVersion } from './change-tracker.js'
import { copyFileContents, findChangeError } from './file-contents.js'
import { HeaderBuilder, getEntryType } from './header-builder.js'
import { isListedAsFile, ReadAhead } from './read-ahead.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { RawName } from '../../fs/names.js' */
/** @import { WalkEntry } from '../../fs/walk.js' */
/** @import { Header } from '../tar/blocks.js' */
/** @import { PackOptions } from '../pack-directories.js' */
/** @import { SourceFile } from './header-builder.js' */
/** @import { OpenFile } from './file-contents.js' */
/** @import { ProblemReporter } from './problem-reporter.js' */
/** @import { TarWriter } from '../tar/writer.js' */

/**
 * An entry ready to be written. A small file has its `bytes`. Any other file stays `open` until `copy` has
 * read it.
 * @typedef {{ header: Header, bytes?: Uint8Array, changeError?: Error, open?: OpenFile }} DiskEntry
 */

/**
 * @typedef {WalkEntry & { stats?: BigIntStats, error?: unknown, hasAclByInode?: Map<bigint, boolean>, mayVanish?: boolean }} ListedEntry
 */

const { O_RDONLY, O_NOFOLLOW = 0, O_NONBLOCK = 0, O_NOCTTY = 0 } = fs.constants
/** Since its directory was listed, a file may have been replaced by a named pipe or a device, and that must not block. */
const OPEN_FLAGS = O_RDONLY | O_NONBLOCK | O_NOCTTY
/** Up to this size, dispatching a read to the thread pool costs more than the read. */
const SMALL_FILE_BYTES = 256 * 1024
/** The file count above which the native fast path amortizes its setup cost. */
const NATIVE_THRESHOLD_FILES = 100
const BIGINT = /** @type {const} */ ({ bigint: true })

/** @type {(stats: BigIntStats) => string} Includes mtime, because a deleted file's inode number can be reused. */
const getLinkKey = (stats) => `${getFileIdentity(stats)}:${stats.mtimeNs}`

/** @param {Set<number>} descriptors */
function closeDescriptors(descriptors) {
  for (const fd of descriptors) {
    descriptors.delete(fd)
    fs.closeSync(fd)
  }
}

/** @type {(path: RawName) => boolean} Ignores a final `/` or `/.`, with which `lstat` would follow the link. */
const isSymbolicLink = (path) =>
  withNativePath(path.replace(/(?<=.)(\/\.?)+$/s, ''), (nativePath) => fs.lstatSync(nativePath).isSymbolicLink())

export class EntryReader {
  readAhead = new ReadAhead(SMALL_FILE_BYTES)
  tracker = new ChangeTracker()
  /** @type {Set<number>} The descriptors of the entries that `copy` has yet to read. */
  #openDescriptors = new Set()
  #tar
  #headerBuilder
  #problems
  #onSkip
  /** One entry is read ahead of the one being written, so small files alternate between two buffers. */
  #smallFileBuffers = [Buffer.allocUnsafeSlow(SMALL_FILE_BYTES + 1), Buffer.allocUnsafeSlow(SMALL_FILE_BYTES + 1)]
  #bufferIndex = 0
  #fileCount = 0
  /** @type {Map<string, RawName>} The first archived name of each hard-linked file. */
  #firstNames = new Map()

  /**
   * @param {TarWriter} tar
   * @param {ProblemReporter} problems
   * @param {PackOptions & { signingKeyPaths: string[] }} options
   * @param {(path: string, reason: 'socket' | 'keyFile') => void} onSkip
   */
  constructor(tar, problems, options, onSkip) {
    this.#tar = tar
    this.#headerBuilder = new HeaderBuilder(options)
    this.excludedFiles = new ExcludedFiles(options, (path) => onSkip(path, 'keyFile'))
    this.#problems = problems
    this.#onSkip = onSkip
    // An iterator that is abandoned without `return` never runs its `finally`.
    releaseWhenCollected(this, closeDescriptors, this.#openDescriptors)
  }

  close() {
    closeDescriptors(this.#openDescriptors)
  }

  /**
   * A small file is read before its header is written, so one that fails can be left out rather than filled with zeros.
   * @param {OpenFile} file
   * @param {Header} header
   * @returns {DiskEntry}
   */
  #readSmallFile(file, header) {
    const buffer = this.#smallFileBuffers[1 - this.#bufferIndex]
    let size = 0
    let bytesRead
    // Files under /proc and /sys report inaccurate sizes, so each read requests the rest of the buffer, and a different
    // length alone does not indicate a change.
    do {
      bytesRead = fs.readSync(file.fd, buffer, size, buffer.length - size, size)
      size += bytesRead
    } while (bytesRead > 0 && size !== header.size && size < buffer.length)
    header.size = size
    const changeError = findChangeError(file, size === buffer.length)
    // Swap buffers only after the last call that can throw, or the next file would overwrite the pending entry.
    this.#bufferIndex = 1 - this.#bufferIndex
    return { header, bytes: buffer.subarray(0, size), changeError }
  }

  /**
   * @param {RawName} path Its directory lists it as a regular file.
   * @param {RawName} name
   * @returns {DiskEntry | undefined} Undefined if the file requires `#readPortably`.
   */
  #readNatively(path, name) {
    if (++this.#fileCount <= NATIVE_THRESHOLD_FILES) return undefined
    const buffer = this.#smallFileBuffers[1 - this.#bufferIndex]
    const file = this.readAhead.takeFile(buffer) ?? loadSmallFileReader()?.(path, buffer)
    if (!file || this.excludedFiles.mayHave(file)) return undefined
    this.#bufferIndex = 1 - this.#bufferIndex
    this.tracker.recordRead(name, file)
    return { header: this.#headerBuilder.buildBasicHeader(name, 'file', file), bytes: buffer.subarray(0, file.size) }
  }

  /**
   * @param {SourceFile} file Only a regular file is open.
   * @returns {DiskEntry}
   */
  #createEntry(file) {
    const { stats } = file
    const linkKey = stats.nlink > 1n && !stats.isDirectory() ? getLinkKey(stats) : undefined
    const firstName = linkKey && this.#firstNames.get(linkKey)
    const header = this.#headerBuilder.buildHeader(file, firstName)
    // The walk records a directory, after it is listed.
    if (!stats.isDirectory()) this.tracker.recordRead(file.name, toFileVersion(stats))
    if (firstName) return { header }
    const entry = header.type === 'file' ? this.#createFileEntry(/** @type {OpenFile} */ (file), header) : { header }
    if (linkKey) this.#firstNames.set(linkKey, file.name)
    return entry
  }

  /**
   * @param {OpenFile} file
   * @param {Header} header
   * @returns {DiskEntry}
   */
  #createFileEntry(file, header) {
    const isSmall = header.size <= SMALL_FILE_BYTES && !this.#headerBuilder.findDataRuns(file.fd, file.stats)
    return isSmall ? this.#readSmallFile(file, header) : { header, open: file }
  }

  /**
   * @param {WalkEntry & { stats?: BigIntStats }} walkEntry
   * @returns {{ fd?: number, stats: BigIntStats }} Only a regular file is left open.
   */
  #open(walkEntry) {
    if (walkEntry.stats && !walkEntry.stats.isFile()) return { stats: walkEntry.stats }
    let fd
    try {
      fd = withNativePath(walkEntry.path, (resolvedPath) =>
        fs.openSync(resolvedPath, walkEntry.name ? OPEN_FLAGS | O_NOFOLLOW : OPEN_FLAGS),
      )
      const stats = fs.fstatSync(fd, BIGINT)
      if (getEntryType(stats) === 'file') return { fd, stats }
      throw createInputChangedError(formatPath(walkEntry.path))
    } catch (error) {
      if (fd !== undefined) fs.closeSync(fd)
      // readdir reports the type of the file under a mount point, so this may be a socket or device mounted on a file.
      const stats = statWalkEntry(walkEntry)
      const isSpecial = !stats.isFile() && !stats.isDirectory()
      if (isSpecial || (walkEntry.name && this.excludedFiles.has({ path: walkEntry.path, stats }))) return { stats }
      throw error
    }
  }

  /**
   * @param {ListedEntry} walkEntry
   * @param {RawName} name Its name in the archive.
   * @returns {DiskEntry | undefined} Undefined if it is omitted. `bytes` is valid until the second entry after it is read.
   */
  read(walkEntry, name) {
    return (
      (isListedAsFile(walkEntry) && this.#readNatively(walkEntry.path, name)) || this.#readPortably(walkEntry, name)
    )
  }

  /**
   * @param {ListedEntry} walkEntry
   * @param {RawName} name
   * @returns {DiskEntry | undefined}
   */
  #readPortably(walkEntry, name) {
    const { path } = walkEntry
    /** @type {OpenFile | undefined} */
    let file
    /** @type {DiskEntry | undefined} */
    let entry
    try {
      if (walkEntry.error) throw walkEntry.error
      const isFollowedLink = !walkEntry.name && isSymbolicLink(path)
      const { fd, stats } = this.#open(walkEntry)
      const hasAcl = walkEntry.hasAclByInode?.get(stats.ino)
      if (fd !== undefined) file = { name, path, stats, fd, hasAcl, isFollowedLink }
      if (walkEntry.name && this.excludedFiles.has({ path, stats })) return undefined
      if (getEntryType(stats)) entry = this.#createEntry(file ?? { name, path, stats, hasAcl, isFollowedLink })
    } catch (error) {
      // A failed root input is fatal, so that an incomplete archive does not replace the previous one.
      if (!walkEntry.name) throw toIoError(error, 'read', formatPath(path))
      if (walkEntry.mayVanish && hasCode(error, 'ENOENT')) return undefined
      return void this.#problems.reportProblem({ name, path }, walkEntry.error ? 'unlisted' : 'missing', error)
    } finally {
      if (entry?.open) this.#openDescriptors.add(entry.open.fd)
      else if (file) fs.closeSync(file.fd)
    }
    if (!entry) this.#onSkip(formatPath(path), 'socket')
    if (file && entry?.changeError) this.#problems.reportProblem(file, 'changed', entry.changeError)
    return entry
  }

  /**
   * Call immediately before writing the entry. Stats a large file again, because the previous entry may have taken hours,
   * and propagates a problem from a hard link's target to the link.
   * @param {DiskEntry} entry
   * @returns {Header}
   */
  finalizeHeader({ header, open }) {
    if (header.type === 'hardlink') this.#problems.propagateToLink(header)
    if (!open) return header
    try {
      open.stats = fs.fstatSync(open.fd, BIGINT)
      this.tracker.recordRead(open.name, toFileVersion(open.stats))
      return { ...this.#headerBuilder.buildHeader(open), runs: this.#headerBuilder.findDataRuns(open.fd, open.stats) }
    } catch (error) {
      // The original header is still usable, and `copy` will encounter and report the same error.
      if (!Object(error).syscall) throw error
      return header
    }
  }

  /**
   * Copies a file into the tar, and closes it.
   * @param {OpenFile} file
   * @param {Header} header
   * @returns {AsyncGenerator<Uint8Array, void>} The tar output produced during the copy.
   */
  async *copy(file, header) {
    yield* copyFileContents(file, header, this.#tar, this.#problems)
    this.#openDescriptors.delete(file.fd)
    fs.closeSync(file.fd)
  }
}
