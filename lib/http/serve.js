/** Turns a request into a reply: resolves the id, authorizes, opens the file, and maps errors to statuses. */

import { joinRequestBatch } from '#platform'
import { checkBoolean, checkOptionalFunction, createTypeError } from '../arguments.js'
import { isPromise } from '../callbacks.js'
import { hasCode } from '../errors.js'
import { isId } from '../stores/id.js'
import { getVaultState } from '../vault/state.js'
import { ACCESS_OPTIONS, AccessHooks, wrapHook, HookError } from './access.js'
import { resolveContentType } from './guess-type.js'
import { checkDotfiles, isDotfile, parseDurationOption } from './options.js'
import { createHttpNotFoundError, HttpError } from './http-error.js'
import { createResponder } from './respond.js'

/** @import { FileInfo } from '../container/range-reader.js' */
/** @import { Vault } from '../vault/vault.js' */
/** @import { PlannedRequest } from './plan.js' */
/** @import { Reply, AppHeaders } from './respond.js' */
/** @import { AccessEvent, AccessOptions, HeaderOptions, RoutingOptions } from './types.js' */

/**
 * An adapter's view of its framework's request. `req` and `res` are only passed to the app's hooks, and `signal`
 * aborts when the client disconnects.
 * @template Req, Res
 * @typedef {PlannedRequest & AppHeaders & { req: Req, res: Res, signal: AbortSignal }} Exchange
 */

export const SEND_OPTIONS = [...ACCESS_OPTIONS, 'maxAge', 'immutable', 'attachment', 'sandbox', 'setHeaders']
export const SERVE_OPTIONS = [...SEND_OPTIONS, 'id', 'dotfiles']

const YEAR_SECONDS = 31_536_000

/**
 * Builds the Cache-Control header. By default a browser revalidates on every use, so it sees a replaced file, and
 * `authorize` sees a logout.
 * @param {HeaderOptions<any>} options
 */
function buildCacheControl({ maxAge = 0, immutable = false }) {
  const seconds = Math.min(Math.floor(parseDurationOption('maxAge', maxAge) / 1000), YEAR_SECONDS)
  return `private, max-age=${seconds}, ${checkBoolean('immutable', immutable) ? 'immutable, ' : ''}no-transform`
}

/** @param {unknown} sandbox */
function checkSandbox(sandbox) {
  if (typeof sandbox === 'boolean') return sandbox
  if (typeof sandbox === 'string' && /^allow-[a-z-]+( allow-[a-z-]+)*$/.test(sandbox)) return sandbox
  throw createTypeError('sandbox', 'true, false or tokens such as "allow-same-origin"', sandbox)
}

/**
 * The part of `serve` and `sendFile` that is the same in every framework.
 * @template Req, Res
 * @param {Vault} vault
 * @param {AccessOptions<Req> & HeaderOptions<Res> & RoutingOptions<Req>} options
 * @param {(req: Req) => string} getUrlId Used if the app has no `id` hook. May throw an HttpError.
 */
export function createFileServer(vault, options, getUrlId) {
  const { attachment = false, sandbox = true } = options
  const dotfiles = checkDotfiles(options.dotfiles)
  const idHook = wrapHook('id', options.id)
  const setHeaders = checkOptionalFunction('setHeaders', options.setHeaders)

  /** @type {(exchange: Exchange<Req, Res>, id: string, file: FileInfo) => void} */
  function callSetHeaders({ res }, id, { size, metadata, modified, etag }) {
    try {
      const result = setHeaders?.(res, id, { size, metadata, modified, etag })
      if (!isPromise(result)) return
      // It cannot be awaited: if it resolves to a Fastify reply, it settles only after the response.
      result.catch(() => {})
      throw new TypeError('"setHeaders" must be synchronous, but returned a Promise')
    } catch (error) {
      throw new HookError(error)
    }
  }

  const respond = createResponder({
    cacheControl: buildCacheControl(options),
    attachment: checkBoolean('attachment', attachment),
    sandbox: checkSandbox(sandbox),
    getContentType: resolveContentType,
    beforeHeaders: setHeaders && callSetHeaders,
  })
  const access = new AccessHooks(options, vault)
  const { activity } = getVaultState(vault)

  /** @param {string} id */
  function checkServable(id) {
    if (dotfiles !== 'allow' && isDotfile(id)) {
      const reason = 'a name that starts with a dot is served only with the option dotfiles: "allow"'
      if (dotfiles === 'deny') throw new HttpError('INVALID_ID', `Forbidden: ${reason}.`, { status: 403 })
      throw new HttpError('NOT_FOUND', `Not Found: ${reason}.`)
    }
    if (!isId(id)) throw createHttpNotFoundError()
  }

  /**
   * Reports the outcome of a reply to the hooks.
   * @param {Exchange<Req, Res>} exchange
   * @param {string} id
   * @param {Reply} reply
   * @param {{ bytes: number, error?: unknown }} ending
   */
  function reportReply({ req, signal }, id, { status, range }, { bytes, error }) {
    /** @type {Omit<AccessEvent, 'duration'>} */
    const event = { action: 'read', id, outcome: status < 400 ? 'complete' : 'refused', status, range, bytes }
    if (error !== undefined && signal.aborted) event.outcome = 'cancelled'
    else if (error !== undefined) {
      Object.assign(event, { outcome: 'failed', error })
      access.reportError(error, req)
    }
    access.reportAccess(event, req)
  }

  /**
   * Reports to the hooks a request that ended without a reply.
   * @param {Exchange<Req, Res>} exchange
   * @param {string | undefined} id
   * @param {unknown} error
   * @returns {unknown} The error that is safe to send to the client.
   */
  function reportFailure({ req, signal }, id, error) {
    if (signal.aborted) {
      if (id) access.reportAccess({ action: 'read', id, outcome: 'cancelled', bytes: 0 }, req)
      return signal.reason
    }
    const isMissing = !(error instanceof HttpError) && hasCode(error, 'NOT_FOUND', 'INVALID_ID')
    const { publicError, status, cause } = access.classifyError(isMissing ? createHttpNotFoundError() : error, req)
    const outcome = status < 500 ? 'refused' : 'failed'
    if (id) access.reportAccess({ action: 'read', id, outcome, status, bytes: 0, error: cause }, req)
    return publicError
  }

  /**
   * @param {Exchange<Req, Res>} exchange
   * @returns {Promise<Reply>} Rejects with an error that has a `status` and is safe to expose, or, if the client has
   *   disconnected, with `signal.reason`.
   */
  async function serve(exchange) {
    const { req, signal } = exchange
    /** @type {string | undefined} */
    let id
    access.recordArrival(req)
    // The vault is not idle until the reply has been sent, and its `onAccess` and `onError` calls have started.
    const endActivity = activity.begin()
    try {
      const requestedId = idHook ? await idHook(req) : getUrlId(req)
      if (requestedId == null) throw createHttpNotFoundError()
      if (typeof requestedId !== 'string') throw createTypeError('id', 'a function that returns a string', requestedId)
      checkServable((id = requestedId))
      const authorization = access.authorizeRequest(req, id, signal)
      const credentials = authorization instanceof Promise ? await authorization : authorization
      await joinRequestBatch()
      signal.throwIfAborted()
      const reply = await respond(exchange, id, (selectRange) => vault.openRange(requestedId, selectRange, credentials))
      /** @type {Reply['onEnd']} */
      const onEnd = (bytes, error) => {
        reportReply(exchange, requestedId, reply, { bytes, error })
        endActivity()
      }
      reply.onEnd = onEnd
      return reply
    } catch (error) {
      const publicError = reportFailure(exchange, id, error)
      endActivity()
      throw publicError
    }
  }

  return { serve, release: () => access.release() }
}
