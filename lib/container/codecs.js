// The two codecs: a sealer turns plaintext into a container, and an opener turns a container into plaintext.
//
// Each first writes or reads the header, which yields the file's keys, and then passes all further bytes to a Batcher.

import { copyBytes } from '../bytes.js'
import { Batcher } from '../engine/batcher.js'
import { getHeaderLength, parseHeader, PREFIX_BYTES, SPARE_BYTES } from '../format/header.js'
import { createEnvelope, openEnvelope } from '../keys/envelope.js'

/** @import { Sink } from '../engine/batcher.js' */
/** @import { Direction, FrameCipher } from '../format/frame-cipher.js' */
/** @import { Header } from '../format/header.js' */
/** @import { Metadata } from '../format/metadata.js' */
/** @import { ReadSettings, WriteSettings } from './options.js' */

/**
 * Transforms one byte stream into another: it processes the header, then delegates to the engine. Node and WHATWG
 * streams, uploads, files and pipes are thin layers over it.
 * @typedef {object} Codec
 * @property {(bytes: Uint8Array) => Promise<void>} write Calls must not overlap. `bytes` is neither retained nor modified.
 * @property {() => Promise<void>} end Call it only when the source ended cleanly.
 * @property {() => void} destroy Call it always, last. It zeroes the keys.
 */

/**
 * @param {Direction} direction
 * @param {ReadSettings} settings
 * @param {Sink} sink
 * @param {(bytes: Uint8Array, isEnd: boolean, start: (frames: FrameCipher) => void) => Promise<Uint8Array>} processHeader
 *   Called with each input buffer until it has called `start`. Resolves to the bytes of that buffer after the header.
 * @returns {Codec}
 */
function createCodec(direction, { workers, release }, sink, processHeader) {
  let destroyed = false
  /** @type {Batcher | undefined} */
  let batcher
  /** @param {FrameCipher} frames */
  function start(frames) {
    release()
    batcher = new Batcher(direction, frames, workers, sink)
    if (destroyed) batcher.destroy()
  }
  return {
    write: (bytes) =>
      batcher?.write(bytes) ?? processHeader(bytes, false, start).then((remaining) => batcher?.write(remaining)),
    async end() {
      if (!batcher) await processHeader(new Uint8Array(0), true, start)
      await /** @type {Batcher} */ (batcher).end()
    },
    destroy() {
      destroyed = true
      release()
      batcher?.destroy()
    },
  }
}

/**
 * @param {WriteSettings} settings
 * @param {Sink & { onHeader?: (header: Header) => void }} sink
 * @returns {Codec}
 */
export const createSealer = (settings, sink) =>
  createCodec('seal', settings, sink, async (bytes, _isEnd, start) => {
    const { header, frames } = await createEnvelope(settings, SPARE_BYTES)
    start(frames)
    // The sink takes ownership of `header`, so the listener gets a copy.
    sink.onHeader?.(await parseHeader(copyBytes(header)))
    await sink.write(header)
    return bytes
  })

/**
 * @param {ReadSettings} settings
 * @param {Sink & { onMetadata?: (metadata: Metadata) => void }} sink
 * @param {(bytes: Uint8Array) => ReturnType<typeof openEnvelope>} [openHeader]
 * @returns {Codec}
 */
export function createOpener(
  settings,
  sink,
  openHeader = async (bytes) => openEnvelope(await parseHeader(bytes), settings),
) {
  let header = new Uint8Array(PREFIX_BYTES)
  let filled = 0
  /** @param {Uint8Array} bytes */
  function fillHeader(bytes) {
    const part = bytes.subarray(0, header.length - filled)
    header.set(part, filled)
    filled += part.length
    return bytes.subarray(part.length)
  }
  return createCodec('open', settings, sink, async (bytes, isEnd, start) => {
    let remaining = fillHeader(bytes)
    if (filled === PREFIX_BYTES && header.length === PREFIX_BYTES) {
      const prefix = header
      header = new Uint8Array(getHeaderLength(prefix))
      header.set(prefix)
      remaining = fillHeader(remaining)
    }
    if (filled < header.length && !isEnd) return remaining
    const { metadata, frames } = await openHeader(header.subarray(0, filled))
    start(frames)
    await sink.onMetadata?.(metadata)
    return remaining
  })
}
