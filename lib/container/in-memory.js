// `encrypt` and `decrypt`, for data that is entirely in memory.

import { allocate } from '#platform'
import { raceAbort } from '../abort.js'
import { checkBytes, createDetachedBufferError, toInputBytes } from '../arguments.js'
import { copyBytes } from '../bytes.js'
import { Batcher } from '../engine/batcher.js'
import { ChunkcryptError } from '../errors.js'
import { createEnvelope, openEnvelope } from '../keys/envelope.js'
import { getFrameCost } from '../format/frame-cipher.js'
import { getFramesSize } from '../format/frames.js'
import { getHeaderLength, parseHeader } from '../format/header.js'
import { resolveReadSettings, resolveWriteSettings } from './options.js'

/** @import { Bytes } from '../engine/platform.js' */
/** @import { Direction, FrameCipher } from '../format/frame-cipher.js' */
/** @import { ReadOptions, ReadSettings, WriteOptions } from './options.js' */

/**
 * @param {number} length
 * @returns {Bytes}
 */
export function allocateResult(length) {
  try {
    return allocate(length)
  } catch (cause) {
    throw new ChunkcryptError('TOO_LARGE', `${length} bytes do not fit in one buffer. Use a stream.`, { cause })
  }
}

/**
 * @param {Direction} direction
 * @param {FrameCipher} frames
 * @param {{ input: Uint8Array, output: Uint8Array }} buffers
 * @param {ReadSettings} settings
 */
async function processBuffer(direction, frames, { input, output }, { workers, signal }) {
  signal?.throwIfAborted()
  frames.expectedBytes = input.length
  if (getFrameCost(frames.keys) > 1) workers.startIfAboveThreshold(input.length, frames.keys)
  const batcher = new Batcher(direction, frames, workers, { target: output, write() {} })
  await raceAbort(batcher.end(input), signal).finally(() => batcher.destroy())
}

/**
 * Encrypts bytes, or a string as UTF-8. Do not modify `data` until the promise settles.
 * @param {Uint8Array | ArrayBuffer | string} data
 * @param {WriteOptions} options
 * @returns {Promise<Bytes>} A container.
 */
export async function encrypt(data, options) {
  const input = toInputBytes('data', data)
  const size = input.length
  const settings = resolveWriteSettings(options)
  const { header, frames } = await createEnvelope(settings, 0).finally(settings.release)
  try {
    const container = allocateResult(header.length + getFramesSize(size, frames))
    if (input.length !== size) throw createDetachedBufferError()
    container.set(header)
    await processBuffer('seal', frames, { input, output: container.subarray(header.length) }, settings)
    return container
  } finally {
    frames.destroy()
  }
}

/**
 * Decrypts a whole container.
 * @param {Uint8Array | ArrayBuffer} container
 * @param {ReadOptions} options
 * @returns {Promise<Bytes>}
 */
export async function decrypt(container, options) {
  const bytes = checkBytes('container', container)
  const settings = resolveReadSettings(options)
  /** @type {FrameCipher | undefined} */
  let frames
  try {
    const header = await parseHeader(copyBytes(bytes.subarray(0, getHeaderLength(bytes))))
    frames = (await openEnvelope(header, settings)).frames
    const input = bytes.subarray(header.bytes.length)
    const alignedLength = input.length - (input.length % frames.getUnitSize('open'))
    // A truncated container may end in less than a tag, which makes the first length too small. The output must still
    // fit all complete frames, which are verified before the truncation is reported.
    const size = Math.max(
      frames.getOutputLength({ direction: 'open', last: true }, input.length),
      frames.getOutputLength({ direction: 'open', last: false }, alignedLength),
    )
    const output = allocateResult(size)
    await processBuffer('open', frames, { input, output }, settings)
    return output
  } finally {
    settings.release()
    frames?.destroy()
  }
}
