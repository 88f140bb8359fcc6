/** Reads key files. This is in container/ because a password-protected key file is itself a container. */

import { statSync } from 'node:fs'
import { checkOptions, checkText } from '../arguments.js'
import { quote } from '../errors.js'
import { hasMagic } from '../format/header.js'
import { toAbsolutePath } from '../fs/directory-path.js'
import { toPath } from '../fs/io-errors.js'
import { decodeKeyFile, isProtectedKey, readPasswordFile, withSecretFile } from '../fs/key-file.js'
import { createLockedKey, getKeyFingerprint, isSshKey, keyFilePaths, unlockKey } from '../keys/key.js'
import { parseKeyText } from '../keys/parse.js'

/** @import { Key, KeyUnlocker } from '../keys/key.js' */

/**
 * @typedef {object} KeyFileOptions
 * @property {string | (() => string | Promise<string>)} [password] Opens an OpenSSH key that has a passphrase, or a
 *   file from `keygen --protect`. A function is called only if the file needs a password.
 */

/** Larger than any key file that `keygen` writes, and small enough to read for each input or output. */
export const MAX_KEY_FILE_BYTES = 64 * 1024

/**
 * @param {Uint8Array} bytes
 * @param {string} origin Names the file in messages.
 * @param {KeyUnlocker} [unlocker]
 * @returns {Promise<Key[]>}
 */
async function parseKeyFile(bytes, origin, unlocker) {
  if (!hasMagic(bytes)) return parseKeyText(decodeKeyFile(bytes), origin, unlocker)
  const { parseProtectedKey } = await import('./protected-key.js')
  return [createLockedKey(await parseProtectedKey(bytes, origin), unlocker)]
}

/**
 * Reads a key file without requesting its password. An encrypted key becomes a locked key.
 * @param {string} file
 * @param {KeyUnlocker} [unlocker] Without it, an encrypted key is an error.
 * @returns {Promise<Key[]>}
 */
export async function readLockedKeyFile(file, unlocker) {
  const keys = await withSecretFile(file, async (bytes) => {
    if (!statSync(file, { throwIfNoEntry: false })?.isFile()) {
      const { recordPipedKeyFile } = await import('../fs/excluded-files.js')
      recordPipedKeyFile(file, bytes)
    }
    return parseKeyFile(bytes, `The key file ${quote(file)}`, unlocker)
  })
  // An SSH key has no checksum. Only conversion can detect damage, so it is converted eagerly.
  for (const key of keys) if (key.type === 'public' || isSshKey(key)) await key.id()
  return keys
}

/**
 * Reads every key in a key file: chunkcrypt keys, age keys, and SSH Ed25519 keys.
 * @param {string | URL} path
 * @param {KeyFileOptions} [options]
 * @returns {Promise<Key[]>}
 */
export async function readKeyFile(path, options = {}) {
  const file = toPath('path', path)
  const { password } = checkOptions(options, ['password'])
  /** @type {string | Promise<string> | undefined} */
  let passwordText
  /** @type {KeyUnlocker} */
  const decryptWithPassword = async (decrypt) =>
    decrypt(checkText('password', await (passwordText ??= typeof password === 'function' ? password() : password)))
  const keys = await readLockedKeyFile(file, password === undefined ? undefined : decryptWithPassword)
  const unlockedKeys = (await Promise.all(keys.map(unlockKey))).flat()
  for (const key of unlockedKeys) if (key.type !== 'public') keyFilePaths.set(key, toAbsolutePath(file))
  return unlockedKeys
}

/**
 * A password has no key id, so it is compared by fingerprint. This does not run Argon2.
 * @param {string} path
 * @param {Key[]} keys
 * @returns {Promise<boolean>} Whether `path` is a password file for one of `keys`.
 */
async function containsAnyPassword(path, keys) {
  const passwordKeys = keys.filter(({ type }) => type === 'password')
  if (passwordKeys.length === 0) return false
  const fingerprints = await Promise.all(passwordKeys.map(getKeyFingerprint))
  const { password } = await import('../keys/password.js')
  try {
    using candidateKey = password(await readPasswordFile(path))
    return fingerprints.includes(await getKeyFingerprint(candidateKey))
  } catch {
    // The file is unreadable, or its content is not a valid password.
    return false
  }
}

/**
 * Whether a file may contain one of `keys`, or the matching private key. It does not prompt for a password, so it
 * cannot inspect a file from `keygen --protect` or encrypted PKCS #8, and assumes that such a file does.
 * @param {string} path
 * @param {Key[]} keys
 * @returns {Promise<boolean>}
 */
export async function mayContainAnyKey(path, keys) {
  if (await containsAnyPassword(path, keys)) return true
  const targetIds = (await Promise.all(keys.map((key) => key.id()))).filter(Boolean)
  /** @param {Uint8Array} bytes */
  async function containsTargetKey(bytes) {
    if (hasMagic(bytes)) return isProtectedKey(bytes)
    const fileKeys = (await parseKeyFile(bytes, path, async () => [])).filter(({ type }) => type !== 'public')
    const ids = await Promise.all(fileKeys.map((key) => key.id()))
    for (const key of fileKeys) key.destroy()
    return ids.some((id) => id === undefined || targetIds.includes(id))
  }
  return targetIds.length > 0 && withSecretFile(path, containsTargetKey).catch(() => false)
}
