/** A counting semaphore that limits the total bytes that concurrent operations hold. */
export declare class ByteBudget {
    #private;
    /** @param {number} capacity In bytes. */
    constructor(capacity: number);
    /**
     * Reserves `bytes` if they are available, without waiting.
     * @param {number} bytes
     * @returns {boolean} If true, `release` must follow.
     */
    tryReserve(bytes: number): boolean;
    /**
     * Waits in FIFO order until `bytes` are reserved. A request larger than the capacity is admitted alone.
     * @param {number} bytes
     * @param {AbortSignal} [signal]
     * @returns {Promise<void>} Unless it rejects, `release` must follow.
     */
    reserve(bytes: number, signal?: AbortSignal): Promise<void>;
    /** @param {number} bytes */
    release(bytes: number): void;
    /**
     * Runs `operation` once `bytes` are reserved, and releases them when it settles.
     * @template T
     * @param {number} bytes
     * @param {() => Promise<T>} operation
     * @param {AbortSignal} [signal] Aborts the wait for the reservation.
     * @returns {Promise<T>}
     */
    withReservation<T>(bytes: number, operation: () => Promise<T>, signal?: AbortSignal): Promise<T>;
}
