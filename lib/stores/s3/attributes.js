import { ChunkcryptError, quote } from '../../errors.js'
import { tryDecodeUtf8 } from '../../fs/names.js'
import { getErrorResponse, hasErrorResponse, ignoreUnavailable } from './failures.js'

/** @import { Bucket, OperationOutput, Target } from './bucket.js' */
/** @typedef {Omit<import('@aws-sdk/client-s3').CreateMultipartUploadRequest, 'Bucket' | 'Key'>} Attributes */

/** The attributes that have the same name in a HEAD response and in the request for a new object. */
const COPIED_ATTRIBUTES = /** @type {const} */ ([
  'BucketKeyEnabled',
  'CacheControl',
  'ContentDisposition',
  'ContentEncoding',
  'ContentLanguage',
  'ContentType',
  'SSEKMSKeyId',
  'ServerSideEncryption',
  'StorageClass',
  'WebsiteRedirectLocation',
])

const GRANT_NAMES = {
  FULL_CONTROL: 'GrantFullControl',
  READ: 'GrantRead',
  READ_ACP: 'GrantReadACP',
  WRITE_ACP: 'GrantWriteACP',
}

/** @typedef {OperationOutput<'HeadObject'>} ObjectMetadata */
/** @typedef {(error: unknown) => undefined} RejectionHandler */

/**
 * @param {Target} target
 * @param {boolean} dropUnreadable
 * @returns {RejectionHandler} Ignores a feature that the server lacks. A denial hides an attribute that may exist.
 */
const createReadErrorHandler = (target, dropUnreadable) => (cause) => {
  if (dropUnreadable || !hasErrorResponse(cause, 403)) return ignoreUnavailable(cause)
  const permission = `s3:${getErrorResponse(cause)?.operation}`
  const message =
    `${quote(target.name)} cannot be rewritten or copied with all its attributes, because the credentials lack ${permission}. ` +
    'Grant that permission. To drop what cannot be read, set the store option "dropUnreadableAttributes".'
  throw new ChunkcryptError('STORE_FAILED', message, { cause })
}

/**
 * @param {Bucket} bucket
 * @param {Target} target
 * @param {ObjectMetadata} old
 * @param {RejectionHandler} onError
 * @returns {Promise<Attributes>}
 */
async function fetchTags(bucket, { name, key: Key, signal }, old, onError) {
  // Not every server reports `TagCount` in a HEAD response. If it is positive, the server does not lack the feature.
  const tags = await bucket
    .call('GetObjectTagging', { Key }, { signal })
    .catch((error) => (old.TagCount && !hasErrorResponse(error, 403) ? Promise.reject(error) : onError(error)))
  if (!tags) return {}
  const pairs = (tags.TagSet ?? []).map((tag) => [tag.Key, tag.Value].map((text) => encodeURIComponent(text ?? '')))
  if (old.TagCount && pairs.length === 0) {
    throw new ChunkcryptError(
      'STORE_FAILED',
      `S3 returned none of the ${old.TagCount} tags of ${quote(name)}. Try again.`,
    )
  }
  return pairs.length > 0 ? { Tagging: pairs.map((pair) => pair.join('=')).join('&') } : {}
}

/**
 * A HEAD response omits a lock that the credentials may not read, so its absence there proves nothing.
 * @param {Bucket} bucket
 * @param {Target} target
 * @param {ObjectMetadata} old
 * @param {RejectionHandler} onError
 * @returns {Promise<Attributes>}
 */
async function fetchLock(bucket, { key: Key, signal }, old, onError) {
  let { ObjectLockMode: mode, ObjectLockRetainUntilDate: date, ObjectLockLegalHoldStatus: holdStatus } = old
  // Only a versioned bucket can have locks.
  if (old.VersionId && !(mode && holdStatus)) {
    /** @type {RejectionHandler | ((error: unknown) => Promise<undefined>)} */
    const onLockError = async (error) =>
      hasErrorResponse(error, 403) && (await lacksLockConfiguration(bucket, signal)) ? undefined : onError(error)
    const [retention, hold] = await Promise.all([
      mode ? undefined : bucket.call('GetObjectRetention', { Key }, { signal }).catch(onLockError),
      holdStatus ? undefined : bucket.call('GetObjectLegalHold', { Key }, { signal }).catch(onLockError),
    ])
    mode ??= retention?.Retention?.Mode
    date ??= retention?.Retention?.RetainUntilDate
    holdStatus ??= hold?.LegalHold?.Status
  }
  return {
    // S3 rejects a date in the past.
    ...(Number(date) > Date.now() && { ObjectLockMode: mode, ObjectLockRetainUntilDate: date }),
    ...(holdStatus === 'ON' && { ObjectLockLegalHoldStatus: holdStatus }),
  }
}

/** @type {(bucket: Bucket, signal?: AbortSignal) => Promise<boolean>} */
const lacksLockConfiguration = (bucket, signal) =>
  bucket.call('GetObjectLockConfiguration', {}, { signal }).then(
    () => false,
    (error) => hasErrorResponse(error, 404),
  )

/**
 * Node decodes response headers as Latin-1, and the SDK signs request headers as UTF-8. See `encodeNonAsciiHeaders`.
 * @param {[name: string, value: unknown][]} entries
 * @returns {Record<string, any>}
 */
const decodeHeaderValues = (entries) =>
  Object.fromEntries(
    entries.map(([name, value]) => [name, typeof value === 'string' ? (tryDecodeUtf8(value) ?? value) : value]),
  )

/**
 * S3 cannot change part of an object, so an edit is a new object, which starts with none of the old one's attributes.
 * So does a copy that is made of parts.
 * @param {Bucket} bucket
 * @param {Target} target `target.version` must be the version of `old`.
 * @param {ObjectMetadata} old
 * @param {{ isCopy?: boolean, dropUnreadable: boolean }} options As with S3's own CopyObject, a copy takes neither the
 *   grants nor the lock.
 * @returns {Promise<Attributes>} In the form that a new object takes.
 */
export async function fetchAttributes(bucket, target, old, { isCopy = false, dropUnreadable }) {
  const { key: Key, signal } = target
  const onError = createReadErrorHandler(target, dropUnreadable)
  const [tags, lock, acl] = await Promise.all([
    fetchTags(bucket, target, old, onError),
    isCopy ? undefined : fetchLock(bucket, target, old, onError),
    isCopy ? undefined : bucket.call('GetObjectAcl', { Key }, { signal }).catch(onError),
  ]).catch(async (error) => {
    // If the object has just been removed, servers fail these requests in many ways. A HEAD turns that into CHANGED.
    await bucket.headObject(target)
    throw error
  })
  return {
    ...decodeHeaderValues(COPIED_ATTRIBUTES.map((name) => [name, old[name]])),
    Metadata: old.Metadata && decodeHeaderValues(Object.entries(old.Metadata)),
    // The SDK cannot send an invalid date such as "0", which means a time in the past (RFC 9111, section 5.3).
    Expires: old.Expires ?? (old.ExpiresString ? new Date(0) : undefined),
    ...tags,
    ...lock,
    ...(acl && toGrantHeaders(acl)),
  }
}

/**
 * Ceph 16 drops the tags that a multipart upload is started with. This sets them on the finished object if it has none.
 * @param {Bucket} bucket
 * @param {Pick<Target, 'name' | 'key' | 'version'>} edited `edited.version` must be the new version.
 * @param {Attributes} attributes
 */
export async function restoreTags(bucket, edited, { Tagging }) {
  if (!Tagging || bucket.isOnAmazon) return
  const Key = edited.key
  if ((await bucket.call('GetObjectTagging', { Key })).TagSet?.length) return
  // Another writer may have replaced the object already, with one that is meant to have no tags.
  if ((await bucket.findObject(edited))?.ETag !== edited.version) return
  const TagSet = [...new URLSearchParams(Tagging)].map(([Key, Value]) => ({ Key, Value }))
  await bucket.call('PutObjectTagging', { Key, Tagging: { TagSet } })
}

/**
 * @param {OperationOutput<'GetObjectAcl'>} acl
 * @returns {Attributes} Empty if only the owner has grants, because a bucket with ACLs disabled rejects any.
 */
function toGrantHeaders({ Owner, Grants = [] }) {
  const grants = Grants.filter(({ Grantee }) => Grantee?.URI || Grantee?.ID)
  if (grants.every(({ Grantee }) => !Grantee?.URI && Grantee?.ID === Owner?.ID)) return {}
  const headers = Object.entries(GRANT_NAMES).map(([permission, name]) => [
    name,
    grants
      .filter(({ Permission }) => Permission === permission)
      .map(({ Grantee }) => (Grantee?.URI ? `uri="${Grantee.URI}"` : `id="${Grantee?.ID}"`))
      .join(', '),
  ])
  return Object.fromEntries(headers.filter(([, grantees]) => grantees))
}
