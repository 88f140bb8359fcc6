// Writes a job's output to an object in a store, for both `encryptFile` and the vault.

import { hasCode } from '../errors.js'
import { writeToStore } from '../stores/capabilities.js'
import { createObjectExistsError } from '../stores/errors.js'
import { iterateProducer } from './pump.js'

/** @import { StoreWriteOptions } from '../stores/contract.js' */
/** @import { ContentWriter } from './destinations.js' */
/** @import { StoreObject } from './source.js' */

/**
 * Rejects with EXISTS if `id` exists. The authoritative check is the store's, at publication. This preflight check only
 * avoids a long upload that would be rejected.
 * @param {StoreObject} object
 * @param {AbortSignal} [signal]
 */
export async function checkObjectAbsent({ store, id }, signal) {
  const existing = await store.read(id, { length: 0, signal }).catch((error) => {
    // A host may be allowed to write to a bucket and not to read it.
    if (!hasCode(error, 'NOT_FOUND', 'STORE_FAILED')) throw error
  })
  if (existing) throw createObjectExistsError(id)
}

/**
 * The object is published only if `writeContent` succeeds and the conditions hold. `writeContent` starts at the store's
 * first read, and its signal aborts if the store stops reading.
 * @template Result
 * @param {StoreObject} object
 * @param {StoreWriteOptions} options The conditions, the size hint and the signal.
 * @param {ContentWriter<Result>} writeContent
 * @returns {Promise<Result>}
 */
export async function publishToStore({ store, id }, options, writeContent) {
  /** @type {{ result: Result } | undefined} */
  let completed
  const buffers = iterateProducer(async (write, signal) => {
    completed = { result: await writeContent({ name: id, write }, signal) }
  }, options.signal)
  try {
    await writeToStore(store, id, buffers, options)
  } finally {
    // A store that failed may have left a read pending, so `return` is not awaited.
    buffers.return().catch(() => {})
  }
  // `writeToStore` resolves only after the store has read `buffers` to the end.
  return /** @type {{ result: Result }} */ (completed).result
}
