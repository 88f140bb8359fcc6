// Connects the app's hooks, and the response, to the current request: see requests.js.

import { AsyncLocalStorage } from 'node:async_hooks'
import { AccessHooks } from '../../http/access.js'
import { HttpError } from '../../http/http-error.js'
import { CONDITIONAL_HEADERS } from '../../http/plan.js'
import { createUnsupportedConditionError } from './errors.js'
import { declaresEmptyUpload, FILE_ID_HEADER } from './requests.js'

/** @import { TusOptions } from './index.js' */
/** @import { TusRequest } from './requests.js' */

const createMissingRequestError = () =>
  new HttpError(
    'UNSUPPORTED',
    'tusStore() was called outside a request, so it cannot check the body or call "authorize". Pass it unwrapped to a ' +
      'Server, call handle() or handleWeb(), and install only one copy of @tus/server.',
  )

export class TusAccess {
  /** @type {AsyncLocalStorage<TusRequest>} */
  currentRequest = new AsyncLocalStorage()
  /** @type {AccessHooks<unknown> | undefined} */
  #authorizer
  /** No upload can replace a file, so `If-None-Match: *` is enforced already. */
  #isCreateOnly

  /** @param {TusOptions<any>} options */
  constructor({ ...options }) {
    /** @type {Record<string, any>} */
    const boundOptions = options
    for (const [name, hook] of Object.entries(boundOptions)) {
      if (typeof hook !== 'function') continue
      boundOptions[name] = (/** @type {unknown[]} */ ...parameters) => {
        const { req, locals } = this.currentRequest.getStore() ?? {}
        return name === 'authorize' ? hook(...parameters, locals) : hook(...parameters, req, locals)
      }
    }
    this.#isCreateOnly = !options.id || options.overwrite === false
    const { authorize, ...otherOptions } = boundOptions
    if ('authorize' in options) this.#authorizer = new AccessHooks({ authorize })
    /** The options without `authorize`. Each hook appends the request and `locals` to its arguments. */
    this.ruleOptions = otherOptions
  }

  get hasAuthorizeHook() {
    return this.#authorizer !== undefined
  }

  /** The `path` option of the current request's server, or undefined outside a request. */
  get serverPath() {
    return this.currentRequest.getStore()?.serverPath
  }

  /** Whether the current request has `Upload-Length: 0`. */
  get isEmptyUpload() {
    const current = this.currentRequest.getStore()
    return current !== undefined && declaresEmptyUpload(current.getHeader)
  }

  /**
   * Rejects unless the current request may write `fileId`. It calls `authorize` once for each request.
   * @param {string} fileId
   */
  async authorizeFile(fileId) {
    if (!this.#authorizer) return
    const current = this.currentRequest.getStore()
    if (!current) throw createMissingRequestError()
    if (current.authorizedFileId === fileId) return
    await this.#authorizer.authorizeRequest(current.req, fileId)
    current.authorizedFileId = fileId
  }

  /** Throws if the body of the current request must not be stored, or if there is no request to check. */
  checkBody() {
    const current = this.currentRequest.getStore()
    if (!current) throw createMissingRequestError()
    if (current.bodyError) throw current.bodyError
  }

  /** Throws if the current request has a condition, since the request that publishes the file could not enforce it. */
  checkConditions() {
    for (const name of CONDITIONAL_HEADERS) {
      const value = this.currentRequest.getStore()?.getHeader(name)
      const isEnforced = this.#isCreateOnly && name === 'if-none-match' && value === '*'
      if (value != null && !isEnforced) throw createUnsupportedConditionError(name)
    }
  }

  /**
   * Adds the id of a published file to the response, unless an app's hook has asked about another upload.
   * @param {string} uploadId
   * @param {string} fileId
   */
  setFileIdHeader(uploadId, fileId) {
    const current = this.currentRequest.getStore()
    if (current?.uploadId === uploadId)
      current.setHeader(FILE_ID_HEADER, encodeURIComponent(fileId).replaceAll('%2F', '/'))
  }
}
