// Reads a batch of small files into shared memory, on a worker of the pool, for read-ahead.js.

import { loadSmallFileReader } from '../../native/small-file.js'

/**
 * The shared memory of one batch.
 * @typedef {object} BatchMemory
 * @property {Int32Array} cursors Indexed by `CALLER_CURSOR` and `WORKER_CURSOR`.
 * @property {Float64Array} records `RECORD_LENGTH` numbers for each file. The first is its offset in `contents`, or -1.
 * @property {Uint8Array} contents
 */

/** The index of the file that the calling thread has reached. It ascends. */
export const CALLER_CURSOR = 0
/** The records from this index on are complete, and the worker does not write to them again. It descends. */
export const WORKER_CURSOR = 1
export const RECORD_LENGTH = 10

/**
 * Reads from the last file towards the first, until it meets the calling thread.
 * @param {BatchMemory & { paths: string, maxFileBytes: number }} task `paths` are separated by NUL. An empty one is skipped.
 */
export function readBatch({ paths, maxFileBytes, cursors, records, contents }) {
  const readSmallFile = loadSmallFileReader()
  const pathList = paths.split('\0')
  let offset = 0
  for (let index = pathList.length - 1; readSmallFile && index > Atomics.load(cursors, CALLER_CURSOR); index--) {
    if (offset + maxFileBytes > contents.length) return
    const file = pathList[index] && readSmallFile(pathList[index], contents.subarray(offset, offset + maxFileBytes))
    if (file) {
      const { size, ino, mode, uid, gid, mtime, nanoseconds, dev, ctimeMicroseconds } = file
      records.set(
        [offset, size, ino, mode, uid, gid, mtime, nanoseconds, dev, ctimeMicroseconds],
        index * RECORD_LENGTH,
      )
      offset += size
    } else records[index * RECORD_LENGTH] = -1
    Atomics.store(cursors, WORKER_CURSOR, index)
  }
}
