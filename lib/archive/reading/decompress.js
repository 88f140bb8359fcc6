// Detects the compression of a plaintext from any producer, and decompresses its tar in bounded memory.

import { constants } from 'node:zlib'
import { freeBackingBuffer } from '../../crypto/node/memory.js'
import { ChunkcryptError, escapeControls, getErrorMessage, hasCode, quote } from '../../errors.js'
import { CODECS, findMember, getMemberHeaderLength, MAX_STORED_MEMBER_BYTES } from '../compression/members.js'
import { TAR_BLOCK_BYTES, decodeBlock, isTarHeader, getPaddingLength } from '../tar/blocks.js'
import { createBadArchiveError } from '../tar/reader.js'

/** @import { Codec } from '../compression/members.js' */
/** @import { Gap, TarInput } from '../tar/input.js' */

const OUTPUT_BYTES = 2 * 2 ** 20
/** The decompressor runs on another thread, this far ahead of its consumer. */
const READ_AHEAD_BYTES = 2 * OUTPUT_BYTES
/** zstd's error for a frame header that exceeds `ZSTD_d_windowLogMax`. */
const WINDOW_TOO_LARGE = /requires too much memory/
const TRUNCATION_MESSAGE = 'unexpected end of file'
const EMPTY_ZSTD_FRAME = CODECS.zstd.createEmptyMember('')
/** The first bytes of each format, in hex. A zstd file may start with a frame that is to be skipped. */
const FORMATS = {
  gzip: /^1f8b08/,
  zstd: /^(28b52ffd|5.2a4d18)/,
  xz: /^fd377a585a00/,
  bzip2: /^425a683/,
  lz4: /^04224d18/,
}

/**
 * @param {Buffer} start The plaintext's first block.
 * @param {string} name
 * @returns {Codec | undefined}
 */
export function detectCompression(start, name) {
  if (isTarHeader(start)) return undefined
  const [format] = Object.entries(FORMATS).find(([, magic]) => magic.test(start.toString('hex', 0, 6))) ?? []
  if (format === undefined) return undefined
  if (format === 'gzip' || format === 'zstd') return CODECS[format]
  const message = `${quote(name)} is compressed with ${format}, and only gzip and zstd are read. Pipe "decrypt -o -" into ${format} -d and tar.`
  throw new ChunkcryptError('UNSUPPORTED', message)
}

/**
 * @param {Pick<TarInput, 'next'>} input
 * @param {Buffer} [buffer] Bytes already read from `input`.
 * @returns {Promise<Buffer | undefined>} The next bytes, from the first that is not zero. Undefined at the end of `input`.
 */
async function skipZeros(input, buffer) {
  for (; (buffer ??= await input.next(Infinity)); buffer = undefined) {
    const index = buffer.findIndex((byte) => byte !== 0)
    if (index !== -1) return buffer.subarray(index)
  }
}

/**
 * Node consumes up to three bytes of a frame's magic number, and reports no truncation if the input ends there. It then
 * does not consume a further frame.
 * @param {ReturnType<Codec['createDecompressor']>} stream A zstd decompressor that has consumed all its input. If that
 *   ends elsewhere within a frame, `stream` fails.
 */
async function isAtFrameBoundary(stream) {
  await new Promise((resolve) => stream.flush(constants.ZSTD_e_end, () => resolve(undefined)))
  const expectedBytes = stream.bytesWritten + EMPTY_ZSTD_FRAME.length
  await new Promise((resolve) => stream.write(EMPTY_ZSTD_FRAME, resolve))
  return stream.bytesWritten === expectedBytes
}

/**
 * If `input` fails, yields everything decompressible up to that point and then throws the error. Each buffer is valid
 * until the next is requested.
 * @param {Pick<TarInput, 'next'>} input
 * @param {Codec} codec
 * @param {string} name
 * @param {Buffer} [buffer] Bytes already read from `input`.
 * @returns {AsyncGenerator<Uint8Array, void>}
 */
export async function* decompress(input, codec, name, buffer) {
  // A decompressor stops at trailing data, such as the zeros with which bsdtar fills its last record. Early releases of
  // Node 26 also stop at the end of each zstd frame.
  do {
    const stream = codec.createDecompressor({ chunkSize: OUTPUT_BYTES, readableHighWaterMark: READ_AHEAD_BYTES })
    /** @returns {Promise<Buffer | undefined>} The bytes that the stream did not consume. */
    async function feedDecompressor() {
      for (let bytesSubmitted = 0; !stream.destroyed && (buffer ??= await input.next(Infinity)); buffer = undefined) {
        const bytes = buffer
        bytesSubmitted += bytes.length
        await new Promise((resolve) => stream.write(bytes, resolve))
        if (stream.bytesWritten < bytesSubmitted) return bytes.subarray(stream.bytesWritten - bytesSubmitted)
      }
      if (codec.format === 'zstd' && !stream.destroyed && !(await isAtFrameBoundary(stream)))
        throw createBadArchiveError(
          name,
          `holds broken zstd data (${TRUNCATION_MESSAGE})`,
          new Error(TRUNCATION_MESSAGE),
        )
      stream.end()
    }
    const feedPromise = feedDecompressor()
    feedPromise.catch(() => stream.push(null))
    try {
      for await (const bytes of stream) {
        const isEndOfOutputBuffer = bytes.byteOffset + bytes.length === OUTPUT_BYTES
        yield bytes
        if (isEndOfOutputBuffer) freeBackingBuffer(bytes)
      }
    } catch (error) {
      const reason = escapeControls(getErrorMessage(error))
      const problem = WINDOW_TOO_LARGE.test(reason)
        ? 'holds a zstd frame whose window exceeds 128 MiB, which needs "zstd -d --long=31"'
        : `holds broken ${codec.format} data (${reason})`
      throw createBadArchiveError(name, problem, error)
    }
    buffer = await skipZeros(input, await feedPromise)
  } while (buffer)
}

/** @type {(error: any) => boolean} Whether `decompress` has refused a zstd frame's window. */
export const isWindowError = (error) => WINDOW_TOO_LARGE.test(error.cause?.message ?? '')

/** @type {(error: any) => boolean} Whether the input of `decompress` has ended within a frame. */
export const isTruncationError = (error) => /unexpected end/i.test(error.cause?.message ?? '')

/** @type {(error: any) => boolean} Whether a complete frame's checksum or length did not match its data. */
export const isChecksumError = (error) => /incorrect (data|length) check|checksum/i.test(error.cause?.message ?? '')

/**
 * Whether `decompress` may have yielded wrong bytes before `error`, since a checksum follows its data. It has not if the
 * stream is only truncated, if other data follows a complete frame, or if a frame's window is refused.
 * @param {any} error
 * @returns {boolean}
 */
export const isCorruptDataError = (error) =>
  hasCode(error, 'BAD_ARCHIVE') &&
  error.cause instanceof Error &&
  !isWindowError(error) &&
  !isTruncationError(error) &&
  !/incorrect header check|unknown frame descriptor/i.test(error.cause.message)

/**
 * @param {Buffer} bytes
 * @param {number} start The plaintext offset of `bytes`.
 */
function hasHeader(bytes, start) {
  for (let offset = getPaddingLength(start); offset + TAR_BLOCK_BYTES <= bytes.length; offset += TAR_BLOCK_BYTES) {
    if (decodeBlock(bytes.subarray(offset, offset + TAR_BLOCK_BYTES))) return true
  }
  return false
}

/**
 * @param {TarInput} input Its position is in a gap.
 * @param {Codec} codec
 * @returns {Promise<ReturnType<typeof findMember>>}
 */
async function seekNextMember(input, codec) {
  for (let bytes = Buffer.alloc(0); ;) {
    if (input.isInGap) {
      input.skipGap()
      bytes = Buffer.alloc(0)
    }
    const buffer = await input.readUpToGap(codec.memberBytes)
    if (buffer.length === 0 && !input.isInGap) return undefined
    bytes = Buffer.concat([bytes.subarray(1 - getMemberHeaderLength(codec)), buffer])
    const member = findMember(bytes, input.position, codec)
    if (member) return member
  }
}

/**
 * @param {TarInput} input
 * @param {Buffer} [buffer] Bytes already read from `input`.
 */
async function* readRemaining(input, buffer) {
  for (; (buffer ??= await input.next(Infinity)); buffer = undefined) yield buffer
}

/**
 * Yields the tar from a plaintext in one sequential pass. A gap in the plaintext becomes a gap in the tar. If the tar is
 * compressed, the gap extends to the next chunkcrypt member.
 * @param {TarInput} input It is closed at the end.
 * @param {string} name
 * @param {(codec: Codec | undefined, start: Buffer) => void} [onFormat]
 * @returns {AsyncGenerator<Uint8Array | Gap, void>}
 */
export async function* readTarStream(input, name, onFormat) {
  /** @type {Codec | undefined} */
  let codec
  /** @type {Buffer | undefined} */
  let buffer
  let position = 0
  /** @returns {Promise<number>} The tar offset at which the gap ends. */
  async function skipToGapEnd() {
    if (codec) {
      const member = await seekNextMember(input, codec)
      buffer = member?.remainder
      return member?.plainOffset ?? Infinity
    }
    input.skipGap()
    buffer = undefined
    if (position > 0) return input.position
    // If the start is lost, detect compression from the following bytes: a member or a tar header.
    for (;;) {
      const start = input.position
      buffer = await input.readUpToGap(MAX_STORED_MEMBER_BYTES + TAR_BLOCK_BYTES)
      const member = findMember(buffer, input.position)
      if (member) {
        codec = member.codec
        buffer = member.remainder
        return member.plainOffset
      }
      if (!input.isInGap || hasHeader(buffer, start)) return start
      input.skipGap()
    }
  }
  try {
    for (let isStart = true; position < Infinity; isStart = false) {
      try {
        if (isStart) {
          buffer = await input.read(TAR_BLOCK_BYTES)
          codec = detectCompression(buffer, name)
          onFormat?.(codec, buffer)
        }
        for await (const bytes of codec ? decompress(input, codec, name, buffer) : readRemaining(input, buffer)) {
          position += bytes.length
          yield bytes
        }
        return
      } catch (error) {
        if (!input.isInGap) throw error
        const end = await skipToGapEnd()
        yield { lost: end - position, error: /** @type {Error} */ (error) }
        position = end
      }
    }
  } finally {
    await input.close()
  }
}
