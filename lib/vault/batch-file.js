// One file of a PutBatch: its write, its publication and its rollback.

import { retryOnChange } from '../container/retry.js'
import { readHeader } from '../container/source.js'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { computeEtag } from '../format/etag.js'
import { getFramesSize } from '../format/frames.js'
import {
  checkSupported,
  copyWithReadAndWrite,
  copyWithinStore,
  removeFromStore,
  supportsOption,
} from '../stores/capabilities.js'
import { checkConditions } from '../stores/contract.js'
import { createObjectExistsError, ignoreError, ignoreNotFound } from '../stores/errors.js'
import { Commit } from './commit.js'
import { writeContainer } from './put.js'

/** @import { Header } from '../format/header.js' */
/** @import { BatchObjects } from './batch-objects.js' */
/** @import { ObjectCall } from './object-call.js' */
/** @import { SealJob } from './put.js' */
/** @import { StoredFile } from './vault.js' */

/**
 * How a file waits for the commit.
 * - `staged`: It is written to a staged id, already sealed for its own id, and is published by a copy.
 * - `open`: Its write stays open, which saves the copy, but occupies a connection of the store.
 * - `open-replacement`: Like `open`, but it counts as a replacement even if its id is unused, which saves a read.
 * - `immediate`: It is published at once. It needs `overwrite: false`.
 * - `random`: It is published at once. No other caller knows its id, so its rollback needs no read and no condition.
 * @typedef {'staged' | 'open' | 'open-replacement' | 'immediate' | 'random'} WriteMode
 */

const CREATE_ONLY = Object.freeze({ overwrite: false })

/** @param {unknown} error */
function ignoreUnsupported(error) {
  if (!hasCode(error, 'UNSUPPORTED')) throw error
}

export class BatchFile {
  #call
  #job
  #mode
  #commit
  /** The store's precondition. For a new file, it may be stricter than the caller's. */
  #condition
  /** @type {{ id: string, header: Header } | undefined} */
  #staged
  /** @type {{ resume(): void, completion: Promise<unknown> } | undefined} */
  #openWrite
  /** @type {unknown} Why it is not known whether the id of an open write is unused. */
  #lookupError
  #isAttempted = false
  /** Whether the publication has failed with an error that shows that the store did not publish. */
  #isRefused = false
  /** The size from which the store cannot check that an id is unused, if it has such a size. */
  #sizeLimit = Infinity
  /** The file is new, but its write has no condition, and would replace a file that another call creates at the same time. */
  isUnconditionalCreation = false
  /** The store has confirmed the publication. */
  isPublished = false
  /** The file replaces nothing, and so can be rolled back. For a staged file, `check` sets it. */
  isNew
  /** @type {StoredFile} Set when the source has ended. */
  description = /** @type {any} */ (undefined)

  /**
   * @param {ObjectCall} call
   * @param {SealJob} job
   * @param {WriteMode} mode
   */
  constructor(call, job, mode) {
    this.#call = call
    this.#job = job
    this.#mode = mode
    this.#commit = new Commit(call, job.settings.keys)
    this.#condition = job.condition
    this.isNew = mode === 'random' || job.condition.overwrite === false
  }

  /**
   * Resolves when the whole source has been written.
   * @param {BatchObjects} stagedObjects
   * @param {Promise<void>} batchOutcome Its rejection cancels an open write.
   */
  async write(stagedObjects, batchOutcome) {
    if (this.#mode === 'open') await this.#classifyOpenWrite()
    if (this.#mode === 'staged') {
      const condition = this.#condition
      checkSupported(this.#call.vault.store, 'write', condition)
      if (condition.overwrite === false || condition.version !== undefined) await this.#checkCondition(condition)
      const id = stagedObjects.createId(this.#call.storedId)
      this.#staged = { id, header: (await this.#writeContainer(() => {}, id)).header }
    } else if (this.#mode === 'immediate' || this.#mode === 'random') {
      await this.#confirmPublication(this.#writeContainer(() => (this.#isAttempted = true)))
    } else {
      /** @type {PromiseWithResolvers<void>[]} */
      const [written, resumed] = [Promise.withResolvers(), Promise.withResolvers()]
      const completion = this.#writeContainer(() => {
        written.resolve()
        return Promise.race([resumed.promise, batchOutcome])
      })
      this.#openWrite = { resume: resumed.resolve, completion }
      await Promise.race([written.promise, completion])
    }
  }

  /**
   * @param {() => unknown} onSourceEnd Awaited after the caller's `beforePublish`.
   * @param {string} [stagedId]
   */
  #writeContainer(onSourceEnd, stagedId) {
    /** @param {StoredFile} description */
    const beforePublish = async (description) => {
      await this.#job.beforePublish?.(description)
      this.description = description
      await onSourceEnd()
    }
    const job = { ...this.#job, condition: this.#condition, beforePublish }
    return writeContainer(this.#call, job, this.#commit, stagedId)
  }

  /** A write's condition cannot be changed or retried once it has started, so the store's support is queried first. */
  async #classifyOpenWrite() {
    if (this.isNew || this.#condition.version !== undefined) return
    // Write-only credentials can still store a single file.
    this.isNew = await this.#checkCondition({}).catch((error) => ((this.#lookupError = error), false))
    if (!this.isNew) return
    const sizeLimit = await this.#fetchSizeLimit()
    if (sizeLimit === Infinity) this.#condition = CREATE_ONLY
    // The condition then depends on the file's size, which is known only after the write.
    else if (sizeLimit !== undefined) this.#mode = 'staged'
    else this.isUnconditionalCreation = true
  }

  /** @returns {Promise<number | undefined>} Undefined if the store does not guarantee its conditions for any size. */
  async #fetchSizeLimit() {
    const { vault, storedId } = this.#call
    if (!supportsOption(vault.store, 'write', 'overwrite')) return undefined
    const { getConditionalSizeLimit = async () => Infinity } = vault.store.write
    return (await getConditionalSizeLimit(storedId).catch(ignoreUnsupported)) ?? undefined
  }

  /**
   * @param {SealJob['condition']} condition
   * @returns {Promise<boolean>} Whether the id is unused.
   */
  async #checkCondition(condition) {
    const { id, source, signal } = this.#call
    const version = (await source.read({ length: 0, signal }).catch(ignoreNotFound))?.version
    checkConditions(id, version, condition)
    return version === undefined
  }

  /**
   * Checks the key and the condition of a staged file. An open write checks its own as it is published.
   * @param {{ isOnlyFile: boolean }} batch Whether the batch has no other deferred file.
   */
  async check({ isOnlyFile }) {
    if (this.#lookupError && !isOnlyFile) throw this.#lookupError
    // It is published after the other new files, so a conflict that is already visible must fail the batch now.
    if (this.isUnconditionalCreation && !isOnlyFile) await this.#checkCondition(CREATE_ONLY)
    if (!this.#staged) return
    this.isNew = await this.#checkCondition(this.#condition)
    await this.#commit.check(this.#staged.header, this.#condition)
    if (!this.isNew) return
    this.#sizeLimit = (await this.#fetchSizeLimit()) ?? Infinity
    this.isUnconditionalCreation = this.exceedsSizeLimit
    if (this.exceedsSizeLimit && this.#condition.overwrite === false) {
      const message = `The store cannot check that ${quote(this.#call.id)} is unused for ${this.#sizeLimit} bytes or more.`
      throw new ChunkcryptError('UNSUPPORTED', message)
    }
  }

  /** Whether the file is new, and too large for the store to check that its id is unused. Call `check` first. */
  get exceedsSizeLimit() {
    const header = this.#staged?.header
    return header !== undefined && header.bytes.length + getFramesSize(this.description.size, header) >= this.#sizeLimit
  }

  publish() {
    return this.#confirmPublication(this.#staged ? this.#copyStagedObject(this.#staged) : this.#resumeOpenWrite())
  }

  async #resumeOpenWrite() {
    if (this.isUnconditionalCreation) await this.#checkCondition(CREATE_ONLY)
    this.#isAttempted = true
    this.#openWrite?.resume()
    await this.#openWrite?.completion
  }

  /** @param {{ id: string, header: Header }} staged */
  async #copyStagedObject({ id, header }) {
    const { vault, storedId } = this.#call
    /** @param {SealJob['condition']} condition */
    const copy = async (condition) => {
      await this.#commit.check(header, condition)
      this.#isAttempted = true
      // Ceph 16 ignores the condition of a copy, but enforces that of a small write.
      const requiresWrite = condition.overwrite === false && this.#sizeLimit < Infinity
      return (requiresWrite ? copyWithReadAndWrite : copyWithinStore)(vault.store, id, storedId, condition)
    }
    if (!this.isNew || this.#condition.overwrite === false) return copy(this.#condition)
    if (!this.isUnconditionalCreation && (await copy(CREATE_ONLY).catch(ignoreUnsupported))) return
    this.isUnconditionalCreation = true
    await this.#checkCondition(CREATE_ONLY)
    await copy({})
  }

  /** @param {Promise<unknown>} publishing */
  async #confirmPublication(publishing) {
    await publishing.catch((error) => {
      this.#isRefused = hasCode(error, 'EXISTS', 'CHANGED', 'KEY_SERVICE_FAILED')
      throw error
    })
    this.isPublished = true
    await this.#commit.confirm()
  }

  /**
   * A publication can fail after the store has published, as when its response is lost.
   * @returns {Promise<{ version?: string } | undefined>} Undefined if the id does not hold this file. It has a `version`
   *   only if the object is certainly this file.
   */
  async #findPublishedObject() {
    if (!this.#isAttempted) return undefined
    const current = await readHeader(this.#call.source).catch((error) => {
      if (!this.#isRefused) ignoreNotFound(error)
    })
    if (!current) return undefined
    const { header, size, version } = current
    if (computeEtag(header) === this.description.etag) return { version }
    // A re-encryption or an update also changes the ETag, so only another size proves that the content is not the file's.
    const hasSameSize = size - header.bytes.length === getFramesSize(this.description.size, header)
    return hasSameSize && (this.isPublished || (this.isNew && !this.#isRefused)) ? {} : undefined
  }

  /** Rejects with EXISTS if another call has changed the published file. */
  async checkNotReplaced() {
    if ((await this.#findPublishedObject())?.version === undefined) throw createObjectExistsError(this.#call.id)
  }

  /** @returns {Promise<boolean>} False only with evidence that the id does not hold this file. */
  mayRemain() {
    return this.#findPublishedObject().then(Boolean, () => true)
  }

  /**
   * Removes a new file on the condition that the id still holds it. If the store cannot check that, the file stays.
   * @returns {Promise<boolean>} False if the id may still hold this file.
   */
  rollBack() {
    const { vault, storedId } = this.#call
    /** @param {{ version?: string }} [condition] */
    const remove = (condition) => removeFromStore(vault.store, storedId, condition).then(() => true)
    return retryOnChange(async () => {
      if (this.#mode === 'random') return !this.#isAttempted || remove()
      const published = await this.#findPublishedObject()
      if (published?.version === undefined) return !published
      // An unconditional creation may have replaced a concurrent write.
      return !this.isUnconditionalCreation && remove(published)
    }).catch(async () => !(await this.mayRemain()))
  }

  /** Waits for a cancelled open write to end, and zeroes the keys. */
  async release() {
    await this.#openWrite?.completion.catch(ignoreError)
    this.#commit.release()
    this.#job.settings.release()
  }
}
