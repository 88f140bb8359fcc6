/** `chunkcrypt/fastify`: a plugin that serves and receives a vault's files under a prefix. */

import { STATUS_CODES } from 'node:http'
import { createChildController } from '../abort.js'
import { checkOptions, createTypeError } from '../arguments.js'
import { isFormRequest, parseUploadHeaders } from '../http/body.js'
import { checkCanonicalPath, decodePath, getUrlPath } from '../http/http-error.js'
import { sanitizeMediaType, UNKNOWN_TYPE } from '../http/media-type.js'
import { checkVault } from '../http/options.js'
import { createFormReceiver, FORM_OPTIONS, getEtagHeader, parseFormHeaders } from '../http/receive-form.js'
import { createReceiver } from '../http/receive.js'
import { createFileServer, SERVE_OPTIONS } from '../http/serve.js'
import { toResponseBody } from '../http/web.js'
import { NodeExchange } from './express/response.js'
import { receiveRequest } from './node-upload.js'

/** @import { Readable } from 'node:stream' */
/** @import { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify' */
/** @import { FormLimits, FormPart } from '../http/receive-form.js' */
/** @import { AccessOptions, HeaderOptions, ReceiveOptions } from '../http/types.js' */
/** @import { Vault } from '../vault/vault.js' */

/**
 * @typedef {object} RouteOptions
 * @property {Vault} vault
 * @property {('GET' | 'HEAD' | 'PUT' | 'POST')[]} [methods] The methods to add routes for. Default: all four.
 */

/**
 * @typedef {RouteOptions & AccessOptions<FastifyRequest> & HeaderOptions<FastifyReply> &
 *   ReceiveOptions<[request: FastifyRequest, file?: FormPart]> & FormLimits} PluginOptions
 */

const METHODS = ['GET', 'HEAD', 'PUT', 'POST']

/** Fastify applies these itself, and also passes them to the plugin. */
const REGISTER_OPTIONS = ['prefix', 'logLevel', 'logSerializers']

/**
 * The router decodes the prefix too, so the spelling of the whole path is checked.
 * @param {FastifyRequest} request
 * @returns {string} The decoded path below the prefix.
 */
function getSubpath({ url, params }) {
  // `decodePath` rejects a NUL, which the router accepts.
  decodePath(checkCanonicalPath(getUrlPath(url)))
  return /** @type {Record<string, string>} */ (params)['*'] ?? ''
}

/**
 * Fastify's default error handler sends the `code` and the `message` of every error.
 * @param {any} error
 * @returns {never}
 */
function throwPublicError(error) {
  if (!(error.status >= 500)) throw error
  const { status, cause = error } = error
  throw Object.assign(new Error(STATUS_CODES[status], { cause }), { status, statusCode: status })
}

/**
 * Fastify answers 415 to a malformed Content-Type, such as a recorder's `video/webm;codecs=vp8,opus`. This hook masks the
 * header, and `request.raw` keeps the original.
 * @param {FastifyRequest} request
 */
async function maskMalformedType(request) {
  const type = request.headers['content-type']
  const validType = sanitizeMediaType(type) ?? UNKNOWN_TYPE
  if (type !== undefined && type !== validType) request.headers = { ...request.headers, 'content-type': validType }
}

/**
 * Adds routes under the prefix: GET and HEAD serve a file, and PUT and POST store a raw body or a form. Use it as
 * `app.register(chunkcrypt, { vault, prefix })`.
 * @param {FastifyInstance} app
 * @param {PluginOptions} options
 * @returns {Promise<void>}
 */
export async function chunkcrypt(app, options) {
  checkOptions(options, ['vault', 'methods', ...new Set([...SERVE_OPTIONS, ...FORM_OPTIONS]), ...REGISTER_OPTIONS])
  const { vault, methods = METHODS } = options
  if (!Array.isArray(methods) || !methods.every((method) => METHODS.includes(method)))
    throw createTypeError('methods', 'an array of "GET", "HEAD", "PUT" and "POST"', methods)
  if (app.prefix.replaceAll('::', '').includes(':') && !options.id)
    throw new TypeError('"id" must be given if "prefix" has a parameter, or different URLs would share one file')
  const server = createFileServer(checkVault(vault), options, getSubpath)
  const receiveFile = createReceiver(vault, options)
  const receiveForm = createFormReceiver(vault, options)
  /** @type {WeakMap<FastifyRequest, Readable>} The streams that the app's `preParsing` hooks returned. */
  const hookPayloads = new WeakMap()

  /** @type {(request: FastifyRequest, reply: FastifyReply) => Promise<unknown>} */
  async function handleDownload(request, reply) {
    const connection = new NodeExchange(request.raw, reply.raw)
    await connection.waitForSocket()
    const controller = createChildController(connection.signal)
    try {
      const fileReply = await server.serve({
        req: request,
        res: reply,
        method: request.method,
        signal: controller.signal,
        getHeader: (name) => connection.getHeader(name),
        getResponseHeader: (name) => reply.getHeader(name)?.toString(),
      })
      /** @type {typeof fileReply.onEnd} */
      const onEnd = (bytes, error) => {
        fileReply.onEnd?.(bytes, error)
        // Fastify would close an HTTP/2 stream with NO_ERROR, which a client may take for the end of the file.
        if (error !== undefined && request.raw.httpVersionMajor === 2)
          reply.raw.destroy(new Error('The rest of the file could not be read.'))
      }
      const body = await toResponseBody({ ...fileReply, onEnd }, controller)
      return reply.code(fileReply.status).headers(fileReply.headers).send(body)
    } catch (error) {
      controller.detach()
      return connection.signal.aborted ? reply.hijack() : throwPublicError(error)
    }
  }

  /** @type {(request: FastifyRequest, reply: FastifyReply) => Promise<unknown>} */
  async function handleUpload(request, reply) {
    const { raw } = request
    const getUrlId = () => getSubpath(request) || undefined
    const storing = isFormRequest(raw.headers['content-type'])
      ? receiveRequest(raw, reply.raw, getUrlId, parseFormHeaders, (incoming) => receiveForm(incoming, request))
      : receiveRequest(raw, reply.raw, getUrlId, parseUploadHeaders, (incoming) => receiveFile(incoming, request))
    const stored = await storing.catch((error) => {
      // An unread stream that `raw` is piped to would block the connection.
      hookPayloads.get(request)?.resume()
      return throwPublicError(error)
    })
    return reply.code(201).headers(getEtagHeader(stored)).send(stored)
  }

  // Bodies are left unread. The plugin is encapsulated, so the app's other routes keep their parsers.
  app.removeAllContentTypeParsers()
  app.addContentTypeParser('*', (request, payload, done) => {
    if (payload !== request.raw) hookPayloads.set(request, payload)
    done(null)
  })
  for (const method of methods) {
    // By default, @fastify/compress ignores `no-transform`, and labels a stored gzip file as an encoding, which clients decode.
    const route =
      method === 'GET' || method === 'HEAD'
        ? { handler: handleDownload, exposeHeadRoute: false, compress: /** @type {const} */ (false) }
        : { handler: handleUpload, preParsing: maskMalformedType }
    for (const url of ['/', '/*']) app.route({ method, url, ...route })
  }
}

export default chunkcrypt
