/**
 * The engine's loop for a job whose endpoints are both descriptors. Every thread runs the same loop: it claims the next
 * batch, reads it, seals or opens it, and writes it. No batch passes between threads, and each thread reuses its own
 * memory. Threads synchronize only through shared memory, so a worker continues while the calling thread's event loop
 * is busy.
 *
 * Until a worker joins, the calling thread's writes run on a libuv thread while it processes the next batch. For AES-GCM
 * that keeps two cores busy with no worker to start.
 *
 * Threads access a file concurrently, with positional I/O. A pipe is accessed sequentially, by one thread at a time. So is
 * the tail of a file, which is read until EOF whatever size the file reported.
 *
 * Invariants:
 * - A chunk is assigned to one thread, once, and is never retried. So no nonce seals two plaintexts.
 * - Only authenticated chunks are written. A pipe receives all chunks before the first damaged one, and none after it.
 * - The loop handles only complete chunks. descriptor-job.js handles the last one, once the input has ended cleanly.
 */

import { allocateReadBuffer, freeBackingBuffer } from '../crypto/node/memory.js'

/** @import { Direction, FrameCipher } from '../format/frame-cipher.js' */
/** @import { SharedState } from './shared-state.js' */

/**
 * The input or the output of a job.
 * @typedef {object} Endpoint
 * @property {number} fd
 * @property {number | null} position The offset of chunk 0. Null for a pipe, or a sequentially accessed file.
 */

/**
 * The job description that all threads share.
 * @typedef {object} DescriptorJob
 * @property {Direction} direction
 * @property {number} chunksPerBatch
 * @property {Endpoint & { isPipe: boolean, chunks: number }} from `chunks` is the number of chunks that are read
 *   concurrently, in whole batches.
 * @property {Endpoint} to
 * @property {ArrayBufferLike} state The memory of a `SharedState`.
 * @property {Uint8Array} carry Shared memory for the partial chunk that follows a sequential read.
 */

/**
 * One thread's I/O functions and state view. A worker blocks in these calls, and the calling thread awaits them.
 * @typedef {object} ThreadIo
 * @property {SharedState} state
 * @property {(bytes: Uint8Array, position: number | null) => number | undefined | Promise<number | undefined>} read
 *   Returns 0 at EOF, and undefined if polling a pipe timed out.
 * @property {(bytes: Uint8Array, position: number | null) => void | Promise<void>} write
 * @property {boolean} [writesInBackground] `write` runs on another thread, so the next batch can be processed meanwhile.
 *   It must then stop the job instead of rejecting.
 * @property {() => void} [onWritten] Called when this thread has written a batch.
 */

/**
 * One thread's result. A failure is returned as data, because an error that is thrown in a worker loses its `code`.
 * @typedef {object} Outcome
 * @property {number} batches
 * @property {import('../format/frames.js').RejectedFrame} [rejectedFrame]
 * @property {{ code?: string, syscall?: string, message: string }} [failure] A file that shrank has the code EOF.
 */

/** @typedef {{ first: number, chunks: number }} Batch The index of its first chunk, and its chunk count. */

/** One thread's loop in a descriptor job. */
export class DescriptorLoop {
  #job
  #frames
  #io
  #state
  #inputUnitSize
  #outputUnitSize
  #chunksPerBatch

  /**
   * @param {DescriptorJob} job
   * @param {FrameCipher} frames
   * @param {ThreadIo} io
   */
  constructor(job, frames, io) {
    this.#job = job
    this.#frames = frames
    this.#io = io
    this.#state = io.state
    this.#inputUnitSize = frames.getUnitSize(job.direction)
    this.#outputUnitSize = frames.getOutputLength({ direction: job.direction, last: false }, this.#inputUnitSize)
    this.#chunksPerBatch = job.chunksPerBatch
  }

  /**
   * Runs until the input ends or the job stops. A worker also returns when polling an idle pipe times out.
   * @param {() => boolean | Promise<boolean>} shouldContinue Called after each batch.
   * @returns {Promise<Outcome>}
   */
  async run(shouldContinue) {
    const { direction } = this.#job
    const outputLength = this.#chunksPerBatch * this.#outputUnitSize
    const input = allocateReadBuffer(this.#chunksPerBatch * this.#inputUnitSize)
    let output = Buffer.allocUnsafeSlow(outputLength)
    /** @type {typeof output | undefined} The output of the write that runs in the background. */
    let spareOutput
    let pendingWrite = Promise.resolve()
    let batches = 0
    try {
      do {
        const batch = (await this.#readByPosition(input)) ?? (await this.#readSequentially(input))
        if (!batch) break
        const { first, chunks } = batch
        const [rejectedFrame] = await this.#frames.process(
          { direction, index: first, last: false },
          input.subarray(0, chunks * this.#inputUnitSize),
          output.subarray(0, chunks * this.#outputUnitSize),
        )
        await pendingWrite
        if (rejectedFrame) {
          await this.#writeUpToDamage(first, rejectedFrame.index - first, output)
          return { batches, rejectedFrame }
        }
        if (!(await this.#awaitWriteTurn(first))) break
        pendingWrite = this.#writeChunks(first, chunks, output)
        if (this.#io.writesInBackground)
          [output, spareOutput] = [spareOutput ?? Buffer.allocUnsafeSlow(outputLength), output]
        else await pendingWrite
        batches++
      } while (!this.#state.hasStopped('writeTurn') && (await shouldContinue()))
      await pendingWrite
      return { batches }
    } catch (error) {
      this.#state.stop('readTurn', 'writeTurn')
      const { code, syscall, message } = /** @type {NodeJS.ErrnoException} */ (error ?? {})
      if (!syscall) throw error
      return { batches, failure: { code, syscall, message } }
    } finally {
      await pendingWrite.catch(() => {})
      for (const buffer of [input, output, spareOutput]) if (buffer) freeBackingBuffer(buffer)
    }
  }

  /**
   * @param {Uint8Array} input
   * @returns {Promise<Batch | undefined>}
   */
  async #readByPosition(input) {
    if (this.#state.hasStopped('readTurn')) return undefined
    const { from } = this.#job
    const chunks = this.#chunksPerBatch
    const first = this.#state.add('claimed', chunks)
    if (first >= from.chunks) return undefined
    const position = Number(from.position) + first * this.#inputUnitSize
    const length = chunks * this.#inputUnitSize
    for (let filled = 0; filled < length;) {
      const count = await this.#io.read(input.subarray(filled, length), position + filled)
      if (count === 0) throw Object.assign(new Error('The file shrank'), { code: 'EOF', syscall: 'read' })
      filled += count ?? 0
    }
    return { first, chunks }
  }

  /**
   * Reads the available bytes, and waits only if they are less than a chunk. So a slow writer delays no complete chunk.
   * @param {Uint8Array} input
   * @returns {Promise<Batch | undefined>}
   */
  async #readSequentially(input) {
    const state = this.#state
    const { from, carry } = this.#job
    if (!(await state.acquireReadTurn())) return undefined
    const first = state.get('assigned')
    let filled = state.get('carried')
    input.set(carry.subarray(0, filled))
    while (filled < this.#inputUnitSize) {
      const position = from.position === null ? null : from.position + first * this.#inputUnitSize + filled
      const count = await this.#io.read(input.subarray(filled), position)
      if (count === 0) state.set('ended', 1)
      if (!count) break
      filled += count
    }
    const chunks = Math.floor(filled / this.#inputUnitSize)
    const remainder = input.subarray(chunks * this.#inputUnitSize, filled)
    carry.set(remainder)
    state.set('carried', remainder.length)
    state.add('assigned', chunks)
    if (state.get('ended')) state.stop('readTurn')
    else state.releaseReadTurn()
    return chunks > 0 ? { first, chunks } : undefined
  }

  /**
   * @param {number} first
   * @returns {boolean | Promise<boolean>} False if writing has stopped.
   */
  #awaitWriteTurn(first) {
    return this.#job.to.position === null ? this.#state.awaitWriteTurn(first) : !this.#state.hasStopped('writeTurn')
  }

  /**
   * Starts the write synchronously. The caller holds the write turn.
   * @param {number} first
   * @param {number} chunks
   * @param {Uint8Array} output
   */
  async #writeChunks(first, chunks, output) {
    const { position } = this.#job.to
    const bytes = output.subarray(0, chunks * this.#outputUnitSize)
    await this.#io.write(bytes, position === null ? null : position + first * this.#outputUnitSize)
    if (position === null) this.#state.advanceWriteTurn(first, chunks)
    if (this.#state.hasStopped('writeTurn')) return
    this.#state.add('written', chunks)
    this.#io.onWritten?.()
  }

  /**
   * Other threads still finish their current batches, since one of those may contain an earlier damaged chunk.
   * @param {number} first
   * @param {number} chunks The number of chunks before the damaged one.
   * @param {Uint8Array} output
   */
  async #writeUpToDamage(first, chunks, output) {
    this.#state.stop('readTurn')
    if (await this.#awaitWriteTurn(first)) await this.#writeChunks(first, chunks, output)
    // `writeTurn` is now the damaged chunk's index. Threads with later batches are waiting on it, and this stops them.
    if (this.#job.to.position === null) this.#state.stop('writeTurn')
  }
}
