// How the GridFS store changes an object without a transaction, which a standalone server does not offer.
//
// An upload inserts a file document that has no `filename`, and then its chunks. Readers find files by name, so they do
// not see it until one update sets `filename`. A removal unsets `filename` in one update, and deletes the chunks
// afterwards. A new header is stored in the file document first, and moved to the first chunk afterwards.
//
// Invariants:
// - Each change takes effect in one update of one file document, made under the name's lock (see lock.js).
// - Any work remaining after that update is recorded in the document, so a sweep can finish it if the writer dies.

import { checkConditions } from '../contract.js'
import { createChunksLostError, ignoreError, createUploadSweptError } from '../errors.js'
import { sweepDeadUploads } from '../shared/sweep.js'
import { FIRST_CHUNK, PENDING, REVISION, STATE, getGridfsVersion } from './documents.js'
import { breakLock, changeUnderLock } from './lock.js'

/** @import { Document } from 'mongodb' */
/** @import { StoreWriteOptions } from '../contract.js' */
/** @import { Bucket } from './bucket.js' */
/** @import { FileDocument } from './documents.js' */
/** @import { Lock } from './lock.js' */

/**
 * Returns the update that hides a file from readers. A bucket may have a unique index on the name, upload date and
 * revision of the files that have a revision, in which two nameless files would otherwise collide.
 */
const createUnpublishUpdate = () => ({
  $unset: { filename: 1, [REVISION]: 1 },
  $set: { [PENDING]: { state: 'dead', seen: new Date() } },
})

/**
 * Returns the current revision, or throws if it does not meet `conditions`.
 * @param {string} id
 * @param {FileDocument[]} revisions
 * @param {StoreWriteOptions} conditions
 * @returns {FileDocument | undefined}
 */
function checkCurrentRevision(id, [current], conditions) {
  checkConditions(id, current && getGridfsVersion(current), conditions)
  return current
}

/**
 * The revisions of a name sort by upload date, and then by revision number. A conditional write sorts directly after the
 * version that it replaces. MongoDB's drivers take no lock, and this order keeps the write from hiding a concurrent
 * upload by a driver.
 * @param {FileDocument} file
 */
const getNextRevisionKey = ({ uploadDate, chunkcrypt }) => ({ uploadDate, revision: (chunkcrypt?.revision ?? 0) + 1 })

/**
 * An unconditional upload sorts after `current`, even if that file was dated by a clock that is ahead of the local one.
 * @param {FileDocument} [current]
 */
const getNewUploadKey = (current) => ({
  uploadDate: new Date(Math.max(Date.now(), Number(current?.uploadDate ?? 0) + 1)),
  revision: 0,
})

/**
 * @param {Bucket} bucket
 * @param {string} id
 * @param {StoreWriteOptions & { chunkSize: number, fields?: Document }} options `fields` go into the file's document.
 *   Without them, a write with `version` keeps that file's.
 * @returns {Promise<import('../shared/chunks.js').Draft & { _id: FileDocument['_id'] }>}
 */
export async function beginDraft(bucket, id, { chunkSize, fields, ...conditions }) {
  const { files, chunks, withTimeout } = bucket
  const { overwrite, version, signal } = conditions
  await bucket.createIndexes()
  if (overwrite === false || version !== undefined) checkCurrentRevision(id, await bucket.listRevisions(id), conditions)
  const pending = { state: 'writing', seen: new Date() }
  const document = { length: 0, chunkSize, uploadDate: pending.seen, chunkcrypt: { pending } }
  const { insertedId: _id } = await withTimeout(files.insertOne(document, { forceServerObjectId: false }))
  const filter = { _id, [STATE]: 'writing' }

  /**
   * A failover can roll back inserts that were acknowledged. A small file skips the round trip.
   * @param {number} length
   */
  async function checkChunkCount(length) {
    const chunkCount = Math.ceil(length / chunkSize)
    if (chunkCount > 1 && (await withTimeout(chunks.countDocuments({ files_id: _id }))) < chunkCount) {
      throw (await withTimeout(files.findOne(filter))) ? createChunksLostError(id) : createUploadSweptError(id)
    }
  }

  /** @param {number} length */
  async function publish(length) {
    // The count overlaps the round trips that acquire the lock.
    const chunkCheck = checkChunkCount(length)
    chunkCheck.catch(ignoreError)
    let publishedVersion = ''
    await changeUnderLock(bucket, id, {
      signal,
      selectFile: async (attempt) =>
        attempt === 0
          ? { _id }
          : ((await withTimeout(files.findOne(filter))) ?? Promise.reject(createUploadSweptError(id))),
      async planUpdate(revisions) {
        await chunkCheck
        const current = checkCurrentRevision(id, revisions, conditions)
        const replacedFile = version === undefined ? undefined : current
        const { uploadDate, revision } = replacedFile ? getNextRevisionKey(replacedFile) : getNewUploadKey(current)
        publishedVersion = getGridfsVersion({ _id, uploadDate, chunkcrypt: { revision } })
        const $set = {
          ...(fields ?? (replacedFile && (await bucket.getCustomFields(replacedFile)))),
          ...(replacedFile && { 'chunkcrypt.modified': new Date() }),
          ...{ filename: id, length, uploadDate, [REVISION]: revision, [STATE]: 'published' },
        }
        return { filter, update: { $set } }
      },
    })
    // The write has succeeded by now. If the clean-up fails, a sweep will finish it.
    await finalizeChange(bucket, id, _id).catch(ignoreError)
    return publishedVersion
  }

  return {
    _id,
    append(firstIndex, block) {
      const documents = Array.from({ length: Math.ceil(block.length / chunkSize) }, (_, i) => ({
        files_id: _id,
        n: firstIndex + i,
        data: block.subarray(i * chunkSize, (i + 1) * chunkSize),
      }))
      return withTimeout(chunks.insertMany(documents))
    },
    heartbeat: () =>
      withTimeout(files.updateOne({ _id, [STATE]: { $exists: true } }, { $set: { [`${PENDING}.seen`]: new Date() } })),
    publish,
    discard: () => discardFile(bucket, _id),
  }
}

/**
 * Changes a file in place, preserving its `_id` and other fields. `chunk` is written to the file document together with
 * the new version, and only then to the chunks collection.
 * @param {Bucket} bucket
 * @param {string} id
 * @param {string} version
 * @param {Buffer} chunk
 * @returns {Promise<string>} The new version.
 */
export async function replaceFirstChunk(bucket, id, version, chunk) {
  const file = /** @type {FileDocument} */ (checkCurrentRevision(id, await bucket.listRevisions(id), { version }))
  const { revision } = getNextRevisionKey(file)
  await changeUnderLock(bucket, id, {
    selectFile: async (attempt) =>
      attempt === 0 ? file : checkCurrentRevision(id, await bucket.listRevisions(id), { version }),
    async planUpdate(revisions) {
      checkCurrentRevision(id, revisions, { version })
      const now = new Date()
      const pending = { state: 'published', seen: now }
      const $set = { [FIRST_CHUNK]: chunk, [REVISION]: revision, 'chunkcrypt.modified': now, [PENDING]: pending }
      return { filter: { filename: id }, update: { $set, $unset: { md5: 1 } } }
    },
  })
  // A failure here is reported, because the old header is still stored and an old key would open it.
  await finalizeChange(bucket, id, file._id)
  return getGridfsVersion({ ...file, chunkcrypt: { revision } })
}

/**
 * @param {Bucket} bucket
 * @param {string} id
 * @param {string} [version]
 */
export async function removeFile(bucket, id, version) {
  /** @type {Set<FileDocument['_id']>} */
  const unpublishedIds = new Set()
  await changeUnderLock(bucket, id, {
    selectFile: async () => checkCurrentRevision(id, await bucket.listRevisions(id), { version }),
    async planUpdate(revisions, selectedId) {
      const current = checkCurrentRevision(id, revisions, { version })
      if (!current || String(current._id) !== String(selectedId)) return undefined
      // The older revisions are hidden first. Otherwise one of them would become the current file.
      await unpublishFiles(bucket, revisions.slice(1))
      for (const { _id } of revisions) unpublishedIds.add(_id)
      return { filter: { filename: id }, update: createUnpublishUpdate() }
    },
  })
  for (const _id of unpublishedIds) await discardFile(bucket, _id)
}

/**
 * @param {Bucket} bucket
 * @param {FileDocument[]} olderRevisions Revisions that a newer one hides already.
 */
async function unpublishFiles({ files, withTimeout }, olderRevisions) {
  for (const { _id } of olderRevisions) await withTimeout(files.updateOne({ _id }, createUnpublishUpdate()))
}

/**
 * Deletes a file unless it is published.
 * @param {Bucket} bucket
 * @param {FileDocument['_id']} _id
 */
async function discardFile(bucket, _id) {
  const { files, withTimeout } = bucket
  await withTimeout(files.updateOne({ _id, [STATE]: 'writing' }, { $set: { [STATE]: 'dead' } }))
  if (!(await withTimeout(files.findOne({ _id, filename: { $exists: true } })))) await bucket.deleteFile(_id)
}

/**
 * Cleans up after a change: stores a pending first chunk, and deletes all but the current revision of `id`.
 * @param {Bucket} bucket
 * @param {string} id
 * @param {FileDocument['_id']} _id The file that was changed.
 */
export async function finalizeChange(bucket, id, _id) {
  const [current, ...olderRevisions] = await bucket.listRevisions(id)
  if (current) await bucket.storeFirstChunk(current)
  await unpublishFiles(bucket, olderRevisions)
  const finishedFilter = { _id, [STATE]: 'published', [FIRST_CHUNK]: { $exists: false } }
  await bucket.withTimeout(bucket.files.updateOne(finishedFilter, { $unset: { [PENDING]: 1 } }))
  // A failed deletion is left for a sweep.
  for (const file of olderRevisions) await bucket.deleteFile(file._id).catch(ignoreError)
}

/**
 * @param {Bucket} bucket
 * @param {number} olderThan
 * @param {AbortSignal} [signal]
 * @returns {Promise<{ removed: number }>}
 */
export function sweepPendingFiles(bucket, olderThan, signal) {
  async function listPending() {
    const cursor = bucket.files.find({ [STATE]: { $exists: true } }, { projection: { [FIRST_CHUNK]: 0 } })
    const files = /** @type {(FileDocument & Lock)[]} */ (await bucket.withTimeout(cursor.toArray()))
    return files.map((file) => ({ key: String(file._id), seen: Number(file.chunkcrypt?.pending?.seen), file }))
  }
  /** @param {{ file: FileDocument & Lock }} orphan */
  function finishPending({ file }) {
    if (file.chunkcrypt?.pending?.state === 'lock') return breakLock(bucket, file)
    return file.filename === undefined ? discardFile(bucket, file._id) : finalizeChange(bucket, file.filename, file._id)
  }
  return sweepDeadUploads(olderThan, listPending, finishPending, signal)
}
