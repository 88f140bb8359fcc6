// What hosted services document about themselves. They need no probe, which would trigger notifications, leave locked
// versions, and exceed R2's limit of one write a second to a key.

/** @import { ConditionalOperation } from './probe.js' */

/**
 * @typedef {object} Service
 * @property {string} name For messages.
 * @property {RegExp} hostnamePattern
 * @property {ConditionalOperation[]} conditionalOperations Those on which it enforces If-Match and If-None-Match.
 * @property {boolean} [requiresEqualParts] All the parts of an upload but the last must have one size.
 * @property {boolean} [lacksVersioning] It keeps no old versions, although its responses have version ids.
 */

/** @type {Service} Other names under amazonaws.com are customers' machines and load balancers. */
export const AMAZON_S3 = {
  name: 'Amazon S3',
  hostnamePattern:
    /(^|\.)s3(express-[a-z\d-]+|-fips|-accelerate|-accesspoint)?(\.dualstack)?([.-][a-z]{2}(-[a-z]+)+-\d)?\.amazonaws\.com(\.cn)?$/,
  conditionalOperations: ['PutObject', 'CompleteMultipartUpload', 'DeleteObject'],
}

/** @type {Service[]} */
const SERVICES = [
  AMAZON_S3,
  {
    name: 'Cloudflare R2',
    hostnamePattern: /\.r2\.cloudflarestorage\.com$/,
    conditionalOperations: ['PutObject', 'CompleteMultipartUpload'],
    requiresEqualParts: true,
    lacksVersioning: true,
  },
  { name: 'Backblaze B2', hostnamePattern: /\.backblazeb2\.com$/, conditionalOperations: [] },
  {
    name: "Google Cloud Storage's XML API",
    hostnamePattern: /(^|\.)storage\.googleapis\.com$/,
    conditionalOperations: [],
  },
]

/** @type {(hostname: string) => Service | undefined} */
export const findService = (hostname) => SERVICES.find(({ hostnamePattern }) => hostnamePattern.test(hostname))

/** @type {(bucketName: string) => boolean} AWS reserves this suffix for directory buckets. */
export const isDirectoryBucket = (bucketName) => bucketName.endsWith('--x-s3')

/** @type {(bucketName: string, prefix: string) => string} A directory bucket lists only prefixes that end in a slash. */
export const getListablePrefix = (bucketName, prefix) =>
  isDirectoryBucket(bucketName) ? prefix.slice(0, prefix.lastIndexOf('/') + 1) : prefix

/**
 * SeaweedFS verifies neither the signed SHA-256 of a request body nor the SDK's checksums, only Content-MD5. A reverse
 * proxy may replace its Server header, so the format of its request id counts too.
 * @param {Record<string, string | undefined>} [headers] Of a response.
 * @returns {boolean}
 */
export const verifiesOnlyMd5 = ({ server = '', 'x-amz-request-id': requestId = '' } = {}) =>
  server.startsWith('SeaweedFS') || /^[\dA-F]{24}$/.test(requestId)
