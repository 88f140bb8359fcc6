/** X25519 and X-Wing from libsodium, for browsers and Deno, whose WebCrypto lacks X-Wing. */

import { loadSodium } from '#libraries'

/**
 * libsodium throws if a key or a ciphertext is invalid, a low-order point included.
 * @template T
 * @param {() => T} compute
 * @returns {T | null}
 */
function computeOrNull(compute) {
  try {
    return compute()
  } catch {
    return null
  }
}

/** @type {(privateKey: Uint8Array) => Promise<Uint8Array>} */
export const deriveX25519PublicKey = async (privateKey) => (await loadSodium()).crypto_scalarmult_base(privateKey)

/** @type {(privateKey: Uint8Array, publicKey: Uint8Array) => Promise<Uint8Array | null>} */
export async function deriveX25519Secret(privateKey, publicKey) {
  const sodium = await loadSodium()
  return computeOrNull(() => sodium.crypto_scalarmult(privateKey, publicKey))
}

/** @type {import('./contract.js').Kem} */
export const xwing = {
  async derivePublicKey(seed) {
    const pair = (await loadSodium()).crypto_kem_xwing_seed_keypair(seed)
    pair.privateKey.fill(0)
    return pair.publicKey
  },
  async encapsulate(publicKey) {
    const sodium = await loadSodium()
    const result = computeOrNull(() => sodium.crypto_kem_xwing_enc(publicKey))
    return result && { ciphertext: result.ciphertext, secret: result.sharedSecret }
  },
  async decapsulate(ciphertext, seed) {
    const sodium = await loadSodium()
    const { privateKey } = sodium.crypto_kem_xwing_seed_keypair(seed)
    const secret = computeOrNull(() => sodium.crypto_kem_xwing_dec(ciphertext, privateKey))
    privateKey.fill(0)
    return secret
  },
}
