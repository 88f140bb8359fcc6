// The calling thread's side of a job between descriptors: it runs the loop itself, lets idle workers join, collects their
// outcomes, and handles the last chunk. descriptor-loop.js explains the design.

import { setImmediate as yieldToEventLoop } from 'node:timers/promises'
import { checkPlaintextSize, createDamagedChunkError, createTruncatedContainerError } from '../format/frames.js'
import { canUseBlockingCalls, ChannelClosedError } from './channels.js'
import { DescriptorLoop } from './descriptor-loop.js'
import { SharedState, STATE_BYTES } from './shared-state.js'

/** @import { Direction, FrameCipher } from '../format/frame-cipher.js' */
/** @import { Channel } from './channels.js' */
/** @import { DescriptorJob, Outcome, ThreadIo } from './descriptor-loop.js' */
/** @import { WorkerPool } from './pool.js' */

/**
 * @typedef {object} DescriptorJobOptions
 * @property {{ channel: Channel, position: number | null, size?: number }} from `position` is the offset of chunk 0, and
 *   `size` is that of the whole file. A pipe is closed if the job fails.
 * @property {{ channel: Channel, position: number | null, advance?: (bytes: number) => void }} to `advance` receives the
 *   number of bytes written since its last call. A pipe is closed if the job fails.
 * @property {Uint8Array} [header] Written before chunk 0, once that chunk is ready.
 * @property {WorkerPool} workers Idle ones join the job.
 * @property {boolean} startsWorkers Whether the job counts towards starting the workers.
 * @property {(failure: NonNullable<Outcome['failure']>) => unknown} createError Creates the error for a failed read or
 *   write.
 * @property {(read: number) => void} onProgress Receives the number of input bytes processed so far.
 * @property {(read: number) => Promise<void>} beforeEnd Awaited at EOF. If it rejects, the last chunk is not written.
 * @property {AbortSignal} [signal]
 */

/**
 * The batch size for a job with no, one and two pipes. A larger one is no faster between files. A call locks its pipe, so
 * smaller ones let the program at the other end run meanwhile.
 */
const BATCH_BYTES_BY_PIPE_COUNT = [2 ** 20, 2 ** 19, 2 ** 18]
/** Synchronous calls, and calls on a ready pipe, bypass the event loop. So the loop yields to it at this interval. */
const MAX_BUSY_SECONDS = 0.001

/** @type {import('./shared-state.js').Wait} */
const waitAsync = (words, index, value) => /** @type {any} */ (Atomics).waitAsync(words, index, value).value

/**
 * Ignores the error of a call that was interrupted because the job had stopped.
 * @param {unknown} error
 * @returns {undefined}
 */
function ignoreChannelClosed(error) {
  if (!(error instanceof ChannelClosedError)) throw error
}

/**
 * Describes the job for every thread.
 * @param {Direction} direction
 * @param {FrameCipher} frames
 * @param {DescriptorJobOptions} options
 * @returns {DescriptorJob}
 */
function planJob(direction, frames, { from, to }) {
  const unitSize = frames.getUnitSize(direction)
  // A size of 0 says nothing: files under /proc report it.
  const chunkCount = from.size ? Math.max(0, Math.floor((from.size - Number(from.position)) / unitSize)) : Infinity
  const batchBytes = BATCH_BYTES_BY_PIPE_COUNT[Number(from.channel.isPipe) + Number(to.channel.isPipe)]
  const chunksPerBatch = Math.min(chunkCount + 1, Math.max(1, Math.floor(batchBytes / frames.chunkSize)))
  const Memory = chunkCount > chunksPerBatch ? SharedArrayBuffer : ArrayBuffer
  const chunks = from.size ? chunkCount - (chunkCount % chunksPerBatch) : 0
  return {
    direction,
    chunksPerBatch,
    from: { fd: from.channel.fd, isPipe: from.channel.isPipe, position: from.position, chunks },
    to: { fd: to.channel.fd, position: to.position },
    state: new Memory(STATE_BYTES),
    carry: new Uint8Array(new Memory(unitSize)),
  }
}

/** One job, as its calling thread sees it. */
class JobCoordinator {
  #frames
  #options
  #job
  #state
  /** False for an input of one batch, which the calling thread processes alone. */
  #isLarge
  /** The header, until it has been written. */
  #header
  /** @type {Set<Promise<void>>} */
  #workerTasks = new Set()
  /** @type {unknown[]} */
  #errors = []
  /** @type {Outcome['rejectedFrame']} */
  #firstRejectedFrame
  #reportedChunkCount = 0
  #lastYieldTime = process.uptime()

  /**
   * @param {Direction} direction
   * @param {FrameCipher} frames
   * @param {DescriptorJobOptions} options
   */
  constructor(direction, frames, options) {
    this.#frames = frames
    this.#options = options
    this.#header = options.header
    this.#job = planJob(direction, frames, options)
    this.#isLarge = !(this.#job.state instanceof ArrayBuffer)
    this.#state = new SharedState(waitAsync, this.#job.state)
    this.#state.set('assigned', this.#job.from.chunks)
  }

  async run() {
    const { from, signal } = this.#options
    signal?.throwIfAborted()
    this.#frames.expectedBytes = from.size
    const onAbort = () => this.#fail(signal?.reason)
    signal?.addEventListener('abort', onAbort)
    try {
      const loop = new DescriptorLoop(this.#job, this.#frames, await this.#connect())
      await this.#collect(loop.run(() => this.#yieldIfBusy()))
      await Promise.all(this.#workerTasks)
      this.#throwIfFailed()
      return await this.#finish()
    } finally {
      signal?.removeEventListener('abort', onAbort)
    }
  }

  /**
   * Unlike a worker, the calling thread must keep its event loop responsive, so it awaits most calls.
   * @returns {Promise<ThreadIo>}
   */
  async #connect() {
    const { from, to } = this.#options
    const [blocksOnRead, blocksOnWrite] = [from, to].map(
      ({ channel }) => this.#isLarge && canUseBlockingCalls(channel.fd),
    )
    const blocking =
      blocksOnRead || blocksOnWrite ? (await import('./blocking-calls.js')).connectBlocking(this.#job) : undefined
    const shouldWriteInBackground = () => this.#shouldWriteInBackground()
    return {
      state: this.#state,
      get writesInBackground() {
        return shouldWriteInBackground()
      },
      read: (bytes, position) =>
        blocking && blocksOnRead
          ? blocking.read(bytes, position)
          : from.channel.read(bytes, position).catch(ignoreChannelClosed),
      write: (bytes, position) =>
        blocking && blocksOnWrite && !this.#header && !shouldWriteInBackground()
          ? blocking.write(bytes, position)
          : this.#write(bytes, position),
      onWritten: () => this.#onWritten(),
    }
  }

  /**
   * Writes to one descriptor do not run in parallel, so a background write gains nothing beside a worker's. Between two
   * pipes it competes with the programs at both ends, and a pipe that was not enlarged takes only a part of each batch.
   */
  #shouldWriteInBackground() {
    const { from, to, workers } = this.#options
    if (to.channel.isPipe && (from.channel.isPipe || !to.channel.isShareable)) return false
    return this.#isLarge && this.#workerTasks.size === 0 && workers.threads > 1
  }

  /**
   * Writes through the channel, after the header if that is still unwritten. On an error it fails the job and resolves.
   * @param {Uint8Array} bytes
   * @param {number | null} position
   */
  async #write(bytes, position) {
    const { to, createError } = this.#options
    try {
      if (this.#header) {
        await to.channel.write(this.#header, position === null ? null : position - this.#header.length)
        to.advance?.(this.#header.length)
        this.#header = undefined
      }
      await to.channel.write(bytes, position, this.#shouldWriteInBackground())
    } catch (error) {
      const { code, message } = /** @type {NodeJS.ErrnoException} */ (error)
      this.#fail(createError({ code, syscall: 'write', message }))
    }
  }

  /**
   * Wakes this thread if it is waiting for a pipe. Closing a channel closes its descriptor, so the workers must finish
   * first.
   */
  async #interruptPipes() {
    const { from, to } = this.#options
    await Promise.all(this.#workerTasks)
    if (from.channel.isPipe) await from.channel.close()
    if (to.channel.isPipe && this.#state.hasStopped('writeTurn')) await to.channel.close()
  }

  /** @param {unknown} error */
  #fail(error) {
    this.#errors.push(error)
    this.#state.stop('readTurn', 'writeTurn')
    void this.#interruptPipes()
  }

  #throwIfFailed() {
    const { chunkSize } = this.#frames
    this.#options.signal?.throwIfAborted()
    if (this.#errors.length > 0) throw this.#errors[0]
    if (this.#firstRejectedFrame) throw createDamagedChunkError(this.#firstRejectedFrame, chunkSize, chunkSize)
  }

  /** @param {Promise<Outcome>} outcome One thread's. */
  #collect(outcome) {
    return outcome.then(
      ({ rejectedFrame, failure }) => {
        if (failure) this.#fail(this.#options.createError(failure))
        if (!rejectedFrame) return
        if (rejectedFrame.index < (this.#firstRejectedFrame?.index ?? Infinity))
          this.#firstRejectedFrame = rejectedFrame
        void this.#interruptPipes()
      },
      (error) => this.#fail(error),
    )
  }

  #addIdleWorkers() {
    const { workers } = this.#options
    while (workers.canJoin && !this.#state.hasStopped('readTurn')) {
      const task = this.#collect(workers.joinJob({ keys: this.#frames.keys, job: this.#job }))
      this.#workerTasks.add(task)
      void task.then(() => this.#workerTasks.delete(task))
    }
  }

  /**
   * @param {number} [lastLength] The length of the partial chunk at the end of the input.
   * @returns {number} The number of input bytes in the chunks written since the last call.
   */
  #reportProgress(lastLength = 0) {
    const { direction } = this.#job
    const unitSize = this.#frames.getUnitSize(direction)
    const chunkCount = this.#state.get('written')
    const addedBytes = (chunkCount - this.#reportedChunkCount) * unitSize
    this.#reportedChunkCount = chunkCount
    this.#options.to.advance?.(this.#frames.getOutputLength({ direction, last: false }, addedBytes))
    if (addedBytes + lastLength > 0) this.#options.onProgress(chunkCount * unitSize + lastLength)
    return addedBytes
  }

  #onWritten() {
    const { from, to, workers, startsWorkers } = this.#options
    const isShareable = this.#isLarge && from.channel.isShareable && to.channel.isShareable
    if (isShareable) this.#addIdleWorkers()
    try {
      const addedBytes = this.#reportProgress()
      if (isShareable && startsWorkers) workers.recordDemand(addedBytes, this.#frames.keys)
    } catch (error) {
      // The error comes from the listener, and must not be reported as a failed read or write.
      this.#fail(error)
    }
  }

  async #yieldIfBusy() {
    if (process.uptime() > this.#lastYieldTime + MAX_BUSY_SECONDS) {
      await yieldToEventLoop()
      this.#lastYieldTime = process.uptime()
    }
    return true
  }

  /** Seals or opens the last chunk. It requires EOF, and that every earlier chunk has been written. */
  async #finish() {
    const [frames, state] = [this.#frames, this.#state]
    const { to, beforeEnd } = this.#options
    const { direction, carry } = this.#job
    const index = state.get('assigned')
    if (!state.get('ended') || state.get('written') !== index) throw new ChannelClosedError()
    const input = carry.subarray(0, state.get('carried'))
    const inputOffset = index * frames.getUnitSize(direction)
    const outputOffset = frames.getOutputLength({ direction, last: false }, inputOffset)
    this.#reportProgress(input.length)
    await beforeEnd(inputOffset + input.length)
    checkPlaintextSize(index * frames.chunkSize)
    if (direction === 'open' && input.length < frames.overhead) throw createTruncatedContainerError(outputOffset)

    const run = { direction, index, last: true }
    const output = new Uint8Array(frames.getOutputLength(run, input.length))
    const [rejectedFrame] = await frames.process(run, input, output)
    if (rejectedFrame) throw createDamagedChunkError(rejectedFrame, output.length, frames.chunkSize)
    this.#throwIfFailed()
    await this.#write(output, to.position === null ? null : to.position + outputOffset)
    this.#throwIfFailed()
    to.advance?.(output.length)
    return { read: inputOffset + input.length, written: outputOffset + output.length }
  }
}

/**
 * Seals or opens all chunks of an input. Rejects with the error of the first damaged chunk, or with the system error. When
 * it settles, no thread is using the descriptors.
 * @param {Direction} direction
 * @param {FrameCipher} frames
 * @param {DescriptorJobOptions} options
 * @returns {Promise<{ read: number, written: number }>} Both exclude the header.
 */
export const runBetweenDescriptors = (direction, frames, options) =>
  new JobCoordinator(direction, frames, options).run()
