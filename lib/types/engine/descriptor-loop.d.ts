/**
 * The engine's loop for a job whose endpoints are both descriptors. Every thread runs the same loop: it claims the next
 * batch, reads it, seals or opens it, and writes it. No batch passes between threads, and each thread reuses its own
 * memory. Threads synchronize only through shared memory, so a worker continues while the calling thread's event loop
 * is busy.
 *
 * Until a worker joins, the calling thread's writes run on a libuv thread while it processes the next batch. For AES-GCM
 * that keeps two cores busy with no worker to start.
 *
 * Threads access a file concurrently, with positional I/O. A pipe is accessed sequentially, by one thread at a time. So is
 * the tail of a file, which is read until EOF whatever size the file reported.
 *
 * Invariants:
 * - A chunk is assigned to one thread, once, and is never retried. So no nonce seals two plaintexts.
 * - Only authenticated chunks are written. A pipe receives all chunks before the first damaged one, and none after it.
 * - The loop handles only complete chunks. descriptor-job.js handles the last one, once the input has ended cleanly.
 */
import type { Direction, FrameCipher } from '../format/frame-cipher.js';
import type { SharedState } from './shared-state.js';
export type Endpoint = {
    fd: number;
    /**
     * The offset of chunk 0. Null for a pipe, or a sequentially accessed file.
     */
    position: number | null;
};
export type DescriptorJob = {
    direction: Direction;
    chunksPerBatch: number;
    /**
     * `chunks` is the number of chunks that are read
     * concurrently, in whole batches.
     */
    from: Endpoint & {
        isPipe: boolean;
        chunks: number;
    };
    to: Endpoint;
    /**
     * The memory of a `SharedState`.
     */
    state: ArrayBufferLike;
    /**
     * Shared memory for the partial chunk that follows a sequential read.
     */
    carry: Uint8Array;
};
export type ThreadIo = {
    state: SharedState;
    /**
     *   Returns 0 at EOF, and undefined if polling a pipe timed out.
     */
    read: (bytes: Uint8Array, position: number | null) => number | undefined | Promise<number | undefined>;
    write: (bytes: Uint8Array, position: number | null) => void | Promise<void>;
    /**
     * `write` runs on another thread, so the next batch can be processed meanwhile.
     * It must then stop the job instead of rejecting.
     */
    writesInBackground?: boolean;
    /**
     * Called when this thread has written a batch.
     */
    onWritten?: () => void;
};
export type Outcome = {
    batches: number;
    rejectedFrame?: import('../format/frames.js').RejectedFrame;
    /**
     * A file that shrank has the code EOF.
     */
    failure?: {
        code?: string;
        syscall?: string;
        message: string;
    };
};
export type Batch = {
    first: number;
    chunks: number;
};
/** @import { Direction, FrameCipher } from '../format/frame-cipher.js' */
/** @import { SharedState } from './shared-state.js' */
/**
 * The input or the output of a job.
 * @typedef {object} Endpoint
 * @property {number} fd
 * @property {number | null} position The offset of chunk 0. Null for a pipe, or a sequentially accessed file.
 */
/**
 * The job description that all threads share.
 * @typedef {object} DescriptorJob
 * @property {Direction} direction
 * @property {number} chunksPerBatch
 * @property {Endpoint & { isPipe: boolean, chunks: number }} from `chunks` is the number of chunks that are read
 *   concurrently, in whole batches.
 * @property {Endpoint} to
 * @property {ArrayBufferLike} state The memory of a `SharedState`.
 * @property {Uint8Array} carry Shared memory for the partial chunk that follows a sequential read.
 */
/**
 * One thread's I/O functions and state view. A worker blocks in these calls, and the calling thread awaits them.
 * @typedef {object} ThreadIo
 * @property {SharedState} state
 * @property {(bytes: Uint8Array, position: number | null) => number | undefined | Promise<number | undefined>} read
 *   Returns 0 at EOF, and undefined if polling a pipe timed out.
 * @property {(bytes: Uint8Array, position: number | null) => void | Promise<void>} write
 * @property {boolean} [writesInBackground] `write` runs on another thread, so the next batch can be processed meanwhile.
 *   It must then stop the job instead of rejecting.
 * @property {() => void} [onWritten] Called when this thread has written a batch.
 */
/**
 * One thread's result. A failure is returned as data, because an error that is thrown in a worker loses its `code`.
 * @typedef {object} Outcome
 * @property {number} batches
 * @property {import('../format/frames.js').RejectedFrame} [rejectedFrame]
 * @property {{ code?: string, syscall?: string, message: string }} [failure] A file that shrank has the code EOF.
 */
/** @typedef {{ first: number, chunks: number }} Batch The index of its first chunk, and its chunk count. */
/** One thread's loop in a descriptor job. */
export declare class DescriptorLoop {
    #private;
    /**
     * @param {DescriptorJob} job
     * @param {FrameCipher} frames
     * @param {ThreadIo} io
     */
    constructor(job: DescriptorJob, frames: FrameCipher, io: ThreadIo);
    /**
     * Runs until the input ends or the job stops. A worker also returns when polling an idle pipe times out.
     * @param {() => boolean | Promise<boolean>} shouldContinue Called after each batch.
     * @returns {Promise<Outcome>}
     */
    run(shouldContinue: () => boolean | Promise<boolean>): Promise<Outcome>;
}
