// A read starts as one request, which is streamed as fast as the reader consumes it. If that connection is the bottleneck, the request
// is truncated, and the ranges after it are fetched into memory over further connections.
//
// A server's clients pause and seek, so read-ahead is limited:
// - It starts only when the process spends most of its time idle, waiting for this read's bytes.
// - It extends at most half as far as the reader has consumed since its last pause.
// - It never waits for memory or for a connection, and an idle reader holds neither.

import { performance } from 'node:perf_hooks'
import { ignoreError } from '../errors.js'
import { createBody } from '../shared/body.js'
import { MiB } from './multipart.js'

/** @import { ByteBudget } from '../../byte-budget.js' */
/** @import { Target } from './bucket.js' */

/**
 * @typedef {object} RangeDownload
 * @property {number} end Exclusive. It may be lowered between calls of `next`.
 * @property {() => boolean} [isPrefetching] Whether a prefetched range is still incomplete.
 * @property {() => Promise<Uint8Array>} next Resolves to the next bytes. It must not be called after the last.
 * @property {() => void} close
 */

const MIN_STREAMED_RANGE_BYTES = MiB / 2
const MIN_PREFETCHED_RANGE_BYTES = MiB
/** Read-ahead starts once it may extend this far. */
const MIN_WINDOW_BYTES = 3 * MiB
const MAX_PREFETCHED_RANGE_BYTES = 4 * MiB
const MAX_RANGES_PER_READ = 8
/** The SDK's client has 50 sockets, which other requests need too. */
const MAX_RANGES_PER_STORE = 12
/** A reader is starved once its waits for the network exceed all its other time by this much. */
const STARVATION_THRESHOLD_MS = 50
/** After a reader has been idle this long, its requests are cancelled. It resumes with a new one. */
const READER_IDLE_MS = 500

/** The ranges that all the reads of one store may prefetch. */
export class PrefetchLimit {
  #budget
  #rangeCount = 0

  /** @param {ByteBudget} budget */
  constructor(budget) {
    this.#budget = budget
  }

  /** @returns {boolean} If true, `release` must follow. */
  tryReserve() {
    if (this.#rangeCount === MAX_RANGES_PER_STORE || !this.#budget.tryReserve(MAX_PREFETCHED_RANGE_BYTES)) return false
    this.#rangeCount++
    return true
  }

  release() {
    this.#rangeCount--
    this.#budget.release(MAX_PREFETCHED_RANGE_BYTES)
  }
}

/**
 * Downloads a range into memory. A failure is thrown when the reader reaches its position.
 * @param {RangeDownload} download
 * @param {number} start
 * @param {PrefetchLimit} limit The range has been reserved in it.
 * @returns {RangeDownload}
 */
function prefetchRange(download, start, limit) {
  /** @type {Promise<Uint8Array>[]} The last one is pending until the range is complete. */
  const buffers = []
  let position = start
  function fetchBuffer() {
    const buffer = download.next()
    buffers.push(buffer)
    buffer.then(({ length }) => (position += length) < download.end && fetchBuffer(), ignoreError)
  }
  fetchBuffer()
  return {
    end: download.end,
    isPrefetching: () => position < download.end,
    next: () => /** @type {Promise<Uint8Array>} */ (buffers.shift()),
    close() {
      download.close()
      limit.release()
    },
  }
}

/** @type {(value: number, min: number, max: number) => number} */
const clamp = (value, min, max) => Math.max(min, Math.min(max, value))

/**
 * Creates the body of a read.
 * @param {Target} target
 * @param {object} read
 * @param {number} read.start
 * @param {number} read.end Exclusive.
 * @param {RangeDownload} read.first It begins at `start`.
 * @param {(start: number, end: number) => RangeDownload} read.openRange
 * @param {PrefetchLimit} [read.limit] Without it, nothing is prefetched.
 */
export function createReadAheadBody({ name, signal }, { start, end, first, openRange, limit }) {
  const ranges = [first]
  let position = start
  let resumedAt = start
  /** Bytes that a pause discarded. The reader must consume twice as many before read-ahead resumes. */
  let discardedBytes = 0
  /** The bytes that the reader consumed between its last two pauses. It is Infinity until the first. */
  let burstBytes = Infinity
  /** The idle time during pulls, less all other time. It is clamped, so that it reflects the recent past. */
  let starvationMs = 0
  let yieldedAt = performance.now()
  let isPulling = false

  const idleTimer = setTimeout(() => {
    if (isPulling) return
    if (ranges.at(-1)?.isPrefetching) discardedBytes = ranges[ranges.length - 1].end - position
    burstBytes = position - resumedAt
    resumedAt = position
    closeRanges()
  }, READER_IDLE_MS).unref()

  function closeRanges() {
    for (const range of ranges.splice(0)) range.close()
  }

  function prefetchRanges() {
    const allowedBytes = (position - resumedAt) / 2 - discardedBytes
    if (allowedBytes < MIN_WINDOW_BYTES) return
    const length = clamp(
      Math.floor(allowedBytes / MAX_RANGES_PER_READ),
      MIN_PREFETCHED_RANGE_BYTES,
      MAX_PREFETCHED_RANGE_BYTES,
    )
    while (ranges.length < MAX_RANGES_PER_READ) {
      const last = ranges[ranges.length - 1]
      // If the last range is complete, the network is ahead of the reader.
      if (!(starvationMs >= STARVATION_THRESHOLD_MS || last.isPrefetching?.())) return
      const from = last.isPrefetching ? last.end : Math.min(last.end, position + length)
      if (from === end || from + length > position + allowedBytes || !limit?.tryReserve()) return
      last.end = from
      ranges.push(prefetchRange(openRange(from, Math.min(end, from + length)), from, limit))
    }
  }

  async function pull() {
    if (ranges.length === 0) {
      // A pause discards the bytes in flight, so a reader that has paused requests little at a time.
      const length = Math.max(MIN_STREAMED_RANGE_BYTES, Math.max(burstBytes, position - resumedAt) / 2)
      ranges.push(openRange(position, Math.min(end, position + Math.ceil(length))))
    }
    isPulling = true
    prefetchRanges()
    const initialIdleMs = performance.nodeTiming.idleTime
    const buffer = await ranges[0].next()
    const [idleMs, now] = [performance.nodeTiming.idleTime - initialIdleMs, performance.now()]
    const limitMs = 2 * STARVATION_THRESHOLD_MS
    starvationMs = clamp(starvationMs + idleMs - (now - yieldedAt - idleMs), -limitMs, limitMs)
    yieldedAt = now
    position += buffer.length
    if (position === ranges[0]?.end) ranges.shift()?.close()
    isPulling = false
    idleTimer.refresh()
    return buffer
  }

  function release() {
    clearTimeout(idleTimer)
    closeRanges()
  }

  return createBody({ id: name, start, end, signal, pull, release })
}
