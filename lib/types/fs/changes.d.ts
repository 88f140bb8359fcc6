import fs from 'node:fs';
import type { BigIntStats, Stats } from 'node:fs';
export type FileStream = fs.ReadStream & {
    fd: number;
    start?: number;
    end: number;
};
export type ReadRange = {
    start: number;
    length: number;
    key: Uint8Array;
    checksum: Buffer;
};
/**
 * Whether the bytes read from an open file may be a mixture of two versions.
 *
 * A writer can restore a file's mtime, but not its ctime. Link, unlink, rename, chmod and chown change the ctime too, and
 * so overwrite the only record of an earlier write. Therefore every ctime change counts.
 * @template {Stats | BigIntStats} FileStats
 * @param {FileStats} before Taken before the first read.
 * @param {FileStats} after Taken from the same descriptor, after the last read.
 * @returns {boolean}
 */
export declare const wasModified: <FileStats extends Stats | BigIntStats>(before: FileStats, after: FileStats) => boolean;
/**
 * @param {fs.ReadStream | { fd: number }} stream
 * @returns {Stats | undefined} Undefined if the stream is not open, or uses a custom `fs` implementation, such as an in-memory one.
 */
export declare function statStream(stream: fs.ReadStream | {
    fd: number;
}): Stats | undefined;
/**
 * Makes a stream from `fs.createReadStream` fail with CHANGED instead of ending, if it read a mixture of two versions.
 * Programs stream logs during appends and rotations, and byte ranges while other ranges are written. So if the file has
 * changed in such a way, the bytes are read a second time and compared.
 * @param {unknown} source Any other value is ignored.
 */
export declare function watchFileStream(source: unknown): void;
