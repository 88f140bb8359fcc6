// The layout of compressed data: a series of independent members, which allows parallel compression and random access.
// Each member's header stores its offsets, so that a reader can resynchronize after damage. See docs/format.md.
//
// A `Codec` holds all that differs between gzip and zstd.

import zlib from 'node:zlib'

/** @import { Transform } from 'node:stream' */

/** @typedef {'gzip' | 'zstd'} CompressionFormat */

/**
 * The start offset of a member in the compressed stream and in the uncompressed data.
 * @typedef {{ storedOffset: number, plainOffset: number }} MemberOffsets
 */

/**
 * @typedef {object} Codec
 * @property {CompressionFormat} format
 * @property {number} defaultLevel
 * @property {number} maxLevel
 * @property {number} memberBytes The maximum uncompressed size of a member. Smaller members compress worse but seek faster.
 * @property {number} maxStoredBytes An upper bound on a member's compressed size, even for incompressible data.
 * @property {number} maxRatio An upper bound on the compression ratio.
 * @property {number} prefixBytes A prefix of a member's body that is this long decompresses to at least its first bytes.
 * @property {Buffer} signature A member's header, up to its two offsets.
 * @property {number} replacedHeaderBytes The length of the compressor's own header, which the member's replaces.
 * @property {(level: number) => object} getOptions For `compress` and `compressSync`.
 * @property {(bytes: Uint8Array, options: object, callback: zlib.CompressCallback) => void} compress
 * @property {(bytes: Uint8Array, options?: object) => Buffer} compressSync
 * @property {(body: Buffer, maxOutputLength: number) => Buffer} decompressPrefix Accepts a truncated body.
 * @property {(options: { chunkSize: number, readableHighWaterMark: number }) => Transform & zlib.Zlib} createDecompressor Reads any producer's stream.
 * @property {(comment: string) => Buffer} createEmptyMember Has no data, and so does not affect the decompressed output.
 */

const { ZSTD_c_checksumFlag, ZSTD_c_compressionLevel, ZSTD_d_windowLogMax, ZSTD_e_end, ZSTD_e_flush, Z_SYNC_FLUSH } =
  zlib.constants
const OFFSETS_BYTES = 16
const ZSTD_MEMBER_BYTES_LOG = 22
/** As in the `zstd` command, a frame that needs a window of over 128 MiB is refused. */
const ZSTD_MAX_WINDOW_LOG = 27

/**
 * An empty frame, whose magic number identifies the format to other programs, and the header of a skippable frame.
 * @param {number} length The length of the skippable frame's contents.
 */
function encodeZstdPreamble(length) {
  const bytes = Buffer.from('28b52ffd2000010000' + '5c2a4d1800000000', 'hex')
  bytes.writeUInt32LE(length, bytes.length - 4)
  return bytes
}

/** @type {Record<CompressionFormat, Codec>} */
export const CODECS = {
  gzip: {
    format: 'gzip',
    defaultLevel: 6,
    maxLevel: 9,
    memberBytes: 2 ** 19,
    maxStoredBytes: 2 ** 19 + 4096,
    maxRatio: 1032,
    prefixBytes: 512,
    // A header with an extra field, no time and no system, and the start of our subfield `CC`.
    signature: Buffer.from('1f8b08040000000000ff140043431000', 'hex'),
    replacedHeaderBytes: 10,
    getOptions: (level) => ({ level }),
    compress: zlib.gzip,
    compressSync: zlib.gzipSync,
    decompressPrefix: (body, maxOutputLength) =>
      zlib.inflateRawSync(body, { finishFlush: Z_SYNC_FLUSH, maxOutputLength }),
    createDecompressor: zlib.createGunzip,
    createEmptyMember: (comment) =>
      Buffer.from(`\x1f\x8b\x08\x10\0\0\0\0\0\xff${comment}\0\x03\0\0\0\0\0\0\0\0\0`, 'latin1'),
  },
  zstd: {
    format: 'zstd',
    defaultLevel: 3,
    // Higher levels mainly enlarge the window, beyond the size of a member.
    maxLevel: 19,
    memberBytes: 2 ** ZSTD_MEMBER_BYTES_LOG,
    maxStoredBytes: 2 ** ZSTD_MEMBER_BYTES_LOG + 2 ** 15,
    maxRatio: 2 ** 15,
    // A block decompresses only as a whole.
    prefixBytes: 2 ** 17 + 32,
    signature: Buffer.concat([encodeZstdPreamble(2 + OFFSETS_BYTES), Buffer.from('CC')]),
    replacedHeaderBytes: 0,
    // With `ZSTD_e_end`, the first write completes the frame, without a copy and with a window no larger than its data.
    getOptions: (level) => ({
      flush: ZSTD_e_end,
      params: { [ZSTD_c_compressionLevel]: level, [ZSTD_c_checksumFlag]: 1 },
    }),
    compress: zlib.zstdCompress,
    compressSync: zlib.zstdCompressSync,
    decompressPrefix: (body, maxOutputLength) =>
      zlib.zstdDecompressSync(body, {
        finishFlush: ZSTD_e_flush,
        maxOutputLength,
        params: { [ZSTD_d_windowLogMax]: ZSTD_MEMBER_BYTES_LOG },
      }),
    createDecompressor: (options) =>
      zlib.createZstdDecompress({ ...options, params: { [ZSTD_d_windowLogMax]: ZSTD_MAX_WINDOW_LOG } }),
    createEmptyMember: (comment) => Buffer.concat([encodeZstdPreamble(comment.length), Buffer.from(comment, 'latin1')]),
  },
}

/** The largest `maxStoredBytes` of any codec. */
export const MAX_STORED_MEMBER_BYTES = CODECS.zstd.maxStoredBytes

/** @type {(codec: Codec) => number} */
export const getMemberHeaderLength = ({ signature }) => signature.length + OFFSETS_BYTES

/**
 * @param {Codec} codec
 * @param {Uint8Array} compressed The output of `codec.compress`.
 * @param {MemberOffsets} offsets
 * @returns {Buffer} A copy, with a header that stores the offsets.
 */
export function encodeMember(codec, compressed, { storedOffset, plainOffset }) {
  const [body, headerLength] = [compressed.subarray(codec.replacedHeaderBytes), getMemberHeaderLength(codec)]
  const member = Buffer.allocUnsafeSlow(headerLength + body.length)
  member.set(codec.signature)
  member.writeBigUInt64LE(BigInt(storedOffset), codec.signature.length)
  member.writeBigUInt64LE(BigInt(plainOffset), codec.signature.length + 8)
  member.set(body, headerLength)
  return member
}

/**
 * @param {Codec} codec
 * @param {Buffer} body The bytes after a member's header, perhaps truncated.
 * @returns {Buffer} All data that `body` holds. Empty if it is malformed, or expands to more than a member may hold.
 */
export function decompressAvailable(codec, body) {
  try {
    return codec.decompressPrefix(body, codec.memberBytes)
  } catch {
    return Buffer.alloc(0)
  }
}

/**
 * Finds the first member whose stored offset equals its actual offset. This excludes members inside an archived file.
 * @param {Buffer} bytes
 * @param {number} endOffset The end offset of `bytes` in the compressed stream.
 * @param {Codec} [knownCodec] By default, each codec is tried.
 * @returns {{ codec: Codec, plainOffset: number, remainder: Buffer } | undefined} `remainder` is `bytes` from that
 *   member on.
 */
export function findMember(bytes, endOffset, knownCodec) {
  for (const codec of knownCodec ? [knownCodec] : Object.values(CODECS)) {
    const { signature } = codec
    const maxOffset = bytes.length - getMemberHeaderLength(codec)
    for (let offset = -1; (offset = bytes.indexOf(signature, offset + 1)) >= 0 && offset <= maxOffset;) {
      const remainder = bytes.subarray(offset)
      if (Number(remainder.readBigUInt64LE(signature.length)) !== endOffset - remainder.length) continue
      const plainOffset = Number(remainder.readBigUInt64LE(signature.length + 8))
      // Beyond the safe integers, adding a length may not advance a reader's position.
      if (Number.isSafeInteger(plainOffset)) return { codec, plainOffset, remainder }
    }
  }
}

/**
 * @param {Buffer} start The first bytes of a compressed stream.
 * @returns {boolean} False for the output of another program.
 */
export const startsWithMember = (start) =>
  Object.values(CODECS).some(({ signature }) => signature.equals(start.subarray(0, signature.length)))
