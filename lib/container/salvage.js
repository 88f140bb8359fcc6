// Continues past damaged frames, for `verify` and `salvage`, and records the lost ranges.

import { freeBuffer } from '#platform'
import { ChunkcryptError, hasCode } from '../errors.js'
import { parseHeader, repairHeader } from '../format/header.js'
import { openEnvelope } from '../keys/envelope.js'
import { createOpener } from './codecs.js'
import { pump } from './pump.js'

/** @import { ByteRange } from '../errors.js' */
/** @import { Metadata } from '../format/metadata.js' */
/** @import { ReadSettings } from './options.js' */

/**
 * The damage that a salvage detected.
 * @typedef {object} Damage
 * @property {ByteRange[]} ranges The plaintext bytes that are lost. Adjacent ranges are merged.
 * @property {number} [missingFrom] Set if the container's end is not authentic. The content and length of the plaintext
 *   from this offset are unknown.
 * @property {boolean} [header] Set if the header was damaged and could be repaired. That loses no plaintext.
 * @property {ChunkcryptError} first The error that a plain decryption would have thrown.
 */

/** Collects the damage that an opener reports. */
export class DamageLog {
  /** @type {Damage | undefined} */
  #damage
  /** @type {ChunkcryptError | undefined} */
  #endError

  /** @param {ChunkcryptError} error */
  add(error) {
    const damage = (this.#damage ??= { ranges: [], first: error })
    if (error.code === 'HEADER_DAMAGED') damage.header = true
    else if (error.code === 'BAD_SIGNATURE' ? 'missingFrom' in error : error.code !== 'CHUNK_DAMAGED')
      this.#endError = error
    const previous = damage.ranges.at(-1)
    if (error.range && previous?.end === error.range.start - 1) previous.end = error.range.end
    else if (error.range) damage.ranges.push({ ...error.range })
  }

  /**
   * @param {number} size The number of plaintext bytes written, including the zeros that replace lost chunks.
   * @returns {Damage | undefined}
   */
  finish(size) {
    if (this.#damage && this.#endError) this.#damage.missingFrom = this.#endError.range?.start ?? size
    return this.#damage
  }
}

/**
 * An opener that also opens a header whose damage is only in its padding or checksum. The MAC verifies the repair.
 * @type {typeof createOpener}
 */
export const createSalvagingOpener = (settings, sink) =>
  createOpener(settings, sink, async (bytes) => {
    let header
    try {
      header = await parseHeader(bytes)
    } catch (error) {
      if (!hasCode(error, 'HEADER_DAMAGED')) throw error
      const opened = await repairHeader(bytes)
        .then((repaired) => openEnvelope(repaired, settings))
        .catch(() => Promise.reject(error))
      sink.onDamage?.(/** @type {ChunkcryptError} */ (error))
      return opened
    }
    return openEnvelope(header, settings)
  })

/**
 * Verifies every frame. If any is damaged, it continues to the end and then rejects with the first error, whose
 * `damaged` lists every lost range.
 * @param {AsyncIterable<unknown>} buffers A whole container.
 * @param {ReadSettings} settings
 * @param {object} [options]
 * @param {number} [options.total]
 * @param {(progress: { done: number, total?: number }) => void} [options.onProgress]
 * @param {(bytes: Uint8Array) => Promise<void> | void} [options.onPlaintext] Borrows each plaintext buffer until it
 *   settles.
 * @returns {Promise<{ size: number, metadata: Metadata }>}
 */
export async function verifyBuffers(buffers, settings, { total, onProgress, onPlaintext } = {}) {
  const log = new DamageLog()
  const result = { size: 0, metadata: {} }
  let done = 0
  /** @type {Parameters<typeof createOpener>[1]} */
  const sink = {
    onDamage: (error) => log.add(error),
    onMetadata: (metadata) => (result.metadata = metadata),
    write(bytes) {
      result.size += bytes.length
      const pending = onPlaintext?.(bytes)
      return pending ? pending.then(() => freeBuffer(bytes)) : freeBuffer(bytes)
    },
  }
  await pump(buffers, (fail) => createSalvagingOpener(settings, { ...sink, fail }), {
    signal: settings.signal,
    afterBuffer: (length) => void onProgress?.({ done: (done += length), total }),
  })
  const damage = log.finish(result.size)
  if (!damage) return result
  const { code, message, index, range } = damage.first
  throw new ChunkcryptError(code, message, { index, range, damaged: damage.ranges, missingFrom: damage.missingFrom })
}
