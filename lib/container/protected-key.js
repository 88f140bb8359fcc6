/** A protected key file is an ordinary container with a password, whose plaintext is a key file. */

import { copyBytes } from '../bytes.js'
import { ChunkcryptError, hasCode } from '../errors.js'
import { parseHeader } from '../format/header.js'
import { SLOT } from '../format/slots.js'
import { decodeKeyFile, PROTECTED_CHUNK_SIZE } from '../fs/key-file.js'
import { parseKeys } from '../keys/parse.js'
import { password } from '../keys/password.js'
import { decrypt, encrypt } from './in-memory.js'

/** @import { EncryptedKey, Key } from '../keys/key.js' */

/**
 * Returns the content of a protected key file.
 * @param {string} text
 * @param {Key} key A password.
 * @returns {Promise<Uint8Array>}
 */
export const protectKeyText = (text, key) => encrypt(text, { key, chunkSize: PROTECTED_CHUNK_SIZE })

/**
 * Validates the header of a protected key file.
 * @param {Uint8Array} bytes They are copied.
 * @param {string} origin Names the file in messages.
 * @returns {Promise<EncryptedKey>}
 */
export async function parseProtectedKey(bytes, origin) {
  const container = copyBytes(bytes)
  /** @type {(error: any) => never} */
  function throwKeyFileError(error) {
    if (hasCode(error, 'WRONG_KEY')) {
      throw new ChunkcryptError('WRONG_KEY', `${origin} does not open with that password. Try again.`)
    }
    if (!hasCode(error, 'TRUNCATED', 'HEADER_DAMAGED', 'CHUNK_DAMAGED', 'END_DAMAGED')) throw error
    throw new ChunkcryptError('INVALID_KEY', `${origin} is encrypted, and damaged. Use another copy.`, { cause: error })
  }
  const { slots, bound } = await parseHeader(container).catch(throwKeyFileError)
  if (bound || !slots.some(({ type }) => type === SLOT.password)) {
    throw new ChunkcryptError('INVALID_KEY', `${origin} is an encrypted file. Check the order of the arguments.`)
  }
  return {
    name: origin,
    async decrypt(passwordText) {
      const key = password(passwordText)
      const plaintext = await decrypt(container, { key })
        .catch(throwKeyFileError)
        .finally(() => key.destroy())
      const text = decodeKeyFile(plaintext)
      plaintext.fill(0)
      return parseKeys(text, origin)
    },
  }
}
