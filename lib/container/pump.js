// Runs a source's arbitrarily sized buffers through a codec. `pump` pushes the output into a sink, and `sealBuffers`
// and `openBuffers` let a consumer pull it.

import { freeBuffer } from '#platform'
import { createChildController, raceAbort } from '../abort.js'
import { toInputBytes } from '../arguments.js'
import { releaseBuffer, withRecycler } from '../buffers.js'
import { createOpener, createSealer } from './codecs.js'

/** @import { Codec } from './codecs.js' */
/** @import { ReadSettings, WriteSettings } from './options.js' */

/**
 * Data in any supported form. Strings are encoded as UTF-8.
 * @typedef {Uint8Array | ArrayBuffer | string | Blob | ReadableStream<Uint8Array>
 *   | AsyncIterable<Uint8Array | string> | Iterable<Uint8Array | string>} DataSource
 */

/**
 * Runs a whole source through a codec and into a sink.
 * @param {AsyncIterable<unknown>} source
 * @param {(fail: (error: unknown) => void) => Codec} createCodec The codec calls `fail` if it fails between
 *   two writes, which stops the pump.
 * @param {object} [options]
 * @param {AbortSignal} [options.signal]
 * @param {(length: number) => void} [options.afterBuffer]
 * @param {boolean} [options.writesHeaderFirst] A sealer then writes its header without waiting for the source.
 * @param {() => unknown} [options.beforeEnd] Awaited when the source has ended, before the last frame is sealed. If it
 *   throws, the output is never completed.
 */
export async function pump(source, createCodec, { signal, afterBuffer, writesHeaderFirst, beforeEnd } = {}) {
  const abortScope = createChildController(signal)
  const codec = createCodec(abortScope.abort)
  /** @type {<T>(promise: Promise<T> | T) => Promise<T>} */
  const withAbort = (promise) => raceAbort(promise, abortScope.signal)
  /** @type {AsyncIterator<unknown> | undefined} */
  let iterator
  // Each buffer is handled in its own call. A loop variable would retain the last buffer while the source is idle.
  async function processNext() {
    abortScope.signal.throwIfAborted()
    const next = await withAbort((iterator ??= source[Symbol.asyncIterator]()).next())
    if (next.done) return false
    const bytes = toInputBytes('source', next.value)
    const { length } = bytes
    await withAbort(codec.write(bytes))
    releaseBuffer(source, bytes)
    afterBuffer?.(length)
    return true
  }
  try {
    if (writesHeaderFirst) await withAbort(codec.write(new Uint8Array(0)))
    while (await processNext());
    if (beforeEnd) await withAbort(beforeEnd())
    await withAbort(codec.end())
  } catch (error) {
    // A generator queues `return` behind a pending `next`, so after an abort it might never settle.
    await withAbort(iterator?.return?.()).catch(() => {})
    throw error
  } finally {
    abortScope.detach()
    codec.destroy()
  }
}

/**
 * Adapts a push-based producer to an async iterator. The producer starts at the first `next`, and is aborted if the
 * consumer returns early.
 * @param {(write: (bytes: Uint8Array) => Promise<void>, signal: AbortSignal) => Promise<unknown>} produce It transfers
 *   ownership of each buffer, and awaits each write before the next.
 * @param {AbortSignal} [signal]
 * @returns {AsyncGenerator<Uint8Array, void>}
 */
export function iterateProducer(produce, signal) {
  /** @type {Uint8Array[]} */
  const queue = []
  /** @type {PromiseWithResolvers<void> | undefined} */
  let bufferTaken
  /** @type {PromiseWithResolvers<void> | undefined} */
  let queueChanged
  /** @type {(bytes: Uint8Array) => Promise<void>} */
  const write = (bytes) => {
    queue.push(bytes)
    queueChanged?.resolve()
    return (bufferTaken = Promise.withResolvers()).promise
  }
  async function* generateBuffers() {
    const abortScope = createChildController(signal)
    let finished = false
    const produced = produce(write, abortScope.signal).finally(() => ((finished = true), queueChanged?.resolve()))
    produced.catch(() => {})
    try {
      while (!finished || queue.length > 0) {
        if (queue.length === 0) await (queueChanged = Promise.withResolvers()).promise
        else {
          bufferTaken?.resolve()
          yield /** @type {Uint8Array} */ (queue.pop())
        }
      }
      await produced
    } finally {
      abortScope.detach()
      if (!finished) abortScope.abort()
    }
  }
  return withRecycler(generateBuffers(), freeBuffer)
}

/**
 * Encrypts plaintext buffers into a container. The header is yielded before anything is read from `source`.
 * @param {AsyncIterable<unknown>} source
 * @param {WriteSettings} settings
 * @returns {AsyncGenerator<Uint8Array, void>}
 */
export const sealBuffers = (source, settings) =>
  iterateProducer(
    (write, signal) =>
      pump(source, (fail) => createSealer(settings, { write, fail }), { signal, writesHeaderFirst: true }),
    settings.signal,
  )

/**
 * Decrypts the buffers of a container.
 * @param {AsyncIterable<unknown>} source
 * @param {ReadSettings} settings
 * @returns {AsyncGenerator<Uint8Array, void>}
 */
export const openBuffers = (source, settings) =>
  iterateProducer(
    (write, signal) => pump(source, (fail) => createOpener(settings, { write, fail }), { signal }),
    settings.signal,
  )
