// Node's `fetch` cannot be given a proxy or a certificate authority. If the environment names either, a web address is
// read with this replacement, which is built on node:http and has only what the HTTP store needs of `fetch`.

import http from 'node:http'
import https from 'node:https'
import { ChunkcryptError } from '../../errors.js'
import { ignoreError } from '../errors.js'
import { createHttpAgent, createHttpsAgent } from './agents.js'
import { loadTrust } from './authorities.js'
import { hasProxy } from './proxy-settings.js'

/** @import { SecureContext } from 'node:tls' */
/** @import { Fetch, FetchOptions } from '../http/read.js' */

const REDIRECTS = [301, 302, 303, 307, 308]
const MAX_REDIRECTS = 20

/**
 * @param {URL} url
 * @param {FetchOptions} options
 * @param {http.Agent} agent
 * @returns {Promise<http.IncomingMessage>}
 */
const sendRequest = (url, { method, headers: requestHeaders, signal }, agent) =>
  new Promise((resolve, reject) => {
    const headers = { 'user-agent': 'node', 'accept-encoding': 'identity', ...Object.fromEntries(requestHeaders) }
    const request = (url.protocol === 'https:' ? https : http).request(url, { method, headers, signal, agent })
    // Nothing else listens to the response until its first read, which then meets the error.
    request.on('response', (response) => resolve(response.on('error', ignoreError)))
    request.on('error', reject).end()
  })

/**
 * @param {SecureContext} [secureContext]
 * @returns {Fetch}
 */
function createFetch(secureContext) {
  /** @type {Map<string, http.Agent>} */
  const agents = new Map()
  return async (url, options) => {
    const headers = new Headers(options.headers)
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const agent =
        agents.get(url.origin) ?? (url.protocol === 'https:' ? createHttpsAgent(secureContext) : createHttpAgent(url))
      agents.set(url.origin, agent)
      const response = await sendRequest(url, { ...options, headers }, agent)
      const [status, { location }] = [Number(response.statusCode), response.headers]
      if (!REDIRECTS.includes(status) || !location) {
        const received = Object.entries(response.headers).map(([name, value]) => [name, String(value)])
        const body = /** @type {any} */ (ReadableStream).from(response)
        return { status, headers: new Headers(Object.fromEntries(received)), body }
      }
      response.destroy()
      const next = URL.parse(location, url)
      if (!next || !/^https?:$/.test(next.protocol)) break
      // A password is meant for one server only.
      if (next.origin !== url.origin) headers.delete('authorization')
      url = next
    }
    throw new ChunkcryptError('STORE_FAILED', `${url.origin} redirects in a loop, or to no web address. Check the URL.`)
  }
}

/** @returns {Promise<{ fetch?: Fetch, certificateAdvice: string }>} `fetch` is undefined if the global one suffices. */
export async function connectToWeb() {
  const { secureContext, certificateAdvice } = await loadTrust()
  return { fetch: secureContext || hasProxy() ? createFetch(secureContext) : undefined, certificateAdvice }
}
