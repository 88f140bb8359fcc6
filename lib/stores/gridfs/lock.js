// A change to a name reads its files, checks a condition and updates one document. A lock makes those steps atomic. It
// is a document whose `_id` is derived from the name, so it needs no transaction and no unique index, neither of which
// every deployment has.
//
// A holder may die, so a waiter breaks a lock whose lease has expired. That is safe even if the holder was only slow. The
// lock records the document to update and the fencing token in its `fence` field, and the update is conditional on that
// token. A waiter increments the token first, so the update either has been applied or never will be.

import { setTimeout as sleep } from 'node:timers/promises'
import { randomBytes } from '#primitives'
import { ignoreError } from '../errors.js'
import { getServerError } from './bucket.js'

/** @import { Document } from 'mongodb' */
/** @import { Bucket } from './bucket.js' */
/** @import { FileDocument } from './documents.js' */

/**
 * @typedef {object} Lock
 * @property {any} _id
 * @property {{ token: string, file: FileDocument['_id'], fence: number | null, lease: number }} lock `lease` is how many
 *   milliseconds a waiter must wait before breaking it.
 */

const FENCE = 'chunkcrypt.fence'
const INITIAL_LEASE_MS = 2000
const DUPLICATE_KEY = 11000

/** @type {(bucket: Bucket, held: Lock) => Promise<unknown>} */
const releaseLock = ({ files, withTimeout }, { _id, lock }) =>
  withTimeout(files.deleteOne({ _id, 'lock.token': lock.token }))

/**
 * @param {Bucket} bucket
 * @param {Lock} heldLock
 */
export async function breakLock(bucket, heldLock) {
  const { file, fence } = heldLock.lock
  await bucket.withTimeout(bucket.files.updateOne({ _id: file, [FENCE]: fence }, { $inc: { [FENCE]: 1 } }))
  await releaseLock(bucket, heldLock)
}

/**
 * @param {Bucket} bucket
 * @param {Lock} requestedLock
 * @param {AbortSignal} [signal]
 */
async function acquireLock(bucket, requestedLock, signal) {
  const { files, withTimeout } = bucket
  let currentHolder = { token: '', since: 0 }
  for (let attempt = 1; ; attempt++) {
    signal?.throwIfAborted()
    const seen = new Date()
    try {
      // To other programs it looks like an empty file with no name, and a sweep finds it by its state.
      const fileFields = { length: 0, chunkSize: 1, uploadDate: seen, chunkcrypt: { pending: { state: 'lock', seen } } }
      return await withTimeout(files.insertOne({ ...requestedLock, ...fileFields }))
    } catch (error) {
      if (getServerError(error)?.code !== DUPLICATE_KEY || !getServerError(error)?.keyPattern?._id) throw error
    }
    const heldLock = /** @type {Lock | null} */ (await withTimeout(files.findOne({ _id: requestedLock._id })))
    if (!heldLock) continue
    if (heldLock.lock.token !== currentHolder.token)
      currentHolder = { token: heldLock.lock.token, since: performance.now() }
    if (performance.now() - currentHolder.since > heldLock.lock.lease) await breakLock(bucket, heldLock)
    else await sleep(Math.random() * Math.min(2 ** attempt, 100))
  }
}

/**
 * Updates one file document while nothing else changes the files of a name.
 * @param {Bucket} bucket
 * @param {string} id The name.
 * @param {object} change
 * @param {(attempt: number) => Promise<Pick<FileDocument, '_id' | 'chunkcrypt'> | undefined>} change.selectFile Reads the
 *   document to update. Resolves to undefined if there is no work to do.
 * @param {(revisions: FileDocument[], _id: FileDocument['_id']) => Promise<{ filter: Document, update: Document }
 *   | undefined>} change.planUpdate Runs with the lock held. Throws if a condition fails. If it resolves to undefined,
 *   the change restarts with `selectFile`.
 * @param {AbortSignal} [change.signal]
 */
export async function changeUnderLock(bucket, id, { selectFile, planUpdate, signal }) {
  for (let attempt = 0, lease = INITIAL_LEASE_MS; ; attempt++) {
    const file = await selectFile(attempt)
    if (!file) return
    const fence = file.chunkcrypt?.fence ?? null
    const heldLock = {
      _id: `chunkcrypt.lock/${id}`,
      lock: { token: randomBytes(12).toHex(), file: file._id, fence, lease },
    }
    await acquireLock(bucket, heldLock, signal)
    let release = releaseLock
    try {
      const planned = await planUpdate(await bucket.listRevisions(id), file._id)
      if (!planned) continue
      // An update without a response may still reach the server later. In that case the lock must be broken, which
      // increments the fence, and not merely released.
      release = breakLock
      const filter = { ...planned.filter, _id: file._id, [FENCE]: fence }
      const { matchedCount } = await bucket.withTimeout(bucket.files.updateOne(filter, planned.update))
      release = releaseLock
      if (matchedCount === 1) return
      // Another writer broke this lock. Without a longer lease, writers on a slow network could livelock.
      lease *= 2
    } finally {
      // If the lock cannot be released, the next writer or a sweep will break it.
      await release(bucket, heldLock).catch(ignoreError)
    }
  }
}
