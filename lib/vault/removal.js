// Removing one object, everything that the store holds for a prefix, or the orphaned data of killed processes.

import { createRootGuard } from '#platform'
import { checkInteger, checkOptions, checkText } from '../arguments.js'
import { BulkJob, repeatUntilStable } from '../bulk.js'
import { checkSignal } from '../container/options.js'
import { retryOnChange } from '../container/retry.js'
import { checkOldVersions } from '../container/rewrite.js'
import { readHeader } from '../container/source.js'
import { ChunkcryptError } from '../errors.js'
import { computeEtag } from '../format/etag.js'
import { removeFromStore, sweepPrefix } from '../stores/capabilities.js'
import { checkIdPrefix, STAGING } from '../stores/id.js'
import { checkDeletionPrefix } from '../stores/location.js'
import { ignoreNotFound } from '../stores/errors.js'
import { recordErasure } from './commit.js'
import { listPublic } from './listing.js'
import { createEtagMatcher, createEtagMismatchError } from './object-call.js'
import {
  BATCH_PREFIX,
  MARKER_SUFFIX,
  computeLocationDigest,
  encodeBatchLabel,
  findUploadFileId,
  listUploads,
  readMarker,
  removeUpload,
} from './staged-uploads.js'
import { findUnlistedContainers } from './unlisted.js'

/** @import { Pass } from '../bulk.js' */
/** @import { Store } from '../stores/contract.js' */
/** @import { EtagCondition, ObjectCall } from './object-call.js' */
/** @import { ListedUpload } from './staged-uploads.js' */
/** @import { VaultState } from './state.js' */

/**
 * @typedef {object} RemovalOptions
 * @property {string} prefix It must end in a slash.
 * @property {number} [concurrency] The maximum number of concurrent removals. Default 8.
 * @property {AbortSignal} [signal]
 */

/**
 * @typedef {object} RemovalReport
 * @property {number} removed How many objects were removed. Unfinished uploads are not counted.
 * @property {{ id: string, error: unknown }[]} failed The objects that may still exist.
 * @property {true} [oldVersionsRemain] Set if the store retains removed objects, as a versioned bucket does.
 */

const DEFAULT_CONCURRENCY = 8
/** A sweep keeps a batch for at least this long after its newest object was written. */
const MIN_BATCH_AGE_MS = 3_600_000

/**
 * With `ifMatch`, it succeeds only if this call removed the object, so exactly one of several concurrent calls does.
 * @param {ObjectCall} call
 * @param {EtagCondition} [ifMatch]
 */
export async function removeObject({ vault, id, storedId, source, signal }, ifMatch) {
  const matchesEtag = createEtagMatcher(ifMatch)
  signal?.throwIfAborted()
  if (!matchesEtag) return removeFromStore(vault.store, storedId)
  // A rekey changes the version but not the ETag, so the precondition is re-evaluated on CHANGED.
  const wasRemoved = await retryOnChange(async () => {
    const existing = await readHeader(source, signal).catch(ignoreNotFound)
    if (!existing || !matchesEtag(computeEtag(existing.header))) return false
    signal?.throwIfAborted()
    await removeFromStore(vault.store, storedId, { version: existing.version })
    return true
  }, signal)
  if (!wasRemoved) throw createEtagMismatchError(id)
}

/** @type {WeakMap<VaultState, Set<VaultState>>} */
const stagingVaults = new WeakMap()

/**
 * Registers `staging` as a vault that stages the uploads of `vault`, so that erasure covers it too.
 * @param {VaultState} vault
 * @param {VaultState} staging
 */
export function addStagingVault(vault, staging) {
  stagingVaults.set(vault, (stagingVaults.get(vault) ?? new Set()).add(staging))
}

/** @param {VaultState} vault */
const getUploadVaults = (vault) => [vault, ...(stagingVaults.get(vault) ?? [])]
/** @param {VaultState} vault */
const getUploadStores = (vault) => [...new Set(getUploadVaults(vault).map(({ store }) => store))]

const createUnknownStagingError = () =>
  new ChunkcryptError(
    'UNSUPPORTED',
    'An upload to an id with this "prefix" is staged in another store, which this vault does not know. ' +
      'Call tusStore(vault, { staging }) with that staging vault in this process, then call removeAll again.',
  )

/**
 * Removes every upload, finished or not, whose file's id starts with the prefix. A labelled upload needs no key.
 * @param {VaultState} vault
 * @param {string} prefix
 * @param {{ signal?: AbortSignal }} [options]
 * @returns {Promise<{ id: string, error: unknown }[]>} The records of the uploads that may still exist.
 */
export async function removeStagedUploads(vault, prefix, { signal } = {}) {
  const vaults = getUploadVaults(vault)
  const job = new BulkJob([], { concurrency: DEFAULT_CONCURRENCY, signal })
  const stores = getUploadStores(vault)
  /** @type {Set<string>} */
  const removedIds = new Set()
  /** @type {ListedUpload[]} */
  let markedUploads = []
  for (const store of stores) {
    const uploads = await listUploads(store)
    if (store === vault.store) markedUploads = uploads.filter(({ marker }) => marker)
    await job.run(uploads, async (upload, signal) => {
      const fileId = await findUploadFileId(store, upload.id, vaults, signal)
      if (!fileId?.startsWith(prefix)) return undefined
      await removeUpload(store, upload)
      removedIds.add(upload.id)
      return undefined
    })
  }
  const failedIds = new Set(job.report.failed.map(({ id }) => id))
  await job.run(markedUploads, async ({ id }, signal) => {
    const marker = failedIds.has(id) ? undefined : await readMarker(vault.store, id, signal)
    if (!marker?.fileId.startsWith(prefix)) return undefined
    if (!removedIds.has(id)) {
      // The vault's own store is evidence only if it has a location, since the marker may be for any other store.
      const searchedStores = stores.filter((store) => store !== vault.store || store.locate)
      const searchedDigests = await Promise.all(searchedStores.map(computeLocationDigest))
      if (!searchedDigests.includes(marker.locationDigest)) throw createUnknownStagingError()
    }
    await removeFromStore(vault.store, id + MARKER_SUFFIX)
    return undefined
  })
  await job.run(vault.store.list({ prefix: BATCH_PREFIX }), async ({ id }) => {
    const label = id.slice(id.lastIndexOf('.') + 1)
    if (id.startsWith(BATCH_PREFIX) && label.startsWith(encodeBatchLabel(prefix)))
      await removeFromStore(vault.store, id)
    return undefined
  })
  return job.report.failed
}

/**
 * Removing needs no key for the objects, so this also works after a tenant's key has been revoked.
 * @param {VaultState} vault
 * @param {RemovalOptions} options
 * @returns {Promise<RemovalReport>}
 */
export async function removeAll(vault, options) {
  const { store, cache } = vault
  const {
    prefix,
    concurrency = DEFAULT_CONCURRENCY,
    signal,
  } = checkOptions(options, ['prefix', 'concurrency', 'signal'])
  checkDeletionPrefix(checkText('prefix', prefix))
  checkIdPrefix(prefix)
  checkSignal(signal)?.throwIfAborted()
  const limits = { concurrency: checkInteger('concurrency', concurrency, 1, 1000), preserveOrder: false, signal }

  const job = new BulkJob(['removed'], limits)
  /** @type {RemovalReport['failed']} */
  let failedUploads = []
  /** @param {Pass} pass */
  async function runPass(pass) {
    recordErasure(store, prefix)
    // Unfinished uploads are removed first, so that none can publish an id that the listing has already passed.
    failedUploads = await removeStagedUploads(vault, prefix, { signal })
    const failedIds = new Set(job.report.failed.map(({ id }) => id))
    await job.run(listPublic(store, { prefix }, signal), async ({ id }) => {
      // A custom store that ignores `prefix` must not cause the removal of another tenant's files.
      if (!id.startsWith(prefix) || failedIds.has(id)) return undefined
      await removeFromStore(store, id)
      pass.recordChange()
      return { outcome: 'removed' }
    })
  }
  try {
    const checkRoot = await createRootGuard(store)
    const unlistedFailures = await findUnlistedContainers(store, prefix, signal)
    for (const sweptStore of getUploadStores(vault))
      unlistedFailures.push(...(await sweepPrefix(sweptStore, prefix, signal)))
    // A pass that finds nothing is cheap, and a single one can miss an object that is moved across its cursor.
    await repeatUntilStable(runPass, { stablePassCount: 2 })
    await checkRoot()
    await job.run(unlistedFailures, ({ error }) => Promise.reject(error))
  } finally {
    cache.forget()
    vault.keyring.forget()
  }
  const { removed, failed } = job.report
  // A directory name is part of an id, and can be as sensitive as a file name.
  for (const directoryPrefix of [prefix, STAGING]) {
    await store
      .removeEmptyFolders?.({ prefix: directoryPrefix })
      .catch((error) => failed.push({ id: directoryPrefix, error }))
  }
  return { removed, failed: [...failedUploads, ...failed], ...(await checkOldVersions(store, { prefix })) }
}

/**
 * Removes the orphaned data of killed processes: the store's unfinished writes, and the objects of batches.
 * @param {Store} store
 * @param {number} olderThan In milliseconds.
 * @returns {Promise<{ removed: number }>}
 */
export async function sweepStore(store, olderThan) {
  if (!store.sweep) throw new TypeError('This store has no "sweep" method, so the vault cannot sweep it')
  let { removed } = await store.sweep({ olderThan })
  const cutoffTime = Date.now() - Math.max(olderThan, MIN_BATCH_AGE_MS)
  const entries = await Array.fromAsync(store.list({ prefix: BATCH_PREFIX }))
  for (const [batchId, objects] of Map.groupBy(entries, ({ id }) => id.split('-')[0])) {
    if (!batchId.startsWith(BATCH_PREFIX) || objects.some(({ modified }) => modified.getTime() > cutoffTime)) continue
    for (const { id } of objects) await removeFromStore(store, id)
    removed += objects.length
  }
  return { removed }
}
