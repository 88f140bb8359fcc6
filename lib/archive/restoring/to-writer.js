// Writes a file's contents to a writer, for `extract -O`. A writer cannot seek, so holes become zeros.

import { setImmediate as yieldToEventLoop } from 'node:timers/promises'

/** @typedef {{ write: (bytes: Uint8Array) => unknown }} Writer */

const ZERO_BUFFER_BYTES = 2 ** 20

/**
 * @param {Writer} writer
 * @param {AsyncIterable<{ position: number, bytes: Uint8Array }>} contents
 * @param {number} size The file's length, holes included.
 * @param {AbortSignal} [signal]
 */
export async function writeContents(writer, contents, size, signal) {
  let bytesWritten = 0
  /** @param {number} end */
  async function writeZerosUpTo(end) {
    while (bytesWritten < end) {
      const length = Math.min(ZERO_BUFFER_BYTES, end - bytesWritten)
      await writer.write(Buffer.alloc(length))
      bytesWritten += length
      // A hole can be terabytes long and involves no I/O, so yield explicitly to let signals be handled.
      if (length === ZERO_BUFFER_BYTES) await yieldToEventLoop()
      signal?.throwIfAborted()
    }
  }
  for await (const { position, bytes } of contents) {
    await writeZerosUpTo(position)
    // The writer takes ownership of its argument, and the source buffer also contains other files, so pass a copy.
    await writer.write(Buffer.from(bytes))
    bytesWritten += bytes.length
  }
  await writeZerosUpTo(size)
}
