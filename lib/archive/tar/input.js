// A cursor over the bytes of a tar, or of the compressed plaintext that holds one. It only moves forwards.

import { freeBuffer } from '#platform'

/**
 * In a salvage, a gap represents a damaged byte range.
 * @typedef {{ lost: number, error: Error }} Gap `lost` is Infinity if nothing follows.
 */

/** @typedef {AsyncIterable<Uint8Array | Gap>} SegmentSource */

/** Skipping up to this many bytes by reading is faster than a new read, which may be a network request. */
export const SEEK_THRESHOLD_BYTES = 256 * 1024

/** @type {(bytes: Uint8Array) => Buffer} */
export const toBufferView = (bytes) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)

/** To skip bytes, increase `position`. Reads must not overlap, and the returned bytes are valid until the next read. */
export class TarInput {
  /** @type {AsyncIterator<Uint8Array | Gap> | undefined} */
  #segments
  #seek
  /** @type {Buffer} */
  #segment = Buffer.alloc(0)
  /** @type {Error | undefined} Set while the current segment is a gap. */
  #gapError
  #segmentStart
  #segmentEnd
  /** @type {{ error: unknown } | undefined} */
  #failure

  /**
   * @param {{ segments?: SegmentSource, seek?: (position: number) => SegmentSource, position?: number, size?: number }}
   *   source Either `segments` that start at `position`, or a `seek` function that starts at any offset.
   */
  constructor({ segments, seek, position = 0, size }) {
    this.#segments = segments?.[Symbol.asyncIterator]()
    this.#seek = seek
    this.position = this.#segmentStart = this.#segmentEnd = position
    /** The total size, once known. */
    this.size = size
  }

  /** Whether the source has failed, and cannot be read any further. */
  get hasFailed() {
    return this.#failure !== undefined
  }

  /** Whether the last read failed because its bytes are in a gap. */
  get isInGap() {
    return this.#gapError !== undefined && this.position < this.#segmentEnd
  }

  /** Moves to the end of the gap that the position is in. */
  skipGap() {
    this.position = this.#segmentEnd
  }

  /** @returns {Promise<boolean>} False at the end. */
  async #advance() {
    if (this.#failure) throw this.#failure.error
    if (this.#seek && (!this.#segments || this.position - this.#segmentEnd > SEEK_THRESHOLD_BYTES)) {
      await this.close()
      this.#segments = this.#seek(this.position)[Symbol.asyncIterator]()
      this.#segmentStart = this.#segmentEnd = this.position
    }
    freeBuffer(this.#segment)
    let next
    try {
      next = await this.#segments?.next()
    } catch (error) {
      this.#segments = undefined
      if (!this.#seek) this.#failure = { error }
      // The damage may lie in bytes that are being skipped, so a new read is tried from the position itself.
      else if (this.position > this.#segmentEnd) return true
      throw error
    }
    if (!next || next.done) {
      this.size ??= this.#segmentEnd
      return false
    }
    const { value } = next
    this.#segmentStart = this.#segmentEnd
    this.#segmentEnd += 'lost' in value ? value.lost : value.length
    this.#gapError = 'lost' in value ? value.error : undefined
    if (!('lost' in value)) this.#segment = toBufferView(value)
    return true
  }

  /**
   * @param {number} length
   * @returns {Buffer | undefined} `length` bytes, if the current segment contains them. Does not advance `position`.
   */
  peek(length) {
    if (this.#gapError || this.position + length > this.#segmentEnd) return undefined
    const offset = this.position - this.#segmentStart
    return this.#segment.subarray(offset, offset + length)
  }

  /**
   * Like `peek`, but it moves past the bytes.
   * @param {number} length
   */
  take(length) {
    const bytes = this.peek(length)
    if (bytes) this.position += length
    return bytes
  }

  /**
   * @param {number} maxLength
   * @returns {Promise<Buffer | undefined>} At least one byte, or undefined at the end.
   */
  async next(maxLength) {
    if (this.position >= (this.size ?? Infinity)) return undefined
    while (this.position >= this.#segmentEnd) if (!(await this.#advance())) return undefined
    if (this.#gapError) throw this.#gapError
    return this.take(Math.min(maxLength, this.#segmentEnd - this.position))
  }

  /**
   * @param {number} length
   * @returns {Promise<Buffer>} It is shorter only at the end.
   */
  async read(length) {
    const bytes = await this.readUpToGap(length)
    if (bytes.length < length && this.isInGap) throw this.#gapError
    return bytes
  }

  /**
   * @param {number} length
   * @returns {Promise<Buffer>} A copy. It is shorter only at the end, or at a gap.
   */
  async readUpToGap(length) {
    const bytes = Buffer.allocUnsafe(length)
    let filledBytes = 0
    try {
      for (let buffer; filledBytes < length && (buffer = await this.next(length - filledBytes));)
        filledBytes += buffer.copy(bytes, filledBytes)
    } catch (error) {
      if (!this.isInGap) throw error
    }
    return bytes.subarray(0, filledBytes)
  }

  async close() {
    const segments = this.#segments
    this.#segments = undefined
    await segments?.return?.()
  }
}
