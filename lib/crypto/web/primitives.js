/**
 * WebCrypto copies its arguments when it is called. So each function here hands over its key before its first `await`,
 * and the key's owner may zero it at any time afterwards.
 */

import { ChunkcryptError } from '../../errors.js'
import { KEY_BYTES } from '../contract.js'

/** @import { ChunkCipher } from '../contract.js' */

/** @returns {SubtleCrypto} */
export function getSubtleCrypto() {
  if (crypto.subtle) return crypto.subtle
  throw new ChunkcryptError('UNSUPPORTED', 'This page has no WebCrypto. Serve it over HTTPS, or from localhost.')
}

/**
 * WebCrypto refuses a view on shared or resizable memory, so those are copied.
 * @param {Uint8Array} bytes
 * @returns {BufferSource}
 */
export function toBufferSource(bytes) {
  const { buffer } = bytes
  const isPlain = buffer instanceof ArrayBuffer && !buffer.resizable
  return /** @type {BufferSource} */ (isPlain ? bytes : new Uint8Array(bytes))
}

/**
 * @param {Uint8Array} key
 * @param {string | HmacImportParams} algorithm
 * @param {KeyUsage[]} usages
 * @returns {Promise<CryptoKey>}
 */
export const importKey = (key, algorithm, usages) =>
  getSubtleCrypto().importKey('raw', toBufferSource(key), algorithm, false, usages)

/**
 * @param {Uint8Array} key
 * @returns {Promise<CryptoKey>}
 */
export const importMacKey = (key) => importKey(key, { name: 'HMAC', hash: 'SHA-256' }, ['sign', 'verify'])

/**
 * @param {number} length
 * @returns {Uint8Array}
 */
export const randomBytes = (length) => crypto.getRandomValues(new Uint8Array(length))

/**
 * @param {Uint8Array} data
 * @returns {Promise<Uint8Array>}
 */
export const sha256 = async (data) => new Uint8Array(await getSubtleCrypto().digest('SHA-256', toBufferSource(data)))

/**
 * HMAC-SHA-256.
 * @param {Uint8Array} key
 * @param {Uint8Array} data
 * @returns {Promise<Uint8Array>}
 */
export const hmac = async (key, data) =>
  new Uint8Array(await getSubtleCrypto().sign('HMAC', await importMacKey(key), toBufferSource(data)))

/**
 * Checks a 32-byte MAC in constant time.
 * @param {Uint8Array} key
 * @param {Uint8Array} data
 * @param {Uint8Array} mac
 * @returns {Promise<boolean>}
 */
export const hmacMatches = async (key, data, mac) =>
  getSubtleCrypto().verify('HMAC', await importMacKey(key), toBufferSource(mac), toBufferSource(data))

/**
 * HKDF-SHA-256 with 32 bytes of output.
 * @param {Uint8Array} secret
 * @param {Uint8Array} salt
 * @param {Uint8Array} info
 * @returns {Promise<Uint8Array>}
 */
export async function hkdf(secret, salt, info) {
  const algorithm = { name: 'HKDF', hash: 'SHA-256', salt: toBufferSource(salt), info: toBufferSource(info) }
  return new Uint8Array(
    await getSubtleCrypto().deriveBits(algorithm, await importKey(secret, 'HKDF', ['deriveBits']), KEY_BYTES * 8),
  )
}

/**
 * AES-256-GCM, with the tag after the ciphertext.
 * @param {Uint8Array} key
 * @returns {Promise<ChunkCipher>}
 */
export async function gcm(key) {
  const imported = await importKey(key, 'AES-GCM', ['encrypt', 'decrypt'])
  /** @type {(method: 'encrypt' | 'decrypt', nonce: Uint8Array, data: Uint8Array) => Promise<Uint8Array>} */
  const apply = async (method, nonce, data) =>
    new Uint8Array(
      await getSubtleCrypto()[method]({ name: 'AES-GCM', iv: toBufferSource(nonce) }, imported, toBufferSource(data)),
    )
  return {
    seal: async (nonce, chunk, frame) => frame.set(await apply('encrypt', nonce, chunk)),
    async open(nonce, frame, chunk) {
      try {
        const opened = await apply('decrypt', nonce, frame)
        chunk.set(opened)
        // A result this short may be a file key, so WebCrypto's copy is zeroed.
        if (opened.length <= KEY_BYTES) opened.fill(0)
        return true
      } catch (error) {
        if (/** @type {Error} */ (error).name === 'OperationError') return false
        throw error
      }
    },
  }
}
