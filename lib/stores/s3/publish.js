// Makes an object appear, with a PutObject or the completion of a multipart upload, and determines the outcome.
//
// - If a response is lost, the request may have succeeded, and its retry is then rejected because of that success. So
//   each write stores a random id in its object's metadata, and checks for that id before it reports a failure.
// - A completion without a response may still be running. On Ceph and SeaweedFS, an abort at that time deletes the data
//   of the published object, which stays readable until their next garbage collection. So that upload is left for a sweep.

import { ChunkcryptError, hasCode, getErrorMessage, quote } from '../../errors.js'
import { checkConditions } from '../contract.js'
import { ignoreError } from '../errors.js'
import { RequestFailure, isCompletionConflict } from '../network/failures.js'
import { createIgnoredRequestError } from './change-sender.js'
import { hasCondition } from './conditions.js'
import { getErrorResponse, hasErrorResponse, ignoreResponses } from './failures.js'
import { MultipartUpload } from './multipart.js'

/** @import { Attributes } from './attributes.js' */
/** @import { OperationOutput, Target } from './bucket.js' */
/** @import { ChangeSender } from './change-sender.js' */
/** @import { StoreWritten } from '../contract.js' */

/**
 * An object that is being written.
 * @typedef {object} Draft
 * @property {MultipartUpload} upload
 * @property {() => Promise<unknown>} checkCanComplete Fails if the server could not check the condition on the upload.
 * @property {(body?: Buffer) => Promise<StoreWritten>} publish Puts `body` as the whole object, or else joins the parts.
 */

/** The user metadata key by which a write identifies its own object. */
const WRITE_ID = 'chunkcrypt-write'

export class Publisher {
  #bucket
  #sender
  #support

  /** @param {ChangeSender} sender */
  constructor(sender) {
    this.#bucket = sender.bucket
    this.#sender = sender
    this.#support = sender.support
  }

  /**
   * Fails a conditional write before its bytes are sent, if it is already clear that it will fail.
   * @param {Target} target
   * @returns {Promise<OperationOutput<'HeadObject'> | undefined>} The object that the write is to replace.
   */
  async checkEarly(target) {
    if (!hasCondition(target)) return
    // Write-only credentials cannot send HEAD, but the server can still check that the key is unused.
    const old = await this.#bucket.findObject(target).catch((error) => {
      if (target.version !== undefined || !hasErrorResponse(error, 403)) throw error
      return void (this.#support.isHeadDenied = true)
    })
    checkConditions(target.name, old?.ETag, target)
    if (!this.#support.canPrecheck(target)) await this.#sender.getConditionHeaders('PutObject', target)
    return old
  }

  /**
   * Rejects with UNSUPPORTED unless a PutObject can have either condition.
   * @param {Target} target
   * @returns {Promise<boolean>} Whether a multipart upload can have `overwrite: false`.
   */
  async probeWriteConditions(target) {
    if (this.#sender.singleWriter) return true
    // A first request shows whether the server is Amazon's, whose conditions need no probe.
    if (!this.#bucket.hostname) await this.#bucket.findObject(target).catch(ignoreResponses(403))
    await this.#support.getConditionHeaders('PutObject', target)
    await this.#support.getConditionHeaders('PutObject', { ...target, version: '' })
    return this.#support.getConditionHeaders('CompleteMultipartUpload', target).then(
      () => true,
      (error) => (hasCode(error, 'UNSUPPORTED') ? false : Promise.reject(error)),
    )
  }

  /**
   * Creates one object. `fill` sends the bytes and calls `publish`. If it fails, the multipart upload is aborted.
   * @param {Target} target
   * @param {Attributes} baseAttributes
   * @param {(draft: Draft) => Promise<StoreWritten>} fill
   * @returns {Promise<StoreWritten>}
   */
  async create(target, baseAttributes, fill) {
    const { name, key: Key, signal } = target
    const writeId = crypto.randomUUID()
    const attributes = { ...baseAttributes, Metadata: { ...baseAttributes.Metadata, [WRITE_ID]: writeId } }
    const upload = new MultipartUpload(this.#bucket, target, attributes)
    let isIndeterminate = false
    const onIndeterminateResult = () => (isIndeterminate = true)

    const findOwnVersion = async () => {
      const metadata = await this.#bucket.findObject(target, { retrySignal: signal })
      return metadata?.Metadata?.[WRITE_ID] === writeId ? metadata.ETag : undefined
    }

    /** @type {Draft['publish']} */
    const publish = async (Body) => {
      if (Body) {
        const { ETag } = await this.#sender.send('PutObject', target, onIndeterminateResult, (condition, options) =>
          this.#bucket.call('PutObject', { ...attributes, Key, Body, ...condition }, options),
        )
        return { version: String(ETag) }
      }
      const { ETag } = await this.#sender.send(
        'CompleteMultipartUpload',
        target,
        onIndeterminateResult,
        upload.complete.bind(upload),
      )
      if (ETag?.startsWith('"')) return { version: ETag }
      // Ceph 16 returns an unquoted ETag for a completion, or none. With none, the object must have this write's id, or
      // else the server must have consumed the upload. Write-only credentials can check neither, and rely on the
      // response, which has named the key.
      const version = await findOwnVersion().catch(ETag ? ignoreError : ignoreResponses(403))
      if (!ETag) {
        if (!version && (await upload.isPending().catch(ignoreResponses(403))))
          throw createIgnoredRequestError('CompleteMultipartUpload', name)
        await upload.release()
      }
      // If the object cannot be read or has been replaced already, the write's id is a version that matches nothing.
      return { version: version ?? `"${writeId}"` }
    }
    const checkCanComplete = async () =>
      this.#support.canPrecheck(target) || this.#sender.getConditionHeaders('CompleteMultipartUpload', target)

    try {
      return await fill({ upload, checkCanComplete, publish })
    } catch (error) {
      if (isIndeterminate && upload.hasSentCompletion && !this.#bucket.isOnAmazon) {
        const version = await findOwnVersion().catch(ignoreError)
        const mayBeCompleting = error instanceof RequestFailure ? error.isTemporary : signal?.aborted
        if (version || mayBeCompleting) {
          await upload.release({ keepMarker: !version })
          if (version) return { version }
          const failure = createUnknownOutcomeError(name, error)
          this.#reportCleanupFailure(name, failure)
          throw failure
        }
      }
      const isCleanedUp = await upload.abort()
      let failure
      try {
        const version = isIndeterminate ? await findOwnVersion() : undefined
        if (version) return { version }
        const wasRetrying = error instanceof RequestFailure && error.isTemporary
        failure = wasRetrying && signal?.aborted ? signal.reason : this.#sender.translateConditionError(error, target)
      } catch {
        failure = createUnknownOutcomeError(name, error)
      }
      if (failure === error) failure = await this.#translateCompletionConflict(error, target)
      if (!isCleanedUp) this.#reportCleanupFailure(name, failure)
      throw failure
    }
  }

  /**
   * A conflict ends a multipart upload, and its parts cannot be sent again, because the source has been consumed.
   * @param {unknown} error
   * @param {Target} target
   * @returns {Promise<unknown>} EXISTS or CHANGED if a concurrent change has falsified the condition, or else `error`.
   */
  async #translateCompletionConflict(error, target) {
    const response = getErrorResponse(error)
    if (!response || !isCompletionConflict(response)) return error
    return this.#bucket
      .findObject(target)
      .then((current) => checkConditions(target.name, current?.ETag, target), ignoreError)
      .then(
        () => error,
        (conditionError) => conditionError,
      )
  }

  /**
   * Reports that an upload could not be aborted, in the message of `failure` if that is a STORE_FAILED. Any other error
   * must reach the caller unchanged, so `onCleanupFailure` is called instead.
   * @param {string} name
   * @param {unknown} failure What the write is about to fail with.
   */
  #reportCleanupFailure(name, failure) {
    const message =
      `The unfinished upload of ${quote(name)} could not be aborted, ` +
      'so its parts use storage until a lifecycle rule or a sweep removes them.'
    if (failure instanceof ChunkcryptError && hasCode(failure, 'STORE_FAILED')) failure.message += ` ${message}`
    else this.#bucket.networkPolicy.onCleanupFailure?.(message)
  }
}

/**
 * @param {string} name
 * @param {unknown} error
 */
function createUnknownOutcomeError(name, error) {
  const message = `${getErrorMessage(error)} It is not known whether ${quote(name)} was stored.`
  return new ChunkcryptError('STORE_FAILED', message, { cause: /** @type {Error} */ (error)?.cause })
}
