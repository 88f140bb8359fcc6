import type { Codec } from './codecs.js';
import type { ReadSettings, WriteSettings } from './options.js';
export type DataSource = Uint8Array | ArrayBuffer | string | Blob | ReadableStream<Uint8Array> | AsyncIterable<Uint8Array | string> | Iterable<Uint8Array | string>;
/** @import { Codec } from './codecs.js' */
/** @import { ReadSettings, WriteSettings } from './options.js' */
/**
 * Data in any supported form. Strings are encoded as UTF-8.
 * @typedef {Uint8Array | ArrayBuffer | string | Blob | ReadableStream<Uint8Array>
 *   | AsyncIterable<Uint8Array | string> | Iterable<Uint8Array | string>} DataSource
 */
/**
 * Runs a whole source through a codec and into a sink.
 * @param {AsyncIterable<unknown>} source
 * @param {(fail: (error: unknown) => void) => Codec} createCodec The codec calls `fail` if it fails between
 *   two writes, which stops the pump.
 * @param {object} [options]
 * @param {AbortSignal} [options.signal]
 * @param {(length: number) => void} [options.afterBuffer]
 * @param {boolean} [options.writesHeaderFirst] A sealer then writes its header without waiting for the source.
 * @param {() => unknown} [options.beforeEnd] Awaited when the source has ended, before the last frame is sealed. If it
 *   throws, the output is never completed.
 */
export declare function pump(source: AsyncIterable<unknown>, createCodec: (fail: (error: unknown) => void) => Codec, { signal, afterBuffer, writesHeaderFirst, beforeEnd }?: {
    signal?: AbortSignal;
    afterBuffer?: (length: number) => void;
    writesHeaderFirst?: boolean;
    beforeEnd?: () => unknown;
}): Promise<void>;
/**
 * Adapts a push-based producer to an async iterator. The producer starts at the first `next`, and is aborted if the
 * consumer returns early.
 * @param {(write: (bytes: Uint8Array) => Promise<void>, signal: AbortSignal) => Promise<unknown>} produce It transfers
 *   ownership of each buffer, and awaits each write before the next.
 * @param {AbortSignal} [signal]
 * @returns {AsyncGenerator<Uint8Array, void>}
 */
export declare function iterateProducer(produce: (write: (bytes: Uint8Array) => Promise<void>, signal: AbortSignal) => Promise<unknown>, signal?: AbortSignal): AsyncGenerator<Uint8Array, void>;
/**
 * Encrypts plaintext buffers into a container. The header is yielded before anything is read from `source`.
 * @param {AsyncIterable<unknown>} source
 * @param {WriteSettings} settings
 * @returns {AsyncGenerator<Uint8Array, void>}
 */
export declare const sealBuffers: (source: AsyncIterable<unknown>, settings: WriteSettings) => AsyncGenerator<Uint8Array, void>;
/**
 * Decrypts the buffers of a container.
 * @param {AsyncIterable<unknown>} source
 * @param {ReadSettings} settings
 * @returns {AsyncGenerator<Uint8Array, void>}
 */
export declare const openBuffers: (source: AsyncIterable<unknown>, settings: ReadSettings) => AsyncGenerator<Uint8Array, void>;
