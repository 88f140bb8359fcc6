// Distributes small-file creation across the pool's workers, because those system calls dominate restore time.
//
// Workers receive a batch only when they have capacity, and the caller creates the other files, so a pool that starts
// slowly or fails to start adds no delay. The calling thread retains the contents until a batch settles. It retries any
// file that a worker did not complete because of an error or exit, and never waits for a terminated worker.

import fs from 'node:fs'
import { toNativePath } from '../../fs/names.js'
import { createFile, STOP_FLAG_INDEX, WRITER_COUNT_INDEX } from './small-files-task.js'

/** @import { WorkerPool } from '../../engine/pool.js' */
/** @import { RawName } from '../../fs/names.js' */
/** @import { Header } from '../tar/blocks.js' */
/** @import { NewFile } from './small-files-task.js' */

/** @typedef {{ files: NewFile[], entries: Header[], contents: Uint8Array, byteLength: number }} Batch */

/** The maximum size of a small file, which is buffered completely and written synchronously. */
export const SMALL_FILE_BYTES = 256 * 1024
const BATCH_BYTES = 2 * SMALL_FILE_BYTES
const BATCH_FILES = 128
/** For fewer files, the worker round trip costs as much as it saves. */
const MIN_WORKER_BATCH_FILES = 4
/** The estimated number of remaining files that amortizes worker startup. */
const WORKER_START_THRESHOLD_FILES = 3000
const WORKER_CHECK_INTERVAL_FILES = 200
/** How long `stop` waits for a worker to finish its current file. */
const STOP_TIMEOUT_MS = 1000

export class SmallFiles {
  #workers
  #events
  #fileCount = 0
  #control = new Int32Array(new SharedArrayBuffer(8))
  /** @type {Batch | undefined} The batch being filled. */
  #batch
  /** @type {Set<Promise<void>>} */
  #pendingTasks = new Set()
  /** @type {Uint8Array[]} */
  #spareBuffers = []

  /**
   * @param {WorkerPool} workers
   * @param {{ onFailure: (entry: Header, error: unknown) => void, getProgress: () => { done: number, total?: number } }} events
   *   `onFailure` is called for each queued file that could not be created. No partial file remains.
   */
  constructor(workers, events) {
    this.#workers = workers
    this.#events = events
  }

  #startWorkersAboveThreshold() {
    // If the archive size is unknown, assume that half of it has been processed.
    const { done, total = 2 * done } = this.#events.getProgress()
    if ((this.#fileCount * (total - done)) / done >= WORKER_START_THRESHOLD_FILES) this.#workers.start()
  }

  /**
   * @param {Header} entry Its mode must be unaffected by the umask.
   * @param {RawName} path Must not be accessed until `flush` resolves.
   * @param {Uint8Array} bytes At most `SMALL_FILE_BYTES`. They are copied.
   * @returns {boolean} Whether the file was queued.
   */
  tryEnqueue(entry, path, bytes) {
    if (++this.#fileCount % WORKER_CHECK_INTERVAL_FILES === 0) this.#startWorkersAboveThreshold()
    if (this.#batch && this.#batch.byteLength + bytes.length > BATCH_BYTES) this.#dispatchBatch()
    if (!this.#batch) {
      if (!this.#workers.hasCapacity) return false
      const contents = this.#spareBuffers.pop() ?? new Uint8Array(new SharedArrayBuffer(BATCH_BYTES))
      this.#batch = { files: [], entries: [], contents, byteLength: 0 }
    }
    const batch = this.#batch
    batch.contents.set(bytes, batch.byteLength)
    const { mode, mtime, nanoseconds = 0 } = entry
    batch.files.push([path, mode & 0o777, mtime, nanoseconds, batch.byteLength, batch.byteLength + bytes.length])
    batch.entries.push(entry)
    batch.byteLength += bytes.length
    if (batch.files.length === BATCH_FILES) this.#dispatchBatch()
    return true
  }

  #dispatchBatch() {
    const batch = this.#batch
    if (!batch) return
    this.#batch = undefined
    const { files, contents } = batch
    const isLargeEnough = files.length >= MIN_WORKER_BATCH_FILES
    if (!isLargeEnough || !this.#workers.hasCapacity) return this.#finishLocally(batch, files.keys())
    const task = { files, contents, control: this.#control }
    const pendingTask = this.#workers
      .runTask(new URL('./small-files-task.js', import.meta.url), 'createFiles', task)
      .then(
        (notCreated) => this.#finishLocally(batch, notCreated),
        () => this.#finishLocally(batch, files.keys(), { mayExist: true }),
      )
      .finally(() => this.#pendingTasks.delete(pendingTask))
    this.#pendingTasks.add(pendingTask)
  }

  /**
   * @param {Batch} batch
   * @param {Iterable<number>} indexes Those of the files that are still to be created.
   * @param {{ mayExist?: boolean }} [state] A terminated worker may have left any of them, complete or partial.
   */
  #finishLocally({ files, entries, contents }, indexes, { mayExist } = {}) {
    for (const index of indexes) {
      try {
        if (mayExist) fs.rmSync(toNativePath(files[index][0]), { force: true })
        createFile(files[index], contents)
      } catch (error) {
        this.#events.onFailure(entries[index], error)
      }
    }
    this.#spareBuffers.push(contents)
  }

  /**
   * @returns {Promise<unknown> | undefined} Resolves when every queued file has been created or reported. Undefined if
   *   none is pending.
   */
  flush() {
    this.#dispatchBatch()
    return this.#pendingTasks.size > 0 ? Promise.all(this.#pendingTasks) : undefined
  }

  /**
   * Aborts the workers' batches, so that a signal handler can remove the directories that they write to. Blocks until they
   * stop, for at most `STOP_TIMEOUT_MS`, because a worker may have exited. `flush` still completes every file.
   */
  stop() {
    Atomics.store(this.#control, STOP_FLAG_INDEX, 1)
    const deadline = performance.now() + STOP_TIMEOUT_MS
    for (
      let writerCount;
      this.#pendingTasks.size > 0 && (writerCount = Atomics.load(this.#control, WRITER_COUNT_INDEX)) > 0;
    ) {
      if (Atomics.wait(this.#control, WRITER_COUNT_INDEX, writerCount, deadline - performance.now()) === 'timed-out')
        return
    }
  }
}
