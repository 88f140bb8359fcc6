// Stores the files of a form as one PutBatch.
//
// A file with a random id replaces nothing, so it is published immediately, and removed if the form fails. A file whose
// id the app chose is published only when the whole form has been read. The first such file keeps its write open until
// then, so a form with one file costs no copy. The others are staged, since open writes could exhaust the store's
// connections.

import { ChunkcryptError, getErrorMessage, hasCode, quote } from '../errors.js'
import { supportsOption } from '../stores/capabilities.js'
import { PutBatch } from '../vault/put-batch.js'
import { getVaultState } from '../vault/state.js'
import { HookError } from './access.js'
import { HttpError } from './http-error.js'

/** @import { Store } from '../stores/contract.js' */
/** @import { StoredFile } from '../vault/vault.js' */
/** @import { Failure, FormHandle, PendingWrite } from './receive.js' */

/** @typedef {(form: FormHandle) => Promise<StoredFile>} ReceivePart */

/** @param {string[]} ids */
const formatIds = (ids) => ids.map((id) => quote(id)).join(', ')

/** @param {string[]} ids */
const createReplacementsError = (ids) =>
  new HttpError(
    'EXISTS',
    `The form would replace ${ids.length} files, which cannot be done atomically, so nothing was stored: ` +
      `${formatIds(ids)}. Send one request for each file, or set "overwrite: true" on the upload handler.`,
  )

/** @param {string[]} ids */
const createUnconditionalFilesError = (ids) =>
  new HttpError(
    'UNSUPPORTED',
    `The store cannot check a condition for large files, and a concurrent form could interleave with ${formatIds(ids)}, ` +
      'so nothing was stored. Send one request for each file, or set "overwrite: true" on the upload handler.',
    { status: 400 },
  )

/**
 * @param {string[]} publishedIds
 * @param {unknown} error Why the form failed.
 */
function createPartialFormError(publishedIds, error) {
  const cause = error instanceof HookError ? error.cause : error
  const code = hasCode(error, 'KEY_SERVICE_FAILED') ? 'KEY_SERVICE_FAILED' : 'STORE_FAILED'
  const message =
    `The form failed, but these ids hold its content, or may: ${formatIds(publishedIds)}. Send its files again. ` +
    `Cause: ${getErrorMessage(cause)}`
  return Object.assign(new ChunkcryptError(code, message, { cause }), { publishedIds })
}

/** The files of one form. With multer, they may belong to several vaults. */
export class Form {
  #batch = new PutBatch()
  /** @type {'open' | 'committing' | 'accepted' | 'failed'} */
  #state = 'open'
  /** @type {PromiseWithResolvers<Failure | undefined>} Resolves when the form is stored or rolled back. */
  #outcome = Promise.withResolvers()
  /** @type {Map<Store, Set<string>>} */
  #chosenIds = new Map()
  /** @type {PendingWrite[]} The writes whose id the app chose. */
  #deferredWrites = []
  /** @type {Promise<unknown>[]} For each written file, settles when its outcome has been reported. */
  #completions = []
  #classifyError

  /**
   * If set, no file can be deferred, so one that would replace another fails with this error.
   * @type {(() => Error) | undefined}
   */
  createUndeferrableError

  /**
   * @param {(error: unknown) => Failure} classifyError Reports a server error to `onError`. It is called at most once.
   * @param {() => void} [onFailure]
   */
  constructor(classifyError, onFailure) {
    this.#classifyError = classifyError
    this.#outcome.promise.then((failure) => failure && onFailure?.())
  }

  get isOpen() {
    return this.#state === 'open'
  }

  /**
   * Runs one file's upload. If it fails, so does the form.
   * @param {ReceivePart} receive Applies the app's rules, writes the file, and reports the result to `onAccess`.
   * @returns {Promise<StoredFile>} Resolves when the file is fully written, which is before the form is committed.
   */
  async add(receive) {
    /** @type {PromiseWithResolvers<StoredFile>} */
    const written = Promise.withResolvers()
    /** @type {FormHandle['write']} */
    const write = async (pending) => {
      const file = this.isOpen ? await this.#write(pending) : undefined
      if (file) {
        written.resolve(file)
        this.#completions.push(completion)
      }
      const failure = await this.#outcome.promise
      if (failure || !file) throw failure?.cause
      return file
    }
    const completion = receive({ write, abort: (error) => this.abort(error) })
    completion.catch(written.reject)
    return written.promise
  }

  /** @param {PendingWrite} pending */
  async #write(pending) {
    const { vault, id, isRandom, body: source, options, isOnlyId } = pending
    if (isRandom) return this.#batch.put(vault, { id, source, options }, 'random')
    this.#reserveId(pending)
    if (this.createUndeferrableError) return this.#writeImmediately(pending, this.createUndeferrableError)
    const openMode = isOnlyId ? 'open-replacement' : 'open'
    const isFirst = this.#deferredWrites.push(pending) === 1
    return this.#batch.put(vault, { id, source, options }, isFirst ? openMode : 'staged')
  }

  /**
   * @param {PendingWrite} pending
   * @param {() => Error} createError
   */
  async #writeImmediately({ vault, id, body: source, options }, createError) {
    const mayReplace = options.overwrite !== false
    const canCheckUnused = supportsOption(getVaultState(vault).store, 'write', 'overwrite')
    if (mayReplace && (options.ifMatch !== undefined || !canCheckUnused)) throw createError()
    return this.#batch
      .put(vault, { id, source, options: { ...options, overwrite: false } }, 'immediate')
      .catch((error) => Promise.reject(mayReplace && hasCode(error, 'EXISTS') ? createError() : error))
  }

  /** @param {PendingWrite} pending */
  #reserveId({ vault, id }) {
    const ids = this.#chosenIds.getOrInsert(getVaultState(vault).store, new Set())
    if (ids.has(id))
      throw new HttpError('EXISTS', 'Two files of the form have the same id. Assign each file a unique id.', {
        status: 400,
      })
    ids.add(id)
  }

  /** Publishes the deferred files. Call it when every `add` has settled. Rejects with the error for the client. */
  async commit() {
    const writes = this.#deferredWrites
    /** @type {(replacedIds: string[], oversizedIds: string[]) => void} */
    function checkUnconditionalIds(replacedIds, oversizedIds) {
      if (writes.every(({ allowsReplacements }) => allowsReplacements)) return
      if (replacedIds.length > 1) throw createReplacementsError(replacedIds)
      const ids = [...replacedIds, ...oversizedIds]
      if (ids.length > 1) throw createUnconditionalFilesError(ids)
    }
    if (this.isOpen) {
      this.#state = 'committing'
      try {
        await this.#batch.commit(checkUnconditionalIds)
        this.#state = 'accepted'
        this.#outcome.resolve(undefined)
      } catch (error) {
        this.#fail(writes[0]?.toHttpError(error) ?? error)
      }
    }
    const failure = await this.waitForOutcome()
    if (failure) throw failure.publicError
  }

  /**
   * Fails a form that is still being received. Only its first error counts.
   * @param {unknown} error
   * @returns {Promise<Failure | undefined>} Resolves after the rollback. Undefined if the form was stored.
   */
  abort(error) {
    if (this.isOpen) this.#fail(error)
    return this.#outcome.promise
  }

  /** Resolves when the form is stored or rolled back, and each written file has been reported to `onAccess`. */
  async waitForOutcome() {
    const failure = await this.#outcome.promise
    await Promise.allSettled(this.#completions)
    return failure
  }

  /** @param {unknown} error */
  #fail(error) {
    this.#state = 'failed'
    const rollback = this.#batch.abort(error)
    this.#outcome.resolve(
      rollback.then((ids) => this.#classifyError(ids.length > 0 ? createPartialFormError(ids, error) : error)),
    )
  }
}
