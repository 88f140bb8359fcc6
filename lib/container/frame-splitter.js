import { allocate, freeBuffer } from '#platform'
import { createShortReadError } from '../format/frames.js'

/** The approximate maximum size of a run. Opening one blocks the event loop for well under a millisecond. */
const RUN_BYTES = 576 * 1024

const EMPTY_BYTES = new Uint8Array(0)

/** Regroups the buffers of a store's body into runs of complete frames. It copies only frames that span buffers. */
export class FrameSplitter {
  #length
  #bytesReceived = 0
  #bytesRemaining
  #frameSize
  /** @type {Uint8Array} */
  #buffer = EMPTY_BYTES
  #offset = 0
  /**
   * The start of a frame that ends in a later buffer.
   * @type {Uint8Array | undefined}
   */
  #partial
  #partialBytes = 0
  /** Whether the current buffer has unconsumed bytes. */
  hasMore = false

  /**
   * @param {number} length The bytes to expect. It is a multiple of `frameSize` unless it includes the last frame.
   * @param {number} frameSize
   */
  constructor(length, frameSize) {
    this.#length = length
    this.#bytesRemaining = length
    this.#frameSize = frameSize
  }

  /** @param {Uint8Array} buffer The next buffer of the body. Add it only when `hasMore` is false. */
  add(buffer) {
    this.#bytesReceived += buffer.length
    if (this.#bytesReceived > this.#length) throw createShortReadError(this.#bytesReceived, this.#length)
    this.#buffer = buffer
    this.#offset = 0
    this.hasMore = buffer.length > 0
  }

  /** @returns {Uint8Array | undefined} A run that is valid until the next call, or undefined if the buffer ends mid-frame. */
  takeRun() {
    const frameSize = this.#frameSize
    const buffer = this.#buffer
    const start = this.#offset
    const available = buffer.length - start
    const needed = Math.min(frameSize, this.#bytesRemaining)
    let run
    if (this.#partialBytes === 0 && available >= needed) {
      const alignedLength = available === this.#bytesRemaining ? available : available - (available % frameSize)
      this.#offset += Math.min(alignedLength, Math.max(1, Math.round(RUN_BYTES / frameSize)) * frameSize)
      run = buffer.subarray(start, this.#offset)
    } else {
      this.#offset += Math.min(available, needed - this.#partialBytes)
      this.#partial ??= allocate(needed)
      this.#partial.set(buffer.subarray(start, this.#offset), this.#partialBytes)
      this.#partialBytes += this.#offset - start
      if (this.#partialBytes === needed) run = this.#partial.subarray(0, needed)
    }
    this.hasMore = this.#offset < buffer.length
    if (!run) return undefined
    this.#partialBytes = 0
    this.#bytesRemaining -= run.length
    return run
  }

  /** Throws unless the body contained all `length` bytes. */
  end() {
    if (this.#partial) freeBuffer(this.#partial)
    if (this.#bytesRemaining > 0) throw createShortReadError(this.#bytesReceived, this.#length)
  }
}
