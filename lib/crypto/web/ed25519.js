// This module loads on demand. It does not import primitives.js, which a bundler would then split from the main bundle.
// Its inputs are always in plain ArrayBuffers, and an opened header has shown that WebCrypto is available.

const SEED_BYTES = 32

/** @import { Ed25519, Ed25519Keys } from '../contract.js' */

/** WebCrypto imports a seed only in PKCS #8, where it follows these bytes. */
const PKCS8_PREFIX = '302e020100300506032b657004220420'

/** @type {(length: number) => Uint8Array} */
export const allocate = (length) => new Uint8Array(length)

export function freeBuffer() {}

/** @param {Uint8Array} bytes */
const toBufferSource = (bytes) => /** @type {BufferSource} */ (bytes)

/** @param {Uint8Array} data */
export const sha256 = async (data) => new Uint8Array(await crypto.subtle.digest('SHA-256', toBufferSource(data)))

/**
 * @param {Uint8Array} secretKey It starts with the seed.
 * @param {boolean} [isExtractable]
 */
function importSecretKey(secretKey, isExtractable = false) {
  const der = Uint8Array.of(...Uint8Array.fromHex(PKCS8_PREFIX), ...secretKey.subarray(0, SEED_BYTES))
  return crypto.subtle.importKey('pkcs8', der, 'Ed25519', isExtractable, ['sign']).finally(() => der.fill(0))
}

/** @param {Uint8Array} seed */
export async function deriveEd25519PublicKey(seed) {
  const { x = '' } = await crypto.subtle.exportKey('jwk', await importSecretKey(seed, true))
  return Uint8Array.fromBase64(x, { alphabet: 'base64url' })
}

/**
 * @param {Ed25519Keys} keys
 * @returns {Promise<Ed25519>}
 */
export async function createEd25519({ publicKey, secretKey }) {
  const { subtle } = crypto
  const key = await (secretKey
    ? importSecretKey(secretKey)
    : subtle.importKey('raw', toBufferSource(publicKey), 'Ed25519', false, ['verify']))
  return {
    sign: async (message) => new Uint8Array(await subtle.sign('Ed25519', key, toBufferSource(message))),
    verify: (message, signature) => subtle.verify('Ed25519', key, toBufferSource(signature), toBufferSource(message)),
  }
}
