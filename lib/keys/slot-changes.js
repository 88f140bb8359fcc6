// The slot change policy shared by `rekey` and a vault's rotation.

import { createTypeError } from '../arguments.js'
import { areBytesEqual, decodeText, encodeUtf8 } from '../bytes.js'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { encodeHeader, MAX_HEADER_BYTES, getMinHeaderLength, SPARE_BYTES } from '../format/header.js'
import { isKnownSlot, getSlotKeyId, parseServiceSlot, SLOT } from '../format/slots.js'
import { withHeaderKey } from './envelope.js'
import { Key } from './key.js'
import { resolveKeys } from './parse.js'
import { checkServicesUnwrap, checkSlotTypes, findCandidateSlots, findKeySlots, wrapFileKey } from './wrapping.js'

/** @import { Header } from '../format/header.js' */
/** @import { Slot } from '../format/slots.js' */
/** @import { FileSecret } from './key.js' */
/** @import { KeyOption } from './parse.js' */

/**
 * @typedef {object} SlotOptions
 * @property {KeyOption} [add] Adds a slot for each key. An existing slot of the key is replaced.
 * @property {KeyOption} [remove] Key ids, keys, "password" for every password, or "service:NAME" for a key service.
 * @property {KeyOption} [to] Replaces all slots. Not with `add` or `remove`.
 * @property {boolean} [ifNeeded] Makes the change idempotent: an existing slot in `add` is preserved, and a missing slot
 *   in `remove` is ignored.
 */

/**
 * @typedef {object} SlotChanges
 * @property {Key[]} add Each has a slot afterwards, even if `remove` names it too.
 * @property {(Key | string)[]} remove
 * @property {boolean} [replace] Removes every slot but those of `add`.
 * @property {boolean} [renew] Replaces the existing slot of a key in `add`.
 * @property {boolean} [mustRemove] Throws if an item of `remove` has no slot, so that a mistyped id is not reported as
 *   revoked.
 * @property {(item: Key | string) => void} [onRemovalMatch] Receives each item of `remove` that has a slot.
 */

/**
 * An authenticated header and its file secret.
 * @typedef {{ header: Header, secret: FileSecret, signal?: AbortSignal }} OpenedHeader
 */

const SLOT_NAME = /^([0-9a-f]{16}|password|service:.+)$/is

/**
 * Whether text names slots, rather than being a key.
 * @param {string} text
 * @returns {boolean}
 */
export const isSlotName = (text) => SLOT_NAME.test(text.trim())

/**
 * Returns the name of `slot` in `remove`.
 * @param {Slot} slot
 * @returns {string}
 */
function formatSlotName(slot) {
  if (slot.type === SLOT.password) return 'password'
  if (slot.type === SLOT.service) return quote(`service:${decodeText(parseServiceSlot(slot).name)}`)
  const id = getSlotKeyId(slot)
  return id ? id.toHex() : `an unknown kind (${slot.type})`
}

/** @type {(slots: Slot[]) => string} */
const formatSlotList = (slots) => [...new Set(slots.map(formatSlotName))].join(', ')

/** @type {(slot: Slot, name: string) => boolean} */
function hasSlotName(slot, name) {
  if (!/^service:/i.test(name)) return formatSlotName(slot) === name.trim().toLowerCase()
  return (
    slot.type === SLOT.service && areBytesEqual(parseServiceSlot(slot).name, encodeUtf8(name.slice('service:'.length)))
  )
}

/**
 * @param {SlotOptions} options
 * @returns {SlotChanges & { release: () => void }} `release` zeroes the keys that were parsed here.
 */
export function resolveChanges({ add = [], remove = [], to, ifNeeded = false }) {
  /** @type {(() => void)[]} */
  const releases = []
  /** @type {(option: unknown, name: string) => Key[]} */
  function resolveOptionKeys(option, name) {
    const resolved = resolveKeys(option, name)
    releases.push(resolved.release)
    return resolved.keys
  }
  const [addItems, removeItems] = [add, remove].map((option) => /** @type {unknown[]} */ ([option].flat(2)))
  if (to !== undefined && addItems.length + removeItems.length > 0) {
    throw new TypeError('"to" replaces all keys, so it cannot be given with "add" or "remove"')
  }
  return {
    replace: to !== undefined,
    renew: !ifNeeded,
    mustRemove: !ifNeeded,
    add: to === undefined ? addItems.flatMap((item) => resolveOptionKeys(item, 'add')) : resolveOptionKeys(to, 'to'),
    remove: removeItems.flatMap((item) => {
      if (typeof item !== 'string' && !(item instanceof Key)) throw createTypeError('remove', 'a key id or a key', item)
      return /** @type {(Key | string)[]} */ (
        typeof item === 'string' && isSlotName(item) ? [item] : resolveOptionKeys(item, 'remove')
      )
    }),
    release: () => releases.forEach((release) => release()),
  }
}

/**
 * Returns whether the key ids prove that the changes are already applied. This needs no decryption key, so it works on
 * a host whose new key is a public key.
 * @param {Slot[]} slots
 * @param {SlotChanges} changes
 * @returns {Promise<boolean>} False also where only opening the header can tell.
 */
export async function areSlotChangesApplied(slots, { add, remove, replace, renew, mustRemove }) {
  if (renew || mustRemove) return false
  let otherSlots = slots
  for (const key of add) {
    const matchingSlots = (await key.id()) ? await findCandidateSlots(key, slots) : []
    if (matchingSlots.length === 0) return false
    otherSlots = otherSlots.filter((slot) => !matchingSlots.includes(slot))
  }
  for (const item of remove) {
    const matchingSlots =
      typeof item === 'string'
        ? otherSlots.filter((slot) => hasSlotName(slot, item))
        : await findCandidateSlots(item, otherSlots)
    if (matchingSlots.length > 0) return false
  }
  return !replace || otherSlots.length === 0
}

/**
 * @param {OpenedHeader} opened
 * @param {SlotChanges} changes
 * @returns {Promise<{ kept: Slot[], added: Key[] }>} The slots that stay, and the keys that need a new one.
 */
export async function planSlots(opened, { add, remove, replace, renew, mustRemove, onRemovalMatch }) {
  if (replace && renew) return { kept: [], added: add }
  const { slots } = opened.header
  const dropped = new Set(replace ? slots : [])
  for (const item of remove) {
    const matchingSlots =
      typeof item === 'string' ? slots.filter((slot) => hasSlotName(slot, item)) : await findKeySlots(item, opened)
    if (matchingSlots.length === 0 && mustRemove) {
      const itemName = typeof item === 'string' ? quote(item) : ((await item.id()) ?? `that ${item.type}`)
      const message = `The container has no slot for ${itemName}, so nothing was changed. Its slots are: ${formatSlotList(slots)}.`
      throw new ChunkcryptError('NOT_FOUND', message)
    }
    if (matchingSlots.length > 0) onRemovalMatch?.(item)
    for (const slot of matchingSlots) dropped.add(slot)
  }
  const added = []
  for (const key of add) {
    // A key service may permit wrap but not unwrap, so the key's old slot cannot be identified. A plain rekey adds the new
    // slot anyway. A rotation or `ifNeeded` (`mustRemove` is false) fails, because each run would add another slot.
    const matchingSlots = await findKeySlots(key, opened).catch((error) =>
      mustRemove && hasCode(error, 'KEY_SERVICE_FAILED', 'LIMIT') ? [] : Promise.reject(error),
    )
    if (renew || matchingSlots.length === 0) added.push(key)
    for (const slot of matchingSlots) dropped[renew ? 'add' : 'delete'](slot)
  }
  const kept = slots.filter((slot) => !dropped.has(slot))
  if (added.length > 0 || kept.some(isKnownSlot)) return { kept, added }
  throw new ChunkcryptError(
    'INVALID_KEY',
    'That would leave the container with no key that opens it, so nothing was changed. Add another in the same rekey.',
  )
}

/**
 * Selects the keys that can recreate `slots` for a new file key. Throws if a slot's key is not in `availableKeys`,
 * because that reader would lose access.
 * @param {OpenedHeader} opened
 * @param {Slot[]} slots
 * @param {Key[]} availableKeys
 * @returns {Promise<Key[]>}
 */
export async function findKeysForSlots(opened, slots, availableKeys) {
  const keys = []
  for (const key of availableKeys) {
    const matchingSlots = slots.length > 0 ? await findKeySlots(key, opened) : []
    if (matchingSlots.some((slot) => slots.includes(slot))) keys.push(key)
    slots = slots.filter((slot) => !matchingSlots.includes(slot))
  }
  if (slots.length === 0) return keys
  throw new ChunkcryptError(
    'INVALID_KEY',
    `Re-encrypting would lock out ${formatSlotList(slots)}, so nothing was changed. Add those keys (a public key will do), ` +
      'remove their slots, or replace all keys.',
  )
}

/**
 * Encodes a new header for the same frames. It keeps the old length if the content fits, and otherwise adds SPARE_BYTES.
 * @param {OpenedHeader} opened
 * @param {Slot[]} kept
 * @param {Key[]} added
 * @param {Uint8Array} [sealedMetadata] In place of the header's own.
 * @returns {Promise<Uint8Array>}
 */
export async function rekeyHeader({ header, secret, signal }, kept, added, sealedMetadata = header.sealedMetadata) {
  const addedSlots = await wrapFileKey(added, secret, signal)
  if (kept.length < header.slots.length) await checkServicesUnwrap(added, addedSlots, secret, signal)
  const content = { ...header, sealedMetadata, slots: [...kept, ...addedSlots] }
  checkSlotTypes(content.slots.map(({ type }) => type))
  const requiredLength = getMinHeaderLength(content)
  const paddedLength = Math.max(requiredLength, Math.min(requiredLength + SPARE_BYTES, MAX_HEADER_BYTES))
  const length = requiredLength <= header.bytes.length ? header.bytes.length : paddedLength
  return withHeaderKey(secret, (key) => encodeHeader(content, length, key))
}
