// Middleware with which `chunkcrypt serve` serves an imported static site: index pages, charsets and the sandbox.

import { posix } from 'node:path'
import { serve } from '../../adapters/express/index.js'
import { hasCode } from '../../errors.js'
import { resolveContentType } from '../../http/guess-type.js'
import { decodePath } from '../../http/http-error.js'
import { createRequestError } from './error-pages.js'
import { decodeRequestPath } from './html.js'

/** @import { RequestHandler } from 'express' */
/** @import { ServeOptions } from '../../adapters/express/types.js' */
/** @import { Vault } from '../../index.js' */

const INDEX_PAGE = 'index.html'
/** Number of bytes of a text file that are inspected before it is served. */
const SAMPLE_BYTES = 2 ** 20

/**
 * A page may submit a form, and its links may download a file or open a tab. The tab must not inherit the sandbox, which
 * blocks PDFs and video.
 */
const SANDBOX_TOKENS = 'allow-same-origin allow-forms allow-downloads allow-popups allow-popups-to-escape-sandbox'

const FRAME_PATTERN = /<(?:i?frame|embed|object)\b/i
/**
 * Matches any HTML that might have a `<meta http-equiv="refresh">`. An attribute's name cannot contain character
 * references, but UTF-16 (NUL) and ISO-2022-JP (ESC) could hide it from this pattern.
 */
// eslint-disable-next-line no-control-regex
const POSSIBLE_REFRESH_PATTERN = /http-equiv(?!=["']?(?:content-|x-ua-))|[\0\x1b]/i

/**
 * Rewrites a directory request to its index page, if one exists. `?list` requests the listing instead.
 * @param {Vault} vault
 * @returns {RequestHandler}
 */
export const createIndexPageHandler = (vault) => async (req, _, next) => {
  const path = decodeRequestPath(req)
  if (path === undefined || !req.path.endsWith('/') || 'list' in req.query) return next()
  const hasIndexPage = await vault.exists(path + INDEX_PAGE).catch((error) => {
    if (!hasCode(error, 'INVALID_ID')) throw error
  })
  if (hasIndexPage) req.url = req.path + INDEX_PAGE
  next()
}

/**
 * @param {Uint8Array} sample A prefix of the file. A sample of `SAMPLE_BYTES` may end within a character.
 * @returns {boolean}
 */
function isUtf8Prefix(sample) {
  try {
    new TextDecoder('utf-8', { fatal: true }).decode(sample, { stream: sample.length === SAMPLE_BYTES })
    return true
  } catch {
    return false
  }
}

/**
 * Chromium displays no PDF in a frame of a sandboxed page. The Content-Security-Policy blocks scripts, forms and frames
 * for other hosts without the sandbox, but not a refresh, so a page with frames is exempt only if it cannot have one.
 * @param {Uint8Array} html The whole page.
 * @returns {boolean}
 */
function isExemptFromSandbox(html) {
  const text = new TextDecoder('latin1').decode(html)
  return FRAME_PATTERN.test(text) && !POSSIBLE_REFRESH_PATTERN.test(text)
}

/**
 * @param {Vault} vault
 * @param {string} id
 * @param {string | undefined} context
 * @returns {Promise<{ etag: string, type?: string, isExempt: boolean }>} `type` has no charset, and is set only for a
 *   file that is not UTF-8. The default charset would take precedence over the page's `<meta charset>`.
 */
async function inspectTextFile(vault, id, context) {
  await using file = await vault.open(id, { context })
  const sample = await file.read({ start: 0, end: SAMPLE_BYTES - 1 })
  const type = resolveContentType(id, file.metadata)?.split(';')[0]
  return {
    etag: file.etag,
    type: /charset/i.test(file.metadata.type ?? '') || isUtf8Prefix(sample) ? undefined : type,
    isExempt: type === 'text/html' && sample.length === file.size && isExemptFromSandbox(sample),
  }
}

/**
 * Serves a file, with the charset and the sandbox that its content requires.
 * @param {Vault} vault
 * @param {Pick<ServeOptions, 'dotfiles' | 'onError'> & { context?: string }} options
 * @returns {RequestHandler}
 */
export function createFileHandler(vault, options) {
  // No login depends on the path, so a site's link such as `images//a.png` is normalized, as on a static host.
  /** @type {ServeOptions} */
  const sharedOptions = { ...options, fallthrough: false, id: (req) => posix.normalize(`./${decodePath(req.path)}`) }
  const serveSandboxed = serve(vault, { ...sharedOptions, sandbox: SANDBOX_TOKENS })
  const serveExempt = serve(vault, {
    ...sharedOptions,
    sandbox: false,
    setHeaders(res, _, { etag }) {
      // The file may have been replaced since it was inspected.
      if (etag !== res.locals.inspectedEtag) res.append('Content-Security-Policy', `sandbox ${SANDBOX_TOKENS}`)
    },
  })
  return async (req, res, next) => {
    if (req.method !== 'GET' && req.method !== 'HEAD') {
      res.set('Allow', 'GET, HEAD')
      return next(createRequestError(405, 'METHOD_NOT_ALLOWED'))
    }
    const id = decodeRequestPath(req)
    const isText = id && resolveContentType(id, {})?.includes('charset')
    // If the file does not open, `serve` reports the error.
    const text = isText ? await inspectTextFile(vault, id, options.context).catch(() => undefined) : undefined
    if (text?.type) res.setHeader('Content-Type', text.type)
    res.locals.inspectedEtag = text?.etag
    const serveFile = text?.isExempt ? serveExempt : serveSandboxed
    serveFile(req, res, next)
  }
}
