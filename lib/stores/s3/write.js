// Writes an object from a source in this process, or from another object in the bucket.

import { checkBoolean, checkInteger } from '../../arguments.js'
import { checkHeaderFits } from '../contract.js'
import { createSizeMismatchError } from '../errors.js'
import { verifyDownload } from '../verify-download.js'
import { fetchAttributes, restoreTags } from './attributes.js'
import { ChangeSender } from './change-sender.js'
import { hasErrorResponse } from './failures.js'
import { KeyLayout } from './key-layout.js'
import {
  DEFAULT_PART_SIZE,
  EQUAL_PARTS,
  MAX_PARTS,
  MAX_PART_SIZE,
  MIN_PART_SIZE,
  MiB,
  isPartCopyUnsupported,
  getPartSize,
} from './multipart.js'
import { SMALL_BYTES, sendFullParts } from './parts.js'
import { Publisher } from './publish.js'
import { fetchObjectMetadata, readObject } from './read.js'
import { removeObject } from './remove.js'

/** @import { Bucket, Target } from './bucket.js' */
/** @import { Attributes, ObjectMetadata } from './attributes.js' */
/** @import { MemoryBudget } from '../shared/budget.js' */
/** @import { StoreWritten } from '../contract.js' */

/** @typedef {Target & { size: number, header: Uint8Array }} CopySource An object to copy, with new first bytes. */

/** A size hint may be only a client's claim, so there is a limit to how large it can make the parts. */
const MAX_HINTED_PART_SIZE = 128 * MiB
const COPY_PART_SIZE = 256 * MiB
const NO_HEADER = new Uint8Array(0)

/** @type {(size: number, partCount: number) => number} The size of each of `partCount` equal parts, rounded up to a MiB. */
const getEqualPartSize = (size, partCount) => Math.ceil(size / partCount / MiB) * MiB

/** Everything that changes a bucket's objects. */
export class Writer {
  #bucket
  #sender
  #publisher
  #keyLayout
  #budget
  #concurrency
  #partSize
  #dropUnreadable
  #hasRejectedUnequalParts = false

  /**
   * @param {Bucket} bucket
   * @param {string} prefix The prefix under which the store may write.
   * @param {import('./store.js').S3Settings & { maxBytesInFlight: number, budget: MemoryBudget }} settings
   */
  constructor(bucket, prefix, settings) {
    const { maxBytesInFlight, budget, partSize, singleWriter = false } = settings
    if (partSize !== undefined) checkInteger('partSize', partSize, MIN_PART_SIZE, MAX_PART_SIZE)
    this.#bucket = bucket
    this.#sender = new ChangeSender(bucket, prefix, checkBoolean('singleWriter', singleWriter))
    this.#publisher = new Publisher(this.#sender)
    this.#keyLayout = new KeyLayout(bucket, prefix)
    this.#budget = budget
    // Half of the budget is for sending, and one upload may take half of that.
    this.#concurrency = Math.max(2, Math.floor(maxBytesInFlight / 4 / (partSize ?? DEFAULT_PART_SIZE)))
    this.#partSize = partSize
    this.#dropUnreadable = checkBoolean('dropUnreadableAttributes', settings.dropUnreadableAttributes ?? false)
  }

  /**
   * A write with `target.version` is an edit of that object, and so keeps its attributes and its lock.
   * @param {Target} target
   * @param {AsyncIterable<Uint8Array>} source
   * @param {{ size?: number, copyOf?: Target }} hints
   * @returns {Promise<StoreWritten>}
   */
  async write(target, source, { size, copyOf }) {
    await this.#keyLayout.checkKey(target)
    const old = await this.#publisher.checkEarly(target)
    const attributes = await this.#fetchAttributes(target, old, copyOf)
    const written = await this.#upload(target, source, size, attributes)
    await restoreTags(this.#bucket, { name: target.name, key: target.key, ...written }, attributes)
    return written
  }

  /**
   * @param {Target} target `target.version` is required.
   * @param {Uint8Array} header
   * @returns {Promise<StoreWritten>}
   */
  async replaceHeader(target, header) {
    const old = await fetchObjectMetadata(this.#bucket, target)
    const size = old.ContentLength
    checkHeaderFits(header, size)
    const attributes = await this.#fetchAttributes(target, old)
    const written = await this.#copyObject({ ...target, size, header }, target, attributes)
    await restoreTags(this.#bucket, { ...target, ...written }, attributes)
    return written
  }

  /**
   * @param {Target} source
   * @param {Target} target
   * @param {Uint8Array} [header] Replaces the copy's first bytes.
   * @returns {Promise<StoreWritten>}
   */
  async copy(source, target, header = NO_HEADER) {
    const metadata = await fetchObjectMetadata(this.#bucket, source)
    const original = { ...source, version: metadata.ETag, size: metadata.ContentLength, header }
    checkHeaderFits(header, original.size)
    await this.#keyLayout.checkKey(target)
    const old = await this.#publisher.checkEarly(target)
    const attributes = await this.#fetchAttributes(target, old, original, metadata)
    const written = await this.#copyObject(original, target, attributes)
    await restoreTags(this.#bucket, { name: target.name, key: target.key, ...written }, attributes)
    return written
  }

  /**
   * @param {Target} target
   * @param {ObjectMetadata | undefined} old The object at `target`. An edit keeps its attributes.
   * @param {Target} [original] The source of a copy, whose attributes take precedence.
   * @param {ObjectMetadata} [metadata] Of `original`.
   * @returns {Promise<Attributes>}
   */
  async #fetchAttributes(target, old, original, metadata) {
    const [bucket, dropUnreadable] = [this.#bucket, this.#dropUnreadable]
    const isEdit = old && target.version !== undefined
    const attributes = isEdit ? await fetchAttributes(bucket, target, old, { dropUnreadable }) : {}
    if (!original) return attributes
    metadata ??= await bucket.findObject(original)
    // Either the source has changed, and reading it will fail, or a wrapper maps ids, and the hint names another object.
    if (!metadata || metadata.ETag !== original.version) return attributes
    const copied = await fetchAttributes(bucket, original, metadata, { isCopy: true, dropUnreadable })
    return { ...attributes, ...copied }
  }

  /**
   * @param {Target} target
   * @returns {Promise<number>} The size from which a write cannot have `overwrite: false`.
   */
  async getConditionalSizeLimit(target) {
    return (await this.#publisher.probeWriteConditions(target)) ? Infinity : (this.#partSize ?? DEFAULT_PART_SIZE)
  }

  /** @param {Target} target */
  remove(target) {
    return removeObject(this.#sender, target)
  }

  /**
   * Writes `source` to `target`: with one PutObject if it does not fill a part, and otherwise as a multipart upload.
   * @param {Target} target
   * @param {AsyncIterable<Uint8Array>} source
   * @param {number | undefined} sizeHint
   * @param {Attributes} attributes
   * @returns {Promise<StoreWritten>}
   */
  #upload(target, source, sizeHint, attributes) {
    const { signal } = target
    const hintedPartSize = Math.min(MAX_HINTED_PART_SIZE, getEqualPartSize(sizeHint || 0, EQUAL_PARTS))
    const firstPartSize = Math.max(this.#partSize ?? DEFAULT_PART_SIZE, hintedPartSize)
    /** @param {number} index */
    const getSize = (index) => getPartSize(this.#partSize || this.#needsEqualParts ? 0 : index, firstPartSize)
    const { uploadCounts } = this.#bucket.networkPolicy
    /** @param {number} bytes */
    const onCollected = (bytes) => void (uploadCounts.collectedBytes += bytes)
    const limits = { budget: this.#budget, concurrency: this.#concurrency, signal }

    return this.#publisher.create(target, attributes, async ({ upload, checkCanComplete, publish }) => {
      /** @type {typeof upload.send} */
      const send = (...part) => checkCanComplete().then(() => upload.send(...part))
      const { lastPart, index } = await sendFullParts(source, { getSize, send, onCollected, ...limits })
      try {
        if (index === 0)
          return await this.#sendWithinBudget(lastPart.length, signal, async () => publish(await lastPart.take()))
        if (lastPart.length > 0)
          await this.#sendWithinBudget(lastPart.length, signal, async () => send(await lastPart.take(), index))
      } finally {
        await lastPart.free()
      }
      return publish()
    })
  }

  /**
   * Copies `original` to `target`. The server copies all but the part that contains a new header. If the
   * object has no more than that part, or the server cannot copy parts, its bytes pass through this process.
   *
   * CopyObject is not used, because it stops at 5 GiB and MinIO ignores its conditions.
   * @param {CopySource} original `original.version` is required.
   * @param {Target} target
   * @param {Attributes} attributes
   * @returns {Promise<StoreWritten>}
   */
  async #copyObject(original, target, attributes) {
    const { size, header } = original
    const needsEqualParts = this.#needsEqualParts
    const smallestFirstPart = header.length > 0 ? Math.max(MIN_PART_SIZE, header.length) : 0
    const copyPartSize = Math.max(
      (needsEqualParts && smallestFirstPart) || COPY_PART_SIZE,
      getEqualPartSize(size, MAX_PARTS - 1),
    )
    // The first part holds the new header, so it is sent from here. Without a new header, its size is 0.
    const firstPartSize = needsEqualParts && header.length > 0 ? copyPartSize : smallestFirstPart
    const copyClientSide = () => this.#upload(target, this.#readWithNewHeader(original, size), size, attributes)
    // Ceph 16 decodes the key of a copy's source twice. If the key holds "%" or "?", it copies another object, or crashes.
    const isSafeCopySource = this.#bucket.isOnAmazon || !/[%?]/.test(original.key)
    if (size <= firstPartSize || !isSafeCopySource) return copyClientSide()
    // The ranges of the parts end at `size`, which came from a HEAD, so a GET must confirm it.
    if (firstPartSize === 0 && size > copyPartSize) {
      const download = await readObject(this.#bucket, original, { offset: 0, length: 1 })
      await Array.fromAsync(download.body)
      if (download.size !== size) throw createSizeMismatchError(size, download.size)
    }

    const readFirstPart = async () => {
      const buffers = []
      for await (const buffer of this.#readWithNewHeader(original, firstPartSize)) buffers.push(buffer)
      return Buffer.concat(buffers)
    }
    try {
      return await this.#publisher.create(target, attributes, async ({ upload, checkCanComplete, publish }) => {
        await checkCanComplete()
        await upload.copy(original, {
          start: firstPartSize,
          firstIndex: firstPartSize > 0 ? 1 : 0,
          partSize: copyPartSize,
        })
        if (firstPartSize > 0)
          await this.#sendWithinBudget(firstPartSize, target.signal, async () => upload.send(await readFirstPart(), 0))
        return publish()
      })
    } catch (error) {
      if (isPartCopyUnsupported(error)) return copyClientSide()
      if (needsEqualParts || !hasErrorResponse(error, 'InvalidPart')) throw error
      // The server may be R2 under another host name, so the copy starts again with parts of one size.
      this.#hasRejectedUnequalParts = true
      return this.#copyObject(original, target, attributes)
    }
  }

  /**
   * @param {CopySource} original
   * @param {number} length
   * @returns {AsyncGenerator<Uint8Array>} The first `length` bytes, with the new header replacing the old.
   */
  async *#readWithNewHeader(original, length) {
    const { header } = original
    yield header
    /** @param {{ offset: number, length: number }} range */
    const read = (range) => readObject(this.#bucket, original, range)
    // The old header is read too, because a checksum covers the whole object.
    const { size, body, findChecksum } = await read({ offset: 0, length })
    let position = 0
    for await (const buffer of verifyDownload({ body, ...(length === size && { findChecksum }) }, read)) {
      // The copy would be truncated if `original.size` were too small. A throw inside the loop releases `body`.
      if (size !== original.size) throw createSizeMismatchError(original.size, size)
      yield position < header.length ? buffer.subarray(header.length - position) : buffer
      position += buffer.length
    }
  }

  get #needsEqualParts() {
    return this.#hasRejectedUnequalParts || this.#bucket.service?.requiresEqualParts
  }

  /**
   * @template T
   * @param {number} bytes
   * @param {AbortSignal | undefined} signal
   * @param {() => Promise<T>} request Runs once `bytes` are reserved in the budget.
   * @returns {Promise<T>}
   */
  async #sendWithinBudget(bytes, signal, request) {
    if (bytes <= SMALL_BYTES) return request()
    return this.#budget.sending.withReservation(bytes, request, signal)
  }
}
