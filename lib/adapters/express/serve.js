import { checkBoolean, checkOptions, createTypeError } from '../../arguments.js'
import { checkVault } from '../../http/options.js'
import { HttpError } from '../../http/http-error.js'
import { createFileServer, SEND_OPTIONS, SERVE_OPTIONS } from '../../http/serve.js'
import { resolveVault } from '../resolve-vault.js'
import { NodeExchange } from './response.js'
import { getDownloadId } from './route.js'

/** @import { ServerResponse } from 'node:http' */
/** @import { Reply } from '../../http/respond.js' */
/** @import { Vault } from '../../vault/vault.js' */
/** @import { Handler, Next, Request, Response, SendOptions, ServeOptions } from './types.js' */

/**
 * Handles one request. Never rejects, since Express 4 ignores a rejected promise.
 * @param {(exchange: NodeExchange) => Promise<Reply>} serve
 * @param {Request} req
 * @param {Response} res
 * @param {Next} next
 * @param {boolean} fallthrough
 */
async function handleRequest(serve, req, res, next, fallthrough) {
  const exchange = new NodeExchange(req, res)
  const waiting = exchange.waitForSocket()
  if (waiting) await waiting
  try {
    await exchange.send(await serve(exchange))
  } catch (error) {
    if (exchange.signal.aborted) return
    // A request that `authorize` denied must not fall through to the next handler.
    if (fallthrough && error instanceof HttpError && error.status < 500 && error.code !== 'FORBIDDEN') next()
    else next(error)
  }
}

/**
 * Middleware that serves encrypted files as `express.static` serves plain ones. `GET /a.mp4` reads the id `a.mp4`.
 * @param {string | URL | Vault} source A vault, or the directory of a file store.
 * @param {ServeOptions} [options]
 * @returns {Handler}
 */
export function serve(source, options = {}) {
  const { fallthrough = true } = checkOptions(options, [...SERVE_OPTIONS, 'fallthrough', 'bindIds', 'signers'])
  checkBoolean('fallthrough', fallthrough)
  const server = createFileServer(resolveVault(source, options), options, (req) => getDownloadId(req, handler))
  /** @type {Handler} */
  const handler = (req, res, next) => {
    if (req.method === 'GET' || req.method === 'HEAD') handleRequest(server.serve, req, res, next, fallthrough)
    else if (fallthrough) next()
    else res.writeHead(405, { Allow: 'GET, HEAD', 'Content-Length': 0 }).end()
  }
  return handler
}

/**
 * Responds with one file, as `res.sendFile` does. A failure is passed to the app's error handlers.
 * @param {ServerResponse} res
 * @param {Vault} vault
 * @param {string} id
 * @param {SendOptions} [options]
 * @returns {Promise<void>} Resolves when the request has been handled, whatever the outcome.
 */
export function sendFile(res, vault, id, options = {}) {
  const req = /** @type {Request} */ (res?.req)
  if (typeof req?.next !== 'function') throw createTypeError('res', 'an Express response', res)
  if (typeof id !== 'string') throw createTypeError('id', 'a string', id)
  checkOptions(options, SEND_OPTIONS)
  const server = createFileServer(checkVault(vault), { ...options, dotfiles: 'allow' }, () => id)
  return handleRequest(server.serve, req, res, req.next, false).finally(server.release)
}
