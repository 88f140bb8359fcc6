// `vault.copy`, which is also the first step of a move.
//
// A copy never reuses an earlier version of the destination id, as move.js requires. Most stores guarantee that. S3
// derives the version from the content, so on S3 each copy gets a header with different bytes.

import { checkOptions } from '../arguments.js'
import { unlock } from '../container/open.js'
import { SIGNING_OPTIONS } from '../container/options.js'
import { retryOnChange } from '../container/retry.js'
import { applyPlan, fitsInPlace, readObjectFrames, planRewrite } from '../container/rewrite.js'
import { readHeader } from '../container/source.js'
import { hasCode } from '../errors.js'
import {
  copyWithinStore,
  hasOwnCopy,
  replaceStoredHeader,
  supportsOption,
  writeToStore,
} from '../stores/capabilities.js'
import { createObjectExistsError } from '../stores/errors.js'
import { commitWrite, isStaleKeyError } from './commit.js'
import { withCopyKeys } from './copy-keys.js'
import { ObjectCall, toOverwriteCondition } from './object-call.js'
import { hasObject } from './reading.js'
import { changeInPlace, describeResult } from './update.js'

/** @import { ReadSettings } from '../container/options.js' */
/** @import { ObjectSnapshot } from '../container/rewrite.js' */
/** @import { Header } from '../format/header.js' */
/** @import { Key } from '../keys/key.js' */
/** @import { StoreWritten } from '../stores/contract.js' */
/** @import { Commit } from './commit.js' */
/** @import { DescribedPlan } from './update.js' */
/** @import { VaultState } from './state.js' */
/** @import { ObjectOptions, StoredFile } from './vault.js' */

/**
 * @typedef {object} CopyOptions
 * @property {boolean} [overwrite] If false, an existing destination fails with `EXISTS`.
 * @property {string | Uint8Array} [toContext] The destination's context. Default: `context`.
 */

/** @typedef {{ overwrite?: false, version?: string }} Condition The store's precondition on the destination. */

/**
 * @typedef {object} CopyResult
 * @property {ObjectSnapshot} source As it was copied.
 * @property {StoredFile} file The copy.
 * @property {string} version The copy's.
 */

/**
 * @typedef {object} CopyJob
 * @property {ObjectCall} from
 * @property {ObjectCall} to
 * @property {ReadSettings} reading Opens the source.
 * @property {ReadSettings} copyReadSettings
 * @property {Key[]} [destinationKeys]
 * @property {(header: Header, commit: Commit, reseal?: boolean) => Promise<DescribedPlan>} createPlan
 */

const OPTIONS = ['key', 'context', 'toContext', 'overwrite', 'signal', ...SIGNING_OPTIONS]

/** The source can be read again, so a copy whose keys were replaced restarts with the new ones. */
const MAX_KEY_ATTEMPTS = 3

/**
 * Validates the arguments of a copy or move, and resolves its keys.
 * @param {VaultState} vault
 * @param {{ from: string, to: string, keepsSource?: boolean }} ids
 * @param {ObjectOptions & CopyOptions} options
 * @param {(job: CopyJob, condition: Condition) => Promise<StoredFile>} operation It is called only if the two ids differ.
 * @returns {Promise<StoredFile>}
 */
export async function runCopyJob(vault, ids, options, operation) {
  const { context, toContext = context, overwrite, ...callOptions } = checkOptions(options, OPTIONS)
  const from = new ObjectCall(vault, ids.from, options, OPTIONS)
  const to = new ObjectCall(vault, ids.to, { ...callOptions, context: toContext })
  const condition = toOverwriteCondition(overwrite)

  /** @param {import('./copy-keys.js').CopyKeys} keys */
  function runWithKeys({ reading, copyReadSettings, getChanges, destinationKeys }) {
    /** @type {CopyJob['createPlan']} */
    async function createPlan(header, commit, reseal) {
      const changes = { ...(await getChanges(header)), bindTo: { context: to.context }, id: to.recordedId, reseal }
      const settings = { ...reading, context: from.getReadContext(header), onSecret: commit.retainSecret }
      if (from.id === to.id) return planRewrite(header, settings, changes)
      const copyChanges = { ...changes, copiedTo: to.id, keepsSource: ids.keepsSource }
      let hasRecordedId = true
      /** @param {Record<string, unknown>} fields */
      const onFields = (fields) => void (hasRecordedId = fields.id !== undefined)
      return planRewrite(header, { ...settings, onFields }, copyChanges).catch((error) => {
        // The metadata of a source that records no id may be too close to the size limit to add one.
        if (hasRecordedId || !hasCode(error, 'LIMIT')) throw error
        return planRewrite(header, settings, { ...copyChanges, id: null })
      })
    }
    if (from.id !== to.id)
      return operation({ from, to, reading, copyReadSettings, destinationKeys, createPlan }, condition)
    // A copy onto itself can still change the object's keys, its context or its recorded id.
    return commitWrite(to, destinationKeys, (commit) => {
      /** @param {Header} header */
      async function planIfAllowed(header) {
        if (overwrite === false) throw createObjectExistsError(to.id)
        return createPlan(header, commit)
      }
      return changeInPlace(from, planIfAllowed, { commit })
    })
  }

  for (let attempt = 1; ; attempt++) {
    try {
      return await withCopyKeys(from, to, runWithKeys)
    } catch (error) {
      if (!isStaleKeyError(error) || attempt === MAX_KEY_ATTEMPTS) throw error
    }
  }
}

/**
 * Rejects with END_DAMAGED if a truncated source would replace an object. Such a source may still be copied or moved to an
 * unused id, for example to quarantine it.
 * @param {CopyJob} job
 * @param {ObjectSnapshot} source
 */
async function checkCanReplace({ from, to, reading }, { header, version }) {
  // A writer may lack read access to the destination.
  if (!(await hasObject(to).catch(() => true))) return
  const { frames } = await unlock(
    { read: (range) => from.source.read({ ...range, version }) },
    { ...reading, context: from.getReadContext(header) },
  )
  frames.destroy()
}

/**
 * Copies the source's current version. Rejects with CHANGED if the source is replaced concurrently.
 * @param {CopyJob} job
 * @param {Condition} condition
 * @param {Commit} commit
 * @returns {Promise<CopyResult>}
 */
async function copyCurrentVersion(job, condition, commit) {
  const { from, to, createPlan } = job
  const { signal } = from
  const { store } = from.vault
  const source = await readHeader(from.source, signal)

  /** @type {(plan: DescribedPlan, condition: Condition) => Promise<StoreWritten>} */
  function writeFullObject(plan, condition) {
    const container = applyPlan(plan, readObjectFrames(store, from.storedId, source, plan, { signal }), async () => {
      // An open file outlives its removal. Without this read, a slow copy would bring back an erased object.
      await from.source.read({ length: 0, version: source.version, signal })
      await commit.check(plan.header, condition)
    })
    const copyOf = { id: from.storedId, version: source.version }
    return writeToStore(store, to.storedId, container, { ...condition, copyOf, size: source.size, signal })
  }

  /** @type {(plan: DescribedPlan, header?: Uint8Array) => Promise<StoreWritten>} */
  async function copyInStore(plan, header) {
    await commit.check(plan.header, condition)
    const options = { ...condition, ...(header && { header }), signal, sourceVersion: source.version }
    return copyWithinStore(store, from.storedId, to.storedId, options)
  }

  // The copy needs a new version, but only if the store supports moves: otherwise a repeated version is harmless.
  // Resealing the metadata changes the header bytes, and also the ETag of updated metadata.
  const canMove = supportsOption(store, 'remove', 'version')
  const canCopyWithHeader = hasOwnCopy(store) && supportsOption(store, 'copy', 'header')
  let plan = await createPlan(source.header, commit, canMove && (canCopyWithHeader || !hasOwnCopy(store)))
  // Re-encrypting authenticates every frame.
  if (condition.overwrite !== false && plan.writes !== 'all') await checkCanReplace(job, source)

  let written
  if (canCopyWithHeader && fitsInPlace(plan, source.header)) written = await copyInStore(plan, plan.header.bytes)
  else if (plan.writes !== 'nothing' || !hasOwnCopy(store)) written = await writeFullObject(plan, condition)
  else {
    written = await copyInStore(plan)
    const { version } = written
    // A custom store may derive versions from content although its `copy` accepts no header.
    if (canMove && version === source.version && supportsOption(store, 'write', 'version')) {
      plan = await createPlan(source.header, commit, true)
      if (store.replaceHeader && fitsInPlace(plan, source.header)) {
        await commit.check(plan.header, { version })
        written = await replaceStoredHeader(store, to.storedId, version, plan.header.bytes)
      } else written = await writeFullObject(plan, { version })
    }
  }
  return { source, file: describeResult(to.id, source, plan), version: written.version }
}

/** @type {(job: CopyJob, condition: Condition) => Promise<CopyResult>} */
export const commitCopy = (job, condition) =>
  commitWrite(job.to, job.destinationKeys, (commit) =>
    retryOnChange(() => copyCurrentVersion(job, condition, commit), job.from.signal),
  )

/**
 * @param {VaultState} vault
 * @param {{ from: string, to: string }} ids
 * @param {ObjectOptions & CopyOptions} options
 * @returns {Promise<StoredFile>}
 */
export const copyObject = (vault, ids, options) =>
  runCopyJob(
    vault,
    { ...ids, keepsSource: true },
    options,
    async (job, condition) => (await commitCopy(job, condition)).file,
  )
