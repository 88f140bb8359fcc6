/** Builds the reply for one file: conditions, range and headers. It runs in Node and in a service worker. */

import * as contentDisposition from 'content-disposition'
import { LRUCache } from '../lru-cache.js'
import { isActiveContent, sanitizeMediaType, UNKNOWN_TYPE } from './media-type.js'
import { planResponse } from './plan.js'

/** @import { FileInfo } from '../container/range-reader.js' */
/** @import { ByteRange } from '../errors.js' */
/** @import { Metadata } from '../format/metadata.js' */
/** @import { Plan, PlannedRequest } from './plan.js' */

/**
 * @typedef {object} Reply
 * @property {number} status
 * @property {Record<string, string>} headers Each replaces any header of its name that the app has set.
 * @property {AsyncIterableIterator<Uint8Array>} [body] Its first buffer is already authenticated. Read it to its end, or
 *   call its `return`.
 * @property {ByteRange} [range] The bytes of the file that `body` yields.
 * @property {(bytes: number, error?: unknown) => void} [onEnd] The sender calls it once, with the number of bytes sent
 *   and, if the body was incomplete, the error.
 */

/**
 * `vault.openRange` for one id.
 * @typedef {(selectRange: (file: FileInfo) => ByteRange | undefined) =>
 *   Promise<{ file: FileInfo, body?: AsyncIterableIterator<Uint8Array> }>} OpenRange
 */

/**
 * @typedef {object} AppHeaders
 * @property {(name: string) => string | null | undefined} [getResponseHeader] Reads a header that the app has set. The
 *   app's Content-Type, Content-Disposition and Cache-Control override the defaults.
 */

/**
 * @template {PlannedRequest} Request
 * @typedef {object} ResponderSettings
 * @property {string} cacheControl
 * @property {boolean} [attachment]
 * @property {boolean | string} [sandbox] Default true. A string lists what the sandbox allows.
 * @property {(id: string, metadata: Metadata) => string | undefined} [getContentType] Default: the metadata's type.
 * @property {(request: Request, id: string, file: FileInfo) => void} [beforeHeaders] Lets the app set its own headers.
 */

const MAX_NAME_LENGTH = 255
const MAX_DESCRIPTIONS = 256

/**
 * @param {'inline' | 'attachment'} type
 * @param {string} path Any string, which may be untrusted.
 * @returns {string}
 */
function formatContentDisposition(type, path) {
  // A long name is truncated at its start, so that it keeps its extension. Bidirectional control characters are
  // replaced, because they could spoof the extension.
  const name = path
    .slice(Math.max(path.lastIndexOf('/'), path.lastIndexOf('\\'), path.length - MAX_NAME_LENGTH - 1) + 1)
    .toWellFormed()
    .replace(/[\p{Cc}\p{Bidi_Control}]/gu, '_')
  // Clients disagree on what bytes past ASCII mean in the plain parameter.
  return contentDisposition.create(name || undefined, { type, fallback: name.replace(/[^ -~]/gu, '_') })
}

/**
 * @template {PlannedRequest & AppHeaders} Request
 * @param {ResponderSettings<Request>} settings
 * @returns {(request: Request, id: string, openRange: OpenRange) => Promise<Reply>} It rejects as `openRange` does,
 *   so there is no reply unless the header, the last chunk and the first chunk of the range are authentic.
 */
export function createResponder({ cacheControl, attachment, sandbox = true, getContentType, beforeHeaders }) {
  const directive = sandbox === true ? 'sandbox' : `sandbox ${sandbox}`
  /**
   * Caches the derived header values by id. A player requests the same file repeatedly, and computing them takes
   * longer than opening a range.
   * @type {LRUCache<string, { name?: string, type?: string, contentType: string, active: boolean, disposition?: string }>}
   */
  const descriptions = new LRUCache({ max: MAX_DESCRIPTIONS })

  /**
   * @param {string} id
   * @param {Metadata} metadata
   */
  function describeFile(id, metadata) {
    const { name, type } = metadata
    const cached = descriptions.get(id)
    if (cached && cached.name === name && cached.type === type) return cached
    const contentType = (getContentType ? getContentType(id, metadata) : sanitizeMediaType(type)) ?? UNKNOWN_TYPE
    const disposition =
      attachment || name ? formatContentDisposition(attachment ? 'attachment' : 'inline', name || id) : undefined
    const description = { name, type, contentType, active: isActiveContent(contentType), disposition }
    descriptions.set(id, description)
    return description
  }

  /**
   * @param {Plan} plan
   * @param {Request} request
   * @param {string} id
   * @param {FileInfo} file
   */
  function addHeaders({ status, headers }, request, id, file) {
    if (status < 400) {
      beforeHeaders?.(request, id, file)
      // Without no-transform, compression middleware would gzip a range.
      const appCacheControl = request.getResponseHeader?.('cache-control')
      if (!appCacheControl?.includes('no-transform'))
        headers['Cache-Control'] = appCacheControl ? `${appCacheControl}, no-transform` : cacheControl
    }
    const { contentType, active, disposition } = describeFile(id, file.metadata)
    const appContentType = request.getResponseHeader?.('content-type')
    if (status < 300) {
      headers['Content-Type'] = appContentType ?? contentType
      if (disposition && !request.getResponseHeader?.('content-disposition'))
        headers['Content-Disposition'] = disposition
    }
    // A 304 needs these too. Its headers replace the cached ones, so one with only the app's policy would remove the
    // sandbox.
    headers['X-Content-Type-Options'] = 'nosniff'
    if (sandbox && (appContentType == null ? active : isActiveContent(appContentType))) {
      const policy = request.getResponseHeader?.('content-security-policy')
      headers['Content-Security-Policy'] = policy ? `${policy}, ${directive}` : directive
    }
  }

  return async (request, id, openRange) => {
    let plan = /** @type {Plan} */ (/** @type {unknown} */ (undefined))
    const { file, body } = await openRange((file) => (plan = planResponse(request, file)).range)
    try {
      addHeaders(plan, request, id, file)
    } catch (error) {
      await body?.return?.()
      throw error
    }
    return { status: plan.status, headers: plan.headers, body, range: plan.range, onEnd: undefined }
  }
}
