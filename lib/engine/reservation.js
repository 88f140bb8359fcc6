/** The unreserved part of the memory for the batches of all streams on this thread. */
let availableBytes = 32 * 2 ** 20

/**
 * Releases the reservation of a stream that is garbage-collected without being destroyed.
 * @type {FinalizationRegistry<{ bytes: number }>}
 */
const reservationRegistry = new FinalizationRegistry((reservation) => (availableBytes += reservation.bytes))

/**
 * One stream's reservation of batch memory. Reserving never blocks: a stream whose request is denied continues one
 * chunk at a time, so stalled streams can slow other streams but never block them.
 */
export class MemoryReservation {
  /** @type {{ bytes: number } | undefined} */
  #reservation

  /**
   * @param {number} bytes
   * @returns {boolean} Whether they were granted.
   */
  tryReserve(bytes) {
    if (bytes > availableBytes) return false
    availableBytes -= bytes
    if (!this.#reservation) reservationRegistry.register(this, (this.#reservation = { bytes: 0 }))
    this.#reservation.bytes += bytes
    return true
  }

  /** @param {number} [bytes] Default: the entire reservation. */
  release(bytes = Infinity) {
    if (!this.#reservation) return
    const released = Math.min(bytes, this.#reservation.bytes)
    this.#reservation.bytes -= released
    availableBytes += released
  }
}
