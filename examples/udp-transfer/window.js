import { HEADER } from './protocol.js'

/** Small enough for a default socket buffer, even if all pending frames arrive at once. */
const MAX_PENDING = 128
const BATCH_SIZE = 32
const MIN_TIMEOUT_MS = 20

/** Selects the frames to request. Its memory use is independent of the file's size. */
export class Window {
  /** @type {Map<number, { requestTime: number, isRetry: boolean }>} */
  #pending = new Map()
  #nextIndex = HEADER
  /** The exclusive upper bound of requested indexes. Initially only the header is requested. */
  #endIndex = 0
  #roundTripMs = 100

  /** @param {number} index */
  isPending(index) {
    return this.#pending.has(index)
  }

  /**
   * Call it for authentic datagrams only.
   * @param {number} index
   * @param {boolean} last
   */
  markReceived(index, last) {
    const request = this.#pending.get(index)
    if (request && !request.isRetry)
      this.#roundTripMs += (performance.now() - request.requestTime - this.#roundTripMs) / 16
    this.#pending.delete(index)
    if (index === HEADER) this.#endIndex = Infinity
    if (!last) return
    this.#endIndex = index + 1
    for (const pendingIndex of this.#pending.keys()) if (pendingIndex > index) this.#pending.delete(pendingIndex)
  }

  /** Whether the last frame, and every frame before it, has arrived. */
  get isComplete() {
    return this.#nextIndex >= this.#endIndex && this.#pending.size === 0
  }

  /** @returns {number[]} The next indexes to request, or none if a batch would exceed MAX_PENDING. */
  takeNewIndexes() {
    if (this.#pending.size > MAX_PENDING - BATCH_SIZE) return []
    const length = Math.max(0, Math.min(BATCH_SIZE, this.#endIndex - this.#nextIndex))
    return Array.from({ length }, () => this.#markRequested(this.#nextIndex++, false))
  }

  /** @returns {number[]} The indexes whose requests have timed out. */
  takeTimedOutIndexes() {
    const deadline = performance.now() - Math.max(MIN_TIMEOUT_MS, 3 * this.#roundTripMs)
    // Lowest first, so that indexes past the end of the file, which never arrive, cannot starve the last frame.
    const lost = [...this.#pending].filter(([, { requestTime }]) => requestTime < deadline).slice(0, BATCH_SIZE)
    return lost.map(([index]) => this.#markRequested(index, true))
  }

  /**
   * @param {number} index
   * @param {boolean} isRetry
   */
  #markRequested(index, isRetry) {
    this.#pending.set(index, { requestTime: performance.now(), isRetry })
    return index
  }
}
