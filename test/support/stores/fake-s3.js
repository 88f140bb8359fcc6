import { createHash, randomUUID } from 'node:crypto'
import { addAbortListener } from 'node:events'
import { Readable } from 'node:stream'
import { s3Store } from '../../../lib/stores/s3.js'
import { compareUtf8, MiB } from '../common.js'

const GiB = 2 ** 30

/** @type {(name: string, status: number, message?: string) => Error} */
export const createS3Error = (name, httpStatusCode, message = name) =>
  Object.assign(new Error(message), { name, $metadata: { httpStatusCode, attempts: 1 } })

const ORDERS = {
  bytes: compareUtf8,
  directories: (a, b) => compareUtf8(a.replaceAll('/', '\0'), b.replaceAll('/', '\0')),
  none: (a, b) => compareUtf8([...a].reverse().join(''), [...b].reverse().join('')),
}

/**
 * Creates an S3 client over an in-memory bucket, which emulates the quirks of services that tests cannot run.
 * @param {object} [quirks]
 * @param {'check' | 'ignore' | 'refuse'} [quirks.conditions] On writes and deletes. Backblaze B2 rejects them with 501.
 * @param {boolean} [quirks.equalParts] Requires parts of equal size, like Cloudflare R2.
 * @param {keyof ORDERS} [quirks.order] Of listings.
 * @param {string} [quirks.hostname]
 * @param {string[]} [quirks.denied] The operations that the credentials do not permit.
 * @param {boolean} [quirks.requiresMd5] Requires Content-MD5, like a bucket with default Object Lock retention.
 * @param {boolean} [quirks.requiresUnquotedIfMatch] A quoted If-Match never matches on a write, like Ceph 16.
 * @param {'refuse' | 'ignore'} [quirks.partCopy] UploadPartCopy is unsupported. 'ignore' stores an empty part.
 * @param {boolean} [quirks.omitsContinuationToken] Like a server that implements only version 1 of ListObjects.
 * @param {boolean} [quirks.removesMissing] A conditional delete of a missing object succeeds, like SeaweedFS.
 * @param {boolean} [quirks.isDirectoryBucket] Refuses `StartAfter`, and a prefix that does not end in a slash.
 * @param {(bytes: Buffer) => Readable} [quirks.createBody] Creates the body of a GetObject response.
 * @param {(name: string, input: object) => unknown} [quirks.before] Runs before each operation, and may throw.
 */
export function createFakeS3Client(quirks = {}) {
  const { conditions = 'check', equalParts, order = 'bytes', hostname = 's3.test', denied = [], requiresMd5 } = quirks
  /** An object has `size`, and `bytes` unless it is too large to hold. */
  const objects = new Map()
  const uploads = new Map()
  const requests = []
  let sorted = []

  function getObject(Key, version) {
    if (!objects.has(Key)) throw createS3Error('NoSuchKey', 404)
    if (version && objects.get(Key).ETag !== version) throw createS3Error('PreconditionFailed', 412)
    return objects.get(Key)
  }

  function checkConditions({ Key, IfMatch, IfNoneMatch }) {
    if (conditions === 'ignore' || !(IfMatch || IfNoneMatch)) return
    if (conditions === 'refuse') throw createS3Error('NotImplemented', 501)
    if (IfMatch) getObject(Key, quirks.requiresUnquotedIfMatch ? `"${IfMatch}"` : IfMatch)
    else if (objects.has(Key)) throw createS3Error('PreconditionFailed', 412)
  }

  function sliceObject({ size, bytes }, range = 'bytes=0-') {
    const [first, last] = range.slice('bytes='.length).split('-')
    const [start, end] = [Number(first), Math.min(size, last ? Number(last) + 1 : size)]
    return { start, size: end - start, bytes: bytes?.subarray(start, end) }
  }

  function put(Key, object) {
    objects.set(Key, { ...object, ETag: `"${randomUUID()}"` })
    return { ETag: objects.get(Key).ETag }
  }

  function addPart({ UploadId, PartNumber }, part) {
    if (part.size > 5 * GiB) throw createS3Error('EntityTooLarge', 400)
    if (!uploads.has(UploadId)) throw createS3Error('NoSuchUpload', 404)
    uploads.get(UploadId).parts.set(PartNumber, part)
    return { ETag: `"${PartNumber}"` }
  }

  const operations = {
    HeadBucket: () => ({}),
    GetBucketVersioning: () => ({}),
    HeadObject: ({ Key }) => ({
      ...getObject(Key).attributes,
      ETag: getObject(Key).ETag,
      ContentLength: getObject(Key).size,
    }),
    GetObjectTagging: () => ({ TagSet: [] }),
    GetObjectLockConfiguration() {
      throw createS3Error('ObjectLockConfigurationNotFoundError', 404)
    },
    GetObjectRetention: ({ Key }) => ({ Retention: getObject(Key).retention }),
    GetObjectLegalHold: () => ({}),
    GetObjectAcl: ({ Key }) => getObject(Key).acl ?? {},
    GetObject({ Key, IfMatch, Range }) {
      const object = getObject(Key, IfMatch)
      const { start, size, bytes = Buffer.alloc(size) } = sliceObject(object, Range)
      if (size <= 0) throw createS3Error('InvalidRange', 416)
      const Body = quirks.createBody?.(bytes) ?? Readable.from([bytes])
      return {
        ...object.attributes,
        Body,
        ETag: object.ETag,
        ContentRange: `bytes ${start}-${start + size - 1}/${object.size}`,
      }
    },
    PutObject({ Body, ...input }) {
      checkConditions(input)
      return put(input.Key, { size: Body.length, bytes: Buffer.from(Body), attributes: input })
    },
    DeleteObject(input) {
      if (!quirks.removesMissing || objects.has(input.Key)) checkConditions(input)
      objects.delete(input.Key)
      return {}
    },
    CreateMultipartUpload(attributes) {
      const UploadId = randomUUID()
      uploads.set(UploadId, { attributes, parts: new Map() })
      return { UploadId }
    },
    UploadPart: (input) => addPart(input, { size: input.Body.length, bytes: Buffer.from(input.Body) }),
    UploadPartCopy(input) {
      if (quirks.partCopy === 'refuse') throw createS3Error('NotImplemented', 501)
      if (quirks.partCopy === 'ignore') return addPart(input, { size: 0, bytes: Buffer.alloc(0) })
      const source = getObject(decodeURIComponent(input.CopySource.replace(/^[^/]*\//, '')))
      return { CopyPartResult: addPart(input, sliceObject(source, input.CopySourceRange)) }
    },
    CompleteMultipartUpload(input) {
      checkConditions(input)
      const { attributes, parts: uploadedParts } = uploads.get(input.UploadId)
      const parts = input.MultipartUpload.Parts.map(({ PartNumber }) => uploadedParts.get(PartNumber))
      // Stricter than any one real server: Ceph requires every part to be listed, and S3 Express requires consecutive
      // numbers.
      if (parts.length !== uploadedParts.size || !uploadedParts.has(uploadedParts.size))
        throw createS3Error('InvalidPart', 400)
      const sizes = parts.map(({ size }) => size)
      if (sizes.slice(0, -1).some((size) => size < 5 * 2 ** 20)) throw createS3Error('EntityTooSmall', 400)
      if (equalParts && sizes.some((size, i) => (i < sizes.length - 1 ? size !== sizes[0] : size > sizes[0]))) {
        throw createS3Error('InvalidPart', 400, 'All non-trailing parts must have the same length.')
      }
      uploads.delete(input.UploadId)
      const bytes = parts.every((part) => part.bytes) ? Buffer.concat(parts.map((part) => part.bytes)) : undefined
      return put(input.Key, { size: sizes.reduce((a, b) => a + b), bytes, attributes, sizes })
    },
    AbortMultipartUpload: ({ UploadId }) => (uploads.delete(UploadId), {}),
    ListMultipartUploads: () => ({
      Uploads: Array.from(uploads, ([UploadId, { attributes }]) => ({
        Key: encodeURIComponent(attributes.Key),
        UploadId,
      })),
      EncodingType: 'url',
      IsTruncated: false,
    }),
    ListObjectsV2({ Prefix, StartAfter, ContinuationToken, MaxKeys }) {
      if (quirks.isDirectoryBucket && (StartAfter || /[^/]$/.test(Prefix))) throw createS3Error('InvalidRequest', 400)
      // Tests that list do not change the bucket afterwards.
      if (sorted.length !== objects.size) sorted = [...objects.keys()].sort(ORDERS[order])
      const after = ContinuationToken ?? (order === 'none' ? undefined : StartAfter)
      // SeaweedFS lists only the directory that it starts in, if the prefix ends in the middle of a name.
      const slashIndex =
        order === 'directories' && /[^/]$/.test(Prefix) ? (after?.indexOf('/', Prefix.length) ?? -1) : -1
      const listedPrefix = slashIndex < 0 ? Prefix : after.slice(0, slashIndex + 1)
      const keys = sorted.filter((key) => key.startsWith(listedPrefix) && (!after || ORDERS[order](key, after) > 0))
      const Contents = keys.slice(0, MaxKeys).map((key) => ({ Key: encodeURIComponent(key), Size: 1 }))
      return {
        Contents,
        EncodingType: 'url',
        IsTruncated: keys.length > MaxKeys,
        NextContinuationToken: quirks.omitsContinuationToken ? undefined : keys[MaxKeys - 1],
      }
    },
  }

  return {
    config: {
      md5: function Md5() {
        return createHash('md5')
      },
    },
    objects,
    uploads,
    requests,
    put,
    async send({ constructor, input, middlewareStack }, { abortSignal } = {}) {
      const name = constructor.name.replace(/Command$/, '')
      const request = { name, input }
      requests.push(request)
      async function handleRequest() {
        await quirks.before?.(name, input)
        if (denied.includes(name)) throw createS3Error('AccessDenied', 403, 'Access Denied')
        if (requiresMd5 && input.Body && input.ContentMD5 !== createHash('md5').update(input.Body).digest('base64')) {
          throw createS3Error('InvalidRequest', 400, 'Content-MD5 is required with Object Lock parameters')
        }
        const output = (request.output = operations[name](input))
        // As in the SDK, an abort closes the response, which the store may never receive.
        if (abortSignal && output?.Body instanceof Readable) addAbortListener(abortSignal, () => output.Body.destroy())
        return { output }
      }
      return (await middlewareStack.resolve(handleRequest, {})({ input, request: { hostname, headers: {} } })).output
    },
  }
}

/** Opens a store with the smallest part size that S3 allows. */
export const openS3Store = (client, options) =>
  s3Store(client, { bucket: 'b', prefix: 'p/', partSize: 5 * MiB, ...options })
