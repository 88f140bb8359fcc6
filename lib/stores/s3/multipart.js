// S3 takes a large object as a multipart upload: one request starts it, numbered parts follow in any order, and a last
// request joins them. Only that last request makes the object appear.
//
// The work is shared among these files:
//
// - write.js chooses the size of the parts. It sends a source that fits in one part with a single PutObject instead.
// - parts.js splits a source into parts, within the memory budget that all the uploads of a store share.
// - This file sends the parts, or has the server copy them from another object.
// - change-sender.js applies the conditions to the completion, and publish.js determines its outcome if the response is lost.
// - heartbeat.js marks an upload as this program's and as alive, and sweep.js aborts the marked uploads that are dead.
//
// Servers differ most in their multipart support, so an upload relies on as few features as possible.
//
// Invariants:
// - Parts are numbered from 1 with no gap, and the completion lists every part that was sent.
// - A part number is only ever sent with the same bytes. So a part can be retried after a failure, and an earlier attempt
//   that arrives late has no effect. Those bytes are already encrypted, so nothing is encrypted twice.
// - Every part but the last has at least 5 MiB.
// - The parts are joined only after the source has ended without an error, and the server has acknowledged every part.
// - An upload that fails is aborted before its write settles, and only once none of its requests is running. If the abort
//   fails too, publish.js reports the parts that are left.

import { freeBuffer } from '../../crypto/node/memory.js'
import { ChunkcryptError, quote } from '../../errors.js'
import { ignoreError, createUploadSweptError } from '../errors.js'
import { RequestFailure } from '../network/failures.js'
import { formatRangeHeader } from '../shared/body.js'
import { getErrorResponse, hasErrorResponse, ignoreResponses } from './failures.js'
import { UploadHeartbeat } from './heartbeat.js'

/** @import { Bucket, CallOptions, Target } from './bucket.js' */

/** @typedef {{ Key: string, UploadId: string | undefined }} UploadIdentifier */

export const MiB = 2 ** 20
export const MIN_PART_SIZE = 5 * MiB
export const MAX_PART_SIZE = 4096 * MiB
export const DEFAULT_PART_SIZE = 8 * MiB
export const MAX_PARTS = 10_000
/** Parts start to grow only after this many, because some servers reject an upload whose parts differ in size. */
export const EQUAL_PARTS = 4000
const PARTS_PER_DOUBLING = 600
const COPY_CONCURRENCY = 4
/** The server sends nothing while it copies or joins gigabytes, so those requests multiply `timeout` by this factor. */
const SERVER_SIDE_TIMEOUT_FACTOR = 20

/**
 * Parts grow, so that a stream of unknown length can pass 5 TiB.
 * @param {number} index From 0.
 * @param {number} [firstPartSize] The size of the first part.
 * @returns {number}
 */
export const getPartSize = (index, firstPartSize = DEFAULT_PART_SIZE) =>
  Math.min(MAX_PART_SIZE, firstPartSize * 2 ** Math.max(0, Math.ceil((index + 1 - EQUAL_PARTS) / PARTS_PER_DOUBLING)))

/**
 * @param {unknown} error From `MultipartUpload.copy`.
 * @returns {boolean} Whether the server cannot copy parts.
 */
export const isPartCopyUnsupported = (error) =>
  getErrorResponse(error)?.operation === 'UploadPartCopy' && hasErrorResponse(error, 400, 405, 501)

/** One multipart upload. It is created on the server lazily, when its first part is sent. */
export class MultipartUpload {
  #bucket
  #target
  #attributes
  /** @type {Promise<UploadIdentifier> | undefined} */
  #startPromise
  #heartbeat
  /** @type {{ PartNumber: number, ETag: string | undefined }[]} */
  #parts = []
  hasSentCompletion = false

  /**
   * @param {Bucket} bucket
   * @param {Target} target
   * @param {object} attributes The headers and metadata of the new object.
   */
  constructor(bucket, target, attributes) {
    this.#bucket = bucket
    this.#target = target
    this.#attributes = attributes
    this.#heartbeat = new UploadHeartbeat(bucket, target.signal)
  }

  /**
   * Sends one part.
   * @param {Buffer} body The caller must not use it afterwards, as its memory is freed.
   * @param {number} index From 0.
   * @param {AbortSignal} [failureSignal] Aborts when the upload has failed, which stops outage retries.
   */
  async send(body, index, failureSignal) {
    if (index >= MAX_PARTS) {
      const advice = `Increase the store's "partSize", or split the file.`
      throw new ChunkcryptError('TOO_LARGE', `${quote(this.#target.name)} has more parts than S3 allows. ${advice}`)
    }
    const input = { ...(await this.#start()), PartNumber: index + 1, Body: body }
    let wasRetried = false
    const options = { signal: this.#target.signal, retrySignal: failureSignal, beforeRetry: () => (wasRetried = true) }
    const { ETag, $metadata } = await this.#bucket.call('UploadPart', input, options).catch(this.#rethrowTranslated)
    this.#recordPart(index, ETag)
    // After a retry, the socket of the first attempt may still be reading `body`.
    if (!wasRetried && $metadata?.attempts === 1) freeBuffer(body)
  }

  /**
   * Copies parts of `source` server-side, from `start` to the object's end.
   * @param {Target & { size: number }} source `source.version` is required.
   * @param {{ start: number, firstIndex: number, partSize: number }} plan
   */
  async copy(source, { start, firstIndex, partSize }) {
    const { key, version, size } = source
    const CopySource = `${this.#bucket.name}/${key}`.split('/').map(encodeURIComponent).join('/')
    const upload = { ...(await this.#start()), CopySource }
    const options = { signal: this.#target.signal, timeout: SERVER_SIDE_TIMEOUT_FACTOR * this.#bucket.timeout }
    let nextIndex = firstIndex
    let CopySourceIfMatch = version

    /**
     * @param {number} from
     * @param {number} to
     * @param {number} index
     * @returns {Promise<void>}
     */
    const copyPart = async (from, to, index) => {
      // S3 refuses a range of an object that is smaller than a part.
      const CopySourceRange = to - from === size ? undefined : formatRangeHeader(from, to)
      const input = { ...upload, CopySourceRange, CopySourceIfMatch, PartNumber: index + 1 }
      let output
      try {
        output = await this.#bucket.call('UploadPartCopy', input, options)
      } catch (error) {
        if (!input.CopySourceIfMatch || !hasErrorResponse(error, 412, 501)) return this.#rethrowTranslated(error)
        // SeaweedFS rejects the condition for some objects even though the version matches. If a HEAD confirms the
        // version, the copy continues without the condition, and relies on the HEAD that follows the last part.
        await this.#bucket.headObject(source)
        CopySourceIfMatch = undefined
        return copyPart(from, to, index)
      }
      if (!output.CopyPartResult?.ETag) {
        // A server that does not support this operation may treat the request as an empty UploadPart.
        const response = { status: 501, operation: 'UploadPartCopy' }
        throw new RequestFailure('S3 did not copy the part: the UploadPartCopy response has no ETag.', { response })
      }
      this.#recordPart(index, output.CopyPartResult.ETag)
    }
    const copyParts = async () => {
      try {
        while (start < size) await copyPart(start, (start = Math.min(size, start + partSize)), nextIndex++)
      } finally {
        // After a failure, the other loops find nothing left to copy.
        start = size
      }
    }
    const outcomes = await Promise.allSettled(Array.from({ length: COPY_CONCURRENCY }, copyParts))
    // Not every server checks the source's version on each part.
    await this.#bucket.headObject(source)
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason
  }

  /**
   * Joins the parts. Unless the result has an ETag, the caller must still call `abort` or `release`.
   * @param {{ IfMatch?: string, IfNoneMatch?: string }} conditions
   * @param {CallOptions} [options]
   */
  async complete(conditions, options) {
    const input = { ...(await this.#start()), MultipartUpload: { Parts: this.#parts }, ...conditions }
    this.hasSentCompletion = true
    const timeout = SERVER_SIDE_TIMEOUT_FACTOR * this.#bucket.timeout
    const output = await this.#bucket
      .call('CompleteMultipartUpload', input, { ...options, timeout })
      .catch(this.#rethrowTranslated)
    if (output.ETag) await this.release()
    return output
  }

  /**
   * Ends the heartbeat without aborting the upload.
   * @param {{ keepMarker?: boolean }} [options] Set `keepMarker` unless the upload is known to be complete.
   */
  async release(options) {
    this.#startPromise = undefined
    await this.#heartbeat.stop(options)
  }

  /** @returns {Promise<boolean>} Whether the server still has the upload, which a completion removes. */
  async isPending() {
    return Boolean(await this.#bucket.call('ListParts', await this.#start()).catch(ignoreResponses(404)))
  }

  /** @returns {Promise<boolean>} False if the server may still hold parts, which are then left for a sweep. */
  async abort() {
    const upload = await this.#startPromise?.catch(ignoreError)
    if (!upload) return true
    const aborting = this.#bucket.call('AbortMultipartUpload', upload, { retrySignal: this.#target.signal })
    const [outcome] = await Promise.allSettled([aborting.catch(ignoreResponses(404))])
    const isAborted = outcome.status === 'fulfilled'
    await this.#heartbeat.stop({ keepMarker: !isAborted })
    return isAborted
  }

  /**
   * Starts the upload on the server, once. The signal does not cancel this request, because an upload whose id never
   * arrived could not be aborted.
   */
  #start() {
    const { key: Key, signal } = this.#target
    return (this.#startPromise ??= this.#bucket
      .call('CreateMultipartUpload', { ...this.#attributes, Key }, { retrySignal: signal })
      .then(async ({ UploadId }) => {
        await this.#heartbeat.start({ Key, UploadId }, this.#attributes).catch(ignoreError)
        return { Key, UploadId }
      }))
  }

  /**
   * @param {number} index
   * @param {string | undefined} ETag
   */
  #recordPart(index, ETag) {
    this.#parts[index] = { PartNumber: index + 1, ETag }
    this.#heartbeat.skipNextHeartbeat()
  }

  /**
   * Translates NoSuchUpload, which means that a sweep has aborted the upload.
   * @param {unknown} error
   */
  #rethrowTranslated = (error) =>
    Promise.reject(hasErrorResponse(error, 'NoSuchUpload') ? createUploadSweptError(this.#target.name) : error)
}
