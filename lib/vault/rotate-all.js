// The key rotation loop shared by `vault.rekey` and `rekeyTree`.
//
// Each rewrite is conditional on the version that was read, so a rotation can run while the store is served. It repeats
// until a pass finds no object changed or missing, so a report without failures implies a pass in which every listed
// object had the target keys.

import { repeatUntilStable } from '../bulk.js'
import { encodeContext } from '../container/options.js'
import { createKeepFramesPlan, planNoChange, planRewrite } from '../container/rewrite.js'
import { hasCode } from '../errors.js'
import { areSlotChangesApplied } from '../keys/slot-changes.js'
import { checkPublicId, STAGING } from '../stores/id.js'
import { isSegmentOrLabel } from './staged-uploads.js'

/** @import { Pass } from '../bulk.js' */
/** @import { Plan } from '../container/rewrite.js' */
/** @import { Workers } from '../engine/batch.js' */
/** @import { Header } from '../format/header.js' */
/** @import { Key } from '../keys/key.js' */
/** @import { SlotChanges } from '../keys/slot-changes.js' */
/** @import { ContextHook } from './rekey.js' */

/**
 * The keys that may open one object, and its slot changes.
 * @typedef {{ readKeys: Key[], slots: SlotChanges, release?: () => void }} RotationKeys
 */

/**
 * The parts of a rotation that differ between a vault and a tree.
 * @template Item An entry of the listing.
 * @typedef {object} Rotation
 * @property {() => AsyncIterable<Item> | Iterable<Item>} list Called once for each pass.
 * @property {boolean} [isExplicit] The caller specified the ids. One pass runs, and a missing object counts as failed.
 * @property {(item: Item, signal?: AbortSignal) => Promise<RotationKeys | undefined>} getKeys If it resolves to
 *   undefined, the object is skipped.
 * @property {(item: Item, createPlan: (header: Header) => Promise<Plan>, signal?: AbortSignal, onProgress?: any) =>
 *   Promise<{ missing: unknown } | { plan: Plan, result?: unknown }>} rewrite
 * @property {(item: Item) => string} [getBoundId] The id that the object is bound to, if that is not the listed one.
 * @property {ContextHook} [getContext] The context of an object that is not bound to its id.
 * @property {import('../keys/envelope.js').SigningOptions} signing
 * @property {boolean} [mayChangeSigner] See `Changes`.
 * @property {boolean} bindIds
 * @property {boolean} [checksIds] An object whose metadata records another id fails.
 * @property {boolean} [recordsIds] Adds the id to the metadata of each object that lacks it.
 * @property {() => Promise<boolean>} [hasMismatchedId] Whether any listed object records another id. If so, the store may
 *   have another root than the vault that wrote it, and no id is added.
 * @property {boolean} [rebinding] Converts the objects whose binding does not match `bindIds`.
 * @property {boolean} [renew] Set if the slots that `getKeys` returns are recreated even if they already exist.
 * @property {boolean} [reencrypt]
 * @property {string} [prefix] An unfinished upload is changed only if the id of its file starts with it.
 * @property {Workers} workers
 */

/** The maximum number of header digests retained. Beyond it, an object may be opened or renewed twice. */
const MAX_TRACKED_HEADERS = 4_000_000

/**
 * Returns a 48-bit digest that identifies `header`, taken from its trailing checksum.
 * @param {Header} header
 */
const getHeaderDigest = ({ bytes }) => Number.parseInt(bytes.subarray(-6).toHex(), 16)

/**
 * Plans the minimal write that applies the slot changes to one object.
 * @template {{ id: string }} Item
 * @param {Rotation<Item>} rotation
 * @param {{ item: Item, header: Header, signal?: AbortSignal }} object
 * @param {RotationKeys} change
 * @returns {Promise<Plan>}
 */
async function planRotation(rotation, { item, header, signal }, { readKeys, slots }) {
  const { prefix, workers, mayChangeSigner } = rotation
  // The record of an unfinished upload is always bound to its id. Its ETag must not change, so it is never re-encrypted.
  const isStaged = item.id.startsWith(STAGING)
  const willBeBound = isStaged || rotation.bindIds
  const reencrypt = !isStaged && rotation.reencrypt
  const isBound = rotation.rebinding ? header.bound : willBeBound
  const recordsId = !isStaged && rotation.recordsIds
  const hasTargetKeys = !reencrypt && isBound === willBeBound && (await areSlotChangesApplied(header.slots, slots))
  const canSkipUnopened = hasTargetKeys && (isStaged || !rotation.signing.signers)
  if (canSkipUnopened && !recordsId) return createKeepFramesPlan(header)

  const id = rotation.getBoundId?.(item) ?? item.id
  const context = encodeContext(isBound ? id : await rotation.getContext?.(id))
  const bindTo = isBound === willBeBound ? undefined : { context: encodeContext(willBeBound ? id : undefined) }
  if (canSkipUnopened && header.bound !== (context !== undefined)) return createKeepFramesPlan(header)
  const expectedId = rotation.checksIds ? id : undefined
  // A record may have the signer of a staging vault, which checks it.
  const settings = { keys: readKeys, context, expectedId, ...(!isStaged && rotation.signing), workers, signal }
  if (hasTargetKeys && !recordsId) return planNoChange(header, settings)
  // A bound object needs no id in its metadata.
  const changes = { slots, reencrypt, mayChangeSigner, bindTo, id: recordsId ? id : bindTo?.context && null }
  const planWithoutId = () => planRewrite(header, settings, { ...changes, id: undefined })
  let addsUnverifiedId = false
  /** @param {Record<string, unknown>} fields */
  const onFields = (fields) => void (addsUnverifiedId = Boolean(recordsId) && !isBound && fields.id === undefined)
  try {
    let plan = await planRewrite(header, { ...settings, onFields }, changes).catch((error) => {
      // Metadata that is too large to add the id must not keep its object on an old key.
      if (!recordsId || !hasCode(error, 'LIMIT')) throw error
      return planWithoutId()
    })
    if (addsUnverifiedId && (await rotation.hasMismatchedId?.())) plan = await planWithoutId()
    const isOutsidePrefix = isStaged && prefix && !String(plan.metadata.user?.target ?? '').startsWith(prefix)
    return isOutsidePrefix ? createKeepFramesPlan(header) : plan
  } catch (error) {
    // A host that has only public keys cannot add the id.
    if (hasTargetKeys && hasCode(error, 'WRONG_KEY', 'INVALID_KEY')) return planNoChange(header, settings)
    if (!isStaged || !hasCode(error, 'WRONG_KEY', 'WRONG_CONTEXT')) throw error
    // The record belongs to another tenant or to a staging vault. Skip it, unless it has a slot that must be removed.
    const untriedRemovals = slots.remove.filter((item) => !readKeys.includes(/** @type {Key} */ (item)))
    if (await areSlotChangesApplied(header.slots, { add: [], remove: untriedRemovals }))
      return createKeepFramesPlan(header)
    throw error
  }
}

/**
 * Applies the slot changes from `getKeys` to every object. In the first pass, `job` counts each object as "rekeyed",
 * "skipped" or failed. In later passes it counts only those that were rekeyed or failed. The record of an unfinished
 * upload is counted only if it fails.
 * @template {{ id: string, reason?: unknown, error?: unknown }} Item
 * @param {{ run(items: AsyncIterable<any>, operation: any): Promise<unknown>, report: { failed: { id: string }[] } }} job
 * @param {Rotation<Item>} rotation
 */
export async function rotateAll(job, rotation) {
  const changesEveryObject = rotation.renew || rotation.reencrypt
  /**
   * Digests of the rotated headers whose key ids cannot prove the rotation, as with a password, a key service,
   * `recordsIds` or `signers`. Later passes neither open nor renew them again.
   * @type {Set<number>}
   */
  const rotatedDigests = new Set()
  /** @type {Pass} */
  let pass = { number: 1, recordChange() {} }

  /** @type {(item: Item, signal?: AbortSignal, onProgress?: unknown) => ReturnType<Rotation<Item>['rewrite']>} */
  async function rewriteItem(item, signal, onProgress) {
    /** @type {RotationKeys | undefined} */
    let rotationKeys
    /** @param {Header} header */
    async function createPlan(header) {
      if (pass.number > 1 && rotatedDigests.has(getHeaderDigest(header))) return createKeepFramesPlan(header)
      rotationKeys ??= await rotation.getKeys(item, signal)
      return rotationKeys
        ? planRotation(rotation, { item, header, signal }, rotationKeys)
        : createKeepFramesPlan(header)
    }
    try {
      const outcome = await rotation.rewrite(item, createPlan, signal, onProgress)
      if ('plan' in outcome && rotationKeys && rotatedDigests.size < MAX_TRACKED_HEADERS) {
        const { header } = outcome.plan
        if (
          changesEveryObject ||
          rotation.recordsIds ||
          rotation.signing.signers ||
          !(await areSlotChangesApplied(header.slots, rotationKeys.slots))
        )
          rotatedDigests.add(getHeaderDigest(header))
      }
      return outcome
    } finally {
      rotationKeys?.release?.()
    }
  }

  /** @type {(item: Item, signal?: AbortSignal, onProgress?: unknown) => Promise<object | undefined>} */
  async function rotateObject(item, signal, onProgress) {
    if (rotation.isExplicit) checkPublicId(item.id)
    if (isSegmentOrLabel(item.id)) return undefined
    const outcome = await rewriteItem(item, signal, onProgress)
    if (item.id.startsWith(STAGING)) return undefined
    if ('missing' in outcome) {
      if (rotation.isExplicit) throw outcome.missing
      // It may have been moved to an id before this pass's cursor.
      pass.recordChange()
      return pass.number === 1 ? { outcome: 'skipped' } : undefined
    }
    const { plan, result } = outcome
    if (plan.writes === 'nothing') return pass.number === 1 ? { outcome: 'skipped', result } : undefined
    // With `renew` or `reencrypt`, every new upload is rewritten too, so a busy store might never converge.
    if (!changesEveryObject) pass.recordChange()
    return { outcome: 'rekeyed', result }
  }

  /** Later passes omit the items that already failed or were excluded. */
  async function* listPassItems() {
    const failedIds = new Set(job.report.failed.map(({ id }) => id))
    for await (const item of rotation.list())
      if (pass.number === 1 || !(item.reason || failedIds.has(item.id))) yield item
  }

  /** @param {Pass} nextPass */
  function runPass(nextPass) {
    pass = nextPass
    return job.run(listPassItems(), rotateObject)
  }
  await (rotation.isExplicit ? runPass(pass) : repeatUntilStable(runPass))
}
