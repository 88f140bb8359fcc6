// Frees large buffers at once. Left to the garbage collector, unreachable ones accumulate up to 64 MB a thread, and
// each new one is then fresh memory that costs page faults. Only a buffer's owner may free it: see lib/buffers.js.

/** Freeing a smaller buffer at once costs more than it saves. */
const MIN_FREED_BYTES = 16384

let freedBytes = 0

/**
 * Frees `bytes` now, unless it views only a part of its ArrayBuffer.
 * @param {Uint8Array} bytes
 */
export function freeBuffer(bytes) {
  if (bytes.length >= MIN_FREED_BYTES && bytes.length === bytes.buffer.byteLength) freeBackingBuffer(bytes)
}

/**
 * Frees the whole ArrayBuffer of `bytes`. Nothing else may use any part of that buffer.
 * @param {Uint8Array} bytes
 */
export function freeBackingBuffer({ buffer }) {
  const { byteLength } = buffer
  if (byteLength < MIN_FREED_BYTES) return
  // glibc returns freed memory to the kernel, and faults it in again, until the process has once freed a block that
  // is larger than those in use. After that it keeps up to twice the size of that block. So once a thread has freed
  // 256 KiB, it allocates and frees one block of 8 MiB.
  if (freedBytes < 2 ** 18 && (freedBytes += byteLength) >= 2 ** 18) freeBuffer(Buffer.allocUnsafeSlow(8 * 2 ** 20))
  void (/** @type {ArrayBuffer} */ (buffer).transfer(0))
}

/**
 * malloc places a large block 16 bytes into a page. On AMD Zen 3, the kernel copies to that offset at a third of its
 * usual speed. Skipping this many bytes also aligns the buffer to a cache line.
 */
const READ_BUFFER_OFFSET = 48

/**
 * Allocates a buffer for `read` calls. Free it with `freeBackingBuffer`.
 * @param {number} length
 */
export const allocateReadBuffer = (length) =>
  Buffer.allocUnsafeSlow(READ_BUFFER_OFFSET + length).subarray(READ_BUFFER_OFFSET)

/**
 * Copies a library's fresh output to `target`, and frees it.
 * @param {Uint8Array} bytes
 * @param {Uint8Array} target
 */
export function copyAndFree(bytes, target) {
  target.set(bytes)
  freeBuffer(bytes)
}
