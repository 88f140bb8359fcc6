// Resolves the keys that open the source of a copy or move, and the keys of the destination.

import { randomBytes } from '#primitives'
import { KEY_BYTES } from '../crypto/contract.js'
import { withFileSecret } from '../keys/envelope.js'
import { findCandidateSlots, findKeySlots, wrapFileKey } from '../keys/wrapping.js'
import { areSameKeys, resolveObjectKeys } from './keyring.js'
import { checkHasKeys } from './object-call.js'

/** @import { ReadSettings } from '../container/options.js' */
/** @import { Changes } from '../container/rewrite.js' */
/** @import { Header } from '../format/header.js' */
/** @import { Key } from '../keys/key.js' */
/** @import { ObjectCall } from './object-call.js' */

/**
 * @typedef {object} CopyKeys
 * @property {ReadSettings} reading Opens the source.
 * @property {ReadSettings} copyReadSettings Opens the destination, once it has been written.
 * @property {Key[]} [destinationKeys] The vault's keys for the destination, unless the call has its own.
 * @property {(header: Header) => Promise<Pick<Changes, 'slots' | 'reencrypt'>>} getChanges
 */

/**
 * Awaits a key lookup, and registers its keys for zeroing when the copy ends.
 * @typedef {<Keys extends { release: () => void }>(lookup: Promise<Keys>) => Promise<Keys>} RetainKeys
 */

/** @type {Changes['slots']} */
export const SAME_SLOTS = { add: [], remove: [] }

/**
 * Returns whether any of `keys` has a slot in `header`. For a password or a key service, this requires unwrapping.
 * @param {Key[]} keys
 * @param {Header} header
 * @param {ReadSettings} readSettings Opens the header.
 */
async function hasSlotForAnyKey(keys, header, readSettings) {
  for (const key of keys) {
    if ((await findCandidateSlots(key, header.slots)).length === 0) continue
    if (await key.id()) return true
    const { signal } = readSettings
    const matchingSlots = await withFileSecret(header, readSettings, (secret) =>
      findKeySlots(key, { header, secret, signal }),
    )
    if (matchingSlots.length > 0) return true
  }
  return false
}

/**
 * Returns whether `header` has a slot that belongs to none of the keys in `readSettings`.
 * @param {Header} header
 * @param {ReadSettings} readSettings Opens the header.
 */
const hasExtraSlots = (header, readSettings) =>
  withFileSecret(header, readSettings, async (secret) => {
    const opened = { header, secret, signal: readSettings.signal }
    const ownSlots = await Promise.all(readSettings.keys.map((key) => findKeySlots(key, opened)))
    return new Set(ownSlots.flat()).size < header.slots.length
  })

/**
 * Returns whether two lists differ only in their `keyService` objects. A key service has no id, so the services of each
 * list must unwrap a random key that those of the other list have wrapped.
 * @param {Key[]} a
 * @param {Key[]} b
 * @param {AbortSignal} [signal]
 */
async function areEquivalentKeys(a, b, signal) {
  /** @param {Key} key */
  const isService = ({ type }) => type === 'service'
  /** @param {Key[]} keys */
  const omitServices = (keys) => keys.filter((key) => !isService(key))
  /** @type {(wrappingKeys: Key[], unwrappingKeys: Key[]) => Promise<boolean>} */
  async function canUnwrapAll(wrappingKeys, unwrappingKeys) {
    const secret = { fileKey: randomBytes(KEY_BYTES), binding: randomBytes(KEY_BYTES) }
    const slots = await wrapFileKey(wrappingKeys.filter(isService), secret, signal)
    const opened = { header: { slots }, secret, signal }
    const unwrapped = await Promise.all(unwrappingKeys.filter(isService).map((key) => findKeySlots(key, opened)))
    return new Set(unwrapped.flat()).size === slots.length
  }
  return (await areSameKeys(omitServices(a), omitServices(b))) && (await canUnwrapAll(b, a)) && canUnwrapAll(a, b)
}

/**
 * Uses the vault's keys. The copy gets `key` instead of `oldKeys`, because a rotation may already have processed its id.
 * A copy for another tenant gets a new file key and only that tenant's keys, which revokes the source tenant's access.
 * @param {ObjectCall} from
 * @param {ObjectCall} to
 * @param {RetainKeys} retainKeys
 * @returns {Promise<CopyKeys>}
 */
async function resolveVaultKeys(from, to, retainKeys) {
  const { vault } = from
  const { keys, oldKeys, readKeys } = await retainKeys(resolveObjectKeys(vault, from.storedId))
  const destinationKeys = from.id === to.id ? keys : (await retainKeys(vault.keyring.getCurrentKeys(to.storedId))).keys
  const reading = from.createReadSettings({ keys: checkHasKeys(readKeys), release() {} })
  const hasSameKeys = await areSameKeys(keys, destinationKeys)

  /** @param {Header} header */
  async function isSameTenant(header) {
    if (!keys.some(({ type }) => type === 'service')) return false
    // If the function reuses its objects, two objects are two tenants, even if one KMS client unwraps for both.
    if (await areSameKeys(keys, (await retainKeys(vault.keyring.getCurrentKeys(from.storedId))).keys)) return false
    return areEquivalentKeys(keys, destinationKeys, from.signal).catch(async (error) => {
      // A service may throw for another tenant's slot, or be down. Re-encrypting handles both cases, unless it drops a reader.
      if (await hasExtraSlots(header, { ...reading, context: from.getReadContext(header) })) throw error
      return false
    })
  }

  return {
    reading,
    copyReadSettings: hasSameKeys ? reading : { ...reading, keys: [...destinationKeys, ...readKeys] },
    async getChanges(header) {
      if (hasSameKeys) return { slots: keys.length === 0 ? SAME_SLOTS : { add: keys, remove: oldKeys } }
      // Services that unwrap for each other may still wrap with different master keys, so their slots are renewed.
      if (await isSameTenant(header)) return { slots: { add: destinationKeys, remove: readKeys, renew: true } }
      return { slots: { add: destinationKeys, remove: [], replace: true }, reencrypt: true }
    },
    destinationKeys: destinationKeys.length > 0 ? destinationKeys : undefined,
  }
}

/**
 * Uses the per-call key. The copy opens with the same keys as its source. If one of those is in `oldKeys`, the copy also
 * gets the vault's current keys. Otherwise a concurrent rotation could miss it, and it would depend on the old key.
 * @param {ObjectCall} from
 * @param {ObjectCall} to
 * @param {RetainKeys} retainKeys
 * @returns {Promise<CopyKeys>}
 */
async function resolveCallKeys(from, to, retainKeys) {
  const { keyring } = from.vault
  const reading = await retainKeys(Promise.resolve(from.resolveReadSettings()))
  const oldKeys = (await retainKeys(keyring.getOldKeys(from.storedId))).keys
  return {
    reading,
    copyReadSettings: reading,
    async getChanges(header) {
      const hasOldKey = await hasSlotForAnyKey(oldKeys, header, { ...reading, context: from.getReadContext(header) })
      if (!hasOldKey) return { slots: SAME_SLOTS }
      return { slots: { add: (await retainKeys(keyring.getCurrentKeys(to.storedId))).keys, remove: [] } }
    },
  }
}

/**
 * @template T
 * @param {ObjectCall} from
 * @param {ObjectCall} to
 * @param {(keys: CopyKeys) => Promise<T>} operation The keys are valid until it settles.
 * @returns {Promise<T>}
 */
export async function withCopyKeys(from, to, operation) {
  /** @type {{ release: () => void }[]} */
  const retainedKeys = []
  /** @type {RetainKeys} */
  async function retainKeys(lookup) {
    const keys = await from.waitForKeys(lookup)
    retainedKeys.push(keys)
    return keys
  }
  try {
    return await operation(await (from.hasOwnKey ? resolveCallKeys : resolveVaultKeys)(from, to, retainKeys))
  } finally {
    for (const { release } of retainedKeys) release()
  }
}
