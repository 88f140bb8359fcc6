// One request's view of an upload: its record, and the log of its segments. staging.js describes the design.

import { mapBounded } from '../../bulk.js'
import { startOnDemand } from '../../container/stream-readers.js'
import { hasCode } from '../../errors.js'
import { secretKey } from '../../keys/random-keys.js'
import { ignoreNotFound } from '../../stores/errors.js'
import { DamagedLogError, createOffsetConflictError, UNREADABLE_CODES } from './errors.js'

/** @import { RecordStore, StoredRecord, UploadRecord } from './records.js' */

/**
 * The state of an upload that changes after its creation. Each log entry repeats it in its metadata.
 * @typedef {object} Progress
 * @property {number} [size] The total file size, once it is known.
 * @property {boolean} [deferred] Whether the length is still reported to clients as deferred.
 * @property {string[]} [etags] The ETag of each container that was assembled, and so may have been published.
 */

const REMOVAL_CONCURRENCY = 8

/** @type {(error: unknown) => never} */
function throwLogError(error) {
  throw hasCode(error, ...UNREADABLE_CODES) ? new DamagedLogError(error) : error
}

/** A StagedUpload holds the key of the log, so close it when the request is done. */
export class StagedUpload {
  #records
  #stagingVault
  #id
  #key
  #etag
  entryCount = 0
  /** The total number of bytes in the log's entries. */
  offset = 0
  /** @type {Progress} */
  progress
  /** Whether the app's `beforePublish` hook rejected the file, or threw, in this request. */
  hasFailedCheck = false

  /**
   * @param {RecordStore} records
   * @param {string} id The record's id.
   * @param {StoredRecord} stored Its secret is zeroed here.
   */
  constructor(records, id, { record, secret, etag }) {
    this.#records = records
    this.#stagingVault = records.stagingVault
    this.#etag = etag
    this.#id = id
    this.#key = secretKey(secret)
    secret.fill(0)
    this.record = record
    this.progress = { size: record.size, deferred: record.size === undefined }
  }

  get #logPrefix() {
    return `${this.#id}.${this.record.nonce}.`
  }

  /** @param {number} index */
  #openEntry(index) {
    return this.#stagingVault.open(this.#logPrefix + index, { key: this.#key }).catch(throwLogError)
  }

  /**
   * Counts the log's entries by exponential search. The cost of a listing would grow with every entry, and in the file
   * store with every other upload too.
   * @param {number} knownCount A lower bound on the entry count.
   */
  async #countEntries(knownCount) {
    /** @param {number} count */
    const hasEntries = (count) =>
      this.#stagingVault
        .inspect(this.#logPrefix + (count - 1))
        .catch(ignoreNotFound)
        .catch(throwLogError)
    let step = 1
    for (; await hasEntries(knownCount + step); step *= 2) knownCount += step
    for (step /= 2; step >= 1; step /= 2) if (await hasEntries(knownCount + step)) knownCount += step
    return knownCount
  }

  /**
   * Loads `entryCount`, `offset` and `progress` from the last log entry.
   * @param {number} knownCount A lower bound on the entry count.
   */
  async loadProgress(knownCount) {
    const entryCount = await this.#countEntries(knownCount)
    if (entryCount === 0) return
    const lastEntry = await this.#openEntry(entryCount - 1)
    await lastEntry.close()
    const { start, ...progress } = /** @type {Progress & { start: number }} */ (lastEntry.metadata.user)
    Object.assign(this, { entryCount, offset: start + lastEntry.size, progress })
  }

  /** @returns {Promise<'open' | 'finished' | 'removed'>} The record's current state. */
  async readState() {
    // If the record's ETag is unchanged, its state is known without decrypting it.
    const isUnchanged = (await this.#records.readEtag(this.#id)) === this.#etag
    const current = isUnchanged ? this : await this.#records.peek(this.#id)
    if (current?.record.nonce !== this.record.nonce) return 'removed'
    return current.record.finished ? 'finished' : 'open'
  }

  /**
   * Appends a log entry. Rejects with CHANGED if another request has added that entry or has closed the upload.
   *
   * Two calls may overlap, so that one segment is received while the previous one is stored. The later call may begin
   * once the earlier segment has ended, and its own segment must not end before the earlier call has resolved.
   * @param {AsyncIterable<Uint8Array> | Uint8Array[]} segment
   * @param {Progress} [changes]
   */
  async append(segment, changes) {
    const upload = this
    async function* countBytes() {
      for await (const buffer of segment) {
        upload.offset += buffer.length
        yield buffer
      }
    }
    this.progress = { ...this.progress, ...changes }
    const metadata = { user: { ...this.progress, start: this.offset } }
    await this.#stagingVault
      .put(this.#logPrefix + this.entryCount++, startOnDemand(countBytes()), {
        key: this.#key,
        overwrite: false,
        metadata,
      })
      .catch((error) => Promise.reject(hasCode(error, 'EXISTS') ? createOffsetConflictError() : error))
    if ((await this.readState()) !== 'open') throw createOffsetConflictError()
  }

  /**
   * Yields all staged bytes, in order. Each entry is opened while the previous one is being read.
   * @returns {AsyncIterable<Uint8Array>}
   */
  readContent() {
    return startOnDemand(this.#readEntries())
  }

  async *#readEntries() {
    const { entryCount } = this
    /** @param {number} index */
    const prefetchEntry = (index) => {
      const opening = index < entryCount ? this.#openEntry(index) : undefined
      opening?.catch(() => {})
      return opening
    }
    let next = prefetchEntry(0)
    try {
      for (let index = 1, offset = 0; next; index++) {
        const segment = await next
        next = prefetchEntry(index)
        try {
          if (segment.metadata.user?.start !== offset) throw new DamagedLogError()
          offset += segment.size
          yield* segment.pieces()
        } finally {
          await segment.close()
        }
      }
    } catch (error) {
      throwLogError(error)
    } finally {
      await next?.then((segment) => segment.close()).catch(() => {})
    }
  }

  /** @returns {Promise<number>} The last staged byte. At least one byte must be staged. */
  async readLastByte() {
    for (let index = this.entryCount - 1; ; index--) {
      const segment = await this.#openEntry(index)
      const reading = segment.read({ start: Math.max(0, segment.size - 1) })
      const bytes = await reading.catch(throwLogError).finally(() => segment.close())
      if (bytes.length > 0) return bytes[0]
    }
  }

  /**
   * Records that the file is published, and drops the fields that were needed only until then, including the log's key.
   * Exactly one request succeeds; any other rejects with CHANGED.
   * @param {string} receipt
   */
  async markFinished(receipt) {
    const { nonce, created, file } = this.record
    /** @type {UploadRecord} */
    const record = { nonce, created, size: this.offset, file: { id: file.id }, finished: true, receipt }
    try {
      await this.#records.replace(this.#id, record, this.#etag)
    } catch (error) {
      if (hasCode(error, 'CHANGED')) throw createOffsetConflictError()
      // The write may have been applied. A retry would then find the upload finished, and call none of the app's hooks.
      const current = await this.#records.peek(this.#id).catch(() => undefined)
      if (current?.record.receipt !== receipt) throw error
    }
    this.record = record
  }

  /**
   * Call this only when the upload is no longer open. It removes the last entries first, so that a crash leaves a
   * shorter log.
   */
  async removeLog() {
    const count = await this.#countEntries(this.entryCount)
    const ids = Array.from({ length: count }, (_, index) => this.#logPrefix + index).reverse()
    const removals = mapBounded(ids, (id) => this.#stagingVault.remove(id), { concurrency: REMOVAL_CONCURRENCY })
    while (!(await removals.next()).done);
  }

  /** Removes the record and the log. A published file is kept. */
  async remove() {
    await this.#records.remove(this.#id, () => this.removeLog())
  }

  close() {
    this.#key.destroy()
  }
}
