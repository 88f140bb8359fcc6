// HTTP agents that connect through the proxy that the environment names. The tunnel itself is Node's.

import http from 'node:http'
import https from 'node:https'
import { isRetryable, PROXY_AUTH_REQUIRED_MESSAGE, RequestFailure } from '../network/failures.js'
import { DEFAULT_TIMEOUT } from '../shared/timeout.js'
import { getProxyUrl } from './proxy-settings.js'

/** @import { Duplex } from 'node:stream' */
/** @import { SecureContext } from 'node:tls' */

/** `maxSockets` is the AWS SDK's default. Idle sockets do not keep the process alive. */
const AGENT_OPTIONS = { keepAlive: true, maxSockets: 50 }

/**
 * @param {Error & { statusCode?: number }} cause `statusCode` is that of the proxy's response to CONNECT, if it sent one.
 * @returns {Error}
 */
function translateTunnelError(cause) {
  const status = cause.statusCode
  if (status === undefined) return cause
  const message =
    status === 407 ? PROXY_AUTH_REQUIRED_MESSAGE : `The proxy refused the connection with status ${status}.`
  return new RequestFailure(message, { cause, isTemporary: isRetryable({ status }), wasSent: false })
}

/** Chooses the proxy for each connection, because the AWS SDK uses one agent for several hosts. */
class ProxySelectingAgent extends https.Agent {
  /**
   * @param {https.RequestOptions} options
   * @param {(error: Error | null, socket: Duplex) => void} callback
   */
  createConnection(options, callback) {
    const proxyUrl = getProxyUrl('https:', String(options.host), Number(options.port))
    if (!proxyUrl) return super.createConnection(options, callback)
    const tunnelAgent = new https.Agent({ ...AGENT_OPTIONS, proxyEnv: { HTTPS_PROXY: proxyUrl } })
    // A socket to a proxy that does not respond, or that has refused the tunnel, would keep a failed command from exiting.
    const socket = tunnelAgent.createConnection({ ...options, timeout: DEFAULT_TIMEOUT }, (error, tunnel) => {
      if (error) socket?.destroy()
      callback(error && translateTunnelError(error), tunnel)
    })
    return undefined
  }
}

/**
 * @param {SecureContext} [secureContext] The certificate authorities to trust, in place of Node's default ones.
 * @returns {https.Agent}
 */
export const createHttpsAgent = (secureContext) =>
  new ProxySelectingAgent({ ...AGENT_OPTIONS, ...(secureContext && { secureContext }) })

/**
 * @param {URL} url The agent serves only this URL's origin.
 * @returns {http.Agent}
 */
export function createHttpAgent(url) {
  const proxyUrl = getProxyUrl('http:', url.hostname, Number(url.port || 80))
  return new http.Agent({ ...AGENT_OPTIONS, proxyEnv: { HTTP_PROXY: proxyUrl } })
}
