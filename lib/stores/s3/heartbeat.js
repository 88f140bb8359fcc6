// Each multipart upload has a marker: a second multipart upload, which is never completed, and whose key is derived from
// the first one's key and id. The marker tells a sweep two things that a listing of uploads does not:
//
// - The upload is this program's. A sweep aborts no upload that has no marker.
// - The upload is alive. With a slow source or network it may complete no part for minutes, so it sends a heartbeat, as
//   a part of the marker. That cannot be an extra part of the upload itself: Ceph rejects a completion that omits a part.
//
// A failure of the marker cannot affect the real upload.

import { sha256 } from '../../crypto/node/primitives.js'
import { startHeartbeat } from '../../heartbeat.js'
import { ignoreError } from '../errors.js'
import { hasErrorResponse, ignoreResponses } from './failures.js'

/** @import { Bucket } from './bucket.js' */
/** @import { UploadIdentifier } from './multipart.js' */

/** @type {(upload: UploadIdentifier) => string} */
export const getMarkerKey = ({ Key, UploadId = '' }) =>
  `${Key}.chunkcrypt-${Buffer.from(/** @type {Uint8Array} */ (sha256(Buffer.from(UploadId)))).toString('hex', 0, 8)}`

/** @type {(key: string) => boolean} */
export const isMarkerKey = (key) => /\.chunkcrypt-[\da-f]{16}$/.test(key)

/** @type {WeakMap<Bucket, boolean>} */
const abortPermissions = new WeakMap()

/**
 * Aborts a nonexistent upload, once per bucket. A server checks the permission before it looks up the upload.
 * @param {Bucket} bucket
 * @param {string} Key
 * @param {AbortSignal} [retrySignal]
 */
async function hasAbortPermission(bucket, Key, retrySignal) {
  if (!abortPermissions.has(bucket)) {
    const aborting = bucket.call('AbortMultipartUpload', { Key, UploadId: crypto.randomUUID() }, { retrySignal })
    const isAllowed = await aborting.catch(ignoreResponses(400, 404)).then(
      () => true,
      (error) => (hasErrorResponse(error, 403) ? false : Promise.reject(error)),
    )
    abortPermissions.set(bucket, isAllowed)
  }
  return abortPermissions.get(bucket)
}

export class UploadHeartbeat {
  #bucket
  #signal
  /** @type {(() => Promise<unknown>) | undefined} */
  #stopHeartbeat
  #skipsNextHeartbeat = false
  /** @type {UploadIdentifier | undefined} */
  #marker

  /**
   * @param {Bucket} bucket
   * @param {AbortSignal} [signal] Stops outage retries.
   */
  constructor(bucket, signal) {
    this.#bucket = bucket
    this.#signal = signal
  }

  /**
   * Creates the marker of `upload`. If it rejects, no sweep will abort `upload`.
   * @param {UploadIdentifier} upload
   * @param {object} attributes The upload's attributes, because a bucket's policy may demand some of them.
   */
  async start(upload, attributes) {
    const [Key, retrySignal] = [getMarkerKey(upload), this.#signal]
    // Credentials that may not abort an upload would leave a marker behind on every run.
    if (!(await hasAbortPermission(this.#bucket, Key, retrySignal))) return
    const { UploadId } = await this.#bucket.call('CreateMultipartUpload', { ...attributes, Key }, { retrySignal })
    const marker = (this.#marker = { Key, UploadId })
    this.#stopHeartbeat = startHeartbeat(() => this.#sendHeartbeat(marker))
  }

  /** A part that has just been uploaded counts as a heartbeat. */
  skipNextHeartbeat() {
    this.#skipsNextHeartbeat = true
  }

  /**
   * Never rejects. A marker that cannot be aborted holds one byte, and is left for a sweep.
   * @param {{ keepMarker?: boolean }} [options] Keep it if the upload remains on the server, so that a sweep finds that.
   */
  async stop({ keepMarker = false } = {}) {
    await this.#stopHeartbeat?.()
    const marker = this.#marker
    this.#marker = undefined
    if (!marker || keepMarker) return
    await this.#bucket.call('AbortMultipartUpload', marker, { retrySignal: this.#signal }).catch(ignoreError)
  }

  /** @param {UploadIdentifier} marker */
  async #sendHeartbeat(marker) {
    if (this.#skipsNextHeartbeat) return void (this.#skipsNextHeartbeat = false)
    await this.#bucket.callOnce('UploadPart', { ...marker, PartNumber: 1, Body: Buffer.alloc(1) })
  }
}
