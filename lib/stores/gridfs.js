import { checkOptions, checkText, createTypeError } from '../arguments.js'
import { checkTimeout } from '../durations.js'
import { declareAllCapabilities, listWithSeeks } from './capabilities.js'
import { checkHeaderFits, checkList, checkRemove, checkWrite } from './contract.js'
import { createBucketOpener } from './gridfs/bucket.js'
import { getModifiedDate, getGridfsVersion } from './gridfs/documents.js'
import { beginDraft, removeFile, replaceFirstChunk, sweepPendingFiles, finalizeChange } from './gridfs/changes.js'
import { checkId, EXTENSION } from './id.js'
import { MemoryBudget } from './shared/budget.js'
import {
  createMissingChunkError,
  createChunkReader,
  createChunkWriter,
  completeDraft,
  DEFAULT_MAX_BYTES_IN_FLIGHT,
  findVersion,
  createPagedLister,
} from './shared/chunks.js'
import { DEFAULT_TIMEOUT } from './shared/timeout.js'
import { createUnsupportedMethods } from './shared/unsupported-methods.js'
import { verifyDownload } from './verify-download.js'

/** @import { FullStore, Store, StoreCopy, StoreWriteOptions } from './contract.js' */
/** @import { Bucket, MongooseConnection } from './gridfs/bucket.js' */
/** @import { FileDocument } from './gridfs/documents.js' */

/** @typedef {import('./shared/chunks.js').ChunkedObject & { bucket: Bucket, file: FileDocument }} GridfsObject */

/** @typedef {FullStore & Required<Pick<Store, 'keepsOldVersions' | 'listOldVersions'>>} GridfsStore */

/** The default of MongoDB's drivers. */
const CHUNK_SIZE = 255 * 1024
const CHUNKS_PER_COPY = 128

/**
 * @param {Bucket} bucket
 * @param {FileDocument} file
 * @returns {GridfsObject}
 */
function createObject(bucket, file) {
  const { length: size, chunkSize } = file
  return { bucket, file, size, chunkSize, version: getGridfsVersion(file), modified: getModifiedDate(file) }
}

/**
 * Stores each object as an ordinary GridFS file whose name is its id.
 * @param {import('mongodb').Db | MongooseConnection} db Such as `client.db()` or `mongoose.connection`.
 * @param {object} [options]
 * @param {string} [options.bucket] Default `fs`, as in the drivers.
 * @param {number | string} [options.timeout] The idle timeout: milliseconds, or text. Default `'30s'`.
 * @param {number} [options.maxBytesInFlight] For all uploads and downloads together. Default 32 MiB.
 * @returns {GridfsStore}
 */
export function gridfsStore(db, options = {}) {
  const {
    bucket: name = 'fs',
    timeout = DEFAULT_TIMEOUT,
    maxBytesInFlight = DEFAULT_MAX_BYTES_IN_FLIGHT,
  } = checkOptions(options, ['bucket', 'timeout', 'maxBytesInFlight'])
  if (typeof db?.collection !== 'function') throw createTypeError('db', 'a MongoDB Db, such as client.db()', db)
  const openBucket = createBucketOpener(db, checkText('bucket', name), checkTimeout('timeout', timeout))
  const budget = new MemoryBudget(maxBytesInFlight)
  /** @type {Parameters<typeof createPagedLister>[0]} */
  const fetchPage = async (bounds) => (await openBucket()).fetchPage(bounds)
  const listFiles = createPagedLister(fetchPage)

  /**
   * @param {string} id
   * @param {import('./contract.js').StoreReadOptions} [options]
   * @returns {Promise<GridfsObject | undefined>}
   */
  async function findObject(id, { settle } = {}) {
    const bucket = await openBucket()
    const [file, ...olderRevisions] = await bucket.listRevisions(id)
    if (!file) return
    if (settle && (file.chunkcrypt?.firstChunk || (file.chunkcrypt?.pending && olderRevisions.length > 0)))
      await finalizeChange(bucket, id, file._id)
    return createObject(bucket, file)
  }

  /** @param {typeof findObject} find */
  const createReader = (find) =>
    createChunkReader(find, ({ bucket, file }, start, end) => bucket.fetchChunks(file, start, end), budget)
  const read = createReader(findObject)

  /**
   * Yields the object's first chunks, with a new header written over their start. It yields at least one chunk, even for
   * an empty header, unless the object is empty too.
   * @param {string} id
   * @param {GridfsObject} object
   * @param {Uint8Array} header
   */
  async function* readPatchedChunks(id, { version, chunkSize }, header) {
    const length = Math.max(1, Math.ceil(header.length / chunkSize)) * chunkSize
    let offset = 0
    const download = await read(id, { version, length })
    for await (const buffer of verifyDownload(download, (range) => read(id, { ...range, version }))) {
      const chunk = Buffer.from(buffer)
      chunk.set(header.subarray(offset, (offset += chunkSize)))
      yield chunk
    }
  }

  /**
   * Copies a file. Its first chunk is the only one that can change in place, so that chunk is read here, on condition of
   * the file's version. The server copies the others.
   * @param {{ from: string, object: GridfsObject, to: string, header?: Uint8Array }} copy
   * @param {StoreWriteOptions} conditions
   */
  async function publishCopy({ from, object, to, header = new Uint8Array() }, conditions) {
    const { bucket, file, size, chunkSize, version } = object
    const { signal } = conditions
    const chunkCount = Math.ceil(size / chunkSize)
    const draft = await beginDraft(bucket, to, { ...conditions, chunkSize, fields: await bucket.getCustomFields(file) })
    async function fill() {
      let chunkIndex = 0
      for await (const chunk of readPatchedChunks(from, object, header)) await draft.append(chunkIndex++, chunk)
      for (; chunkIndex < chunkCount; chunkIndex += CHUNKS_PER_COPY) {
        signal?.throwIfAborted()
        await bucket.copyChunks(file._id, draft._id, {
          $gte: chunkIndex,
          $lt: Math.min(chunkCount, chunkIndex + CHUNKS_PER_COPY),
        })
      }
      if ((await bucket.countChunks(draft._id)) !== chunkCount)
        throw await createMissingChunkError(findObject, from, version)
      return size
    }
    return completeDraft(draft, fill, signal)
  }

  /** @type {Parameters<typeof createChunkWriter>[1]} */
  const createDraft = async (id, conditions) =>
    beginDraft(await openBucket(), id, { ...conditions, chunkSize: CHUNK_SIZE })

  /** @type {StoreCopy} */
  async function copy(from, to, options = {}) {
    const { sourceVersion, header } = options
    const conditions = checkWrite(to, options)
    const object = await findVersion(findObject, checkId(from), sourceVersion)
    if (header) checkHeaderFits(header, object.size)
    return publishCopy({ from, object, to, header }, conditions)
  }

  /** @type {GridfsStore} */
  const store = declareAllCapabilities({
    locate: async () => ({ ...(await openBucket()).location }),
    copy: Object.assign(copy, { supports: ['header'] }),
    read,
    write: createChunkWriter(CHUNK_SIZE, createDraft, budget),
    list: (options) => (options?.delimiter ? listWithSeeks(listFiles, checkList(options)) : listFiles(options)),
    // An unfinished file has no name, so every one is in scope.
    sweep: async ({ olderThan }, scope) => sweepPendingFiles(await openBucket(), olderThan, scope?.signal),

    async keepsOldVersions(scope) {
      const { done } = await (await openBucket()).listOlderRevisions(scope).next()
      return !done
    },

    async *listOldVersions() {
      const bucket = await openBucket()
      const unsupportedMethods = createUnsupportedMethods('UNSUPPORTED', 'An older revision is read-only.')
      for await (const { name, file } of bucket.listOlderRevisions()) {
        const revisionStore = { ...unsupportedMethods, read: createReader(async () => createObject(bucket, file)) }
        yield { name, versionId: String(file._id), object: { store: revisionStore, id: 'object' } }
      }
    },

    async remove(id, options) {
      const { version } = checkRemove(id, options)
      await removeFile(await openBucket(), id, version)
    },

    async replaceHeader(id, version, header) {
      const object = await findVersion(findObject, checkId(id), version)
      checkHeaderFits(header, object.size)
      // Several chunks cannot change together without a transaction, which a standalone server lacks.
      if (header.length > object.chunkSize) return publishCopy({ from: id, object, to: id, header }, { version })
      for (const chunk of await Array.fromAsync(readPatchedChunks(id, object, header))) {
        return { version: await replaceFirstChunk(object.bucket, id, version, chunk) }
      }
    },
  })
  // The driver can upload a file under any name. One that is not an id cannot be read, so a tree reports it as failed.
  store.list.everyKey = async function* (prefix) {
    for await (const { id, size } of createPagedLister(fetchPage, () => true)({ prefix }))
      yield { name: id + EXTENSION, size, object: { store, id } }
  }
  return store
}
