import { finished } from 'node:stream'
import { freeBuffer } from '../../crypto/node/memory.js'
import { createNetworkError } from '../network/failures.js'

/** The stream is paused while this many bytes are unread. */
const MAX_BATCH_BYTES = 512 * 1024

/**
 * Reads a response in batches. A socket delivers 64 KiB at a time, which is less than one frame, and the cost of each
 * buffer to the layers above exceeds that of joining the buffers that arrive in one turn of the event loop.
 * @param {import('node:http').IncomingMessage} stream
 * @param {number} length The bytes that the response has announced.
 * @returns {() => Promise<Uint8Array | undefined>} Resolves to the next bytes, or to undefined at the end.
 */
export function createBatchReader(stream, length) {
  /** @type {Uint8Array[]} */
  const buffers = []
  let bufferedBytes = 0
  /** @type {{ error?: unknown } | undefined} */
  let outcome
  /** @type {(() => void) | undefined} */
  let onChange
  // A mock client may return a buffer that it still owns.
  const ownsBuffers = Boolean(stream.socket?.bytesRead)

  stream.on('data', (/** @type {Uint8Array} */ buffer) => {
    buffers.push(buffer)
    length -= buffer.length
    if ((bufferedBytes += buffer.length) >= MAX_BATCH_BYTES && length !== 0) stream.pause()
    if (length <= 0) onChange?.()
    else if (buffers.length === 1 && onChange) setImmediate(onChange)
  })
  finished(stream, (error) => {
    outcome = { error }
    onChange?.()
  })

  return async () => {
    if (buffers.length === 0 && !outcome) await new Promise((resolve) => (onChange = () => resolve(undefined)))
    onChange = undefined
    if (buffers.length === 0) {
      if (outcome?.error) throw createNetworkError('S3', outcome.error)
      return undefined
    }
    const batch = buffers.length === 1 && ownsBuffers ? buffers.pop() : Buffer.concat(buffers)
    for (const buffer of buffers.splice(0)) if (ownsBuffers) freeBuffer(buffer)
    bufferedBytes = 0
    stream.resume()
    return batch
  }
}
