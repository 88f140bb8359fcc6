import { argon2 } from 'node:crypto'
import { channel } from 'node:diagnostics_channel'
import { loadNativeSodium } from './libraries.js'

/** @import { Argon2Input } from '../web/libraries.js' */

const { promisify } = process.getBuiltinModule('node:util')

/**
 * Argon2id v1.3, on libuv's thread pool. sodium-native is preferred, because `crypto.argon2` takes 2.4 times as long.
 * @param {Argon2Input} input
 * @returns {Promise<Uint8Array>}
 */
export async function argon2id({ password, salt, memorySize: memory, iterations: passes, parallelism, hashLength }) {
  channel('chunkcrypt:argon2').publish({ memory, passes })
  const sodium = await loadNativeSodium()
  if (!sodium) {
    const parameters = { message: password, nonce: salt, parallelism, tagLength: hashLength, memory, passes }
    return promisify(argon2)('argon2id', parameters)
  }
  const secret = new Uint8Array(hashLength)
  const algorithm = sodium.crypto_pwhash_ALG_ARGON2ID13
  await promisify(sodium.crypto_pwhash_async)(secret, password, salt, passes, memory * 1024, algorithm)
  return secret
}
