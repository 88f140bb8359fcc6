// The SDK reports no progress while it sends a Buffer, but it can neither sign nor retry a stream. So it is passed a
// Buffer, which is converted to a stream of slices after signing. Each slice that the socket accepts resets the idle
// timeout, and the rate limit is applied between slices.

import { Readable } from 'node:stream'
import { isAscii, toRawName } from '../../fs/names.js'

/** @import { NetworkPolicy } from '../network/policy.js' */

const MIN_SLICE_BYTES = 64 * 1024
const MAX_SLICE_BYTES = 2 ** 20
const FAST_SLICE_MS = 100

/**
 * A slow connection needs small slices to report progress. On a fast one they only cost CPU time, so the slice size grows
 * while each slice is consumed within `FAST_SLICE_MS`.
 * @param {Buffer} body
 * @param {NetworkPolicy} networkPolicy
 * @param {(sentBytes: number) => void} onProgress
 */
async function* generateSlices(body, networkPolicy, onProgress) {
  for (let [start, size] = [0, MIN_SLICE_BYTES]; start < body.length;) {
    const slice = body.subarray(start, start + Math.min(size, networkPolicy.sliceBytes))
    await networkPolicy.throttle(slice.length)
    const yieldedAt = performance.now()
    yield slice
    start += slice.length
    onProgress(start)
    size = performance.now() - yieldedAt < FAST_SLICE_MS ? Math.min(2 * size, MAX_SLICE_BYTES) : MIN_SLICE_BYTES
  }
}

/**
 * @param {unknown} body The body of a request that the SDK has signed.
 * @param {NetworkPolicy} networkPolicy
 * @param {(sentBytes: number) => void} onProgress Called with the number of bytes that the socket has accepted so far.
 * @returns {Readable | undefined} Undefined if `body` can be sent unchanged.
 */
export function toBodyStream(body, networkPolicy, onProgress) {
  if (!Buffer.isBuffer(body) || body.length === 0) return
  if (body.length <= MIN_SLICE_BYTES && networkPolicy.sliceBytes === Infinity) return
  return Readable.from(generateSlices(body, networkPolicy, onProgress), { objectMode: false })
}

/**
 * Makes Node send non-ASCII header values as the UTF-8 bytes that the SDK has signed. Node writes headers as Latin-1,
 * with two exceptions that this avoids: a request with `Expect`, and a Content-Disposition once the body's length is known.
 * @template {{ headers: Record<string, string>, body?: unknown, clone: () => SignedRequest }} SignedRequest
 * @param {SignedRequest} request
 * @returns {SignedRequest} `request` itself if all its headers are ASCII.
 */
export function encodeNonAsciiHeaders(request) {
  if (Object.values(request.headers).every(isAscii)) return request
  const entries = Object.entries(request.headers)
    .filter(([name]) => !/^expect$/i.test(name))
    .map(([name, value]) => [name, toRawName(String(value))])
    .sort(([a], [b]) => Number(/^content-length$/i.test(a)) - Number(/^content-length$/i.test(b)))
  const body = Buffer.isBuffer(request.body) ? Readable.from([request.body], { objectMode: false }) : request.body
  return Object.assign(request.clone(), { headers: Object.fromEntries(entries), body })
}

/**
 * The operating system accepts up to 4 MiB into a socket's buffer at once, and reports no progress while it sends them.
 * So a request with a large body can appear idle for longer.
 * @param {Buffer} body
 * @returns {number} The factor for the store's timeout, from 1 to 3.
 */
export const getTimeoutFactor = (body) => 1 + Math.min(2, body.length / 2 ** 21)
