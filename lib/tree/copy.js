// Mirrors the ciphertext of one store in another, with no key.
//
// An object that is moved during a pass may be listed under neither id, and its copy under the old id is then the
// mirror's only one. So an extra object is removed only after a later pass has found nothing to copy.

import { checkBoolean, checkOptions } from '../arguments.js'
import { mapBounded, repeatUntilStable } from '../bulk.js'
import { removeReplacedSource } from '../container/removal.js'
import { retryOnChange } from '../container/retry.js'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { locateDirectory } from '../fs/locate-path.js'
import { createRootGuard } from '../fs/root-guard.js'
import { checkId, checkIdPrefix, EXTENSION, STAGING } from '../stores/id.js'
import { checkDeletionScope, checkNoOverlap } from '../stores/location.js'
import { copyObject, INVALID_HEADER_CODES, readSnapshot } from './copy-object.js'
import { TreeJob } from './job.js'
import { DETECTION_CONCURRENCY, listMisnamedContainers, readVersion } from './listing.js'
import { checkIsDirectory, resolveTree } from './resolve.js'

/** @import { Pass } from '../bulk.js' */
/** @import { Store, StoreEntry } from '../stores/contract.js' */
/** @import { TreeFile, TreeOptions } from './job.js' */
/** @import { Tree } from './resolve.js' */

/**
 * @typedef {object} CopySettings
 * @property {string} [prefix] Only the ids that start with it, in both stores. With `removeExtra`, it must end in "/".
 * @property {boolean} [removeExtra] Afterwards removes the objects that the destination has and the source does not,
 *   unless a copy has failed. Rejects with NOT_FOUND if the source has nothing under `prefix`.
 */

/** @typedef {CopySettings & Omit<TreeOptions, 'bindIds'>} CopyTreeOptions */
/** @typedef {{ copied: number, upToDate: number, removed: number, failed: TreeFile[] }} CopyReport */

/**
 * Unfinished uploads belong to no prefix, so they are listed only with the whole store.
 * @param {Store} store
 * @param {string} prefix
 * @returns {AsyncGenerator<StoreEntry>}
 */
async function* listEntries(store, prefix) {
  for await (const entry of store.list({ prefix })) {
    // A custom store may ignore `prefix`.
    if (!prefix || (entry.id.startsWith(prefix) && !entry.id.startsWith(STAGING))) yield entry
  }
}

/** @type {(store: Store, prefix: string) => Promise<boolean>} */
async function hasObjects(store, prefix) {
  await using entries = listEntries(store, prefix)
  return !(await entries.next()).done
}

/** @type {(from: Store, to: Store, prefix: string) => Promise<void>} */
async function checkSourceNotEmpty(from, to, prefix) {
  if ((await hasObjects(from, prefix)) || !(await hasObjects(to, prefix))) return
  const scope = prefix && ` under the "prefix" ${quote(prefix)}`
  const message = `The source is empty${scope}, so "removeExtra" would remove everything there from the destination.`
  const advice = "Check the arguments and the source's mounts. To erase a prefix, call removeAll on the destination."
  throw new ChunkcryptError('NOT_FOUND', `${message} ${advice}`)
}

/**
 * For stores that cannot name their locations: rejects with SAME_FILE if an object of `source` is also an object of
 * `destination` under another id, as its header, version and write time show.
 * @param {Store} source
 * @param {Store} destination
 * @param {AbortSignal} [signal]
 */
async function checkNoSharedObject(source, destination, signal) {
  /** @param {Store} store */
  function listIdentities(store) {
    /** @type {(entry: StoreEntry, signal?: AbortSignal) => Promise<{ id: string, identity?: string }>} */
    async function readIdentity({ id }, signal) {
      const found = await readSnapshot(store, id, signal).catch((error) => {
        if (!hasCode(error, ...INVALID_HEADER_CODES)) throw error
      })
      return { id, identity: found?.preamble && `${found.preamble.toBase64()} ${found.version} ${+found.modified}` }
    }
    return mapBounded(listEntries(store, ''), readIdentity, { concurrency: DETECTION_CONCURRENCY, signal })
  }
  const sourceIds = new Map()
  for await (const { id, identity } of listIdentities(source)) if (identity) sourceIds.set(identity, id)
  for await (const { id, identity } of listIdentities(destination)) {
    const sourceId = sourceIds.get(identity) ?? id
    if (sourceId === id) continue
    const message = `The stores overlap: ${quote(sourceId)} in the source is ${quote(id)} in the destination.`
    throw new ChunkcryptError('SAME_FILE', `${message} Choose a destination outside the source.`)
  }
}

/** @type {(id: string, outcome: string) => { outcome: string } | undefined} */
const toReportedOutcome = (id, outcome) => (id.startsWith(STAGING) ? undefined : { outcome })

/** The state of one `copyTree` call, across its passes. */
class Mirror {
  /** @type {Map<string, [string, string]>} The versions of each original and its copy, when their bytes were equal. */
  #confirmedVersions = new Map()
  /** @type {Map<string, string>} The version of each extra object that the previous pass found. */
  #extraVersions = new Map()

  /**
   * @param {TreeJob<'copied' | 'upToDate' | 'removed'>} job
   * @param {{ from: Store, to: Store, prefix: string, signal?: AbortSignal }} settings
   */
  constructor(job, settings) {
    this.job = job
    this.settings = settings
  }

  /** Fails each container that has no id, since no store could hold it under its name. */
  async reportMisnamedContainers() {
    const { from, prefix, signal } = this.settings
    await this.job.run(listMisnamedContainers(from, { prefix, signal }), async ({ id, path }) => {
      const message = `${quote(path ?? id)} is a container, but its name is not a valid id followed by "${EXTENSION}".`
      throw new ChunkcryptError('INVALID_ID', `${message} Rename it, or move it out of the source.`)
    })
  }

  /**
   * @param {Pass} pass
   * @returns {Promise<{ listedIds: Set<string>, isStable: boolean }>}
   */
  async copyObjects(pass) {
    const { from, to, prefix } = this.settings
    const failedIds = new Set(this.job.report.failed.map(({ id }) => id))
    const result = { listedIds: new Set(), isStable: true }
    await this.job.run(listEntries(from, prefix), async ({ id }, signal, onProgress) => {
      result.listedIds.add(id)
      if (failedIds.has(id)) return undefined
      const confirmed = this.#confirmedVersions.get(checkId(id))
      const outcome = await retryOnChange(async () => {
        const original = await readSnapshot(from, id, signal)
        if (!original) return 'missing'
        if (confirmed?.[0] === original.version && confirmed[1] === (await readVersion(to, id, signal)))
          return 'upToDate'
        const { outcome, version } = await copyObject(original, to, { signal, onProgress })
        this.#confirmedVersions.set(id, [original.version, version])
        return outcome
      }, signal)
      if (outcome !== 'upToDate') {
        result.isStable = false
        pass.recordChange()
      }
      return outcome === 'missing' || (outcome === 'upToDate' && confirmed) ? undefined : toReportedOutcome(id, outcome)
    })
    return result
  }

  /**
   * Finds the extra objects, and removes those that the previous pass found too.
   * @param {Pass} pass
   * @param {{ listedIds: Set<string>, isStable: boolean }} copyResult
   */
  async removeExtraObjects(pass, { listedIds, isStable }) {
    const { from, to, prefix, signal } = this.settings
    const previousVersions = this.#extraVersions
    this.#extraVersions = new Map()
    /** @type {Promise<boolean> | undefined} */
    let overlapCheck
    const isDisjoint = () => (overlapCheck ??= checkNoSharedObject(from, to, signal).then(() => true))
    await this.job.run(listEntries(to, prefix), async ({ id }, signal) => {
      if (listedIds.has(id)) return undefined
      const version = await readVersion(to, id, signal)
      if (version === undefined) return undefined
      pass.recordChange()
      this.#extraVersions.set(id, version)
      if (!isStable || previousVersions.get(id) !== version) return undefined
      /** @param {{ version?: string }} condition */
      const remove = (condition) =>
        removeReplacedSource(
          { store: to, id, ...condition },
          { store: from, id, isDeleted: true, isDisjoint },
          { signal },
        )
      // Nothing else may write to a mirror, so a store that cannot check the version is not refused.
      const outcome = await remove({ version }).catch((error) =>
        hasCode(error, 'UNSUPPORTED') ? remove({}) : Promise.reject(error),
      )
      return outcome === 'removed' ? toReportedOutcome(id, 'removed') : undefined
    })
  }
}

/**
 * Synchronizes `destination` with `source`. It needs no key, preserves each ETag, and copies only what differs. Without
 * `prefix` it also copies unfinished uploads, which the report does not count.
 * @param {Tree} source
 * @param {Tree} destination
 * @param {CopyTreeOptions} [options]
 * @returns {Promise<CopyReport>}
 */
export async function copyTree(source, destination, options = {}) {
  const optionNames = ['prefix', 'removeExtra', 'onFile', 'onProgress', 'signal']
  const { prefix = '', removeExtra = false, signal } = checkOptions(options, optionNames)
  checkIdPrefix(prefix)
  checkBoolean('removeExtra', removeExtra)
  const job = new TreeJob(['copied', 'upToDate', 'removed'], options)
  const [{ store: from, directory }, { store: to }] = [resolveTree('from', source), resolveTree('to', destination)]
  const sourceDirectory = directory ?? (await locateDirectory(from))
  if (sourceDirectory) await checkIsDirectory(sourceDirectory)
  const checkSourceRoot = await createRootGuard(from)
  if (removeExtra) await checkDeletionScope(to, prefix)
  if (!(await checkNoOverlap({ store: from, prefix }, { store: to, prefix })))
    await checkNoSharedObject(from, to, signal)

  const mirror = new Mirror(job, { from, to, prefix, signal })
  await mirror.reportMisnamedContainers()
  await repeatUntilStable(async (pass) => {
    const copyResult = await mirror.copyObjects(pass)
    await checkSourceRoot()
    if (removeExtra && copyResult.listedIds.size === 0) await checkSourceNotEmpty(from, to, prefix)
    // An object whose copy failed may have been moved, in which case its old id is the destination's only copy.
    if (removeExtra && job.report.failed.length === 0) await mirror.removeExtraObjects(pass, copyResult)
  })
  if (removeExtra) await to.removeEmptyFolders?.({ prefix })
  const { copied, upToDate, removed, failed } = job.report
  return { copied, upToDate, removed, failed }
}
