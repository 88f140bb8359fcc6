// Translates SDK errors into actionable messages, and provides predicates on the server's error response.

import { escapeControls, hasCode, quote } from '../../errors.js'
import { createDriverError } from '../errors.js'
import {
  PROXY_AUTH_REQUIRED_MESSAGE,
  RequestFailure,
  isRetryable,
  createNetworkError,
  isCompletionConflict,
  parseRetryAfter,
} from '../network/failures.js'

/** @import { ErrorResponse } from '../network/failures.js' */

/**
 * @typedef {object} Request
 * @property {string} operation
 * @property {string} bucket
 * @property {string} [key]
 * @property {boolean} hasSucceededBefore Whether an earlier request to the bucket has succeeded.
 */

const BAD_CREDENTIALS = ['InvalidAccessKeyId', 'SignatureDoesNotMatch', 'ExpiredToken', 'InvalidToken']
/** The SDK's placeholders for an error's name or message when the response had no body, or one that is not XML. */
const PLACEHOLDER = /^(Unknown(Error)?|Error|\d*)$|Deserialization error/

/** @param {string} operation */
export const formatNonS3Message = (operation) =>
  `The response to ${operation} is not an S3 response. Check that the endpoint is an S3 server, and that no ` +
  'proxy intercepts the request.'

/**
 * @param {ErrorResponse} response
 * @param {string | undefined} serverMessage
 * @param {Request} request
 * @returns {string}
 */
function formatErrorResponse({ status, code = '' }, serverMessage, { operation, bucket, key = '' }) {
  const detail = escapeControls(`${status} ${code}`.trim() + (serverMessage ? `: ${serverMessage}` : '')).replace(
    /\.$/,
    '',
  )
  if (status < 300 && !code) return formatNonS3Message(operation)
  if (status === 407) return PROXY_AUTH_REQUIRED_MESSAGE
  if (code === 'NoSuchBucket' || (operation === 'HeadBucket' && status === 404)) {
    return `S3 has no bucket ${quote(bucket)}. Check its name and the endpoint, or create it.`
  }
  if (BAD_CREDENTIALS.includes(code)) {
    return `S3 did not accept the credentials (${detail}). Check the access key, its secret and the endpoint.`
  }
  if (code === 'InvalidObjectState') {
    return (
      `${quote(`s3://${bucket}/${key}`)} is in cold storage, such as Glacier, and cannot be read yet. ` +
      'Restore it ("aws s3api restore-object"), and try again when that has finished.'
    )
  }
  if (status === 403) {
    const hint = /^(Get|Head)Object$/.test(operation) ? ' Without s3:ListBucket, a missing object looks the same.' : ''
    return `S3 denied ${operation} in the bucket ${quote(bucket)} (${detail}). Check the credentials and their permissions.${hint}`
  }
  if (isCompletionConflict({ status, code, operation })) {
    return `S3 refused to complete the upload of ${quote(key)} (${detail}), because of a concurrent change. Upload it again.`
  }
  const advice = isRetryable({ status, code }) ? 'Try again later.' : "Check the endpoint and the server's log."
  return `S3 refused ${operation} in the bucket ${quote(bucket)} (${detail}). ${advice}`
}

/**
 * @param {ErrorResponse} response
 * @param {string | undefined} serverMessage
 * @param {Request} request
 * @returns {RequestFailure}
 */
export const createResponseError = (response, serverMessage, request) =>
  new RequestFailure(formatErrorResponse(response, serverMessage, request), {
    response,
    isTemporary: isRetryable(response) || response.code === 'ServiceUnavailable',
  })

/**
 * @param {any} cause What the SDK threw. Transport errors are handled by `createNetworkError` instead.
 * @param {Request} request
 * @returns {Error}
 */
export function translateSdkError(cause, request) {
  // The connection was reset while the response body was being received.
  if (hasCode(cause, 'ECONNRESET', 'ERR_STREAM_PREMATURE_CLOSE')) return createNetworkError('S3', cause)
  const [code, serverMessage] = [cause?.name, cause?.message].map((text) =>
    PLACEHOLDER.test(text ?? '') ? undefined : text,
  )

  if (code === 'CredentialsProviderError' || code === 'TokenProviderError') {
    const detail = serverMessage ? ` (${escapeControls(serverMessage)})` : ''
    const message = `No AWS credentials were found${detail}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.`
    // A role's credentials are renewed over the network, so an outage can interrupt credentials that have worked.
    return new RequestFailure(message, { cause, isTemporary: request.hasSucceededBefore, wasSent: false })
  }

  const status = cause?.$metadata?.httpStatusCode ?? cause?.$response?.statusCode
  if (!status) return new RequestFailure(createDriverError('S3', cause).message, { cause, isTemporary: false })
  const { 'retry-after': retryAfter, date } = cause.$response?.headers ?? {}
  const response = { status, code, operation: request.operation, retryAfterMs: parseRetryAfter(retryAfter, date) }
  // If this machine's clock was too far from the server's, the SDK has now corrected for that.
  const isTemporary = isRetryable(response) || cause.$metadata?.clockSkewCorrected === true
  return new RequestFailure(formatErrorResponse(response, serverMessage, request), {
    cause,
    response,
    isTemporary,
  })
}

/**
 * @param {unknown} error What `Bucket.call` threw.
 * @returns {ErrorResponse | undefined}
 */
export const getErrorResponse = (error) => (error instanceof RequestFailure ? error.response : undefined)

/**
 * Whether `error` has one of these error codes or statuses.
 * @param {unknown} error What `Bucket.call` threw.
 * @param {...(string | number)} codesOrStatuses S3's error codes, or HTTP statuses.
 * @returns {boolean}
 */
export function hasErrorResponse(error, ...codesOrStatuses) {
  const response = getErrorResponse(error)
  return codesOrStatuses.some((expected) => expected === response?.code || expected === response?.status)
}

/**
 * @param {...(string | number)} codesOrStatuses
 * @returns {(error: unknown) => undefined} A rejection handler that ignores these responses, and rethrows other errors.
 */
export const ignoreResponses =
  (...codesOrStatuses) =>
  (error) => {
    if (!hasErrorResponse(error, ...codesOrStatuses)) throw error
  }

/** A rejection handler that ignores responses meaning that a feature is unsupported or forbidden. */
export const ignoreUnavailable = ignoreResponses(400, 403, 404, 405, 501)

/** @param {unknown} error */
export const isMissing = (error) => hasErrorResponse(error, 'NoSuchKey', 'NotFound')

/**
 * Whether a request that was conditional on a version found a different version, or no object.
 * @param {unknown} error
 */
export const isStale = (error) => isMissing(error) || hasErrorResponse(error, 412)
