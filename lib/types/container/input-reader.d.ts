import type { Bytes } from '../engine/platform.js';
import type { DataSource } from './pump.js';
export type AcquireOptions = {
    /**
     * The source's exact length. Fewer bytes is `TRUNCATED`, and more is `TOO_LARGE`.
     */
    size?: number;
    /**
     * The maximum length in bytes. More is `TOO_LARGE`.
     */
    limit?: number;
    /**
     * The source is a request body. It must be read from its first byte, as bytes and not as
     * decoded text. It is never closed, so that a response can still be sent.
     */
    isUpload?: boolean;
    /**
     * The source's tags verify its integrity, so its file may be rekeyed while it is read,
     * and a partly read web stream is read from its current position.
     */
    isContainer?: boolean;
    /**
     * Aborts when the sender disconnects, for a source that would then end
     * without an error.
     */
    disconnectSignal?: {
        aborted: boolean;
    };
};
/** An acquired source, as an async iterator of bytes. It retains no buffer that it has yielded. */
export declare class InputReader {
    #private;
    /** The maximum length of the source in bytes. It may be changed until the first read. */
    limit: number;
    /**
     * The estimated length in bytes, if known.
     * @type {number | undefined}
     */
    sizeHint: number | undefined;
    /** How many bytes have been read from the source. */
    received: number;
    /**
     * Set once a read has failed, whether in the source or in validation. Every later read rejects with the same error.
     * With `isAfterRelease`, the consumer had already called `return`, so the source did not cause the consumer to stop.
     * @type {{ error: unknown, isAfterRelease?: boolean } | undefined}
     */
    failure: {
        error: unknown;
        isAfterRelease?: boolean;
    } | undefined;
    /**
     * @param {DataSource} source
     * @param {AcquireOptions} options
     */
    constructor(source: DataSource, options: AcquireOptions);
    [Symbol.asyncIterator](): this;
    /** @returns {Promise<IteratorResult<Uint8Array>>} */
    next(): Promise<IteratorResult<Uint8Array>>;
    /**
     * Returns the first `length` bytes without consuming them. Call it before the first `next`.
     * @param {number} length
     * @returns {Promise<Bytes>} A copy. It is shorter only if the source is.
     */
    peek(length: number): Promise<Bytes>;
    /**
     * Closes a source that will not be read to its end. It is idempotent, and never rejects.
     * @returns {Promise<IteratorResult<Uint8Array>>} A generator closes only after its pending read, so this may never
     *   settle. Await it only if no read is pending.
     */
    return(): Promise<IteratorResult<Uint8Array>>;
    /**
     * Reads and discards the remainder of a rejected upload. Cancelling it would close the connection before the
     * response, and a client that cannot finish sending may never read the response. It never rejects.
     * @param {number} [maxBytes] The maximum number of bytes to discard. The server handles any remainder.
     */
    drain(maxBytes?: number): Promise<void>;
}
/**
 * Makes the caller the exclusive reader of `source`. Call it before the first `await`, and call the result's `return`
 * on every exit path. It throws only if `source` has an unsupported type. Other errors surface at the first read.
 * @param {DataSource} source An InputReader is returned unchanged, unless `options` adds a constraint.
 * @param {AcquireOptions} [options]
 * @returns {InputReader}
 */
export declare function acquireInput(source: DataSource, options?: AcquireOptions): InputReader;
