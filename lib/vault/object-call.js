// The arguments of a call on one object: its id, its keys and context, and its conditions.

import { raceAbort } from '../abort.js'
import { checkBoolean, checkOptions, createTypeError } from '../arguments.js'
import {
  checkSignal,
  encodeContext,
  pickSigningOptions,
  resolveWriteSettings,
  SIGNING_OPTIONS,
} from '../container/options.js'
import { createStoreSource } from '../container/source.js'
import { ChunkcryptError, quote } from '../errors.js'
import { resolveKeys } from '../keys/parse.js'
import { checkPublicId, STAGING } from '../stores/id.js'
import { resolveObjectKeys } from './keyring.js'

/** @import { ReadSettings, WriteSettings } from '../container/options.js' */
/** @import { Header } from '../format/header.js' */
/** @import { MetadataInput } from '../format/metadata.js' */
/** @import { Key } from '../keys/key.js' */
/** @import { KeyOption } from '../keys/parse.js' */
/** @import { VaultState } from './state.js' */
/** @import { ObjectOptions } from './vault.js' */

/** @typedef {string | readonly string[]} EtagCondition An ETag, a list of which one must match, or "*" for any. */

// An app may share one options object between writes and reads, so a read accepts `metadata` and ignores it.
export const OBJECT_OPTIONS = ['key', 'context', 'signal', 'metadata', ...SIGNING_OPTIONS]

/**
 * @param {VaultState} vault
 * @param {unknown} context
 */
export function checkContextAllowed({ bindIds, rebinding }, context) {
  if (context === undefined || !(bindIds || rebinding)) return
  throw new TypeError(`"context" cannot be given to a vault with "${bindIds ? 'bindIds' : 'rebinding'}"`)
}

/** @param {Key[]} keys */
export function checkHasKeys(keys) {
  if (keys.length === 0) throw new TypeError('"key" must be given, to this call or to the vault')
  return keys
}

/**
 * @param {EtagCondition | undefined} ifMatch
 * @returns {((etag: string) => boolean) | undefined} A predicate on an object's ETag. `ifMatch` may omit the quotes.
 */
export function createEtagMatcher(ifMatch) {
  if (ifMatch === undefined) return undefined
  const tags = [ifMatch].flat()
  if (!tags.every((tag) => typeof tag === 'string'))
    throw createTypeError('ifMatch', 'an ETag or a list of them', ifMatch)
  return (etag) => tags.some((tag) => tag === '*' || tag === etag || `"${tag}"` === etag)
}

/** @param {string} id */
export const createEtagMismatchError = (id) =>
  new ChunkcryptError(
    'CHANGED',
    `${quote(id)} does not exist, or its ETag does not match "ifMatch", so nothing was changed. Open it again.`,
    { status: 412 },
  )

/**
 * @param {unknown} overwrite
 * @returns {{ overwrite?: false }} The option in the form that a store's `write` takes.
 */
export function toOverwriteCondition(overwrite = true) {
  checkBoolean('overwrite', overwrite)
  return overwrite ? {} : { overwrite: false }
}

/** The validated arguments of one call on one object: its id in the store, and the keys and context that apply. */
export class ObjectCall {
  #callKey

  /**
   * @param {VaultState} vault
   * @param {string} id
   * @param {ObjectOptions} options
   * @param {string[]} [extraOptionNames] The method's options beyond those of ObjectOptions.
   */
  constructor(vault, id, options, extraOptionNames) {
    this.vault = vault
    this.id = checkPublicId(id)
    this.storedId = vault.isStaging ? STAGING + id : id
    const { key, context, signal } = checkOptions(
      options,
      extraOptionNames ? [...OBJECT_OPTIONS, ...extraOptionNames] : OBJECT_OPTIONS,
    )
    checkContextAllowed(vault, context)
    /**
     * Whether the call overrides the vault's keys. `key: undefined` counts, and throws later: a failed tenant key lookup
     * must not fall back to the vault's keys.
     */
    this.hasOwnKey = 'key' in options
    this.#callKey = /** @type {KeyOption} */ (key)
    this.hasOwnSigners = 'signers' in options
    const hasOwnSigning = this.hasOwnSigners || 'signingKey' in options
    this.signing = hasOwnSigning ? { ...vault.signing, ...pickSigningOptions(options) } : vault.signing
    /** The context that a write binds the object to. */
    this.context = encodeContext(vault.bindIds ? this.storedId : context)
    /** The id that a write records in the metadata, or null for none. */
    this.recordedId = vault.bindIds === undefined ? this.storedId : null
    this.signal = checkSignal(signal)
    this.source = createStoreSource(vault.store, this.storedId)
  }

  /**
   * @param {MetadataInput} [metadata]
   * @returns {Promise<WriteSettings>}
   */
  async resolveWriteSettings(metadata) {
    const { vault, context, signal } = this
    const options = { ...vault.writeOptions, ...this.signing, context, signal, metadata }
    if (this.hasOwnKey) return resolveWriteSettings({ ...options, key: this.#callKey })
    const { keys, release } = await this.waitForKeys(vault.keyring.getCurrentKeys(this.storedId))
    try {
      return { ...resolveWriteSettings({ ...options, key: checkHasKeys(keys) }), release }
    } catch (error) {
      release()
      throw error
    }
  }

  /**
   * Called for every request, so it returns a promise only if a key function must be called.
   * @returns {ReadSettings | Promise<ReadSettings>} Its `context` is the write context: see `getReadContext`.
   */
  resolveReadSettings() {
    const { fixed } = this.vault.keyring
    if (this.hasOwnKey) return this.createReadSettings(resolveKeys(this.#callKey))
    if (fixed) return this.createReadSettings(resolveKeys(checkHasKeys(fixed.readKeys)))
    return this.waitForKeys(resolveObjectKeys(this.vault, this.storedId)).then(({ readKeys, release }) =>
      this.createReadSettings({ keys: checkHasKeys(readKeys), release }),
    )
  }

  /**
   * @param {{ keys: Key[], release: () => void }} keys
   * @returns {ReadSettings}
   */
  createReadSettings({ keys, release }) {
    const { bindIds, idPrefixes, workers } = this.vault
    const expectedId = bindIds === false ? undefined : this.storedId
    const { signingKey, signers } = this.signing
    const { context, signal } = this
    return { keys, release, context, expectedId, idPrefixes, signingKey, signers, signal, workers }
  }

  /**
   * Awaits `lookup`, or rejects when `signal` aborts. Keys that resolve after the abort are zeroed.
   * @template {{ release: () => void }} Keys
   * @param {Promise<Keys>} lookup
   * @returns {Promise<Keys>}
   */
  async waitForKeys(lookup) {
    try {
      return await raceAbort(lookup, this.signal)
    } catch (error) {
      lookup.then(({ release }) => release()).catch(() => {})
      throw error
    }
  }

  /**
   * Returns the context that opens the object. With `rebinding`, `header.bound` determines whether it is bound.
   * @param {Header} header
   * @returns {Uint8Array | undefined}
   */
  getReadContext({ bound }) {
    return this.vault.rebinding ? encodeContext(bound ? this.storedId : undefined) : this.context
  }
}
