// Compares the locations of stores and paths, for operations that delete or that copy between two of them.

import { locatePath } from '#platform'
import { createTypeError } from '../arguments.js'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { removeFromStore, writeToStore } from './capabilities.js'
import { arePrefixesNested } from './id.js'

/** @import { Store, StoreLocation } from './contract.js' */

/** @typedef {Store | string | { store: Store, prefix?: string }} Scope A store, a path, or the ids with a prefix. */
/** @typedef {{ store?: Store, prefix: string, location?: StoreLocation }} LocatedScope `location.path` includes `prefix`. */

export { locatePath }

/**
 * Resolves the empty, "." and ".." directories of a key prefix, as some S3 servers do.
 * @param {string} prefix Its last component is unchanged, because an id continues it.
 */
export function normalizePrefix(prefix) {
  const names = prefix.split('/')
  const directories = []
  for (const name of names.slice(0, -1)) {
    if (name === '..') directories.pop()
    else if (name !== '' && name !== '.') directories.push(name)
  }
  return [...directories, names.at(-1)].join('/')
}

/**
 * @param {Scope} scope
 * @returns {Promise<LocatedScope>}
 */
async function locateScope(scope) {
  if (typeof scope === 'string') return { prefix: '', location: await locatePath(scope) }
  const { store, prefix = '' } = 'read' in scope ? { store: scope } : scope
  const root = await store.locate?.()
  if (!root) return { store, prefix }
  const directoryLength = root.namespace === 'file' ? prefix.lastIndexOf('/') + 1 : 0
  const { path } = directoryLength > 0 ? await locatePath(root.path + prefix.slice(0, directoryLength)) : root
  return { store, prefix, location: { ...root, path: path + prefix.slice(directoryLength) } }
}

/**
 * One server can have any number of host names, addresses and proxies, so two names prove nothing. This writes a
 * temporary object to `destination`, at a path that both scopes cover, and looks for it in `source`.
 * @param {Required<LocatedScope>} source
 * @param {Required<LocatedScope>} destination
 * @returns {Promise<boolean>}
 */
async function isSameServer(source, destination) {
  const innerPath = [source.location.path, destination.location.path].sort().at(-1)
  const path = `${innerPath}.chunkcrypt-probe-${crypto.randomUUID()}`
  const [sourceId, destinationId] = [source, destination].map(
    ({ prefix, location }) => prefix + path.slice(location.path.length),
  )
  async function* generateContent() {
    yield new Uint8Array(1)
  }
  await writeToStore(destination.store, destinationId, generateContent())
  try {
    await source.store.read(sourceId, { length: 0 })
    return true
  } catch (error) {
    if (hasCode(error, 'NOT_FOUND')) return false
    throw error
  } finally {
    await removeFromStore(destination.store, destinationId)
  }
}

/**
 * @param {Required<LocatedScope>[]} scopes The source and the destination, whose paths are not nested.
 * @returns {Promise<boolean>} Whether they overlap because an S3 server normalizes their paths.
 */
async function overlapsAfterNormalization(scopes) {
  const [a, b] = scopes.map((scope) => ({
    ...scope,
    location: { ...scope.location, path: normalizePrefix(scope.location.path.replaceAll('\\', '/')) },
  }))
  return (
    a.location.namespace.startsWith('s3:') && arePrefixesNested(a.location.path, b.location.path) && isSameServer(a, b)
  )
}

/**
 * Rejects with SAME_FILE if an object can belong to both `source` and `destination`. If only the names of their servers
 * or the spellings of their S3 prefixes differ, it writes a temporary object to `destination`.
 * @param {Scope} source
 * @param {Scope} destination
 * @returns {Promise<boolean>} True if they are known to be disjoint. False if a store has no `locate`: a caller that
 *   deletes then needs other evidence.
 */
export async function checkNoOverlap(source, destination) {
  const [a, b] = await Promise.all([locateScope(source), locateScope(destination)])
  if (a.store && a.store === b.store && !a.location) {
    if (!arePrefixesNested(a.prefix, b.prefix)) return true
  } else if (!a.location || !b.location) {
    return false
  } else if (a.location.namespace !== b.location.namespace) {
    return true
  } else if (!arePrefixesNested(a.location.path, b.location.path)) {
    if (!(await overlapsAfterNormalization(/** @type {Required<LocatedScope>[]} */ ([a, b])))) return true
  } else if (a.location.server !== b.location.server) {
    if (!(await isSameServer(/** @type {Required<LocatedScope>} */ (a), /** @type {Required<LocatedScope>} */ (b))))
      return true
  }
  const [sourcePath, destinationPath] = [a, b]
    .map(({ location, prefix }) => location?.path ?? prefix)
    .map((path) => (path ? quote(path) : 'the whole store'))
  throw new ChunkcryptError(
    'SAME_FILE',
    `The source (${sourcePath}) and the destination (${destinationPath}) overlap: one contains the other. ` +
      'Choose a destination outside the source.',
  )
}

/**
 * Throws unless `prefix` is empty or ends in a slash: "t1" also matches the ids in "t10/".
 * @param {string} prefix
 * @param {string} [name] The parameter's name in the message.
 */
export function checkDeletionPrefix(prefix, name = '"prefix"') {
  if (typeof prefix !== 'string') throw createTypeError('prefix', 'a string', prefix)
  if (prefix === '' || prefix.endsWith('/')) return
  throw new RangeError(
    `${name} must end in "/" for an operation that deletes, but is ${quote(prefix)}, which also matches ` +
      `${quote(`${prefix}-other/`)}. Use ${quote(`${prefix}/`)}.`,
  )
}

/**
 * Like `checkDeletionPrefix`, but an empty `prefix` selects the whole store, whose own prefix must then end in a slash.
 * @param {Store} store
 * @param {string} [prefix]
 */
export async function checkDeletionScope(store, prefix = '') {
  checkDeletionPrefix(prefix)
  if (prefix === '') checkDeletionPrefix((await store.locate?.())?.path ?? '', `The store's "prefix"`)
}
