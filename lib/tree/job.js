// Extends the BulkJob of bulk.js for trees, with progress reporting, excluded files, and a limit on in-flight bytes.

import { checkOptionalFunction } from '../arguments.js'
import { BulkJob } from '../bulk.js'
import { ByteBudget } from '../byte-budget.js'
import { CallbackGuard } from '../callbacks.js'
import { pickSigningOptions, SIGNING_OPTIONS } from '../container/options.js'
import { isDiskFull } from '../fs/error-codes.js'
import { EXTENSION, STAGING } from '../stores/id.js'

/** @import { ListedFile } from './listing.js' */

/**
 * The outcome for one file.
 * @typedef {object} TreeFile
 * @property {string} id
 * @property {string} [path] The path of a file in a directory, or the address of an object that is being imported.
 * @property {true} [isMisnamed] Set if the file is not called `<id>.ccr`. Its `id` is then its whole name.
 * @property {string} outcome `'failed'`, `'leftOut'`, or an outcome that the operation names.
 * @property {unknown} [error] Why it failed.
 * @property {'symlink' | 'special' | 'keyFile' | 'otherName' | 'container' | 'inDestination' | 'temporary'} [reason]
 *   Why it was left out. `temporary` is for chunkcrypt's temporary files and locks.
 *   `otherName` means that neither its name nor its first bytes are those of a container. `container` is for a
 *   `.ccr` object in a bucket that is being imported. `inDestination` is for a file in a destination inside the source.
 * @property {any} [result] The operation's result for this file.
 */

/** @typedef {{ files: number, done: number }} TreeProgress The files that have an outcome, and the bytes read so far. */

/**
 * @typedef {object} TreeOptions
 * @property {boolean} [bindIds] Each id is its container's context, as in a vault with `bindIds`.
 * @property {(file: TreeFile) => unknown} [onFile] Awaited once for each file, in the order of the listing.
 * @property {(progress: TreeProgress) => void} [onProgress]
 * @property {AbortSignal} [signal]
 */

/**
 * How many files had each outcome. A file that fails does not stop the others, so check `failed`.
 * @template {string} Outcome
 * @typedef {Record<Outcome | 'leftOut' | 'size', number> & { failed: TreeFile[] }} TreeReport
 */

/** @typedef {(progress: { done: number }) => void} OnBytes */

/**
 * Processes one file. The returned `size` is added to the report's total. Returns undefined to omit the file from the
 * report.
 * @template File
 * @typedef {(file: File, signal: AbortSignal | undefined, onProgress: OnBytes) =>
 *   Promise<{ outcome: string, size?: number, result?: unknown } | undefined>} FileOperation
 */

export const TREE_OPTIONS = ['key', 'context', 'pool', 'bindIds', 'onFile', 'onProgress', 'signal', ...SIGNING_OPTIONS]

/** Small files are I/O-bound, so many are processed concurrently. */
const FILE_CONCURRENCY = 32
/** A file may be fully buffered in memory, as for an upload, so concurrency decreases with file size. */
const MAX_IN_FLIGHT_BYTES = 32 * 2 ** 20
/** A file above this size saturates the workers by itself, and processing several concurrently would cause disk seeks. */
const SMALL_FILE_BYTES = 4 * 2 ** 20

/**
 * An argument error would recur for every file, so it aborts the job.
 * @param {unknown} error
 */
const isArgumentError = (error) => error instanceof TypeError || error instanceof RangeError

/**
 * Returns the id that a container was most likely bound to: "a.mp4" for both "a.mp4.ccr.bak" and "a.mp4.enc".
 * @param {Pick<TreeFile, 'id' | 'isMisnamed'>} file
 * @returns {string}
 */
export function inferBoundId({ id, isMisnamed }) {
  if (!isMisnamed) return id
  const extensionIndex = id.lastIndexOf(EXTENSION)
  return extensionIndex > id.lastIndexOf('/') ? id.slice(0, extensionIndex) : id.replace(/(?<=[^/])\.[^./]*$/, '')
}

/**
 * An operation on the files of a tree. It continues after a failure, unless the output disk is full.
 * @template {string} Outcome
 */
export class TreeJob {
  /** `run` waits for the calls of the callbacks that it wraps. */
  callbackGuard = new CallbackGuard()
  #job
  #options
  #headersOnly
  #byteBudget = new ByteBudget(MAX_IN_FLIGHT_BYTES)
  #largeFileBudget = new ByteBudget(1)
  #progress = { files: 0, done: 0 }
  #totalSize = 0
  /** @type {TreeFile[]} */
  #failed = []
  /** When set, no further file is started. */
  #isStopping = false

  /**
   * @param {Outcome[]} outcomes
   * @param {TreeOptions & import('../keys/envelope.js').SigningOptions & { context?: string | Uint8Array }} options
   * @param {{ headersOnly?: boolean }} [kind] With `headersOnly`, the cost is independent of the file size.
   */
  constructor(outcomes, options, { headersOnly = false } = {}) {
    const { bindIds, context, onFile, signal } = options
    checkOptionalFunction('onFile', onFile)
    if (bindIds && context !== undefined) throw new TypeError('"context" cannot be given with "bindIds"')
    this.#options = this.callbackGuard.wrapOptions(options, ['onProgress'])
    this.signing = pickSigningOptions(options)
    this.#headersOnly = headersOnly
    this.#job = new BulkJob([...outcomes, 'leftOut'], {
      concurrency: FILE_CONCURRENCY,
      signal,
      isFatal: isArgumentError,
      onOutcome: (outcome, file) => this.#recordOutcome(outcome, file),
    })
  }

  /**
   * Returns the context of the file's container. Staged objects are always bound to their ids.
   * @param {Pick<TreeFile, 'id' | 'isMisnamed'>} file
   */
  getContext(file) {
    return this.#options.bindIds || file.id.startsWith(STAGING) ? inferBoundId(file) : this.#options.context
  }

  /**
   * @template {Omit<ListedFile, 'source'>} File
   * @param {AsyncIterable<File> | Iterable<File>} files
   * @param {FileOperation<File>} operation
   * @returns {Promise<this>}
   */
  async run(files, operation) {
    await this.#job.run(this.#iterateUntilStopped(files), async (file, signal) => {
      if (file.error) return { outcome: 'failed', error: file.error }
      if (file.reason) return { outcome: 'leftOut', reason: file.reason }
      return this.#withReservation(file.size ?? 0, signal, async () => {
        try {
          signal?.throwIfAborted()
          return this.#isStopping ? undefined : await operation(file, signal, this.#createByteCounter())
        } catch (error) {
          this.#isStopping ||= isDiskFull(error) || isArgumentError(error)
          throw error
        }
      })
    })
    await this.callbackGuard.waitForCalls(this.#options.signal)
    return this
  }

  /** @returns {TreeReport<Outcome>} */
  get report() {
    return /** @type {TreeReport<Outcome>} */ ({ ...this.#job.report, size: this.#totalSize, failed: this.#failed })
  }

  /**
   * Runs `operation` once a file of `size` bytes fits in the budgets.
   * @template T
   * @param {number} size
   * @param {AbortSignal | undefined} signal
   * @param {() => Promise<T>} operation
   * @returns {Promise<T>}
   */
  #withReservation(size, signal, operation) {
    if (this.#headersOnly) return operation()
    const reserveBytes = () => this.#byteBudget.withReservation(Math.min(size, SMALL_FILE_BYTES), operation, signal)
    return size > SMALL_FILE_BYTES ? this.#largeFileBudget.withReservation(1, reserveBytes, signal) : reserveBytes()
  }

  /**
   * @template File
   * @param {AsyncIterable<File> | Iterable<File>} files
   */
  async *#iterateUntilStopped(files) {
    for await (const file of files) {
      if (this.#isStopping) return
      yield file
    }
  }

  /** @returns {OnBytes} A callback that adds one file's progress to the tree's total. */
  #createByteCounter() {
    let countedBytes = 0
    return ({ done }) => {
      this.#progress.done += done - countedBytes
      countedBytes = done
      this.#options.onProgress?.({ ...this.#progress })
    }
  }

  /**
   * @param {TreeFile & { size?: number }} outcome
   * @param {ListedFile} listed
   */
  async #recordOutcome({ size = 0, ...outcome }, { path, isMisnamed }) {
    const file = { ...outcome, path, ...(isMisnamed && { isMisnamed }) }
    if (file.outcome === 'failed') this.#failed.push(file)
    this.#totalSize += size
    this.#progress.files++
    try {
      await this.#options.onFile?.(file)
      this.#options.onProgress?.({ ...this.#progress })
    } catch (error) {
      this.#isStopping = true
      throw error
    }
  }
}
