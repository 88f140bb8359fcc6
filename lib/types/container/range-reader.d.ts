import type { Source } from './source.js';
import type { UnlockedContainer } from './open.js';
import type { ByteRange } from '../errors.js';
import type { Metadata } from '../format/metadata.js';
export type FileInfo = {
    size: number;
    metadata: Metadata;
    modified: Date;
    etag: string;
    chunkSize: number;
};
export type BorrowedContainer = UnlockedContainer & {
    release?: () => void;
};
/**
 * An opened header. If it has `release`, its cipher is borrowed from a cache, and is released instead of destroyed.
 * @typedef {UnlockedContainer & { release?: () => void }} BorrowedContainer
 */
/** Reads ranges of one container's plaintext, from only the frames that cover them. */
export declare class RangeReader {
    #private;
    /** @type {FileInfo} */
    info: FileInfo;
    /**
     * @param {Source} source It is closed with the reader.
     * @param {BorrowedContainer} unlocked Its cipher is destroyed or released with the reader.
     * @param {{ confirmed?: boolean, onFailure?: () => void }} [cache] `confirmed` is false if `unlocked` came from a
     *   cache and its version has not been revalidated with the store. `onFailure` lets the cache evict its entry.
     */
    constructor(source: Source, unlocked: BorrowedContainer, { confirmed, onFailure }?: {
        confirmed?: boolean;
        onFailure?: () => void;
    });
    /** Releases the keys and closes the source. Pending reads reject. */
    close(): Promise<void>;
    /**
     * Reads one range and then closes. It resolves only when the source has confirmed the version and the first buffer is
     * authenticated, so a server can still send an error response instead of the file.
     * @param {ByteRange | undefined} range
     * @param {AbortSignal} [signal]
     * @returns {Promise<AsyncIterableIterator<Uint8Array> | undefined>}
     */
    readAndClose(range: ByteRange | undefined, signal?: AbortSignal): Promise<AsyncIterableIterator<Uint8Array> | undefined>;
    /**
     * Rejects with CHANGED if the store no longer has the cached version.
     * @param {AbortSignal} [signal]
     */
    confirm(signal?: AbortSignal): Promise<void>;
    /**
     * Whether the source confirms that it still has the reader's version. It reads no frame, and never rejects.
     * @param {AbortSignal} [signal]
     */
    isCurrent(signal?: AbortSignal): Promise<boolean>;
    /**
     * Yields the plaintext of a range. If the store fails, the read resumes at the next frame, with bounded retries.
     * @param {number} start
     * @param {number} end Inclusive, and less than the size.
     * @param {AbortSignal} [signal]
     * @param {boolean} [isOnlyRead] If true, it yields READY before its first buffer, and always closes the reader.
     * @returns {AsyncGenerator<Uint8Array, void>} The caller owns each buffer.
     */
    readRange(start: number, end: number, signal?: AbortSignal, isOnlyRead?: boolean): AsyncGenerator<Uint8Array, void>;
}
