// Detects the keys of `rekey --remove` and `rekey -r` that match no container of a run. The containers may have different
// keys, so only the whole run shows that a key had no effect.

import { ChunkcryptError } from '../errors.js'
import { getSlotName, resolveSlotNames } from '../tree/slot-names.js'
import { quote, warn } from './terminal.js'

/** @import { SlotInfo } from '../container/open.js' */
/** @import { Key } from '../index.js' */

/** @type {(item: Key | string) => Promise<string>} */
const getKeyName = async (item) =>
  typeof item === 'string' ? (await resolveSlotNames(item))[0] : ((await item.id()) ?? `the given ${item.type}`)

export class KeyMatchTracker {
  #removals
  #unmatchedRemovals
  /** @type {Set<string>} */
  #slotNames = new Set()

  /** @param {(Key | string)[]} removals */
  constructor(removals) {
    this.#removals = removals
    this.#unmatchedRemovals = new Set(removals)
  }

  /** @param {Key | string} item An item of `removals` that has a slot in a container. */
  recordRemoval = (item) => void this.#unmatchedRemovals.delete(item)

  /** @param {SlotInfo[]} slots The slots of a container after its rekey. */
  recordSlots(slots) {
    for (const slot of slots) this.#slotNames.add(getSlotName(slot))
  }

  /** This is not a failure, because a repeated run cannot be distinguished from a mistyped key. */
  async warnAboutUnmatchedRemovals() {
    const names = new Set(await Array.fromAsync(this.#unmatchedRemovals, getKeyName))
    // --add takes precedence, so a removed key that has a slot afterwards was not meant to lose it.
    const unmatchedNames = [...names].filter((name) => name === 'password' || !this.#slotNames.has(name))
    if (unmatchedNames.length === 0) return
    warn(
      `No container had a key that --remove names: ${unmatchedNames.map((name) => quote(name)).join(', ')}. ` +
        'Unless an earlier run removed it, check the name.',
    )
  }

  /**
   * Throws if no key of a -r value has a slot. Another key without a slot is a warning, because a file of recipients may
   * be newer than the containers.
   * @param {Key[][]} recipientsByValue
   */
  async checkRecipients(recipientsByValue) {
    const expectedIds = this.#slotNames.union(new Set(await Array.fromAsync(this.#removals, getKeyName)))
    const idsByValue = await Array.fromAsync(recipientsByValue, (keys) => Array.fromAsync(keys, getKeyName))
    const unmatchedIds = new Set(idsByValue.flat()).difference(expectedIds)
    if (unmatchedIds.size === 0) return
    const message =
      `The data was re-encrypted, but does not open with ${[...unmatchedIds].join(', ')}, because -r only keeps ` +
      'existing slots. To give a key a slot, pass it with --add.'
    if (idsByValue.some((ids) => unmatchedIds.isSupersetOf(new Set(ids))))
      throw new ChunkcryptError('NOT_FOUND', message)
    warn(message)
  }
}
