// How `chunkcrypt serve` responds to a failed request: with a redirect to a directory, or with an error page.

import { decodeRequestPath, encodeUrlPath, escapeHtml, renderLink, sendPage } from './html.js'

/** @import { ErrorRequestHandler } from 'express' */
/** @import { Vault } from '../../index.js' */

const { STATUS_CODES } = process.getBuiltinModule('node:http')

const DAMAGED = 'The file is damaged. Run <code>chunkcrypt verify</code> on it for details.'

/**
 * HTML by error code. An error's own message can name the store's location, so it goes only to the terminal.
 * @type {Record<string, string | undefined>}
 */
const REASONS = {
  NOT_FOUND: 'There is no file or directory at this path.',
  INVALID_ID: 'The path is malformed, or is outside the served directory.',
  DOTFILE: 'Names that start with a dot are served only with <code>--dotfiles</code>.',
  METHOD_NOT_ALLOWED: 'The server is read-only: it accepts only GET and HEAD.',
  WRONG_KEY: 'The file is encrypted with another key. Restart the server with that key too.',
  WRONG_CONTEXT:
    'The file was moved or renamed, or needs another <code>--context</code>. To serve moved files, add <code>--ignore-ids</code>.',
  STORE_FAILED: 'The storage could not be read. The terminal that runs the server shows the cause.',
  NOT_A_CONTAINER: DAMAGED,
  TRUNCATED: DAMAGED,
  HEADER_DAMAGED: DAMAGED,
  CHUNK_DAMAGED: DAMAGED,
  END_DAMAGED: DAMAGED,
}

/**
 * @param {number} status
 * @param {'DOTFILE' | 'METHOD_NOT_ALLOWED'} code
 */
export const createRequestError = (status, code) => Object.assign(new Error(code), { status, statusCode: status, code })

/**
 * @param {Vault} vault
 * @param {string} prefix
 * @returns {Promise<boolean>} Whether an id starts with `prefix`.
 */
const hasEntries = async (vault, prefix) => (await Array.fromAsync(vault.list({ prefix, limit: 1 }))).length > 0

/**
 * Redirects a request for a directory without a trailing slash to that directory, with the same query.
 * @param {Vault} vault
 * @returns {ErrorRequestHandler}
 */
export const createDirectoryRedirectHandler = (vault) => async (error, req, res, next) => {
  const path = decodeRequestPath(req)
  if (error.code !== 'NOT_FOUND' || !path || !(await hasEntries(vault, `${path}/`))) return next(error)
  res.redirect(encodeUrlPath(`${path}/`) + req.url.replace(/^[^?]*/, ''))
}

/**
 * Sends the reason for an error, and a link to the listing of the parent directory or, if that has none, of the root.
 * @param {Vault} vault
 * @param {(error: unknown, req: { url?: string }) => void} onError
 * @returns {ErrorRequestHandler}
 */
export const createErrorPageHandler = (vault, onError) => async (error, req, res, next) => {
  // An error with `statusCode` is the client's, or `serve` has already reported it.
  if (!error.statusCode) onError(error, req)
  if (res.headersSent) return next(error)
  const { status = 500, code } = error
  const path = decodeRequestPath(req) ?? req.path.slice(1)
  const parent = path.slice(0, path.lastIndexOf('/', path.length - 2) + 1)
  const canList = !['DOTFILE', 'INVALID_ID', 'STORE_FAILED'].includes(code)
  const directory = canList && (await hasEntries(vault, parent).catch(() => false)) ? parent : ''
  const title = `${status} ${STATUS_CODES[status]}`
  const body = `<h1>${title}</h1>
<p>/${escapeHtml(path)}
<p>${REASONS[code] ?? 'The request failed. The terminal that runs the server shows the cause.'}
<p>${renderLink(`${encodeUrlPath(directory)}?list`, `List the files in /${directory}`)}`
  sendPage(res.status(status), title, body)
}
