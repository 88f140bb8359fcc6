/** AES-GCM for the file keys and the metadata inside a header. */

import { gcm } from '#primitives'
import { TAG_BYTES } from './contract.js'

/**
 * Encrypts one small message with AES-256-GCM, and then zeroes the key.
 * @param {Uint8Array} key
 * @param {Uint8Array} nonce
 * @param {Uint8Array} message
 * @returns {Promise<Uint8Array>}
 */
export async function sealBox(key, nonce, message) {
  const box = new Uint8Array(message.length + TAG_BYTES)
  await (await gcm(key)).seal(nonce, message, box)
  key.fill(0)
  return box
}

/**
 * Opens the output of `sealBox`, and then zeroes the key.
 * @param {Uint8Array} key
 * @param {Uint8Array} nonce
 * @param {Uint8Array} box
 * @returns {Promise<Uint8Array | null>} Null if the tag is wrong.
 */
export async function openBox(key, nonce, box) {
  const message = new Uint8Array(box.length - TAG_BYTES)
  const authentic = await (await gcm(key)).open(nonce, box, message)
  key.fill(0)
  return authentic ? message : null
}
