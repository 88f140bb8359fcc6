/** Loads the cryptographic packages when a key or a cipher first needs one. */

import { createRequire } from 'node:module'
import { ChunkcryptError, isResourceExhausted } from '../../errors.js'

/** @import { Sodium } from '../wasm-secretbox.js' */

/**
 * The functions in use. sodium-native 5 takes any typed array, which its published types do not say.
 * @typedef {object} NativeSodium
 * @property {(frame: Uint8Array, chunk: Uint8Array, nonce: Uint8Array, key: Uint8Array) => void} crypto_secretbox_easy
 * @property {(chunk: Uint8Array, frame: Uint8Array, nonce: Uint8Array, key: Uint8Array) => boolean} crypto_secretbox_open_easy
 * @property {(out: Uint8Array, password: Uint8Array, salt: Uint8Array, passes: number, memoryBytes: number,
 *   algorithm: number, done: (error: Error | null) => void) => void} crypto_pwhash_async
 * @property {(signature: Uint8Array, message: Uint8Array, secretKey: Uint8Array) => void} crypto_sign_detached
 * @property {(signature: Uint8Array, message: Uint8Array, publicKey: Uint8Array) => boolean} crypto_sign_verify_detached
 * @property {number} crypto_pwhash_ALG_ARGON2ID13
 */

const ADDON_RETRY_MS = 60_000
let addonRetryAt = 0
/** @type {NativeSodium | undefined} */
let addon

/**
 * The WebAssembly build of libsodium.
 * @returns {Promise<Sodium>}
 */
export async function loadSodium() {
  const { default: sodium } = await import('libsodium-wrappers').catch((cause) => {
    const advice = 'Check the installation and the limit of open files (ulimit -n), and try again.'
    throw new ChunkcryptError('IO_FAILED', `libsodium-wrappers did not load. ${advice}`, { cause })
  })
  await sodium.ready
  return sodium
}

/**
 * The optional addon, if it is installed and loads here. A lack of descriptors or memory affects this call alone. Any
 * other failure may be temporary too, since the system's loader gives no code for it. So the addon is tried again
 * after a minute. That needs `require`, because `import()` caches the error of a module that failed to evaluate.
 * @returns {Promise<NativeSodium | undefined>}
 */
export async function loadNativeSodium() {
  if (performance.now() < addonRetryAt || process.env.CHUNKCRYPT_NATIVE === '0') return undefined
  try {
    return (addon ??= /** @type {NativeSodium} */ (createRequire(import.meta.url)('sodium-native')))
  } catch (error) {
    if (!isResourceExhausted(error)) addonRetryAt = performance.now() + ADDON_RETRY_MS
    return undefined
  }
}
