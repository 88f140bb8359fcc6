import { freeBuffer } from '../../crypto/node/memory.js'
import { withRecycler } from '../../buffers.js'
import { createBody, EMPTY_BODY } from './body.js'

/** Four frames of the default size, so that buffers usually end at frame boundaries. */
const READ_BUFFER_BYTES = 4 * (65536 + 16)
/** A reader that has consumed this much is likely to continue, so the buffer size doubles. */
const LONG_READ_BYTES = 4 * 2 ** 20

/**
 * Creates a store body for a range of an open file. It buffers nothing, and reads only on demand.
 * @param {object} range
 * @param {number} range.start
 * @param {number} range.end Exclusive.
 * @param {Uint8Array} [range.cachedPrefix] The file's first bytes, if they were read before. They are used instead of the
 *   file's, so that a partly written header is never returned.
 * @param {AbortSignal} [range.signal]
 * @param {number} [range.bufferBytes] The maximum length of each of the first buffers.
 * @param {object} file
 * @param {(bytes: Uint8Array, position: number) => Promise<number>} file.read Short only at the end of the file.
 * @param {(cause?: unknown) => unknown} file.createError Creates the error for a failed read or, without `cause`, a
 *   short one.
 * @param {() => void} [file.release] Called once, when no read is pending. Closing the descriptor during a read could
 *   redirect that read to the next file that reuses the descriptor number.
 * @returns {AsyncIterable<Uint8Array>}
 */
export function createFileBody(
  { start, end, cachedPrefix, signal, bufferBytes = READ_BUFFER_BYTES },
  { read, createError, release },
) {
  if (start >= end) {
    release?.()
    return EMPTY_BODY
  }
  let isReading = false
  let isClosed = false

  /** @param {number} position */
  async function pull(position) {
    if (cachedPrefix && position < cachedPrefix.length) return Buffer.from(cachedPrefix.subarray(position, end))
    const maxBytes = position - start < LONG_READ_BYTES ? bufferBytes : 2 * READ_BUFFER_BYTES
    const buffer = Buffer.allocUnsafeSlow(Math.min(end - position, maxBytes))
    let bytesRead
    isReading = true
    try {
      bytesRead = await read(buffer, position)
    } catch (cause) {
      throw createError(cause)
    } finally {
      isReading = false
      if (isClosed) release?.()
    }
    if (bytesRead < buffer.length) throw createError()
    return buffer
  }

  function close() {
    isClosed = true
    if (!isReading) release?.()
  }

  return withRecycler(createBody({ id: 'the file', start, end, signal, pull, release: close }), freeBuffer)
}
