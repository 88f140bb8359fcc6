// A stream with the encoding "utf8" replaces each invalid byte sequence with U+FFFD, and `exec` and `execFile` set that
// encoding by default. Text may also contain U+FFFD itself, so the decoder's output is compared with its input.
// "ascii" clears the high bit of each byte, and "utf16le" loses an unpaired surrogate or an odd last byte. It also splits
// a pair if a buffer ends after the pair's third byte. The other encodings are reversible.

import { areBytesEqual, concatBytes, copyBytes, encodeUtf8 } from '../bytes.js'

const EMPTY = new Uint8Array(0)

/** @type {WeakMap<object, string>} The encoding of each stream whose decoder has replaced bytes. */
const lossyEncodings = new WeakMap()

/** @type {Record<string, ((text: string, getOriginal: () => Uint8Array) => boolean) | undefined>} */
const LOSS_DETECTORS = {
  utf8(text, getOriginal) {
    if (!text.includes('\ufffd')) return false
    const encoded = encodeUtf8(text)
    return !areBytesEqual(getOriginal().subarray(0, encoded.length), encoded)
  },
  ascii: (text, getOriginal) => !areBytesEqual(getOriginal(), encodeUtf8(text)),
  utf16le: (text) => !text.isWellFormed(),
}

/**
 * @param {any} stream
 * @returns {any[]} The strings or buffers that `stream` has not emitted yet.
 */
const getBufferedValues = (stream) =>
  Array.isArray(stream.readableBuffer) ? stream.readableBuffer.filter(Boolean) : []

/**
 * Whether the text that `stream` has already buffered is malformed, or is longer than the `bytesRead` of its file or
 * socket. The decoder's input is not retained, but U+FFFD has three bytes, and usually replaces fewer.
 * @param {any} stream
 */
function hasLossyBufferedText(stream) {
  const text = stream.readableEncoding ? getBufferedValues(stream).join('') : ''
  if (stream.readableEncoding !== 'utf8' || !stream.bytesRead) return !text.isWellFormed()
  return text.includes('\ufffd') && encodeUtf8(text).length > stream.bytesRead
}

/**
 * Records whether any decoder of `stream` replaces bytes. Each call of `setEncoding` creates a new decoder, which
 * decodes the buffered bytes immediately, and discards the incomplete character of the previous one.
 * @param {any} stream
 */
export function watchDecoder(stream) {
  if (hasLossyBufferedText(stream)) lossyEncodings.set(stream, stream.readableEncoding)
  watchCurrentDecoder(stream)
  const { setEncoding } = stream
  if (!setEncoding) return
  stream.setEncoding = (/** @type {string} */ encoding) => {
    const previousDecoder = stream._readableState?.decoder
    if (previousDecoder?.lastNeed) lossyEncodings.set(stream, previousDecoder.encoding)
    const buffers = getBufferedValues(stream).filter((value) => value instanceof Uint8Array)
    const result = setEncoding.call(stream, encoding)
    const hasLostBytes = buffers.length > 0 ? LOSS_DETECTORS[stream.readableEncoding] : undefined
    if (hasLostBytes?.(getBufferedValues(stream).join(''), () => concatBytes(buffers)))
      lossyEncodings.set(stream, stream.readableEncoding)
    watchCurrentDecoder(stream)
    return result
  }
}

/**
 * Records whether the private StringDecoder of `stream` replaces any bytes from this call on.
 * @param {any} stream
 */
function watchCurrentDecoder(stream) {
  const decoder = stream._readableState?.decoder
  const hasLostBytes = LOSS_DETECTORS[decoder?.encoding]
  if (!hasLostBytes) return
  const [write, end] = [decoder.write.bind(decoder), decoder.end.bind(decoder)]
  decoder.write = (/** @type {Uint8Array | string} */ bytes) => {
    const { lastNeed: missingLength, lastTotal: characterLength, lastChar } = decoder
    const incompleteCharacter = missingLength ? copyBytes(lastChar.subarray(0, characterLength - missingLength)) : EMPTY
    const text = write(bytes)
    if (typeof bytes !== 'string' && hasLostBytes(text, () => concatBytes([incompleteCharacter, bytes])))
      lossyEncodings.set(stream, decoder.encoding)
    return text
  }
  decoder.end = () => {
    if (decoder.lastNeed) lossyEncodings.set(stream, decoder.encoding)
    return end()
  }
}

/**
 * @param {object} stream
 * @returns {TypeError | undefined}
 */
export function getDecodingError(stream) {
  const encoding = lossyEncodings.get(stream)
  if (!encoding) return undefined
  return new TypeError(
    `"source" has the encoding "${encoding}", whose decoder has lost bytes. Set no encoding, or pass ` +
      '{ encoding: "buffer" } to exec() or execFile()',
  )
}
