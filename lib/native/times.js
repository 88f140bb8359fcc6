// Sets an mtime to the nanosecond. `fs.utimes` takes a double, whose step at current times is 238 ns.

import { bindNative, AT_FDCWD } from './bind.js'

const AT_SYMLINK_NOFOLLOW = 0x100
const UTIME_NOW = 2n ** 30n - 1n

const binding = bindNative(({ declare, createErrnoError }) => {
  const futimens = declare('int futimens(int, void *)')
  const utimensat = declare('int utimensat(int, void *, void *, int)')
  /** Two of `struct timespec`, as every 64-bit Linux lays it out: the atime, and then the mtime. */
  const times = BigInt64Array.of(0n, UTIME_NOW, 0n, 0n)

  /**
   * Sets the atime to the current time. Throws as `node:fs` does.
   * @param {number | string | Buffer} file A descriptor, or a path without NUL. A symbolic link is not followed.
   * @param {number} seconds
   * @param {number} nanoseconds
   */
  return function setExactTime(file, seconds, nanoseconds) {
    times[2] = BigInt(seconds)
    times[3] = BigInt(nanoseconds)
    const result =
      typeof file === 'number'
        ? futimens(file, times)
        : utimensat(AT_FDCWD, Buffer.concat([Buffer.from(file), Buffer.alloc(1)]), times, AT_SYMLINK_NOFOLLOW)
    if (result < 0) throw createErrnoError('utimensat')
  }
})

/** Returns `setExactTime`, or undefined if native calls are unavailable. */
export const loadTimeSetter = binding.load
