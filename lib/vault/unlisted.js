// Finds the containers that a store's listing omits, so that an erasure or a rotation reports them as failed.

import { findListingFailures } from '#platform'
import { ChunkcryptError, quote } from '../errors.js'
import { EXTENSION, isId } from '../stores/id.js'

/**
 * @param {string} name A file's path or an object's key in a store.
 * @returns {ChunkcryptError | undefined} Set if `name` has the extension, in any letter case, but denotes no id.
 */
function findNameError(name) {
  const extension = name.slice(-EXTENSION.length)
  const isValid =
    extension === EXTENSION ? isId(name.slice(0, -EXTENSION.length)) : extension.toLowerCase() !== EXTENSION
  if (isValid) return undefined
  const message = `${quote(name)} was not processed, because its name is not a valid id followed by "${EXTENSION}".`
  return new ChunkcryptError('INVALID_ID', `${message} Rename it, or delete it.`)
}

/**
 * @param {import('../stores/contract.js').Store} store
 * @param {string} prefix
 * @param {AbortSignal} [signal]
 * @returns {Promise<{ id: string, error: unknown }[]>} The `id` of a misnamed container is its whole name.
 */
export async function findUnlistedContainers(store, prefix, signal) {
  const failures = await findListingFailures(store, prefix, { findNameError, signal })
  for await (const { name } of store.list.everyKey?.(prefix) ?? []) {
    signal?.throwIfAborted()
    const error = name.startsWith(prefix) && findNameError(name)
    if (error) failures.push({ id: name, error })
  }
  return failures
}
