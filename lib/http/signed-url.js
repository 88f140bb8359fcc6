/** Signed URLs: a link that authorizes one method on one path and query, until it expires. */

import { hmac, hmacMatches } from '#primitives'
import { checkOptions, checkText, createTypeError } from '../arguments.js'
import { encodeUtf8 } from '../bytes.js'
import { checkDuration } from '../durations.js'
import { HttpError } from './http-error.js'

/** @import { SignOptions, UrlSigner } from '../adapters/url-signer.js' */

/** URL parsers disagree about `\` and `#`, so `sign` emits neither. */
const SIGNED_URL_PATTERN =
  /^(?:https?:\/\/[^/?#\\]*)?(?<target>\/[^#\\]*[?&]expires=(?<expires>\d+))&signature=(?<signature>[0-9a-f]{64})$/

/** The characters that a client would encode, remove or convert. */
const UNSAFE_CHARACTER_PATTERN = /[^!-~]|["<>\\^`{|}]/gu

/**
 * Returns the input of the MAC. The text between delimiters is decoded, because clients and proxies vary its
 * percent-encoding. Nothing else is normalized: a router matches dot segments and repeated parameters as they were sent.
 * @param {string} method
 * @param {string} target The path and the query, including `expires`.
 * @returns {Uint8Array | undefined} Undefined if the percent-encoding is invalid.
 */
function encodeMessage(method, target) {
  try {
    const tokens = target.split(/([/?&=+])/).map(decodeURIComponent)
    return encodeUtf8(JSON.stringify(['chunkcrypt signed URL', method, ...tokens]))
  } catch {
    return undefined
  }
}

/** @param {string} expected */
const createPathError = (expected) =>
  new TypeError(`"path" must ${expected}. Encode each segment of an id with encodeURIComponent().`)

/**
 * Throws if a client would request another path than the one given, or if its query has a parameter of the signature.
 * @param {string} path
 */
function checkSignablePath(path) {
  if (!/^\/(?!\/)[^#]*$/.test(checkText('path', path))) throw createPathError('start with one "/" and have no "#"')
  if (/^[^?]*\/(\.|%2e){1,2}([/?]|$)/i.test(path)) throw createPathError('have no "." or ".." segment')
  if (/\?(.*&)?(expires|signature)([=&]|$)/s.test(path))
    throw createPathError('have no parameter "expires" or "signature"')
}

/**
 * @param {Uint8Array} secret
 * @param {string} path
 * @param {Partial<SignOptions>} [options]
 */
export async function signUrl(secret, path, options = {}) {
  const { expiresIn, method = 'GET' } = checkOptions(options, ['expiresIn', 'method'])
  checkSignablePath(path)
  if (!/^[a-z]+$/i.test(checkText('method', method))) throw createTypeError('method', 'one HTTP method', method)
  const expires = Math.ceil((Date.now() + checkDuration('expiresIn', expiresIn, 1)) / 1000)
  const encodedPath = path.replace(UNSAFE_CHARACTER_PATTERN, encodeURIComponent)
  const target = `${encodedPath}${path.includes('?') ? '&' : '?'}expires=${expires}`
  const message = encodeMessage(method.toUpperCase(), target)
  if (!message) throw createPathError('have valid percent-encoding')
  return `${target}&signature=${(await hmac(secret, message)).toHex()}`
}

/** @type {(secrets: Uint8Array[], message: Uint8Array, signature: Uint8Array) => Promise<boolean>} */
async function isAuthentic(secrets, message, signature) {
  for (const secret of secrets) if (await hmacMatches(secret, message, signature)) return true
  return false
}

/**
 * Checks the signature before the expiry, so that only an authentic link is reported as expired.
 * @param {Uint8Array[]} secrets
 * @param {Parameters<UrlSigner['authorize']>[0]} request
 * @returns {Promise<true>}
 */
export async function verifyRequest(secrets, request) {
  // Below a mount path, Express removes that path from `url`.
  const { method, originalUrl, url } = request ?? {}
  if (typeof method !== 'string' || typeof url !== 'string') throw createTypeError('request', 'a request', request)
  const link = SIGNED_URL_PATTERN.exec(originalUrl ?? url)?.groups
  for (const signedMethod of method === 'HEAD' ? ['GET', 'HEAD'] : [method]) {
    const message = link && encodeMessage(signedMethod, link.target)
    if (!message || !(await isAuthentic(secrets, message, Uint8Array.fromHex(link.signature)))) continue
    if (Date.now() < Number(link.expires) * 1000) return true
    throw new HttpError('FORBIDDEN', 'The link has expired. Request a new one.', { status: 410 })
  }
  throw new HttpError('FORBIDDEN', "The link's signature is missing, or is not valid for this method and URL.")
}
