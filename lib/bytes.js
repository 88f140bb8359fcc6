const encoder = new TextEncoder()

/**
 * @param {string} text
 * @returns {Uint8Array}
 */
export const encodeUtf8 = (text) => encoder.encode(text)

/**
 * Decodes `bytes` as text. By default it reads UTF-8, drops a byte order mark, and puts U+FFFD in place
 * of bytes that are not text. With `fatal` those are a TypeError, and with `ignoreBOM` the mark stays in the text.
 * @param {Uint8Array} bytes
 * @param {{ encoding?: string, fatal?: boolean, ignoreBOM?: boolean }} [options]
 * @returns {string}
 */
export const decodeText = (bytes, { encoding, ...options } = {}) => new TextDecoder(encoding, options).decode(bytes)

/**
 * @param {Uint8Array} bytes
 * @returns {DataView}
 */
export const toDataView = (bytes) => new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength)

/**
 * A copy in memory of its own. `slice` is not one on a Buffer.
 * @param {Uint8Array} bytes
 * @returns {Uint8Array}
 */
export const copyBytes = (bytes) => new Uint8Array(bytes)

/**
 * @param {Uint8Array[]} parts
 * @returns {Uint8Array}
 */
export function concatBytes(parts) {
  const result = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0))
  let offset = 0
  for (const part of parts) {
    result.set(part, offset)
    offset += part.length
  }
  return result
}

/**
 * For public values only: the time taken shows where they differ.
 * @param {Uint8Array} a
 * @param {Uint8Array} b
 * @returns {boolean}
 */
export const areBytesEqual = (a, b) => a.length === b.length && a.every((byte, index) => byte === b[index])
