// Formats slot names, and checks that forbidden keys have no slot.

import { ChunkcryptError } from '../errors.js'
import { resolveKeys } from '../keys/parse.js'
import { isSlotName } from '../keys/slot-changes.js'

/** @import { SlotInfo } from '../container/open.js' */
/** @import { KeyOption } from '../keys/parse.js' */

/**
 * Returns the name of a slot in `remove` and `failIfKey`: its key id, `password`, or `service:NAME`.
 * @param {SlotInfo} slot
 * @returns {string}
 */
export const getSlotName = ({ type, keyId, name }) => keyId ?? (type === 'service' ? `service:${name}` : type)

/**
 * Resolves the `failIfKey` option to normalized slot names.
 * @param {KeyOption} option
 * @returns {Promise<string[]>}
 */
export async function resolveSlotNames(option) {
  const names = []
  for (const item of [option].flat(2)) {
    if (typeof item === 'string' && isSlotName(item)) {
      // Letter case matters only in the name of a service.
      names.push(item.trim().replace(/^service:|^.*/i, (start) => start.toLowerCase()))
      continue
    }
    const { keys, release } = resolveKeys(item, 'failIfKey')
    const ids = await Promise.all(keys.map((key) => key.id())).finally(release)
    if (ids.includes(undefined))
      throw new TypeError('A password or a key service has no id. Name its slot: "password" or "service:NAME".')
    names.push(...ids)
  }
  return /** @type {string[]} */ (names)
}

/**
 * Fails with KEY_FOUND if a container has a slot for any of the keys. It needs no secret.
 * @param {{ slots: SlotInfo[] }} info From `inspect`.
 * @param {KeyOption} keys Keys, public ones included, or names of slots.
 */
export async function checkKeysAbsent({ slots }, keys) {
  const presentNames = (await resolveSlotNames(keys)).filter((name) => slots.some((slot) => getSlotName(slot) === name))
  if (presentNames.length === 0) return
  throw new ChunkcryptError(
    'KEY_FOUND',
    `It still opens with ${presentNames.join(', ')}. Remove that key with a rekey.`,
  )
}
