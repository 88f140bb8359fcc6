/**
 * Compares two byte streams in constant memory, and closes both.
 * @param {AsyncIterable<Uint8Array>} left
 * @param {AsyncIterable<Uint8Array>} right
 * @returns {Promise<boolean>}
 */
export async function haveEqualBytes(left, right) {
  await using rightBuffers = (async function* () {
    for await (const buffer of right) if (buffer.length > 0) yield buffer
  })()
  /** @type {Uint8Array} */
  let pending = new Uint8Array(0)
  for await (const buffer of left) {
    for (let offset = 0; offset < buffer.length;) {
      if (pending.length === 0) {
        const next = await rightBuffers.next()
        if (next.done) return false
        pending = next.value
      }
      const length = Math.min(buffer.length - offset, pending.length)
      if (Buffer.compare(buffer.subarray(offset, offset + length), pending.subarray(0, length)) !== 0) return false
      offset += length
      pending = pending.subarray(length)
    }
  }
  return pending.length === 0 && Boolean((await rightBuffers.next()).done)
}
