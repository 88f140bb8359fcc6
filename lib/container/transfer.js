// Runs a job as a stream: the buffers of its Source are pumped through a codec and into its Destination.

import { pump } from './pump.js'
import { readSourceBuffers } from './source.js'

/** @import { Sink } from '../engine/batcher.js' */
/** @import { Codec } from './codecs.js' */
/** @import { Destination } from './destinations.js' */
/** @import { ReadSettings } from './options.js' */
/** @import { Source } from './source.js' */

/** @typedef {{ done: number, total?: number }} Progress Bytes of input. A pipe has no total. */

/**
 * @typedef {object} Transfer
 * @property {Source} source
 * @property {Destination} destination
 * @property {ReadSettings} settings
 * @property {(sink: Sink) => Codec} createCodec
 * @property {boolean} [salvage] Continues past bad sectors. The codec reports the damage.
 * @property {(progress: Progress) => void} [onProgress]
 * @property {(read: number) => unknown} [beforeEnd] Called when the source has ended. If it throws, the output is
 *   never completed.
 */

/**
 * Runs a whole source through a codec and into a destination.
 * @param {Transfer} transfer
 * @returns {Promise<{ read: number, written: number }>}
 */
export async function transfer({ source, destination, settings, createCodec, salvage, onProgress, beforeEnd }) {
  const counts = { read: 0, written: 0 }
  const { buffers, size } = await readSourceBuffers(source, { zeroBadSectors: salvage, signal: settings.signal })
  /** @param {Uint8Array} bytes */
  function write(bytes) {
    counts.written += bytes.length
    return destination.write(bytes)
  }
  await pump(buffers, (fail) => createCodec({ write, fail }), {
    signal: settings.signal,
    beforeEnd: () => beforeEnd?.(counts.read),
    afterBuffer(length) {
      counts.read += length
      onProgress?.({ done: counts.read, total: size && Math.max(size, counts.read) })
    },
  })
  return counts
}
