// Shares the reading of small files with a worker of the pool, because their system calls take half the time of archiving.
//
// The calling thread never waits for the worker. It takes a file from shared memory if the worker has completed it, and
// otherwise reads it itself. So a worker that is slow, or fails, affects only throughput.

import { getPoolWorkers } from '../../engine/pool.js'
import { loadSmallFileReader } from '../../native/small-file.js'
import { CALLER_CURSOR, RECORD_LENGTH, WORKER_CURSOR } from './read-ahead-task.js'

/** @import { DirectoryChild, WalkEntry } from '../../fs/walk.js' */
/** @import { SmallFile } from '../../native/small-file.js' */
/** @import { BatchMemory } from './read-ahead-task.js' */

/** @typedef {WalkEntry & { stats?: unknown, error?: unknown }} Entry */
/** @typedef {BatchMemory & { contents: Buffer, userCount: number }} Memory It is reused when `userCount` is 0. */

const BATCH_ENTRIES = 256
const BATCH_BYTES = 2 * 2 ** 20
/** The number of batches that are queued behind the current one. */
const QUEUED_BATCHES = 2
/** The estimated number of files in a tree that amortizes worker startup. */
const WORKER_START_THRESHOLD_FILES = 12_000
/** The number of listed files from which that estimate is reliable. */
const MIN_SAMPLE_FILES = 300

/** @type {(entry: Entry) => boolean} */
export const isListedAsFile = ({ stats, error }) => !stats && !error

export class ReadAhead {
  #workers = getPoolWorkers()
  #maxFileBytes
  #listed = { files: 0, subdirectories: 0, directories: 0 }
  #isEnabled = false
  /** @type {Memory[]} */
  #memories = []
  /** @type {Memory | undefined} That of the current entry's batch. */
  #memory
  #entryIndex = 0

  /** @param {number} maxFileBytes */
  constructor(maxFileBytes) {
    this.#maxFileBytes = maxFileBytes
  }

  /**
   * Starts the workers if the directories listed so far indicate a large tree.
   * @param {DirectoryChild[]} children Those of one directory.
   */
  recordListing(children) {
    if (this.#isEnabled) return
    const listed = this.#listed
    listed.directories++
    for (const child of children) listed[child.isFile() ? 'files' : 'subdirectories']++
    const estimatedFiles = (listed.files / listed.directories) * (listed.subdirectories + 1)
    if (listed.files < MIN_SAMPLE_FILES || estimatedFiles < WORKER_START_THRESHOLD_FILES) return
    this.#isEnabled = loadSmallFileReader() !== undefined
    if (this.#isEnabled) this.#workers.start()
  }

  /** @returns {Memory} */
  #acquireMemory() {
    const unused = this.#memories.find(({ userCount }) => userCount === 0)
    if (unused) return unused
    const memory = {
      cursors: new Int32Array(new SharedArrayBuffer(8)),
      records: new Float64Array(new SharedArrayBuffer(BATCH_ENTRIES * RECORD_LENGTH * 8)),
      contents: Buffer.from(new SharedArrayBuffer(BATCH_BYTES)),
      userCount: 0,
    }
    this.#memories.push(memory)
    return memory
  }

  /**
   * @param {Entry[]} entries
   * @returns {Memory | undefined} Undefined if no worker has capacity.
   */
  #dispatchBatch(entries) {
    if (!this.#workers.hasCapacity) return undefined
    const memory = this.#acquireMemory()
    memory.cursors[CALLER_CURSOR] = -1
    memory.cursors[WORKER_CURSOR] = entries.length
    // The calling thread and the worker.
    memory.userCount = 2
    const paths = entries.map((entry) => (isListedAsFile(entry) ? entry.path : '')).join('\0')
    const task = { ...memory, paths, maxFileBytes: this.#maxFileBytes }
    this.#workers.runTask(new URL('./read-ahead-task.js', import.meta.url), 'readBatch', task).then(
      () => memory.userCount--,
      // A worker that is being terminated may still write, so its memory is not reused.
      () => (this.#memories = this.#memories.filter((other) => other !== memory)),
    )
    return memory
  }

  /**
   * Yields the entries of `walk` in order. Once a worker runs, it reads `walk` a few batches ahead.
   * @template {Entry} WalkedEntry
   * @param {Generator<WalkedEntry>} walk
   * @returns {Generator<WalkedEntry>}
   */
  *prefetchEntries(walk) {
    while (!this.#isEnabled || this.#workers.running === 0) {
      const { done, value } = walk.next()
      if (done) return
      yield value
    }
    /** @type {{ entries: WalkedEntry[], memory?: Memory }[]} */
    const batches = []
    for (let isWalkDone = false; !isWalkDone || batches.length > 0;) {
      while (!isWalkDone && batches.length <= QUEUED_BATCHES) {
        const entries = []
        for (let next; entries.length < BATCH_ENTRIES && !(next = walk.next()).done;) entries.push(next.value)
        isWalkDone = entries.length < BATCH_ENTRIES
        batches.push({ entries, memory: this.#dispatchBatch(entries) })
      }
      const [{ entries, memory }] = batches.splice(0, 1)
      this.#memory = memory
      for (this.#entryIndex = 0; this.#entryIndex < entries.length; this.#entryIndex++) yield entries[this.#entryIndex]
      this.#memory = undefined
      if (memory) memory.userCount--
    }
  }

  /**
   * @param {Buffer} output Receives the contents. Its length is at least `maxFileBytes`.
   * @returns {SmallFile | undefined} The entry that `prefetchEntries` yielded last, if a worker has read it.
   */
  takeFile(output) {
    if (!this.#memory) return undefined
    const { cursors, records, contents } = this.#memory
    Atomics.store(cursors, CALLER_CURSOR, this.#entryIndex)
    if (this.#entryIndex < Atomics.load(cursors, WORKER_CURSOR)) return undefined
    const start = this.#entryIndex * RECORD_LENGTH
    const [offset, size] = [records[start], records[start + 1]]
    if (offset < 0) return undefined
    contents.copy(output, 0, offset, offset + size)
    return {
      ino: records[start + 2],
      mode: records[start + 3],
      uid: records[start + 4],
      gid: records[start + 5],
      size,
      mtime: records[start + 6],
      nanoseconds: records[start + 7],
      dev: records[start + 8],
      ctimeMicroseconds: records[start + 9],
    }
  }
}
