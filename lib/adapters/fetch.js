/** `chunkcrypt/fetch`: serving and uploads as functions from a Request to a Response, for Hono, Next.js and the like. */

import { STATUS_CODES } from 'node:http'
import { createChildController } from '../abort.js'
import { checkBoolean, checkOptions, checkText, createTypeError } from '../arguments.js'
import { hasCode } from '../errors.js'
import { createConsumedRequestError, createLengthRequiredError, acquireBody, parseUploadHeaders } from '../http/body.js'
import {
  createFormReceiver,
  FORM_METHODS,
  FORM_OPTIONS,
  getEtagHeader,
  parseFormHeaders,
} from '../http/receive-form.js'
import { createReceiver } from '../http/receive.js'
import { RECEIVE_OPTIONS } from '../http/upload-rules.js'
import { checkCanonicalPath, createHttpNotFoundError, decodePath, HttpError } from '../http/http-error.js'
import { createFileServer, SERVE_OPTIONS } from '../http/serve.js'
import { CONNECTION_CLOSED, createJsonResponse, toResponse } from '../http/web.js'
import { bindLocals, getHonoHeaders, HandlerCall, mergeHonoHeaders } from './fetch-locals.js'
import {
  checkBodyIsDelimited,
  findNodeResponse,
  isFromNext,
  assertNotTruncatedByNext,
  onConnectionClose,
  wasBodyDiscarded,
  wasReadBeforeHono,
} from './node-request.js'
import { getFailureSignal } from './node-upload.js'
import { resolveVault } from './resolve-vault.js'

/** @import { InputReader } from '../container/input-reader.js' */
/** @import { AccessOptions, DirectoryOptions, HeaderOptions, ReceiveOptions, RoutingOptions } from '../http/types.js' */
/** @import { PlannedRequest } from '../http/plan.js' */
/** @import { FormLimits, FormPart } from '../http/receive-form.js' */
/** @import { Incoming } from '../http/receive.js' */
/** @import { StoredFile, Vault } from '../vault/vault.js' */

/** @typedef {import('../http/types.js').AccessEvent} AccessEvent */
/** @typedef {import('../http/receive-form.js').StoredForm} StoredForm */

/**
 * Each hook receives `locals` as its last argument. It is required if the hooks declare its type.
 * @template [Locals=any]
 * @typedef {(request: Request, ...locals: undefined extends Locals ? [locals?: Locals] : [locals: Locals]) =>
 *   Promise<Response>} Handler
 */

/**
 * @typedef {object} PrefixOption
 * @property {string} [prefix] A path such as `/media/`. What follows it in a URL is the id.
 */

/**
 * @typedef {object} LengthOption
 * @property {boolean} [requireLength] Rejects an upload whose length cannot be verified, such as one with no
 *   Content-Length. Default: only in Next.js, which can truncate a body without an error.
 */

/**
 * @template [Locals=any]
 * @typedef {AccessOptions<Request, [locals: Locals]> & HeaderOptions<Headers, [locals: Locals]> &
 *   RoutingOptions<Request, [locals: Locals]> & PrefixOption & DirectoryOptions} ServeOptions
 */

/**
 * @template [Locals=any]
 * @typedef {AccessOptions<Request, [locals: Locals]> & ReceiveOptions<[request: Request], [locals: Locals]> &
 *   PrefixOption & LengthOption} UploadOptions
 */

/**
 * @template [Locals=any]
 * @typedef {AccessOptions<Request, [locals: Locals]> & FormLimits & PrefixOption & LengthOption &
 *   ReceiveOptions<[request: Request, file: FormPart], [locals: Locals]>} UploadFormOptions
 */

/** The conventional log status for a client that disconnected. No client receives it. */
const CLIENT_CLOSED_STATUS = 499

/**
 * Up to this many bytes of a rejected body are drained, so that its connection can be reused. The remainder is left to
 * the server, since a new connection then costs less than draining.
 */
const MAX_DRAIN_BYTES = 64 * 2 ** 20

/**
 * @param {string} prefix
 * @returns {(request: { url: string }) => string} Returns the decoded path below the prefix. Any other path is a 404.
 */
function createPathExtractor(prefix) {
  if (!/^\/(?!\/)[^?#]*$/.test(checkText('prefix', prefix))) {
    throw new TypeError('"prefix" must be a path such as "/media/"')
  }
  const base = new URL(prefix, 'http://localhost').pathname.replace(/\/$/, '')
  return ({ url }) => {
    // A Request's URL is already normalized, and parsing it again would show in a profile.
    const path = /^[^/]*\/\/[^/]*([^?#]*)/.exec(url)?.[1] ?? ''
    if (path !== base && !path.startsWith(`${base}/`)) throw createHttpNotFoundError()
    return decodePath(checkCanonicalPath(path.slice(base.length)).slice(1))
  }
}

/**
 * HTTP/2 has no Transfer-Encoding, so there a Content-Type is the only sign of a body of unknown length.
 * @param {Request} request
 * @param {number | undefined} length The Content-Length.
 */
const announcesBody = ({ headers }, length) =>
  length === undefined ? headers.has('transfer-encoding') || headers.has('content-type') : length > 0

/** @param {string} handlerName */
const createMissingBodyError = (handlerName) =>
  new HttpError(
    'TRUNCATED',
    `The headers announce a body, but the Request passed to ${handlerName} has none, so nothing was stored. ` +
      'The server must set "body" on the Request. For an empty file, send Content-Length: 0.',
    { status: 400 },
  )

/**
 * Wraps `handle` so that a method outside `methods` gets a 405, and an error with a status becomes a response.
 * @param {string[]} methods
 * @param {(request: Request, locals: unknown, honoHeaders?: Headers) => Promise<Response>} handle
 * @returns {Handler}
 */
const createHandler = (methods, handle) => async (request, locals) => {
  if (typeof request?.headers?.get !== 'function')
    throw createTypeError('request', 'a Request (in Hono, c.req.raw)', request)
  const honoHeaders = getHonoHeaders(locals)
  let response
  try {
    response = methods.includes(request.method)
      ? await handle(request, locals, honoHeaders)
      : new Response(null, { status: 405, headers: { Allow: methods.join(', ') } })
  } catch (error) {
    response = createErrorResponse(error, request)
    // The headers of a Response that a hook threw may be immutable.
    if (honoHeaders && response === error) response = new Response(response.body, response)
  }
  if (honoHeaders) mergeHonoHeaders(response, honoHeaders, locals)
  return response
}

/**
 * @param {any} error Thrown again if it has no status.
 * @param {Request} request
 * @returns {Response}
 */
function createErrorResponse(error, request) {
  if (error instanceof Response) return error
  const status = error?.status ?? error?.statusCode
  if (!status && (request.signal.aborted || error === CONNECTION_CLOSED)) {
    return new Response(null, { status: CLIENT_CLOSED_STATUS })
  }
  if (!status) throw error
  // As in Express's ecosystem, `expose` says whether a message is meant for the client.
  const errorBody = error.expose ? { code: error.code, message: error.message } : { message: STATUS_CODES[status] }
  return createJsonResponse(status, errorBody, error.expose ? error.headers : undefined)
}

/**
 * Serves encrypted files, with ranges and conditions.
 * @template [Locals=any]
 * @param {string | URL | Vault} source A vault, or the directory of a file store.
 * @param {ServeOptions<Locals>} [options]
 * @returns {Handler<Locals>}
 */
export function serve(source, options = {}) {
  const { prefix = '/', setHeaders } = checkOptions(options, [...SERVE_OPTIONS, 'prefix', 'bindIds', 'signers'])
  const extractPath = createPathExtractor(prefix)
  const server = createFileServer(
    resolveVault(source, options),
    bindLocals(options),
    (/** @type {HandlerCall} */ call) => extractPath(call),
  )
  return createHandler(['GET', 'HEAD'], async (req, locals, honoHeaders) => {
    const controller = createChildController(req.signal)
    const res = /** @type {Headers} */ (setHeaders && new Headers())
    try {
      const reply = await server.serve({
        req: new HandlerCall(req, locals),
        res: res && new HandlerCall(res, locals),
        method: req.method,
        signal: controller.signal,
        getHeader: (name) => req.headers.get(name),
        getResponseHeader: (name) => res?.get(name) ?? honoHeaders?.get(name),
      })
      if (reply.body) onConnectionClose(req, () => controller.abort(CONNECTION_CLOSED))
      return await toResponse(reply, controller, res)
    } catch (error) {
      controller.detach()
      throw error
    }
  })
}

/**
 * The part of `upload` and `uploadForm` that reads a Request.
 * @template {{ length?: number }} Declaration
 * @param {PrefixOption & LengthOption} options
 * @param {object} receiver
 * @param {string} receiver.name For error messages.
 * @param {string[]} receiver.methods
 * @param {(request: PlannedRequest) => Declaration} receiver.parseHeaders
 * @param {(incoming: Omit<Incoming, 'open'> & { open: () => Declaration & { body: InputReader } }, call: HandlerCall) =>
 *   Promise<StoredFile | StoredForm>} receiver.receive
 * @returns {Handler}
 */
function createUploadHandler({ prefix, requireLength }, { name, methods, parseHeaders, receive }) {
  checkBoolean('requireLength', requireLength ?? false)
  const extractPath = prefix === undefined ? undefined : createPathExtractor(prefix)
  return createHandler(methods, async (req, locals) => {
    // With a Content-Length, missing bytes are detected by their count.
    const hasLength = req.headers.has('content-length')
    const hasLostBytes = !hasLength && wasReadBeforeHono(req)
    const { method } = req
    const res = findNodeResponse(req, locals)
    const signal = res ? AbortSignal.any([req.signal, getFailureSignal(res.req, res)]) : req.signal
    const disconnectSignal = {
      get aborted() {
        // After a rejected trailer the body is complete, and `signal` fails the write with its own reason.
        return (signal.aborted && !hasCode(signal.reason, 'UNSUPPORTED')) || (!hasLength && wasBodyDiscarded(req))
      },
    }
    const getHeader = (/** @type {string} */ name) => req.headers.get(name)
    /** @type {InputReader | undefined} */
    let reader
    // A web stream buffers until it is read, so it is acquired lazily. Until then, a hook can clone the request.
    const getBody = () =>
      (reader ??= acquireBody(req.body ?? [], { length: getHeader('content-length'), disconnectSignal }))
    function open() {
      if (hasLostBytes || req.bodyUsed) throw createConsumedRequestError(name)
      const declaration = parseHeaders({ method, getHeader })
      if (!hasLength) checkBodyIsDelimited(req)
      const { length } = declaration
      if (!req.body && announcesBody(req, length)) throw createMissingBodyError(name)
      const lengthOptions = { requireLength: requireLength ?? isFromNext(req) }
      if (length === undefined && lengthOptions.requireLength) throw createLengthRequiredError()
      if (length !== undefined && isFromNext(req)) assertNotTruncatedByNext(req, length, lengthOptions)
      return { ...declaration, body: getBody() }
    }
    const getUrlId = () => extractPath?.(req) || undefined
    try {
      const stored = await receive({ method, getHeader, signal, getUrlId, open }, new HandlerCall(req, locals))
      return createJsonResponse(201, stored, getEtagHeader(stored))
    } catch (error) {
      if (!req.bodyUsed || reader) getBody().drain(MAX_DRAIN_BYTES)
      throw error
    }
  })
}

/**
 * Encrypts the body of a PUT or POST into a vault as it arrives, atomically. Responds with 201, with the new ETag, and
 * with `{ id, size, metadata, etag }` as JSON.
 * @template [Locals=any]
 * @param {Vault} vault
 * @param {UploadOptions<Locals>} [options]
 * @returns {Handler<Locals>}
 */
export function upload(vault, options = {}) {
  checkOptions(options, [...RECEIVE_OPTIONS, 'prefix', 'requireLength'])
  const receive = createReceiver(vault, bindLocals(options))
  return createUploadHandler(options, {
    name: 'upload()',
    methods: ['PUT', 'POST'],
    parseHeaders: parseUploadHeaders,
    receive,
  })
}

/**
 * Encrypts the files of a multipart form into a vault as they arrive, and stores all of them or none. Responds with 201,
 * and with `{ files, fields }` as JSON.
 * @template [Locals=any]
 * @param {Vault} vault
 * @param {UploadFormOptions<Locals>} [options]
 * @returns {Handler<Locals>}
 */
export function uploadForm(vault, options = {}) {
  checkOptions(options, [...FORM_OPTIONS, 'prefix', 'requireLength'])
  const receive = createFormReceiver(vault, bindLocals(options))
  return createUploadHandler(options, {
    name: 'uploadForm()',
    methods: FORM_METHODS,
    parseHeaders: parseFormHeaders,
    receive,
  })
}
