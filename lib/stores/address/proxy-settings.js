// Reads the proxy variables as curl does. Node ignores ALL_PROXY, does not exempt the subdomains of a domain in NO_PROXY,
// and silently connects directly if the proxy's URL has no scheme, or one that it does not support.

import { isUtf8 } from 'node:buffer'
import { BlockList, isIP } from 'node:net'
import { ChunkcryptError } from '../../errors.js'

/** @param {string} name In upper case. The lower-case variable takes precedence. */
const readVariable = (name) => process.env[name.toLowerCase()] || process.env[name] || ''

export const hasProxy = () => ['HTTPS_PROXY', 'HTTP_PROXY', 'ALL_PROXY'].some(readVariable)

/** curl's port for a proxy whose URL has none. */
const DEFAULT_PORTS = new Map([
  ['http', '1080'],
  ['https', '443'],
])

/** @param {string} name */
const normalizeName = (name) => name.toLowerCase().replace(/^\*?\.|[[\]]|\.$/g, '')

/**
 * @param {string} address An IP address.
 * @param {string} range An address, with an optional prefix length.
 */
function isInRange(address, range) {
  const family = isIP(address) === 4 ? 'ipv4' : 'ipv6'
  const addressBits = family === 'ipv4' ? 32 : 128
  const [, network = '', prefixLength = addressBits] = /^([^/]+)(?:\/(\d+))?$/.exec(range) ?? []
  if (isIP(network) !== isIP(address) || Number(prefixLength) > addressBits) return false
  const subnets = new BlockList()
  subnets.addSubnet(network, Number(prefixLength), family)
  return subnets.check(address, family)
}

/**
 * Whether NO_PROXY lists `hostname`, a parent domain or a range that contains it, alone or with `port`. No name is resolved.
 * @param {string} hostname
 * @param {number} port
 */
function isExempt(hostname, port) {
  const host = normalizeName(hostname)
  return readVariable('NO_PROXY')
    .split(/[\s,]+/)
    .some((entry) => {
      const [, entryHost = entry, entryPort = port] = /^([^:]+|\[.*\]):(\d+)$/.exec(entry) ?? []
      if (Number(entryPort) !== port) return false
      const name = normalizeName(entryHost)
      return name === '*' || (isIP(host) ? isInRange(host, name) : `.${host}`.endsWith(`.${name}`))
    })
}

/**
 * Splits the credentials off before parsing, because a URL parser ends them at `/`, `?`, `#` or `\`, and would take the
 * user name for the host. A `%` that starts no escape is literal. Messages omit the value, which may hold a password.
 * @param {string} variable
 * @returns {string} A URL with percent-encoded credentials.
 */
function parseProxyVariable(variable) {
  /** @param {string} problem */
  const createError = (problem) => new ChunkcryptError('STORE_FAILED', `${variable} ${problem}.`)
  const [, scheme = 'http', userInfo = '', host = '', port] =
    /^(?:([\w+]+):\/\/)?(?:(.*)@)?(\[.*\]|[^:/@]+)(?::(\d+))?(?:\/[^@]*)?$/s.exec(readVariable(variable).trim()) ?? []
  const defaultPort = DEFAULT_PORTS.get(scheme.toLowerCase())
  const url = defaultPort && host && URL.parse(`${scheme}://${host}:${port ?? defaultPort}`)
  if (!url) throw createError('is not the URL of an HTTP proxy. Set it to http://HOST:PORT')
  /** @param {string} text */
  function normalizeEscapes(text) {
    const parts = text.split(/%([\da-f]{2})/i)
    const bytes = Buffer.concat(parts.map((part, index) => Buffer.from(part, index % 2 ? 'hex' : 'utf8')))
    if (!isUtf8(bytes)) throw createError('has credentials that are not UTF-8. Write a literal "%" as "%25"')
    return encodeURIComponent(bytes.toString())
  }
  const [username, ...passwordParts] = userInfo.split(':')
  url.username = normalizeEscapes(username)
  url.password = normalizeEscapes(passwordParts.join(':'))
  return url.href
}

/**
 * @param {'http:' | 'https:'} protocol
 * @param {string} hostname
 * @param {number} port
 * @returns {string | undefined} The proxy's URL, or undefined for a direct connection.
 */
export function getProxyUrl(protocol, hostname, port) {
  const variable = [protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY', 'ALL_PROXY'].find(readVariable)
  return variable && !isExempt(hostname, port) ? parseProxyVariable(variable) : undefined
}
