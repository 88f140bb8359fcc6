import { createPrivateKey, createPublicKey, sign, verify } from 'node:crypto'
import { KEY_BYTES, SIGNATURE_BYTES } from '../contract.js'
import { loadNativeSodium } from './libraries.js'

/** @import { Ed25519, Ed25519Keys } from '../contract.js' */

export { freeBuffer } from './memory.js'
export { sha256 } from './primitives.js'

/** @type {(length: number) => Uint8Array} */
export const allocate = (length) => Buffer.allocUnsafeSlow(length)

/** libsodium's addon is twice as fast as OpenSSL, which amortizes its load time from this job size. */
const ADDON_THRESHOLD_BYTES = 8 * 2 ** 20

/**
 * @param {Ed25519Keys} keys Borrowed for the lifetime of the result.
 * @param {number} [expectedBytes] The size of the job. One of unknown size is treated as large.
 * @returns {Promise<Ed25519>}
 */
export async function createEd25519({ publicKey, secretKey }, expectedBytes = Infinity) {
  const sodium = expectedBytes >= ADDON_THRESHOLD_BYTES ? await loadNativeSodium() : undefined
  if (sodium) {
    return {
      sign(message) {
        const signature = new Uint8Array(SIGNATURE_BYTES)
        sodium.crypto_sign_detached(signature, message, /** @type {Uint8Array} */ (secretKey))
        return signature
      },
      verify: (message, signature) => sodium.crypto_sign_verify_detached(signature, message, publicKey),
    }
  }
  const key = secretKey
    ? createPrivateKey({ key: secretKey.subarray(0, KEY_BYTES), format: 'raw-private', asymmetricKeyType: 'ed25519' })
    : createPublicKey({ key: publicKey, format: 'raw-public', asymmetricKeyType: 'ed25519' })
  return {
    sign: (message) => sign(null, message, key),
    verify: (message, signature) => verify(null, message, key, signature),
  }
}
