// The errors of requests to an S3 or web server, and the rule for which of them are retryable.

import { ChunkcryptError } from '../../errors.js'
import { createDriverError } from '../errors.js'

/**
 * A server's error response.
 * @typedef {object} ErrorResponse
 * @property {number} status The HTTP status.
 * @property {string} [code] The server's own name for the error, such as "SlowDown".
 * @property {string} [operation] The requested operation, such as "UploadPart".
 * @property {number} [retryAfterMs] The delay that its Retry-After header asks for.
 */

const TEMPORARY_STATUSES = [408, 429, 500, 502, 503, 504]
const TEMPORARY_CODES = [
  'ConditionalRequestConflict',
  'InternalError',
  'OperationAborted',
  'RequestTimeout',
  'SlowDown',
]

const UNTRUSTED_CERTIFICATE = /SELF_SIGNED_CERT|^UNABLE_TO_(GET_ISSUER_CERT|VERIFY_LEAF_SIGNATURE)|^CERT_UNTRUSTED$/
const TLS_FAILURE = /CERT|^ERR_SSL_WRONG_VERSION_NUMBER$|^EPROTO$/
const CONNECT_ERROR_CODES = ['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN']

const DEFAULT_CERTIFICATE_ADVICE =
  'If a private authority signed it, set NODE_EXTRA_CA_CERTS to the file of that authority.'

/**
 * @param {ErrorResponse} response
 * @returns {boolean} Whether `response` guarantees that the request had no effect. After any other 5xx, it may have had
 *   one.
 */
const isDefiniteRejection = ({ status, code }) =>
  (status >= 300 && status < 500) || status === 501 || code === 'SlowDown'

/** A STORE_FAILED error with the fields that a retry loop needs. */
export class RequestFailure extends ChunkcryptError {
  /**
   * @param {string} message
   * @param {object} details
   * @param {unknown} [details.cause]
   * @param {ErrorResponse} [details.response] Omitted if there was no response.
   * @param {boolean} [details.isTemporary] Whether the request is retryable. By default, this is derived from `response`.
   * @param {number} [details.unresponsiveMs] Set if the request timed out: for how long the server had sent nothing at all.
   * @param {boolean} [details.wasSent] False if the request is known not to have reached the server.
   */
  constructor(message, { cause, response, isTemporary = isRetryable(response), unresponsiveMs, wasSent = true }) {
    super('STORE_FAILED', message, { cause })
    this.response = response
    this.isTemporary = isTemporary
    this.unresponsiveMs = unresponsiveMs
    /** Whether the server may have applied the request despite the failure. */
    this.isIndeterminate = wasSent && !(response && isDefiniteRejection(response))
  }
}

/**
 * @param {ErrorResponse} [response] A request without a response is always retryable.
 * @returns {boolean}
 */
export const isRetryable = (response) =>
  !response ||
  TEMPORARY_STATUSES.includes(response.status) ||
  (TEMPORARY_CODES.includes(response.code ?? '') && !isCompletionConflict(response))

/** @type {(response: ErrorResponse) => boolean} After this response, S3 requires a new multipart upload. */
export const isCompletionConflict = ({ operation, code }) =>
  operation === 'CompleteMultipartUpload' && code === 'ConditionalRequestConflict'

/**
 * @param {string | null | undefined} retryAfter The Retry-After header: seconds, or an HTTP date.
 * @param {string | null | undefined} date The Date header. It makes the result independent of the local clock.
 * @returns {number | undefined} Milliseconds, or undefined unless the header asks for a delay.
 */
export function parseRetryAfter(retryAfter, date) {
  const text = retryAfter?.trim() ?? ''
  const delayMs = /^[\d.]+$/.test(text)
    ? 1000 * Number(text)
    : Date.parse(text) - (Date.parse(date ?? '') || Date.now())
  return delayMs > 0 ? delayMs : undefined
}

/**
 * Creates the error for a transport failure: no connection, a connection reset, or a TLS failure.
 * @param {string} server Its name in messages.
 * @param {any} cause The system's error, or the TypeError of `fetch`. A ChunkcryptError is returned unchanged.
 * @param {string} [certificateAdvice]
 * @returns {ChunkcryptError}
 */
export function createNetworkError(server, cause, certificateAdvice = DEFAULT_CERTIFICATE_ADVICE) {
  if (cause instanceof ChunkcryptError) return cause
  const code = typeof cause?.code === 'string' ? cause.code : ''
  const message = UNTRUSTED_CERTIFICATE.test(code)
    ? `The certificate of ${server} is not trusted (${code}). ${certificateAdvice}`
    : createDriverError(server, cause?.message ? cause : code || cause).message
  const isTlsFailure = UNTRUSTED_CERTIFICATE.test(code) || TLS_FAILURE.test(code)
  return new RequestFailure(message, {
    cause,
    isTemporary: !isTlsFailure,
    wasSent: !isTlsFailure && !CONNECT_ERROR_CODES.includes(code),
  })
}

export const PROXY_AUTH_REQUIRED_MESSAGE =
  'The proxy requires authentication (407). Set the credentials in HTTPS_PROXY or HTTP_PROXY, as http://USER:PASSWORD@HOST:PORT.'
