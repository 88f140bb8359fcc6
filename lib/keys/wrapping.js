/** Wraps a file key in one slot for each key, finds which slots are a key's own, and unwraps the file key again. */

import { sha256 } from '#primitives'
import { raceAbort } from '../abort.js'
import { areBytesEqual } from '../bytes.js'
import { ChunkcryptError, hasCode } from '../errors.js'
import { createHeaderDamagedError } from '../format/header.js'
import { isKnownSlot, getSlotKeyId, MAX_PASSWORD_SLOTS, MAX_SLOTS, SLOT } from '../format/slots.js'
import { warnOnce } from '../warn.js'
import { checkUsable, getKeyFingerprint, getKeyParts } from './key.js'

/** @import { Header } from '../format/header.js' */
/** @import { Slot } from '../format/slots.js' */
/** @import { FileSecret, Key } from './key.js' */

/** The maximum key service calls per container, so that a malicious header cannot flood a service with requests. */
const MAX_SERVICE_CALLS = 4

/**
 * Throws for a set of slots that a reader would reject, and warns if a slot defeats post-quantum protection.
 * @param {number[]} types
 */
export function checkSlotTypes(types) {
  /** @type {(type: number) => number} */
  const countSlots = (type) => types.filter((other) => other === type).length
  if (
    types.length > MAX_SLOTS ||
    countSlots(SLOT.password) > MAX_PASSWORD_SLOTS ||
    countSlots(SLOT.service) > MAX_SERVICE_CALLS
  ) {
    throw new ChunkcryptError(
      'LIMIT',
      `A container takes at most ${MAX_SLOTS} keys, of which ${MAX_PASSWORD_SLOTS} may be passwords and ` +
        `${MAX_SERVICE_CALLS} key services. Use fewer.`,
    )
  }
  if (countSlots(SLOT.xwing) && countSlots(SLOT.x25519)) {
    warnOnce(
      'WEAKER_SLOT',
      'An X25519 key can open this container too, which cancels its post-quantum protection. ' +
        'Use only post-quantum key pairs, secret keys or strong passwords with it.',
    )
  }
}

/**
 * Creates one slot for each distinct key.
 * @param {Key[]} keys
 * @param {FileSecret} secret
 * @param {AbortSignal} [signal]
 * @returns {Promise<Slot[]>}
 */
export async function wrapFileKey(keys, secret, signal) {
  const distinctKeys = new Map()
  // Duplicate keys share one slot. With a single key, the id is not computed.
  for (const key of keys)
    distinctKeys.set(keys.length === 1 ? key : ((await key.id()) ?? (await getKeyFingerprint(key))), key)
  checkSlotTypes([...distinctKeys.values()].map((key) => getKeyParts(key).slotType))
  const slots = []
  for (const key of distinctKeys.values()) {
    signal?.throwIfAborted()
    slots.push(await raceAbort(getKeyParts(key).wrap(secret), signal))
    checkUsable(key)
  }
  return slots
}

/**
 * Returns the slots that match `key` by type, key id or service name, without unwrapping any.
 * @param {Key} key
 * @param {Slot[]} slots
 * @returns {Promise<Slot[]>}
 */
export async function findCandidateSlots(key, slots) {
  const { slotType, id, matches } = getKeyParts(key)
  const ofType = slots.filter(({ type }) => type === slotType)
  if (!id || ofType.length === 0) return matches ? ofType.filter(matches) : ofType
  const ownId = await id()
  return ofType.filter((slot) => areBytesEqual(getSlotKeyId(slot) ?? new Uint8Array(0), ownId))
}

/**
 * Finds the slots that belong to a key. A password or a key service has no id, so its slots are found by opening them.
 * @param {Key} key
 * @param {{ header: Pick<Header, 'slots'>, secret: FileSecret, signal?: AbortSignal }} opened An authentic header, and its
 *   secret.
 * @returns {Promise<Slot[]>}
 */
export async function findKeySlots(key, { header, secret, signal }) {
  const { id, unwrap, checkSlots, handleIncorrectKey } = getKeyParts(key)
  const candidates = await findCandidateSlots(key, header.slots)
  if (id || !unwrap) return candidates
  checkSlots?.(candidates)
  checkSlotTypes(candidates.map(({ type }) => type))
  const matchingSlots = []
  for (const slot of candidates) {
    const fileKey = await raceAbort(unwrap(slot, secret.binding), signal)
    if (!fileKey) continue
    // Compare hashes, because a non-constant-time comparison leaks the offset at which its inputs differ.
    const isFileKey = areBytesEqual(await sha256(fileKey), await sha256(secret.fileKey))
    fileKey.fill(0)
    if (isFileKey) matchingSlots.push(slot)
    else if (handleIncorrectKey) throw handleIncorrectKey(secret.binding)
  }
  return matchingSlots
}

/**
 * Rejects unless each key service in `keys` unwraps its own slot. A service's `wrap` can succeed although its `unwrap` is
 * denied or does not match it, so call this before the new slots replace ones that are known to work.
 * @param {Key[]} keys
 * @param {Slot[]} slots The slots that `wrapFileKey` created for `keys`.
 * @param {FileSecret} secret
 * @param {AbortSignal} [signal]
 */
export async function checkServicesUnwrap(keys, slots, secret, signal) {
  for (const key of keys) {
    if (key.type !== 'service' || (await findKeySlots(key, { header: { slots }, secret, signal })).length > 0) continue
    throw new ChunkcryptError(
      'KEY_SERVICE_FAILED',
      'The "unwrap" of the new key service returned null for the result of its "wrap", so nothing was changed. Check both.',
    )
  }
}

/** Keys are tried in order of cost, so that Argon2 and the network are used only if no cheaper key succeeds. */
const UNWRAP_COST = { secret: 0, private: 1, public: 1, service: 2, password: 3 }

/**
 * Yields the keys to try. Locked keys come last, and each is unlocked only if `slots` may hold its slot.
 * @param {Key[]} keys
 * @param {Slot[]} slots
 * @param {(error: unknown) => Key[]} onUnlockError
 * @returns {AsyncGenerator<Key>}
 */
async function* iterateKeys(keys, slots, onUnlockError) {
  /** @param {Key} key */
  function getCost(key) {
    const { unlock, id } = getKeyParts(key)
    return unlock ? UNWRAP_COST.password + (id ? 1 : 2) : UNWRAP_COST[key.type]
  }
  for (const key of keys.toSorted((a, b) => getCost(a) - getCost(b))) {
    const { unlock, id } = getKeyParts(key)
    if (!unlock) yield key
    else if (id ? (await findCandidateSlots(key, slots)).length > 0 : slots.some(getSlotKeyId)) {
      yield* await unlock().catch(onUnlockError)
    }
  }
}

/**
 * Finds the file key. A key service that fails, or a key that stays locked, does not stop the others from being tried.
 * @param {Key[]} keys
 * @param {Header} header
 * @param {object} options
 * @param {Uint8Array} options.binding
 * @param {(fileKey: Uint8Array) => Promise<boolean>} options.isFileKeyValid Whether the header's MAC is valid under it.
 * @param {AbortSignal} [options.signal]
 * @returns {Promise<Uint8Array>}
 */
export async function unwrapFileKey(keys, header, { binding, isFileKeyValid, signal }) {
  for (const key of keys)
    if (getKeyParts(key).checkSlots) getKeyParts(key).checkSlots?.(await findCandidateSlots(key, header.slots))
  let idMatched = false
  let serviceMatched = false
  let publicMatched = false
  let serviceCalls = 0
  /** @type {unknown} */
  let firstFailure
  for await (const key of iterateKeys(keys, header.slots, (error) => ((firstFailure ??= error), []))) {
    const { unwrap, id, handleIncorrectKey } = getKeyParts(key)
    for (const slot of await findCandidateSlots(key, header.slots)) {
      signal?.throwIfAborted()
      publicMatched ||= !unwrap
      if (!unwrap) break
      if (id) idMatched = true
      serviceMatched ||= key.type === 'service'
      if (key.type === 'service' && ++serviceCalls > MAX_SERVICE_CALLS) break
      try {
        const fileKey = await raceAbort(unwrap(slot, binding), signal)
        if (!fileKey) continue
        if (await isFileKeyValid(fileKey)) return fileKey
        fileKey.fill(0)
        throw handleIncorrectKey?.(binding) ?? createHeaderDamagedError('its MAC is wrong')
      } catch (error) {
        if (!hasCode(error, 'KEY_SERVICE_FAILED')) throw error
        firstFailure ??= error
      }
    }
    checkUsable(key)
  }
  throw firstFailure ?? createUnwrapError(keys, header, { idMatched, serviceMatched, publicMatched })
}

/**
 * @param {Key[]} keys
 * @param {Header} header
 * @param {{ idMatched: boolean, serviceMatched: boolean, publicMatched: boolean }} matches Which kinds of the caller's keys
 *   were named by a slot.
 * @returns {ChunkcryptError}
 */
function createUnwrapError(keys, { bound, slots }, { idMatched, serviceMatched, publicMatched }) {
  if (bound && idMatched) {
    const message = 'The key is right, but the context is not. Pass the one that the container was encrypted with.'
    return new ChunkcryptError('WRONG_CONTEXT', message)
  }
  if (bound && serviceMatched) {
    return new ChunkcryptError(
      'WRONG_CONTEXT',
      'The key service does not open the container with this context. Pass the one that the container was encrypted ' +
        'with, or check that the service still has the same key.',
    )
  }
  if (!slots.some(isKnownSlot)) {
    const message = 'The container uses only key types which this release cannot read. Upgrade chunkcrypt.'
    return new ChunkcryptError('UNSUPPORTED', message)
  }
  const acceptedKeys = [...new Set(slots.filter(isKnownSlot).map(describeReader))]
  const acceptedKeyList =
    acceptedKeys.slice(0, 4).join(' or ') +
    (acceptedKeys.length > 4 ? ` or one of ${acceptedKeys.length - 4} more` : '')
  const credentialType = keys.every(({ type }) => type === 'password') ? 'password' : 'key'
  const problem =
    publicMatched || keys.every(({ type }) => type === 'public')
      ? 'A public key only encrypts: decrypting takes the private key.'
      : `Wrong ${credentialType}${bound && credentialType === 'password' ? ' or context' : ''}.`
  const isListRedundant =
    credentialType === 'password' && acceptedKeys.length === 1 && slots.some(({ type }) => type === SLOT.password)
  return new ChunkcryptError(
    'WRONG_KEY',
    isListRedundant ? problem : `${problem} The container opens with ${acceptedKeyList}.`,
  )
}

/**
 * @param {Slot} slot
 * @returns {string}
 */
function describeReader(slot) {
  const id = getSlotKeyId(slot)
  if (id) return `the ${slot.type === SLOT.secret ? 'secret' : 'private'} key with id ${id.toHex()}`
  return slot.type === SLOT.password ? 'its password' : 'its key service'
}
