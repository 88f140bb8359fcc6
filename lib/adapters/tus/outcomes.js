// Handles the result of a tus request: builds the error response, calls `onAccess` and `onError`, and removes an upload
// that can never be finished.

import { Upload } from '@tus/server'
import { hasCode } from '../../errors.js'
import { toTusUpload } from './describe.js'
import { DamagedLogError, createUploadNotFoundError, createOffsetConflictError, UNREADABLE_CODES } from './errors.js'

/** @import { AccessEvent } from '../../http/types.js' */
/** @import { UploadRules } from '../../http/upload-rules.js' */
/** @import { StagedUpload } from './staged-upload.js' */
/** @import { Staging } from './staging.js' */

/** @typedef {Error & { code?: string, status_code: number, body: string }} TusResponseError An error that the tus server sends. */

/** tus clients retry a request that receives one of these statuses, so none of them is a final rejection. */
const RETRYABLE_STATUSES = [409, 423, 429]

/**
 * Maps a transient server error to 423, the only status after which tus-js-client retries a HEAD. After any other
 * status it restarts from offset 0, which is correct only for a permanent failure.
 * @param {TusResponseError} responseError
 * @returns {TusResponseError}
 */
export function toRetryableError(responseError) {
  const isPermanent = responseError.cause instanceof DamagedLogError || hasCode(responseError, ...UNREADABLE_CODES)
  if (responseError.status_code < 500 || isPermanent) return responseError
  return Object.assign(responseError, {
    status_code: 423,
    body: 'The upload is temporarily unavailable. Retry later.\n',
  })
}

export class OutcomeReporter {
  #rules
  #staging

  /**
   * @param {UploadRules<[upload: Upload]>} rules
   * @param {Staging} staging
   */
  constructor(rules, staging) {
    this.#rules = rules
    this.#staging = staging
  }

  /**
   * Reports a file's outcome to `onAccess`. `duration` covers the whole upload, not one request.
   * @param {Upload} upload
   * @param {Omit<AccessEvent, 'action' | 'duration'>} event
   */
  #reportAccess(upload, event) {
    const duration = Math.max(0, Date.now() - new Date(upload.creation_date ?? Date.now()).getTime())
    this.#rules.access.reportAccess({ action: 'write', duration, ...event }, upload)
  }

  /**
   * @param {Upload} upload
   * @param {string} fileId
   * @param {number} bytes
   */
  reportStored(upload, fileId, bytes) {
    this.#reportAccess(upload, { id: fileId, outcome: 'complete', status: 201, bytes })
  }

  /**
   * Reports `error` to the app's hooks, and returns an error with the status and body that the client may see.
   * @param {unknown} error
   * @param {Upload} upload
   * @param {string} [fileId] If omitted, `onAccess` is not called.
   * @returns {TusResponseError}
   */
  createResponseError(error, upload, fileId) {
    const { publicError, status, cause } = this.#rules.classifyError(error, upload)
    const outcome = status < 500 ? 'refused' : 'failed'
    if (fileId) this.#reportAccess(upload, { id: fileId, outcome, status, bytes: upload.offset, error: cause })
    const { message, code } = publicError
    return Object.assign(new Error(message, { cause }), { code, status_code: status, body: `${message}\n` })
  }

  /**
   * Like `createResponseError`, for a request to an existing upload. Also removes staged data that is now unusable.
   * @param {unknown} error
   * @param {string} uploadId
   * @param {StagedUpload} [staged] Missing if the upload could not be opened.
   * @returns {Promise<TusResponseError>}
   */
  async handleFailure(error, uploadId, staged) {
    const upload = staged ? toTusUpload(uploadId, staged) : new Upload({ id: uploadId, offset: 0 })
    const cause = await this.#resolveCause(error, uploadId, staged).catch(() => error)
    // These codes fail one request, after which the client resumes or restarts. They are not the file's final outcome.
    const isFileOutcome = !hasCode(cause, 'CHANGED', 'NOT_FOUND', 'TRUNCATED')
    const responseError = this.createResponseError(cause, upload, isFileOutcome ? upload.storage?.path : undefined)
    const isFinal = responseError.status_code < 500 && !RETRYABLE_STATUSES.includes(responseError.status_code)
    if (staged?.hasFailedCheck && isFinal) {
      await staged.remove().catch((error) => this.#rules.access.reportError(error, upload))
    }
    return responseError
  }

  /**
   * Returns the root cause of `error`, and removes a log that can no longer be used.
   * @param {unknown} error
   * @param {string} uploadId
   * @param {StagedUpload} [staged]
   */
  async #resolveCause(error, uploadId, staged) {
    if (staged && !staged.record.finished) {
      // A request that finishes or removes an upload deletes its log, so concurrent requests fail with arbitrary errors.
      const state = await staged.readState()
      if (state !== 'open') {
        await staged.removeLog()
        return state === 'finished' ? createOffsetConflictError() : createUploadNotFoundError()
      }
    }
    // An upload with a damaged log can never be finished. Once it is removed, its client restarts automatically.
    if (error instanceof DamagedLogError) await this.#staging.removeByListing(uploadId)
    return error
  }
}
