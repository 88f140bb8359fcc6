/**
 * Frame arithmetic. Plaintext is split into fixed-size chunks, and a frame is an encrypted chunk with its tag.
 * The last chunk is always shorter than the others, even if that makes it empty, so a reader can identify it.
 */
import { ChunkcryptError } from '../errors.js';
export type FrameLayout = {
    chunkSize: number;
    overhead: number;
};
export type RejectedFrame = {
    index: number;
    isForged: boolean;
};
/** @typedef {{ chunkSize: number, overhead: number }} FrameLayout A header and a FrameCipher both have it. */
/** @typedef {{ index: number, isForged: boolean }} RejectedFrame A forged frame has a valid tag and an invalid signature. */
export declare const MIN_CHUNK_SIZE = 512;
export declare const MAX_CHUNK_SIZE: number;
export declare const DEFAULT_CHUNK_SIZE = 65536;
/** @type {(signed?: boolean) => number} How many bytes longer a frame is than its chunk. */
export declare const getFrameOverhead: (signed?: boolean) => number;
/**
 * Throws LIMIT if `size` exceeds the maximum plaintext size.
 * @param {number} size
 * @returns {number}
 */
export declare function checkPlaintextSize(size: number): number;
/**
 * Returns the total length of all frames. This is the inverse of `getPlaintextSize`.
 * @param {number} size The length of the plaintext.
 * @param {FrameLayout} layout
 * @returns {number}
 */
export declare function getFramesSize(size: number, { chunkSize, overhead }: FrameLayout): number;
/**
 * Returns the length of the plaintext, or throws TRUNCATED if the last frame is shorter than its overhead.
 * @param {number} size The total length of all frames.
 * @param {FrameLayout} layout
 * @returns {number}
 */
export declare function getPlaintextSize(size: number, { chunkSize, overhead }: FrameLayout): number;
/**
 * Finds the frames that cover the plaintext from `start` to `end` inclusive. `offset` counts from frame 0.
 * @param {number} start
 * @param {number} end Less than `size`.
 * @param {number} size The length of the plaintext.
 * @param {FrameLayout} layout
 * @returns {{ index: number, offset: number, length: number }}
 */
export declare function planRange(start: number, end: number, size: number, layout: FrameLayout): {
    index: number;
    offset: number;
    length: number;
};
/**
 * A frame's nonce encodes its index and whether it is the last, so reordering or truncation fails authentication.
 * @param {number} index
 * @param {boolean} last
 * @returns {Uint8Array}
 */
export declare function createFrameNonce(index: number, last: boolean): Uint8Array;
/**
 * @param {number} size The plaintext length of the complete frames before the truncation.
 * @returns {ChunkcryptError}
 */
export declare function createTruncatedContainerError(size: number): ChunkcryptError;
/**
 * @param {RejectedFrame} frame
 * @param {number} length The length of the chunk. Only the last one is shorter than `chunkSize`.
 * @param {number} chunkSize
 * @returns {ChunkcryptError}
 */
export declare function createDamagedChunkError({ index, isForged }: RejectedFrame, length: number, chunkSize: number): ChunkcryptError;
/**
 * The error for a store that returned too few or too many bytes. It does not imply that the container is damaged.
 * @param {number} returnedBytes
 * @param {number} requestedBytes
 * @returns {ChunkcryptError}
 */
export declare function createShortReadError(returnedBytes: number, requestedBytes: number): ChunkcryptError;
