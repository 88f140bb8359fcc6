// Several puts that are published together, such as the files of one form.
//
// A store publishes one object at a time, and a replacement cannot be undone. So `commit` checks every key and condition,
// creates the files whose ids are unused, and publishes the replacements last. Until the first replacement, `abort`
// removes the created files, if the store can remove conditionally. After it, `abort` removes nothing.

import { ignoreError } from '../stores/errors.js'
import { traceOperation } from './activity.js'
import { BatchFile } from './batch-file.js'
import { BatchObjects } from './batch-objects.js'
import { withPutJob } from './put.js'
import { getVaultState } from './state.js'

/** @import { DataSource } from '../container/pump.js' */
/** @import { Store } from '../stores/contract.js' */
/** @import { WriteMode } from './batch-file.js' */
/** @import { PutOptions } from './put.js' */
/** @import { StoredFile, Vault } from './vault.js' */

/** @param {BatchFile[]} files */
const getIds = (files) => files.map(({ description }) => description.id)

/** The files may belong to several vaults. End a batch with `commit`, or with `abort`, also if `commit` rejects. */
export class PutBatch {
  /** @type {Promise<BatchFile>[]} In the order of the calls of `put`. */
  #writes = []
  /** @type {BatchFile[]} Includes the files whose write has failed. */
  #files = []
  /** @type {Map<Store, BatchObjects>} */
  #stagedObjects = new Map()
  /** @type {PromiseWithResolvers<void>} */
  #outcome = Promise.withResolvers()

  constructor() {
    this.#outcome.promise.catch(ignoreError)
  }

  /**
   * Writes one file. If it rejects, so does `commit`.
   * @param {Vault} vault
   * @param {{ id: string, source: DataSource, options: PutOptions }} put
   * @param {WriteMode} mode
   * @returns {Promise<StoredFile>} The file as it will be published.
   */
  put(vault, put, mode) {
    const state = getVaultState(vault)
    const stagedObjects = this.#stagedObjects.getOrInsertComputed(state.store, (store) => new BatchObjects(store))
    /** @type {PromiseWithResolvers<BatchFile>} */
    const written = Promise.withResolvers()
    this.#writes.push(written.promise)
    // A file may still be rolled back, so its `put` event has the outcome of the whole batch.
    traceOperation(state, { operation: 'put', id: put.id }, async () => {
      const writing = withPutJob(state, put, async (call, job) => {
        const file = new BatchFile(call, job, mode)
        this.#files.push(file)
        await file.write(stagedObjects, this.#outcome.promise)
        return file
      })
      written.resolve(writing)
      const { description } = await writing
      await this.#outcome.promise
      return description
    }).catch(ignoreError)
    return written.promise.then(({ description }) => description)
  }

  /**
   * Publishes every file.
   * @param {(replacedIds: string[], oversizedIds: string[]) => void} [checkUnconditionalIds] Called before any deferred
   *   file is published. It may throw. `oversizedIds` are unused, but their files are too large for a conditional write.
   */
  async commit(checkUnconditionalIds) {
    const files = (await Promise.all(this.#writes)).filter(({ isPublished }) => !isPublished)
    for (const file of files) await file.check({ isOnlyFile: files.length === 1 })
    const replacements = files.filter(({ isNew }) => !isNew)
    checkUnconditionalIds?.(getIds(replacements), getIds(files.filter(({ exceedsSizeLimit }) => exceedsSizeLimit)))
    // The conditional writes come first, so that a batch that loses a race has not overwritten a file of the winner.
    const creations = files
      .filter(({ isNew }) => isNew)
      .sort((a, b) => Number(a.isUnconditionalCreation) - Number(b.isUnconditionalCreation))
    for (const file of [...creations, ...replacements]) await file.publish()
    // Of two batches that have overwritten each other's files, at least one fails here.
    if (files.length > 1 && creations.some(({ isUnconditionalCreation }) => isUnconditionalCreation))
      for (const file of files) await file.checkNotReplaced()
    await this.#release()
    this.#outcome.resolve()
  }

  /**
   * Waits for the pending writes, and removes the created files, unless a replacement has been published. It never rejects.
   * @param {unknown} reason
   * @returns {Promise<string[]>} The ids that hold, or may hold, the batch's content.
   */
  async abort(reason) {
    this.#outcome.reject(reason)
    await Promise.allSettled(this.#writes)
    /** @type {BatchFile[]} */
    const publishedFiles = []
    for (const file of this.#files) if (!file.isNew && (await file.mayRemain())) publishedFiles.push(file)
    const hasReplaced = publishedFiles.length > 0
    for (const file of this.#files.filter(({ isNew }) => isNew))
      if (hasReplaced ? await file.mayRemain() : !(await file.rollBack())) publishedFiles.push(file)
    await this.#release()
    return getIds(this.#files.filter((file) => publishedFiles.includes(file)))
  }

  async #release() {
    for (const file of this.#files) await file.release()
    for (const objects of this.#stagedObjects.values()) await objects.removeAll()
  }
}
