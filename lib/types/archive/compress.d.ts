import type { Input } from '../container/inputs.js';
import type { CompressOptions } from './compression/queue.js';
/**
 * Compresses `source` to standard gzip or zstd on all cores, as input for `encryptFile` or `vault.put`. Fails if a source file
 * changes while it is read. The result can be iterated once. A second iteration fails with `BODY_CONSUMED`.
 * @param {Input} source
 * @param {CompressOptions & { failIfEmpty?: boolean }} [options] With `failIfEmpty`, an empty source is `EMPTY_INPUT`.
 * @returns {AsyncIterable<Uint8Array> & { bytesRead: number }}
 */
export declare function compress(source: Input, options?: CompressOptions & {
    failIfEmpty?: boolean;
}): AsyncIterable<Uint8Array> & {
    bytesRead: number;
};
