export type UploadCounts = {
    collectedBytes: number;
    sentBytes: number;
};
export type NetworkPolicyOptions = {
    /**
     * For a store that has no `timeout` of its own.
     */
    defaultTimeout?: number;
    /**
     * Updated by every upload.
     */
    uploadCounts?: UploadCounts;
    /**
     * Milliseconds, or text such as "2m".
     */
    retryFor?: number | string;
    /**
     * Apply `retryFor` only once the server has responded: its address may be wrong.
     */
    requireFirstResponse?: boolean;
    /**
     * The rate limit, for all requests together.
     */
    bytesPerSecond?: number;
    /**
     * Called before each backoff delay in
     * an outage, and with undefined when retrying ends.
     */
    onWait?: (wait: {
        error: Error;
        msLeft: number;
    } | undefined) => void;
    /**
     * Called when a clean-up has failed, and the operation's own error
     * cannot report it.
     */
    onCleanupFailure?: (message: string) => void;
};
export type RetryOptions = {
    /**
     * Aborts a backoff delay immediately, with the signal's reason.
     */
    signal?: AbortSignal;
    /**
     * For a request that must not be cancelled, such as a clean-up. Once this signal has
     * aborted, the request gets only `MIN_ATTEMPTS` attempts, and then fails with its own error. If both signals are
     * set, `retrySignal` must abort whenever `signal` does.
     */
    retrySignal?: AbortSignal;
};
/**
 * Running totals, whose difference is the bytes that uploads hold and have not sent.
 * @typedef {{ collectedBytes: number, sentBytes: number }} UploadCounts
 */
/**
 * @typedef {object} NetworkPolicyOptions
 * @property {number} [defaultTimeout] For a store that has no `timeout` of its own.
 * @property {UploadCounts} [uploadCounts] Updated by every upload.
 * @property {number | string} [retryFor] Milliseconds, or text such as "2m".
 * @property {boolean} [requireFirstResponse] Apply `retryFor` only once the server has responded: its address may be wrong.
 * @property {number} [bytesPerSecond] The rate limit, for all requests together.
 * @property {(wait: { error: Error, msLeft: number } | undefined) => void} [onWait] Called before each backoff delay in
 *   an outage, and with undefined when retrying ends.
 * @property {(message: string) => void} [onCleanupFailure] Called when a clean-up has failed, and the operation's own error
 *   cannot report it.
 */
/**
 * @typedef {object} RetryOptions
 * @property {AbortSignal} [signal] Aborts a backoff delay immediately, with the signal's reason.
 * @property {AbortSignal} [retrySignal] For a request that must not be cancelled, such as a clean-up. Once this signal has
 *   aborted, the request gets only `MIN_ATTEMPTS` attempts, and then fails with its own error. If both signals are
 *   set, `retrySignal` must abort whenever `signal` does.
 */
export declare class NetworkPolicy {
    #private;
    defaultTimeout: number;
    uploadCounts: UploadCounts;
    hasRateLimit: boolean;
    onCleanupFailure: ((message: string) => void) | undefined;
    /** The maximum size of one slice of a request body. Infinity without a rate limit. */
    sliceBytes: number;
    /** @param {NetworkPolicyOptions} [options] */
    constructor({ retryFor, requireFirstResponse, bytesPerSecond, onWait, onCleanupFailure, ...options }?: NetworkPolicyOptions);
    /**
     * Calls `send` until it succeeds, fails with a non-retryable error, or exhausts its retries.
     * @template T
     * @param {(isRetry: boolean) => Promise<T>} send
     * @param {RetryOptions} [options]
     * @returns {Promise<T>}
     */
    retry<T>(send: (isRetry: boolean) => Promise<T>, options?: RetryOptions): Promise<T>;
    /**
     * @param {RetryOptions} [options]
     * @returns {(error: unknown) => Promise<void>} To be called after each failure of one request. It resolves when the
     *   next attempt is due, or rejects with `error` if there is none.
     */
    createBackOff(options?: RetryOptions): (error: unknown) => Promise<void>;
    /**
     * @param {number} unresponsiveSince When the server last responded, or else when a pending request began.
     * @returns {number} The time at which that request must fail if the server still has not responded. It may be Infinity.
     */
    getOutageDeadline(unresponsiveSince: number): number;
    /**
     * @param {number} bytes They are about to be sent, or have just been received.
     * @returns {Promise<unknown> | undefined} Resolves when the rate limit admits `bytes`. Undefined without a limit.
     */
    throttle(bytes: number): Promise<unknown> | undefined;
}
