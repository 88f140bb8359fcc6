import { allocate } from '#platform'
import { checkBytes, checkInteger } from '../arguments.js'
import { copyBytes } from '../bytes.js'
import { ChunkcryptError } from '../errors.js'
import { openEnvelope } from '../keys/envelope.js'
import { checkPlaintextSize, createDamagedChunkError } from '../format/frames.js'
import { getHeaderLength, parseHeader } from '../format/header.js'
import { resolveReadSettings } from './options.js'

/** @import { Bytes } from '../engine/platform.js' */
/** @import { Metadata } from '../format/metadata.js' */
/** @import { ReadOptions } from './options.js' */

/**
 * @typedef {object} OpenedFrame
 * @property {Bytes} data
 * @property {number} offset The plaintext offset of `data`.
 * @property {boolean} last The plaintext is complete only when this frame and all earlier ones have been opened.
 */

/**
 * @typedef {object} FrameOpener
 * @property {Metadata} metadata
 * @property {number} headerSize Frame i starts at `headerSize + i * frameSize` in the container.
 * @property {number} frameSize Of every frame but the last, which is shorter.
 * @property {number} chunkSize
 * @property {(index: number, frame: Uint8Array | ArrayBuffer) => Promise<OpenedFrame>} open Rejects with CHUNK_DAMAGED,
 *   END_DAMAGED or BAD_SIGNATURE unless `frame` is this container's frame at `index`.
 * @property {() => void} close Zeroes the keys.
 */

/**
 * Opens frames one at a time, in any order. Nothing here seals: a second frame under one index would reuse its nonce.
 * @param {Uint8Array | ArrayBuffer} header A container's header. Bytes after it are ignored.
 * @param {Omit<ReadOptions, 'pool'>} options
 * @returns {Promise<FrameOpener>}
 */
export async function createFrameOpener(header, options) {
  const headerBytes = checkBytes('header', header)
  const settings = resolveReadSettings(options)
  try {
    const parsed = await parseHeader(copyBytes(headerBytes.subarray(0, getHeaderLength(headerBytes))))
    const { frames, metadata } = await openEnvelope(parsed, settings)
    const { chunkSize, overhead } = frames
    const frameSize = frames.getUnitSize('open')
    return {
      metadata,
      headerSize: parsed.bytes.length,
      frameSize,
      chunkSize,
      async open(index, frame) {
        const offset = checkPlaintextSize(checkInteger('index', index, 0) * chunkSize)
        const input = checkBytes('frame', frame)
        if (input.length < overhead || input.length > frameSize) {
          const message = `Frame ${index} has ${input.length} bytes, but must have ${overhead} to ${frameSize}. Fetch it again.`
          throw new ChunkcryptError('CHUNK_DAMAGED', message, { index })
        }
        const last = input.length < frameSize
        const data = allocate(input.length - overhead)
        const [rejectedFrame] = await frames.process({ direction: 'open', index, last }, input, data)
        if (rejectedFrame) throw createDamagedChunkError(rejectedFrame, data.length, chunkSize)
        return { data, offset, last }
      },
      close: () => frames.destroy(),
    }
  } finally {
    settings.release()
  }
}
