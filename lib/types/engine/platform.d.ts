/** The Node implementation of `#platform`. `./platform.browser.js` exports the same names. */
import { Readable } from 'node:stream';
export { tracingChannel } from 'node:diagnostics_channel';
export { freeBuffer, freeBackingBuffer } from '../crypto/node/memory.js';
export { watchFileStream } from '../fs/changes.js';
export { checkChildExit } from './child-output.js';
export { wasHttp2Reset } from './http2-resets.js';
export { getPoolWorkers } from './pool.js';
export declare const loadPMap: () => Promise<typeof import("p-map")>;
/** Returns a function that runs a callback in the current async context. */
export declare const captureAsyncContext: () => <R, TArgs extends any[]>(fn: (...args: TArgs) => R, ...args: TArgs) => R;
export type Bytes = Buffer;
/** @typedef {Buffer} Bytes The byte array type that the API returns. */
/**
 * @param {number} length
 * @returns {Bytes} A view of an entire new ArrayBuffer, not zeroed.
 */
export declare const allocate: (length: number) => Bytes;
/**
 * Yields to the event loop.
 * @returns {Promise<void>}
 */
export declare const yieldToEventLoop: () => Promise<void>;
/**
 * Resolves for the requests of one event loop iteration together, once all of them are parsed. Their microtasks then
 * interleave, so each step runs for the whole batch while its code is in the CPU cache, and the responses are written
 * consecutively. An idle server delays a request only until its event loop's next phase.
 * @returns {Promise<void> | undefined}
 */
export declare function joinRequestBatch(): Promise<void> | undefined;
/**
 * Calls `onFinished` when the readable side of `stream` has ended, failed or closed prematurely.
 * @param {Readable} stream
 * @param {(error?: unknown) => void} onFinished
 */
export declare const watchStreamEnd: (stream: Readable, onFinished: (error?: unknown) => void) => undefined;
/**
 * Creates the platform's native readable stream.
 * @param {(signal: AbortSignal) => AsyncIterator<Uint8Array>} start Called at the first read. The signal aborts when
 *   the stream is destroyed.
 * @param {AbortSignal} [signal]
 * @returns {Readable}
 */
export declare function createReadable(start: (signal: AbortSignal) => AsyncIterator<Uint8Array>, signal?: AbortSignal): Readable;
/** @type {typeof import('../fs/locate-path.js').locatePath} Few commands need it, so it is loaded on first use. */
export declare const locatePath: typeof import('../fs/locate-path.js').locatePath;
/** @type {typeof import('../fs/root-guard.js').createRootGuard} Loaded on first use. */
export declare const createRootGuard: typeof import('../fs/root-guard.js').createRootGuard;
/** @type {typeof import('../fs/store-links.js').findListingFailures} Loaded on first use. */
export declare const findListingFailures: typeof import('../fs/store-links.js').findListingFailures;
