/** Reads and writes key and password files. `container/key-file.js` parses them into keys. */

import { checkOptions, checkText } from '../arguments.js'
import { decodeText, encodeUtf8 } from '../bytes.js'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { parseHeader } from '../format/header.js'
import { MAX_KEY_TEXT, parseKeys } from '../keys/parse.js'
import { openHandle } from './handles.js'
import { toIoError, toPath } from './io-errors.js'
import { writeOutput } from './output-file.js'

const SECRET_KEY_PATTERN =
  /CC(KEY|PRIV|PRIVPQ)1\w{20}|AGE-SECRET-KEY-|PRIVATE KEY-----|^[\s"']*(0x)?[0-9a-f]{60,68}[\s"']*$/i

/**
 * Notepad and Windows PowerShell save text as UTF-16, or with a byte order mark.
 * @param {Uint8Array} bytes
 * @returns {string}
 */
function detectEncoding([first, second]) {
  if ((first === 0xff && second === 0xfe) || (first > 0 && second === 0)) return 'utf-16le'
  if ((first === 0xfe && second === 0xff) || (first === 0 && second > 0)) return 'utf-16be'
  return 'utf-8'
}

/**
 * Reads a small secret file, passes its bytes to `use`, and then zeroes them. The file may be a pipe.
 * @template T
 * @param {string} path
 * @param {(bytes: Uint8Array) => T | Promise<T>} use
 * @returns {Promise<T>}
 */
export async function withSecretFile(path, use) {
  const buffer = Buffer.alloc(MAX_KEY_TEXT + 1)
  let length = 0
  try {
    await using file = await openHandle(path)
    for (let bytesRead = 1; bytesRead > 0 && length < buffer.length; length += bytesRead) {
      bytesRead = (await file.read(buffer, length, buffer.length - length, null)).bytesRead
    }
  } catch (error) {
    // A key passed instead of a path must not appear in the error's message or cause.
    if (!SECRET_KEY_PATTERN.test(path)) throw toIoError(error, 'read', path)
    throw new ChunkcryptError(
      'INVALID_KEY',
      'A secret key was given where the path of a file is needed. Save it in one.',
    )
  }
  try {
    if (length > MAX_KEY_TEXT) {
      throw new ChunkcryptError(
        'INVALID_KEY',
        `${quote(path)} is over 1 MiB, so it holds no key or password. Check the path.`,
      )
    }
    return await use(buffer.subarray(0, length))
  } finally {
    buffer.fill(0, 0, length)
  }
}

/**
 * Decodes a key file. Invalid byte sequences are tolerated, because they may occur in a comment.
 * @param {Uint8Array} bytes
 * @returns {string}
 */
export const decodeKeyFile = (bytes) => decodeText(bytes, { encoding: detectEncoding(bytes) })

/**
 * Reads the text of a password file, to pass to `password()`. Strips only a byte order mark and one trailing line ending.
 * @param {string | URL} path
 * @returns {Promise<string>}
 */
export async function readPasswordFile(path) {
  const file = toPath('path', path)
  return withSecretFile(file, (bytes) => {
    try {
      return decodeText(bytes, { encoding: detectEncoding(bytes), fatal: true }).replace(/(\r\n|\n|\r)$/, '')
    } catch {
      throw new ChunkcryptError('INVALID_KEY', `${quote(file)} is not Unicode text. Save it as UTF-8.`)
    }
  })
}

/**
 * Writes a key file atomically, readable only by its owner.
 * @param {string | URL} path
 * @param {string} text The output of `key.export()`, one key per line. Lines that start with `#` are comments.
 * @param {{ overwrite?: boolean }} [options] Without `overwrite`, rejects with EXISTS if the file exists.
 * @returns {Promise<void>}
 */
export async function writeKeyFile(path, text, options = {}) {
  const file = toPath('path', path)
  const { overwrite = false } = checkOptions(options, ['overwrite'])
  // Validate `text` first, so that an unparsable key is never reported as saved.
  for (const key of parseKeys(checkText('text', text), 'The key text')) key.destroy()
  await writeKeyBytes(file, encodeUtf8(text), { overwrite })
}

/**
 * Writes a key file, protected or not, as `writeKeyFile` does.
 * @param {string} file
 * @param {Uint8Array} bytes Zeroed afterwards.
 * @param {{ overwrite: boolean }} options
 * @returns {Promise<void>}
 */
export async function writeKeyBytes(file, bytes, { overwrite }) {
  try {
    await writeOutput(file, { overwrite }, ({ write }) => write(bytes))
  } catch (error) {
    if (!hasCode(error, 'EXISTS')) throw error
    const warning = 'If it is a key, whatever only that key opens is lost with it'
    throw new ChunkcryptError('EXISTS', `${quote(file)} already exists. ${warning}, so choose another name.`)
  } finally {
    bytes.fill(0)
  }
}

/**
 * Any container with a password slot can hold a key file. `protectKeyText` uses this unusual chunk size, which
 * identifies its output without the password.
 */
export const PROTECTED_CHUNK_SIZE = 4321

/**
 * Whether `container` was created by `protectKeyText`.
 * @param {Uint8Array} container
 * @returns {Promise<boolean>}
 */
export const isProtectedKey = async (container) => (await parseHeader(container)).chunkSize === PROTECTED_CHUNK_SIZE
