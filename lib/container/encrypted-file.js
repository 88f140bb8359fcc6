/// <reference lib="esnext.disposable" preserve="true" />

import { createReadable } from '#platform'
import { checkOptions } from '../arguments.js'
import { releaseBuffer } from '../buffers.js'
import { allocateResult } from './in-memory.js'
import { checkRange, checkSignal } from './options.js'

/** @import { Metadata } from '../format/metadata.js' */
/** @import { RangeReader } from './range-reader.js' */

/**
 * @typedef {object} RangeOptions
 * @property {number} [start] Default 0.
 * @property {number} [end] Inclusive, as in node:fs. It defaults to the last byte, and is clamped to it.
 * @property {AbortSignal} [signal]
 */

/**
 * Copies a range into one buffer. If that cannot be allocated, it rejects with TOO_LARGE before it reads `buffers`.
 * @param {AsyncIterable<Uint8Array> | Uint8Array[]} buffers
 * @param {number} start
 * @param {number} end Inclusive.
 * @returns {Promise<import('../engine/platform.js').Bytes>}
 */
export async function collectRange(buffers, start, end) {
  const bytes = allocateResult(Math.max(0, end - start + 1))
  let filled = 0
  for await (const buffer of buffers) {
    bytes.set(buffer, filled)
    filled += buffer.length
    releaseBuffer(buffers, buffer)
  }
  return bytes
}

/** An opened container. It supports any number of concurrent range reads. */
export class EncryptedFile {
  /** @type {RangeReader | undefined} */
  #reader
  #signal
  /** The offset that follows the last completed `read`. */
  #nextOffset = -1
  /**
   * Authenticated plaintext from `start` to the end of its chunk. Callers receive only copies of it.
   * @type {{ start: number, bytes: Uint8Array } | undefined}
   */
  #readAhead

  /**
   * @param {RangeReader} reader Closed with the file.
   * @param {AbortSignal} [signal] The default for reads that have no `signal` option.
   */
  constructor(reader, signal) {
    const { info } = reader
    this.#reader = reader
    this.#signal = signal
    /**
     * The size of the plaintext. It is authenticated.
     * @readonly
     */
    this.size = info.size
    /**
     * @readonly
     * @type {Metadata}
     */
    this.metadata = info.metadata
    /**
     * When the container was last written, by its store's clock.
     * @readonly
     */
    this.modified = info.modified
    /** @readonly */
    this.chunkSize = info.chunkSize
    /**
     * A strong HTTP entity tag, with its quotes. It changes with each encryption and each update, and not with a rekey.
     * @readonly
     */
    this.etag = info.etag
  }

  /** @param {RangeOptions} options */
  #resolveRange(options) {
    const { signal = this.#signal } = checkOptions(options, ['start', 'end', 'signal'])
    const range = checkRange(options, this.size)
    if (!this.#reader) throw new Error('The file is closed.')
    return { ...range, signal: checkSignal(signal), reader: this.#reader }
  }

  /**
   * Reads a range into memory. One that starts past the end is empty.
   * @param {RangeOptions} [options]
   * @returns {Promise<import('../engine/platform.js').Bytes>}
   */
  async read(options = {}) {
    const { start, end, signal, reader } = this.#resolveRange(options)
    const { chunkSize, size } = reader.info
    const chunkEnd = Math.min(size, start - (start % chunkSize) + chunkSize) - 1
    /** @param {number} end */
    const readTo = (end) => collectRange(reader.readRange(start, end, signal), start, end)
    // Short sequential reads decrypt their chunk once. Each still confirms the version, so none returns stale bytes.
    const isSequential = start === this.#nextOffset && start <= end && end <= chunkEnd
    let readAhead = isSequential ? this.#readAhead : undefined
    if (readAhead && (start < readAhead.start || end >= readAhead.start + readAhead.bytes.length)) readAhead = undefined
    if (readAhead && !(await reader.isCurrent(signal))) readAhead = undefined
    if (!readAhead && isSequential && end < chunkEnd) readAhead = { start, bytes: await readTo(chunkEnd) }
    const bytes = await (readAhead
      ? collectRange([readAhead.bytes.subarray(start - readAhead.start, end + 1 - readAhead.start)], start, end)
      : readTo(end))
    this.#nextOffset = end + 1
    this.#readAhead = this.#reader && end < chunkEnd ? readAhead : undefined
    return bytes
  }

  /**
   * Returns an async iterator over a range, without stream overhead. The caller owns each yielded buffer.
   * @param {RangeOptions} [options]
   * @returns {AsyncGenerator<Uint8Array, void>}
   */
  pieces(options = {}) {
    const { start, end, signal, reader } = this.#resolveRange(options)
    return reader.readRange(start, end, signal)
  }

  /**
   * Streams a range: a Readable in Node, and a ReadableStream in a browser.
   * @param {RangeOptions} [options]
   */
  createReadStream(options = {}) {
    const { start, end, signal, reader } = this.#resolveRange(options)
    return createReadable((stopSignal) => reader.readRange(start, end, stopSignal), signal)
  }

  /** Zeroes the file's keys and releases its resources. Pending reads reject. */
  async close() {
    const reader = this.#reader
    this.#reader = this.#readAhead = undefined
    await reader?.close()
  }

  [Symbol.asyncDispose]() {
    return this.close()
  }
}
