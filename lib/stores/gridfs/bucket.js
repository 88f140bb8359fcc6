// A GridFS bucket: how it is opened and indexed, and its queries.

import { ChunkcryptError } from '../../errors.js'
import { memoizeAsync } from '../shared/once.js'
import { createTimeout } from '../shared/timeout.js'
import { FIRST_CHUNK, REVISION, STATE, getModifiedDate, getRevision } from './documents.js'

/** @import { Collection, Db, Document, MongoServerError } from 'mongodb' */
/** @import { StoreEntry, StoreLocation } from '../contract.js' */
/** @import { WithTimeout } from '../shared/timeout.js' */
/** @import { FileDocument } from './documents.js' */

/**
 * What this store uses of a Mongoose connection.
 * @typedef {{ collection: Function, asPromise: () => Promise<unknown>, db?: unknown }} MongooseConnection
 */

const CHUNKS_PER_DELETE = 256
const NAMES_PER_SCAN = 5000

// The store relies on these options, whatever the client's own settings are. Reads are "local" because a "majority" read
// may miss a write that was just acknowledged, and a condition would then be checked against an old state.
const COLLECTION_OPTIONS = /** @type {const} */ ({
  readPreference: 'primary',
  readConcern: { level: 'local' },
  promoteBuffers: true,
  promoteLongs: true,
  promoteValues: true,
  useBigInt64: false,
  raw: false,
})

/**
 * @param {unknown} error A STORE_FAILED error, which has the driver's error as its cause.
 * @returns {MongoServerError | undefined}
 */
export const getServerError = (error) => /** @type {{ cause?: MongoServerError }} */ (error).cause

/**
 * Opens a bucket on first use. A Mongoose connection has no database until it has connected, and another one after it
 * has been closed and opened again.
 * @param {Db | MongooseConnection} connection
 * @param {string} name
 * @param {number} timeout
 * @returns {() => Promise<Bucket>}
 */
export function createBucketOpener(connection, name, timeout) {
  const withTimeout = createTimeout('MongoDB', timeout)
  /** @type {WeakMap<Db, Bucket>} */
  const bucketCache = new WeakMap()

  /** @returns {Promise<Db>} */
  async function getDatabase() {
    if (!('asPromise' in connection)) return connection
    if (!connection.db) await withTimeout(connection.asPromise())
    if (connection.db) return /** @type {Db} */ (connection.db)
    throw new ChunkcryptError('STORE_FAILED', 'The Mongoose connection is not open. Call mongoose.connect() first.')
  }

  return async () => {
    const db = await getDatabase()
    const bucket = bucketCache.get(db) ?? new Bucket(db, name, withTimeout, timeout)
    bucketCache.set(db, bucket)
    await bucket.detectCollation()
    return bucket
  }
}

/** The two collections of a GridFS bucket, and the queries that need no lock. */
export class Bucket {
  /** Query options that compare file names byte by byte. Empty unless the collection's default is another. */
  #binaryCollation = {}

  /**
   * @param {Db} db
   * @param {string} name
   * @param {WithTimeout} withTimeout
   * @param {number} timeout
   */
  constructor(db, name, withTimeout, timeout) {
    const options = {
      ...COLLECTION_OPTIONS,
      // With this, the driver also closes a stalled connection, which would otherwise stay in its pool.
      timeoutMS: timeout,
      // With `w: 0` the server does not say whether a write happened.
      ...(db.writeConcern?.w === 0 && { writeConcern: { w: 1 } }),
    }
    const { srvHost, hosts } = db.client?.options ?? {}
    /** @type {StoreLocation} */
    this.location = {
      namespace: `gridfs:${db.databaseName}/${name}`,
      path: '',
      server: srvHost ?? hosts?.map(String).sort().join(),
    }
    this.withTimeout = withTimeout
    this.files = db.collection(`${name}.files`, options)
    this.chunks = db.collection(`${name}.chunks`, options)
  }

  /**
   * Detects whether the collection has a default collation, which could make "a" and "A" one id. The `_id` index
   * reveals it, because that index always has the default collation. If the user may not list indexes, it may have one.
   */
  detectCollation = memoizeAsync(async () => {
    const indexes = await this.#listIndexes(this.files)
    if (!indexes || indexes.some(({ name, collation }) => name === '_id_' && collation)) {
      this.#binaryCollation = { collation: { locale: 'simple' } }
    }
  })

  /** The two indexes that GridFS prescribes, and one that lets a sweep find unfinished work. */
  createIndexes = memoizeAsync(async () => {
    await this.#ensureIndex(this.chunks, { files_id: 1, n: 1 }, { unique: true }).catch((error) => {
      // A sharded collection can be unique only on what starts with its shard key.
      if (getServerError(error)?.codeName !== 'CannotCreateIndex') throw error
      return this.#ensureIndex(this.chunks, { files_id: 1, n: 1 })
    })
    await this.#ensureIndex(this.files, { filename: 1, uploadDate: 1 }, this.#binaryCollation)
    await this.#ensureIndex(this.files, { [STATE]: 1 }, { partialFilterExpression: { [STATE]: { $exists: true } } })
  })

  /**
   * @param {Collection} collection
   * @returns {Promise<import('mongodb').IndexDescriptionInfo[] | undefined>} Empty if the collection does not exist yet.
   *   Undefined if the user may not list indexes.
   */
  #listIndexes(collection) {
    return this.withTimeout(collection.listIndexes().toArray()).catch((error) => {
      const codeName = getServerError(error)?.codeName
      if (codeName === 'NamespaceNotFound') return []
      if (codeName !== 'Unauthorized') throw error
    })
  }

  /**
   * Creates an index, unless one on the same fields exists under any name. An index of file names counts only if it
   * sorts them by their bytes.
   * @param {Collection} collection
   * @param {Record<string, 1>} key
   * @param {import('mongodb').IndexOptions} [options]
   */
  async #ensureIndex(collection, key, options = {}) {
    const fields = Object.keys(key).join()
    const matchingIndexes = ((await this.#listIndexes(collection)) ?? []).filter(
      (index) => Object.keys(index.key).join() === fields,
    )
    if (matchingIndexes.some(({ collation }) => !collation || !('filename' in key))) return
    const name = matchingIndexes.length > 0 ? { name: 'chunkcrypt_filename' } : {}
    await this.withTimeout(collection.createIndex(key, { ...options, ...name })).catch((error) => {
      // The index exists after all, but the user may not list indexes.
      if (!['IndexOptionsConflict', 'IndexKeySpecsConflict'].includes(getServerError(error)?.codeName ?? ''))
        throw error
    })
  }

  /**
   * @param {Document} filter
   * @param {import('mongodb').FindOptions} options
   */
  async #findFiles(filter, options) {
    const documents = await this.withTimeout(
      this.files.find(filter, { ...options, ...this.#binaryCollation }).toArray(),
    )
    return /** @type {FileDocument[]} */ (documents)
  }

  /**
   * @param {string} id
   * @returns {Promise<FileDocument[]>} All the files with this name, the current one first.
   */
  listRevisions(id) {
    const projection = { length: 1, chunkSize: 1, uploadDate: 1, chunkcrypt: 1 }
    return this.#findFiles({ filename: id }, { sort: { uploadDate: -1, [REVISION]: -1, _id: -1 }, projection })
  }

  /**
   * Yields each name that has several revisions.
   * @param {string} prefix
   */
  async *#listDuplicateNames(prefix) {
    const options = /** @type {const} */ ({
      sort: { filename: 1 },
      projection: { _id: 0, filename: 1 },
      limit: NAMES_PER_SCAN,
    })
    /** @type {Document} */
    let bound = { $gte: prefix }
    for (;;) {
      const files = await this.#findFiles({ filename: bound }, options)
      const names = files.map(({ filename }) => filename).filter((name) => name.startsWith(prefix))
      const duplicateNames = new Set(names.filter((name, index) => name === names[index - 1]))
      yield* duplicateNames
      if (names.length < NAMES_PER_SCAN) return
      // The page may end between two revisions of `lastName`.
      const lastName = names[names.length - 1]
      bound = duplicateNames.has(lastName) ? { $gt: lastName } : { $gte: lastName }
    }
  }

  /**
   * Yields the older revisions that a driver's uploads leave. Those that a pending change will delete are omitted.
   * @param {import('../contract.js').VersionScope} [scope]
   * @returns {AsyncGenerator<{ name: string, file: FileDocument }>}
   */
  async *listOlderRevisions({ id, prefix = '' } = {}) {
    for await (const name of id === undefined ? this.#listDuplicateNames(prefix) : [id]) {
      const [current, ...olderRevisions] = await this.listRevisions(name)
      if (!current?.chunkcrypt?.pending) yield* olderRevisions.map((file) => ({ name, file }))
    }
  }

  /**
   * Fetches one page of a listing. It queries the names first and then their files, so that a page never ends in the
   * middle of one name's revisions.
   * @param {{ from: string, after: string, count: number }} bounds
   * @returns {Promise<{ names: string[], entries: StoreEntry[] }>}
   */
  async fetchPage({ from, after, count }) {
    const nameDocuments = await this.#findFiles(
      { filename: { $gte: from, $gt: after } },
      { sort: { filename: 1 }, projection: { _id: 0, filename: 1 }, limit: count },
    )
    const names = nameDocuments.map(({ filename }) => filename)
    const files = await this.#findFiles(
      { filename: { $in: names } },
      {
        sort: { filename: 1, uploadDate: -1, [REVISION]: -1, _id: -1 },
        projection: { filename: 1, length: 1, uploadDate: 1, 'chunkcrypt.modified': 1 },
      },
    )
    const current = files.filter((file, i) => file.filename !== files[i - 1]?.filename)
    return {
      names,
      entries: current.map((file) => ({ id: file.filename, size: file.length, modified: getModifiedDate(file) })),
    }
  }

  /**
   * @param {FileDocument} file
   * @returns {Promise<Document>} The fields that an application added, such as `metadata`, with their BSON types.
   */
  async getCustomFields({ _id }) {
    const projection = { _id: 0, filename: 0, length: 0, chunkSize: 0, uploadDate: 0, md5: 0, chunkcrypt: 0 }
    const rawTypeOptions = { promoteBuffers: false, promoteLongs: false, promoteValues: false, bsonRegExp: true }
    return (await this.withTimeout(this.files.findOne({ _id }, { projection, ...rawTypeOptions }))) ?? {}
  }

  /**
   * @param {FileDocument} file
   * @param {number} start
   * @param {number} end
   * @returns {Promise<Map<number, Buffer>>} Omits the first chunk if its header was replaced after `file` was read.
   */
  async fetchChunks(file, start, end) {
    const { _id, chunkSize } = file
    const range = { $gte: Math.floor(start / chunkSize), $lt: Math.ceil(end / chunkSize) }
    const options = { batchSize: range.$lt - range.$gte + 1 }
    const documents = await this.withTimeout(this.chunks.find({ files_id: _id, n: range }, options).toArray())
    const chunks = new Map()
    for (const { n, data, chunkcrypt: revision = 0 } of documents) {
      if (revision > getRevision(file)) continue
      const chunkData = (n === 0 && file.chunkcrypt?.firstChunk) || data
      chunks.set(n, chunkData.subarray(Math.max(0, start - n * chunkSize), end - n * chunkSize))
    }
    return chunks
  }

  /**
   * Moves a new first chunk from the file document to the chunks collection. Idempotent, and safe without the lock.
   * @param {FileDocument} file
   */
  async storeFirstChunk(file) {
    const { _id, chunkcrypt: { firstChunk: data, revision } = {} } = file
    if (!data) return
    const staleChunkFilter = { files_id: _id, n: 0, chunkcrypt: { $not: { $gte: revision } } }
    await this.withTimeout(this.chunks.updateOne(staleChunkFilter, { $set: { data, chunkcrypt: revision } }))
    await this.withTimeout(this.files.updateOne({ _id, [REVISION]: revision }, { $unset: { [FIRST_CHUNK]: 1 } }))
  }

  /**
   * Copies chunks server-side.
   * @param {FileDocument['_id']} from
   * @param {FileDocument['_id']} to
   * @param {{ $gte: number, $lt: number }} chunkRange
   */
  async copyChunks(from, to, chunkRange) {
    const pipeline = [
      { $match: { files_id: from, n: chunkRange } },
      { $project: { _id: 0, files_id: { $literal: to }, n: 1, data: 1 } },
      { $merge: this.chunks.collectionName },
    ]
    await this.withTimeout(this.chunks.aggregate(pipeline).toArray())
  }

  /** @param {FileDocument['_id']} _id */
  countChunks(_id) {
    return this.withTimeout(this.chunks.countDocuments({ files_id: _id }))
  }

  /**
   * Deletes a file that can no longer be published, in batches. Its document is deleted last, so that a sweep
   * can find the file if this is interrupted.
   * @param {FileDocument['_id']} _id
   */
  async deleteFile(_id) {
    const options = /** @type {const} */ ({ sort: { n: -1 }, projection: { _id: 0, n: 1 } })
    const lastChunk = await this.withTimeout(this.chunks.findOne({ files_id: _id }, options))
    for (let highestIndex = lastChunk?.n ?? -1; highestIndex >= 0; highestIndex -= CHUNKS_PER_DELETE) {
      await this.withTimeout(this.chunks.deleteMany({ files_id: _id, n: { $gt: highestIndex - CHUNKS_PER_DELETE } }))
    }
    await this.withTimeout(this.files.deleteOne({ _id }))
  }
}
