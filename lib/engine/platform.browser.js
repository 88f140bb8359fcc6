/** The browser implementation of `#platform`. `./platform.js` exports the same names. */

import * as pMap from 'p-map'
import { createChildController } from '../abort.js'

/** @import { Workers } from './batch.js' */

/** It is imported statically, because a service worker may not call `import()`. */
export const loadPMap = async () => pMap

/** @typedef {Uint8Array} Bytes The byte array type that the API returns. */

/**
 * @param {number} length
 * @returns {Bytes} A view of an entire new ArrayBuffer.
 */
export const allocate = (length) => new Uint8Array(length)

/**
 * A no-op: the garbage collector frees the memory.
 * @type {(bytes: Uint8Array) => void}
 */
export const freeBuffer = () => {}
export const freeBackingBuffer = freeBuffer

/**
 * A no-op: an edge runtime does not let requests share a promise.
 * @type {() => Promise<void> | undefined}
 */
export const joinRequestBatch = () => undefined

/**
 * A browser has no async context.
 * @type {() => <T>(callback: () => T) => T}
 */
export const captureAsyncContext = () => (callback) => callback()

/** A browser has no diagnostics channels. */
export const tracingChannel = () => ({ hasSubscribers: false })

/**
 * A browser has no stream that reads a file by its descriptor.
 * @type {(stream: any) => undefined}
 */
export const watchFileStream = () => undefined

/** @type {(stream: any, rules: any) => Promise<void> | void} A browser has no child processes. */
export function checkChildExit() {}

/** @type {(source: any) => boolean} A browser has no HTTP/2 streams. */
export const wasHttp2Reset = () => false

/**
 * A browser has no `finished()`. Its Node streams come from packages, and the caller checks that they emitted 'end'.
 * @param {import('node:stream').Readable} stream
 * @param {(error?: unknown) => void} onFinished
 */
export function watchStreamEnd(stream, onFinished) {
  if (stream.destroyed || stream.readableEnded) onFinished(stream.errored)
  else stream.on('end', onFinished).on('close', () => onFinished(stream.errored))
}

/** @type {Workers} */
const NO_WORKERS = {
  hasCapacity: false,
  running: 0,
  startIfAboveThreshold() {},
  recordDemand() {},
  runBatch: () => Promise.reject(new Error('Worker threads are not available in a browser.')),
}

/**
 * @param {unknown} [pool]
 * @returns {Workers}
 */
export function getPoolWorkers(pool) {
  if (pool !== undefined) throw new TypeError('"pool" is not supported in a browser')
  return NO_WORKERS
}

/**
 * Yields to the event loop. A timer would be throttled to once a second in a background tab.
 * @returns {Promise<void>}
 */
export function yieldToEventLoop() {
  const { port1, port2 } = new MessageChannel()
  return new Promise((resolve) => {
    port1.onmessage = () => resolve(port1.close())
    port2.postMessage(null)
  })
}

/**
 * Creates the platform's native readable stream.
 * @param {(signal: AbortSignal) => AsyncIterator<Uint8Array>} start Called at the first read. The signal aborts when
 *   the stream is cancelled.
 * @param {AbortSignal} [signal]
 * @returns {ReadableStream<Uint8Array>}
 */
export function createReadable(start, signal) {
  const abortScope = createChildController(signal)
  /** @type {AsyncIterator<Uint8Array> | undefined} */
  let iterator
  /** @type {UnderlyingDefaultSource<Uint8Array>} */
  const source = {
    start(controller) {
      const onAbort = () => {
        abortScope.detach()
        controller.error(abortScope.signal.reason)
        iterator?.return?.().catch(() => {})
      }
      if (abortScope.signal.aborted) onAbort()
      else abortScope.signal.onabort = onAbort
    },
    async pull(controller) {
      try {
        const { done, value } = await (iterator ??= start(abortScope.signal)).next()
        if (!done) return controller.enqueue(value)
        abortScope.detach()
        controller.close()
      } catch (error) {
        abortScope.abort(error)
      }
    },
    cancel: abortScope.abort,
  }
  return new ReadableStream(source, { highWaterMark: 0 })
}

/** @type {(path: string) => Promise<{ namespace: string, path: string }>} */
export const locatePath = () => Promise.reject(new TypeError('A path is not supported in a browser'))

/** @type {typeof import('./platform.js').createRootGuard} No store in a browser has a directory. */
export const createRootGuard = async () => async () => {}

/** @type {typeof import('./platform.js').findListingFailures} */
export const findListingFailures = async () => []
