// Runs a job between two descriptors, from its header to its last frame, on engine/descriptor-job.js.

import { raceAbort } from '../abort.js'
import { runBetweenDescriptors } from '../engine/descriptor-job.js'
import { getFrameCost } from '../format/frame-cipher.js'
import { SPARE_BYTES } from '../format/header.js'
import { createInputChangedError, toIoError } from '../fs/io-errors.js'
import { createEnvelope, openEnvelope } from '../keys/envelope.js'
import { nativePipes } from '../native/pipes.js'
import { DescriptorSource } from './descriptor-source.js'

/** @import { WorkerPool } from '../engine/pool.js' */
/** @import { Direction, FrameCipher, FrameKind } from '../format/frame-cipher.js' */
/** @import { Header } from '../format/header.js' */
/** @import { Metadata } from '../format/metadata.js' */
/** @import { Destination } from './destinations.js' */
/** @import { Job } from './files.js' */
/** @import { WriteSettings } from './options.js' */

/** @typedef {Job & { source: DescriptorSource, destination: Required<Destination> }} DescriptorTransfer */

/** @param {DescriptorTransfer} job */
const getChannels = ({ source, destination }) => [source.channel, destination.descriptor.channel]

/**
 * Whether both ends are descriptors whose calls complete or can be interrupted. A job waits for its calls even after an
 * abort, because it reuses their memory.
 * @param {Job} job
 * @returns {job is DescriptorTransfer}
 */
export const isBetweenDescriptors = (job) =>
  job.source instanceof DescriptorSource &&
  job.destination.descriptor !== undefined &&
  getChannels(/** @type {DescriptorTransfer} */ (job)).every((channel) => channel.isPipe || channel.isShareable)

/**
 * Without the native calls, workers cannot wait for a pipe. A costly cipher is then faster as a stream, which sends them
 * its batches.
 * @param {DescriptorTransfer} job
 * @param {FrameKind} kind
 */
export const shouldUseDescriptorLoop = (job, kind) =>
  getFrameCost(kind) === 1 || !getChannels(job).some((channel) => channel.isPipe) || nativePipes.load() !== undefined

/**
 * Background writes are as fast as a worker in their best runs, but slower in the median. From this size on, that
 * difference exceeds the time that a worker takes to start.
 */
const LARGE_FILE_BYTES = 512 * 2 ** 20

/**
 * AES-GCM costs less than writing its output, except to a device such as /dev/null. The background write, or the programs
 * at the other ends of two pipes, then occupy a second core. So a worker needs a third, or a large job between files.
 * @param {DescriptorTransfer} job
 * @param {FrameKind} kind
 */
const benefitsFromWorkers = ({ source, destination: { descriptor }, settings }, kind) =>
  getFrameCost(kind) > 1 ||
  descriptor.isDevice ||
  /** @type {WorkerPool} */ (settings.workers).threads > 2 ||
  (!descriptor.channel.isPipe && (source.size ?? 0) >= LARGE_FILE_BYTES)

/**
 * Starts the workers of a large file before its keys are derived, so that both overlap.
 * @param {DescriptorTransfer} job
 * @param {FrameKind} kind
 */
function startWorkers(job, kind) {
  if (benefitsFromWorkers(job, kind)) job.settings.workers.startIfAboveThreshold(job.source.size ?? 0, kind)
}

/**
 * @param {DescriptorTransfer} job
 * @param {Direction} direction
 * @param {FrameCipher} frames
 * @param {Uint8Array} header The sealed container's header, which has been read, or is yet to be written.
 * @param {(read: number) => unknown} [beforeEnd] Called when the source has ended. If it throws, the output is never completed.
 * @returns {Promise<{ read: number, written: number }>} Both exclude the header.
 */
function transferFrames(job, direction, frames, header, beforeEnd) {
  const { source, destination, settings, onProgress } = job
  const { size } = source
  const { channel, file } = destination.descriptor
  const [inputOffset, outputOffset] = direction === 'seal' ? [0, header.length] : [header.length, 0]
  source.onFirstRead?.()
  return runBetweenDescriptors(direction, frames, {
    from: { channel: source.channel, position: size === undefined ? null : inputOffset, size },
    to: { channel, position: file ? file.position + outputOffset : null, advance: file?.advance },
    header: direction === 'seal' ? header : undefined,
    workers: /** @type {WorkerPool} */ (settings.workers),
    startsWorkers: benefitsFromWorkers(job, frames.keys),
    signal: settings.signal,
    onProgress(read) {
      const done = inputOffset + read
      if (done > 0) onProgress?.({ done, total: size && Math.max(size, done) })
    },
    async beforeEnd(read) {
      await source.checkUnchanged()
      await beforeEnd?.(read)
    },
    createError(failure) {
      if (failure.code === 'EOF') return createInputChangedError(source.name)
      const cause = Object.assign(new Error(), failure)
      return failure.syscall === 'read'
        ? toIoError(cause, 'read', source.name)
        : toIoError(cause, 'write', destination.name)
    },
  })
}

/**
 * @param {DescriptorTransfer} job
 * @param {WriteSettings} settings
 * @param {(read: number) => unknown} beforeEnd
 * @returns {Promise<number>} The size of the plaintext.
 */
export async function encryptBetweenDescriptors(job, settings, beforeEnd) {
  startWorkers(job, settings)
  const { header, frames } = await createEnvelope(settings, SPARE_BYTES)
  settings.release()
  try {
    return (await transferFrames(job, 'seal', frames, header, beforeEnd)).read
  } finally {
    frames.destroy()
  }
}

/**
 * @param {DescriptorTransfer} job
 * @param {Header} header Parsed from the source's `readStart`.
 * @param {(metadata: Metadata) => unknown} [onMetadata]
 * @param {(metadata: Metadata) => boolean} [needsStream]
 * @returns {Promise<{ size: number, metadata: Metadata } | undefined>} Undefined if `needsStream` returns true. No frame
 *   has then been read.
 */
export async function decryptBetweenDescriptors(job, header, onMetadata, needsStream) {
  const { settings } = job
  startWorkers(job, header)
  const { metadata, frames } = await openEnvelope(header, settings)
  try {
    if (needsStream?.(metadata)) return undefined
    settings.release()
    await raceAbort(onMetadata?.(metadata), settings.signal)
    return { size: (await transferFrames(job, 'open', frames, header.bytes)).written, metadata }
  } finally {
    frames.destroy()
  }
}
