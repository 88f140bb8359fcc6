import { createCipheriv, createHmac, timingSafeEqual } from 'node:crypto'
import { nativeGcm } from '../../native/gcm.js'
import { TAG_BYTES, widenNonce } from '../contract.js'
import { SECRETBOX_NONCE_BYTES, createWasmSecretbox } from '../wasm-secretbox.js'
import { copyAndFree } from './memory.js'
import { gcm } from './primitives.js'
import { loadNativeSodium, loadSodium } from './libraries.js'

/** @import { ChunkCipher, CipherName } from '../contract.js' */

/**
 * AES-GCM by the native cipher, or by `node:crypto` if the job is too small to amortize its load time.
 * @param {Uint8Array} key
 * @param {number} expectedBytes
 * @returns {ChunkCipher}
 */
function createGcmCipher(key, expectedBytes) {
  const native = nativeGcm.loadAboveThreshold(expectedBytes)
  if (!native) return /** @type {ChunkCipher} */ (gcm(key))
  return {
    seal: (nonce, chunk, frame) => native.seal(key, nonce, chunk, frame),
    open: (nonce, frame, chunk) => native.open(key, nonce, frame, chunk),
  }
}

/**
 * @param {Uint8Array} key
 * @param {Uint8Array} macKey
 * @returns {ChunkCipher}
 */
function createCtrHmacCipher(key, macKey) {
  /** @type {(nonce: Uint8Array, data: Uint8Array) => Uint8Array} */
  const applyKeystream = (nonce, data) => createCipheriv('aes-256-ctr', key, widenNonce(nonce, 16)).update(data)
  /** @type {(nonce: Uint8Array, ciphertext: Uint8Array) => Uint8Array} */
  const computeTag = (nonce, ciphertext) =>
    createHmac('sha256', macKey).update(nonce).update(ciphertext).digest().subarray(0, TAG_BYTES)
  return {
    seal(nonce, chunk, frame) {
      copyAndFree(applyKeystream(nonce, chunk), frame)
      frame.set(computeTag(nonce, frame.subarray(0, chunk.length)), chunk.length)
    },
    open(nonce, frame, chunk) {
      const ciphertext = frame.subarray(0, chunk.length)
      if (!timingSafeEqual(computeTag(nonce, ciphertext), frame.subarray(chunk.length))) return false
      copyAndFree(applyKeystream(nonce, ciphertext), chunk)
      return true
    },
  }
}

/**
 * @param {Uint8Array} key
 * @returns {Promise<ChunkCipher>}
 */
async function createSecretboxCipher(key) {
  const native = await loadNativeSodium()
  if (!native) return createWasmSecretbox(await loadSodium(), key, copyAndFree)
  return {
    seal: (nonce, chunk, frame) =>
      native.crypto_secretbox_easy(frame, chunk, widenNonce(nonce, SECRETBOX_NONCE_BYTES), key),
    open: (nonce, frame, chunk) =>
      native.crypto_secretbox_open_easy(chunk, frame, widenNonce(nonce, SECRETBOX_NONCE_BYTES), key),
  }
}

/**
 * @param {CipherName} name
 * @param {Uint8Array} key
 * @param {Uint8Array} macKey Used by aes-ctr only.
 * @param {number} [expectedBytes] The size of the job. One of unknown size is treated as large.
 * @returns {ChunkCipher | Promise<ChunkCipher>}
 */
export function createCipher(name, key, macKey, expectedBytes = Infinity) {
  if (name === 'aes-gcm') return createGcmCipher(key, expectedBytes)
  return name === 'aes-ctr' ? createCtrHmacCipher(key, macKey) : createSecretboxCipher(key)
}
