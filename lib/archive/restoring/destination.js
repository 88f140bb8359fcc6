// Writes entries into a destination directory.
//
// Each file is created atomically. A file that replaces another is flushed first, so that a power failure leaves the old or
// the new version. As in tar, a new file is not flushed, because that would take ten times as long as all other work.
//
// Call `prepareEntry`, then the method for the entry's type. Only `addStagedFile` may be called without `prepareEntry`.
// `isRepeated` means that this extraction already wrote an entry of that name, which may be replaced.

import fs from 'node:fs'
import { basename } from 'node:path'
import { hasCode } from '../../errors.js'
import { writeFully } from '../../fs/descriptors.js'
import { isForbidden, isUnsupported, ignoreUnsupportedFlush } from '../../fs/error-codes.js'
import { CREATE_DURABLE } from '../../fs/flush.js'
import { toIoError } from '../../fs/io-errors.js'
import { withNativePath, toRawBytes } from '../../fs/names.js'
import { reserveTemporaryFile } from '../../fs/temporary.js'
import { loadNativeFiles, getNativeFilesUnavailableReason } from '../../native/files.js'
import { AccessLimits } from './access-limits.js'
import { AttributeSetter, applyIfSupported } from './attribute-setter.js'
import { DirectoryAttributes } from './directory-attributes.js'
import { Directories, getParentName } from './directories.js'
import { Replacements } from './replacements.js'
import { StagedFileWriter, writeAll } from './staged-file-writer.js'
import { TemporaryNames } from './temporary-names.js'
import { XattrSetter } from './xattr-setter.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { RawName } from '../../fs/names.js' */
/** @import { Header } from '../tar/blocks.js' */
/** @import { Row } from '../tar/index-format.js' */
/** @import { SmallFiles } from './small-files.js' */

/**
 * @typedef {object} DestinationOptions
 * @property {boolean} overwrite
 * @property {boolean} sameOwner
 * @property {boolean} xattrs
 * @property {Set<string>} keep The identities of files that are never replaced.
 * @property {SmallFiles} smallFiles
 * @property {(name: RawName, error: unknown) => void} onError Called for failures that no method throws.
 * @property {(entry: { size: number }) => void} onDiscard Called for an added entry that did not replace its file.
 * @property {(offset: number) => boolean} isRecordLost Whether damage may have destroyed the record that the entry at
 *   this tar offset is incomplete.
 * @property {() => boolean} hasTrailingChecksum Whether the entries' contents are unverified until the archive's end.
 * @property {(message: string) => void} [onWarning]
 */

/** The maximum number of concurrent `addFile` calls. */
export const MAX_CONCURRENT_FILES = 16
const MAX_STAGED_DIRECTORIES = 12

/** @type {(fd: number) => Promise<void>} */
const fsyncAsync = (fd) =>
  new Promise((resolve, reject) => fs.fsync(fd, (error) => (error ? reject(error) : resolve())))

export class Destination {
  #options
  #reserved
  #directories
  #temporaries
  #accessLimits
  #attributes
  #stagedFiles

  /**
   * @param {string} root
   * @param {DestinationOptions} options
   * @param {Awaited<ReturnType<typeof reserveTemporaryFile>>[]} reserved
   */
  constructor(root, options, reserved) {
    const names = reserved.map(({ path }) => basename(path))
    this.#options = options
    this.#reserved = reserved
    const xattrs = new XattrSetter({ ...options, formatPath: (name) => this.#directories.formatPath(name) })
    this.#directories = new Directories(root, names.splice(0, MAX_STAGED_DIRECTORIES), {
      flush: () => options.smallFiles.flush(),
      onEnter: (path) => xattrs.detectDefaultAcl(path),
      onError: options.onError,
    })
    const [pendingDirectoryName, ...fileNames] = names
    this.#temporaries = new TemporaryNames(this.#directories, fileNames)
    this.replacements = new Replacements(this.#directories, this.#temporaries, pendingDirectoryName, options)
    this.#accessLimits = new AccessLimits(this.#directories)
    this.#attributes = new AttributeSetter(this.#directories, xattrs, this.#accessLimits, options)
    this.#stagedFiles = new StagedFileWriter(this.#directories, this.#attributes, xattrs, options)
    this.directoryAttributes = new DirectoryAttributes(this.#directories, this.#attributes, options)
  }

  /**
   * @param {string} root
   * @param {DestinationOptions} options
   */
  static async create(root, options) {
    const length = MAX_STAGED_DIRECTORIES + MAX_CONCURRENT_FILES + 2
    const reserved = await Promise.all(Array.from({ length }, () => reserveTemporaryFile(root)))
    // Only the names are used, in whichever directory is being written. Writes keep a file's mtime current.
    await Promise.all(reserved.map((temporary) => temporary.stopHeartbeat()))
    return new Destination(root, options, reserved)
  }

  /**
   * @param {unknown} error
   * @param {RawName} name
   * @returns {unknown} A system error is wrapped in a `ChunkcryptError` that names the file.
   */
  wrapError(error, name) {
    return toIoError(error, 'write', this.#directories.formatPath(name))
  }

  /**
   * Validates the entry's name and creates its ancestor directories.
   * @param {Header} entry
   * @param {boolean} isRepeated A worker may still be writing the earlier entry.
   */
  async prepareEntry(entry, isRepeated) {
    if (isRepeated || entry.type === 'hardlink') await this.#directories.waitForPendingWrites()
    // `packFolders` never repeats a file's name, so no page will describe the earlier entry.
    if (isRepeated) this.replacements.resolve(entry.name)
    await this.#directories.prepareEntry(entry)
    if (entry.type !== 'folder') this.replacements.reserveName(entry.name)
  }

  /**
   * @param {Row} entry
   * @returns {Promise<boolean>} True if the entry must be skipped, because it is incomplete and would replace a file.
   */
  async shouldKeepExisting(entry) {
    if (!this.#options.overwrite || entry.type === 'folder' || !this.replacements.isIncomplete(entry)) return false
    await this.prepareEntry(entry, false)
    if (!this.replacements.checkReplaceable(entry, false)) return false
    this.replacements.warnKept(entry.name)
    return true
  }

  /** Call before `addFile`, whose temporary file cannot be in a staged directory. */
  publishDirectories() {
    return this.#directories.publishAll()
  }

  /**
   * The fast path for a small file: writes it under its final name in a staged directory.
   * @param {Header} entry No earlier entry had its name.
   * @param {Uint8Array} bytes
   * @returns {boolean} False if the file is not in such a directory.
   */
  addStagedFile(entry, bytes) {
    const isAdded = this.#stagedFiles.add(entry, bytes)
    if (isAdded) this.replacements.reserveName(entry.name)
    return isAdded
  }

  /**
   * Allows up to `MAX_CONCURRENT_FILES` concurrent calls, for different names.
   * @param {Row} entry
   * @param {boolean} isRepeated
   * @param {Uint8Array | AsyncIterable<{ position: number, bytes: Uint8Array }>} contents Bytes are written before this
   *   returns. Ranges that an iterable omits become holes.
   */
  async addFile(entry, isRepeated, contents) {
    const existing = this.replacements.checkReplaceable(entry, isRepeated)
    const temporary = this.#temporaries.acquire(entry.name)
    try {
      const fd = this.#directories.runWithWritableParent(temporary.relativePath, () =>
        fs.openSync(temporary.path, existing ? CREATE_DURABLE : 'wx', 0o600),
      )
      this.#directories.resources.addDescriptor(fd)
      try {
        if (contents instanceof Uint8Array) writeAll(fd, contents)
        else {
          let end = 0
          for await (const { position, bytes } of contents) {
            await writeFully(fd, bytes, position)
            end = position + bytes.length
          }
          if (end < entry.size) fs.ftruncateSync(fd, entry.size)
        }
        this.#attributes.setOnFile(fd, temporary.relativePath, entry, existing)
        if (existing) await fsyncAsync(fd).catch(ignoreUnsupportedFlush)
      } finally {
        this.#directories.resources.closeDescriptor(fd)
      }
      if (existing) this.replacements.add(temporary.relativePath, entry)
      else this.#temporaries.publish(temporary.relativePath, entry.name, false)
    } finally {
      this.#temporaries.release(temporary)
    }
  }

  /**
   * A directory that exists keeps its own attributes, unless files may be overwritten. The root and an input's parent always do.
   * A parent is not part of the backup, so it replaces no file either.
   * @param {Header} entry
   * @param {boolean} isRepeated
   */
  addDirectory(entry, isRepeated) {
    const { name } = entry
    const directories = this.#directories
    const overwrite = this.#options.overwrite && !entry.isParent
    this.directoryAttributes.recordHeader(entry)
    // The root, or a directory whose contents preceded its entry, was created without its header.
    if (directories.states.get(name) === 'new') return this.directoryAttributes.prepare(entry)
    if (name === '.' || directories.states.get(name) === 'updated') return
    const existing = directories.statEntry(name)
    if (existing?.isDirectory()) {
      if (overwrite) this.directoryAttributes.prepare(entry)
      return directories.registerExisting(name, overwrite ? 'updated' : 'kept')
    }
    if (existing && entry.isParent) throw directories.createNotDirectoryError(name, name, existing)
    if (existing && this.replacements.checkReplaceable(entry, isRepeated)) {
      directories.runWithWritableParent(name, () => withNativePath(directories.resolvePath(name), fs.unlinkSync))
    }
    directories.createDirectory(name)
  }

  /**
   * For the entries that one system call creates. Only a replacement needs a temporary name.
   * @param {Row} entry
   * @param {boolean} isRepeated
   * @param {(path: string | Buffer, present?: BigIntStats) => void} create
   */
  async #addByName(entry, isRepeated, create) {
    const { name } = entry
    const existing = this.replacements.checkReplaceable(entry, isRepeated)
    if (!existing)
      return this.#directories.runWithWritableParent(name, () =>
        withNativePath(this.#directories.resolvePath(name), create),
      )
    await this.publishDirectories()
    const temporary = this.#temporaries.acquire(name)
    try {
      this.#directories.runWithWritableParent(temporary.relativePath, () => create(temporary.path, existing))
      this.replacements.add(temporary.relativePath, entry)
    } finally {
      this.#temporaries.release(temporary)
    }
  }

  /**
   * The link may point anywhere, since nothing here follows one.
   * @param {Row} entry
   * @param {boolean} isRepeated
   */
  addSymlink(entry, isRepeated) {
    return this.#addByName(entry, isRepeated, (path, existing) => {
      fs.symlinkSync(toRawBytes(entry.target), path)
      this.#attributes.setOnSpecialFile(path, entry, existing)
    })
  }

  /**
   * @param {Header} entry A named pipe or a device.
   * @returns {string | undefined} The reason why it cannot be created, if any.
   */
  getSkipReason({ type }) {
    if (type === 'device' && !this.#options.sameOwner) return 'that needs --same-owner'
    return getNativeFilesUnavailableReason()
  }

  /**
   * @param {Row} entry A named pipe or a device, for which `getSkipReason` returns undefined.
   * @param {boolean} isRepeated
   */
  addPipeOrDevice(entry, isRepeated) {
    const { device } = entry
    return this.#addByName(entry, isRepeated, (path, existing) => {
      loadNativeFiles()?.makeNode(path, device?.kind ?? 'fifo', 0o600, device?.major, device?.minor)
      this.#attributes.setOnSpecialFile(path, entry, existing)
    })
  }

  /**
   * @param {Row} entry
   * @param {boolean} isRepeated
   * @param {RawName} originalName Anything but a directory that this run wrote.
   * @returns {Promise<boolean>} False if the link cannot be created, so that a copy is needed.
   */
  async addHardLink(entry, isRepeated, originalName) {
    const original = this.replacements.getRelativePath(originalName)
    if (original === undefined) return false
    const stats = this.#directories.statEntry(original)
    if (!stats || stats.isDirectory()) return false
    // Only Linux guarantees that `link` does not follow a symbolic link.
    if (stats.isSymbolicLink() && process.platform !== 'linux') return false
    if (!stats.isSymbolicLink() && Number(stats.mode) & this.#accessLimits.getForbiddenBits(entry.name)) return false
    try {
      await this.#addByName(entry, isRepeated, (path, existing) =>
        withNativePath(this.#directories.resolvePath(original), (originalPath) => {
          fs.linkSync(originalPath, path)
          if (!existing || !stats.isFile()) return
          const fd = fs.openSync(originalPath, 'r')
          try {
            applyIfSupported(() => fs.fsyncSync(fd))
          } finally {
            fs.closeSync(fd)
          }
        }),
      )
      return true
    } catch (error) {
      if (isForbidden(error) || isUnsupported(error) || hasCode(error, 'EXDEV', 'EMLINK')) return false
      throw error
    }
  }

  /**
   * Removes the files that this extraction created. Directories stay, and so does a name that existed before.
   * @param {Iterable<RawName>} names Of entries that were added.
   */
  async removeNewFiles(names) {
    const directories = this.#directories
    await directories.publishAll()
    for (const name of names) {
      if (this.replacements.existingNames.has(name) || !directories.states.has(getParentName(name))) continue
      if (directories.statEntry(name)?.isDirectory() !== false) continue
      directories.runWithWritableParent(name, () => withNativePath(directories.resolvePath(name), fs.unlinkSync))
    }
  }

  /**
   * Call on every exit path. Publishes the remaining staged directories and sets directory attributes.
   * @param {boolean} hasUnnamedLosses Whether a salvage has lost entries of which nothing is known.
   */
  async finish(hasUnnamedLosses) {
    try {
      await this.#directories.publishAll()
      this.replacements.close()
      await this.#temporaries.flush()
      if (hasUnnamedLosses) this.directoryAttributes.warnAboutLostModes()
      this.directoryAttributes.apply()
    } finally {
      for (const temporary of this.#reserved) temporary.release()
    }
  }
}
