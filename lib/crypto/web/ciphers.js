import { concatBytes, copyBytes } from '../../bytes.js'
import { TAG_BYTES, widenNonce } from '../contract.js'
import { createWasmSecretbox } from '../wasm-secretbox.js'
import { gcm, importKey, importMacKey, getSubtleCrypto, toBufferSource } from './primitives.js'
import { loadSodium } from './libraries.js'

/** @import { ChunkCipher, CipherName } from '../contract.js' */

/**
 * WebCrypto cannot verify a shortened MAC. This compares every byte, wherever the first difference is.
 * @param {Uint8Array} a
 * @param {Uint8Array} b
 */
const isTagEqual = (a, b) => a.reduce((difference, byte, index) => difference | (byte ^ b[index]), 0) === 0

/**
 * @param {Uint8Array} key
 * @param {Uint8Array} macKey
 * @returns {Promise<ChunkCipher>}
 */
async function createCtrHmacCipher(key, macKey) {
  const [aes, mac] = await Promise.all([importKey(key, 'AES-CTR', ['encrypt']), importMacKey(macKey)])
  /** @type {(nonce: Uint8Array, data: Uint8Array) => Promise<Uint8Array>} */
  async function applyKeystream(nonce, data) {
    const algorithm = { name: 'AES-CTR', counter: toBufferSource(widenNonce(nonce, 16)), length: 32 }
    return new Uint8Array(await getSubtleCrypto().encrypt(algorithm, aes, toBufferSource(data)))
  }
  /** @type {(signed: Uint8Array) => Promise<Uint8Array>} */
  const computeTag = async (signed) =>
    new Uint8Array(await getSubtleCrypto().sign('HMAC', mac, toBufferSource(signed)), 0, TAG_BYTES)
  return {
    async seal(nonce, chunk, frame) {
      const ciphertext = await applyKeystream(nonce, chunk)
      frame.set(ciphertext)
      frame.set(await computeTag(concatBytes([nonce, ciphertext])), ciphertext.length)
    },
    async open(nonce, frame, chunk) {
      // The frame is copied, so that what is decrypted is what was checked, even if the frame changes in between.
      const signed = concatBytes([nonce, frame.subarray(0, chunk.length)])
      const tag = copyBytes(frame.subarray(chunk.length))
      if (!isTagEqual(await computeTag(signed), tag)) return false
      chunk.set(await applyKeystream(nonce, signed.subarray(nonce.length)))
      return true
    },
  }
}

/**
 * @param {CipherName} name
 * @param {Uint8Array} key
 * @param {Uint8Array} macKey Used by aes-ctr only.
 * @returns {Promise<ChunkCipher>}
 */
export async function createCipher(name, key, macKey) {
  if (name === 'aes-gcm') return gcm(key)
  if (name === 'aes-ctr') return createCtrHmacCipher(key, macKey)
  return createWasmSecretbox(await loadSodium(), key, (fresh, target) => target.set(fresh))
}
