import zlib from 'node:zlib';
import type { Transform } from 'node:stream';
export type CompressionFormat = 'gzip' | 'zstd';
export type MemberOffsets = {
    storedOffset: number;
    plainOffset: number;
};
export type Codec = {
    format: CompressionFormat;
    defaultLevel: number;
    maxLevel: number;
    /**
     * The maximum uncompressed size of a member. Smaller members compress worse but seek faster.
     */
    memberBytes: number;
    /**
     * An upper bound on a member's compressed size, even for incompressible data.
     */
    maxStoredBytes: number;
    /**
     * An upper bound on the compression ratio.
     */
    maxRatio: number;
    /**
     * A prefix of a member's body that is this long decompresses to at least its first bytes.
     */
    prefixBytes: number;
    /**
     * A member's header, up to its two offsets.
     */
    signature: Buffer;
    /**
     * The length of the compressor's own header, which the member's replaces.
     */
    replacedHeaderBytes: number;
    /**
     * For `compress` and `compressSync`.
     */
    getOptions: (level: number) => object;
    compress: (bytes: Uint8Array, options: object, callback: zlib.CompressCallback) => void;
    compressSync: (bytes: Uint8Array, options?: object) => Buffer;
    /**
     * Accepts a truncated body.
     */
    decompressPrefix: (body: Buffer, maxOutputLength: number) => Buffer;
    /**
     * Reads any producer's stream.
     */
    createDecompressor: (options: {
        chunkSize: number;
        readableHighWaterMark: number;
    }) => Transform & zlib.Zlib;
    /**
     * Has no data, and so does not affect the decompressed output.
     */
    createEmptyMember: (comment: string) => Buffer;
};
/** @type {Record<CompressionFormat, Codec>} */
export declare const CODECS: Record<CompressionFormat, Codec>;
/** The largest `maxStoredBytes` of any codec. */
export declare const MAX_STORED_MEMBER_BYTES: number;
/** @type {(codec: Codec) => number} */
export declare const getMemberHeaderLength: (codec: Codec) => number;
/**
 * @param {Codec} codec
 * @param {Uint8Array} compressed The output of `codec.compress`.
 * @param {MemberOffsets} offsets
 * @returns {Buffer} A copy, with a header that stores the offsets.
 */
export declare function encodeMember(codec: Codec, compressed: Uint8Array, { storedOffset, plainOffset }: MemberOffsets): Buffer;
/**
 * @param {Codec} codec
 * @param {Buffer} body The bytes after a member's header, perhaps truncated.
 * @returns {Buffer} All data that `body` holds. Empty if it is malformed, or expands to more than a member may hold.
 */
export declare function decompressAvailable(codec: Codec, body: Buffer): Buffer;
/**
 * Finds the first member whose stored offset equals its actual offset. This excludes members inside an archived file.
 * @param {Buffer} bytes
 * @param {number} endOffset The end offset of `bytes` in the compressed stream.
 * @param {Codec} [knownCodec] By default, each codec is tried.
 * @returns {{ codec: Codec, plainOffset: number, remainder: Buffer } | undefined} `remainder` is `bytes` from that
 *   member on.
 */
export declare function findMember(bytes: Buffer, endOffset: number, knownCodec?: Codec): {
    codec: Codec;
    plainOffset: number;
    remainder: Buffer;
} | undefined;
/**
 * @param {Buffer} start The first bytes of a compressed stream.
 * @returns {boolean} False for the output of another program.
 */
export declare const startsWithMember: (start: Buffer) => boolean;
