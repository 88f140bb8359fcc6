// Paginated listing that excludes staged uploads, and optionally includes each object's details.

import { checkBoolean, checkOptions } from '../arguments.js'
import { mapBounded } from '../bulk.js'
import { resolveKeys } from '../keys/parse.js'
import { listStoreEntries } from '../stores/capabilities.js'
import { checkList } from '../stores/contract.js'
import { STAGING, getSubdirectory } from '../stores/id.js'
import { traceIteration } from './activity.js'
import { checkHasKeys, ObjectCall, checkContextAllowed } from './object-call.js'
import { statObject } from './reading.js'

/** @import { ChunkcryptError } from '../errors.js' */
/** @import { Store, StoreEntry, StoreListOptions } from '../stores/contract.js' */
/** @import { VaultState } from './state.js' */
/** @import { Context, ContextHook } from './rekey.js' */
/** @import { ObjectOptions, StoredFile } from './vault.js' */

/** @typedef {Omit<ObjectOptions, 'context'> & { details?: boolean, context?: Context | ContextHook }} DetailOptions */

/**
 * `size` counts stored bytes. With `details`, an entry has either `file` or `error`.
 * @typedef {StoreEntry & { prefix?: undefined, file?: Omit<StoredFile, 'id'>, error?: ChunkcryptError }} VaultEntry
 */

/** @typedef {{ prefix: string, id?: undefined }} DirectoryEntry A subdirectory. `prefix` ends in a slash. */

/** The maximum number of objects that a listing opens concurrently. */
const OPEN_CONCURRENCY = 8

/** Sorts after every staged id, and before every other id that follows them. */
const AFTER_STAGING = STAGING.replace('/', '0')

/**
 * Lists without the staged uploads. With `limit`, it seeks past them, so the cost is independent of their count.
 * @param {Store} store
 * @param {StoreListOptions} page
 * @param {AbortSignal} [signal]
 * @returns {AsyncGenerator<StoreEntry>}
 */
export async function* listPublic(store, page, signal) {
  const { limit } = page
  let count = 0
  for await (const entry of listStoreEntries(store, page)) {
    signal?.throwIfAborted()
    if (!entry.id.startsWith(STAGING)) {
      count++
      yield entry
    } else if (limit !== undefined) {
      return yield* listPublic(store, { ...page, after: AFTER_STAGING, limit: limit - count }, signal)
    }
  }
}

/**
 * Lists only the staged uploads, with the STAGING prefix stripped from their ids.
 * @param {Store} store
 * @param {StoreListOptions} page
 * @returns {AsyncGenerator<StoreEntry>}
 */
async function* listStaged(store, { prefix = '', after, ...page }) {
  for await (const entry of listStoreEntries(store, {
    prefix: STAGING + prefix,
    after: after && STAGING + after,
    ...page,
  })) {
    yield { ...entry, id: entry.id.slice(STAGING.length) }
  }
}

/**
 * Replaces the one object that represents each subdirectory with that subdirectory's entry.
 * @param {AsyncIterable<StoreEntry>} entries Listed with a delimiter.
 * @param {string} prefix
 * @returns {AsyncGenerator<StoreEntry | DirectoryEntry>}
 */
async function* collapseSubdirectories(entries, prefix) {
  for await (const entry of entries) {
    const directory = getSubdirectory(entry.id, prefix)
    yield directory ? { prefix: directory } : entry
  }
}

/**
 * @param {ObjectCall} call
 * @returns {Promise<Pick<VaultEntry, 'file' | 'error'>>}
 */
async function readDetails(call) {
  try {
    const { size, metadata, etag } = await statObject(call)
    return { file: { size, metadata, etag } }
  } catch (error) {
    call.signal?.throwIfAborted()
    return { error: /** @type {ChunkcryptError} */ (error) }
  }
}

/**
 * Opens `entries` with bounded concurrency, preserving order. If an object cannot be opened, its entry has `error`. An
 * invalid option or an error from the `context` hook aborts the listing.
 * @param {VaultState} vault
 * @param {AsyncIterable<StoreEntry | DirectoryEntry>} entries
 * @param {DetailOptions} options
 * @returns {AsyncGenerator<VaultEntry | DirectoryEntry>} Finishes only after every pending open has settled.
 */
async function* listWithDetails(vault, entries, { context, ...options }) {
  checkContextAllowed(vault, context)
  // A per-call key is parsed once for the whole listing.
  const callKeys = 'key' in options ? resolveKeys(options.key) : undefined
  if (callKeys) options.key = callKeys.keys
  else if (vault.keyring.fixed) checkHasKeys(vault.keyring.fixed.readKeys)

  /** @type {(entry: StoreEntry | DirectoryEntry, signal?: AbortSignal) => Promise<VaultEntry | DirectoryEntry>} */
  async function addEntryDetails(entry, signal) {
    if (entry.id === undefined) return entry
    const entryContext = typeof context === 'function' ? await context(entry.id) : context
    return {
      ...entry,
      ...(await readDetails(new ObjectCall(vault, entry.id, { ...options, signal, context: entryContext }))),
    }
  }
  try {
    const limits = { concurrency: OPEN_CONCURRENCY, signal: options.signal }
    yield* mapBounded(entries, (entry, signal) => vault.activity.watch(addEntryDetails(entry, signal)), limits)
  } finally {
    callKeys?.release()
  }
}

/**
 * @param {VaultState} vault
 * @param {StoreListOptions & DetailOptions} options
 * @returns {AsyncIterable<VaultEntry | DirectoryEntry>}
 */
export function listVault(vault, options) {
  const optionNames = ['prefix', 'after', 'limit', 'delimiter', 'details', 'key', 'signers', 'context', 'signal']
  const { prefix = '', after, limit, delimiter, details = false, ...openOptions } = checkOptions(options, optionNames)
  checkBoolean('details', details)
  if ('signers' in options && !details)
    throw new TypeError('"signers" needs "details", because the signer is encrypted')
  const page = { prefix, after, limit, ...(delimiter !== undefined && { delimiter }) }
  checkList(page)
  const objects = (vault.isStaging ? listStaged : listPublic)(vault.store, page, openOptions.signal)
  const entries = delimiter ? collapseSubdirectories(objects, prefix) : objects
  /** @type {AsyncGenerator<VaultEntry | DirectoryEntry>} */
  const listing = details ? listWithDetails(vault, entries, openOptions) : entries
  return vault.activity.trackSteps(traceIteration(vault, { operation: 'list', prefix, count: 0 }, listing))
}
