// The documents of a bucket's `files` collection, with the fields that this store adds.

/**
 * A GridFS file document. Only a published one has a `filename`, so publishing is one atomic update.
 * @typedef {object} FileDocument
 * @property {import('mongodb').ObjectId} _id
 * @property {string} filename
 * @property {number} length
 * @property {number} chunkSize
 * @property {Date} uploadDate
 * @property {ChunkcryptFields} [chunkcrypt] Missing if a driver uploaded it.
 */

/**
 * @typedef {object} ChunkcryptFields
 * @property {number} [revision] Orders the files of one name and upload date. Each new header increments it.
 * @property {Date} [modified]
 * @property {Buffer} [firstChunk] The file's first chunk with a new header. It is kept here until it has been written to
 *   the chunks collection.
 * @property {number} [fence] See lock.js.
 * @property {Pending} [pending]
 */

/**
 * Work that a sweep finishes if its writer dies.
 * @typedef {object} Pending
 * @property {'writing' | 'published' | 'dead' | 'lock'} state After `published`, older revisions may still be there.
 * @property {Date} seen The writer's last heartbeat.
 */

export const REVISION = 'chunkcrypt.revision'
export const FIRST_CHUNK = 'chunkcrypt.firstChunk'
export const PENDING = 'chunkcrypt.pending'
export const STATE = `${PENDING}.state`

/** @param {FileDocument} file */
export const getRevision = (file) => file.chunkcrypt?.revision ?? 0

/** @param {Pick<FileDocument, '_id' | 'uploadDate' | 'chunkcrypt'>} file */
export const getGridfsVersion = ({ _id, uploadDate, chunkcrypt }) =>
  `${_id}-${uploadDate.getTime()}-${chunkcrypt?.revision ?? 0}`

/** @param {FileDocument} file */
export const getModifiedDate = (file) => file.chunkcrypt?.modified ?? file.uploadDate
