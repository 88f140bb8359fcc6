import fs from 'node:fs'
import { ChunkcryptError, hasCode } from '../errors.js'

/**
 * One read or write on a raw descriptor, which is cheaper than through a FileHandle. Returns the number of bytes
 * transferred.
 * @typedef {(fd: number, bytes: Uint8Array, position: number | null) => number | Promise<number>} Transfer
 */

/** @type {(call: 'read' | 'write') => Transfer} */
const createTransfer = (call) => (fd, bytes, position) =>
  new Promise((resolve, reject) => {
    const transfer = /** @type {typeof fs.read} */ (fs[call])
    transfer(fd, bytes, 0, bytes.length, position, (error, count) => (error ? reject(error) : resolve(count)))
  })

/** One call on the libuv thread pool. It may transfer fewer bytes than requested. */
export const readSome = createTransfer('read')
export const writeSome = createTransfer('write')

/**
 * @param {() => number} call A read or write of a non-blocking descriptor.
 * @returns {number | undefined} Undefined if the call would block or was interrupted.
 */
export function tryNonBlocking(call) {
  try {
    return call()
  } catch (error) {
    if (!hasCode(error, 'EAGAIN', 'EINTR')) throw error
  }
}

/**
 * Resolves once libuv has started all reads and writes queued so far, since its queue is FIFO. A call that has started
 * keeps its file reference, even if the descriptor is then closed.
 * @param {number} fd
 * @returns {Promise<unknown>}
 */
export const waitForQueuedCallsToStart = (fd) => new Promise((resolve) => fs.fstat(fd, resolve))

/** A write of zero bytes would make no progress if retried. */
export const createZeroWriteError = () =>
  Object.assign(new Error('No byte was written'), { code: 'ENOSPC', syscall: 'write' })

/**
 * @param {number} fd
 * @param {Uint8Array} bytes
 * @param {number | null} position Null for the current file position.
 * @param {Transfer} [read]
 * @returns {Promise<number>} Less than `bytes.length` only at the end of the file.
 */
export async function readFully(fd, bytes, position, read = readSome) {
  let offset = 0
  for (let count = 1; count > 0 && offset < bytes.length; offset += count) {
    count = await read(fd, bytes.subarray(offset), position === null ? null : position + offset)
  }
  return offset
}

/**
 * @param {number} fd
 * @param {Uint8Array} bytes
 * @param {number | null} position Null for the current file position.
 * @param {Transfer} [write]
 */
export async function writeFully(fd, bytes, position, write = writeSome) {
  for (let offset = 0; offset < bytes.length;) {
    const count = await write(fd, bytes.subarray(offset), position === null ? null : position + offset)
    if (count === 0) throw createZeroWriteError()
    offset += count
  }
}

/**
 * Returns the offset of the next read or write on `fd`. Node has no `lseek`, and a read would move the position. Linux
 * exposes it under /proc.
 * @param {number} fd
 * @returns {{ position: number, isAppending: boolean, isReadWrite: boolean } | undefined} Undefined on other systems.
 */
export function getDescriptorState(fd) {
  try {
    const match = /^pos:\s*(\d+)\s+flags:\s*(\d+)/m.exec(fs.readFileSync(`/proc/self/fdinfo/${fd}`, 'latin1'))
    if (!match) return undefined
    const flags = parseInt(match[2], 8)
    const { O_APPEND, O_RDWR } = fs.constants
    return { position: Number(match[1]), isAppending: (flags & O_APPEND) !== 0, isReadWrite: (flags & O_RDWR) !== 0 }
  } catch {
    return undefined
  }
}

/**
 * Like `tty.isatty`, but loads `node:tty`, and with it `node:net`, only for a character device.
 * @param {number} fd An open descriptor.
 */
export const isTerminalDescriptor = (fd) =>
  (process.platform === 'win32' || fs.fstatSync(fd).isCharacterDevice()) &&
  process.getBuiltinModule('node:tty').isatty(fd)

/**
 * @param {string} path
 * @returns {string | undefined} Undefined unless `path` is a symbolic link that can be read.
 */
export function readLinkTarget(path) {
  try {
    // `lstat` avoids the cost of an exception for a path that is not a link.
    return fs.lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() ? fs.readlinkSync(path) : undefined
  } catch {
    return undefined
  }
}

/**
 * Node's event loops occupy the lowest free descriptor numbers. Theirs are the only pipes with both ends in this process.
 * Each also holds /dev/null open for reading, as a reserve.
 * @param {number} fd
 */
function isClosedOrInternal(fd) {
  /** @type {(link: string) => number | undefined} A link's mode reflects the descriptor's access mode. */
  const getMode = (link) => fs.lstatSync(link, { throwIfNoEntry: false })?.mode
  const target = readLinkTarget(`/proc/self/fd/${fd}`)
  if (target === undefined || target.startsWith('anon_inode:')) return true
  if (target === '/dev/null') return !(Number(getMode(`/proc/self/fd/${fd}`)) & fs.constants.S_IWUSR)
  if (!target.startsWith('pipe:')) return false
  const pipeLinks = fs
    .readdirSync('/proc/self/fd')
    .map((name) => `/proc/self/fd/${name}`)
    .filter((link) => readLinkTarget(link) === target)
  return new Set(pipeLinks.map(getMode)).size > 1
}

/**
 * Throws for a path such as /dev/fd/5 whose descriptor is closed or is Node's own, as after sudo has closed the inherited
 * one. It needs Linux's /proc.
 * @param {string} path
 * @returns {number | undefined} The descriptor, if `path` names one.
 */
export function checkDescriptorPath(path) {
  const match = /^\/(?:dev|proc\/self)\/fd\/(\d+)$/.exec(path)
  if (!match) return undefined
  const fd = Number(match[1])
  if (fd <= 2 || !getDescriptorState(0) || !isClosedOrInternal(fd)) return fd
  const message = `Cannot use "${path}": descriptor ${fd} was not passed to this process. sudo and npx close descriptors above 2.`
  throw new ChunkcryptError('IO_FAILED', message)
}
