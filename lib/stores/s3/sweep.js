// Finds and aborts the multipart uploads that killed writers of this program have left. See heartbeat.js.

import { sweepDeadUploads } from '../shared/sweep.js'
import { ignoreResponses, ignoreUnavailable } from './failures.js'
import { getMarkerKey, isMarkerKey } from './heartbeat.js'
import { decodeKey, decodeUploadKey, listPages } from './pages.js'
import { getListablePrefix } from './services.js'

/** @import { SweepScope } from '../contract.js' */
/** @import { Bucket } from './bucket.js' */
/** @import { UploadIdentifier } from './multipart.js' */

/**
 * @param {Bucket} bucket
 * @param {UploadIdentifier} upload
 * @returns {Promise<number>} When the upload's newest part arrived, or 0 if it has none.
 */
async function getLastPartTime(bucket, upload) {
  let newest = 0
  const pages = listPages(bucket, 'ListParts', upload, (page) => ({ PartNumberMarker: page.NextPartNumberMarker }))
  for await (const { page } of pages)
    newest = Math.max(newest, ...(page.Parts ?? []).map((part) => Number(part.LastModified)))
  return newest
}

/**
 * @param {Bucket} bucket
 * @param {string} [Prefix]
 * @returns {Promise<{ upload: UploadIdentifier, initiatedAt: number }[]>}
 */
async function listUploads(bucket, Prefix) {
  const uploads = []
  const pages = listPages(bucket, 'ListMultipartUploads', { Prefix, EncodingType: 'url' }, (page) => ({
    // SeaweedFS paginates by the upload id alone, and returns no `NextKeyMarker`.
    ...((page.NextKeyMarker || !page.NextUploadIdMarker) && { KeyMarker: decodeKey(page, page.NextKeyMarker) }),
    UploadIdMarker: page.NextUploadIdMarker,
  }))
  for await (const { page } of pages) {
    for (const { Key, UploadId, Initiated } of page.Uploads ?? []) {
      // The server will know the upload only under its true key.
      for (const key of decodeUploadKey(Key)) {
        uploads.push({ upload: { Key: key, UploadId }, initiatedAt: Number(Initiated ?? 0) })
      }
    }
  }
  return uploads
}

/**
 * @param {Bucket} bucket
 * @param {string} prefix
 * @param {SweepScope} [scope]
 * @returns {Promise<{ key: string, seen: number, uploads: UploadIdentifier[] }[]>} Each marker, after the
 *   upload that it marks. `seen` is the newest time in either.
 */
async function listUnfinishedUploads(bucket, prefix, scope) {
  const keyPrefixes = (scope?.prefixes ?? ['']).map((idPrefix) => prefix + idPrefix)
  const listing = listUploads(bucket, getListablePrefix(bucket.name, prefix) || undefined)
  // An erasure or a rotation does not require the permission to list uploads.
  let allUploads = await (scope ? listing.catch(ignoreUnavailable) : listing)
  if (!allUploads) return []
  // MinIO treats the prefix as a whole key, and so finds nothing under it.
  if (allUploads.length === 0 && prefix) allUploads = (await listUploads(bucket).catch(ignoreResponses(403))) ?? []
  const markerKeys = new Set(allUploads.map(({ upload }) => upload.Key).filter(isMarkerKey))
  const [byKey, seenUploadIds] = [new Map(), new Set()]
  for (const { upload, initiatedAt } of allUploads) {
    const isMarker = markerKeys.has(upload.Key)
    const key = isMarker ? upload.Key : getMarkerKey(upload)
    const isInScope = keyPrefixes.some((keyPrefix) => key.startsWith(keyPrefix))
    if (!markerKeys.has(key) || !isInScope || seenUploadIds.has(upload.UploadId)) continue
    const lastPartAt = await getLastPartTime(bucket, upload).catch(ignoreResponses(404))
    if (lastPartAt === undefined) continue
    seenUploadIds.add(upload.UploadId)
    const { seen = 0, uploads = [] } = byKey.get(key) ?? {}
    byKey.set(key, {
      key,
      seen: Math.max(seen, initiatedAt, lastPartAt),
      uploads: isMarker ? [...uploads, upload] : [upload, ...uploads],
    })
  }
  return [...byKey.values()]
}

/**
 * Aborts the uploads whose heartbeat has stopped.
 * @param {Bucket} bucket
 * @param {string} prefix
 * @param {number} olderThan
 * @param {SweepScope} [scope]
 * @returns {Promise<{ removed: number }>} An upload and its marker count as one.
 */
export function sweepUploads(bucket, prefix, olderThan, scope) {
  /** @param {{ uploads: UploadIdentifier[] }} orphan */
  async function abortUploads({ uploads }) {
    for (const upload of uploads) await bucket.call('AbortMultipartUpload', upload).catch(ignoreResponses(404))
  }
  return sweepDeadUploads(olderThan, () => listUnfinishedUploads(bucket, prefix, scope), abortUploads, scope?.signal)
}
