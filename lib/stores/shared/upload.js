// The loop of an upload, which the S3 and database stores share.

import { setMaxListeners } from 'node:events'
import { raceAbort, createChildController } from '../../abort.js'
import { releaseBuffer } from '../../buffers.js'
import { ignoreError } from '../errors.js'

/** @import { MemoryBudget } from './budget.js' */

/**
 * @typedef {object} Upload
 * @property {() => Promise<Uint8Array | undefined>} next Resolves to the source's next buffer, or undefined at its end.
 *   The previous buffer is released to the source, and must not be used any more.
 * @property {(bytes: number, request: (failureSignal: AbortSignal) => Promise<unknown>) => Promise<void>} send Resolves
 *   when the request has been started, which is as soon as the budget and the upload's own limit allow. The request's
 *   signal aborts when the upload has failed, so that the request need not wait for an outage to end.
 */

/**
 * Runs the loop of one upload, which reads a source and sends requests. It stops at the first failure, even while the
 * source is idle. No request is pending when it settles, because one that completed later would escape the clean-up.
 * @template T
 * @param {AsyncIterable<Uint8Array>} source
 * @param {{ budget: MemoryBudget, concurrency: number, signal?: AbortSignal }} limits
 * @param {(upload: Upload) => Promise<T>} loop
 * @returns {Promise<T>}
 */
export async function runUpload(source, { budget, concurrency, signal }, loop) {
  signal?.throwIfAborted()
  const iterator = source[Symbol.asyncIterator]()
  const controller = createChildController(signal)
  // Each running request may listen, beside the loop itself.
  setMaxListeners(0, controller.signal)
  /** @type {Set<Promise<unknown>>} */
  const pendingRequests = new Set()
  /** @type {Uint8Array | undefined} */
  let currentBuffer

  /** @type {Upload} */
  const upload = {
    async next() {
      if (currentBuffer) releaseBuffer(source, currentBuffer)
      currentBuffer = undefined
      const result = await raceAbort(iterator.next(), controller.signal)
      return result.done ? undefined : (currentBuffer = result.value)
    },
    async send(bytes, request) {
      while (pendingRequests.size >= concurrency) await raceAbort(Promise.race(pendingRequests), controller.signal)
      await budget.sending.reserve(bytes, controller.signal)
      const sending = (async () => request(controller.signal))()
        .catch(controller.abort)
        .finally(() => {
          pendingRequests.delete(sending)
          budget.sending.release(bytes)
        })
      pendingRequests.add(sending)
    },
  }

  try {
    const result = await loop(upload)
    await Promise.all(pendingRequests)
    controller.signal.throwIfAborted()
    return result
  } catch (error) {
    controller.abort(error)
    // Not awaited: `return()` on a generator that is blocked on its own source settles only when that source does.
    Promise.resolve(iterator.return?.()).catch(ignoreError)
    await Promise.all(pendingRequests)
    throw error
  } finally {
    controller.detach()
  }
}
