// HttpError, and URL path decoding, which is the first step that can reject a request.

import { ChunkcryptError } from '../errors.js'

/** @import { ErrorCode } from '../errors.js' */

/** An error whose status and message are safe to send to the client. */
export class HttpError extends ChunkcryptError {
  /**
   * @param {ErrorCode} code
   * @param {string} message
   * @param {{ status?: number }} [details] `status` overrides the default of `code`.
   */
  constructor(code, message, details) {
    super(code, message, details)
    this.statusCode = this.status
    this.expose = this.status < 500
    // Outside production, Express sends the stack to the client.
    this.stack = `${this.name}: ${message}`
  }
}

export const createHttpNotFoundError = () => new HttpError('NOT_FOUND', 'Not Found')

export const createKeyReplacedError = () =>
  new HttpError('CHANGED', "The file's key was replaced during the upload, so nothing was stored. Send it again.")

/**
 * @param {string} path Part of a URL's path.
 * @returns {string}
 */
export function decodePath(path) {
  try {
    const decoded = path.includes('%') ? decodeURIComponent(path) : path
    if (!decoded.includes('\0')) return decoded
  } catch {
    // Invalid percent-encoding gets the same response as a NUL.
  }
  throw new HttpError('INVALID_ID', 'Bad Request')
}

/** @type {(url?: string) => string} Returns the path as it is spelled, which `URL` would normalize. */
export const getUrlPath = (url = '/') => url.replace(/^[a-z]+:\/\/[^/?#]*|[?#].*/gis, '')

/** An empty or dot segment, or the percent-encoding of one of `-./_`, a digit or a letter. */
const NON_CANONICAL_PATTERN = /\/\/|\/\.\.?(?:\/|$)|%(?:2[d-f]|3\d|[46][1-9a-f]|[57][\da]|5f)/i

/** @param {string} path Percent-encoded, with its leading slash. */
export const isCanonicalPath = (path) => !NON_CANONICAL_PATTERN.test(path)

/**
 * A router matches a path as it is spelled, but an id is decoded. So `/private%2Fa` and `/%70rivate/a` would reach the
 * file `private/a` without passing a login that is mounted at `/private`.
 * @param {string} path As for `isCanonicalPath`.
 * @returns {string} `path`
 */
export function checkCanonicalPath(path) {
  if (isCanonicalPath(path)) return path
  throw new HttpError(
    'INVALID_ID',
    'The path has an empty or dot segment, or an encoded slash or unreserved character. ' +
      'Encode each segment of an id with encodeURIComponent().',
  )
}
