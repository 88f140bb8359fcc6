// InputReader: the single entry point for bytes that a caller passes as a stream, a Blob, an iterable or a buffer.
//
// A flowing stream with no consumer drops bytes, and an unhandled 'error' event terminates the process. So every
// function that takes bytes calls `acquireInput` before its first `await`, and then reads only the returned InputReader.
//
// Invariant: an InputReader ends cleanly only if it has yielded every byte of its source. `next` rejects if another
// reader consumed bytes, if the source was truncated or modified, or if its length violates `size` or `limit`. Outputs
// are published only after a clean end, so a partial input is never stored as complete.

import { allocate, watchFileStream } from '#platform'
import { checkNotDetached, toInputBytes } from '../arguments.js'
import { releaseBuffer, withRecycler } from '../buffers.js'
import { ChunkcryptError, hasCode } from '../errors.js'
import { createSourceConsumedError, createTruncatedSourceError, DONE } from './source-reader.js'
import { createSourceReader, startOnDemand } from './stream-readers.js'

/** @import { Bytes } from '../engine/platform.js' */
/** @import { DataSource } from './pump.js' */
/** @import { Reader } from './source-reader.js' */

/**
 * @typedef {object} AcquireOptions
 * @property {number} [size] The source's exact length. Fewer bytes is `TRUNCATED`, and more is `TOO_LARGE`.
 * @property {number} [limit] The maximum length in bytes. More is `TOO_LARGE`.
 * @property {boolean} [isUpload] The source is a request body. It must be read from its first byte, as bytes and not as
 *   decoded text. It is never closed, so that a response can still be sent.
 * @property {boolean} [isContainer] The source's tags verify its integrity, so its file may be rekeyed while it is read,
 *   and a partly read web stream is read from its current position.
 * @property {{ aborted: boolean }} [disconnectSignal] Aborts when the sender disconnects, for a source that would then end
 *   without an error.
 */

/**
 * @param {string} bound
 * @param {number} received
 */
const createTooLargeError = (bound, received) =>
  new ChunkcryptError('TOO_LARGE', `The source exceeds ${bound}: received ${received} bytes.`)

/** An acquired source, as an async iterator of bytes. It retains no buffer that it has yielded. */
export class InputReader {
  /** @type {Reader | undefined} Undefined if the source was rejected, which leaves it to its other reader. */
  #reader
  #options
  /** @type {Uint8Array[]} The buffers that `peek` has read and `next` has not yet returned. */
  #peeked = []
  #hasEnded = false
  #isReleased = false
  /** Whether the last non-empty string ended with a high surrogate. */
  #endsWithHighSurrogate = false
  /** How many bytes have been read from the source. */
  received = 0
  /**
   * Set once a read has failed, whether in the source or in validation. Every later read rejects with the same error.
   * With `isAfterRelease`, the consumer had already called `return`, so the source did not cause the consumer to stop.
   * @type {{ error: unknown, isAfterRelease?: boolean } | undefined}
   */
  failure

  /**
   * @param {DataSource} source
   * @param {AcquireOptions} options
   */
  constructor(source, options) {
    const { size, limit = Infinity, isUpload, isContainer } = options
    this.#options = options
    /** The maximum length of the source in bytes. It may be changed until the first read. */
    this.limit = limit
    try {
      this.#reader = createSourceReader(source, { hasSize: size !== undefined, isUpload, isContainer })
    } catch (error) {
      if (!hasCode(error, 'BODY_CONSUMED')) throw error
      this.failure = { error }
    }
    if (this.#reader && !isContainer) watchFileStream(source)
    /**
     * The estimated length in bytes, if known.
     * @type {number | undefined}
     */
    this.sizeHint = size ?? (source instanceof InputReader ? source.sizeHint : this.#reader?.sizeHint)
    withRecycler(startOnDemand(this), (buffer) => releaseBuffer(Object(source), buffer))
  }

  [Symbol.asyncIterator]() {
    return this
  }

  /** @returns {Promise<IteratorResult<Uint8Array>>} */
  next() {
    const value = this.#peeked.shift()
    return value ? Promise.resolve({ done: false, value }) : this.#read()
  }

  /** @returns {Promise<IteratorResult<Uint8Array>>} */
  async #read() {
    this.#throwIfFailed()
    if (this.#hasEnded) return DONE
    const reader = /** @type {Reader} */ (this.#reader)
    try {
      const result = await reader.next()
      this.#throwIfFailed()
      if (this.#isReleased || this.#options.disconnectSignal?.aborted) throw createTruncatedSourceError('was aborted')
      reader.check?.(result)
      if (!result.done) return { done: false, value: this.#countBytes(result.value) }
      this.#checkLength(reader)
      this.#hasEnded = true
      return DONE
    } catch (error) {
      this.failure = { error, isAfterRelease: this.#isReleased }
      throw error
    }
  }

  #throwIfFailed() {
    if (this.failure) throw this.failure.error
  }

  /** @param {unknown} buffer */
  #countBytes(buffer) {
    const { size = Infinity, isUpload } = this.#options
    // Middleware has set an encoding, which replaces invalid byte sequences with U+FFFD.
    if (isUpload && typeof buffer === 'string') throw createSourceConsumedError()
    if (typeof buffer === 'string' && buffer) this.#checkSurrogates(buffer)
    const bytes = checkNotDetached('source', toInputBytes('source', buffer))
    this.received += bytes.length
    if (this.received > this.limit) throw createTooLargeError(`the limit of ${this.limit} bytes`, this.received)
    if (this.received > size) throw createTooLargeError(`its "size" of ${size} bytes`, this.received)
    return bytes
  }

  /**
   * Throws if `text` completes a surrogate pair. Each string is encoded separately, so both halves would become U+FFFD.
   * @param {string} text
   */
  #checkSurrogates(text) {
    if (this.#endsWithHighSurrogate && /^[\udc00-\udfff]/.test(text)) {
      throw new TypeError('"source" splits a surrogate pair between two strings. Encode the text before splitting it')
    }
    this.#endsWithHighSurrogate = /[\ud800-\udbff]/.test(text.slice(-1))
  }

  /**
   * Throws if the source ended before `size` bytes.
   * @param {Reader} reader
   */
  #checkLength({ wasRead }) {
    const { size = 0 } = this.#options
    if (this.received >= size) return
    throw wasRead
      ? createSourceConsumedError()
      : createTruncatedSourceError(`ended after ${this.received} of its ${size} bytes`)
  }

  /**
   * Returns the first `length` bytes without consuming them. Call it before the first `next`.
   * @param {number} length
   * @returns {Promise<Bytes>} A copy. It is shorter only if the source is.
   */
  async peek(length) {
    while (this.received < length) {
      const { done, value } = await this.#read()
      if (done) break
      this.#peeked.push(value)
    }
    const start = allocate(Math.min(length, this.received))
    let filled = 0
    for (const buffer of this.#peeked) {
      const part = buffer.subarray(0, start.length - filled)
      start.set(part, filled)
      filled += part.length
    }
    return start
  }

  /**
   * Closes a source that will not be read to its end. It is idempotent, and never rejects.
   * @returns {Promise<IteratorResult<Uint8Array>>} A generator closes only after its pending read, so this may never
   *   settle. Await it only if no read is pending.
   */
  async return() {
    if (this.#hasEnded || this.#isReleased) return DONE
    this.#isReleased = true
    this.#peeked = []
    try {
      if (!this.#options.isUpload) await this.#reader?.close()
    } catch {
      // Ignored, so that it does not mask the caller's original error.
    }
    return DONE
  }

  /**
   * Reads and discards the remainder of a rejected upload. Cancelling it would close the connection before the
   * response, and a client that cannot finish sending may never read the response. It never rejects.
   * @param {number} [maxBytes] The maximum number of bytes to discard. The server handles any remainder.
   */
  async drain(maxBytes = Infinity) {
    const reader = this.#reader
    try {
      for (let discardedBytes = 0; reader && discardedBytes < maxBytes;) {
        const { done, value } = await reader.next()
        if (done) break
        discardedBytes += /** @type {Uint8Array} */ (value).length
      }
      reader?.unlock?.()
    } catch {
      // The client has disconnected.
    }
  }
}

/**
 * Makes the caller the exclusive reader of `source`. Call it before the first `await`, and call the result's `return`
 * on every exit path. It throws only if `source` has an unsupported type. Other errors surface at the first read.
 * @param {DataSource} source An InputReader is returned unchanged, unless `options` adds a constraint.
 * @param {AcquireOptions} [options]
 * @returns {InputReader}
 */
export function acquireInput(source, options = {}) {
  const hasNoConstraints = [options.size, options.limit, options.isUpload, options.disconnectSignal].every(
    (constraint) => constraint === undefined,
  )
  return source instanceof InputReader && hasNoConstraints ? source : new InputReader(source, options)
}
