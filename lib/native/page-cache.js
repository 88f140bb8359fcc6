// Reading bytes that are in the page cache already, on the calling thread.
//
// Node reads files on libuv's thread pool, in case the disk is slow. For a short cached range, that round trip costs
// several times as much as the copy. With RWF_NOWAIT, Linux copies cached data and never blocks on the disk.

import { bindNative, getByteLength } from './bind.js'

const RWF_NOWAIT = 0x8

export const nativePageCache = bindNative(({ declare, getAddress }) => {
  const preadv2 = declare('long preadv2(int fd, void *vectors, int count, int64_t position, int flags)')
  /** One `struct iovec`: the address, and then the length. */
  const vector = new BigUint64Array(2)
  return {
    /**
     * @param {number} fd
     * @param {Uint8Array} bytes
     * @param {number} position
     * @returns {boolean} Whether it filled `bytes`. If not, the caller falls back to an ordinary read, which reports any
     *   error. Some file systems do not support RWF_NOWAIT.
     */
    readIfCached(fd, bytes, position) {
      const length = getByteLength(bytes)
      vector[0] = getAddress(bytes)
      vector[1] = BigInt(length)
      // A `position` of -1 would select the descriptor's current offset.
      return position >= 0 && preadv2(fd, vector, 1, position, RWF_NOWAIT) === length
    },
  }
})
