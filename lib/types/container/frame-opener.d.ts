import type { Bytes } from '../engine/platform.js';
import type { Metadata } from '../format/metadata.js';
import type { ReadOptions } from './options.js';
export type OpenedFrame = {
    data: Bytes;
    /**
     * The plaintext offset of `data`.
     */
    offset: number;
    /**
     * The plaintext is complete only when this frame and all earlier ones have been opened.
     */
    last: boolean;
};
export type FrameOpener = {
    metadata: Metadata;
    /**
     * Frame i starts at `headerSize + i * frameSize` in the container.
     */
    headerSize: number;
    /**
     * Of every frame but the last, which is shorter.
     */
    frameSize: number;
    chunkSize: number;
    /**
     * Rejects with CHUNK_DAMAGED,
     * END_DAMAGED or BAD_SIGNATURE unless `frame` is this container's frame at `index`.
     */
    open: (index: number, frame: Uint8Array | ArrayBuffer) => Promise<OpenedFrame>;
    /**
     * Zeroes the keys.
     */
    close: () => void;
};
/** @import { Bytes } from '../engine/platform.js' */
/** @import { Metadata } from '../format/metadata.js' */
/** @import { ReadOptions } from './options.js' */
/**
 * @typedef {object} OpenedFrame
 * @property {Bytes} data
 * @property {number} offset The plaintext offset of `data`.
 * @property {boolean} last The plaintext is complete only when this frame and all earlier ones have been opened.
 */
/**
 * @typedef {object} FrameOpener
 * @property {Metadata} metadata
 * @property {number} headerSize Frame i starts at `headerSize + i * frameSize` in the container.
 * @property {number} frameSize Of every frame but the last, which is shorter.
 * @property {number} chunkSize
 * @property {(index: number, frame: Uint8Array | ArrayBuffer) => Promise<OpenedFrame>} open Rejects with CHUNK_DAMAGED,
 *   END_DAMAGED or BAD_SIGNATURE unless `frame` is this container's frame at `index`.
 * @property {() => void} close Zeroes the keys.
 */
/**
 * Opens frames one at a time, in any order. Nothing here seals: a second frame under one index would reuse its nonce.
 * @param {Uint8Array | ArrayBuffer} header A container's header. Bytes after it are ignored.
 * @param {Omit<ReadOptions, 'pool'>} options
 * @returns {Promise<FrameOpener>}
 */
export declare function createFrameOpener(header: Uint8Array | ArrayBuffer, options: Omit<ReadOptions, 'pool'>): Promise<FrameOpener>;
