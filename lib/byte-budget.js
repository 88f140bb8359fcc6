/** A counting semaphore that limits the total bytes that concurrent operations hold. */
export class ByteBudget {
  #capacity
  #reservedBytes = 0
  /** @type {Set<{ bytes: number, admit: () => void }>} */
  #waiters = new Set()

  /** @param {number} capacity In bytes. */
  constructor(capacity) {
    this.#capacity = capacity
  }

  /**
   * Reserves `bytes` if they are available, without waiting.
   * @param {number} bytes
   * @returns {boolean} If true, `release` must follow.
   */
  tryReserve(bytes) {
    if (this.#reservedBytes + bytes > this.#capacity) return false
    this.#reservedBytes += bytes
    return true
  }

  /**
   * Waits in FIFO order until `bytes` are reserved. A request larger than the capacity is admitted alone.
   * @param {number} bytes
   * @param {AbortSignal} [signal]
   * @returns {Promise<void>} Unless it rejects, `release` must follow.
   */
  reserve(bytes, signal) {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted()
      const admit = () => {
        signal?.removeEventListener('abort', onAbort)
        resolve()
      }
      const onAbort = () => {
        this.#waiters.delete(waiter)
        this.#admitWaiters()
        reject(signal?.reason)
      }
      const waiter = { bytes, admit }
      signal?.addEventListener('abort', onAbort, { once: true })
      this.#waiters.add(waiter)
      this.#admitWaiters()
    })
  }

  /** @param {number} bytes */
  release(bytes) {
    this.#reservedBytes -= bytes
    this.#admitWaiters()
  }

  /**
   * Runs `operation` once `bytes` are reserved, and releases them when it settles.
   * @template T
   * @param {number} bytes
   * @param {() => Promise<T>} operation
   * @param {AbortSignal} [signal] Aborts the wait for the reservation.
   * @returns {Promise<T>}
   */
  async withReservation(bytes, operation, signal) {
    await this.reserve(bytes, signal)
    try {
      return await operation()
    } finally {
      this.release(bytes)
    }
  }

  #admitWaiters() {
    for (const waiter of this.#waiters) {
      if (this.#reservedBytes > 0 && this.#reservedBytes + waiter.bytes > this.#capacity) return
      this.#waiters.delete(waiter)
      this.#reservedBytes += waiter.bytes
      waiter.admit()
    }
  }
}
