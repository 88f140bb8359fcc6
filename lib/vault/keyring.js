// A vault's `key` and `oldKeys`, each of which is either fixed or a function of the object's id.

import { ChunkcryptError, quote } from '../errors.js'
import { getKeyFingerprint, forgetFileKeys } from '../keys/key.js'
import { resolveKeys } from '../keys/parse.js'

/** @import { Key } from '../keys/key.js' */
/** @import { KeyOption } from '../keys/parse.js' */

/** @typedef {(id: string) => KeyOption | undefined | Promise<KeyOption | undefined>} KeyFunction */

/**
 * The vault's keys for one object. A list is empty if the corresponding option was omitted.
 * @typedef {object} ObjectKeys
 * @property {Key[]} keys Those that a write uses.
 * @property {Key[]} oldKeys
 * @property {Key[]} readKeys Both of those lists.
 * @property {() => void} release Zeroes the keys that a key function returned as text. Call it when the operation ends.
 */

/** @typedef {{ keys: Key[], release: () => void }} KeyList */

/** @type {(keys: Key[]) => KeyList} */
const createUnownedKeyList = (keys) => ({ keys, release() {} })

/** @type {(option: unknown) => boolean} */
const isEmptyArray = (option) => Array.isArray(option) && option.length === 0

/** @type {(current: KeyList, old: KeyList) => ObjectKeys} */
const combineKeyLists = (current, old) => ({
  keys: current.keys,
  oldKeys: old.keys,
  readKeys: [...current.keys, ...old.keys],
  release() {
    current.release()
    old.release()
  },
})

/** @type {WeakSet<object>} */
const missingKeyErrors = new WeakSet()

/** @type {(error: any) => boolean} Whether a key function returned no key. One that threw may have failed only briefly. */
export const isMissingKeyError = (error) => missingKeyErrors.has(error)

/**
 * Calls the app's `key` or `oldKeys` function for `id`.
 *
 * Every failure is wrapped in KEY_SERVICE_FAILED. The function may read its key from a file or from another vault, and
 * its NOT_FOUND or CHANGED must never be attributed to the object. The message omits the thrown error's text, which may
 * contain a secret.
 * @param {'key' | 'oldKeys'} name
 * @param {KeyFunction} keyFunction
 * @param {string} id
 * @returns {Promise<KeyList>}
 */
async function callKeyFunction(name, keyFunction, id) {
  let isMissing = false
  try {
    const result = await keyFunction(id)
    isMissing = result == null || isEmptyArray(result)
    if (name === 'oldKeys' && isMissing) return createUnownedKeyList([])
    return resolveKeys(result, name)
  } catch (cause) {
    const message = `The vault's "${name}" function returned no valid key for ${quote(id)}. See this error's "cause".`
    // A missing key is not a temporary failure, so it is not a 503.
    const error = new ChunkcryptError('KEY_SERVICE_FAILED', message, { cause, status: isMissing ? 500 : undefined })
    if (isMissing) missingKeyErrors.add(error)
    throw error
  }
}

/** A keyring never caches a key function's result, so a revocation takes effect on the next operation. */
export class Keyring {
  /** @type {KeyFunction | KeyList} */
  #current
  /** @type {KeyFunction | KeyList} */
  #old

  /** @param {{ key?: KeyOption | KeyFunction, oldKeys?: KeyOption | KeyFunction }} options */
  constructor(options) {
    const { key, oldKeys = [] } = options
    if (typeof key === 'function') this.#current = key
    // An explicit `key: undefined` throws, because it usually comes from an unset environment variable.
    else this.#current = createUnownedKeyList('key' in options ? resolveKeys(key).keys : [])

    if (typeof oldKeys === 'function') this.#old = oldKeys
    else this.#old = createUnownedKeyList(isEmptyArray(oldKeys) ? [] : resolveKeys(oldKeys, 'oldKeys').keys)

    this.isKeyAFunction = typeof key === 'function'
    /** The keys of every object, or undefined if they depend on the id. Allows synchronous access on the request path. */
    this.fixed =
      typeof this.#current === 'function' || typeof this.#old === 'function'
        ? undefined
        : combineKeyLists(this.#current, this.#old)
  }

  /**
   * @param {string} id
   * @returns {Promise<KeyList>} The keys that a write uses.
   */
  async getCurrentKeys(id) {
    return typeof this.#current === 'function' ? callKeyFunction('key', this.#current, id) : this.#current
  }

  /**
   * @param {string} id
   * @returns {Promise<KeyList>}
   */
  async getOldKeys(id) {
    return typeof this.#old === 'function' ? callKeyFunction('oldKeys', this.#old, id) : this.#old
  }

  /** Clears the caches of the key services among the fixed keys. */
  forget() {
    for (const list of [this.#current, this.#old]) if (typeof list !== 'function') forgetFileKeys(list.keys)
  }
}

/**
 * @param {{ keyring: Keyring }} vault
 * @param {string} id
 * @returns {Promise<ObjectKeys>}
 */
export async function resolveObjectKeys({ keyring }, id) {
  if (keyring.fixed) return keyring.fixed
  const current = await keyring.getCurrentKeys(id)
  try {
    return combineKeyLists(current, await keyring.getOldKeys(id))
  } catch (error) {
    current.release()
    throw error
  }
}

/** @type {(a: Key[], b: Key[]) => Promise<boolean>} */
export async function areSameKeys(a, b) {
  /** @param {Key[]} keys */
  const getKeySetFingerprint = async (keys) =>
    [...new Set(await Promise.all(keys.map(getKeyFingerprint)))].sort().join()
  return a === b || (await getKeySetFingerprint(a)) === (await getKeySetFingerprint(b))
}
