// Creates a batch of small files. small-files.js runs this on a worker of the pool, and on its own thread too.

import fs from 'node:fs'
import { ignoreUnsupportedOrForbidden } from '../../fs/error-codes.js'
import { toNativePath } from '../../fs/names.js'
import { setModifiedTime } from '../../fs/set-time.js'

/** @import { RawName } from '../../fs/names.js' */

/** @typedef {[path: RawName, mode: number, mtime: number, nanoseconds: number, start: number, end: number]} NewFile */

/**
 * @typedef {object} Task
 * @property {NewFile[]} files
 * @property {Uint8Array} contents Each file's `start` and `end` point into it.
 * @property {Int32Array} control Shared with the thread that sent the task. See `STOPPED` and `WRITERS`.
 */

/** The index in `control` of the flag that is 1 once no further file may be started. */
export const STOP_FLAG_INDEX = 0
/** The index in `control` of the count of workers that are running a task. */
export const WRITER_COUNT_INDEX = 1

/**
 * Removes the partial file before throwing.
 * @param {NewFile} file
 * @param {Uint8Array} contents
 */
export function createFile([rawPath, mode, mtime, nanoseconds, start, end], contents) {
  const path = toNativePath(rawPath)
  const fd = fs.openSync(path, 'wx', mode)
  try {
    try {
      for (let offset = start; offset < end;) offset += fs.writeSync(fd, contents, offset, end - offset)
      try {
        setModifiedTime(fd, { mtime, nanoseconds })
      } catch (error) {
        ignoreUnsupportedOrForbidden(error)
      }
    } finally {
      fs.closeSync(fd)
    }
  } catch (error) {
    fs.unlinkSync(path)
    throw error
  }
}

/**
 * An error loses its class and code when cloned between threads. The sender therefore receives only the failed indexes,
 * and reproduces the errors by retrying those files.
 * @param {Task} task
 * @returns {number[]} The indexes of the files that were not created.
 */
export function createFiles({ files, contents, control }) {
  const notCreated = []
  Atomics.add(control, WRITER_COUNT_INDEX, 1)
  for (const [index, file] of files.entries()) {
    try {
      if (Atomics.load(control, STOP_FLAG_INDEX)) notCreated.push(index)
      else createFile(file, contents)
    } catch {
      notCreated.push(index)
    }
  }
  Atomics.sub(control, WRITER_COUNT_INDEX, 1)
  Atomics.notify(control, WRITER_COUNT_INDEX)
  return notCreated
}
