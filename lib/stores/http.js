import { checkOptions, createTypeError } from '../arguments.js'
import { createHttpReader } from './http/read.js'
import { EXTENSION } from './id.js'
import { NetworkPolicy } from './network/policy.js'
import { createUnsupportedMethods } from './shared/unsupported-methods.js'

/**
 * The platform's own errors would repeat the URL, which may be signed.
 * @param {string | URL} baseUrl
 * @returns {URL}
 */
function parseBaseUrl(baseUrl) {
  if (typeof baseUrl !== 'string' && !(baseUrl instanceof URL))
    throw createTypeError('baseUrl', 'a string or URL', baseUrl)
  let base
  try {
    base = new URL(baseUrl, globalThis.location?.href)
  } catch {
    // Rejected below.
  }
  if (!base || !/^https?:$/.test(base.protocol)) throw new TypeError('"baseUrl" must be an http: or https: URL')
  if (base.username || base.password) {
    throw new TypeError('"baseUrl" must hold no user or password: put an Authorization header in "headers"')
  }
  if (!base.pathname.endsWith('/')) base.pathname += '/'
  return base
}

/**
 * @param {Record<string, string> | Headers} [headers]
 * @returns {Headers}
 */
function parseHeaders(headers) {
  try {
    return new Headers(headers)
  } catch {
    throw new TypeError('"headers" must be an object of valid header names and values')
  }
}

/**
 * Reads each object from `<baseUrl>/<id>.ccr`, on any server or CDN that honours Range. It cannot write or list.
 * @param {string | URL} baseUrl Its query string is sent with every request. In a browser it may be relative.
 * @param {object} [options]
 * @param {Record<string, string> | Headers} [options.headers] Sent with every request.
 * @param {number | string} [options.timeout] The idle timeout: milliseconds, or text. Default `'30s'`.
 * @param {number | string} [options.retryFor] How long to retry during an outage, in milliseconds or as a duration such
 *   as "2m". By default a request gets at most 3 attempts.
 * @returns {import('./contract.js').Store}
 */
export function httpStore(baseUrl, options = {}) {
  const { headers, timeout, retryFor } = checkOptions(options, ['headers', 'timeout', 'retryFor'])
  const networkPolicy = new NetworkPolicy({ retryFor })
  const base = parseBaseUrl(baseUrl)

  /** @param {string} id */
  function locateObject(id) {
    const url = new URL(base)
    url.pathname += id.split('/').map(encodeURIComponent).join('/') + EXTENSION
    return { name: id, url }
  }

  return {
    read: createHttpReader({
      origin: base.origin,
      locate: locateObject,
      headers: parseHeaders(headers),
      networkPolicy,
      timeout,
    }),
    locate: async () => ({ namespace: `http:${base.origin}`, path: base.pathname }),
    ...createUnsupportedMethods(
      'STORE_FAILED',
      'An HTTP store can only read objects by id. Write and list through the store behind it.',
    ),
  }
}
