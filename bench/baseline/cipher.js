// This directory is a minimal Node baseline: AES-GCM on 64 KiB chunks with a fixed key, and no header, length check or
// fsync. It is insecure, and serves only as an upper bound on throughput.
//
// This file opens a frame through node:crypto, for range.js. The command uses native.js.

import { createDecipheriv, createSecretKey } from 'node:crypto'

export const CHUNK_BYTES = 65536
const TAG_BYTES = 16
export const FRAME_BYTES = CHUNK_BYTES + TAG_BYTES

const key = createSecretKey(Buffer.alloc(32, 7))
const nonce = Buffer.alloc(12)

/**
 * @param {Buffer} frame
 * @param {number} index
 */
export function openFrame(frame, index) {
  nonce.writeUInt32BE(index, 7)
  const cipher = createDecipheriv('aes-256-gcm', key, nonce, { authTagLength: TAG_BYTES }).setAuthTag(
    frame.subarray(-TAG_BYTES),
  )
  const chunk = cipher.update(frame.subarray(0, -TAG_BYTES))
  cipher.final()
  return chunk
}

/**
 * A read at offset 0 of a large new buffer can be four times slower than one at a small offset.
 * @param {number} length
 */
export const allocateReadBuffer = (length) => Buffer.allocUnsafeSlow(length + 48).subarray(48)

/**
 * Frees the large buffers immediately, so that the next allocations reuse memory that is still in the CPU cache.
 * @param {Buffer[]} buffers
 */
export function freeLargeBuffers(buffers) {
  for (const { buffer, length } of buffers) {
    if (length > 16384) /** @type {ArrayBuffer} */ (buffer).transfer(0)
  }
}

// glibc returns freed memory to the kernel, and takes page faults to reacquire it, until a larger block has been freed.
freeLargeBuffers([Buffer.allocUnsafeSlow(8 << 20)])
