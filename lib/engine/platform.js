/** The Node implementation of `#platform`. `./platform.browser.js` exports the same names. */

import { AsyncLocalStorage } from 'node:async_hooks'
import { finished, Readable } from 'node:stream'
import { setImmediate } from 'node:timers'

export { tracingChannel } from 'node:diagnostics_channel'
export { freeBuffer, freeBackingBuffer } from '../crypto/node/memory.js'
export { watchFileStream } from '../fs/changes.js'
export { checkChildExit } from './child-output.js'
export { wasHttp2Reset } from './http2-resets.js'
export { getPoolWorkers } from './pool.js'

export const loadPMap = () => import('p-map')

/** Returns a function that runs a callback in the current async context. */
export const captureAsyncContext = () => AsyncLocalStorage.snapshot()

/** @typedef {Buffer} Bytes The byte array type that the API returns. */

/**
 * @param {number} length
 * @returns {Bytes} A view of an entire new ArrayBuffer, not zeroed.
 */
export const allocate = (length) => Buffer.allocUnsafeSlow(length)

/**
 * Yields to the event loop.
 * @returns {Promise<void>}
 */
export const yieldToEventLoop = () => new Promise((resolve) => setImmediate(resolve))

/** A larger batch of long ranges frees so much memory at once that glibc trims its heap, which costs page faults. */
const MAX_BATCH_REQUESTS = 8

let requestBatch = { started: Promise.resolve(), remainingCapacity: 0 }

/**
 * Resolves for the requests of one event loop iteration together, once all of them are parsed. Their microtasks then
 * interleave, so each step runs for the whole batch while its code is in the CPU cache, and the responses are written
 * consecutively. An idle server delays a request only until its event loop's next phase.
 * @returns {Promise<void> | undefined}
 */
export function joinRequestBatch() {
  if (requestBatch.remainingCapacity === 0) {
    const batch = { started: yieldToEventLoop(), remainingCapacity: MAX_BATCH_REQUESTS }
    batch.started.then(() => (batch.remainingCapacity = 0))
    requestBatch = batch
  }
  requestBatch.remainingCapacity--
  return requestBatch.started
}

/**
 * Calls `onFinished` when the readable side of `stream` has ended, failed or closed prematurely.
 * @param {Readable} stream
 * @param {(error?: unknown) => void} onFinished
 */
export const watchStreamEnd = (stream, onFinished) => void finished(stream, { writable: false }, onFinished)

/**
 * Creates the platform's native readable stream.
 * @param {(signal: AbortSignal) => AsyncIterator<Uint8Array>} start Called at the first read. The signal aborts when
 *   the stream is destroyed.
 * @param {AbortSignal} [signal]
 * @returns {Readable}
 */
export function createReadable(start, signal) {
  const controller = new AbortController()
  /** @type {AsyncIterator<Uint8Array> | undefined} */
  let iterator
  return new Readable({
    signal,
    read() {
      iterator ??= start(controller.signal)
      iterator.next().then(
        ({ done, value }) => this.push(done ? null : value),
        (error) => this.destroy(error),
      )
    },
    destroy(error, callback) {
      if (!this.readableEnded) controller.abort()
      const finish = () => callback(error)
      Promise.resolve(iterator?.return?.()).then(finish, finish)
    },
  })
}

/** @type {typeof import('../fs/locate-path.js').locatePath} Few commands need it, so it is loaded on first use. */
export const locatePath = async (path) => (await import('../fs/locate-path.js')).locatePath(path)

/** @type {typeof import('../fs/root-guard.js').createRootGuard} Loaded on first use. */
export const createRootGuard = async (tree) => (await import('../fs/root-guard.js')).createRootGuard(tree)

/** @type {typeof import('../fs/store-links.js').findListingFailures} Loaded on first use. */
export const findListingFailures = async (...args) =>
  (await import('../fs/store-links.js')).findListingFailures(...args)
