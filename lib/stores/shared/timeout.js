import { raceAbort } from '../../abort.js'
import { checkTimeout, MAX_TIMER_MS } from '../../durations.js'
import { createDriverError, ignoreError } from '../errors.js'
import { RequestFailure } from '../network/failures.js'

/**
 * Waits for one response. A driver error or an idle timeout becomes STORE_FAILED. An abort rejects immediately with its
 * reason. Neither a timeout nor an abort cancels `work`: the caller releases its resources.
 *
 * `work` is a pending request, or a function that sends one and calls `onProgress` whenever bytes are transferred.
 * `timeout` overrides the store's, for a request that needs lengthy server-side processing.
 *
 * @typedef {<T>(work: PromiseLike<T> | ((onProgress: () => void) => PromiseLike<T>),
 *   options?: { signal?: AbortSignal, timeout?: number }) => Promise<T>} WithTimeout
 */

export const DEFAULT_TIMEOUT = 30_000
/** The minimum time that a server gets to respond to a ping. */
const PING_TIMEOUT_MS = 1500

/**
 * Creates the `withTimeout` of one store. `storeTimeout` is an idle timeout, reset on progress.
 *
 * A request may be queued behind others that hold all the connections or saturate the network. So its timer is also reset
 * by the progress of any request ahead of it, meaning one that began before its own last progress. The number of such
 * requests is finite, so a request on a dead connection times out however busy the store stays.
 *
 * With `monitor`, a request also fails when the server has sent nothing for all of `retryFor`. A slow operation sends nothing
 * either, so after half that time the server is pinged, and a response restarts that period.
 *
 * @param {string} server Its name in messages.
 * @param {number | string} storeTimeout Milliseconds, or text.
 * @param {object} [monitor]
 * @param {import('../network/policy.js').NetworkPolicy} monitor.networkPolicy
 * @param {(signal: AbortSignal) => Promise<unknown>} monitor.ping Resolves if the server responds.
 * @returns {WithTimeout}
 */
export function createTimeout(server, storeTimeout, monitor) {
  const defaultTimeout = checkTimeout('timeout', storeTimeout)
  /** @type {Set<{ newestAhead: number, lastProgressAt: number }>} Requests are numbered in the order in which they begin. */
  const pendingRequests = new Set()
  let lastRequestId = 0
  let lastResponseAt = 0
  /** @type {{ sentAt: number, controller: AbortController } | undefined} */
  let latestPing

  /**
   * Sends a ping if one is due.
   * @param {number} unresponsiveSince
   * @param {number} timeoutAt When the request times out regardless.
   * @returns {number} When to check again. If that time has passed, the outage has lasted too long.
   */
  function checkOutage(unresponsiveSince, timeoutAt) {
    const deadline = monitor?.networkPolicy.getOutageDeadline(unresponsiveSince) ?? Infinity
    if (deadline >= timeoutAt) return timeoutAt
    const [now, pingAt] = [performance.now(), (unresponsiveSince + deadline) / 2]
    if (now < pingAt) return pingAt
    if (!latestPing || latestPing.sentAt <= unresponsiveSince) {
      latestPing?.controller.abort()
      latestPing = { sentAt: now, controller: new AbortController() }
      monitor?.ping(latestPing.controller.signal).then(() => (lastResponseAt = performance.now()), ignoreError)
    }
    return Math.max(deadline, latestPing.sentAt + PING_TIMEOUT_MS)
  }

  return async (work, { signal, timeout = defaultTimeout } = {}) => {
    const { promise: response, resolve, reject } = Promise.withResolvers()
    const requestId = ++lastRequestId
    const request = { newestAhead: requestId, lastProgressAt: performance.now() }
    let timer = setTimeout(checkIdleTimeout, Math.min(timeout, monitor ? PING_TIMEOUT_MS : MAX_TIMER_MS))
    pendingRequests.add(request)

    function onProgress() {
      const now = (lastResponseAt = performance.now())
      request.newestAhead = lastRequestId
      for (const other of pendingRequests) if (requestId <= other.newestAhead) other.lastProgressAt = now
    }

    function checkIdleTimeout() {
      const unresponsiveSince = Math.max(request.lastProgressAt, lastResponseAt)
      const timeoutAt = request.lastProgressAt + timeout
      const [now, nextCheckAt] = [performance.now(), checkOutage(unresponsiveSince, timeoutAt)]
      if (nextCheckAt > now)
        return void (timer = setTimeout(checkIdleTimeout, Math.min(nextCheckAt - now, MAX_TIMER_MS)))
      const unresponsiveMs = Math.min(timeout, now - unresponsiveSince)
      const message =
        now >= timeoutAt
          ? `No response from ${server} for ${timeout} ms. Check the network, or raise the store option "timeout".`
          : `No response from ${server} for ${Math.round(unresponsiveMs)} ms. Check the network.`
      reject(new RequestFailure(message, { unresponsiveMs }))
    }

    ;(typeof work === 'function' ? (async () => work(onProgress))() : work).then(
      (value) => {
        onProgress()
        resolve(value)
      },
      (error) => reject(createDriverError(server, error)),
    )
    try {
      return await raceAbort(response, signal)
    } finally {
      clearTimeout(timer)
      pendingRequests.delete(request)
      if (pendingRequests.size === 0) latestPing?.controller.abort()
    }
  }
}
