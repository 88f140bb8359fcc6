// Synchronous I/O for a descriptor job. A worker has no other work, so it blocks, with a timeout on pipes.

import fs from 'node:fs'
import { createZeroWriteError, tryNonBlocking } from '../fs/descriptors.js'
import { nativePipes } from '../native/pipes.js'
import { SharedState } from './shared-state.js'

/** @import { ThreadIo, DescriptorJob } from './descriptor-loop.js' */

/** How long a worker blocks before it checks whether the job has stopped. If the input was idle, it returns to the pool. */
const POLL_TIMEOUT_MS = 50

const SLEEP_WORD = new Int32Array(new SharedArrayBuffer(4))

/**
 * @param {number} fd
 * @param {'read' | 'write'} action
 * @returns {boolean} Whether the descriptor is ready.
 */
function waitUntilReady(fd, action) {
  const pipes = nativePipes.load()
  if (pipes) return pipes.waitUntilReady(fd, action, POLL_TIMEOUT_MS)
  // The calling thread has loaded the addon, so a worker fails to load it only when descriptors are exhausted.
  Atomics.wait(SLEEP_WORD, 0, 0, 1)
  return false
}

/**
 * @param {DescriptorJob} job
 * @returns {ThreadIo}
 */
export function connectBlocking({ from, to, state: buffer }) {
  const state = new SharedState((words, index, value) => Atomics.wait(words, index, value, POLL_TIMEOUT_MS), buffer)
  return {
    state,
    read(bytes, position) {
      if (from.isPipe && (!waitUntilReady(from.fd, 'read') || state.hasStopped('readTurn'))) return undefined
      return tryNonBlocking(() => fs.readSync(from.fd, bytes, 0, bytes.length, position))
    },
    write(bytes, position) {
      for (let bytesWritten = 0; bytesWritten < bytes.length && !state.hasStopped('writeTurn');) {
        const writePosition = position === null ? null : position + bytesWritten
        const count = tryNonBlocking(() =>
          fs.writeSync(to.fd, bytes, bytesWritten, bytes.length - bytesWritten, writePosition),
        )
        if (count === 0) throw createZeroWriteError()
        bytesWritten += count ?? 0
        if (bytesWritten < bytes.length) waitUntilReady(to.fd, 'write')
      }
    },
  }
}
