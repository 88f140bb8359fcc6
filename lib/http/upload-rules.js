/** The app's rules for uploads, which raw uploads, forms and tus share. */

import { randomBytes } from '#primitives'
import { checkBoolean, checkObject } from '../arguments.js'
import { hasCode, getErrorMessage, quote } from '../errors.js'
import { checkPublicId } from '../stores/id.js'
import { isStaleKeyError } from '../vault/commit.js'
import { ACCESS_OPTIONS, AccessHooks, HookError, wrapHook } from './access.js'
import { createUploadTooLargeError } from './body.js'
import { sanitizeMediaType } from './media-type.js'
import { parseSizeOption, checkDotfiles, isDotfile } from './options.js'
import { createKeyReplacedError, HttpError } from './http-error.js'

/** @import { InputReader } from '../container/input-reader.js' */
/** @import { MetadataInput } from '../format/metadata.js' */
/** @import { StoredFile, Vault } from '../vault/vault.js' */
/** @import { DeclaredAttributes } from './body.js' */
/** @import { AccessOptions, ReceiveOptions } from './types.js' */

export const RECEIVE_OPTIONS = [...ACCESS_OPTIONS, 'limit', 'id', 'metadata', 'overwrite', 'dotfiles', 'beforePublish']

/** What clients send when they do not know the type. The extension is a better guess. */
const GENERIC_TYPE_PATTERN = /^(?:(?:application|binary)\/octet-stream|application\/x-www-form-urlencoded) *(?:;|$)/i

/** A longer name is truncated. This is more than any file system allows, and short enough to fit in the metadata. */
const MAX_NAME_LENGTH = 1024

/** The number of leading bytes that the `file-type` package needs to detect a type. */
const HEAD_BYTES = 4100

/** @param {string} id */
const formatDotfileWarning = (id) =>
  `An upload has the id ${quote(id)}, and serve() responds with 404 for a name that starts with a dot. ` +
  'Set dotfiles: "allow" on both handlers, or set dotfiles: "deny" on the upload handler to reject such names.'

/**
 * Each rule is a method of its own, because a resumable upload applies them in different requests.
 * @template {[req: any, ...rest: any[]]} Parameters The arguments of the app's hooks: the request, and in a form the
 *   part too. With tus it is the upload.
 */
export class UploadRules {
  #limit = 0
  #limitHook
  #beforePublish
  #idHook
  #metadataHook
  #dotfiles
  #hasWarned = false

  /**
   * @param {AccessOptions<Parameters[0]> & ReceiveOptions<Parameters>} options
   * @param {Vault} [vault] Its `idle` waits for the calls of `onAccess` and `onError`.
   */
  constructor(options, vault) {
    const limit = options.limit ?? '1gb'
    if (typeof limit === 'function') this.#limitHook = wrapHook('limit', limit)
    else this.#limit = parseSizeOption('limit', limit)
    this.#beforePublish = wrapHook('beforePublish', options.beforePublish)
    this.overwrite = checkBoolean('overwrite', options.overwrite ?? true)
    this.#dotfiles = checkDotfiles(options.dotfiles)
    this.#idHook = wrapHook('id', options.id)
    this.#metadataHook = wrapHook('metadata', options.metadata)
    this.access = new AccessHooks(options, vault)
  }

  /**
   * @param {Parameters} parameters
   * @param {() => string | undefined} [getUrlId]
   * @returns {Promise<{ id: string, isRandom: boolean }>}
   */
  async chooseId(parameters, getUrlId) {
    const id = this.#idHook ? await this.#idHook(...parameters) : getUrlId?.()
    if (id == null) return { id: randomBytes(16).toHex(), isRandom: true }
    checkPublicId(id)
    if (this.#dotfiles !== 'allow' && isDotfile(id)) {
      const message = `${quote(id)} has a name that starts with a dot, so nothing was stored. Choose another.`
      if (this.#dotfiles) throw new HttpError('INVALID_ID', message)
      if (!this.#hasWarned) globalThis.process?.emitWarning(formatDotfileWarning(id), { code: 'CHUNKCRYPT_DOTFILE' })
      this.#hasWarned = true
    }
    return { id, isRandom: false }
  }

  /**
   * Returns the maximum size of an upload, in bytes. Call it after the request is authorized.
   * @param {Parameters[0]} req
   * @param {string} id
   * @returns {Promise<number>}
   */
  async getLimit(req, id) {
    if (!this.#limitHook) return this.#limit
    const limit = await this.#limitHook(req, id)
    // A hook that computes a remaining quota may return a fraction or a negative number.
    return parseSizeOption('limit', typeof limit === 'number' ? Math.max(0, Math.floor(limit)) : limit)
  }

  /**
   * Prepares the app's `beforePublish` hook for one file, by peeking at its first HEAD_BYTES.
   * @param {InputReader} content Must not have been read from yet.
   * @param {Parameters} parameters
   * @returns {Promise<((file: StoredFile) => Promise<void>) | undefined>} To be awaited in the `beforePublish` of
   *   `vault.put`. It rejects if the hook rejects the file. Undefined if the app has no such hook.
   */
  async createPublishCheck(content, parameters) {
    const beforePublish = this.#beforePublish
    if (!beforePublish) return undefined
    const head = await content.peek(HEAD_BYTES)
    return async (file) => {
      if ((await beforePublish({ ...file, head }, ...parameters)) !== false) return
      throw new HttpError('FORBIDDEN', 'The server does not accept this file, so nothing was stored.')
    }
  }

  /**
   * @param {DeclaredAttributes} declared
   * @param {Parameters} parameters
   * @returns {Promise<MetadataInput>}
   */
  async buildMetadata({ name, type }, parameters) {
    return {
      name: name?.slice(-MAX_NAME_LENGTH) || undefined,
      type: GENERIC_TYPE_PATTERN.test(type ?? '') ? undefined : sanitizeMediaType(type),
      ...checkObject('metadata', (await this.#metadataHook?.(...parameters)) ?? {}),
    }
  }

  /**
   * Like `AccessHooks.classifyError`, but first maps vault errors that the client caused to a 4xx status.
   * @param {unknown} error
   * @param {Parameters[0]} req
   */
  classifyError(error, req) {
    if (error instanceof HttpError) return this.access.classifyError(error, req)
    const cause = error instanceof Error && error.cause
    // The vault wraps whatever a key function throws, and the `key` hook is called as one.
    if (cause instanceof HookError) error = cause
    else if (isStaleKeyError(error)) error = createKeyReplacedError()
    else if (hasCode(error, 'INVALID_ID')) error = new HttpError('INVALID_ID', getErrorMessage(error))
    else if (hasCode(error, 'TOO_LARGE')) error = createUploadTooLargeError()
    else if (hasCode(error, 'EXISTS') && !this.overwrite) {
      error = new HttpError('EXISTS', 'A file of that name exists, so nothing was stored. Choose another name.')
    }
    return this.access.classifyError(error, req)
  }
}
