// Checks that a 2xx response reports success. S3 sends the status of a slow operation before its result, so the body
// can hold an error, or end early. A wrong endpoint, or a proxy's block page, can return 200 for any request.
//
// The SDK detects an error only if the body ends exactly in "</Error>", and parses most other bodies as an empty result.

import { Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { RequestFailure } from '../network/failures.js'
import { createResponseError, formatNonS3Message } from './failures.js'
import { checkPage } from './pages.js'

/** @import { Request } from './failures.js' */

/**
 * The operations whose result is always an XML document. Ceph answers GetObjectTagging with an empty body if there are
 * no tags, and `MultipartUpload.copy` handles an empty UploadPartCopy response.
 */
const XML_OPERATIONS = /^(List|GetBucket|GetObject(?!Tagging).|(Create|Complete)MultipartUpload)/

/** @type {(output: { ETag?: string }) => unknown} A web server's ETag is often weak, and S3's never is. */
const hasStrongEtag = ({ ETag }) => ETag && !ETag.startsWith('W/')

/** @type {Record<string, ((output: any) => unknown) | undefined>} Each requires a field that only S3 sends. */
const OUTPUT_VALIDATORS = {
  HeadObject: ({ ETag }) => ETag,
  GetObject: ({ ETag }) => ETag,
  PutObject: hasStrongEtag,
  UploadPart: hasStrongEtag,
  CreateMultipartUpload: ({ UploadId }) => UploadId,
  CompleteMultipartUpload: ({ ETag, Key }) => ETag || Key,
  ListObjectVersions: ({ IsTruncated, Versions }) => (IsTruncated ?? Versions) !== undefined,
  ListObjectsV2: ({ IsTruncated, KeyCount, Contents }) => (IsTruncated ?? KeyCount ?? Contents) !== undefined,
}

/** @param {string} operation */
const createNonS3Error = (operation) => new RequestFailure(formatNonS3Message(operation), { isTemporary: false })

/**
 * Throws if the SDK's parsed `output` lacks the result of `operation`.
 * @param {string} operation
 * @param {object} input
 * @param {object} output
 */
export function checkOutput(operation, input, output) {
  const isValid = OUTPUT_VALIDATORS[operation]
  if (isValid && !isValid(output)) throw createNonS3Error(operation)
  if (operation.startsWith('List')) checkPage(operation, input, output)
}

/**
 * Throws if a 2xx response holds an error or an incomplete document. Replaces `response.body`, which it consumes.
 * @param {{ statusCode: number, body?: any } | undefined} response
 * @param {Request} request
 */
export async function checkResponseBody(response, request) {
  const { operation } = request
  // 202 Accepted confirms nothing. S3 sends it for none of these operations, but a firewall's challenge page does.
  if (response?.statusCode === 202) {
    response.body?.destroy?.()
    throw createNonS3Error(operation)
  }
  if (!response?.body?.pipe || response.statusCode >= 300 || operation === 'GetObject') return
  const bytes = await buffer(response.body)
  response.body = Readable.from([bytes], { objectMode: false })
  const text = bytes
    .toString()
    .replace(/<\?xml[^>]*>|<!--.*?-->/gs, '')
    .trim()

  if (/<Error[\s/>]/.test(text)) {
    const [code = 'InternalError', message] = [/<Code>([^<]+)</, /<Message>([^<]+)</].map((tag) => tag.exec(text)?.[1])
    const status = code === 'PreconditionFailed' ? 412 : response.statusCode
    throw createResponseError({ status, code, operation }, message, request)
  }
  if (text === '' && !XML_OPERATIONS.test(operation)) return
  if (/^([^<]|<!doctype|<html)/i.test(text)) throw createNonS3Error(operation)
  const [, rootName, selfClosingSlash] = /^<([\w:]+)[^>]*?(\/?)>/.exec(text) ?? []
  if (selfClosingSlash || text.endsWith(`</${rootName}>`)) return
  // The connection may have ended early, so this failure is temporary.
  throw new RequestFailure(
    text
      ? `The response to ${operation} is truncated. Check the network and any proxy, and try again.`
      : formatNonS3Message(operation),
    {},
  )
}
