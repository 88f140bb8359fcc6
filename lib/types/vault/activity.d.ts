import type { VaultState } from './state.js';
export type VaultEvent = {
    /**
     * The name of the vault's method.
     */
    operation: string;
    id?: string;
    /**
     * The destination of a copy or a move.
     */
    to?: string;
    prefix?: string;
    /**
     * The number of plaintext bytes, set when the operation ends.
     */
    bytes?: number;
    /**
     * The number of objects that were listed, removed or rekeyed.
     */
    count?: number;
    /**
     * The length of the report's `failed`.
     */
    failedCount?: number;
    error?: unknown;
};
/** @type {(vault: VaultState) => boolean} The parts of unfinished uploads are internal, so they are not traced. */
export declare const isTraced: (vault: VaultState) => boolean;
/**
 * Runs `operation`, and publishes `event` if the channel has a subscriber.
 * @template T
 * @param {VaultState} vault
 * @param {VaultEvent} event
 * @param {(vault: VaultState) => Promise<T>} operation Called synchronously.
 * @returns {Promise<T>}
 */
export declare function traceOperation<T>(vault: VaultState, event: VaultEvent, operation: (vault: VaultState) => Promise<T>): Promise<T>;
/**
 * Traces a generator from its first `next` to its end. It adds up the items in `event.bytes` if that is set, and otherwise
 * counts them in `event.count`.
 * @template T
 * @param {VaultState} vault
 * @param {VaultEvent} event
 * @param {AsyncGenerator<T>} generator
 * @returns {AsyncGenerator<T>}
 */
export declare function traceIteration<T>(vault: VaultState, event: VaultEvent, generator: AsyncGenerator<T>): AsyncGenerator<T>;
/** Counts a vault's pending operations, so that an app can wait for them before it exits. */
export declare class ActivityTracker {
    #private;
    /**
     * Increments the count of pending operations.
     * @returns {() => void} Decrements it. Idempotent.
     */
    begin(): () => void;
    /**
     * Counts `promise` as pending until it settles or is garbage collected. The caller must still handle a rejection.
     * @template T
     * @param {Promise<T>} promise
     * @returns {Promise<T>} Settles as `promise` does.
     */
    track<T>(promise: Promise<T>): Promise<T>;
    /**
     * Counts `generator` as pending only during a `next` or `return` call, so an abandoned generator does not block `idle`.
     * @template T
     * @param {AsyncGenerator<T>} generator
     * @returns {AsyncGenerator<T>} The same object.
     */
    trackSteps<T>(generator: AsyncGenerator<T>): AsyncGenerator<T>;
    /**
     * A cheaper `track`, for a promise that is always awaited. It suppresses Node's unhandled rejection report.
     * @template T
     * @param {Promise<T>} promise
     * @returns {Promise<T>} The same promise.
     */
    watch<T>(promise: Promise<T>): Promise<T>;
    /** Resolves when no operation is pending, including those that started during the wait. */
    idle(): Promise<void>;
}
