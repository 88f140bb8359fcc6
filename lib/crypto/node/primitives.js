import { createCipheriv, createDecipheriv, createHmac, hash, hkdfSync, randomFillSync } from 'node:crypto'
import { timingSafeEqual } from 'node:crypto'
import { KEY_BYTES, TAG_BYTES } from '../contract.js'
import { copyAndFree } from './memory.js'

/** @import { ChunkCipher } from '../contract.js' */

/**
 * @param {number} length
 * @returns {Uint8Array}
 */
export const randomBytes = (length) => randomFillSync(new Uint8Array(length))

/**
 * @param {Uint8Array} data
 * @returns {Uint8Array | Promise<Uint8Array>}
 */
export const sha256 = (data) => hash('sha256', data, 'buffer')

/**
 * HMAC-SHA-256.
 * @param {Uint8Array} key
 * @param {Uint8Array} data
 * @returns {Uint8Array | Promise<Uint8Array>}
 */
export const hmac = (key, data) => createHmac('sha256', key).update(data).digest()

/**
 * Checks a 32-byte MAC in constant time.
 * @param {Uint8Array} key
 * @param {Uint8Array} data
 * @param {Uint8Array} mac
 * @returns {boolean | Promise<boolean>}
 */
export const hmacMatches = (key, data, mac) => timingSafeEqual(createHmac('sha256', key).update(data).digest(), mac)

/**
 * HKDF-SHA-256 with 32 bytes of output.
 * @param {Uint8Array} secret
 * @param {Uint8Array} salt
 * @param {Uint8Array} info
 * @returns {Uint8Array | Promise<Uint8Array>}
 */
export const hkdf = (secret, salt, info) => new Uint8Array(hkdfSync('sha256', secret, salt, info, KEY_BYTES))

const GCM_OPTIONS = { authTagLength: TAG_BYTES }

/**
 * AES-256-GCM, with the tag after the ciphertext.
 * @param {Uint8Array} key
 * @returns {ChunkCipher | Promise<ChunkCipher>}
 */
export function gcm(key) {
  return {
    seal(nonce, chunk, frame) {
      const cipher = createCipheriv('aes-256-gcm', key, nonce, GCM_OPTIONS)
      copyAndFree(cipher.update(chunk), frame)
      cipher.final()
      frame.set(cipher.getAuthTag(), chunk.length)
    },
    open(nonce, frame, chunk) {
      const decipher = createDecipheriv('aes-256-gcm', key, nonce, GCM_OPTIONS)
      decipher.setAuthTag(frame.subarray(chunk.length))
      const unchecked = decipher.update(frame.subarray(0, chunk.length))
      try {
        decipher.final()
      } catch {
        return false
      }
      copyAndFree(unchecked, chunk)
      // A result this short may be a file key, so the copy is zeroed.
      if (unchecked.length <= KEY_BYTES && unchecked.length > 0) unchecked.fill(0)
      return true
    },
  }
}
