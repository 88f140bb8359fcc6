import { freeBuffer } from '../../crypto/node/memory.js'
import { withRecycler } from '../../buffers.js'
import { ChunkcryptError, quote } from '../../errors.js'
import { createMissingBytesError, createObjectChangedError, ignoreError, createObjectNotFoundError } from '../errors.js'
import { EMPTY_BODY, RELEASED, parseContentRange, formatRangeHeader } from '../shared/body.js'
import { findObjectChecksum } from './checksum.js'
import { isMissing, isStale, ignoreResponses } from './failures.js'
import { createReadAheadBody } from './read-ahead.js'
import { createBatchReader } from './response-body.js'

/** @import { PrefetchLimit, RangeDownload } from './read-ahead.js' */
/** @import { Bucket, OperationOutput, Target } from './bucket.js' */
/** @import { StoreRead } from '../contract.js' */

/**
 * @param {Bucket} bucket
 * @param {Target} target
 * @param {OperationOutput<'HeadObject'> | OperationOutput<'GetObject'>} response
 */
function parseMetadata(bucket, target, response) {
  const { ETag, LastModified, ContentType: type, ContentEncoding: encoding } = response
  const findChecksum = () => findObjectChecksum(bucket, target, response)
  return { version: String(ETag), modified: LastModified ?? new Date(0), type, encoding, findChecksum }
}

/**
 * Sends one GET.
 * @param {Bucket} bucket
 * @param {Target} target
 * @param {number} start
 * @param {number} end Exclusive. It may be past the end of the object.
 */
async function startDownload(bucket, target, start, end) {
  const { name, key, version, versionId, signal } = target
  const input = { Key: key, VersionId: versionId, Range: formatRangeHeader(start, end), IfMatch: version }
  const response = await bucket.call('GetObject', input, { signal }).catch((error) => {
    if (version !== undefined && isStale(error)) throw createObjectChangedError(name)
    throw isMissing(error) ? createObjectNotFoundError(name) : error
  })
  const stream = /** @type {import('node:http').IncomingMessage} */ (response.Body)
  stream.on('error', ignoreError)
  // Some servers send a whole object with no Content-Range when the range covers it.
  const contentLength = Number(response.ContentLength)
  const range = parseContentRange(response.ContentRange) ?? { start: 0, end: contentLength, size: contentLength }
  const isSameVersion = version === undefined || response.ETag === version
  if (isSameVersion && range.start === start && range.end === Math.min(end, range.size)) {
    const readBatch = createBatchReader(stream, range.end - start)
    return { ...range, stream, readBatch, object: parseMetadata(bucket, target, response) }
  }
  stream.destroy()
  if (!isSameVersion) throw createObjectChangedError(name)
  const message = `S3 did not send the requested range of ${quote(name)}. Check the endpoint.`
  throw new ChunkcryptError('STORE_FAILED', message)
}

/** @typedef {Awaited<ReturnType<typeof startDownload>>} Download */

/**
 * Like `bucket.headObject`, but `ContentLength` is always set. A proxy may omit Content-Length from the response to a
 * HEAD, or set it to 0 because there is no body, so an object counts as empty only if a GET of its first byte agrees.
 * @param {Bucket} bucket
 * @param {Target} target
 * @returns {Promise<OperationOutput<'HeadObject'> & { ContentLength: number }>}
 */
export async function fetchObjectMetadata(bucket, target) {
  const metadata = await bucket.headObject(target)
  if (metadata.ContentLength) return { ...metadata, ContentLength: metadata.ContentLength }
  const download = await startDownload(bucket, target, 0, 1).catch(ignoreResponses(416))
  if (!download) return { ...metadata, ContentLength: 0 }
  download.stream.destroy()
  return { ...metadata, ETag: download.object.version, ContentLength: download.size }
}

/**
 * @param {Bucket} bucket
 * @param {Target} target
 * @param {{ offset: number, length: number }} range
 * @param {PrefetchLimit} [limit] Without it, the read uses one connection at a time.
 * @returns {Promise<StoreRead>}
 */
export async function readObject(bucket, target, { offset, length }, limit) {
  const requestRange = () => startDownload(bucket, target, offset, offset + length)
  let first = length > 0 ? await requestRange().catch(ignoreResponses(416)) : undefined
  if (!first) {
    const metadata = await fetchObjectMetadata(bucket, target)
    const size = metadata.ContentLength
    if (length === 0 || offset >= size) return { ...parseMetadata(bucket, target, metadata), size, body: EMPTY_BODY }
    // The object grew between the two requests.
    first = await requestRange()
  }
  const { size, object } = first
  if (first.start >= first.end) {
    first.stream.destroy()
    return { ...object, size, body: EMPTY_BODY }
  }
  const pinnedTarget = { ...target, version: object.version }
  const body = createReadAheadBody(target, {
    start: offset,
    end: first.end,
    first: openRange(bucket, pinnedTarget, first.start, first.end, first),
    openRange: (start, end) => openRange(bucket, pinnedTarget, start, end),
    limit: bucket.networkPolicy.hasRateLimit ? undefined : limit,
  })
  return { ...object, size, body: withRecycler(body, freeBuffer) }
}

/**
 * Downloads one range. If the connection is lost, a new request resumes from the same position.
 * @param {Bucket} bucket
 * @param {Target} target `target.version` is required.
 * @param {number} position
 * @param {number} end Exclusive.
 * @param {Download} [current] A request for this range that has been sent already.
 * @returns {RangeDownload}
 */
function openRange(bucket, target, position, end, current) {
  const controller = new AbortController()
  const { signal } = controller
  const range = {
    end,
    next: readNextBuffer,
    close() {
      if (position < range.end) controller.abort(RELEASED)
      closeDownload()
    },
  }

  function closeDownload() {
    current?.stream.destroy()
    current = undefined
  }

  async function readNextBuffer() {
    for (let backOff; ;) {
      signal.throwIfAborted()
      const download = (current ??= await startDownload(bucket, { ...target, signal }, position, range.end))
      try {
        signal.throwIfAborted()
        const value = await bucket.withTimeout(download.readBatch())
        if (!value || position + value.length > download.end) throw createMissingBytesError(target.name)
        const bytes = position + value.length > range.end ? value.subarray(0, range.end - position) : value
        position += bytes.length
        if (position === download.end) {
          // Reading to the end of the stream keeps the socket reusable.
          const close = () => download.stream.destroy()
          bucket.withTimeout(download.readBatch()).then(close, close)
          current = undefined
        }
        if (bucket.networkPolicy.hasRateLimit) await bucket.networkPolicy.throttle(value.length)
        return bytes
      } catch (error) {
        closeDownload()
        signal.throwIfAborted()
        await (backOff ??= bucket.networkPolicy.createBackOff({ signal }))(error)
      }
    }
  }

  return range
}
