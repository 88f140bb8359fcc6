// Reading a range of the plaintext: plan the frames that cover it, fetch them from the source, and open them in order.
//
// Ranges are opened on the calling thread. A worker would need a copy of each batch, which costs about as much as
// opening it.
//
// Invariants:
// - No byte is yielded before the tag of its frame has been verified.
// - All bytes from one reader belong to one encryption. Each read is pinned to a version of the container, and the
//   reader switches to another version only if it has the same frames.

import { allocate, freeBuffer, freeBackingBuffer, yieldToEventLoop } from '#platform'
import { areBytesEqual } from '../bytes.js'
import { releaseBuffer, withRecycler } from '../buffers.js'
import { hasCode } from '../errors.js'
import { createDamagedChunkError, getFramesSize, planRange } from '../format/frames.js'
import { FrameSplitter } from './frame-splitter.js'
import { createReadRetryHandler } from './retry.js'
import { usedSources } from './source-reader.js'
import { readHeader } from './source.js'

/** @import { Source } from './source.js' */
/** @import { UnlockedContainer } from './open.js' */
/** @import { ByteRange } from '../errors.js' */
/** @import { Metadata } from '../format/metadata.js' */

/** @typedef {{ size: number, metadata: Metadata, modified: Date, etag: string, chunkSize: number }} FileInfo */

/** An in-memory source never blocks, so the reader yields to the event loop after this many runs from one buffer. */
const MAX_CONSECUTIVE_RUNS = 3

/** The sentinel that the generator of `readAndClose` yields first, once its first buffer is ready. */
const READY = new Uint8Array(0)

const EMPTY_RESULT = { plaintext: new Uint8Array(0), damage: undefined }

/**
 * An opened header. If it has `release`, its cipher is borrowed from a cache, and is released instead of destroyed.
 * @typedef {UnlockedContainer & { release?: () => void }} BorrowedContainer
 */

/** Reads ranges of one container's plaintext, from only the frames that cover them. */
export class RangeReader {
  #source
  #unlocked
  #onFailure
  #isConfirmed
  #isClosed = false

  /**
   * @param {Source} source It is closed with the reader.
   * @param {BorrowedContainer} unlocked Its cipher is destroyed or released with the reader.
   * @param {{ confirmed?: boolean, onFailure?: () => void }} [cache] `confirmed` is false if `unlocked` came from a
   *   cache and its version has not been revalidated with the store. `onFailure` lets the cache evict its entry.
   */
  constructor(source, unlocked, { confirmed = true, onFailure } = {}) {
    this.#source = source
    this.#unlocked = unlocked
    this.#onFailure = onFailure
    this.#isConfirmed = confirmed
    const { size, metadata, modified, etag, frames } = unlocked
    /** @type {FileInfo} */
    this.info = { size, metadata, modified, etag, chunkSize: frames.chunkSize }
  }

  /** Releases the keys and closes the source. Pending reads reject. */
  async close() {
    if (this.#isClosed) return
    this.#isClosed = true
    const { frames, release } = this.#unlocked
    if (release) release()
    else frames.destroy()
    if (this.#source.close) await this.#source.close()
  }

  /**
   * Reads one range and then closes. It resolves only when the source has confirmed the version and the first buffer is
   * authenticated, so a server can still send an error response instead of the file.
   * @param {ByteRange | undefined} range
   * @param {AbortSignal} [signal]
   * @returns {Promise<AsyncIterableIterator<Uint8Array> | undefined>}
   */
  async readAndClose(range, signal) {
    const buffers = this.readRange(range?.start ?? 0, range?.end ?? -1, signal, true)
    return (await buffers.next()).done ? undefined : buffers
  }

  /**
   * Rejects with CHANGED if the store no longer has the cached version.
   * @param {AbortSignal} [signal]
   */
  async confirm(signal) {
    if (this.#isConfirmed) return
    try {
      await this.#source.read({ offset: 0, length: 0, version: this.#unlocked.version, signal })
      this.#isConfirmed = true
    } catch (error) {
      if (hasCode(error, 'CHANGED', 'NOT_FOUND')) this.#onFailure?.()
      throw error
    }
  }

  /**
   * Whether the source confirms that it still has the reader's version. It reads no frame, and never rejects.
   * @param {AbortSignal} [signal]
   */
  async isCurrent(signal) {
    const { version } = this.#unlocked
    try {
      const current = await this.#source.read({ offset: 0, length: 0, version, signal })
      return current.version === version && !this.#isClosed && !signal?.aborted
    } catch {
      return false
    }
  }

  /**
   * Yields the plaintext of a range. If the store fails, the read resumes at the next frame, with bounded retries.
   * @param {number} start
   * @param {number} end Inclusive, and less than the size.
   * @param {AbortSignal} [signal]
   * @param {boolean} [isOnlyRead] If true, it yields READY before its first buffer, and always closes the reader.
   * @returns {AsyncGenerator<Uint8Array, void>} The caller owns each buffer.
   */
  readRange(start, end, signal, isOnlyRead = false) {
    // A finished generator yields nothing, so `acquireInput` would otherwise accept it as an empty source.
    const buffers = this.#generateBuffers(start, end, signal, isOnlyRead, () => void usedSources.add(buffers))
    return withRecycler(buffers, freeBackingBuffer)
  }

  /**
   * @param {number} start
   * @param {number} end
   * @param {AbortSignal | undefined} signal
   * @param {boolean} isOnlyRead
   * @param {() => void} onFinish
   * @returns {AsyncGenerator<Uint8Array, void>}
   */
  async *#generateBuffers(start, end, signal, isOnlyRead, onFinish) {
    let mustYieldReady = isOnlyRead
    const retryHandler = createReadRetryHandler(signal)
    try {
      if (start > end) await this.confirm(signal)
      while (start <= end) {
        try {
          signal?.throwIfAborted()
          const { frames, size, headerLength, version } = this.#unlocked
          const plan = planRange(start, end, size, frames)
          const offset = headerLength + plan.offset
          const { body } = await this.#source.read({ offset, length: plan.length, version, signal })
          this.#isConfirmed = true
          const splitter = new FrameSplitter(plan.length, frames.getUnitSize('open'))
          for await (const ciphertext of body) {
            splitter.add(ciphertext)
            for (let count = 1; splitter.hasMore; count++) {
              if (count > MAX_CONSECUTIVE_RUNS) await yieldToEventLoop()
              const run = splitter.takeRun()
              const { plaintext, damage } = run ? await this.#openRun(run, start, end) : EMPTY_RESULT
              // The consumer may pause indefinitely, so the ciphertext is released before the yield.
              if (!splitter.hasMore) releaseBuffer(body, ciphertext)
              signal?.throwIfAborted()
              if (plaintext.length > 0) {
                start += plaintext.length
                retryHandler.reset()
                if (mustYieldReady) yield READY
                mustYieldReady = false
                yield plaintext
              }
              if (damage) throw damage
            }
          }
          splitter.end()
        } catch (error) {
          signal?.throwIfAborted()
          if (!(await this.#canRetry(error, signal))) {
            this.#onFailure?.()
            throw error
          }
          await retryHandler.waitBeforeRetry(error)
        }
      }
    } finally {
      onFinish()
      if (isOnlyRead) await this.close()
    }
  }

  /**
   * Opens a run of frames, and returns its overlap with the range, up to the first damaged frame.
   * @param {Uint8Array} input Its first frame holds the plaintext byte `start`.
   * @param {number} start
   * @param {number} end Inclusive.
   * @returns {Promise<{ plaintext: Uint8Array, damage?: Error }>}
   */
  async #openRun(input, start, end) {
    if (this.#isClosed) throw new Error('The file is closed.')
    const { frames, size } = this.#unlocked
    const { chunkSize } = frames
    const index = Math.floor(start / chunkSize)
    const run = { direction: /** @type {const} */ ('open'), index, last: input.length % frames.getUnitSize('open') > 0 }
    const chunks = allocate(frames.getOutputLength(run, input.length))
    const opening = frames.process(run, input, chunks)
    const [rejectedFrame] = opening instanceof Promise ? await opening : opening
    const damagedIndex = rejectedFrame?.index ?? Infinity
    const damage =
      rejectedFrame &&
      createDamagedChunkError(rejectedFrame, Math.min(chunkSize, size - damagedIndex * chunkSize), chunkSize)
    const runOffset = index * chunkSize
    const part = chunks.subarray(start - runOffset, Math.min(end + 1, damagedIndex * chunkSize) - runOffset)
    if (part.length >= chunks.length / 2) return { plaintext: part, damage }
    // A small slice is copied, so that it does not retain the entire `chunks` buffer.
    const plaintext = allocate(part.length)
    plaintext.set(part)
    freeBuffer(chunks)
    return { plaintext, damage }
  }

  /**
   * Whether a read can be retried. STORE_FAILED can, since the store may recover. CHANGED can if the change was a
   * rekey, which preserves the frames, and the reader then switches to the new version. A reader with only an
   * unconfirmed cached header must not switch, because the rekey may have removed the key that opened it.
   * @param {unknown} error
   * @param {AbortSignal} [signal]
   * @returns {Promise<boolean>}
   */
  async #canRetry(error, signal) {
    if (hasCode(error, 'STORE_FAILED')) return true
    if (!hasCode(error, 'CHANGED') || !this.#isConfirmed) return false
    const current = await readHeader(this.#source, signal).catch(() => undefined)
    const { preamble, size, frames } = this.#unlocked
    if (!current || !areBytesEqual(current.header.preamble, preamble)) return false
    const headerLength = current.header.bytes.length
    if (current.size !== headerLength + getFramesSize(size, frames)) return false
    this.#unlocked = { ...this.#unlocked, headerLength, version: current.version }
    return true
  }
}
