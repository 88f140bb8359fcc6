/**
 * The engine's loop for streams. It runs every job that descriptor-loop.js does not. A job is one pass over a container,
 * to seal it or to open it. Both loops get their worker threads from pool.js, and lib/buffers.js defines buffer ownership.
 *
 * The source pushes buffers of any size. The batcher splits them into batches of complete chunks, seals or opens each
 * batch on a worker if one has capacity and on this thread otherwise, and delivers the results to the sink in order. A
 * batch starts as one chunk and grows while the source keeps up, so a slow stream uses little memory and a fast one has
 * little overhead.
 *
 * Invariants:
 * - Each chunk index is assigned once, in `#submit`, and a batch is never retried. So no nonce is used twice.
 * - The last chunk is sealed only by `end`, so a stream that fails or is destroyed never yields a complete container.
 * - Nothing is delivered after a failure, and no chunk whose tag failed verification.
 * - The number of in-flight batches is bounded, and the large batches of all streams share one memory budget.
 */

import { allocate, yieldToEventLoop } from '#platform'
import { createDetachedBufferError } from '../arguments.js'
import { getFrameCost } from '../format/frame-cipher.js'
import { checkPlaintextSize, createDamagedChunkError, createTruncatedContainerError } from '../format/frames.js'
import { BATCH_BYTES, getChunksPerBatch, processBatch } from './batch.js'
import { MemoryReservation } from './reservation.js'

/** @import { ChunkcryptError } from '../errors.js' */
/** @import { Direction, FrameCipher, Run } from '../format/frame-cipher.js' */
/** @import { BatchResult, Workers } from './batch.js' */

/**
 * The consumer of a job's output.
 * @typedef {object} Sink
 * @property {(bytes: Uint8Array) => void | Promise<void>} write Called in order. The sink takes ownership of `bytes`,
 *   and the next call waits for the returned promise.
 * @property {(error: unknown) => void} [fail] Called with an error that occurs while the source is idle.
 * @property {(damage: ChunkcryptError) => void} [onDamage] If set, opening continues past damaged chunks. It is called
 *   before the zeros that replace the chunk are written.
 * @property {boolean} [coalescesWrites] The sink coalesces small writes itself, as Node's streams do.
 * @property {Uint8Array} [target] A buffer for the entire output. `write` then receives views of it.
 */

/** How long complete chunks wait for a slow source to fill their batch. */
const LINGER_MS = 5
/** A smaller job finishes sooner on the calling thread than with a round trip to a worker. */
const MIN_PARALLEL_JOB_BYTES = 2 * 2 ** 20
/** A batch up to this size is not counted against the budget that all streams share. */
const SMALL_BATCH_BYTES = 2 ** 17
/** The maximum in-flight input of a stream per thread, once workers are running. */
const BYTES_PER_THREAD = 2 * 2 ** 20
const EMPTY_BYTES = new Uint8Array(0)

/** Seals or opens one stream. */
export class Batcher {
  #direction
  #frames
  #workers
  #sink
  /** The size of one input unit: a chunk when sealing, and a frame when opening. */
  #unitSize
  /** Whether the cipher costs more than passing its input and output between threads. AES-GCM does not. */
  #benefitsFromWorkers
  #reservation = new MemoryReservation()
  /**
   * The batch that is being filled.
   * @type {Uint8Array}
   */
  #batch = EMPTY_BYTES
  #filled = 0
  /** How many bytes of the shared budget are reserved for the batch that is being filled. */
  #reservedBytes = 0
  /** The index of the first chunk in the next batch. */
  #index = 0
  /** The number of chunks received since the source was last idle. It caps the batch size for coalescing small writes. */
  #consecutiveChunkCount = 0
  /** How many bytes have been submitted since the event loop last ran. */
  #bytesSinceYield = 0
  /**
   * One promise for each batch that the sink has not yet consumed, oldest first.
   * @type {Promise<void>[]}
   */
  #deliveries = []
  #lastDelivery = Promise.resolve()
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #lingerTimer
  #destroyed = false

  /**
   * @param {Direction} direction
   * @param {FrameCipher} frames Destroyed with the batcher.
   * @param {Workers} workers
   * @param {Sink} sink
   */
  constructor(direction, frames, workers, sink) {
    this.#direction = direction
    this.#frames = frames
    this.#workers = workers
    this.#sink = sink
    this.#unitSize = frames.getUnitSize(direction)
    this.#benefitsFromWorkers = getFrameCost(frames.keys) > 1
  }

  /**
   * Consumes the next buffer of the source. Calls must not overlap. `bytes` is borrowed read-only until the promise
   * settles.
   * @param {Uint8Array} bytes
   */
  async write(bytes) {
    const { length } = bytes
    for (let offset = 0; offset < length;) {
      const size = this.#batch.length || (await this.#planBatch(length - offset))
      if (this.#destroyed) return
      if (bytes.length !== length) throw createDetachedBufferError()
      const part = bytes.subarray(offset, offset + size - this.#filled)
      offset += part.length
      if (part.length === size) await this.#submit(part, { waiting: length - offset })
      else {
        if (this.#batch === EMPTY_BYTES) this.#batch = allocate(size)
        this.#batch.set(part, this.#filled)
        this.#filled += part.length
        if (this.#filled < size) break
        this.#flush(length - offset)
      }
      // A source that never blocks would otherwise starve the event loop, including the workers' results.
      if ((this.#bytesSinceYield += size) < BATCH_BYTES) continue
      this.#bytesSinceYield = 0
      await yieldToEventLoop()
    }
    // If the source now goes idle, a timer submits the buffered complete chunks and releases the batch's reservation.
    if (this.#destroyed || (this.#filled < this.#unitSize && this.#reservedBytes === 0)) return
    this.#lingerTimer ??= setTimeout(() => {
      this.#flush(0)
      this.#consecutiveChunkCount = 0
    }, LINGER_MS)
  }

  /**
   * Signals that the source ended cleanly, and waits for the sink to consume all output.
   * @param {Uint8Array} [bytes] The final bytes of the source.
   */
  async end(bytes = EMPTY_BYTES) {
    const isShort = this.#filled === 0 && bytes.length <= SMALL_BATCH_BYTES
    if (!isShort) await this.write(bytes)
    if (this.#destroyed) throw new Error('The stream was destroyed before its end.')
    clearTimeout(this.#lingerTimer)
    const remainder = isShort ? bytes : this.#batch.subarray(0, this.#filled)
    const partialLength = remainder.length % this.#unitSize
    const isTruncated = this.#direction === 'open' && partialLength < this.#frames.overhead
    this.#submit(isTruncated ? remainder.subarray(0, remainder.length - partialLength) : remainder, {
      last: !isTruncated,
    })
    await this.#lastDelivery
    if (isTruncated) this.#reportDamage(createTruncatedContainerError(this.#index * this.#frames.chunkSize))
  }

  destroy() {
    this.#destroyed = true
    clearTimeout(this.#lingerTimer)
    this.#frames.destroy()
    this.#reservation.release()
    this.#batch = EMPTY_BYTES
  }

  /**
   * Chooses the size of the next batch, and waits until there is capacity for it. This wait bounds a stream's memory.
   * @param {number} pendingBytes The number of unconsumed bytes in the current buffer.
   * @returns {Promise<number>} The size in bytes.
   */
  async #planBatch(pendingBytes) {
    const { running = 0, hasCapacity } = this.#benefitsFromWorkers ? this.#workers : {}
    // When workers run the cipher and writes are small, this thread's main cost is messaging a worker. Doubling the
    // batch size halves that cost.
    const isCoalescingOnly = hasCapacity && pendingBytes < SMALL_BATCH_BYTES && this.#unitSize < BATCH_BYTES
    // A write of up to two batches stays one push. The consumer of a Node stream would wait for this thread between two.
    const isOnePush = !this.#shouldCoalesce() && pendingBytes <= 2 * BATCH_BYTES
    const maxChunkCount = getChunksPerBatch(this.#frames.chunkSize) * (isCoalescingOnly || isOnePush ? 2 : 1)
    const chunkCount = Math.max(
      1,
      Math.floor(pendingBytes / this.#unitSize),
      this.#shouldCoalesce() ? this.#consecutiveChunkCount : 0,
    )
    const size = Math.min(chunkCount, maxChunkCount) * this.#unitSize
    const maxInFlightBytes = running === 0 ? 0 : (running + 1) * BYTES_PER_THREAD
    await this.#waitForInFlightBelow(Math.max(2, Math.round(maxInFlightBytes / (maxChunkCount * this.#unitSize))))
    // The reservation covers a batch's input and its output.
    if (size > SMALL_BATCH_BYTES && !this.#destroyed && this.#reservation.tryReserve(2 * size))
      this.#reservedBytes = 2 * size
    else await this.#waitForInFlightBelow(2)
    return size <= SMALL_BATCH_BYTES || this.#reservedBytes > 0 ? size : this.#unitSize
  }

  /**
   * Coalescing writes into larger batches benefits workers, and a sink with per-write overhead. Without either, AES-GCM
   * is fastest chunk by chunk, since a chunk completes before the source has its next buffer ready.
   */
  #shouldCoalesce() {
    return this.#benefitsFromWorkers || !this.#sink.coalescesWrites
  }

  /** @param {number} limit */
  async #waitForInFlightBelow(limit) {
    while (this.#deliveries.length >= limit) await this.#deliveries[0]
  }

  /**
   * Submits the complete chunks of the current batch, and moves the remainder to a new one-chunk batch.
   * @param {number} pendingBytes The number of unconsumed bytes in the current buffer.
   */
  #flush(pendingBytes) {
    clearTimeout(this.#lingerTimer)
    this.#lingerTimer = undefined
    const batch = this.#batch
    const alignedLength = this.#filled - (this.#filled % this.#unitSize)
    if (alignedLength > 0 || batch.length > this.#unitSize) {
      const remainder = batch.subarray(alignedLength, this.#filled)
      this.#batch = remainder.length > 0 ? allocate(this.#unitSize) : EMPTY_BYTES
      this.#batch.set(remainder)
      this.#filled = remainder.length
      this.#submit(batch.subarray(0, alignedLength), { waiting: pendingBytes, ownsInput: true })
    }
    this.#reservation.release(this.#reservedBytes)
    this.#reservedBytes = 0
  }

  /**
   * Assigns indexes to a batch's chunks, starts the cipher, and queues their delivery after the previous batch.
   * @param {Uint8Array} input
   * @param {{ waiting?: number, ownsInput?: boolean, last?: boolean }} options
   * @returns {Promise<unknown> | undefined} Settles when the input is no longer needed. It never rejects: a failure
   *   reaches the sink through the batch's delivery.
   */
  #submit(input, { waiting: pendingBytes = 0, ownsInput = false, last = false }) {
    const run = { direction: this.#direction, index: this.#index, last }
    const reservedBytes = this.#reservedBytes
    const isLargeJob = run.index * this.#unitSize + pendingBytes >= MIN_PARALLEL_JOB_BYTES
    const workers =
      this.#benefitsFromWorkers && isLargeJob && !last && input.length > BATCH_BYTES / 2 ? this.#workers : undefined
    const usesWorker = workers?.hasCapacity
    const chunkCount = Math.floor(input.length / this.#unitSize)
    this.#reservedBytes = 0
    this.#index += chunkCount
    this.#consecutiveChunkCount += chunkCount

    const work = this.#processRun(run, input, workers, ownsInput)
    const settled = work.catch(() => {})
    this.#lastDelivery = this.#lastDelivery.then(async () => this.#deliverBatch(run, await work))
    this.#deliveries.push(this.#lastDelivery)
    this.#lastDelivery.then(
      () => {
        this.#deliveries.shift()
        this.#reservation.release(reservedBytes)
      },
      (error) => this.#sink.fail?.(error),
    )
    return usesWorker ? undefined : settled
  }

  /**
   * @param {Run} run
   * @param {Uint8Array} input
   * @param {Workers | undefined} workers
   * @param {boolean} ownsInput
   */
  async #processRun(run, input, workers, ownsInput) {
    const frames = this.#frames
    const length = frames.getOutputLength(run, input.length)
    checkPlaintextSize(run.index * frames.chunkSize + Math.min(input.length, length))
    const offset = frames.getOutputLength({ direction: run.direction, last: false }, run.index * this.#unitSize)
    const output = this.#sink.target?.subarray(offset, offset + length)
    return processBatch(frames, run, input, { workers, ownsInput, output })
  }

  /**
   * Writes a batch to the sink. Unless the sink has `onDamage`, it writes only the chunks before the first damage, and
   * throws.
   * @param {Run} run
   * @param {BatchResult} result
   */
  async #deliverBatch(run, { output, damaged }) {
    if (this.#destroyed) return
    const { chunkSize } = this.#frames
    /** @type {(index: number) => number} */
    const getChunkOffset = (index) => (index - run.index) * chunkSize
    const errors = damaged.map((frame) =>
      createDamagedChunkError(frame, Math.min(chunkSize, output.length - getChunkOffset(frame.index)), chunkSize),
    )
    if (errors.length > 0 && !this.#sink.onDamage) {
      if (damaged[0].index > run.index) await this.#sink.write(output.subarray(0, getChunkOffset(damaged[0].index)))
      throw errors[0]
    }
    for (const error of errors) this.#reportDamage(error)
    if (output.length > 0) await this.#sink.write(output)
  }

  /** @param {ChunkcryptError} damage */
  #reportDamage(damage) {
    if (!this.#sink.onDamage) throw damage
    this.#sink.onDamage(damage)
  }
}
