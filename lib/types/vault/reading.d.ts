import { EncryptedFile } from '../container/encrypted-file.js';
import type { ContainerInfo } from '../container/open.js';
import type { FileInfo } from '../container/range-reader.js';
import type { ByteRange } from '../errors.js';
import type { Metadata } from '../format/metadata.js';
import type { ObjectCall } from './object-call.js';
export type VerifyOptions = {
    onProgress?: (progress: {
        done: number;
        total?: number;
    }) => void;
};
/**
 * @param {ObjectCall} call
 * @returns {Promise<EncryptedFile>}
 */
export declare function openObject(call: ObjectCall): Promise<EncryptedFile>;
export type RangeSelector = (file: FileInfo) => ByteRange | undefined | Promise<ByteRange | undefined>;
/** @typedef {(file: FileInfo) => ByteRange | undefined | Promise<ByteRange | undefined>} RangeSelector */
/**
 * @param {ObjectCall} call
 * @param {RangeSelector} selectRange
 * @returns {Promise<{ file: FileInfo, body?: AsyncIterableIterator<Uint8Array> }>}
 */
export declare function openObjectRange(call: ObjectCall, selectRange: RangeSelector): Promise<{
    file: FileInfo;
    body?: AsyncIterableIterator<Uint8Array>;
}>;
/**
 * Wraps `selectRange`, so that it records the length of the selected range in `event.bytes`.
 * @param {RangeSelector} selectRange
 * @param {{ bytes: number }} event
 * @returns {RangeSelector}
 */
export declare const withRangeTracing: (selectRange: RangeSelector, event: {
    bytes: number;
}) => RangeSelector;
/**
 * Reads a range into memory. If the object is replaced meanwhile, it restarts with the new version.
 * @param {ObjectCall} call
 * @param {Partial<ByteRange>} options
 * @returns {Promise<import('../engine/platform.js').Bytes>}
 */
export declare function readObjectBytes(call: ObjectCall, options: Partial<ByteRange>): Promise<import('../engine/platform.js').Bytes>;
/**
 * Creates a stream that opens the object at its first read.
 * @param {ObjectCall} call
 * @param {Partial<ByteRange>} options
 */
export declare function createObjectStream(call: ObjectCall, options: Partial<ByteRange>): import("node:stream").Readable;
/**
 * @param {ObjectCall} call
 * @returns {Promise<import('./vault.js').FileStats>}
 */
export declare function statObject(call: ObjectCall): Promise<import('./vault.js').FileStats>;
/**
 * @param {ObjectCall} call
 * @returns {Promise<boolean>}
 */
export declare function hasObject({ source, signal }: ObjectCall): Promise<boolean>;
/**
 * @param {ObjectCall} call
 * @returns {Promise<ContainerInfo & { etag: string }>}
 */
export declare function inspectObject(call: ObjectCall): Promise<ContainerInfo & {
    etag: string;
}>;
/**
 * Authenticates every frame, bypassing the cache. If the object is replaced or rekeyed concurrently, it restarts with
 * the new version.
 * @param {ObjectCall} call
 * @param {VerifyOptions} options
 * @returns {Promise<{ size: number, metadata: Metadata }>}
 */
export declare function verifyObject(call: ObjectCall, { onProgress }: VerifyOptions): Promise<{
    size: number;
    metadata: Metadata;
}>;
