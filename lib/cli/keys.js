import { existsSync } from 'node:fs'
import { readLockedKeyFile } from '../container/key-file.js'
import { createPool } from '../engine/pool.js'
import { readPasswordFile } from '../fs/key-file.js'
import { isSshKey, keyFilePaths, unlockKey } from '../keys/key.js'
import { parseKeys } from '../keys/parse.js'
import { checkSecretText } from './encoding.js'
import { hasCode, getErrorMessage, UsageError } from './failures.js'
import { quote, warn } from './terminal.js'

/** @import { Key, Pool } from '../index.js' */
/** @import { KeyUnlocker } from '../keys/key.js' */
/** @import { KeyFlags, ReadFlags } from './flags.js' */

/**
 * @param {string} text
 * @returns {Promise<Key>}
 */
async function createPasswordKey(text) {
  // Loaded lazily, because a command that uses a key file does not need it.
  const { password } = await import('../keys/password.js')
  try {
    // `checkSecretText` decides whether U+FFFD is allowed.
    return password(text, { allowReplacementCharacter: true })
  } catch (error) {
    throw new UsageError(`Invalid password: ${getErrorMessage(error).replace('"text"', 'it')}.`)
  }
}

/**
 * Rejects "-" as the path of a key or password file. It means standard input only as an input argument.
 * @param {string} path
 * @returns {string} The same path.
 */
function validateSecretPath(path) {
  if (path !== '-' || existsSync(path)) return path
  throw new UsageError('"-" is not a file. To read a key or a password from standard input, use /dev/stdin.')
}

/**
 * @param {string} path
 * @returns {Promise<string>}
 */
async function readPasswordText(path) {
  const text = await readPasswordFile(validateSecretPath(path))
  if (text === '') {
    throw new UsageError(`The password file ${quote(path)} is empty. Put the password in it, and nothing else.`)
  }
  if (/^\s|\s$|[\r\n]/.test(text)) {
    warn(`The password file ${quote(path)} has extra lines or outer spaces. They count as part of the password.`)
  }
  return text
}

/**
 * @param {string} path
 * @returns {Promise<Key>}
 */
export const readPasswordKey = async (path) => createPasswordKey(await readPasswordText(path))

/**
 * @param {{ label?: string, confirm?: boolean, writing?: boolean, alternative?: string }} options `writing` means that the
 *   password will be used to encrypt. `alternative` names the non-interactive way to supply it.
 * @returns {Promise<string>}
 */
async function promptForText({ label, confirm = false, writing = confirm, alternative }) {
  const { readPasswordFromTerminal } = await import('./prompt.js')
  const text = await readPasswordFromTerminal({ label, confirm, alternative })
  checkSecretText('password', text, { writing })
  return text
}

/**
 * @param {Parameters<typeof promptForText>[0]} options
 * @returns {Promise<Key>}
 */
export const promptForPassword = async (options) => createPasswordKey(await promptForText(options))

/**
 * Reads or prompts for the password of a new key file from `keygen --protect`.
 * @param {KeyFlags} flags
 * @returns {Promise<Key>}
 */
export const getNewKeyPassword = ({ keyPasswordFile }) =>
  keyPasswordFile
    ? readPasswordKey(keyPasswordFile)
    : promptForPassword({ label: 'Password for the new key', confirm: true, alternative: '--key-password-file' })

/**
 * The contents of --key-password-file, read once for all key files because it may be a pipe.
 * @type {Promise<string> | undefined}
 */
let keyPassword

/** As ssh's NumberOfPasswordPrompts. */
const MAX_PROMPT_COUNT = 3

/**
 * Reads a key file. The password of an encrypted key is requested when a container first needs that key.
 * @param {string} path
 * @param {KeyFlags} flags
 * @param {{ needsIds?: boolean }} [options] `needsIds` unlocks at once each key whose file does not show its id.
 * @returns {Promise<Key[]>}
 */
export async function readKeys(path, { keyPasswordFile }, { needsIds = true } = {}) {
  /** @type {KeyUnlocker} */
  async function decryptWithPassword(decrypt) {
    if (keyPasswordFile) return decrypt(await (keyPassword ??= readPasswordText(keyPasswordFile)))
    for (let promptCount = 1; ; promptCount++) {
      const label = `${promptCount > 1 ? 'Incorrect. ' : ''}Password for the key file ${quote(path)}`
      try {
        return await decrypt(await promptForText({ label, alternative: '--key-password-file' }))
      } catch (error) {
        if (!hasCode(error, 'WRONG_KEY') || promptCount === MAX_PROMPT_COUNT) throw error
      }
    }
  }
  const keys = []
  for (const key of await readLockedKeyFile(validateSecretPath(path), decryptWithPassword)) {
    keys.push(...(needsIds && key.type === 'private' && !(await key.id()) ? await unlockKey(key) : [key]))
  }
  return keys
}

/**
 * Whether `value` is a literal public key and not a file path. A word with an extension, such as `age1.txt`, is a path.
 * An SSH key is recognized by its base64 instead, because its comment may end in `.com`.
 * @param {string} value
 */
function isKeyText(value) {
  const isOneWordKey = /^\s*(ccpub|age1|ssh-)/i.test(value) && !/[./\\]\w{1,8}$/.test(value)
  return (isOneWordKey || /\sAAAA\w{8}/.test(value)) && !existsSync(value)
}

/**
 * @param {string} value A public key, or the path of a key file.
 * @param {KeyFlags} [flags]
 * @returns {Promise<Key[]>}
 */
export async function readKeyArgument(value, flags = {}) {
  return isKeyText(value) ? parseKeys(value, 'The public key') : readKeys(value, flags)
}

/**
 * @param {string} flag
 * @param {string} value A value for `readKeyArgument`, or a slot name as "inspect" prints it.
 * @param {KeyFlags} [flags]
 * @returns {Promise<(Key | string)[]>}
 */
export async function readKeyOrName(flag, value, flags) {
  if (value === '') throw new UsageError(`${flag} is empty. Check for an unset shell variable.`)
  const { isSlotName } = await import('../keys/slot-changes.js')
  if (isSlotName(value)) return [value]
  return readKeyArgument(value, flags).catch((error) => {
    if (!hasCode(error, 'NOT_FOUND')) throw error
    const kinds = 'a key id of 16 hex digits (see "inspect"), a key file, a public key, "password" or "service:NAME"'
    throw new UsageError(`${flag} takes ${kinds}.`)
  })
}

/**
 * Reads the value of `-r`. The flag implies that this host cannot decrypt its own output, so any key that can decrypt is
 * rejected.
 * @param {string} value
 * @returns {Promise<Key[]>}
 */
export async function readRecipients(value) {
  const keys = isKeyText(value) ? await readKeyArgument(value) : await readKeys(value, {}, { needsIds: false })
  const nonPublicKey = keys.find(({ type }) => type !== 'public')
  if (!nonPublicKey) return keys
  throw new UsageError(
    `-r takes public keys, but received a ${nonPublicKey.type} key, which can also decrypt. Specify a public key, or use -k.`,
  )
}

/**
 * @param {string} value A value of --signer. A file may hold recipients of other kinds too, which are skipped.
 * @returns {Promise<Key[]>} At least one.
 */
async function readSigners(value) {
  if (value === '') throw new UsageError('--signer is empty. Check for an unset shell variable.')
  const keys = isKeyText(value) ? await readKeyArgument(value) : await readKeys(value, {}, { needsIds: false })
  if (keys.some(({ type }) => type !== 'public'))
    throw new UsageError('--signer takes public keys. Specify a .pub file.')
  if (!keys.some(isSshKey)) throw new UsageError('--signer needs an ssh-ed25519 key, because no other kind can sign.')
  return keys
}

/**
 * Reads --sign and --signer. A passphrase is requested at once, before any input is consumed.
 * @param {KeyFlags} flags
 * @returns {Promise<{ signingKey?: Key, signers?: Key[] }>}
 */
export async function loadSigningOptions(flags) {
  const signers = flags.signer && { signers: (await Array.fromAsync(flags.signer, readSigners)).flat() }
  if (flags.sign === undefined) return { ...signers }
  const keys = (await Array.fromAsync(await readKeys(flags.sign, flags), unlockKey)).flat()
  if (keys.length === 1 && keys[0].type === 'private' && isSshKey(keys[0])) {
    keyFilePaths.set(keys[0], flags.sign)
    return { ...signers, signingKey: keys[0] }
  }
  throw new UsageError('--sign takes a file with one Ed25519 SSH private key. Make one with "ssh-keygen -t ed25519".')
}

/**
 * Returns the key and password file paths in the flags, which no output may overwrite.
 * @param {KeyFlags} flags
 * @returns {string[]}
 */
export const getKeyPaths = ({ key = [], recipient = [], passwordFile = [], keyPasswordFile, sign, signer = [] }) => [
  ...key,
  ...recipient,
  ...passwordFile,
  ...signer,
  ...[keyPasswordFile, sign].filter((path) => path !== undefined),
]

/**
 * @typedef {object} KeyUsage
 * @property {boolean} [confirm] The keys are for new containers, so a password is prompted for twice.
 * @property {boolean} [writing] The keys will be used to encrypt. Defaults to `confirm`.
 * @property {boolean} [needsIds] See `readKeys`. Defaults to `writing`.
 * @property {boolean} [unlocksAll] Requests every key file's password at once. Implied by --remove-source, which decrypts.
 * @property {boolean} [optional] Allows an empty result.
 * @property {(keys: Key[]) => void} [onRecipients] Receives the keys of each -r value, which is read once because it may
 *   be a pipe.
 */

/**
 * Loads the keys that the flags specify. Falls back to CHUNKCRYPT_KEY and CHUNKCRYPT_PASSWORD only if there are none.
 * @param {ReadFlags} flags
 * @param {KeyUsage} [use]
 * @returns {Promise<Key[]>} At least one, unless `optional`.
 */
export async function loadKeys(
  flags,
  { confirm = false, writing = confirm, needsIds = writing, unlocksAll, optional = false, onRecipients } = {},
) {
  checkSecretText('context', flags.context, { writing: confirm })
  const keys = []
  for (const path of flags.key ?? []) keys.push(...(await readKeys(path, flags, { needsIds })))
  for (const value of flags.recipient ?? []) {
    const recipients = await readRecipients(value)
    onRecipients?.(recipients)
    keys.push(...recipients)
  }
  for (const path of flags.passwordFile ?? []) keys.push(await readPasswordKey(path))
  if (flags.password) keys.push(await promptForPassword({ confirm, writing }))
  if (keys.length > 0)
    return unlocksAll || 'removeSource' in flags ? (await Array.fromAsync(keys, unlockKey)).flat() : keys

  const { CHUNKCRYPT_KEY, CHUNKCRYPT_PASSWORD } = process.env
  if (CHUNKCRYPT_KEY) keys.push(...parseKeys(CHUNKCRYPT_KEY, 'CHUNKCRYPT_KEY'))
  checkSecretText('password', CHUNKCRYPT_PASSWORD, { writing })
  if (CHUNKCRYPT_PASSWORD) keys.push(await createPasswordKey(CHUNKCRYPT_PASSWORD))
  if (keys.length > 0 || optional) return keys
  const advice = confirm
    ? 'Use -k FILE, -r PUBLIC_KEY or -p. To make a key: chunkcrypt keygen -o secret.key'
    : 'Use -k FILE or -p. "chunkcrypt inspect" shows which keys open a container.'
  throw new UsageError(`No key was given. ${advice}`)
}

/**
 * Builds the library options for a command. All inputs share them, so Argon2 runs once.
 * @param {ReadFlags} flags
 * @param {KeyUsage} [use]
 * @returns {Promise<{ key: Key[], signingKey?: Key, signers?: Key[], context?: string, pool: Pool }>}
 */
export async function loadLibraryOptions(flags, use) {
  const signing = await loadSigningOptions(flags)
  return {
    key: await loadKeys(flags, use),
    ...signing,
    context: flags.context,
    pool: createPool({ threads: flags.threads }),
  }
}
