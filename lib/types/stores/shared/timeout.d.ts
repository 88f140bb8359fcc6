export type WithTimeout = <T>(work: PromiseLike<T> | ((onProgress: () => void) => PromiseLike<T>), options?: {
    signal?: AbortSignal;
    timeout?: number;
}) => Promise<T>;
/**
 * Waits for one response. A driver error or an idle timeout becomes STORE_FAILED. An abort rejects immediately with its
 * reason. Neither a timeout nor an abort cancels `work`: the caller releases its resources.
 *
 * `work` is a pending request, or a function that sends one and calls `onProgress` whenever bytes are transferred.
 * `timeout` overrides the store's, for a request that needs lengthy server-side processing.
 *
 * @typedef {<T>(work: PromiseLike<T> | ((onProgress: () => void) => PromiseLike<T>),
 *   options?: { signal?: AbortSignal, timeout?: number }) => Promise<T>} WithTimeout
 */
export declare const DEFAULT_TIMEOUT = 30000;
/**
 * Creates the `withTimeout` of one store. `storeTimeout` is an idle timeout, reset on progress.
 *
 * A request may be queued behind others that hold all the connections or saturate the network. So its timer is also reset
 * by the progress of any request ahead of it, meaning one that began before its own last progress. The number of such
 * requests is finite, so a request on a dead connection times out however busy the store stays.
 *
 * With `monitor`, a request also fails when the server has sent nothing for all of `retryFor`. A slow operation sends nothing
 * either, so after half that time the server is pinged, and a response restarts that period.
 *
 * @param {string} server Its name in messages.
 * @param {number | string} storeTimeout Milliseconds, or text.
 * @param {object} [monitor]
 * @param {import('../network/policy.js').NetworkPolicy} monitor.networkPolicy
 * @param {(signal: AbortSignal) => Promise<unknown>} monitor.ping Resolves if the server responds.
 * @returns {WithTimeout}
 */
export declare function createTimeout(server: string, storeTimeout: number | string, monitor?: {
    networkPolicy: import('../network/policy.js').NetworkPolicy;
    ping: (signal: AbortSignal) => Promise<unknown>;
}): WithTimeout;
