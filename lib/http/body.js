/** Acquires an upload's body, parses its headers, and creates the errors that reject it. */

import * as contentDisposition from 'content-disposition'
import { decodeText } from '../bytes.js'
import { acquireInput } from '../container/input-reader.js'
import { hasCode } from '../errors.js'
import { createMismatchError, parseDigests, verifyDigests } from './digest.js'
import { parseLeadingValue } from './header-syntax.js'
import { HttpError } from './http-error.js'

/** @import { InputReader } from '../container/input-reader.js' */
/** @import { DataSource } from '../container/pump.js' */
/** @import { HeaderSource } from './digest.js' */

/**
 * The file attributes that the client declares.
 * @typedef {object} DeclaredAttributes
 * @property {string} [name]
 * @property {string} [type]
 * @property {number} [length]
 */

const LENGTH_PATTERN = /^\d+$/

export const createTruncatedBodyError = () =>
  new HttpError('TRUNCATED', 'The request body was truncated, so nothing was stored. Send it again.', { status: 400 })

export const createLengthRequiredError = () =>
  new HttpError('UNSUPPORTED', 'Content-Length is required. Set it to the size of the file in bytes.', { status: 411 })

/** @param {number} [limit] Omitted if the limit is enforced elsewhere, as with multer's `fileSize`. */
export function createUploadTooLargeError(limit) {
  const limitText = limit === undefined ? 'the limit' : `the limit of ${limit} bytes`
  return new HttpError('TOO_LARGE', `The upload exceeds ${limitText}, so nothing was stored. Send a smaller file.`)
}

export const createConsumedRequestError = (handler = 'upload()') =>
  new HttpError(
    'BODY_CONSUMED',
    'Other middleware has already read from the request body, so nothing was stored. ' +
      `Put ${handler} before body parsers such as express.json().`,
  )

/**
 * Node decodes headers as Latin-1, but clients send file names in UTF-8. This decodes such a name again, if it is UTF-8.
 * @param {string} name
 * @returns {string}
 */
export function decodeUtf8Filename(name) {
  if (/[^\0-\xff]/.test(name)) return name
  const bytes = Uint8Array.from(name, (character) => character.charCodeAt(0))
  try {
    return decodeText(bytes, { fatal: true, ignoreBOM: true })
  } catch {
    return name
  }
}

/**
 * @param {string} header A Content-Disposition.
 * @returns {string | undefined}
 */
function parseFilename(header) {
  if (!parseLeadingValue(header)) {
    throw new HttpError('UNSUPPORTED', 'Content-Disposition is malformed. Send: attachment; filename="a.mp4"', {
      status: 400,
    })
  }
  const [name, fromAscii] = [header, header.replace(/[\x80-\xff]/g, '_')].map(
    (text) => contentDisposition.parse(text).parameters.filename,
  )
  // If replacing the header's non-ASCII bytes leaves the name unchanged, then the name is ASCII or came from
  // `filename*`. The parser has decoded it already, and it must not be decoded twice.
  return name === fromAscii ? name : decodeUtf8Filename(name)
}

/** @param {string} header */
const createEncodedBodyError = (header) =>
  new HttpError('UNSUPPORTED', `The upload's ${header} is not supported. Send the file without encoding it.`, {
    status: 415,
  })

/**
 * Throws if the headers declare that the bytes of a raw upload, or of a form's part, are an encoding of the file.
 * @param {HeaderSource} request
 */
export function checkBodyEncoding(request) {
  if (!/^(identity)?$/i.test(request.getHeader('content-encoding') ?? ''))
    throw createEncodedBodyError('Content-Encoding')
  // Node decodes `chunked` only, and passes on the body of `gzip, chunked` still compressed.
  if (!/^(chunked|identity)?$/i.test(request.getHeader('transfer-encoding') ?? ''))
    throw createEncodedBodyError('Transfer-Encoding')
  // An S3 client that signs each chunk may omit `Content-Encoding: aws-chunked`, but always sends this header.
  if (request.getHeader('x-amz-decoded-content-length') != null)
    throw createEncodedBodyError('aws-chunked encoding (X-Amz-Decoded-Content-Length)')
  // busboy does not trim the value, and RFC 2045 allows a comment beside the token.
  if (/\b(base64|quoted-printable|uuencode)\b/i.test(request.getHeader('content-transfer-encoding') ?? ''))
    throw createEncodedBodyError('Content-Transfer-Encoding')
}

/** @param {string} header */
const createFragmentError = (header) =>
  new HttpError('UNSUPPORTED', `The upload's ${header} declares a part of a file. Send the whole file, or use tus.`, {
    status: 400,
  })

/** The headers of RFC 9110, tus and the IETF's resumable uploads, each with the value that it may have for a whole file. */
const FRAGMENT_HEADERS = Object.entries({
  'Content-Range': '',
  'Upload-Offset': '0',
  'Upload-Complete': '?1',
  'Upload-Incomplete': '?0',
})

/**
 * Like `checkBodyEncoding`, and also throws if the bytes are only a range of the file.
 * @param {HeaderSource} request
 */
export function checkBodyIsWholeFile(request) {
  checkBodyEncoding(request)
  for (const [name, wholeFileValue] of FRAGMENT_HEADERS) {
    const value = request.getHeader(name.toLowerCase())
    if (value && value !== wholeFileValue) throw createFragmentError(name)
  }
}

/** @param {string | undefined} type A Content-Type. */
export const isFormRequest = (type) => /^multipart\/form-data/i.test(type ?? '')

/**
 * @param {HeaderSource} request
 * @returns {number | undefined}
 */
export function parseContentLength(request) {
  const length = request.getHeader('content-length')
  if (length == null) return undefined
  if (LENGTH_PATTERN.test(length)) return Number(length)
  throw new HttpError('UNSUPPORTED', 'Content-Length is malformed. Send the size of the body in bytes.', {
    status: 400,
  })
}

/**
 * Parses the headers of a raw upload. Throws if the body is a form, is content-encoded, or is a partial range.
 * @param {HeaderSource} request
 * @returns {DeclaredAttributes}
 */
export function parseUploadHeaders(request) {
  const type = request.getHeader('content-type') ?? undefined
  if (isFormRequest(type)) {
    throw new HttpError('UNSUPPORTED', 'upload() takes the file itself as the body. For forms, use uploadForm().', {
      status: 415,
    })
  }
  checkBodyIsWholeFile(request)
  const length = parseContentLength(request)
  const uploadLength = request.getHeader('upload-length')
  if (uploadLength && Number(uploadLength) !== length) throw createFragmentError('Upload-Length')
  const name = parseFilename(request.getHeader('content-disposition') ?? 'inline')
  return { name, type, length }
}

/**
 * Acquires the body of a request, or a part of its form.
 * @param {DataSource} source
 * @param {object} [options]
 * @param {string | null} [options.length] The Content-Length. `parseUploadHeaders` rejects one that is malformed.
 * @param {{ aborted: boolean }} [options.disconnectSignal] As for `acquireInput`.
 * @returns {InputReader}
 */
export const acquireBody = (source, { length, disconnectSignal } = {}) =>
  acquireInput(source, {
    size: length && LENGTH_PATTERN.test(length) ? Number(length) : undefined,
    isUpload: true,
    disconnectSignal,
  })

/**
 * Returns a reader that ends cleanly only if `body` matches the digests that its headers declare.
 * @param {InputReader} body Must not have been read from yet. It is returned as it is if there is no digest.
 * @param {HeaderSource} request
 * @returns {InputReader}
 */
export function verifyBody(body, request) {
  const digests = parseDigests(request)
  if (digests.length === 0) return body
  return Object.assign(acquireBody(verifyDigests(body, digests)), { sizeHint: body.sizeHint })
}

/**
 * The `size` of an InputReader would report excess bytes as a 413, although no limit is exceeded.
 * @param {InputReader} body
 * @param {number} length
 */
async function* verifyPartLength(body, length) {
  yield* body
  if (body.received !== length) throw createMismatchError('Content-Length')
}

/**
 * Applies the rules for a request's headers to those of a form's part.
 * @param {InputReader} body The part's content.
 * @param {HeaderSource} part
 * @returns {InputReader} As for `verifyBody`.
 */
export function verifyPart(body, part) {
  checkBodyIsWholeFile(part)
  const length = parseContentLength(part)
  return verifyBody(length === undefined ? body : acquireBody(verifyPartLength(body, length)), part)
}

/**
 * Returns the error for the client when an upload's body could not be read to its end.
 * @param {InputReader} body
 * @param {string} [handler] The function to name in the error.
 * @returns {HttpError | undefined} Undefined if the body has not failed.
 */
export function getBodyError({ failure, received, limit }, handler) {
  if (!failure) return undefined
  if (failure.error instanceof HttpError) return failure.error
  if (hasCode(failure.error, 'BODY_CONSUMED')) return createConsumedRequestError(handler)
  if (hasCode(failure.error, 'TOO_LARGE')) return createUploadTooLargeError(received > limit ? limit : undefined)
  return createTruncatedBodyError()
}
