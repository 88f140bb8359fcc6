// The retry and rate-limit policy for the requests of one store.
//
// A request with a retryable failure (see failures.js) always gets `MIN_ATTEMPTS` attempts. With `retryFor`, it is then
// retried with exponential backoff and jitter until the outage has lasted that long. The outage is tracked per policy,
// not per request, so once `retryFor` has expired, the clean-up and later objects do not each wait for it again.
// An outage includes the idle time before a timeout, and a request without a response ends with it: see shared/timeout.js.

import ms from 'ms'
import { sleep } from '../../abort.js'
import { checkDuration } from '../../durations.js'
import { RetryHandler } from '../../retry.js'
import { DEFAULT_TIMEOUT } from '../shared/timeout.js'
import { RequestFailure } from './failures.js'

/** The attempts that every request gets, including the AWS SDK's own retries. */
const MIN_ATTEMPTS = 3
const INITIAL_BACKOFF_MS = 100
const MAX_BACKOFF_MS = 5000
/** If no request has been failing for this long, the next failure begins a new outage. */
const OUTAGE_RESET_MS = 2 * MAX_BACKOFF_MS
/** However little of `retryFor` remains, a request waits this long for a response. */
const MIN_RESPONSE_WAIT_MS = 3000
/** For this long after `retryFor` has expired, requests get only `MIN_RESPONSE_WAIT_MS`. */
const EXPIRED_OUTAGE_MS = 60_000
/** Under a rate limit, a request's body is sent in slices that each take about this long. */
const SLICE_SECONDS = 0.05
/** The burst allowance after a delayed transfer, because timers usually fire late. */
const BURST_ALLOWANCE_MS = 50

/**
 * Running totals, whose difference is the bytes that uploads hold and have not sent.
 * @typedef {{ collectedBytes: number, sentBytes: number }} UploadCounts
 */

/**
 * @typedef {object} NetworkPolicyOptions
 * @property {number} [defaultTimeout] For a store that has no `timeout` of its own.
 * @property {UploadCounts} [uploadCounts] Updated by every upload.
 * @property {number | string} [retryFor] Milliseconds, or text such as "2m".
 * @property {boolean} [requireFirstResponse] Apply `retryFor` only once the server has responded: its address may be wrong.
 * @property {number} [bytesPerSecond] The rate limit, for all requests together.
 * @property {(wait: { error: Error, msLeft: number } | undefined) => void} [onWait] Called before each backoff delay in
 *   an outage, and with undefined when retrying ends.
 * @property {(message: string) => void} [onCleanupFailure] Called when a clean-up has failed, and the operation's own error
 *   cannot report it.
 */

/**
 * @typedef {object} RetryOptions
 * @property {AbortSignal} [signal] Aborts a backoff delay immediately, with the signal's reason.
 * @property {AbortSignal} [retrySignal] For a request that must not be cancelled, such as a clean-up. Once this signal has
 *   aborted, the request gets only `MIN_ATTEMPTS` attempts, and then fails with its own error. If both signals are
 *   set, `retrySignal` must abort whenever `signal` does.
 */

export class NetworkPolicy {
  #retryFor
  #canRetryOutage
  #bytesPerSecond
  #onWait
  /** @type {{ beganAt: number, lastFailureAt: number } | undefined} */
  #outage
  /** The time at which, under the rate limit, all the bytes admitted so far have been transferred. */
  #nextSendTime = 0
  /** No request is sent before this time, which a Retry-After header has set. */
  #resumeTime = 0

  /** @param {NetworkPolicyOptions} [options] */
  constructor({
    retryFor = 0,
    requireFirstResponse = false,
    bytesPerSecond,
    onWait,
    onCleanupFailure,
    ...options
  } = {}) {
    this.defaultTimeout = options.defaultTimeout ?? DEFAULT_TIMEOUT
    this.uploadCounts = options.uploadCounts ?? { collectedBytes: 0, sentBytes: 0 }
    this.hasRateLimit = bytesPerSecond !== undefined
    this.#retryFor = checkDuration('retryFor', retryFor)
    this.#canRetryOutage = !requireFirstResponse
    this.#bytesPerSecond = bytesPerSecond
    this.#onWait = onWait
    this.onCleanupFailure = onCleanupFailure
    /** The maximum size of one slice of a request body. Infinity without a rate limit. */
    this.sliceBytes = Math.ceil((bytesPerSecond ?? Infinity) * SLICE_SECONDS)
  }

  /**
   * Calls `send` until it succeeds, fails with a non-retryable error, or exhausts its retries.
   * @template T
   * @param {(isRetry: boolean) => Promise<T>} send
   * @param {RetryOptions} [options]
   * @returns {Promise<T>}
   */
  async retry(send, options) {
    try {
      const result = await this.#createRetryHandler(options).run((isRetry) =>
        this.#resumeTime > performance.now()
          ? this.#waitForResumeTime(options).then(() => send(isRetry))
          : send(isRetry),
      )
      this.#endOutage()
      return result
    } catch (error) {
      return this.#rethrow(error)
    }
  }

  /**
   * @param {RetryOptions} [options]
   * @returns {(error: unknown) => Promise<void>} To be called after each failure of one request. It resolves when the
   *   next attempt is due, or rejects with `error` if there is none.
   */
  createBackOff(options) {
    const retryHandler = this.#createRetryHandler(options)
    return (error) => retryHandler.waitBeforeRetry(error).catch((finalError) => this.#rethrow(finalError))
  }

  /**
   * @param {number} unresponsiveSince When the server last responded, or else when a pending request began.
   * @returns {number} The time at which that request must fail if the server still has not responded. It may be Infinity.
   */
  getOutageDeadline(unresponsiveSince) {
    if (!this.#canRetryOutage || this.#retryFor === 0) return Infinity
    const { beganAt = -Infinity, lastFailureAt = -Infinity } = this.#outage ?? {}
    const isInOutage =
      unresponsiveSince < lastFailureAt + OUTAGE_RESET_MS &&
      unresponsiveSince < beganAt + this.#retryFor + EXPIRED_OUTAGE_MS
    return Math.max(
      unresponsiveSince + MIN_RESPONSE_WAIT_MS,
      (isInOutage ? beganAt : unresponsiveSince) + this.#retryFor,
    )
  }

  /** @param {RetryOptions} [options] */
  async #waitForResumeTime({ signal, retrySignal = signal } = {}) {
    while (this.#resumeTime > performance.now() && !retrySignal?.aborted) {
      await sleep(this.#resumeTime - performance.now(), retrySignal).catch(() => signal?.throwIfAborted())
    }
  }

  /** @param {RetryOptions} [options] */
  #createRetryHandler({ signal, retrySignal } = {}) {
    const startedAt = performance.now()
    let attempts = 0
    /** @type {number | undefined} */
    let deadline
    return new RetryHandler((error) => {
      if (!(error instanceof RequestFailure)) return undefined
      if (error.response) this.#canRetryOutage = true
      const outageBeganAt = this.#recordFailure(startedAt, error.unresponsiveMs)
      deadline ??= outageBeganAt + this.#retryFor
      attempts += /** @type {any} */ (error.cause)?.$metadata?.attempts ?? 1
      const delayMs = Math.min(MAX_BACKOFF_MS, INITIAL_BACKOFF_MS * 2 ** (attempts - 1)) * (0.5 + Math.random() / 2)
      const retriesOutage = this.#canRetryOutage && this.#retryFor > 0
      const msLeft = retriesOutage ? deadline - performance.now() : 0
      // A request that timed out has already waited for `timeout`, so `MIN_ATTEMPTS` does not apply.
      const hasAttemptLeft = attempts < MIN_ATTEMPTS && error.unresponsiveMs === undefined
      const backoff = { signal: retrySignal, onAbort: () => this.#onWait?.(undefined) }

      const { retryAfterMs } = error.response ?? {}
      if (retryAfterMs !== undefined) {
        if (retryAfterMs > Math.max(msLeft, hasAttemptLeft ? MAX_BACKOFF_MS : 0)) {
          this.#onWait?.(undefined)
          const delay = ms(retryAfterMs, { long: true })
          error.message += ` The server asks for a delay of ${delay}, which the store option "retryFor" does not allow.`
          return 'expired'
        }
        this.#resumeTime = Math.max(this.#resumeTime, performance.now() + retryAfterMs)
        this.#onWait?.({ error, msLeft: Math.max(msLeft, retryAfterMs) })
        return { ...backoff, delayMs: Math.max(delayMs, retryAfterMs) }
      }
      if (hasAttemptLeft) return { delayMs }
      if (!retriesOutage) return undefined
      this.#onWait?.(msLeft > 0 ? { error, msLeft } : undefined)
      if (msLeft > 0) return { ...backoff, delayMs: Math.min(delayMs, msLeft) }
      error.message += ` Stopped retrying after ${ms(this.#retryFor, { long: true })}.`
      return 'expired'
    }, signal)
  }

  /**
   * @param {unknown} error A permanent error response ends an outage, because it shows that the server is reachable.
   * @returns {never}
   */
  #rethrow(error) {
    if (error instanceof RequestFailure && error.response && !error.isTemporary) this.#endOutage()
    throw error
  }

  /**
   * @param {number} bytes They are about to be sent, or have just been received.
   * @returns {Promise<unknown> | undefined} Resolves when the rate limit admits `bytes`. Undefined without a limit.
   */
  throttle(bytes) {
    if (this.#bytesPerSecond === undefined) return
    const now = performance.now()
    this.#nextSendTime = Math.max(this.#nextSendTime, now - BURST_ALLOWANCE_MS) + (1000 * bytes) / this.#bytesPerSecond
    return this.#nextSendTime > now ? sleep(this.#nextSendTime - now) : undefined
  }

  /**
   * @param {number} startedAt When the request that failed was first sent.
   * @param {number} [unresponsiveMs] For how long the server had sent nothing.
   * @returns {number} When the outage began.
   */
  #recordFailure(startedAt, unresponsiveMs = 0) {
    const now = performance.now()
    if (!this.#outage || startedAt - this.#outage.lastFailureAt > OUTAGE_RESET_MS) {
      this.#outage = { beganAt: now - unresponsiveMs, lastFailureAt: now }
    }
    this.#outage.lastFailureAt = now
    return this.#outage.beganAt
  }

  #endOutage() {
    if (this.#outage) this.#onWait?.(undefined)
    this.#outage = undefined
    this.#canRetryOutage = true
  }
}
