import { widenNonce } from './contract.js'

/** @import { ChunkCipher } from './contract.js' */
/** @typedef {typeof import('libsodium-wrappers').default} Sodium */

export const SECRETBOX_NONCE_BYTES = 24

/**
 * The secretbox cipher by libsodium's WebAssembly build, which returns each result in new memory.
 * @param {Sodium} sodium
 * @param {Uint8Array} key
 * @param {(fresh: Uint8Array, target: Uint8Array) => void} moveInto Copies such a result to where it belongs.
 * @returns {ChunkCipher}
 */
export function createWasmSecretbox(sodium, key, moveInto) {
  return {
    seal(nonce, chunk, frame) {
      moveInto(sodium.crypto_secretbox_easy(chunk, widenNonce(nonce, SECRETBOX_NONCE_BYTES), key), frame)
    },
    open(nonce, frame, chunk) {
      try {
        moveInto(sodium.crypto_secretbox_open_easy(frame, widenNonce(nonce, SECRETBOX_NONCE_BYTES), key), chunk)
        return true
      } catch (error) {
        // Only its message distinguishes a wrong tag from a failure such as running out of memory.
        if (error instanceof Error && error.message.includes('wrong secret key')) return false
        throw error
      }
    },
  }
}
