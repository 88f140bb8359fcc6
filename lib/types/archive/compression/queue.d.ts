import type { CompressionFormat, MemberOffsets } from './members.js';
export type CompressOptions = {
    /**
     * Default `gzip`.
     */
    format?: CompressionFormat;
    /**
     * For gzip from 1 to 9, default 6. For zstd from 1 to 19, default 3.
     */
    level?: number;
    /**
     * How many members are compressed at once. Default: the number of cores.
     */
    threads?: number;
};
export type Member = MemberOffsets & {
    bytes: Buffer;
    plainEnd: number;
};
export declare const COMPRESS_OPTIONS: string[];
/**
 * Validates `options`, and applies the defaults.
 * @param {CompressOptions} options
 */
export declare function resolveCompressOptions({ format, level, threads }: CompressOptions): {
    codec: import("./members.js").Codec;
    threads: number;
    level: number;
};
export declare class MemberQueue {
    #private;
    codec: import("./members.js").Codec;
    /** The total length of the members yielded so far. */
    storedOffset: number;
    /** @param {CompressOptions} options */
    constructor(options: CompressOptions);
    /** @param {number} size The total uncompressed size. Set it before adding the last segment. */
    setPlainSize(size: number): void;
    /** @param {Uint8Array} segment From a `SegmentBuffer`. The queue takes ownership and frees it after compression. */
    add(segment: Uint8Array): void;
    /**
     * Yields members until the queue has capacity for another segment.
     * @param {boolean} [drainAll] Drains the queue completely.
     * @returns {AsyncGenerator<Member>}
     */
    take(drainAll?: boolean): AsyncGenerator<Member>;
    close(): Promise<void>;
}
