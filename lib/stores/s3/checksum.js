import { HASHER_FACTORIES, createMd5Hasher } from '../../crypto/node/object-hashers.js'
import { ignoreUnavailable } from './failures.js'
import { isDirectoryBucket } from './services.js'

/** @import { Bucket, OperationOutput, Target } from './bucket.js' */

/**
 * Returns the object's ETag if that is usually its MD5, and otherwise its full-object checksum, if it has one.
 * @param {Bucket} bucket
 * @param {Target} target
 * @param {OperationOutput<'HeadObject'>} metadata From a HEAD or a GET of the object.
 * @returns {Promise<import('../verify-download.js').ObjectChecksum | undefined>}
 */
export async function findObjectChecksum(bucket, { key, versionId, signal }, metadata) {
  const { ETag, ServerSideEncryption, SSECustomerAlgorithm } = metadata
  const md5 = /^"?([\da-f]{32})"?$/i.exec(ETag ?? '')?.[1]
  const isOpaque = ServerSideEncryption?.startsWith('aws:kms') || SSECustomerAlgorithm || isDirectoryBucket(bucket.name)
  if (md5 && !isOpaque && createMd5Hasher) return { digest: Buffer.from(md5, 'hex'), createHasher: createMd5Hasher }

  // Only this lookup sets ChecksumMode, because with SSE-KMS it needs the permission to decrypt.
  const response = await bucket
    .call('HeadObject', { Key: key, VersionId: versionId, ChecksumMode: 'ENABLED' }, { signal })
    .catch(ignoreUnavailable)
  if (!response || response.ETag !== ETag || response.ChecksumType === 'COMPOSITE') return undefined
  const isCertain = response.ChecksumType === 'FULL_OBJECT'
  for (const [algorithm, createHasher] of Object.entries(HASHER_FACTORIES)) {
    const value = response[`Checksum${/** @type {keyof typeof HASHER_FACTORIES} */ (algorithm)}`]
    // A checksum of the parts' checksums ends in "-" and the part count.
    if (value && !value.includes('-')) return { digest: Buffer.from(value, 'base64'), isCertain, createHasher }
  }
}
