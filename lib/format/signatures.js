/** The signatures of a signed container's frames and metadata: OpenSSH's SSHSIG, as docs/format.md specifies it. */

import { allocate, createEd25519, freeBuffer, sha256 } from '#ed25519'
import { concatBytes, encodeUtf8 } from '../bytes.js'
import { SIGNATURE_BYTES } from '../crypto/contract.js'

/** @import { Ed25519Keys } from '../crypto/contract.js' */
/** @import { AddSignatures } from './frame-cipher.js' */

/** @typedef {Ed25519Keys & { binding: Uint8Array }} SignatureKeys */

/**
 * Calls `next` with the value of `result`, synchronously unless `result` is a promise.
 * @type {<T, U>(result: T | Promise<T>, next: (value: T) => U | Promise<U>) => U | Promise<U>}
 */
const chainResult = (result, next) => (result instanceof Promise ? result.then(next) : next(result))

/**
 * Signs and verifies messages in one namespace. Ed25519 signs the "signed data" of PROTOCOL.sshsig: the magic, and then
 * the namespace, an empty reserved field, the hash's name and the message's hash, each preceded by its length.
 * @param {string} namespace
 * @param {Ed25519Keys} keys
 * @param {number} [expectedBytes]
 */
async function createSshSigner(namespace, keys, expectedBytes) {
  const ed25519 = await createEd25519(keys, expectedBytes)
  const prefix = encodeUtf8(
    `SSHSIG\0\0\0${String.fromCharCode(namespace.length)}${namespace}\0\0\0\0\0\0\0\x06sha256\0\0\0\x20`,
  )
  return {
    /** @param {Uint8Array} message */
    sign: (message) => chainResult(sha256(message), (hash) => ed25519.sign(concatBytes([prefix, hash]))),
    /** @type {(message: Uint8Array, signature: Uint8Array) => boolean | Promise<boolean>} */
    verify: (message, signature) =>
      chainResult(sha256(message), (hash) => ed25519.verify(concatBytes([prefix, hash]), signature)),
  }
}

/** @type {AddSignatures} */
export async function addSignatures(cipher, keys, expectedBytes) {
  const { binding } = keys
  const signer = await createSshSigner('chunkcrypt-frame', keys, expectedBytes)
  /**
   * Lays out `binding || nonce || chunk || signature`, so that the signed message and the cipher's plaintext overlap.
   * @param {Uint8Array} nonce
   * @param {number} chunkLength
   */
  function allocateParts(nonce, chunkLength) {
    const chunkOffset = binding.length + nonce.length
    const bytes = allocate(chunkOffset + chunkLength + SIGNATURE_BYTES)
    bytes.set(binding)
    bytes.set(nonce, binding.length)
    return { bytes, message: bytes.subarray(0, -SIGNATURE_BYTES), plaintext: bytes.subarray(chunkOffset) }
  }
  return {
    seal(nonce, chunk, frame) {
      const { bytes, message, plaintext } = allocateParts(nonce, chunk.length)
      plaintext.set(chunk)
      return chainResult(signer.sign(message), (signature) => {
        plaintext.set(signature, chunk.length)
        return chainResult(cipher.seal(nonce, plaintext, frame), () => freeBuffer(bytes))
      })
    },
    open(nonce, frame, chunk) {
      const { bytes, message, plaintext } = allocateParts(nonce, chunk.length)
      return chainResult(cipher.open(nonce, frame, plaintext), (hasValidTag) =>
        chainResult(hasValidTag && signer.verify(message, plaintext.subarray(chunk.length)), (isValid) => {
          if (isValid) chunk.set(plaintext.subarray(0, chunk.length))
          freeBuffer(bytes)
          return isValid || (hasValidTag && 'forged')
        }),
      )
    },
  }
}

/**
 * Returns the JSON that a metadata signature covers. It omits `id` and an import's `digest`, which a copy rewrites.
 * @param {Record<string, any>} fields All the sealed fields.
 * @returns {string}
 */
export function getSignedJson({ name, type, modified, mode, user, import: marker }) {
  return JSON.stringify({ name, type, modified, mode, user, import: marker && { ...marker, digest: undefined } })
}

/**
 * @param {SignatureKeys} keys
 * @param {string} signedJson From `getSignedJson`.
 */
export async function createMetadataSigner(keys, signedJson) {
  const signer = await createSshSigner('chunkcrypt-metadata', keys, 0)
  const message = concatBytes([keys.binding, encodeUtf8(signedJson)])
  return {
    sign: () => signer.sign(message),
    /** @param {Uint8Array} signature */
    verify: (signature) => signer.verify(message, signature),
  }
}
