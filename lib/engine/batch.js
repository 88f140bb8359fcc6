// Processes one batch of a stream, and defines the pool interface that the batcher uses. Browsers run it with no workers.

import { allocate, freeBuffer, freeBackingBuffer } from '#platform'

/** @import { FrameCipher, FrameKeys, FrameKind, Run } from '../format/frame-cipher.js' */
/** @import { RejectedFrame } from '../format/frames.js' */

/** @typedef {{ keys: FrameKeys, run: Run, input: Uint8Array }} BatchTask `input` is transferred to the worker. */
/** @typedef {{ damaged: RejectedFrame[], output: Uint8Array }} BatchResult `damaged` lists the frames that did not open. */

/**
 * The worker threads. The calling thread processes a batch when no worker has capacity, so work never waits for a
 * worker to start or to become idle.
 * @typedef {object} Workers
 * @property {(bytes: number, kind: FrameKind) => void} startIfAboveThreshold Starts the workers if `bytes` reaches the
 *   cipher's threshold.
 * @property {(bytes: number, kind: FrameKind) => void} recordDemand Records bytes processed on the calling thread
 *   because no worker was running. Starts the workers when all jobs together reach the threshold within one time window.
 * @property {boolean} hasCapacity Whether a worker is running and can accept a batch now.
 * @property {number} running The number of running workers.
 * @property {(task: BatchTask) => Promise<BatchResult>} runBatch Call it only when `hasCapacity` is true.
 */

/** The size of a full batch, unless a single chunk is larger. It keeps the event loop's pauses near a millisecond. */
export const BATCH_BYTES = 512 * 1024

/**
 * @param {number} chunkSize
 * @returns {number}
 */
export const getChunksPerBatch = (chunkSize) => Math.max(1, Math.floor(BATCH_BYTES / chunkSize))

/**
 * Seals or opens one batch, on a worker if one has capacity and otherwise on the calling thread.
 * @param {FrameCipher} frames
 * @param {Run} run
 * @param {Uint8Array} input Must not be modified until the promise settles.
 * @param {object} options
 * @param {Workers} [options.workers]
 * @param {boolean} [options.ownsInput] Takes ownership of the input's entire ArrayBuffer. Otherwise a worker gets a copy.
 * @param {Uint8Array} [options.output] The output buffer. Default: a new allocation.
 * @returns {Promise<BatchResult>}
 */
export async function processBatch(frames, run, input, { workers, ownsInput, output }) {
  if (!workers?.hasCapacity) {
    workers?.recordDemand(input.length, frames.keys)
    output ??= allocate(frames.getOutputLength(run, input.length))
    const damaged = await frames.process(run, input, output)
    if (ownsInput) freeBackingBuffer(input)
    return { damaged, output }
  }
  const transferable = ownsInput ? input : allocate(input.length)
  if (!ownsInput) transferable.set(input)
  const result = await workers.runBatch({ keys: frames.keys, run, input: transferable })
  if (!output) return result
  output.set(result.output)
  freeBuffer(result.output)
  return { damaged: result.damaged, output }
}
