/** Decrypts SSH private key files: OpenSSH's format (PROTOCOL.key), and encrypted PKCS #8. */

import { createDecipheriv, createPrivateKey } from 'node:crypto'
// @ts-expect-error The package has no type declarations.
import bcrypt from 'bcrypt-pbkdf'

/** @import { DecipherGCM } from 'node:crypto' */

/**
 * Every cipher of `ssh -Q cipher`, with its name in OpenSSL and the lengths of its key and IV.
 * @type {Map<string, [algorithm: string, keyLength: number, ivLength: number]>}
 */
export const OPENSSH_CIPHERS = new Map([
  ['3des-cbc', ['des-ede3-cbc', 24, 8]],
  ['aes128-cbc', ['aes-128-cbc', 16, 16]],
  ['aes192-cbc', ['aes-192-cbc', 24, 16]],
  ['aes256-cbc', ['aes-256-cbc', 32, 16]],
  ['aes128-ctr', ['aes-128-ctr', 16, 16]],
  ['aes192-ctr', ['aes-192-ctr', 24, 16]],
  ['aes256-ctr', ['aes-256-ctr', 32, 16]],
  ['aes128-gcm@openssh.com', ['aes-128-gcm', 16, 12]],
  ['aes256-gcm@openssh.com', ['aes-256-gcm', 32, 12]],
  ['chacha20-poly1305@openssh.com', ['chacha20', 64, 0]],
])

/** OpenSSH's ChaCha20 uses block 0 for the Poly1305 key, so the data starts at block counter 1. The nonce is 0. */
const CHACHA20_IV = Uint8Array.fromHex('01'.padEnd(32, '0'))

/**
 * Decrypts the private section of an OpenSSH key. Only GCM's tag is verified, since `node:crypto` does not expose
 * Poly1305. The caller must validate the plaintext, as CTR and CBC require in any case.
 * @param {{ cipher: string, salt: Uint8Array, rounds: number, ciphertext: Uint8Array, tag: Uint8Array }} section
 *   `cipher` is a key of `OPENSSH_CIPHERS`.
 * @param {string} passphrase
 * @returns {Uint8Array | undefined} Undefined if decryption fails.
 */
export function decryptOpenSshSection({ cipher, salt, rounds, ciphertext, tag }, passphrase) {
  const [algorithm, keyLength, ivLength] = /** @type {[string, number, number]} */ (OPENSSH_CIPHERS.get(cipher))
  const passphraseBytes = new TextEncoder().encode(passphrase)
  const derived = new Uint8Array(keyLength + ivLength)
  try {
    if (bcrypt.pbkdf(passphraseBytes, passphraseBytes.length, salt, salt.length, derived, derived.length, rounds))
      return
    const decipher =
      algorithm === 'chacha20'
        ? createDecipheriv(algorithm, derived.subarray(0, 32), CHACHA20_IV)
        : createDecipheriv(algorithm, derived.subarray(0, keyLength), derived.subarray(keyLength))
    if (algorithm.endsWith('gcm')) /** @type {DecipherGCM} */ (decipher).setAuthTag(tag)
    const plaintext = decipher.setAutoPadding(false).update(ciphertext)
    decipher.final()
    return plaintext
  } catch {
    return undefined
  } finally {
    passphraseBytes.fill(0)
    derived.fill(0)
  }
}

/**
 * @param {Uint8Array} der An EncryptedPrivateKeyInfo.
 * @param {string} passphrase
 * @returns {Uint8Array | undefined} Its PrivateKeyInfo, or undefined if decryption fails.
 */
export function decryptPkcs8(der, passphrase) {
  const encoding = /** @type {const} */ ({ format: 'der', type: 'pkcs8' })
  try {
    return createPrivateKey({ key: Buffer.from(der), passphrase, ...encoding }).export(encoding)
  } catch {
    return undefined
  }
}

const [DER_INTEGER, DER_SEQUENCE] = [0x02, 0x30]
const SCRYPT_OID = '2b06010401da47040b'

/**
 * Returns the work that `decryptPkcs8` would do: the iteration count, or for scrypt the product of N, r and p. Those are
 * the first integers in the structure.
 * @param {Uint8Array} der An EncryptedPrivateKeyInfo.
 * @returns {number} NaN if they are missing.
 */
export function getPkcs8Cost(der) {
  const integers = []
  let isScrypt = false
  for (let offset = 0; offset < der.length;) {
    const [tag, lengthByte = 0] = der.subarray(offset, offset + 2)
    const start = offset + 2 + (lengthByte > 0x80 ? lengthByte - 0x80 : 0)
    const length = lengthByte > 0x80 ? Number.parseInt(der.subarray(offset + 2, start).toHex(), 16) : lengthByte
    // Only BER has other constructed values here.
    if (tag & 0x20 && tag !== DER_SEQUENCE) return NaN
    const end = tag === DER_SEQUENCE ? start : start + length
    if (tag === DER_INTEGER) integers.push(Number.parseInt(der.subarray(start, end).toHex(), 16))
    isScrypt ||= tag === 0x06 && der.subarray(start, end).toHex() === SCRYPT_OID
    offset = end
  }
  return isScrypt ? integers[0] * integers[1] * integers[2] : Number(integers[0])
}
