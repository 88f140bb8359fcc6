/** `createUrlSigner`. It is in the main entry, so it loads `lib/http/` only at the first use of a signer. */

import { checkOptions, toInputBytes } from '../arguments.js'
import { copyBytes } from '../bytes.js'

/**
 * @typedef {object} SignOptions
 * @property {import('../durations.js').Duration} expiresIn The link's lifetime. The expiry is rounded up to a second.
 * @property {string} [method] Default `'GET'`, which also allows HEAD.
 */

/**
 * @typedef {object} UrlSigner
 * @property {(path: string, options: SignOptions) => Promise<string>} sign Returns `path`, which may have a query, with
 *   the parameters `expires` and `signature` appended.
 * @property {(request: { method?: string, url?: string, originalUrl?: string }) => Promise<true>} authorize Takes the
 *   request of Express, Fastify, `node:http` or fetch. Rejects with status 403 if the signature is missing or wrong, and
 *   with 410 if it is correct and has expired.
 */

const MIN_SECRET_BYTES = 32

/** Detects placeholders such as `Buffer.alloc(32)`. Even 32 random hexadecimal digits practically always have more. */
const MIN_DISTINCT_BYTES = 8

/** @type {typeof import('../http/signed-url.js') | undefined} */
let signedUrl
const loadSignedUrl = async () => (signedUrl ??= await import('../http/signed-url.js'))

/** @param {unknown} secret */
function checkSecret(secret) {
  const bytes = copyBytes(toInputBytes('secret', secret))
  if (bytes.length >= MIN_SECRET_BYTES && new Set(bytes).size >= MIN_DISTINCT_BYTES) return bytes
  throw new RangeError(
    `"secret" must be at least ${MIN_SECRET_BYTES} random bytes or characters. Create one with: openssl rand -hex 32`,
  )
}

/**
 * Creates and verifies links that expire, with HMAC-SHA-256. Pass its `authorize` to any handler.
 * @param {{ secret: string | Uint8Array | readonly (string | Uint8Array)[] }} options Of several secrets, the first
 *   signs, and each is accepted.
 * @returns {UrlSigner}
 */
export function createUrlSigner(options) {
  const { secret } = checkOptions(options, ['secret'])
  const secrets = [secret].flat().map(checkSecret)
  if (secrets.length === 0) throw new RangeError('"secret" must not be an empty array')

  return {
    sign: async (path, signOptions) => (await loadSignedUrl()).signUrl(secrets[0], path, signOptions),
    authorize: async (request) => (await loadSignedUrl()).verifyRequest(secrets, request),
  }
}
