/**
 * Frame arithmetic. Plaintext is split into fixed-size chunks, and a frame is an encrypted chunk with its tag.
 * The last chunk is always shorter than the others, even if that makes it empty, so a reader can identify it.
 */

import { NONCE_BYTES, SIGNATURE_BYTES, TAG_BYTES } from '../crypto/contract.js'
import { ChunkcryptError } from '../errors.js'

/** @typedef {{ chunkSize: number, overhead: number }} FrameLayout A header and a FrameCipher both have it. */
/** @typedef {{ index: number, isForged: boolean }} RejectedFrame A forged frame has a valid tag and an invalid signature. */

export const MIN_CHUNK_SIZE = 512
export const MAX_CHUNK_SIZE = 16 * 2 ** 20
export const DEFAULT_CHUNK_SIZE = 65536
const MAX_PLAINTEXT_BYTES = 2 ** 50

/** @type {(signed?: boolean) => number} How many bytes longer a frame is than its chunk. */
export const getFrameOverhead = (signed) => TAG_BYTES + (signed ? SIGNATURE_BYTES : 0)

/**
 * Throws LIMIT if `size` exceeds the maximum plaintext size.
 * @param {number} size
 * @returns {number}
 */
export function checkPlaintextSize(size) {
  if (size <= MAX_PLAINTEXT_BYTES) return size
  throw new ChunkcryptError('LIMIT', 'A container holds at most 2^50 bytes. Split the data.')
}

/**
 * Returns the total length of all frames. This is the inverse of `getPlaintextSize`.
 * @param {number} size The length of the plaintext.
 * @param {FrameLayout} layout
 * @returns {number}
 */
export function getFramesSize(size, { chunkSize, overhead }) {
  return checkPlaintextSize(size) + (Math.floor(size / chunkSize) + 1) * overhead
}

/**
 * Returns the length of the plaintext, or throws TRUNCATED if the last frame is shorter than its overhead.
 * @param {number} size The total length of all frames.
 * @param {FrameLayout} layout
 * @returns {number}
 */
export function getPlaintextSize(size, { chunkSize, overhead }) {
  const remainder = size % (chunkSize + overhead)
  const fullChunkBytes = ((size - remainder) / (chunkSize + overhead)) * chunkSize
  if (remainder < overhead) throw createTruncatedContainerError(fullChunkBytes)
  return checkPlaintextSize(fullChunkBytes + remainder - overhead)
}

/**
 * Finds the frames that cover the plaintext from `start` to `end` inclusive. `offset` counts from frame 0.
 * @param {number} start
 * @param {number} end Less than `size`.
 * @param {number} size The length of the plaintext.
 * @param {FrameLayout} layout
 * @returns {{ index: number, offset: number, length: number }}
 */
export function planRange(start, end, size, layout) {
  const { chunkSize, overhead } = layout
  const index = Math.floor(start / chunkSize)
  const offset = index * (chunkSize + overhead)
  const endOffset = Math.min((Math.floor(end / chunkSize) + 1) * (chunkSize + overhead), getFramesSize(size, layout))
  return { index, offset, length: endOffset - offset }
}

/**
 * A frame's nonce encodes its index and whether it is the last, so reordering or truncation fails authentication.
 * @param {number} index
 * @param {boolean} last
 * @returns {Uint8Array}
 */
export function createFrameNonce(index, last) {
  const nonce = new Uint8Array(NONCE_BYTES)
  for (let byteIndex = 7, remainder = index; remainder > 0; byteIndex--, remainder = Math.floor(remainder / 256))
    nonce[byteIndex] = remainder % 256
  nonce[NONCE_BYTES - 1] = last ? 1 : 0
  return nonce
}

/**
 * @param {number} size The plaintext length of the complete frames before the truncation.
 * @returns {ChunkcryptError}
 */
export function createTruncatedContainerError(size) {
  return new ChunkcryptError(
    'TRUNCATED',
    `The container is truncated: everything from plaintext byte ${size} on is missing. Copy it again.`,
  )
}

/**
 * @param {RejectedFrame} frame
 * @param {number} length The length of the chunk. Only the last one is shorter than `chunkSize`.
 * @param {number} chunkSize
 * @returns {ChunkcryptError}
 */
export function createDamagedChunkError({ index, isForged }, length, chunkSize) {
  const start = index * chunkSize
  const range = length > 0 ? { start, end: start + length - 1 } : undefined
  const location = range ? `plaintext bytes ${start}-${range.end}` : `after plaintext byte ${start}`
  const isLast = length < chunkSize
  /** @type {[import('../errors.js').ErrorCode, string]} */
  const [code, problem] = isForged
    ? ['BAD_SIGNATURE', `Chunk ${index} does not match its signature`]
    : isLast
      ? ['END_DAMAGED', 'The container was truncated, extended or damaged in its last chunk']
      : ['CHUNK_DAMAGED', `Chunk ${index} is damaged`]
  const message = `${problem} (${location}). Use another copy, or salvage the other chunks.`
  return new ChunkcryptError(code, message, { index, range, missingFrom: isForged && isLast ? start : undefined })
}

/**
 * The error for a store that returned too few or too many bytes. It does not imply that the container is damaged.
 * @param {number} returnedBytes
 * @param {number} requestedBytes
 * @returns {ChunkcryptError}
 */
export function createShortReadError(returnedBytes, requestedBytes) {
  const counts = `The store returned ${returnedBytes} bytes, but ${requestedBytes} were requested.`
  return new ChunkcryptError('STORE_FAILED', `${counts} Try again.`)
}
