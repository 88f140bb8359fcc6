/** Accumulates bytes into segments of equal size. Each segment has a dedicated buffer, which its consumer may free. */
export class SegmentBuffer {
  /** The total number of bytes appended. */
  position = 0
  /** @type {Buffer[]} Completed segments. The caller removes them. */
  completedSegments = []
  /** @type {Buffer | undefined} Allocated lazily, to reuse the memory of a segment that was just freed. */
  #buffer
  #filledBytes = 0
  #segmentBytes

  constructor(segmentBytes = 2 ** 19) {
    this.#segmentBytes = segmentBytes
  }

  get #currentBuffer() {
    return (this.#buffer ??= Buffer.allocUnsafeSlow(this.#segmentBytes))
  }

  /**
   * @param {number} maxLength
   * @returns {Buffer} A view to write the next bytes into. Pass the number written to `commitBytes`.
   */
  getWritableView(maxLength) {
    return this.#currentBuffer.subarray(this.#filledBytes, this.#filledBytes + maxLength)
  }

  /** @param {number} byteCount */
  commitBytes(byteCount) {
    this.position += byteCount
    this.#filledBytes += byteCount
    if (this.#filledBytes === this.#segmentBytes) this.endSegment()
  }

  /** @param {Uint8Array} bytes They are copied. */
  append(bytes) {
    while (bytes.length > this.#segmentBytes - this.#filledBytes) {
      const freeBytes = this.#segmentBytes - this.#filledBytes
      this.#currentBuffer.set(bytes.subarray(0, freeBytes), this.#filledBytes)
      this.commitBytes(freeBytes)
      bytes = bytes.subarray(freeBytes)
    }
    this.#currentBuffer.set(bytes, this.#filledBytes)
    this.commitBytes(bytes.length)
  }

  /** Completes the current segment, unless it is empty. */
  endSegment() {
    if (this.#filledBytes === 0) return
    this.completedSegments.push(this.#currentBuffer.subarray(0, this.#filledBytes))
    this.#buffer = undefined
    this.#filledBytes = 0
  }
}
