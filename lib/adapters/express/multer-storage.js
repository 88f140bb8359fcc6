/** A storage engine for multer. */

import { checkOptions } from '../../arguments.js'
import { acquireBody, checkBodyIsWholeFile, decodeUtf8Filename, verifyPart } from '../../http/body.js'
import { checkNoDigest } from '../../http/digest.js'
import { createMalformedFormError } from '../../http/multipart.js'
import { checkVault } from '../../http/options.js'
import { createReceiver } from '../../http/receive.js'
import { RECEIVE_OPTIONS, UploadRules } from '../../http/upload-rules.js'
import { describeRequest } from '../node-upload.js'
import { MulterForm } from './multer-form.js'
import {
  auditedStreams,
  enableEarlyAudit,
  findFieldError,
  streamsWithDecodedName,
  watchForMergedPart,
} from './parser-audit.js'
import { getUploadId } from './route.js'

/** @import { IncomingMessage } from 'node:http' */
/** @import { StoredFile, Vault } from '../../vault/vault.js' */
/** @import { HookRequest } from './request.js' */
/** @import { FormFile, MulterStorageOptions, Request } from './types.js' */

/**
 * @typedef {object} StorageEngine
 * @property {(req: IncomingMessage, file: FormFile, done: (error?: any, stored?: StoredFile) => void) => void} _handleFile
 * @property {(req: IncomingMessage, file: FormFile, done: (error: Error | null) => void) => void}
 *   _removeFile
 */

/** @type {WeakMap<IncomingMessage, MulterForm>} */
const forms = new WeakMap()

/**
 * A storage engine for multer that encrypts each file of a form into a vault as it arrives, and adds `id`, `size`,
 * `metadata` and `etag` to it.
 * @param {Vault} vault
 * @param {MulterStorageOptions} [options]
 * @returns {StorageEngine}
 */
export function multerStorage(vault, options = {}) {
  const rules = new UploadRules(checkOptions(options, RECEIVE_OPTIONS), checkVault(vault))
  const receive = createReceiver(vault, options, rules)
  enableEarlyAudit()
  /** @param {Request} req */
  const getForm = (req) =>
    forms.getOrInsertComputed(
      req,
      () => new MulterForm(req, (error) => rules.classifyError(error, /** @type {HookRequest} */ (req))),
    )
  return {
    _handleFile(message, file, done) {
      const req = /** @type {HookRequest} */ (message)
      const { stream, mimetype: type } = file
      if (!streamsWithDecodedName.has(stream)) file.originalname = decodeUtf8Filename(file.originalname)
      const name = file.originalname
      // An audit that starts at the first file does not see the fields that precede it.
      const fieldError = forms.has(req) || auditedStreams.has(stream) ? undefined : findFieldError(req.body)
      // multer's error for its own limit has no status, and Express then uses the response's.
      stream.once('limit', () => req.res && (req.res.statusCode = 413))
      rules.access.recordArrival(req)
      getForm(req).add(({ write, abort }) => {
        const body = acquireBody(stream)
        watchForMergedPart(stream, (reason) => abort(createMalformedFormError(reason)))
        const request = describeRequest(req, req.res, () => getUploadId(req), stream)
        function open() {
          checkBodyIsWholeFile(request)
          // multer has consumed the start of the request by the time that it calls a storage engine.
          checkNoDigest(request, 'multerStorage()', 'uploadForm()')
          if (fieldError) throw createMalformedFormError(fieldError)
          const getHeader =
            auditedStreams.get(stream) ?? ((key) => (key === 'content-transfer-encoding' ? file.encoding : undefined))
          return { name, type, body: verifyPart(body, { getHeader }) }
        }
        /** @param {unknown} error The rollback waits for later files, which the parser reaches only after this one. */
        function drainAndAbort(error) {
          body.drain()
          return abort(error)
        }
        return receive({ ...request, open, form: { write, abort: drainAndAbort } }, req, { ...file, stream })
      }, done)
    },
    _removeFile(req, file, done) {
      getForm(req)
        .rollBack()
        .then(() => done(null), done)
    },
  }
}
