/**
 * How the calling thread reads or writes a descriptor, without blocking its event loop.
 *
 * A file is read and written on libuv's threads. That is unsuitable for a pipe, whose peer may stay idle indefinitely:
 * such a call cannot be interrupted, and the process cannot exit until it returns. So a pipe is used through a
 * non-blocking descriptor that the event loop polls.
 */

import fs from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { hasCode } from '../errors.js'
import { waitForQueuedCallsToStart, readSome, tryNonBlocking, writeFully, writeSome } from '../fs/descriptors.js'
import { releaseWhenCollected } from '../fs/handles.js'
import { nativePipes } from '../native/pipes.js'

/** @import { Stats } from 'node:fs' */
/** @import { Transfer } from '../fs/descriptors.js' */

/**
 * One direction of a descriptor. Calls must not overlap. A `position` of null means the descriptor's current position.
 * @typedef {object} Channel
 * @property {number} fd For workers. It may differ from the descriptor that the channel was opened with.
 * @property {boolean} isPipe Whether `fd` is non-blocking, so that a worker must wait until it is ready.
 * @property {boolean} isShareable Whether workers can use `fd` now, with no risk of a call that never returns.
 * @property {(bytes: Uint8Array, position: number | null) => Promise<number>} read Waits for at least one byte, and
 *   resolves to 0 at EOF.
 * @property {(bytes: Uint8Array, position: number | null, inBackground?: boolean) => Promise<void>} write Writes all the
 *   bytes. With `inBackground`, a libuv thread copies them even to a pipe.
 * @property {() => Promise<void>} close Rejects the pending call, if possible. Once this resolves, the channel starts
 *   no more system calls, so the owner may close the descriptor that it was opened with.
 */

const MAX_RETRY_DELAY_MS = 16

/**
 * A static `import` of node:net would load unused parts of it at every startup.
 * @param {import('node:net').SocketConstructorOpts} options
 */
const createSocket = (options) => new (process.getBuiltinModule('node:net').Socket)(options)

export class ChannelClosedError extends Error {
  message = 'The file is closed.'
}

let isBlockingAllowed = false

/**
 * For a process that runs only chunkcrypt jobs, such as the CLI. Large jobs may then read and write local files on the
 * calling thread, which saves two round trips to libuv's threads per batch.
 */
export function allowBlockingCalls() {
  isBlockingAllowed = true
}

/**
 * Linux's magic numbers for ext4, XFS, Btrfs, ZFS, tmpfs and overlayfs. A call to any other file system may wait for a
 * server, and no signal is handled while the calling thread is blocked.
 */
const LOCAL_FILE_SYSTEMS = [0xef53, 0x58465342, 0x9123683e, 0x2fc12fc1, 0x01021994, 0x794c7630]

/**
 * Whether the calling thread may use a descriptor with synchronous calls.
 * @param {number} fd
 */
export function canUseBlockingCalls(fd) {
  try {
    if (!isBlockingAllowed) return false
    return fs.fstatSync(fd).isFile() && LOCAL_FILE_SYSTEMS.includes(fs.statfsSync(`/proc/self/fd/${fd}`).type)
  } catch {
    // The system has no /proc.
    return false
  }
}

/**
 * A file, a device, or a pipe for which there is no non-blocking descriptor.
 * @implements {Channel}
 */
export class FileChannel {
  #isClosed = false
  /** @type {Promise<number> | undefined} */
  #pendingCall
  isPipe = false

  /**
   * @param {number} fd
   * @param {boolean} hasBoundedLatency False if a call may block on another process or on user input.
   */
  constructor(fd, hasBoundedLatency) {
    this.fd = fd
    this.isShareable = hasBoundedLatency
  }

  /**
   * Retries on EAGAIN and EINTR, since the descriptor's owner may have made it non-blocking.
   * @param {Transfer} transfer
   * @param {Uint8Array} bytes
   * @param {number | null} position
   */
  async #retryUntilReady(transfer, bytes, position) {
    for (let delay = 1; !this.#isClosed; delay = Math.min(2 * delay, MAX_RETRY_DELAY_MS)) {
      try {
        return await (this.#pendingCall = Promise.resolve(transfer(this.fd, bytes, position)))
      } catch (error) {
        if (!hasCode(error, 'EAGAIN', 'EINTR')) throw error
      } finally {
        this.#pendingCall = undefined
      }
      await sleep(delay)
    }
    throw new ChannelClosedError()
  }

  /** @type {Channel['read']} */
  read(bytes, position) {
    return this.#retryUntilReady(readSome, bytes, position)
  }

  /** @type {Channel['write']} */
  write(bytes, position) {
    return writeFully(this.fd, bytes, position, (_fd, remaining, offset) =>
      this.#retryUntilReady(writeSome, remaining, offset),
    )
  }

  async close() {
    this.#isClosed = true
    if (this.#pendingCall)
      await (this.isShareable ? this.#pendingCall.catch(() => {}) : waitForQueuedCallsToStart(this.fd))
  }
}

const ignoreError = () => {}

/** @param {{ destroy: () => unknown }} socket */
const destroySocket = (socket) => socket.destroy()

/**
 * A pipe, a socket or a terminal, through a descriptor that never blocks.
 * @implements {Channel}
 */
class PipeChannel {
  #socket
  /**
   * The byte that signalled readiness, buffered until `read` returns it.
   * @type {number | undefined}
   */
  #firstByte
  /** @type {PromiseWithResolvers<void> | undefined} */
  #nextEvent
  /** @type {Promise<number> | undefined} */
  #backgroundWrite
  isPipe = true
  isShareable = false

  /**
   * @param {number} fd It is made non-blocking. `close` closes it, unless it is a standard stream.
   * @param {'read' | 'write'} action
   */
  constructor(fd, action) {
    this.fd = fd
    if (action === 'read') {
      this.#socket = this.#openReader()
      for (const event of ['error', 'end', 'close']) this.#socket.on(event, () => this.#nextEvent?.resolve())
    } else {
      // A job whose source never ends is garbage-collected. `write` receives errors through its callback.
      this.#socket = createSocket({ fd, readable: false, writable: true }).on('error', ignoreError)
      releaseWhenCollected(this, destroySocket, this.#socket)
    }
  }

  /**
   * Node cannot poll a pipe without reading from it. So the socket reads only while `read` waits, and only one byte,
   * which always fits in the caller's buffer. Between calls it therefore buffers nothing that a worker would skip.
   */
  #openReader() {
    const buffer = Buffer.alloc(1)
    const callback = () => {
      this.#firstByte = buffer[0]
      this.#nextEvent?.resolve()
      return false
    }
    const options = { fd: this.fd, readable: true, writable: false, onread: { buffer, callback } }
    const { isatty, ReadStream } = process.getBuiltinModule('node:tty')
    return (isatty(this.fd) ? new ReadStream(this.fd, options) : createSocket(options)).pause()
  }

  /**
   * Loads the native addon once enough bytes have been transferred. The pipe's buffer is then enlarged, and workers can
   * poll it.
   * @param {number} bytes The number of bytes just transferred.
   */
  #enableNativeAboveThreshold(bytes) {
    if (this.isShareable) return
    const pipes = nativePipes.loadAboveThreshold(bytes)
    pipes?.growBuffer(this.fd)
    this.isShareable = pipes !== undefined
  }

  /**
   * Attempts a read before polling, which is faster. It also detects EOF on a named pipe whose writer closed it before
   * it was opened here, which polling does not report.
   * @param {Uint8Array} bytes
   */
  async read(bytes) {
    let count
    while ((count = this.#tryRead(bytes)) === undefined) {
      this.#nextEvent = Promise.withResolvers()
      this.#socket.resume()
      await this.#nextEvent.promise
    }
    this.#enableNativeAboveThreshold(count)
    return count
  }

  /**
   * @param {Uint8Array} bytes
   * @returns {number | undefined} Undefined if no data is available yet.
   */
  #tryRead(bytes) {
    if (this.#socket.readableEnded) return 0
    if (this.#socket.destroyed) throw this.#socket.errored ?? new ChannelClosedError()
    /** @param {number} start */
    const readAtOffset = (start) => tryNonBlocking(() => fs.readSync(this.fd, bytes, start, bytes.length - start, null))
    if (this.#firstByte === undefined) return readAtOffset(0)
    bytes[0] = this.#firstByte
    this.#firstByte = undefined
    return 1 + (readAtOffset(1) ?? 0)
  }

  /** @type {Channel['write']} */
  async write(bytes, _position, inBackground) {
    this.#enableNativeAboveThreshold(bytes.length)
    if (inBackground && !this.#socket.destroyed) {
      // The socket writes what did not fit. A failed call has written nothing, so the socket also reports its error.
      this.#backgroundWrite = Promise.resolve(writeSome(this.fd, bytes, null)).catch(() => 0)
      bytes = bytes.subarray(await this.#backgroundWrite)
      this.#backgroundWrite = undefined
      if (bytes.length === 0) return
    }
    const error = await new Promise((resolve) => this.#socket.write(bytes, resolve))
    // A write that `close` interrupted reports no error.
    if (error || this.#socket.destroyed) throw this.#socket.errored ?? new ChannelClosedError()
  }

  async close() {
    while (this.#backgroundWrite) await this.#backgroundWrite
    this.#socket.destroy()
  }
}

/**
 * Reopens the pipe through /proc on Linux. The new descriptor has its own flags, so making it non-blocking does not
 * affect the caller or another process that shares the original.
 * @param {number} fd
 * @param {'read' | 'write'} action
 * @returns {number | undefined}
 */
function reopenPipe(fd, action) {
  const { O_NONBLOCK, O_RDONLY, O_WRONLY, S_IRUSR, S_IWUSR } = fs.constants
  const [flag, permission] = action === 'read' ? [O_RDONLY, S_IRUSR] : [O_WRONLY, S_IWUSR]
  const link = `/proc/self/fd/${fd}`
  try {
    // The link's mode reflects the descriptor's access mode. Using the wrong end of a pipe must remain an error.
    return fs.lstatSync(link).mode & permission ? fs.openSync(link, flag | O_NONBLOCK) : undefined
  } catch {
    return undefined
  }
}

/**
 * Whether a `net.Socket` can safely wrap an existing descriptor. On a worker thread, for example, it cannot: the thread
 * would close the descriptor a second time at exit.
 */
const canWrapDescriptors = () =>
  process.platform !== 'win32' &&
  !process.versions.deno &&
  !process.versions.bun &&
  process.getBuiltinModule('node:worker_threads').isMainThread

/**
 * @param {{ fd: number, stats: Stats }} file The descriptor stays open, and its owner closes it.
 * @param {'read' | 'write'} action
 * @returns {Channel} The caller closes it.
 */
export function openChannel({ fd, stats }, action) {
  const isTerminal = stats.isCharacterDevice() && process.getBuiltinModule('node:tty').isatty(fd)
  if (!stats.isFIFO() && !stats.isSocket() && !isTerminal) {
    // A read from a character device, such as a serial line, may block indefinitely.
    return new FileChannel(fd, action === 'write' || !stats.isCharacterDevice())
  }
  if (!canWrapDescriptors() || (isTerminal && action === 'write')) return new FileChannel(fd, false)
  const reopened = stats.isFIFO() ? reopenPipe(fd, action) : undefined
  if (reopened !== undefined) return new PipeChannel(reopened, action)
  if (fd !== (action === 'read' ? 0 : 1)) return new FileChannel(fd, false)
  try {
    // Node creates `process.stdout` on first use, as when a worker starts, and cannot while this socket has a pending
    // write.
    if (fd === 1) void process.stdout
    // Node makes a standard stream non-blocking too, as soon as anything uses it.
    return new PipeChannel(fd, action)
  } catch {
    // Node does not support this socket type, or `process.stdin` is already polling it.
    return new FileChannel(fd, false)
  }
}
