// Keeps a service worker running while it sends a response.

import { ChunkcryptError } from '../errors.js'
import { KEEP_ALIVE } from './messages.js'

/** @import { Clients, ExtendableEvent } from './types.js' */

const KEEP_ALIVE_MS = 10_000
/** Firefox stops a worker 30 s after its last event, or 60 s after it if an event is still waiting for work. */
const FIREFOX_DEADLINE_MS = 55_000

/**
 * Firefox stops a worker that has been idle for too long, even in mid-response. The body then ends with no error, and
 * a download looks complete. Only a page can cause an event, so the worker pings its pages while any body is open. If
 * no page replies, the bodies are aborted just before Firefox would truncate them.
 */
export class KeepAlive {
  #clients
  #isFirefox = navigator.userAgent.includes('Firefox/')
  /** @type {Set<(reason: Error) => void>} */
  #abortCallbacks = new Set()
  /** @type {ReturnType<typeof setInterval> | undefined} */
  #pingTimer
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #deadlineTimer

  /** @param {Clients} clients */
  constructor(clients) {
    this.#clients = clients
  }

  /** Call this on every event, because every event restarts the browser's own timer. */
  onEvent() {
    if (!this.#isFirefox) return
    clearTimeout(this.#deadlineTimer)
    this.#deadlineTimer = setTimeout(() => {
      const message = 'Firefox is about to stop the service worker. Keep a page open that has called keepWorkerAlive().'
      for (const abort of this.#abortCallbacks) abort(new ChunkcryptError('WORKER_FAILED', message))
    }, FIREFOX_DEADLINE_MS)
  }

  /**
   * Keeps the worker running for one response.
   * @param {ExtendableEvent} event The request's event.
   * @param {(reason: Error) => void} abort Aborts the response with an error.
   * @returns {() => void} Call it when the response has ended, in any way.
   */
  hold(event, abort) {
    const { promise: released, resolve: release } = /** @type {PromiseWithResolvers<void>} */ (Promise.withResolvers())
    // Other browsers keep a worker that is sending a body, and put a limit on how long an event may wait.
    if (this.#isFirefox) event.waitUntil(released)
    this.#abortCallbacks.add(abort)
    this.#pingTimer ??= setInterval(async () => {
      for (const page of await this.#clients.matchAll()) page.postMessage({ type: KEEP_ALIVE })
    }, KEEP_ALIVE_MS)
    return () => {
      release()
      this.#abortCallbacks.delete(abort)
      if (this.#abortCallbacks.size === 0) this.#pingTimer = void clearInterval(this.#pingTimer)
    }
  }
}
