// The retry schedules for reads after a store failure, or after an object was replaced mid-read.

import { hasCode } from '../errors.js'
import { RetryHandler } from '../retry.js'

/** @import { RetrySchedule } from '../retry.js' */

/** The backoff delays in milliseconds, for each retryable error code. */
const RETRY_DELAYS_MS = {
  // Their sum exceeds the duration of a quick server restart.
  STORE_FAILED: [0, 100, 400, 1500],
  // The object was replaced concurrently. The next attempt usually succeeds, unless a writer keeps replacing it.
  CHANGED: [0, 0, 0, 0, 5, 20, 50, 100, 400, 1500],
}

/** @type {RetrySchedule} */
function getReadBackoff(error, retryCount) {
  const delayMs = RETRY_DELAYS_MS[hasCode(error, 'CHANGED') ? 'CHANGED' : 'STORE_FAILED'][retryCount]
  return delayMs === undefined ? undefined : { delayMs }
}

/** @type {RetrySchedule} */
const getChangeBackoff = (error, retryCount) =>
  hasCode(error, 'CHANGED') ? getReadBackoff(error, retryCount) : undefined

/**
 * Creates the handler for a read that can resume after CHANGED or STORE_FAILED.
 * @param {AbortSignal} [signal]
 */
export const createReadRetryHandler = (signal) => new RetryHandler(getReadBackoff, signal)

/**
 * Runs `attempt`, which reads an object in several steps, and retries it a bounded number of times if the object is
 * replaced between steps.
 * @template T
 * @param {() => Promise<T>} attempt It must keep no state between calls.
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export const retryOnChange = (attempt, signal) => new RetryHandler(getChangeBackoff, signal).run(attempt)
