// Drives a Form from multer's callbacks.

import { AsyncResource } from 'node:async_hooks'
import { finished } from 'node:stream/promises'
import { createTruncatedBodyError } from '../../http/body.js'
import { findTrailerError } from '../../http/digest.js'
import { Form } from '../../http/form.js'
import { HttpError } from '../../http/http-error.js'
import { interceptFormEnd } from './form-end.js'

/** @import { ReceivePart } from '../../http/form.js' */
/** @import { Failure } from '../../http/receive.js' */
/** @import { StoredFile } from '../../vault/vault.js' */
/** @import { Request } from './types.js' */

const createUnguardedError = () =>
  new HttpError(
    'UNSUPPORTED',
    "multerStorage() cannot detect the end of this form, because the request is not piped to multer's parser. It could " +
      'not defer the replacement of a file, so nothing was stored. Omit "streamHandler", or assign uploads random ids.',
  )

export class MulterForm {
  #req
  #form
  /** @type {Promise<unknown>[]} For each file, resolves when multer's callback has been called. */
  #callbacks = []

  /**
   * @param {Request} req
   * @param {(error: unknown) => Failure} classifyError
   */
  constructor(req, classifyError) {
    this.#req = req
    this.#form = new Form(classifyError, () => this.#setEtagHeader(undefined))
    // The form ends in the async context of the socket, and a commit calls the key function.
    const commit = AsyncResource.bind((/** @type {Error | undefined} */ error) =>
      this.#commit(error ?? findTrailerError(Object.keys(req.trailers ?? {}))),
    )
    const abort = (/** @type {unknown} */ error) => this.#form.abort(error ?? this.#createRejectionError())
    if (interceptFormEnd(req, { commit, abort })) return
    this.#form.createUndeferrableError = createUnguardedError
    // multer removes a failed form's files before the response is sent. Nothing is deferred, so this only reports them.
    Promise.allSettled([finished(req), req.res && finished(req.res)])
      .then(() => (req.aborted ? this.rollBack() : this.#commit()))
      .catch(() => {})
  }

  /**
   * Runs one file's upload. `done` is called when the file is fully written, since multer would not end the form otherwise.
   * @param {ReceivePart} receive
   * @param {(error?: any, file?: StoredFile) => void} done multer's callback.
   */
  add(receive, done) {
    const onWritten = (/** @type {StoredFile} */ file) => {
      this.#setEtagHeader(this.#callbacks.length === 1 && this.#form.isOpen ? file.etag : undefined)
      done(null, file)
    }
    this.#callbacks.push(this.#form.add(receive).then(onWritten, done))
  }

  /** Called when multer has failed the form. Resolves when the written files have been rolled back. */
  async rollBack() {
    this.#form.abort(this.#createRejectionError())
    await this.#form.waitForOutcome()
  }

  /** @param {Error} [parserError] */
  async #commit(parserError) {
    // If multer has an error, it calls `rollBack` right after the last file's callback.
    await Promise.all(this.#callbacks)
    if (parserError) this.#form.abort(parserError)
    await this.#form.commit()
  }

  /** multer does not pass its own error to the engine. */
  #createRejectionError() {
    const { aborted, res } = this.#req
    if (aborted) return createTruncatedBodyError()
    const status = res?.statusCode === 413 ? 413 : 400
    return new HttpError('FORBIDDEN', 'multer rejected the form, so this file was not stored.', { status })
  }

  /** @param {string | undefined} etag A response has one only while its form has exactly one file. */
  #setEtagHeader(etag) {
    const { res } = this.#req
    if (!res || res.headersSent) return
    if (etag) res.setHeader('ETag', etag)
    else res.removeHeader('ETag')
  }
}
