// Optional store capabilities, and calls that check for them. See `supports` in contract.js. Every change to a store goes
// through this file, which resolves only once confirm.js has evidence of the change.

import { concatBytes, copyBytes } from '../bytes.js'
import { ChunkcryptError } from '../errors.js'
import { HEAD_BYTES, confirmRemoval, confirmWrite, readHead, recordSource, requireVersion } from './confirm.js'
import { checkList, checkWrite } from './contract.js'
import { compareIds, getSubdirectory, STAGING } from './id.js'
import { verifyDownload } from './verify-download.js'

/** @import { ListPage, Store, StoreCopyOptions, StoreEntry, StoreListOptions, StoreWriteOptions, StoreWritten } from './contract.js' */

/** `directory + MAX_CODE_POINT` sorts after practically every id in `directory`. */
const MAX_CODE_POINT = '\u{10ffff}'
const FIRST_PAGE_SIZE = 1000
/** A listing with a delimiter requests this many entries for each one that it used from the previous page. */
const PAGE_GROWTH_FACTOR = 16

/** @type {WeakSet<Function>} The methods whose results need no read to confirm them. A wrapper's overrides are absent. */
const builtInMethods = new WeakSet()

/**
 * Marks the methods of a built-in store, which honours the whole contract.
 * @template {Store} Full
 * @param {Full} store
 * @returns {Full}
 */
export function declareAllCapabilities(store) {
  store.write.supports = ['overwrite', 'version']
  store.remove.supports = ['version']
  store.list.supports = ['after', 'limit']
  if (store.copy) store.copy.shortcutFor = [store.read, store.write]
  for (const method of [store.write, store.remove, store.copy, store.replaceHeader, store.sweep])
    if (method) builtInMethods.add(method)
  return store
}

/**
 * @param {Store} store
 * @param {'write' | 'remove' | 'list' | 'copy'} method
 * @param {'overwrite' | 'version' | 'after' | 'limit' | 'header'} option
 * @returns {boolean}
 */
export const supportsOption = (store, method, option) => store[method]?.supports?.includes(option) === true

/**
 * Throws UNSUPPORTED unless `method` honours every condition in `conditions`.
 * @param {Store} store
 * @param {'write' | 'remove'} method
 * @param {StoreWriteOptions} conditions
 */
export function checkSupported(store, method, { overwrite, version }) {
  const option = overwrite === false ? 'overwrite' : version !== undefined ? 'version' : undefined
  if (option === undefined || supportsOption(store, method, option)) return
  const condition = option === 'overwrite' ? 'that an id is unused' : 'that an object is unchanged'
  throw new ChunkcryptError(
    'UNSUPPORTED',
    `This store's "${method}" cannot check ${condition}. If it honours the "${option}" option, add that name to ` +
      `its "supports" property (see docs/stores.md).`,
  )
}

/**
 * Calls `store.write`. Rejects with UNSUPPORTED if the store would ignore a condition.
 * @param {Store} store
 * @param {string} id
 * @param {AsyncIterable<Uint8Array>} source
 * @param {StoreWriteOptions} [options]
 * @returns {Promise<StoreWritten>}
 */
export async function writeToStore(store, id, source, options = {}) {
  checkSupported(store, 'write', checkWrite(id, options))
  return rewriteInStore(store, id, source, options)
}

/**
 * Like `writeToStore`, without the check of `supports`. The contract requires `version` of every store's `write`, so a
 * rekey can rewrite an object of a store that declares nothing.
 * @param {Store} store
 * @param {string} id
 * @param {AsyncIterable<Uint8Array>} source
 * @param {StoreWriteOptions} options
 * @returns {Promise<StoreWritten>}
 */
export async function rewriteInStore(store, id, source, options) {
  if (builtInMethods.has(store.write)) return requireVersion('write', id, await store.write(id, source, options))
  const { recorded, getContent } = recordSource(source, id)
  const write = () => store.write(id, recorded, options)
  return confirmWrite({ store, method: 'write', id, conditions: options }, write, getContent)
}

/**
 * Calls `store.replaceHeader`, which must exist.
 * @param {Store} store
 * @param {string} id
 * @param {string} version
 * @param {Uint8Array} header
 * @returns {Promise<StoreWritten>}
 */
export async function replaceStoredHeader(store, id, version, header) {
  const method = 'replaceHeader'
  const replaceHeader = /** @type {Required<Store>} */ (store)[method]
  const replace = () => replaceHeader.call(store, id, version, header)
  if (builtInMethods.has(replaceHeader)) return requireVersion(method, id, await replace())
  const head = copyBytes(header)
  return confirmWrite({ store, method, id, conditions: { version } }, replace, () => ({ head }))
}

/**
 * Calls `store.remove`. Rejects with UNSUPPORTED if the store would ignore a condition.
 * @param {Store} store
 * @param {string} id
 * @param {{ version?: string }} [conditions]
 * @returns {Promise<void>}
 */
export async function removeFromStore(store, id, { version } = {}) {
  checkSupported(store, 'remove', { version })
  const remove = () => (version === undefined ? store.remove(id) : store.remove(id, { version }))
  await (builtInMethods.has(store.remove) ? remove() : confirmRemoval({ store, id, conditions: { version } }, remove))
}

/**
 * Whether `store.copy` may be used. False if a wrapper has replaced the `read` or `write` in its `shortcutFor`.
 * @param {Store} store
 * @returns {store is Store & Required<Pick<Store, 'copy'>>}
 */
export function hasOwnCopy(store) {
  const coveredMethods = store.copy?.shortcutFor ?? []
  return coveredMethods.includes(store.read) && coveredMethods.includes(store.write)
}

/**
 * Copies stored bytes with the store's own copy if it has one, and else through its `read` and `write`.
 * @param {Store} store
 * @param {string} from
 * @param {string} to
 * @param {StoreCopyOptions} [options] Pass `header` only if `store.copy` supports it.
 * @returns {Promise<StoreWritten>}
 */
export async function copyWithinStore(store, from, to, options = {}) {
  const { sourceVersion, ...conditions } = options
  checkWrite(to, conditions)
  checkSupported(store, 'write', conditions)
  if (hasOwnCopy(store)) {
    if (builtInMethods.has(store.copy)) return requireVersion('copy', to, await store.copy(from, to, options))
    const { signal, header = new Uint8Array(0) } = options
    const source = await readHead(store, from, { length: HEAD_BYTES, version: sourceVersion, signal })
    const content = { head: concatBytes([header, source.head.subarray(header.length)]), size: source.size }
    const copy = () => store.copy(from, to, { ...options, sourceVersion: source.version })
    return confirmWrite({ store, method: 'copy', id: to, conditions }, copy, () => content)
  }
  return copyWithReadAndWrite(store, from, to, options)
}

/**
 * Copies stored bytes through this process, even if the store has its own copy.
 * @param {Store} store
 * @param {string} from
 * @param {string} to
 * @param {Omit<StoreCopyOptions, 'header'>} options
 * @returns {Promise<StoreWritten>}
 */
export function copyWithReadAndWrite(store, from, to, options) {
  const { sourceVersion, ...conditions } = options
  // The read starts lazily, so a write that fails early leaks no open body.
  async function* readSource() {
    const { signal } = options
    const download = await store.read(from, { version: sourceVersion, signal })
    yield* verifyDownload(download, (range) => store.read(from, { ...range, version: download.version, signal }))
  }
  const copyOf = sourceVersion === undefined ? undefined : { id: from, version: sourceVersion }
  return writeToStore(store, to, readSource(), { ...conditions, copyOf })
}

/**
 * Lists any store in id order. If the store does not support pagination, this scans its whole listing and selects the
 * requested page. With neither `after` nor `limit`, such a store lists in its own order. With `delimiter`, it yields
 * exactly one object of each subdirectory, and none of the subdirectory that contains `after`.
 * @param {Store} store
 * @param {StoreListOptions} [options]
 * @returns {AsyncIterable<StoreEntry>}
 */
export function listStoreEntries(store, options = {}) {
  const page = checkList(options)
  if (supportsOption(store, 'list', 'after') && supportsOption(store, 'list', 'limit')) {
    return page.delimiter
      ? listWithSeeks((nextPage) => store.list(nextPage), page)
      : store.list({ ...options, after: page.after })
  }
  const allEntries = store.list({ prefix: page.prefix })
  const isPaged = (options.after ?? options.limit ?? options.delimiter) !== undefined
  return isPaged ? selectPage(allEntries, page) : allEntries
}

/**
 * Lists with a delimiter by seeking past each subdirectory, so the cost does not depend on the subdirectories' sizes, even
 * if `listPage` ignores `delimiter`.
 * @param {(page: ListPage) => AsyncIterable<StoreEntry>} listPage
 * @param {ListPage} page
 * @returns {AsyncGenerator<StoreEntry>}
 */
export async function* listWithSeeks(listPage, { prefix, after, limit, delimiter }) {
  let lastDirectory = getSubdirectory(after, prefix)
  for (let pageSize = Math.min(limit, FIRST_PAGE_SIZE); ;) {
    if (lastDirectory && compareIds(after, lastDirectory + MAX_CODE_POINT) < 0) after = lastDirectory + MAX_CODE_POINT
    let [receivedCount, usedCount] = [0, 0]
    for await (const entry of listPage({ prefix, after, limit: pageSize, delimiter })) {
      receivedCount++
      after = entry.id
      const directory = getSubdirectory(entry.id, prefix)
      if (directory && directory === lastDirectory) continue
      lastDirectory = directory
      usedCount++
      yield entry
      if (--limit === 0) return
    }
    if (receivedCount < pageSize) return
    pageSize = Math.min(limit, Math.max(1, usedCount) * PAGE_GROWTH_FACTOR)
  }
}

/**
 * Selects one sorted page from a whole listing. Buffers at most two pages, and with `delimiter` the subdirectories' names.
 * @param {AsyncIterable<StoreEntry> | Iterable<StoreEntry>} entries In any order.
 * @param {ListPage} page
 * @returns {AsyncGenerator<StoreEntry>}
 */
export async function* selectPage(entries, { prefix, after, limit, delimiter }) {
  const seenDirectories = new Set([getSubdirectory(after, prefix)])
  /** @type {StoreEntry[]} */
  let candidates = []
  const selectFirstPage = () => candidates.sort((a, b) => compareIds(a.id, b.id)).slice(0, limit)
  for await (const entry of entries) {
    if (!entry.id.startsWith(prefix) || compareIds(entry.id, after) <= 0) continue
    const directory = delimiter && getSubdirectory(entry.id, prefix)
    if (directory && seenDirectories.has(directory)) continue
    seenDirectories.add(directory)
    candidates.push(entry)
    if (candidates.length >= 2 * limit) candidates = selectFirstPage()
  }
  yield* selectFirstPage()
}

/**
 * Removes what killed writers left for the ids with `prefix`, which no listing shows and which their keys still open. A
 * custom `sweep` is not called, because it may rely on `olderThan` to keep a live upload. Call this before listing,
 * because PostgreSQL's also waits for uncommitted writes.
 * @param {Store} store
 * @param {string} prefix
 * @param {AbortSignal} [signal]
 * @returns {Promise<{ id: string, error: unknown }[]>} A failure for `prefix` if some of that data may remain.
 */
export async function sweepPrefix(store, prefix, signal) {
  if (!store.sweep || !builtInMethods.has(store.sweep)) return []
  try {
    await store.sweep({ olderThan: 0 }, { prefixes: [prefix, STAGING], signal })
    return []
  } catch (error) {
    signal?.throwIfAborted()
    return [{ id: prefix, error }]
  }
}
