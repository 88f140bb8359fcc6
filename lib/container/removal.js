// Removes an object that another one supersedes: the source of a move or of `encryptAndRemove`, or an extra object in a
// mirror. Every such removal goes through this module, which checks the evidence for it immediately before.

import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { computeEtag } from '../format/etag.js'
import { removeFromStore } from '../stores/capabilities.js'
import { checkNoOverlap } from '../stores/location.js'
import { createStoreSource, readHeader } from './source.js'

/** @import { Store } from '../stores/contract.js' */

/**
 * @typedef {object} ReplacedSource
 * @property {Pick<Store, 'read' | 'remove' | 'locate'>} store
 * @property {string} id
 * @property {string} [version] Only this version is removed. Required with a `Copy`, and it must have been read before
 *   the copy was written. If both names resolve to one object, that write changed the version, so nothing is removed.
 */

/**
 * A container that holds the source's content.
 * @typedef {{ store: Pick<Store, 'read'>, id: string, etag: string }} Copy
 */

/**
 * The original of a mirrored object, which was deleted.
 * @typedef {object} DeletedOriginal
 * @property {Store} store
 * @property {string} id
 * @property {true} isDeleted
 * @property {() => Promise<boolean>} [isDisjoint] Other evidence that the source is not an object of `store`. It is
 *   called only if one of the two stores cannot name its location.
 */

/** @typedef {'removed' | 'sourceChanged' | 'replacementChanged'} RemovalOutcome */

/**
 * @param {Copy} copy
 * @param {AbortSignal} [signal]
 * @returns {Promise<boolean>}
 */
async function isCopyPresent({ store, id, etag }, signal) {
  try {
    return computeEtag((await readHeader(createStoreSource(store, id), signal)).header) === etag
  } catch (error) {
    if (hasCode(error, 'NOT_FOUND', 'CHANGED')) return false
    throw error
  }
}

/**
 * @param {DeletedOriginal} original
 * @param {AbortSignal} [signal]
 * @returns {Promise<boolean>}
 */
async function isOriginalAbsent({ store, id }, signal) {
  try {
    await store.read(id, { length: 0, signal })
    return false
  } catch (error) {
    if (hasCode(error, 'NOT_FOUND')) return true
    throw error
  }
}

/** @type {WeakMap<Store, Store>} For each mirror, an origin on another server that is known to be disjoint from it. */
const disjointOrigins = new WeakMap()

/**
 * Rejects unless `source` is outside the store of `original`, where it could be an original under another id.
 * @param {ReplacedSource} source
 * @param {DeletedOriginal} original
 */
async function checkOutsideOriginalStore(source, original) {
  const [mirror, origin] = [/** @type {Store} */ (source.store), original.store]
  if (disjointOrigins.get(mirror) === origin) return
  const [mirrorLocation, originLocation] = await Promise.all([mirror.locate?.(), origin.locate?.()])
  if (mirrorLocation?.server !== originLocation?.server) {
    // This check may write a probe object, so it runs once for each pair of stores.
    if (await checkNoOverlap(origin, mirror)) return void disjointOrigins.set(mirror, origin)
  } else {
    // The directory of the id may be a symbolic link.
    const prefix = source.id.slice(0, source.id.lastIndexOf('/') + 1)
    if (await checkNoOverlap(origin, { store: mirror, prefix })) return
  }
  if (await original.isDisjoint?.()) return
  const message = `${quote(source.id)} was not removed, because it may be an object of the source store.`
  throw new ChunkcryptError('UNSUPPORTED', `${message} Add a "locate" method to both stores (see docs/stores.md).`)
}

/**
 * Removes `source` if `replacement` is confirmed by a read, and is another object.
 * @param {ReplacedSource} source
 * @param {Copy | DeletedOriginal} replacement
 * @param {{ signal?: AbortSignal }} [options]
 * @returns {Promise<RemovalOutcome>} `sourceChanged`: the source is missing or has another version.
 *   `replacementChanged`: the copy is missing or has another ETag, or the original exists. Neither removes anything.
 */
export async function removeReplacedSource(source, replacement, { signal } = {}) {
  const { store, id, version } = source
  if ('isDeleted' in replacement) {
    if (!(await isOriginalAbsent(replacement, signal))) return 'replacementChanged'
    await checkOutsideOriginalStore(source, replacement)
  } else {
    if (version === undefined) throw new TypeError('"source.version" is required to remove the source of a copy')
    if (!(await isCopyPresent(replacement, signal))) return 'replacementChanged'
  }
  try {
    await removeFromStore(/** @type {Store} */ (store), id, { version })
    return 'removed'
  } catch (error) {
    if (hasCode(error, 'CHANGED')) return 'sourceChanged'
    throw error
  }
}
