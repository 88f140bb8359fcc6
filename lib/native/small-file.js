// Reads a small regular file and the metadata that an archive needs. With `node:fs`, the objects allocated for each
// call cost about as much as the system calls, and those two costs dominate an archive of small files.
//
// This is only a fast path, and it reports no errors. For any special case or failure it returns undefined, and the
// caller falls back to `node:fs`.

import { constants } from 'node:fs'
import { bindNative, getByteLength } from './bind.js'

/**
 * @typedef {object} SmallFile
 * @property {number} dev As in `fs.Stats`.
 * @property {number} ino It is rounded if it is over 2^53.
 * @property {number} mode
 * @property {number} uid
 * @property {number} gid
 * @property {number} size
 * @property {number} mtime In whole seconds.
 * @property {number} nanoseconds The fraction of the mtime.
 * @property {number} ctimeMicroseconds
 */

const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK, O_NOCTTY, S_IFMT, S_IFREG } = constants
const O_CLOEXEC = 0o2000000
const OPEN_FLAGS = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC
const PATH_BYTES = 4096

const AT_EMPTY_PATH = 0x1000
/** The basic fields, except atime. A file system that lacks one clears its bit in the result's `mask`. */
const STATX_MASK = 0x7df
/** The length and field offsets of `struct statx`, in 32-bit words. They are equal on all architectures. */
const STAT = {
  words: 64,
  mask: 0,
  nlink: 4,
  uid: 5,
  gid: 6,
  mode: 7,
  ino: 8,
  size: 10,
  blocks: 12,
  ctime: 24,
  mtime: 28,
  afterMtime: 31,
  devMajor: 34,
  devMinor: 35,
}

/** @type {(stat: Int32Array, index: number) => number} */
const readInt64 = (stat, index) => stat[index + 1] * 2 ** 32 + (stat[index] >>> 0)

/** @type {(major: number, minor: number) => number} As `makedev`, for Linux's 12-bit major and 20-bit minor numbers. */
const encodeDevice = (major, minor) => (((minor & ~0xff) << 12) | (major << 8) | (minor & 0xff)) >>> 0

const binding = bindNative(({ declare }) => {
  const open = declare('int open(void *, int)')
  const statx = declare('int statx(int, void *, int, unsigned int, void *)')
  const flistxattr = declare('long flistxattr(int, void *, size_t)')
  const read = declare('long read(int, void *, size_t)')
  const close = declare('int close(int)')
  const pathBytes = Buffer.allocUnsafeSlow(PATH_BYTES)
  const statBefore = new Int32Array(STAT.words)
  const statAfter = new Int32Array(STAT.words)
  const emptyPath = Buffer.alloc(1)
  /** @type {(fd: number, stat: Int32Array) => boolean} */
  const tryStat = (fd, stat) =>
    statx(fd, emptyPath, AT_EMPTY_PATH, STATX_MASK, stat) === 0 && (stat[STAT.mask] & STATX_MASK) === STATX_MASK

  /**
   * @param {number} fd
   * @param {Uint8Array} output
   * @returns {SmallFile | undefined}
   */
  function readOpenFile(fd, output) {
    if (!tryStat(fd, statBefore)) return undefined
    const mode = statBefore[STAT.mode] & 0xffff
    const size = readInt64(statBefore, STAT.size)
    if ((mode & S_IFMT) !== S_IFREG || statBefore[STAT.nlink] !== 1) return undefined
    const mayHaveHoles = readInt64(statBefore, STAT.blocks) * 512 < size
    if (size < 0 || size >= getByteLength(output) || mayHaveHoles || flistxattr(fd, null, 0) !== 0) return undefined
    // The additional byte reveals a file that has more contents than its size, as under /proc.
    if (read(fd, output, size + 1) !== size || !tryStat(fd, statAfter)) return undefined
    if (readInt64(statAfter, STAT.size) !== size) return undefined
    for (let word = STAT.ctime; word < STAT.afterMtime; word++)
      if (statAfter[word] !== statBefore[word]) return undefined
    return {
      dev: encodeDevice(statBefore[STAT.devMajor], statBefore[STAT.devMinor]),
      ino: (statBefore[STAT.ino + 1] >>> 0) * 2 ** 32 + (statBefore[STAT.ino] >>> 0),
      mode,
      uid: statBefore[STAT.uid] >>> 0,
      gid: statBefore[STAT.gid] >>> 0,
      size,
      mtime: readInt64(statBefore, STAT.mtime),
      nanoseconds: statBefore[STAT.mtime + 2],
      ctimeMicroseconds: readInt64(statBefore, STAT.ctime) * 1e6 + Math.floor(statBefore[STAT.ctime + 2] / 1000),
    }
  }

  /**
   * @param {string} path Its bytes, one character each. A symbolic link at its end is not followed.
   * @param {Uint8Array} output Receives the contents. It may be overwritten even if the result is undefined.
   * @returns {SmallFile | undefined} Undefined unless this is a regular file that is smaller than the buffer, has one link, no holes
   *   and no extended attributes, and had the same size, mtime and ctime before and after it was read.
   */
  return function readSmallFile(path, output) {
    if (path.length >= PATH_BYTES || path.includes('\0')) return undefined
    pathBytes[pathBytes.write(path, 'latin1')] = 0
    const fd = open(pathBytes, OPEN_FLAGS)
    if (fd < 0) return undefined
    try {
      return readOpenFile(fd, output)
    } finally {
      close(fd)
    }
  }
})

/** Returns `readSmallFile`, or undefined if native calls are unavailable. */
export const loadSmallFileReader = binding.load
