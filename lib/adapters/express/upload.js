import { checkOptions } from '../../arguments.js'
import { parseUploadHeaders } from '../../http/body.js'
import { HttpError } from '../../http/http-error.js'
import {
  createFormReceiver,
  FORM_METHODS,
  FORM_OPTIONS,
  getEtagHeader,
  parseFormHeaders,
} from '../../http/receive-form.js'
import { createReceiver } from '../../http/receive.js'
import { RECEIVE_OPTIONS } from '../../http/upload-rules.js'
import { receiveRequest } from '../node-upload.js'
import { getUploadId, isPatchHandler } from './route.js'

/** @import { FormLimits, FormPart } from '../../http/receive-form.js' */
/** @import { AccessOptions, ReceiveOptions } from '../../http/types.js' */
/** @import { Vault } from '../../vault/vault.js' */
/** @import { HookRequest } from './request.js' */
/** @import { Handler, UploadOptions } from './types.js' */

/** @typedef {AccessOptions<HookRequest> & ReceiveOptions<[req: HookRequest, file: FormPart]> & FormLimits} UploadFormOptions */

/**
 * @param {import('node:http').ServerResponse} res
 * @param {Parameters<typeof getEtagHeader>[0]} stored
 */
function setEtagHeader(res, stored) {
  const { ETag } = getEtagHeader(stored)
  if (ETag && !res.headersSent) res.setHeader('ETag', ETag)
}

/**
 * Middleware that encrypts a raw request body into a vault as it arrives, atomically. It sets `req.file` to
 * `{ id, size, metadata, etag }`, and the response's ETag.
 * @param {Vault} vault
 * @param {UploadOptions} [options]
 * @returns {Handler}
 */
export function upload(vault, options = {}) {
  const receive = createReceiver(vault, checkOptions(options, RECEIVE_OPTIONS))
  /** @type {Handler} */
  const handler = (message, res, next) => {
    const req = /** @type {HookRequest} */ (message)
    // The route's next handler would otherwise report success for a body that was not stored.
    if (req.method === 'PATCH' && isPatchHandler(req, handler)) {
      res.setHeader('Allow', 'PUT, POST')
      return next(new HttpError('UNSUPPORTED', 'upload() accepts PUT and POST, but not PATCH.', { status: 405 }))
    }
    // An app.use() would otherwise let a GET replace a file with an empty one.
    if (req.method !== 'PUT' && req.method !== 'POST') return next()
    const getUrlId = () => getUploadId(req, handler)
    receiveRequest(req, res, getUrlId, parseUploadHeaders, (incoming) => receive(incoming, req)).then((file) => {
      Object.assign(req, { file })
      setEtagHeader(res, file)
      next()
    }, next)
  }
  return handler
}

/**
 * Middleware that encrypts the files of a multipart form into a vault as they arrive, and stores all of them or none. It
 * sets `req.files` to the files, and `req.body` to the other fields.
 * @param {Vault} vault
 * @param {UploadFormOptions} [options]
 * @returns {Handler}
 */
export function uploadForm(vault, options = {}) {
  const receive = createFormReceiver(vault, checkOptions(options, FORM_OPTIONS))
  /** @type {Handler} */
  const handler = (message, res, next) => {
    const req = /** @type {HookRequest} */ (message)
    if (!FORM_METHODS.includes(String(req.method))) return next()
    const getUrlId = () => getUploadId(req, handler)
    receiveRequest(req, res, getUrlId, parseFormHeaders, (incoming) => receive(incoming, req)).then((form) => {
      Object.assign(req, { files: form.files, body: form.fields })
      setEtagHeader(res, form)
      next()
    }, next)
  }
  return handler
}
