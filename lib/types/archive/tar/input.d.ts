export type Gap = {
    lost: number;
    error: Error;
};
export type SegmentSource = AsyncIterable<Uint8Array | Gap>;
/**
 * In a salvage, a gap represents a damaged byte range.
 * @typedef {{ lost: number, error: Error }} Gap `lost` is Infinity if nothing follows.
 */
/** @typedef {AsyncIterable<Uint8Array | Gap>} SegmentSource */
/** Skipping up to this many bytes by reading is faster than a new read, which may be a network request. */
export declare const SEEK_THRESHOLD_BYTES: number;
/** @type {(bytes: Uint8Array) => Buffer} */
export declare const toBufferView: (bytes: Uint8Array) => Buffer;
/** To skip bytes, increase `position`. Reads must not overlap, and the returned bytes are valid until the next read. */
export declare class TarInput {
    #private;
    position: number;
    /** The total size, once known. */
    size: number | undefined;
    /**
     * @param {{ segments?: SegmentSource, seek?: (position: number) => SegmentSource, position?: number, size?: number }}
     *   source Either `segments` that start at `position`, or a `seek` function that starts at any offset.
     */
    constructor({ segments, seek, position, size }: {
        segments?: SegmentSource;
        seek?: (position: number) => SegmentSource;
        position?: number;
        size?: number;
    });
    /** Whether the source has failed, and cannot be read any further. */
    get hasFailed(): boolean;
    /** Whether the last read failed because its bytes are in a gap. */
    get isInGap(): boolean;
    /** Moves to the end of the gap that the position is in. */
    skipGap(): void;
    /**
     * @param {number} length
     * @returns {Buffer | undefined} `length` bytes, if the current segment contains them. Does not advance `position`.
     */
    peek(length: number): Buffer | undefined;
    /**
     * Like `peek`, but it moves past the bytes.
     * @param {number} length
     */
    take(length: number): Buffer<ArrayBufferLike> | undefined;
    /**
     * @param {number} maxLength
     * @returns {Promise<Buffer | undefined>} At least one byte, or undefined at the end.
     */
    next(maxLength: number): Promise<Buffer | undefined>;
    /**
     * @param {number} length
     * @returns {Promise<Buffer>} It is shorter only at the end.
     */
    read(length: number): Promise<Buffer>;
    /**
     * @param {number} length
     * @returns {Promise<Buffer>} A copy. It is shorter only at the end, or at a gap.
     */
    readUpToGap(length: number): Promise<Buffer>;
    close(): Promise<void>;
}
