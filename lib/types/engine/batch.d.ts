import type { FrameCipher, FrameKeys, FrameKind, Run } from '../format/frame-cipher.js';
import type { RejectedFrame } from '../format/frames.js';
export type BatchTask = {
    keys: FrameKeys;
    run: Run;
    input: Uint8Array;
};
export type BatchResult = {
    damaged: RejectedFrame[];
    output: Uint8Array;
};
export type Workers = {
    /**
     * Starts the workers if `bytes` reaches the
     * cipher's threshold.
     */
    startIfAboveThreshold: (bytes: number, kind: FrameKind) => void;
    /**
     * Records bytes processed on the calling thread
     * because no worker was running. Starts the workers when all jobs together reach the threshold within one time window.
     */
    recordDemand: (bytes: number, kind: FrameKind) => void;
    /**
     * Whether a worker is running and can accept a batch now.
     */
    hasCapacity: boolean;
    /**
     * The number of running workers.
     */
    running: number;
    /**
     * Call it only when `hasCapacity` is true.
     */
    runBatch: (task: BatchTask) => Promise<BatchResult>;
};
/** @import { FrameCipher, FrameKeys, FrameKind, Run } from '../format/frame-cipher.js' */
/** @import { RejectedFrame } from '../format/frames.js' */
/** @typedef {{ keys: FrameKeys, run: Run, input: Uint8Array }} BatchTask `input` is transferred to the worker. */
/** @typedef {{ damaged: RejectedFrame[], output: Uint8Array }} BatchResult `damaged` lists the frames that did not open. */
/**
 * The worker threads. The calling thread processes a batch when no worker has capacity, so work never waits for a
 * worker to start or to become idle.
 * @typedef {object} Workers
 * @property {(bytes: number, kind: FrameKind) => void} startIfAboveThreshold Starts the workers if `bytes` reaches the
 *   cipher's threshold.
 * @property {(bytes: number, kind: FrameKind) => void} recordDemand Records bytes processed on the calling thread
 *   because no worker was running. Starts the workers when all jobs together reach the threshold within one time window.
 * @property {boolean} hasCapacity Whether a worker is running and can accept a batch now.
 * @property {number} running The number of running workers.
 * @property {(task: BatchTask) => Promise<BatchResult>} runBatch Call it only when `hasCapacity` is true.
 */
/** The size of a full batch, unless a single chunk is larger. It keeps the event loop's pauses near a millisecond. */
export declare const BATCH_BYTES: number;
/**
 * @param {number} chunkSize
 * @returns {number}
 */
export declare const getChunksPerBatch: (chunkSize: number) => number;
/**
 * Seals or opens one batch, on a worker if one has capacity and otherwise on the calling thread.
 * @param {FrameCipher} frames
 * @param {Run} run
 * @param {Uint8Array} input Must not be modified until the promise settles.
 * @param {object} options
 * @param {Workers} [options.workers]
 * @param {boolean} [options.ownsInput] Takes ownership of the input's entire ArrayBuffer. Otherwise a worker gets a copy.
 * @param {Uint8Array} [options.output] The output buffer. Default: a new allocation.
 * @returns {Promise<BatchResult>}
 */
export declare function processBatch(frames: FrameCipher, run: Run, input: Uint8Array, { workers, ownsInput, output }: {
    workers?: Workers;
    ownsInput?: boolean;
    output?: Uint8Array;
}): Promise<BatchResult>;
