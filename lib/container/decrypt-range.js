// The option `range` of `decryptFile`. files.js loads this module only for that option.

import { raceAbort } from '../abort.js'
import { DescriptorSource } from './descriptor-source.js'
import { openSource } from './open.js'

/** @import { ByteRange } from '../errors.js' */
/** @import { Destination } from './destinations.js' */
/** @import { Decrypted, DecryptOptions, Job } from './files.js' */

/** @typedef {(job: Job, options: DecryptOptions) => Promise<Decrypted>} DecryptAll Decrypts a whole container. */

/**
 * @param {number} start
 * @param {number} size
 */
function checkRangeStart(start, size) {
  if (start < size || start === 0) return
  const error = new RangeError(`"range" starts at byte ${start}, but the plaintext has only ${size} bytes`)
  throw Object.assign(error, { code: 'ERR_OUT_OF_RANGE', size })
}

/**
 * Reads only the frames that cover the range.
 * @param {Job} job
 * @param {ByteRange} range
 * @param {DecryptOptions} options
 * @returns {Promise<Decrypted>}
 */
async function decryptBySeeking({ source, destination, settings, onProgress }, { start, end }, { onMetadata }) {
  const file = await openSource(source, settings)
  try {
    checkRangeStart(start, file.size)
    await raceAbort(onMetadata?.(file.metadata), settings.signal)
    const total = Math.min(end + 1, file.size) - start
    let done = 0
    for await (const buffer of file.pieces({ start, end })) {
      done += buffer.length
      await raceAbort(destination.write(buffer), settings.signal)
      onProgress?.({ done, total })
    }
    return { size: done, metadata: file.metadata }
  } finally {
    await file.close()
  }
}

/**
 * Decrypts a range of a non-seekable source, such as a pipe. It decrypts everything, and discards bytes outside `range`.
 * @param {Job} job
 * @param {ByteRange} range
 * @param {DecryptOptions} options
 * @param {DecryptAll} decryptAll
 * @returns {Promise<Decrypted>}
 */
async function decryptBySkipping(job, { start, end }, options, decryptAll) {
  let position = 0
  /** @type {Destination['write']} */
  async function write(bytes) {
    const bytesInRange = bytes.subarray(Math.max(0, start - position), Math.max(0, end + 1 - position))
    position += bytes.length
    if (bytesInRange.length > 0) await job.destination.write(bytesInRange)
  }
  const { size, metadata } = await decryptAll({ ...job, destination: { name: job.destination.name, write } }, options)
  checkRangeStart(start, size)
  return { size: Math.min(end + 1, size) - start, metadata }
}

/** @type {typeof decryptBySkipping} */
export function decryptRange(job, range, options, decryptAll) {
  // A caller's descriptor is read from its position, and a file under /proc reports a size of 0. Neither has a known size.
  const canSeek = job.source.seekable !== false && !(job.source instanceof DescriptorSource && !job.source.size)
  return canSeek ? decryptBySeeking(job, range, options) : decryptBySkipping(job, range, options, decryptAll)
}
