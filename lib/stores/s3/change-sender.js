// The one request that changes an object: a PutObject, the completion of a multipart upload, or a DeleteObject.
//
// - The server enforces the request's condition if it can. Otherwise the call is UNSUPPORTED, unless the store is the
//   single writer. That relies on a precheck: a HEAD just before the request, with which this process checks the condition
//   itself. The precheck is repeated before every retry.
// - The signal does not cancel this request, so a write that reports an abort has published nothing.

import { ChunkcryptError, quote } from '../../errors.js'
import { checkConditions } from '../contract.js'
import { createObjectExistsError, createObjectChangedError } from '../errors.js'
import { ConditionSupport, hasCondition } from './conditions.js'
import { hasErrorResponse, isStale } from './failures.js'
import { isPartCopyUnsupported } from './multipart.js'

/** @import { Bucket, CallOptions, Target } from './bucket.js' */
/** @import { ConditionHeaders, ConditionalOperation } from './probe.js' */

export class ChangeSender {
  /** @type {Map<string, Promise<unknown>>} For each key that is being changed, the last change in its queue. */
  #queues = new Map()
  /** Whether the server has refused If-None-Match as an unknown header. */
  #refusesIfAbsent = false

  /**
   * @param {Bucket} bucket
   * @param {string} prefix The prefix under which the store may write.
   * @param {boolean} singleWriter
   */
  constructor(bucket, prefix, singleWriter) {
    this.bucket = bucket
    this.prefix = prefix
    this.singleWriter = singleWriter
    this.support = new ConditionSupport(bucket, prefix, singleWriter)
  }

  /**
   * Sends the request that changes an object, with the target's condition in the form that this server checks.
   * @template Output
   * @param {ConditionalOperation} operation
   * @param {Target} target
   * @param {() => void} onIndeterminateResult
   * @param {(condition: ConditionHeaders, options: CallOptions) => Promise<Output>} sendRequest
   * @returns {Promise<Output>}
   */
  async send(operation, target, onIndeterminateResult, sendRequest) {
    const { name, key, version, signal } = target
    const condition = await this.getConditionHeaders(operation, target)
    // MinIO accepts If-Match when the object is missing, so a version is prechecked even if the server enforces it.
    const needsPrecheck = !condition || version !== undefined
    const precheckCondition = async () =>
      needsPrecheck && checkConditions(name, (await this.bucket.findObject(target))?.ETag, target)

    return this.#runSerialized(key, async () => {
      await precheckCondition()
      signal?.throwIfAborted()
      const options = { retrySignal: signal, beforeRetry: precheckCondition, onIndeterminateResult }
      if (condition || version !== undefined || this.bucket.service || this.#refusesIfAbsent)
        return sendRequest(condition ?? {}, options)
      // The precheck has made a probe unnecessary. The condition is still sent, because the server may enforce it.
      return sendRequest({ IfNoneMatch: '*' }, options).catch(async (error) => {
        if (!hasErrorResponse(error, 400, 412, 501)) throw error
        await precheckCondition()
        const output = await sendRequest({}, options)
        this.#refusesIfAbsent = !isStale(error)
        return output
      })
    })
  }

  /**
   * @param {ConditionalOperation} operation
   * @param {Target} target
   * @returns {Promise<ConditionHeaders | undefined>} Undefined if the single writer must rely on its precheck.
   */
  async getConditionHeaders(operation, target) {
    return hasCondition(target) ? this.support.getConditionHeaders(operation, target) : {}
  }

  /**
   * A single writer relies on its precheck, so its changes to one key are serialized.
   * @template T
   * @param {string} key
   * @param {() => Promise<T>} change
   * @returns {Promise<T>}
   */
  async #runSerialized(key, change) {
    if (!this.singleWriter) return change()
    const queuedChange = (this.#queues.get(key) ?? Promise.resolve()).then(change, change)
    this.#queues.set(key, queuedChange)
    return queuedChange.finally(() => this.#queues.get(key) === queuedChange && this.#queues.delete(key))
  }

  /**
   * @param {unknown} error
   * @param {Target} target
   * @returns {unknown} The store contract's error if the server rejected the target's condition, or else `error`.
   */
  translateConditionError(error, target) {
    if (target.version !== undefined && isStale(error)) return createObjectChangedError(target.name)
    if (target.overwrite === false && hasErrorResponse(error, 412)) return createObjectExistsError(target.name)
    return hasCondition(target) && hasErrorResponse(error, 501) && !isPartCopyUnsupported(error)
      ? this.support.createUnsupportedError(target)
      : error
  }
}

/** @type {(operation: string, name: string) => ChunkcryptError} */
export const createIgnoredRequestError = (operation, name) =>
  new ChunkcryptError(
    'STORE_FAILED',
    `S3 answered ${operation} for ${quote(name)} with 200, but did not apply it. Check the endpoint and the server's log.`,
  )
