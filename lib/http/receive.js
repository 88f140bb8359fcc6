/** Stores an upload, for every adapter that receives a file in one request. */

import { hasCode } from '../errors.js'
import { isStaleKeyError } from '../vault/commit.js'
import { ignoreNotFound } from '../stores/errors.js'
import { trackVaultActivity } from '../vault/state.js'
import { HookError } from './access.js'
import { createTruncatedBodyError, getBodyError, createUploadTooLargeError, verifyBody } from './body.js'
import { SIGNATURE_BYTES, guessPlainPartType, detectRecordingType } from './guess-type.js'
import { checkVault } from './options.js'
import { CONDITIONAL_HEADERS, forbidsReplacement, hasChanged, toHttpTime, parseEntityTags } from './plan.js'
import { HttpError } from './http-error.js'
import { UploadRules } from './upload-rules.js'

/** @import { InputReader } from '../container/input-reader.js' */
/** @import { PutOptions } from '../vault/put.js' */
/** @import { StoredFile, Vault } from '../vault/vault.js' */
/** @import { Credentials } from './access.js' */
/** @import { DeclaredAttributes } from './body.js' */
/** @import { PlannedRequest } from './plan.js' */
/** @import { AccessOptions, ReceiveOptions } from './types.js' */

/**
 * An incoming file, as an adapter presents it.
 * @typedef {object} IncomingFile
 * @property {AbortSignal} signal Aborts if the client disconnects, which the body does not reveal while the store is busy.
 * @property {() => string | undefined} getUrlId Used if the app has no `id` hook. May throw an HttpError.
 * @property {() => DeclaredAttributes & { body: InputReader }} open Returns the body and the client's declared name,
 *   type and length. Called once the request is authorized. May throw an HttpError.
 * @property {FormHandle} [form] Set for a part of a form.
 */

/** @typedef {ReturnType<UploadRules<[any]>['classifyError']>} Failure */

/**
 * @typedef {object} FormHandle
 * @property {(pending: PendingWrite) => Promise<StoredFile>} write Replaces `vault.put`. It resolves only when the whole
 *   form is stored.
 * @property {(error: unknown) => Promise<Failure | undefined>} abort Fails the form, and resolves to its first failure.
 */

/**
 * A file that has passed every rule that does not need its content.
 * @typedef {object} PendingWrite
 * @property {Vault} vault
 * @property {string} id
 * @property {boolean} isRandom
 * @property {InputReader} body
 * @property {PutOptions} options
 * @property {boolean} isOnlyId The id is the URL's, so no other file of the form can have an id that the app chose.
 * @property {boolean} allowsReplacements The app has set `overwrite: true`, so the form may replace several files.
 * @property {(error: unknown) => unknown} toHttpError Maps a failure of the form's commit.
 */

/** @typedef {PlannedRequest & IncomingFile} Incoming */

const createConcurrentUploadError = () =>
  new HttpError('EXISTS', "Another request created one of the form's ids, so nothing was stored. Send the form again.")

/** @param {'EXISTS' | 'CHANGED'} code */
const createPreconditionError = (code) =>
  new HttpError(
    code,
    "The file does not meet the request's condition, so nothing was stored. Check its current ETag.",
    { status: 412 },
  )

/**
 * @template {[req: any, ...rest: any[]]} Parameters
 * @param {Vault} vault
 * @param {AccessOptions<Parameters[0]> & ReceiveOptions<Parameters>} options
 * @param {UploadRules<Parameters>} [formRules] The rules of a form's receiver, which records each request's arrival itself.
 * @returns {(incoming: Incoming, ...parameters: Parameters) => Promise<StoredFile>} Stores one file, and passes
 *   `parameters` on to the app's hooks. It rejects with an error that has a `status` and is safe to expose. The adapter
 *   must then drain the rest of the body.
 */
export function createReceiver(vault, options, formRules) {
  checkVault(vault)
  const rules = formRules ?? new UploadRules(options, vault)
  const { access, overwrite } = rules
  const formSettings = { isOnlyId: !options.id, allowsReplacements: options.overwrite === true }

  /**
   * Turns a request's conditions (RFC 9110, section 13.2.2) into one that the store checks as it publishes.
   * @param {Incoming} request
   * @param {string} id
   * @param {Credentials} credentials
   * @returns {Promise<{ overwrite?: boolean, ifMatch?: string | string[] }>}
   */
  async function resolveCondition(request, id, credentials) {
    const [match, noneMatch, since] = CONDITIONAL_HEADERS.map((name) => request.getHeader(name))
    if (match == null && noneMatch == null && since == null) return { overwrite }
    if (match == null && noneMatch === '*') return { overwrite: false }
    if (match != null && noneMatch == null && overwrite) return { ifMatch: parseEntityTags(match, 'strong') }
    // The other combinations are rare. They are checked here, and the store then checks that the file has not changed
    // since.
    const existing = await vault.openRange(id, () => undefined, credentials).catch(ignoreNotFound)
    if (!existing && match == null) return { overwrite: false }
    if (!existing || hasChanged(request, existing.file.etag, toHttpTime(existing.file.modified)))
      throw createPreconditionError('CHANGED')
    if (noneMatch && forbidsReplacement(noneMatch, existing.file.etag)) throw createPreconditionError('EXISTS')
    return overwrite ? { ifMatch: existing.file.etag } : { overwrite }
  }

  /**
   * Maps to an HttpError those failures whose status depends on the request's conditions, or on how its body ended.
   * @param {unknown} error
   * @param {Incoming} request
   * @param {InputReader} [body]
   */
  function toHttpError(error, request, body) {
    if (error instanceof HttpError || error instanceof HookError) return error
    // A store that fails releases the body, which also fails a pending read.
    const isSecondaryFailure = body?.failure?.isAfterRelease && body.failure.error !== error
    const bodyError = body && !isSecondaryFailure ? getBodyError(body) : undefined
    const httpError = bodyError ?? (request.signal.aborted && createTruncatedBodyError())
    if (httpError) return httpError
    if (isStaleKeyError(error)) return error
    if (!CONDITIONAL_HEADERS.some((name) => request.getHeader(name) != null))
      return request.form && overwrite && hasCode(error, 'EXISTS') ? createConcurrentUploadError() : error
    if (hasCode(error, 'CHANGED')) return createPreconditionError('CHANGED')
    if (hasCode(error, 'EXISTS') && (overwrite || request.getHeader('if-none-match') === '*')) {
      return createPreconditionError('EXISTS')
    }
    if (!hasCode(error, 'UNSUPPORTED')) return error
    const message = 'The store cannot check a condition, so nothing was stored. Omit headers such as If-Match.'
    return new HttpError('UNSUPPORTED', message, { status: 400 })
  }

  /**
   * @param {Incoming} incoming
   * @param {Parameters} parameters
   */
  async function receiveFile(incoming, parameters) {
    const [req] = parameters
    if (!formRules) access.recordArrival(req)
    /** @type {InputReader | undefined} */
    let body
    /** @type {string | undefined} */
    let id
    const { form } = incoming
    /** @param {unknown} error */
    const mapError = (error) => toHttpError(error, incoming, body)
    try {
      const chosen = await rules.chooseId(parameters, incoming.getUrlId)
      id = chosen.id
      const credentials = await access.authorizeRequest(req, id, incoming.signal)
      const limit = await rules.getLimit(req, id)
      const { name, length = 0, type: declaredType, body: opened } = incoming.open()
      // The digests in the headers of a form's request describe the whole form.
      body = form ? opened : verifyBody(opened, incoming)
      body.limit = limit
      if (length > limit) throw createUploadTooLargeError(limit)
      const condition = await resolveCondition(incoming, id, credentials)
      let type = declaredType
      // multer reports `text/plain` for a part with no type.
      if (form && type === 'text/plain') {
        type = guessPlainPartType(id, name) ?? detectRecordingType(await body.peek(SIGNATURE_BYTES)) ?? type
      }
      const metadata = await rules.buildMetadata({ name, type }, parameters)
      const beforePublish = await rules.createPublishCheck(body, parameters)
      const target = access.resolveWriteTarget(vault, req, credentials)
      const options = { ...target.credentials, ...condition, metadata, beforePublish }
      const file = await (form
        ? form.write({ ...chosen, ...formSettings, vault: target.vault, body, options, toHttpError: mapError })
        : target.vault.put(id, body, options))
      access.reportAccess({ action: 'write', id, outcome: 'complete', status: 201, bytes: file.size }, req)
      return file
    } catch (error) {
      const { publicError, status, cause } =
        (await form?.abort(mapError(error))) ?? rules.classifyError(mapError(error), req)
      const outcome = status >= 500 ? 'failed' : hasCode(publicError, 'TRUNCATED') ? 'cancelled' : 'refused'
      if (id)
        access.reportAccess({ action: 'write', id, outcome, status, bytes: body?.received ?? 0, error: cause }, req)
      throw publicError
    }
  }

  return (incoming, ...parameters) => trackVaultActivity(vault, receiveFile(incoming, parameters))
}
