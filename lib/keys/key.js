/// <reference lib="esnext.disposable" preserve="true" />

/**
 * The Key class, the public handle of a key. Its secret and implementation are stored separately, as `KeyParts`, and are
 * private to this directory. random-keys.js, password.js and key-service.js define the key types, and wrapping.js uses
 * them.
 */

import { hmac, randomBytes } from '#primitives'
import { KEY_BYTES } from '../crypto/contract.js'
import { ChunkcryptError } from '../errors.js'

/** @import { Slot } from '../format/slots.js' */

/**
 * The input from which every key of one container is derived. `binding` is the hash of its preamble and context.
 * @typedef {{ fileKey: Uint8Array, binding: Uint8Array }} FileSecret
 */

/** @typedef {'secret' | 'password' | 'public' | 'private' | 'service'} KeyType */

/**
 * The implementation of one key type. It is never exposed to callers of the library.
 * @typedef {object} KeyParts
 * @property {number} slotType
 * @property {Uint8Array} material The bytes that uniquely identify this key. They are zeroed when it is destroyed.
 * @property {(secret: FileSecret) => Promise<Slot>} wrap
 * @property {(slot: Slot, binding: Uint8Array) => Promise<Uint8Array | null>} [unwrap] Returns null if this key does
 *   not open the slot.
 * @property {(slot: Slot) => boolean} [matches] For a key with no id: whether `slot` is a candidate for `unwrap`.
 * @property {(slots: Slot[]) => void} [checkSlots] Throws if unwrapping these slots would exceed the key's cost limits.
 * @property {() => Promise<Uint8Array>} [id]
 * @property {() => string} [text]
 * @property {() => Promise<Key>} [publicKey]
 * @property {() => void} [forget] Drops cached secrets.
 * @property {(binding: Uint8Array) => number} [getRemainingCacheTime] For a key that limits how long a file key may be
 *   kept.
 * @property {(binding: Uint8Array) => Error} [handleIncorrectKey] For a key whose `unwrap` is unauthenticated: evicts the
 *   cached result for `binding`, which was not the file key, and returns the error to throw.
 * @property {SshParts} [ssh] For an SSH key. The `material` of a private one is its Ed25519 seed.
 * @property {() => Promise<Key[]>} [unlock] For a locked key: requests its password once, and returns the keys inside.
 */

/** @typedef {{ comment: string, getPublicKey: () => Promise<Uint8Array> }} SshParts The public key is Ed25519. */

/**
 * Private keys that are encrypted with a password.
 * @typedef {object} EncryptedKey
 * @property {string} name Names the file, as the subject of a message.
 * @property {Key} [publicKey] The public half, if the file stores it unencrypted.
 * @property {(password: string) => Promise<Key[]>} decrypt Rejects with WRONG_KEY for an incorrect `password`.
 */

/** @typedef {(decrypt: EncryptedKey['decrypt']) => Promise<Key[]>} KeyUnlocker Obtains a password, and calls `decrypt`. */

/** @type {WeakMap<Key, KeyParts>} */
const partsByKey = new WeakMap()

/** A key that encrypts or decrypts containers. Printing or serialising it shows only its type. */
export class Key {
  /**
   * @param {KeyType} type
   * @param {KeyParts} parts
   */
  constructor(type, parts) {
    /** @readonly */
    this.type = type
    partsByKey.set(this, parts)
  }

  /**
   * Returns the 16 hex digits that identify this key in headers. They are not secret. A password or key service has none.
   * @returns {Promise<string | undefined>}
   */
  async id() {
    const id = await getKeyParts(this).id?.()
    return id && id.toHex()
  }

  /**
   * The text form, for a key file or a secret store. For all but a public key, this is the secret itself.
   * @returns {string}
   */
  export() {
    const { text } = getKeyParts(this)
    if (!text) throw new TypeError(`A ${this.type} key has no text form`)
    return text()
  }

  /**
   * The public half of a key pair.
   * @returns {Promise<Key>}
   */
  async publicKey() {
    const { publicKey } = getKeyParts(this)
    if (this.type === 'public') return this
    if (!publicKey) throw new TypeError(`A ${this.type} key has no public half`)
    return publicKey()
  }

  /** Zeroes the secret. Any later use of the key is an error. */
  destroy() {
    const parts = partsByKey.get(this)
    partsByKey.delete(this)
    parts?.material.fill(0)
    parts?.forget?.()
  }

  [Symbol.dispose]() {
    this.destroy()
  }

  toString() {
    return `[chunkcrypt ${this.type} key]`
  }
}

/**
 * Creates a key that defers the request for its password until a container needs it. With a public half, it has an id
 * and encrypts. Without one, it matches no slot until it is unlocked.
 * @param {EncryptedKey} encryptedKey
 * @param {KeyUnlocker} [unlocker] Without it, this throws INVALID_KEY.
 * @returns {Key}
 */
export function createLockedKey({ name, publicKey, decrypt }, unlocker) {
  if (!unlocker) {
    const advice = 'Read it with readKeyFile(path, { password }), or pass its file to -k.'
    throw new ChunkcryptError('INVALID_KEY', `${name} is protected by a password. ${advice}`)
  }
  /** @type {Promise<Key[]> | undefined} */
  let unlockedKeys
  return new Key('private', {
    slotType: -1,
    wrap: () => Promise.reject(new TypeError('A locked key without a public half cannot encrypt')),
    ...(publicKey && getKeyParts(publicKey)),
    material: randomBytes(KEY_BYTES),
    text: undefined,
    unlock: () => (unlockedKeys ??= unlocker(decrypt)),
    forget: () =>
      void unlockedKeys?.then(
        (keys) => keys.forEach((key) => key.destroy()),
        () => {},
      ),
  })
}

/**
 * @param {Key} key
 * @returns {Promise<Key[]>} The keys inside a locked key, or else `key` itself.
 */
export const unlockKey = async (key) => getKeyParts(key).unlock?.() ?? [key]

/** @param {Key} key */
export const isSshKey = (key) => getKeyParts(key).ssh !== undefined

/**
 * Only this directory may call this, because the parts hold the secret.
 * @param {Key} key
 * @returns {KeyParts}
 */
export function getKeyParts(key) {
  const parts = partsByKey.get(key)
  if (!parts) throw new ChunkcryptError('INVALID_KEY', 'The key was destroyed. Load it again.')
  return parts
}

/**
 * Throws if `key` was destroyed. Its secret is then zeroed, so call this after any `await` that used the secret.
 * @param {Key} key
 */
export function checkUsable(key) {
  getKeyParts(key)
}

/**
 * Drops the file keys that key services have cached. A password keeps its Argon2 results, since they are not file keys.
 * @param {Key[]} keys
 */
export function forgetFileKeys(keys) {
  for (const key of keys) if (key.type === 'service') partsByKey.get(key)?.forget?.()
}

/**
 * Returns the remaining milliseconds for which another cache may retain a file key that `keys` just unwrapped.
 *
 * A revocation at a key service must take effect five minutes (or a longer `cacheTime`) after the last call to the
 * service. The time that the file key has already spent in the service key's cache is therefore deducted.
 * @param {Key[]} keys
 * @param {Uint8Array} binding
 * @returns {number} Infinity if no key service has it cached.
 */
export const getRemainingCacheTime = (keys, binding) =>
  Math.min(...keys.map((key) => getKeyParts(key).getRemainingCacheTime?.(binding) ?? Infinity))

/** @type {WeakMap<KeyParts, string>} */
const fingerprints = new WeakMap()
/** @type {Uint8Array | undefined} */
let fingerprintKey

/**
 * Returns a cache key for `key`. Two keys have the same fingerprint only if they open the same containers. It is valid
 * only within this process. A key id is unsuitable: it is short, and a public key shares it with its private key.
 * @param {Key} key
 * @returns {Promise<string>}
 */
export async function getKeyFingerprint(key) {
  const parts = getKeyParts(key)
  let fingerprint = fingerprints.get(parts)
  if (!fingerprint) {
    fingerprintKey ??= randomBytes(KEY_BYTES)
    fingerprint = `${key.type}${parts.slotType}${(await hmac(fingerprintKey, parts.material)).toHex()}`
    fingerprints.set(parts, fingerprint)
  }
  return fingerprint
}

/** @type {WeakMap<object, string>} The path of each secret or private key that `readKeyFile` or `--sign` has loaded. */
export const keyFilePaths = new WeakMap()

/** @type {(option: unknown) => string[]} The paths of those keys in `option` that came from a file. */
export const getKeyFilePaths = (option) => [option].flat(2).flatMap((key) => keyFilePaths.get(Object(key)) ?? [])
