// Detects the end of a form.
//
// multer notifies a storage engine when a form fails, but has no API for one that succeeds: it calls the next handler as
// soon as its parser, busboy, closes. So the parser is looked up among the request's pipe destinations, which are
// private, and its close is delayed. If either step fails, no file is replaced.

import { createConsumedRequestError } from '../../http/body.js'
import { HttpError } from '../../http/http-error.js'
import { createMalformedFormError } from '../../http/multipart.js'
import { auditParser, findParser, isBodyConsumed } from './parser-audit.js'

/** @import { Request } from './types.js' */

const createUnsupportedParserError = () =>
  new HttpError(
    'UNSUPPORTED',
    "multer's parser closed without calling _destroy(), which multerStorage() requires, so the files were not stored. " +
      'Update chunkcrypt, or use multer 2 with busboy 1.',
  )

/**
 * Runs `commit` after the form's last part, and before multer calls the next handler.
 * @param {Request} req
 * @param {object} form
 * @param {(error?: Error) => Promise<void>} form.commit It receives an error if the parser has discarded content. If it
 *   rejects, multer fails the request with that error.
 * @param {(error?: unknown) => void} form.abort Called instead of `commit` if the parser fails.
 * @returns {boolean} False if the parser was not found. Neither function is then called.
 */
export function interceptFormEnd(req, { commit, abort }) {
  const parser = findParser(req)
  if (typeof parser?._destroy !== 'function') return false
  const findDiscardReason = auditParser(parser)
  const findDataLossError = () => {
    if (isBodyConsumed(req, parser)) return createConsumedRequestError('multer')
    const reason = findDiscardReason()
    return reason ? createMalformedFormError(reason) : undefined
  }
  let wasDestroyCalled = false
  const destroy = parser._destroy.bind(parser)
  parser._destroy = (error, callback) => {
    wasDestroyCalled = true
    const finish = (/** @type {Error | null} */ failure) => destroy(failure, callback)
    if (!error) return void commit(findDataLossError()).then(() => finish(null), finish)
    abort()
    finish(error)
  }
  // This runs before multer's own listener, which would report success.
  parser.prependOnceListener('close', () => {
    if (wasDestroyCalled) return
    const error = createUnsupportedParserError()
    abort(error)
    parser.emit('error', error)
  })
  return true
}
