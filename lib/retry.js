// The retry handler for every store operation. Its callers supply only a schedule of delays: container/retry.js for
// reads of an object, and stores/network/policy.js for single requests.

import { sleep } from './abort.js'

/**
 * @typedef {object} Backoff
 * @property {number} delayMs
 * @property {AbortSignal} [signal] Aborts this delay, in place of the handler's signal.
 * @property {() => void} [onAbort]
 */

/**
 * Returns the backoff before the next attempt, or undefined to fail with `error`. "expired" also stops every enclosing
 * handler from retrying, because the user's time limit has passed. `retryCount` is the number of consecutive retries so far.
 * @typedef {(error: unknown, retryCount: number) => Backoff | 'expired' | undefined} RetrySchedule
 */

/** @type {WeakSet<object>} */
const expiredErrors = new WeakSet()

/**
 * Whether no handler retries `error`: it has `isTemporary: false`, or a schedule has expired with it.
 * @param {any} error
 * @returns {boolean}
 */
export const isPermanentError = (error) => error?.isTemporary === false || expiredErrors.has(error)

/** The retry state of one operation. */
export class RetryHandler {
  #schedule
  #signal
  #retryCount = 0

  /**
   * @param {RetrySchedule} schedule It is not called for a permanent error.
   * @param {AbortSignal} [signal] Aborts a delay, with its reason.
   */
  constructor(schedule, signal) {
    this.#schedule = schedule
    this.#signal = signal
  }

  /**
   * Calls `attempt` until it resolves, or until its error is not retried.
   * @template T
   * @param {(isRetry: boolean) => Promise<T>} attempt
   * @returns {Promise<T>}
   */
  async run(attempt) {
    for (let isRetry = false; ; isRetry = true) {
      try {
        return await attempt(isRetry)
      } catch (error) {
        await this.waitBeforeRetry(error)
      }
    }
  }

  /**
   * Resolves when the next attempt is due, or rejects with `error` if there is none.
   * @param {unknown} error
   */
  async waitBeforeRetry(error) {
    const backoff = isPermanentError(error) ? undefined : this.#schedule(error, this.#retryCount++)
    if (backoff === 'expired') expiredErrors.add(Object(error))
    if (typeof backoff !== 'object') throw error
    await sleep(backoff.delayMs, backoff.signal ?? this.#signal).catch(() => {
      backoff.onAbort?.()
      throw this.#signal?.aborted ? this.#signal.reason : error
    })
  }

  /** Resets `retryCount`. Call it after progress. */
  reset() {
    this.#retryCount = 0
  }
}
