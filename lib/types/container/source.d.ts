import type { Header } from '../format/header.js';
import type { Store, StoreRead, StoreReadOptions } from '../stores/contract.js';
export type DownloadVerifier = typeof import('../stores/verify-download.js').verifyDownload;
export type Source = {
    read: (options: StoreReadOptions) => Promise<StoreRead>;
    /**
     * If false, `read` rejects, and only `readAll` is usable.
     */
    seekable?: boolean;
    /**
     * Reads the entire source, once. Without it,
     * `readSourceBuffers` uses `read`.
     */
    readAll?: (options: ReadAllOptions) => AsyncIterable<unknown>;
    /**
     * Present if the size is known without a read.
     */
    size?: number;
    /**
     * The estimated size of a stream.
     */
    sizeHint?: number;
    /**
     * Set if no tag will authenticate the bytes. `readSourceBuffers` applies it.
     */
    verify?: DownloadVerifier;
    close?: () => Promise<void>;
};
export type ReadAllOptions = {
    zeroBadSectors?: boolean;
    signal?: AbortSignal;
};
export type StoreObject = {
    store: Store;
    id: string;
};
export type SourceState = {
    version: string;
    size: number;
    modified: Date;
};
/** @import { Header } from '../format/header.js' */
/** @import { Store, StoreRead, StoreReadOptions } from '../stores/contract.js' */
/** @typedef {typeof import('../stores/verify-download.js').verifyDownload} DownloadVerifier */
/**
 * Its `read` is a store's `read` with the id bound. Bytes, files, Blobs and streams are adapted to the same interface.
 * @typedef {object} Source
 * @property {(options: StoreReadOptions) => Promise<StoreRead>} read
 * @property {boolean} [seekable] If false, `read` rejects, and only `readAll` is usable.
 * @property {(options: ReadAllOptions) => AsyncIterable<unknown>} [readAll] Reads the entire source, once. Without it,
 *   `readSourceBuffers` uses `read`.
 * @property {number} [size] Present if the size is known without a read.
 * @property {number} [sizeHint] The estimated size of a stream.
 * @property {DownloadVerifier} [verify] Set if no tag will authenticate the bytes. `readSourceBuffers` applies it.
 * @property {() => Promise<void>} [close]
 */
/** @typedef {{ zeroBadSectors?: boolean, signal?: AbortSignal }} ReadAllOptions */
/** @typedef {{ store: Store, id: string }} StoreObject */
/** @typedef {{ version: string, size: number, modified: Date }} SourceState */
/**
 * @param {Source} source
 * @param {StoreReadOptions} options
 * @returns {Promise<SourceState & { bytes: Uint8Array }>}
 */
export declare function readBytes(source: Source, options: StoreReadOptions): Promise<SourceState & {
    bytes: Uint8Array;
}>;
/**
 * @param {Source} source
 * @param {AbortSignal} [signal]
 * @returns {Promise<SourceState & { header: Header, start: Uint8Array }>} `start` is all that was read.
 */
export declare function readHeader(source: Source, signal?: AbortSignal): Promise<SourceState & {
    header: Header;
    start: Uint8Array;
}>;
/**
 * Reads the header. The returned `source` is pinned to that version, and serves the header from memory.
 * @param {Source} source
 * @param {AbortSignal} [signal]
 * @returns {Promise<{ header: Header, size: number, source: Source }>}
 */
export declare function pinVersion(source: Source, signal?: AbortSignal): Promise<{
    header: Header;
    size: number;
    source: Source;
}>;
/**
 * @param {Uint8Array} bytes
 * @returns {Source}
 */
export declare function createBytesSource(bytes: Uint8Array): Source;
/**
 * @param {any} value
 * @returns {value is StoreObject}
 */
export declare const isStoreObject: (value: any) => value is StoreObject;
/**
 * @param {Pick<Store, 'read'>} store
 * @param {string} id
 * @returns {Source}
 */
export declare function createStoreSource(store: Pick<Store, 'read'>, id: string): Source;
/**
 * Reads one version of a source from start to end. If the store fails, the read resumes at the current offset, with
 * bounded retries. No connection or descriptor is held until the first buffer is requested.
 * @param {Source} source
 * @param {ReadAllOptions} [options]
 * @returns {Promise<{ buffers: AsyncIterable<unknown>, size?: number }>}
 */
export declare function readSourceBuffers(source: Source, options?: ReadAllOptions): Promise<{
    buffers: AsyncIterable<unknown>;
    size?: number;
}>;
