// Validates and paginates every kind of S3 listing. A dropped entry or page would let a bulk operation report success
// for objects that it never processed.

import { unescape } from 'node:querystring'
import { ChunkcryptError, quote } from '../../errors.js'
import { RequestFailure } from '../network/failures.js'

/** @import { Bucket, OperationOutput } from './bucket.js' */

/** @typedef {'ListObjectsV2' | 'ListObjectVersions' | 'ListMultipartUploads' | 'ListParts'} ListOperation */
/** @typedef {Record<string, string | undefined>} Markers The parameters that select a page. The first is required. */

/**
 * XML cannot encode every character that a key can contain, so listings are requested with `EncodingType: 'url'`.
 * @param {{ EncodingType?: string }} listing Its `EncodingType` shows whether the server honoured that.
 * @param {string} [key]
 * @returns {string}
 */
export const decodeKey = ({ EncodingType }, key = '') =>
  EncodingType === 'url' ? unescape(key.replaceAll('+', ' ')) : key

/**
 * SeaweedFS reports the keys of uploads as encoded when they are not, and Ceph does the opposite.
 * @param {string} [key]
 * @returns {string[]} Its distinct decodings.
 */
export const decodeUploadKey = (key = '') => [...new Set([decodeKey({ EncodingType: 'url' }, key), key])]

/**
 * Throws if a page lacks an entry, or has one that cannot belong to the requested listing.
 * @param {string} operation
 * @param {{ Prefix?: string }} input
 * @param {Partial<OperationOutput<'ListObjectsV2'> & OperationOutput<'ListObjectVersions'> &
 *   OperationOutput<'ListMultipartUploads'>>} page
 */
export function checkPage(operation, { Prefix: prefix = '' }, page) {
  const { KeyCount, Contents = [], CommonPrefixes = [], Versions = [], DeleteMarkers = [], Uploads = [] } = page
  /** @param {string} defect */
  const createError = (defect) =>
    new RequestFailure(`The response to ${operation} has ${defect}. Check the server and any proxy.`, {})
  /** @param {string[]} decodings Of one entry's key. */
  function checkKey(...decodings) {
    if (!decodings[0]) throw createError('an entry without a key')
    if (decodings.some((key) => key.startsWith(prefix))) return
    throw createError(`the key ${quote(decodings[0])}, which does not start with the prefix ${quote(prefix)}`)
  }

  const entryCount = Contents.length + CommonPrefixes.length
  // A count that omits the common prefixes indicates no missing entry.
  if (KeyCount !== undefined && KeyCount !== entryCount && KeyCount !== Contents.length)
    throw createError(`KeyCount ${KeyCount}, but ${entryCount} entries`)
  if (page.NextContinuationToken && page.IsTruncated === undefined)
    throw createError('a continuation token, but no IsTruncated')
  for (const { Key } of [...Contents, ...Versions, ...DeleteMarkers]) checkKey(decodeKey(page, Key))
  for (const { Prefix } of CommonPrefixes) checkKey(decodeKey(page, Prefix))
  for (const { Key, UploadId } of Uploads) {
    checkKey(...decodeUploadKey(Key))
    if (!UploadId) throw createError('an entry without an UploadId')
  }
}

/**
 * Detects a cycle of any length in constant memory, with Brent's algorithm.
 * @returns {(cursor: string) => void} Call it before each request. It throws once the cursors repeat.
 */
export function createCycleGuard() {
  /** @type {string | undefined} */
  let savedCursor
  let requestCount = 0
  return (cursor) => {
    if (cursor === savedCursor) {
      const advice = 'Check the server, and that no proxy caches or drops the query string.'
      throw new ChunkcryptError('STORE_FAILED', `S3 returned the same page of a listing again. ${advice}`)
    }
    if (Number.isInteger(Math.log2(++requestCount))) savedCursor = cursor
  }
}

/**
 * @template {ListOperation} Name
 * @param {Bucket} bucket
 * @param {Name} operation
 * @param {Omit<import('./bucket.js').OperationCommand<Name>['input'], 'Bucket'>} input
 * @param {(page: OperationOutput<Name>) => Markers} getNextMarkers Called for each truncated page.
 * @returns {AsyncGenerator<{ page: OperationOutput<Name>, nextMarker?: string }>} The last page has no `nextMarker`.
 */
export async function* listPages(bucket, operation, input, getNextMarkers) {
  const checkCursor = createCycleGuard()
  for (let markers = {}; ;) {
    const page = await bucket.call(operation, { ...input, ...markers })
    if (!(/** @type {{ IsTruncated?: boolean }} */ (page).IsTruncated)) return yield { page }
    markers = getNextMarkers(page)
    const [[name, nextMarker]] = Object.entries(markers)
    checkCursor(JSON.stringify(markers))
    yield { page, nextMarker }
    if (nextMarker) continue
    // A server that supports only version 1 of ListObjects returns its first page without a continuation token.
    const message = `S3 returned a truncated listing without Next${name}. The server must support ${operation}`
    throw new ChunkcryptError('STORE_FAILED', `${message}: upgrade it, or name each object.`)
  }
}
