// Checks that a key has no slot in the older versions that a store keeps, as a versioned bucket does.

import { mapBounded } from '../bulk.js'
import { inspect } from '../container/examine.js'
import { checkOldVersions } from '../container/rewrite.js'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { getSlotName } from './slot-names.js'

/** @import { OldVersion, Store } from '../stores/contract.js' */

const READ_CONCURRENCY = 16

/**
 * @param {OldVersion} oldVersion
 * @param {string[]} slotNames
 * @param {AbortSignal} [signal]
 * @returns {Promise<unknown>} Undefined if the version has none of the slots, is not a container, or has expired.
 */
async function findSlotError({ name, versionId, object }, slotNames, signal) {
  try {
    const { slots } = await inspect(object, { signal })
    const presentNames = slotNames.filter((slotName) => slots.some((slot) => getSlotName(slot) === slotName))
    if (presentNames.length === 0) return undefined
    const description = `The older version ${quote(versionId)} of ${quote(name)} still opens with ${presentNames.join(', ')}`
    return new ChunkcryptError('KEY_FOUND', `${description}. Delete that version, or let it expire.`)
  } catch (error) {
    signal?.throwIfAborted()
    return hasCode(error, 'NOT_A_CONTAINER', 'NOT_FOUND') ? undefined : error
  }
}

/**
 * Yields a failure for each older version that has one of the slots, or whose header cannot be read. If the store keeps
 * older versions but cannot list them, it yields one failure with an empty `id`.
 * @param {Store} store
 * @param {string[]} slotNames From `resolveSlotNames`.
 * @param {AbortSignal} [signal]
 * @returns {AsyncGenerator<{ id: string, isMisnamed: true, error: unknown }>}
 */
export async function* listOldVersionFailures(store, slotNames, signal) {
  if (!(await checkOldVersions(store)).oldVersionsRemain) return
  try {
    if (!store.listOldVersions) throw new Error('The store has no "listOldVersions" method.')
    /** @param {OldVersion} oldVersion */
    const checkVersion = async (oldVersion) => ({
      id: oldVersion.name,
      error: await findSlotError(oldVersion, slotNames, signal),
    })
    const results = mapBounded(store.listOldVersions(), checkVersion, { concurrency: READ_CONCURRENCY, signal })
    for await (const { id, error } of results) if (error) yield { id, isMisnamed: true, error }
  } catch (cause) {
    signal?.throwIfAborted()
    const description = 'The store keeps older versions, which may still have the key, and they cannot be listed.'
    const error = new ChunkcryptError('STORE_FAILED', `${description} ${Object(cause).message}`, { cause })
    yield { id: '', isMisnamed: true, error }
  }
}
