/** X25519 and X-Wing from Node, which needs no WebAssembly for them. */

import { createPrivateKey, createPublicKey, diffieHellman, webcrypto } from 'node:crypto'

const X_WING = 'MLKEM768-X25519'

/** @param {Uint8Array} key */
const importX25519PrivateKey = (key) => createPrivateKey({ key, format: 'raw-private', asymmetricKeyType: 'x25519' })

/** @type {(privateKey: Uint8Array) => Promise<Uint8Array>} */
export const deriveX25519PublicKey = async (privateKey) =>
  new Uint8Array(createPublicKey(importX25519PrivateKey(privateKey)).export({ format: 'raw-public' }))

/**
 * Resolves to null if `publicKey` is a low-order point, for which OpenSSL throws.
 * @type {(privateKey: Uint8Array, publicKey: Uint8Array) => Promise<Uint8Array | null>}
 */
export async function deriveX25519Secret(privateKey, publicKey) {
  const keys = {
    privateKey: importX25519PrivateKey(privateKey),
    publicKey: createPublicKey({ key: publicKey, format: 'raw-public', asymmetricKeyType: 'x25519' }),
  }
  try {
    return diffieHellman(keys)
  } catch {
    return null
  }
}

/** WebCrypto rejects an invalid key or ciphertext with one of these two errors. */
function ignoreInvalidInput(/** @type {Error} */ error) {
  if (error.name === 'DataError' || error.name === 'OperationError') return null
  throw error
}

/** @param {Uint8Array} seed */
const importXwingSeed = (seed) =>
  webcrypto.subtle.importKey('raw-seed', toBufferSource(seed), X_WING, false, ['decapsulateBits'])

/** @param {Uint8Array} bytes */
const toBufferSource = (bytes) => /** @type {Uint8Array<ArrayBuffer>} */ (bytes)

/** @type {import('../contract.js').Kem} */
export const xwing = {
  async derivePublicKey(seed) {
    const publicKey = await webcrypto.subtle.getPublicKey(await importXwingSeed(seed), ['encapsulateBits'])
    return new Uint8Array(await webcrypto.subtle.exportKey('raw-public', publicKey))
  },
  encapsulate: (publicKey) =>
    webcrypto.subtle
      .importKey('raw-public', toBufferSource(publicKey), X_WING, false, ['encapsulateBits'])
      .then((key) => webcrypto.subtle.encapsulateBits(X_WING, key))
      .then(
        ({ ciphertext, sharedKey }) => ({ ciphertext: new Uint8Array(ciphertext), secret: new Uint8Array(sharedKey) }),
        ignoreInvalidInput,
      ),
  decapsulate: async (ciphertext, seed) =>
    webcrypto.subtle
      .decapsulateBits(X_WING, await importXwingSeed(seed), toBufferSource(ciphertext))
      .then((secret) => new Uint8Array(secret), ignoreInvalidInput),
}
