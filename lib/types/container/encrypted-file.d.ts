/// <reference lib="esnext.disposable" preserve="true" />
import type { Metadata } from '../format/metadata.js';
import type { RangeReader } from './range-reader.js';
export type RangeOptions = {
    /**
     * Default 0.
     */
    start?: number;
    /**
     * Inclusive, as in node:fs. It defaults to the last byte, and is clamped to it.
     */
    end?: number;
    signal?: AbortSignal;
};
/** @import { Metadata } from '../format/metadata.js' */
/** @import { RangeReader } from './range-reader.js' */
/**
 * @typedef {object} RangeOptions
 * @property {number} [start] Default 0.
 * @property {number} [end] Inclusive, as in node:fs. It defaults to the last byte, and is clamped to it.
 * @property {AbortSignal} [signal]
 */
/**
 * Copies a range into one buffer. If that cannot be allocated, it rejects with TOO_LARGE before it reads `buffers`.
 * @param {AsyncIterable<Uint8Array> | Uint8Array[]} buffers
 * @param {number} start
 * @param {number} end Inclusive.
 * @returns {Promise<import('../engine/platform.js').Bytes>}
 */
export declare function collectRange(buffers: AsyncIterable<Uint8Array> | Uint8Array[], start: number, end: number): Promise<import('../engine/platform.js').Bytes>;
/** An opened container. It supports any number of concurrent range reads. */
export declare class EncryptedFile {
    #private;
    /**
     * The size of the plaintext. It is authenticated.
     * @readonly
     */
    readonly size: number;
    /**
     * @readonly
     * @type {Metadata}
     */
    readonly metadata: Metadata;
    /**
     * When the container was last written, by its store's clock.
     * @readonly
     */
    readonly modified: Date;
    /** @readonly */
    readonly chunkSize: number;
    /**
     * A strong HTTP entity tag, with its quotes. It changes with each encryption and each update, and not with a rekey.
     * @readonly
     */
    readonly etag: string;
    /**
     * @param {RangeReader} reader Closed with the file.
     * @param {AbortSignal} [signal] The default for reads that have no `signal` option.
     */
    constructor(reader: RangeReader, signal?: AbortSignal);
    /**
     * Reads a range into memory. One that starts past the end is empty.
     * @param {RangeOptions} [options]
     * @returns {Promise<import('../engine/platform.js').Bytes>}
     */
    read(options?: RangeOptions): Promise<import('../engine/platform.js').Bytes>;
    /**
     * Returns an async iterator over a range, without stream overhead. The caller owns each yielded buffer.
     * @param {RangeOptions} [options]
     * @returns {AsyncGenerator<Uint8Array, void>}
     */
    pieces(options?: RangeOptions): AsyncGenerator<Uint8Array, void>;
    /**
     * Streams a range: a Readable in Node, and a ReadableStream in a browser.
     * @param {RangeOptions} [options]
     */
    createReadStream(options?: RangeOptions): import("node:stream").Readable;
    /** Zeroes the file's keys and releases its resources. Pending reads reject. */
    close(): Promise<void>;
    [Symbol.asyncDispose](): Promise<void>;
}
