// The two pipe calls that Node lacks: growing the buffer, and blocking until a pipe is ready.

import { bindNative } from './bind.js'

// Linux constants.
const F_SETPIPE_SZ = 1031
const F_GETPIPE_SZ = 1032
const POLL_EVENTS = { read: 0x1, write: 0x4 }

/** The default maximum for an unprivileged user. A new pipe buffers 64 KiB. */
const TARGET_PIPE_BYTES = 2 ** 20

export const nativePipes = bindNative(({ declare }) => {
  const fcntl = declare('int fcntl(int fd, int command, int argument)')
  const poll = declare('int poll(void *requests, unsigned long count, int timeout)')
  // One `struct pollfd`: an `int` for the descriptor, then a `short` each for the requested and the returned events.
  const request = new Int32Array(2)
  return {
    /**
     * Grows a pipe's buffer to reduce context switches between its reader and writer. Never shrinks it. The call fails
     * silently for a socket, or if the user's pipe memory limit is exceeded, which only costs throughput.
     * @param {number} fd
     */
    growBuffer(fd) {
      const bytes = fcntl(fd, F_GETPIPE_SZ, 0)
      if (bytes > 0 && bytes < TARGET_PIPE_BYTES) fcntl(fd, F_SETPIPE_SZ, TARGET_PIPE_BYTES)
    },

    /**
     * Blocks the thread until a read or write would not block. That call then reports any EOF or error.
     * @param {number} fd
     * @param {'read' | 'write'} action
     * @param {number} timeoutMs
     * @returns {boolean} False if `timeoutMs` elapsed or a signal interrupted the call.
     */
    waitUntilReady(fd, action, timeoutMs) {
      request[0] = fd
      request[1] = POLL_EVENTS[action]
      return poll(request, 1, timeoutMs) > 0
    },
  }
})
