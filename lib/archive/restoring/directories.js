// The directories that an archive is extracted into.
//
// Nothing is written outside the root. Each ancestor of an entry is verified to be a directory, not a symlink, and no
// directory is ever replaced, so none can become a symlink later.
//
// Files must appear atomically, but one rename per small file would halve throughput. A new directory is therefore
// *staged*: its subtree is written under a temporary name and then *published* by one rename. One directory is staged
// at a time. When extraction leaves it, workers may still be writing there. The directory is then *closing*: it is
// published as soon as they finish, and until then nothing else may access a name inside it.

import fs from 'node:fs'
import { join, normalize, posix, resolve } from 'node:path'
import { setImmediate as yieldToEventLoop } from 'node:timers/promises'
import { ChunkcryptError, hasCode, quote } from '../../errors.js'
import { withNativePath, MAX_PATH_BYTES, toNativePath, toRawName, formatPath } from '../../fs/names.js'
import { getSweepMarkerName } from '../../fs/temporary.js'
import { checkEntryName } from '../entry-names.js'
import { OpenResources } from './open-resources.js'

/** @import { RawName } from '../../fs/names.js' */
/** @import { Header } from '../tar/blocks.js' */

/**
 * @typedef {object} StagedDirectory
 * @property {RawName} name
 * @property {string} temporaryName
 * @property {RawName} path Its temporary path.
 * @property {string | Buffer} nativePath The same, as `node:fs` takes it.
 * @property {number} createdAt
 */

/**
 * @typedef {object} DirectoryEvents
 * @property {() => Promise<unknown> | undefined} flush Returns a promise if workers are still writing files.
 * @property {(path: string | Buffer) => void} onEnter Called for the root and each pre-existing directory.
 * @property {(name: RawName, error: unknown) => void} onError Called for a staged directory that failed to publish and
 *   is lost.
 */

/**
 * After this time, a staged directory is published before the next new directory, to limit the loss if the process is
 * killed.
 */
const MAX_STAGING_MS = 500
/** A path can be thousands of directories deep. Yield to the event loop at this interval, so that signals are handled. */
const DIRECTORIES_PER_YIELD = 32

/** @type {(name: RawName, directory: RawName) => boolean} */
const isWithin = (name, directory) =>
  name.startsWith(directory) && (name.length === directory.length || name[directory.length] === '/')

/** @type {(name: RawName) => RawName} */
export const getParentName = (name) => name.slice(0, Math.max(0, name.lastIndexOf('/'))) || '.'

export class Directories {
  #root
  #rawRoot
  #freeNames
  #temporaryNameBytes
  #events
  /** @type {StagedDirectory | undefined} The directory currently being written. */
  #staged
  /** @type {Map<RawName, Promise<void>>} */
  #closing = new Map()
  /**
   * The verified directories, each after its parent. An `updated` directory already existed and receives the archive's
   * attributes. A `kept` directory keeps its own.
   * @type {Map<RawName, 'new' | 'updated' | 'kept'>}
   */
  states = new Map()
  /** @type {Map<RawName, Header>} The archive's directory headers. */
  headers = new Map()
  /** @type {Set<number | string>} The access keys for which a file in the staged directory needs no change after creation. */
  exactAccessKeys = new Set()
  resources = new OpenResources()

  /**
   * @param {string} root Created when the first entry needs it.
   * @param {string[]} temporaryNames For staged directories. Their count limits how many can be closing.
   * @param {DirectoryEvents} events
   */
  constructor(root, temporaryNames, events) {
    this.#root = normalize(root)
    this.#rawRoot = toRawName(resolve(root))
    this.#freeNames = temporaryNames
    this.#temporaryNameBytes = Math.max(...temporaryNames.map(({ length }) => length))
    this.#events = events
  }

  /** @param {RawName} name */
  formatPath = (name) => join(this.#root, formatPath(name))

  /** @param {RawName} name */
  isStaged(name) {
    return this.#staged !== undefined && isWithin(name, this.#staged.name)
  }

  /**
   * @param {RawName} name It must not lie in a closing directory.
   * @returns {RawName} Its current path on disk.
   */
  resolvePath(name) {
    const staged = this.#staged
    const path =
      staged && this.isStaged(name) ? staged.path + name.slice(staged.name.length) : `${this.#rawRoot}/${name}`
    return process.platform === 'win32' ? normalize(path) : path
  }

  /** @param {RawName} name */
  statEntry = (name) =>
    withNativePath(this.resolvePath(name), (path) => fs.lstatSync(path, { bigint: true, throwIfNoEntry: false }))

  /**
   * Runs an `operation` that adds or removes `name`. If the parent directory is read-only and owned by the current
   * user, it is made writable for the duration of the call.
   * @template T
   * @param {RawName} name
   * @param {() => T} operation
   * @returns {T}
   */
  runWithWritableParent(name, operation) {
    try {
      return operation()
    } catch (error) {
      const directory = this.resolvePath(getParentName(name))
      const stats = hasCode(error, 'EACCES') && withNativePath(directory, (path) => fs.statSync(path))
      if (!stats || stats.mode & 0o200 || stats.uid !== process.geteuid?.()) throw error
      /** @param {number} mode */
      const setMode = (mode) => withNativePath(directory, (path) => fs.chmodSync(path, mode & 0o7777))
      setMode(stats.mode | 0o200)
      try {
        return operation()
      } finally {
        setMode(stats.mode)
      }
    }
  }

  /**
   * @param {RawName} name
   * @returns {boolean} Whether `name` is in the staged directory and its parent exists, so that it needs no `prepareEntry`.
   */
  hasStagedParent(name) {
    return (
      this.isStaged(name) && this.states.has(getParentName(name)) && this.resolvePath(name).length <= MAX_PATH_BYTES
    )
  }

  /**
   * Rejects a name that could escape the root. Otherwise creates its ancestor directories.
   * @param {Header} entry
   */
  async prepareEntry(entry) {
    const { name, type } = entry
    checkEntryName(entry)
    const needsDirectory = type === 'folder' || !this.states.has(getParentName(name))
    const isOverdue = needsDirectory && this.#staged && performance.now() - this.#staged.createdAt > MAX_STAGING_MS
    // A signal handler cannot remove a staged directory that contains a path too long for one system call.
    const canStage = this.resolvePath(name).length + this.#temporaryNameBytes <= MAX_PATH_BYTES
    if (isOverdue || !canStage || !this.isStaged(name)) this.#closeStaged()
    for (const [directory, published] of this.#closing) {
      const lacksName = !this.#staged && this.#freeNames.length === 0
      if (lacksName || isWithin(name, directory)) await published
    }
    if (!this.states.has('.')) {
      this.states.set('.', fs.mkdirSync(this.#root, { recursive: true }) === undefined ? 'kept' : 'new')
      withNativePath(this.resolvePath('.'), this.#events.onEnter)
    }
    if (!this.states.has(getParentName(name))) await this.#createParents(name, canStage)
  }

  /**
   * @param {RawName} name
   * @param {boolean} canStage
   */
  async #createParents(name, canStage) {
    let count = 0
    for (let end = name.indexOf('/'); end > 0; end = name.indexOf('/', end + 1)) {
      const directory = name.slice(0, end)
      if (this.states.has(directory)) continue
      if (++count % DIRECTORIES_PER_YIELD === 0) await yieldToEventLoop()
      const existing = this.statEntry(directory)
      if (existing && !existing.isDirectory()) throw this.createNotDirectoryError(name, directory, existing)
      if (existing) this.registerExisting(directory, 'kept')
      else this.createDirectory(directory, canStage)
    }
  }

  /**
   * @param {RawName} name The entry that is not extracted.
   * @param {RawName} directory The directory that it needs.
   * @param {fs.BigIntStats} existing The file that has the name `directory`.
   */
  createNotDirectoryError(name, directory, existing) {
    const kind = existing.isSymbolicLink() ? 'a symbolic link, which is never followed' : 'not a directory'
    const message = `${quote(formatPath(name))} is not extracted: ${quote(this.formatPath(directory))} is ${kind}.`
    return new ChunkcryptError('IO_FAILED', `${message} Extract into another directory with -C.`)
  }

  /**
   * @param {RawName} name A verified directory that existed before this extraction.
   * @param {'updated' | 'kept'} state
   */
  registerExisting(name, state) {
    withNativePath(this.resolvePath(name), this.#events.onEnter)
    this.states.set(name, state)
  }

  /**
   * A directory has mode 0700 until its own mode is set at the end. One without a header keeps that mode, because the
   * original may have been private.
   * @param {RawName} name Must have passed `prepareEntry`, and must not exist.
   */
  createDirectory(name, canStage = true) {
    const temporaryName = this.#staged || !canStage ? undefined : this.#freeNames.at(-1)
    const path = temporaryName && this.resolvePath(posix.join(getParentName(name), temporaryName))
    // Windows cannot rename a directory while a virus scanner reads a file in it.
    const shouldStage = path && path.length <= MAX_PATH_BYTES && process.platform !== 'win32'
    this.runWithWritableParent(name, () =>
      withNativePath(shouldStage ? path : this.resolvePath(name), (resolvedPath) => fs.mkdirSync(resolvedPath, 0o700)),
    )
    this.states.set(name, 'new')
    if (!shouldStage) return
    this.#freeNames.pop()
    this.#staged = { name, temporaryName, path, nativePath: toNativePath(path), createdAt: performance.now() }
    this.resources.addPath(this.#staged.nativePath)
    this.exactAccessKeys.clear()
  }

  /** Stops writing to the staged directory. Publishes it immediately, or when the workers finish. */
  #closeStaged() {
    const staged = this.#staged
    if (!staged) return
    const flushed = this.#events.flush()
    this.#staged = undefined
    if (!flushed) return this.#publish(staged)
    const published = flushed.then(() => {
      this.#closing.delete(staged.name)
      this.#publish(staged)
    })
    this.#closing.set(staged.name, published)
  }

  /** @param {StagedDirectory} directory */
  #publish({ name, temporaryName, nativePath: temporary }) {
    try {
      try {
        this.runWithWritableParent(name, () =>
          withNativePath(this.resolvePath(name), (path) => {
            fs.renameSync(temporary, path)
            if (!this.statEntry(`${name}/${getSweepMarkerName(temporaryName)}`)) return
            fs.renameSync(path, temporary)
            const message = `${quote(this.formatPath(name))} is not extracted: a sweep removed its files. Extract it again.`
            throw new ChunkcryptError('IO_FAILED', message)
          }),
        )
      } catch (error) {
        for (const directory of this.states.keys()) if (isWithin(directory, name)) this.states.delete(directory)
        this.runWithWritableParent(name, () => fs.rmSync(temporary, { recursive: true, force: true }))
        throw error
      } finally {
        this.resources.deletePath(temporary)
      }
      this.#freeNames.push(temporaryName)
    } catch (error) {
      this.#events.onError(name, error)
    }
  }

  /** Waits for the workers, and publishes every directory except the one being written. */
  async waitForPendingWrites() {
    await this.#events.flush()
    await Promise.all(this.#closing.values())
  }

  /** Waits for the workers, and publishes every directory. */
  async publishAll() {
    this.#closeStaged()
    await Promise.all(this.#closing.values())
  }
}
