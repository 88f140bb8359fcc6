// `rekey`: changes which keys open one container, in a file, in a store or in memory.
//
// rewrite.js creates the plan, and applies it in a store. rekey-file.js applies it to a file, and this module to bytes.

import { checkBoolean, checkBytes, checkOptionalFunction, checkOptions, createTypeError } from '../arguments.js'
import { concatBytes, copyBytes } from '../bytes.js'
import { getHeaderLength, parseHeader } from '../format/header.js'
import { toPath } from '../fs/io-errors.js'
import { areSlotChangesApplied, resolveChanges } from '../keys/slot-changes.js'
import { describeSlot } from './open.js'
import { pickSigningOptions, resolveReadSettings, SIGNING_OPTIONS } from './options.js'
import { retryOnChange } from './retry.js'
import { checkOldVersions, planNoChange, planRewrite, rewriteObject } from './rewrite.js'

/** @import { Bytes } from '../engine/platform.js' */
/** @import { Header } from '../format/header.js' */
/** @import { SigningOptions } from '../keys/envelope.js' */
/** @import { SlotOptions } from '../keys/slot-changes.js' */
/** @import { Store } from '../stores/contract.js' */
/** @import { SlotInfo } from './open.js' */
/** @import { ReadOptions } from './options.js' */
/** @import { Plan, RewriteHooks } from './rewrite.js' */

/**
 * `reencrypt` seals every frame again under a new file key, and needs the key of each retained slot. `onProgress` is
 * called only while a container is copied.
 * @typedef {ReadOptions & SigningOptions & SlotOptions & RewriteHooks & { reencrypt?: boolean }} RekeyOptions
 */

/**
 * @typedef {object} RekeyResult
 * @property {SlotInfo[]} slots The container's slots after the rekey.
 * @property {boolean} inPlace Whether only the header was written.
 * @property {number} otherLinks How many other hard links the file had. They keep the old keys.
 * @property {boolean} [changed] With `ifNeeded`: whether anything was written.
 * @property {true} [oldVersionsRemain] Set if the store keeps older versions, which the old keys still open.
 */

/** @typedef {(header: Header) => Promise<Plan>} Planner */
/** @typedef {{ plan: Plan, inPlace: boolean, otherLinks: number, oldVersionsRemain?: true }} RewriteOutcome */

const REKEY_OPTIONS = [
  'key',
  'context',
  'pool',
  'signal',
  'onProgress',
  'add',
  'remove',
  'to',
  'reencrypt',
  'ifNeeded',
  ...SIGNING_OPTIONS,
]

/**
 * @param {Uint8Array} bytes
 * @param {Planner} createPlan
 * @returns {Promise<Bytes>} The new container, in its own ArrayBuffer. Buffer.concat could return a pooled one.
 */
async function rekeyBytes(bytes, createPlan) {
  const header = await parseHeader(copyBytes(bytes.subarray(0, getHeaderLength(bytes))))
  async function* generateFrames() {
    yield bytes.subarray(header.bytes.length)
  }
  const buffers = []
  for await (const buffer of (await createPlan(header)).apply(generateFrames())) buffers.push(buffer)
  return Buffer.from(/** @type {ArrayBuffer} */ (concatBytes(buffers).buffer))
}

/**
 * Applies a plan to a file or a store object, and plans again if the container is replaced concurrently.
 * @param {string | { store: Store, id: string }} source
 * @param {Planner} createPlan
 * @param {RewriteHooks} hooks
 * @returns {Promise<RewriteOutcome | { missing: unknown }>} `missing` is the not-found error if the container does not
 *   exist.
 */
export async function rewriteContainer(source, createPlan, hooks) {
  if (typeof source === 'string') {
    const { rekeyFile } = await import('./rekey-file.js')
    return retryOnChange(() => rekeyFile(source, createPlan, hooks), hooks.signal)
  }
  const { store, id } = source
  if (typeof store?.write !== 'function')
    throw createTypeError('source.store', 'a store, such as fileStore(dir)', store)
  const outcome = await rewriteObject(store, id, createPlan, hooks)
  if ('missing' in outcome) return outcome
  const { plan, inPlace, otherLinks } = outcome
  return { plan, inPlace, otherLinks, ...(await checkOldVersions(store, { id })) }
}

/**
 * @param {RewriteOutcome} outcome
 * @param {{ ifNeeded?: boolean }} options
 * @returns {RekeyResult}
 */
export const describeRekey = ({ plan, ...outcome }, { ifNeeded }) => ({
  slots: plan.header.slots.map(describeSlot),
  ...outcome,
  ...(ifNeeded && { changed: plan.writes !== 'nothing' }),
})

/**
 * @param {SlotOptions & { reencrypt?: boolean }} options
 * @returns {ReturnType<typeof resolveChanges>}
 */
export function checkChanges(options) {
  for (const name of /** @type {const} */ (['reencrypt', 'ifNeeded'])) {
    checkBoolean(name, options[name] ?? false)
  }
  // An option that is present but undefined usually comes from an unset variable. If the rekey continued without that
  // key, it could remove the only key that is in use.
  for (const name of /** @type {const} */ (['add', 'remove', 'to'])) {
    if (name in options && options[name] === undefined)
      throw createTypeError(name, 'a key or a list of them', undefined)
  }
  if ('signingKey' in options && !options.reencrypt)
    throw new TypeError('"signingKey" needs "reencrypt". Without it, a rekey keeps the signature and adds none')
  const slots = resolveChanges(options)
  if (options.reencrypt || slots.add.length + slots.remove.length > 0) return slots
  throw new TypeError('One of "add", "remove", "to" and "reencrypt" is required')
}

/**
 * Atomically changes which keys open a file or a store object. Only the header is written, if the new one fits.
 * @overload
 * @param {string | URL | { store: Store, id: string }} source
 * @param {RekeyOptions} options
 * @returns {Promise<RekeyResult>}
 */
/**
 * Returns a copy of a container with the key changes applied.
 * @overload
 * @param {Uint8Array | ArrayBuffer} source
 * @param {RekeyOptions} options
 * @returns {Promise<Bytes>}
 */
/**
 * @param {string | URL | { store: Store, id: string } | Uint8Array | ArrayBuffer} source
 * @param {RekeyOptions} options
 * @returns {Promise<RekeyResult | Bytes>}
 */
export async function rekey(source, options) {
  const { key, context, pool, signal, reencrypt, ifNeeded, onProgress } = checkOptions(options, REKEY_OPTIONS)
  const hooks = { signal, onProgress: checkOptionalFunction('onProgress', onProgress) }
  const settings = resolveReadSettings({ key, context, pool, signal, ...pickSigningOptions(options) })
  let releaseChanges = () => {}
  try {
    const { release, ...slots } = checkChanges(options)
    releaseChanges = release
    /** @type {Planner} */
    const createPlan = async (header) =>
      !reencrypt && (await areSlotChangesApplied(header.slots, slots))
        ? planNoChange(header, settings)
        : planRewrite(header, settings, { slots, reencrypt, mayChangeSigner: true })
    const isPath = typeof source === 'string' || source instanceof URL
    if (!isPath && !(source instanceof Object && 'store' in source)) {
      return await rekeyBytes(checkBytes('source', source), createPlan)
    }
    const outcome = await rewriteContainer(isPath ? toPath('source', source) : source, createPlan, hooks)
    if ('missing' in outcome) throw outcome.missing
    return describeRekey(outcome, { ifNeeded })
  } finally {
    settings.release()
    releaseChanges()
  }
}
