// Detects whether a file was modified while it was being read.

import fs from 'node:fs'
import { randomBytes } from '#primitives'
import { createChecksum } from '../crypto/node/checksum.js'
import { getDescriptorState, readFully } from './descriptors.js'
import { createInputChangedError, toIoError } from './io-errors.js'
import { acquireDescriptor, lockPosition } from './used-descriptors.js'

/** @import { BigIntStats, Stats } from 'node:fs' */

/** @typedef {fs.ReadStream & { fd: number, start?: number, end: number }} FileStream */
/** @typedef {{ start: number, length: number, key: Uint8Array, checksum: Buffer }} ReadRange The bytes that a stream has read. */

const REREAD_BUFFER_BYTES = 512 * 1024
/** @type {WeakSet<object>} */
const watchedStreams = new WeakSet()
const VERSION_FIELDS = ['dev', 'ino', 'size', 'mtimeMs', 'mtimeNs', 'ctimeMs', 'ctimeNs']

/**
 * Whether the bytes read from an open file may be a mixture of two versions.
 *
 * A writer can restore a file's mtime, but not its ctime. Link, unlink, rename, chmod and chown change the ctime too, and
 * so overwrite the only record of an earlier write. Therefore every ctime change counts.
 * @template {Stats | BigIntStats} FileStats
 * @param {FileStats} before Taken before the first read.
 * @param {FileStats} after Taken from the same descriptor, after the last read.
 * @returns {boolean}
 */
export const wasModified = (before, after) =>
  VERSION_FIELDS.some((field) => Reflect.get(before, field) !== Reflect.get(after, field))

/**
 * Reads `range` again, and returns whether the file still has the same bytes there.
 * @param {FileStream} stream
 * @param {ReadRange} range
 */
async function isRangeUnchanged(stream, range) {
  const buffer = Buffer.allocUnsafeSlow(Math.min(REREAD_BUFFER_BYTES, range.length))
  const checksum = createChecksum(range.key)
  for (let offset = 0; offset < range.length; offset += buffer.length) {
    const bytes = buffer.subarray(0, range.length - offset)
    if (stream.destroyed || (await readFully(stream.fd, bytes, range.start + offset)) < bytes.length) return false
    checksum.update(bytes)
  }
  return checksum.getDigest().equals(range.checksum)
}

/**
 * @param {fs.ReadStream | { fd: number }} stream
 * @returns {Stats | undefined} Undefined if the stream is not open, or uses a custom `fs` implementation, such as an in-memory one.
 */
export function statStream(stream) {
  try {
    return fs.fstatSync(/** @type {FileStream} */ (stream).fd)
  } catch {
    return undefined
  }
}

/** @param {FileStream} stream It is open. */
function verifyBeforeEnd(stream) {
  const before = statStream(stream)
  if (!before?.isFile()) return
  const name = String(stream.path ?? `descriptor ${stream.fd}`)
  const isWholeFile = !stream.start && stream.end >= before.size - 1
  const range = { start: (stream.start ?? 0) + stream.bytesRead, length: 0, key: randomBytes(16) }
  const checksum = createChecksum(range.key)
  const push = stream.push.bind(stream)
  let unlockPosition = () => {}
  if (stream.path === undefined && stream.start === undefined && stream.readable) {
    // A position below `bytesRead` belongs to a descriptor that was reopened with the same number.
    const isActive = () => stream.readable && (getDescriptorState(stream.fd)?.position ?? -1) >= stream.bytesRead
    try {
      unlockPosition = lockPosition({ fd: stream.fd, name, stats: before }, 'BODY_CONSUMED', isActive)
    } catch (error) {
      return void stream.destroy(/** @type {Error} */ (error))
    }
    stream.once('close', unlockPosition)
  }

  /** @param {Stats} after */
  const isContentUnchanged = async (after) => {
    // A writer that is still rewriting the file could pass the comparison.
    if (isWholeFile && after.size <= before.size && after.mtimeMs !== before.mtimeMs) return false
    // Without `start`, a stream reads from its descriptor's position, which need not have been 0.
    const position = stream.start === undefined ? getDescriptorState(stream.fd)?.position : undefined
    const end = position ?? range.start + range.length
    const wasTruncated = end < Math.min(stream.end + 1, before.size) && after.size < before.size
    return (
      !wasTruncated && isRangeUnchanged(stream, { ...range, start: end - range.length, checksum: checksum.getDigest() })
    )
  }

  /** A second stream over a caller's descriptor continues where the first one ended. */
  const checkDescriptorUnused = () => {
    if (stream.path !== undefined || stream.start !== undefined || stream.end !== Infinity) return
    const start = (getDescriptorState(stream.fd)?.position ?? 0) - stream.bytesRead
    const recordPosition = acquireDescriptor({ fd: stream.fd, name, stats: before }, () => stream.bytesRead, start)
    recordPosition()
  }

  // The stream closes its descriptor when it ends, so the end is delayed until the check is complete.
  stream.push = (bytes) => {
    if (bytes !== null) {
      range.length += bytes.length
      checksum.update(bytes)
      return push(bytes)
    }
    unlockPosition()
    try {
      checkDescriptorUnused()
    } catch (error) {
      stream.destroy(/** @type {Error} */ (error))
      return false
    }
    const after = statStream(stream)
    if (!after || !wasModified(before, after)) return push(null)
    isContentUnchanged(after).then(
      (isUnchanged) => (isUnchanged ? push(null) : stream.destroy(createInputChangedError(name))),
      (error) => stream.destroy(/** @type {Error} */ (toIoError(error, 'read', name))),
    )
    return false
  }
}

/**
 * Makes a stream from `fs.createReadStream` fail with CHANGED instead of ending, if it read a mixture of two versions.
 * Programs stream logs during appends and rotations, and byte ranges while other ranges are written. So if the file has
 * changed in such a way, the bytes are read a second time and compared.
 * @param {unknown} source Any other value is ignored.
 */
export function watchFileStream(source) {
  if (!(source instanceof fs.ReadStream) || watchedStreams.has(source)) return
  watchedStreams.add(source)
  const stream = /** @type {FileStream} */ (source)
  if (stream.pending) stream.once('open', () => verifyBeforeEnd(stream))
  else verifyBeforeEnd(stream)
}
