// File system calls that Node lacks: extended attributes, hole detection, and creating named pipes and devices.
// All are synchronous, and throw as `node:fs` does. The constants are those of Linux.

import { hasCode } from '../errors.js'
import { bindNative, getByteLength, AT_FDCWD } from './bind.js'

/** @import { Linker } from './bind.js' */

/** @typedef {number | string | Buffer} File A descriptor, or a path. A symbolic link at its end is not followed. */
/** @typedef {string} XattrName Its bytes, one character each, because a name need not be UTF-8. */
/** @typedef {NonNullable<ReturnType<typeof loadNativeFiles>>} NativeFiles */

/** The kernel's limit for one value, and for one file's list of names. */
const MAX_XATTR_BYTES = 65_536
const SEEK_DATA = 3
const SEEK_HOLE = 4
const NODE_TYPES = { fifo: 0o010000, character: 0o020000, block: 0o060000 }

/**
 * @param {string | Buffer} text
 * @param {BufferEncoding} [encoding]
 * @returns {Buffer} NUL-terminated. An embedded NUL would truncate the name in C, so it throws EINVAL.
 */
function toCString(text, encoding) {
  const bytes = typeof text === 'string' ? Buffer.from(`${text}\0`, encoding) : Buffer.concat([text, Buffer.alloc(1)])
  if (bytes.indexOf(0) < bytes.length - 1) {
    throw Object.assign(new Error('EINVAL: name contains a NUL byte'), { code: 'EINVAL' })
  }
  return bytes
}

/** @param {Linker} linker */
function bindXattrs({ declare, createErrnoError }) {
  /**
   * Each call has one form for a descriptor and one for a path.
   * @param {string} resultType
   * @param {string} name
   * @param {string} parameters The C parameters after the file.
   * @returns {(file: File, ...args: unknown[]) => number}
   */
  function declareFdAndPathVariants(resultType, name, parameters) {
    const callWithDescriptor = declare(`${resultType} f${name}(int, ${parameters})`)
    const callWithPath = declare(`${resultType} l${name}(void *, ${parameters})`)
    return (file, ...args) => {
      const result =
        typeof file === 'number' ? callWithDescriptor(file, ...args) : callWithPath(toCString(file), ...args)
      if (result < 0) throw createErrnoError(name)
      return Number(result)
    }
  }
  const list = declareFdAndPathVariants('long', 'listxattr', 'void *, size_t')
  const get = declareFdAndPathVariants('long', 'getxattr', 'void *, void *, size_t')
  const set = declareFdAndPathVariants('int', 'setxattr', 'void *, void *, size_t, int')
  const remove = declareFdAndPathVariants('int', 'removexattr', 'void *')
  const scratchBuffer = Buffer.allocUnsafeSlow(MAX_XATTR_BYTES)

  /**
   * @param {File} file
   * @returns {XattrName[]} Sorted. It is empty on a file system that has no extended attributes.
   */
  function listXattrs(file) {
    try {
      // Most files have none. Querying only the length avoids a kernel allocation of `MAX_XATTR_BYTES`.
      const length = list(file, null, 0) && list(file, scratchBuffer, scratchBuffer.length)
      if (length === 0) return []
      const names = scratchBuffer.toString('latin1', 0, length - 1).split('\0')
      return names.sort()
    } catch (error) {
      if (hasCode(error, 'ENOTSUP', 'ENOSYS')) return []
      throw error
    }
  }

  /**
   * @param {File} file
   * @param {XattrName} name
   * @returns {Buffer | undefined} Undefined if the file has no such attribute.
   */
  function getXattr(file, name) {
    try {
      return Buffer.from(
        scratchBuffer.subarray(0, get(file, toCString(name, 'latin1'), scratchBuffer, scratchBuffer.length)),
      )
    } catch (error) {
      if (hasCode(error, 'ENODATA')) return undefined
      throw error
    }
  }

  return {
    listXattrs,
    getXattr,

    /**
     * @param {File} file
     * @returns {[XattrName, Buffer][]} Sorted by name. ACLs are among them, in the kernel's binary form.
     */
    readXattrs: (file) =>
      listXattrs(file).flatMap((name) => {
        const value = getXattr(file, name)
        return value ? [/** @type {[XattrName, Buffer]} */ ([name, value])] : []
      }),

    /** @type {(file: File, name: XattrName, value: Uint8Array) => void} */
    setXattr: (file, name, value) => void set(file, toCString(name, 'latin1'), value, getByteLength(value), 0),

    /**
     * A missing attribute is not an error.
     * @param {File} file
     * @param {XattrName} name
     */
    removeXattr(file, name) {
      try {
        remove(file, toCString(name, 'latin1'))
      } catch (error) {
        if (!hasCode(error, 'ENODATA')) throw error
      }
    },
  }
}

/** @param {Linker} linker */
function bindHoles({ declare, createErrnoError }) {
  const lseek = declare('int64_t lseek(int, int64_t, int)')
  return {
    /**
     * Finds the data extents of a sparse file. Moves the descriptor's offset.
     * @param {number} fd
     * @param {number} size Extents are clamped to this size.
     * @returns {number[]} An offset and a length per extent, or `[0, size]` if the file system does not report holes.
     */
    findDataExtents(fd, size) {
      const extents = []
      for (let end = 0; end < size;) {
        const start = Number(lseek(fd, end, SEEK_DATA))
        // ENXIO means that the rest of the file is a hole.
        if (start < 0) return createErrnoError('lseek').code === 'ENXIO' ? extents : [0, size]
        if (start >= size) break
        const holeOffset = Number(lseek(fd, start, SEEK_HOLE))
        if (start < end || holeOffset <= start) return [0, size]
        end = Math.min(holeOffset, size)
        extents.push(start, end - start)
      }
      return extents
    },
  }
}

/** @param {Linker} linker */
function bindNodes({ declare, createErrnoError }) {
  // glibc exports `mknodat` only from version 2.33 on, so it is called by its syscall number. Linux passes variadic
  // integers in the same registers as fixed ones.
  const syscall = declare('long syscall(long number, long directory, void *path, long mode, long device)')
  const SYS_MKNODAT = process.arch === 'arm64' ? 33 : 259
  return {
    /**
     * Creates a named pipe or a device. The umask applies to `mode`.
     * @param {string | Buffer} path
     * @param {keyof typeof NODE_TYPES} kind
     * @param {number} mode
     */
    makeNode(path, kind, mode, major = 0, minor = 0) {
      // The kernel would truncate larger numbers, and so create a different device.
      const isInRange =
        [major, minor].every(Number.isInteger) && major >= 0 && major < 2 ** 12 && minor >= 0 && minor < 2 ** 20
      if (!isInRange)
        throw Object.assign(new Error(`EINVAL: device number ${major}:${minor} is out of range`), { code: 'EINVAL' })
      const device = ((minor & 0xff) | (major << 8) | ((minor & ~0xff) << 12)) >>> 0
      const typeAndMode = NODE_TYPES[kind] | (mode & 0o777)
      const result = syscall(SYS_MKNODAT, AT_FDCWD, toCString(path), typeAndMode, device)
      if (result < 0) throw createErrnoError('mknod')
    },
  }
}

const binding = bindNative((linker) => ({ ...bindXattrs(linker), ...bindHoles(linker), ...bindNodes(linker) }))

/** Returns this module's calls, or undefined if they are unavailable. */
export const loadNativeFiles = binding.load
export const getNativeFilesUnavailableReason = binding.getUnavailableReason

/**
 * Splits `rdev` into major and minor numbers, using the Linux encoding. Needs no native call.
 * @param {number | bigint} rdev From `fs.Stats`.
 * @returns {{ major: number, minor: number }}
 */
export function splitDeviceNumber(rdev) {
  const bits = BigInt(rdev)
  return {
    major: Number(((bits >> 8n) & 0xfffn) | ((bits >> 32n) & 0xfffff000n)),
    minor: Number((bits & 0xffn) | ((bits >> 12n) & 0xffffff00n)),
  }
}
