// Makes the current request available to a TusStore.
//
// The tus server passes its DataStore no request, and a DataStore has no reference to its server. So the server's two
// entry points, `handle` and `handleWeb`, are wrapped on its prototype. The wrappers act only for a server whose
// DataStore has a RequestScope, and therefore cover every way to mount that server.

import { finished } from 'node:stream/promises'
import { Server } from '@tus/server'
import { checkBodyEncoding, createConsumedRequestError, createUploadTooLargeError } from '../../http/body.js'
import { checkNoDigest } from '../../http/digest.js'
import { wasReadBeforeHono } from '../node-request.js'

/** @import { AsyncLocalStorage } from 'node:async_hooks' */
/** @import { IncomingMessage, ServerResponse } from 'node:http' */
/** @import { DataStore } from '@tus/server' */

/**
 * @typedef {object} TusRequest
 * @property {unknown} req Node's request, or the fetch Request.
 * @property {unknown} [locals]
 * @property {string} serverPath The `path` option of the server that handles the request.
 * @property {unknown} bodyError Set if the body must not be stored.
 * @property {(name: string) => string | null | undefined} getHeader Returns a header of the request.
 * @property {(name: string, value: string) => void} setHeader Sets a header of the response.
 * @property {string} [uploadId]
 * @property {string} [authorizedFileId] The id for which `authorize` has accepted this request.
 */

/**
 * @typedef {object} RequestScope
 * @property {AsyncLocalStorage<TusRequest>} currentRequest
 * @property {(uploadId: string) => Promise<void>} authorizeUpload
 * @property {Map<unknown, string>} pendingTerminations The upload id of each authorized DELETE request in progress.
 * @property {<T>(work: Promise<T>) => Promise<T>} track Makes `vault.idle()` wait for `work`.
 */

/** The response header with the percent-encoded id of a finished upload's file. */
export const FILE_ID_HEADER = 'File-Id'

/** @type {WeakMap<DataStore, RequestScope>} */
const scopes = new WeakMap()

/** @type {WeakSet<Server>} */
const configuredServers = new WeakSet()

let hasWrappedServer = false

/** @param {TusRequest['getHeader']} getHeader */
export const declaresEmptyUpload = (getHeader) => Number(getHeader('upload-length') ?? NaN) === 0

/**
 * Checks what the tus server ignores. It reads a body only after its hooks have run, and does not detect bytes that
 * another reader has consumed by then.
 * @param {(name: string) => string | null | undefined} getHeader
 * @param {boolean} isConsumed
 * @returns {unknown} The error for the client, if there is one.
 */
function findBodyError(getHeader, isConsumed) {
  if (isConsumed) return createConsumedRequestError('the tus server')
  try {
    checkBodyEncoding({ getHeader })
    // A request's bytes are staged as they arrive, and are kept if it fails.
    checkNoDigest({ getHeader }, 'A tus upload', 'upload()')
  } catch (error) {
    return error
  }
  // The tus server ignores a POST's body if it has another Content-Type, and would then publish an empty file.
  if (declaresEmptyUpload(getHeader) && Number(getHeader('content-length')) > 0) return createUploadTooLargeError(0)
}

/** @param {IncomingMessage} req */
export const findNodeBodyError = (req) =>
  findBodyError((name) => req.headers[name]?.toString(), req.readableDidRead || Boolean(req.readableEncoding))

/**
 * Returns the scope of the server's DataStore, if it has one, and configures the server on its first request.
 * @param {Server} server
 */
function resolveScope(server) {
  const scope = scopes.get(server.datastore)
  if (!scope || configuredServers.has(server)) return scope
  configuredServers.add(server)
  const { onIncomingRequest, exposedHeaders = [] } = server.options
  server.options.exposedHeaders = [...exposedHeaders, FILE_ID_HEADER]
  // This hook precedes the upload's lock. A request that asks for that lock aborts the request that holds it.
  server.options.onIncomingRequest = async (request, uploadId) => {
    await onIncomingRequest?.(request, uploadId)
    const current = scope.currentRequest.getStore()
    if (current) current.uploadId = uploadId
    if (request.method !== 'POST') await scope.authorizeUpload(uploadId)
    if (request.method === 'DELETE') scope.pendingTerminations.set(request, uploadId)
  }
  // These run the server's own hooks, which continue after a client has disconnected.
  for (const handler of Object.values(server.handlers)) {
    /** @type {(...parameters: Parameters<typeof handler.send>) => Promise<any>} */
    const send = handler.send.bind(handler)
    handler.send = (request, context, headers) =>
      scope.track(send(request, context, headers).finally(() => scope.pendingTerminations.delete(request)))
  }
  return scope
}

/**
 * Whether the requests of `server` reach its DataStore. They do not if that is a wrapper, or if `server` comes from a
 * second copy of `@tus/server`.
 * @param {Server} server
 */
export const hasScope = (server) => server instanceof Server && scopes.has(server.datastore)

/**
 * The tus server reads a request through `Readable.toWeb`, which copies each buffer unless the stream reports object mode.
 * Collecting those copies costs more than encrypting them. In object mode, the high-water mark counts buffers.
 */
const ZERO_COPY_PROPERTIES = {
  readableObjectMode: { value: true, configurable: true },
  readableHighWaterMark: { value: 1, configurable: true },
}

/**
 * The tus server calls `res.end(callback)`. Middleware such as express-session replaces `end` with a function that writes
 * its first argument as a chunk, and would throw.
 * @param {ServerResponse} res
 */
function supportEndCallback(res) {
  const { end } = res
  res.end = (/** @type {any[]} */ ...parameters) => {
    const [callback] = parameters
    if (typeof callback !== 'function') return Reflect.apply(end, res, parameters)
    finished(res)
      .catch(() => {})
      .then(callback)
    return Reflect.apply(end, res, [])
  }
}

function wrapServer() {
  const { handle, handleWeb } = Server.prototype

  Server.prototype.handle = function (req, res) {
    const scope = resolveScope(this)
    if (!scope) return handle.call(this, req, res)
    const bodyError = findNodeBodyError(/** @type {IncomingMessage} */ (req))
    // A `data` listener of other middleware must not consume the body while the hooks run.
    req.pause()
    Object.defineProperties(req, ZERO_COPY_PROPERTIES)
    supportEndCallback(/** @type {ServerResponse} */ (res))
    /** @type {TusRequest} */
    const current = {
      req,
      serverPath: this.options.path,
      bodyError,
      getHeader: (name) => req.headers[name]?.toString(),
      setHeader: (name, value) => void (res.headersSent || res.setHeader(name, value)),
    }
    const handling = scope.currentRequest.run(current, () => handle.call(this, req, res))
    // `handling` never settles if the connection closes before the response is written.
    scope.track(Promise.race([handling, finished(res)]).catch(() => {}))
    return handling
  }

  Server.prototype.handleWeb = async function (req, /** @type {unknown} */ locals = undefined) {
    const scope = resolveScope(this)
    if (!scope) return handleWeb.call(this, req)
    const getHeader = (/** @type {string} */ name) => req.headers.get(name)
    const bodyError = findBodyError(getHeader, wasReadBeforeHono(req) || req.bodyUsed)
    const headers = new Map()
    const serverPath = this.options.path
    const current = { req, locals, serverPath, bodyError, getHeader, setHeader: headers.set.bind(headers) }
    const response = await scope.currentRequest.run(current, () => handleWeb.call(this, req))
    for (const [name, value] of headers) response.headers.set(name, value)
    return response
  }
}

/**
 * Runs each request of every tus server that uses `datastore` in `scope.currentRequest`.
 * @param {DataStore} datastore
 * @param {RequestScope} scope
 */
export function registerScope(datastore, scope) {
  if (!hasWrappedServer) wrapServer()
  hasWrappedServer = true
  scopes.set(datastore, scope)
}
