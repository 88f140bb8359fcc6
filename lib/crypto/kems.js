/** The key encapsulation mechanisms of key pairs. A KEM agrees on a secret with the holder of a 32-byte private key. */

import { deriveX25519PublicKey, deriveX25519Secret, xwing } from '#key-agreement'
import { randomBytes } from '#primitives'
import { concatBytes } from '../bytes.js'
import { KEY_BYTES } from './contract.js'

/** @import { Kem } from './contract.js' */

/**
 * X25519's shared secret does not depend on the encoding of the reader's public key, so that key is appended to it.
 * @param {Uint8Array} shared It is zeroed.
 * @param {Uint8Array} readerPublicKey
 * @returns {Uint8Array}
 */
function appendReaderKey(shared, readerPublicKey) {
  const secret = concatBytes([shared, readerPublicKey])
  shared.fill(0)
  return secret
}

/** @type {Kem} */
const x25519 = {
  derivePublicKey: deriveX25519PublicKey,
  async encapsulate(publicKey) {
    const ephemeral = randomBytes(KEY_BYTES)
    const ciphertext = await deriveX25519PublicKey(ephemeral)
    const shared = await deriveX25519Secret(ephemeral, publicKey)
    ephemeral.fill(0)
    return shared && { ciphertext, secret: appendReaderKey(shared, publicKey) }
  },
  async decapsulate(ciphertext, privateKey) {
    const shared = await deriveX25519Secret(privateKey, ciphertext)
    return shared && appendReaderKey(shared, await deriveX25519PublicKey(privateKey))
  },
}

export const KEMS = { x25519: { ...x25519, publicKeyBytes: 32 }, xwing: { ...xwing, publicKeyBytes: 1216 } }
