// The errors specific to resumable uploads. Each message tells the client how to recover.

import { ChunkcryptError } from '../../errors.js'
import { HttpError } from '../../http/http-error.js'

/** The error codes of a read whose object is missing or differs from what was written. Retrying does not help. */
export const UNREADABLE_CODES = [
  'NOT_FOUND',
  'NOT_A_CONTAINER',
  'TRUNCATED',
  'HEADER_DAMAGED',
  'CHUNK_DAMAGED',
  'END_DAMAGED',
  'WRONG_KEY',
  'WRONG_CONTEXT',
  'BAD_SIGNATURE',
]

/** The store has lost or changed an entry of an upload's log. */
export class DamagedLogError extends ChunkcryptError {
  /** @param {unknown} [cause] */
  constructor(cause) {
    const message = 'The staged part of an upload is damaged, so the upload must start again. Check the store.'
    super('STORE_FAILED', message, { cause })
  }
}

export const createUploadNotFoundError = () =>
  new HttpError('NOT_FOUND', 'The upload does not exist. Create a new upload.')

export const createUploadExpiredError = () =>
  new HttpError('NOT_FOUND', 'The upload has expired. Create a new upload.', { status: 410 })

export const createFileGoneError = () =>
  new HttpError('NOT_FOUND', "The upload's file has been removed or replaced. Upload it again.", { status: 410 })

export const createIdInUseError = () =>
  new HttpError('EXISTS', 'An upload with this id is in progress. Resume it, or terminate it.')

export const createOffsetConflictError = () =>
  new HttpError('CHANGED', 'Another request has changed the upload. Send HEAD, and resume from Upload-Offset.')

export const createTruncatedRequestError = () =>
  new HttpError('TRUNCATED', 'The request body was truncated. Send HEAD, and resume from Upload-Offset.', {
    status: 400,
  })

export const createLengthMismatchError = () =>
  new HttpError('UNSUPPORTED', 'Upload-Length conflicts with an earlier request. Create a new upload.', { status: 400 })

/** @param {string} headerName */
export const createUnsupportedConditionError = (headerName) =>
  new HttpError('UNSUPPORTED', `A tus upload cannot enforce the "${headerName}" header. Omit it, or upload with PUT.`, {
    status: 400,
  })
