// `vault.rekey`: validates the options, and supplies rotate-all.js with the vault's listing, keys and rewrite function.

import { createRootGuard } from '#platform'
import { checkBoolean, checkInteger, checkOptionalFunction, checkOptions, createTypeError } from '../arguments.js'
import { BulkJob, mapBounded } from '../bulk.js'
import { checkSignal, encodeContext } from '../container/options.js'
import { checkOldVersions, rewriteObject } from '../container/rewrite.js'
import { createStoreSource, readHeader } from '../container/source.js'
import { usedSources } from '../container/source-reader.js'
import { ChunkcryptError } from '../errors.js'
import { withFileSecret } from '../keys/envelope.js'
import { sweepPrefix } from '../stores/capabilities.js'
import { ignoreError } from '../stores/errors.js'
import { checkIdPrefix, STAGING } from '../stores/id.js'
import { resolveObjectKeys } from './keyring.js'
import { checkContextAllowed } from './object-call.js'
import { rotateAll } from './rotate-all.js'
import { resolveRecordFileId } from './staged-uploads.js'
import { findUnlistedContainers } from './unlisted.js'

/** @import { Store } from '../stores/contract.js' */
/** @import { VaultState } from './state.js' */

/** @typedef {string | Uint8Array | undefined} Context */
/** @typedef {(id: string) => Context | Promise<Context>} ContextHook */

/**
 * @typedef {object} RotationProgress
 * @property {string} id
 * @property {'rekeyed' | 'skipped' | 'failed'} outcome
 * @property {unknown} [error] Why it failed.
 * @property {number} done How many objects have an outcome, this one included.
 */

/**
 * @typedef {object} RotationOptions
 * @property {string} [prefix] Only the ids that start with it.
 * @property {Iterable<string> | AsyncIterable<string>} [ids] Only these objects. A missing one counts as failed.
 * @property {boolean} [renew] Recreates each slot of `key`, as required after a key service has rotated its own key.
 * @property {boolean} [reencrypt] Re-encrypts each object, so that a copy of its old header cannot decrypt it.
 * @property {number} [concurrency] The maximum number of objects that are rewritten concurrently. Default 4.
 * @property {ContextHook} [context] Returns the context that an object was stored with. Incompatible with `bindIds`.
 * @property {(progress: RotationProgress) => void} [onProgress]
 * @property {AbortSignal} [signal]
 */

/**
 * @typedef {object} RotationReport
 * @property {number} rekeyed
 * @property {number} skipped These already had the target keys, or were removed concurrently.
 * @property {{ id: string, error: unknown }[]} failed These may still need an old key.
 * @property {{ id: string, otherLinks: number }[]} [hardLinks] The rekeyed objects whose files had other hard links.
 *   Those links keep the old bytes, which the old keys still open.
 * @property {true} [oldVersionsRemain] Set if the store keeps older versions, which the old keys still open.
 */

const OPTIONS = ['prefix', 'ids', 'renew', 'reencrypt', 'context', 'concurrency', 'onProgress', 'signal']

/** @param {RotationOptions} options */
function checkRotationOptions(options) {
  const { prefix = '', ids, context, concurrency = 4, onProgress, signal } = checkOptions(options, OPTIONS)
  checkIdPrefix(prefix)
  if (ids !== undefined) {
    const isIterable =
      typeof ids === 'object' && ids !== null && (Symbol.iterator in ids || Symbol.asyncIterator in ids)
    if (!isIterable) throw createTypeError('ids', 'an array or another iterable of ids', ids)
    if (prefix) throw new TypeError('"ids" names the objects, so it cannot be given with "prefix"')
  }
  for (const name of /** @type {const} */ (['renew', 'reencrypt'])) {
    checkBoolean(name, options[name] ?? false)
  }
  checkOptionalFunction('context', context)
  checkOptionalFunction('onProgress', onProgress)
  checkSignal(signal)
  checkInteger('concurrency', concurrency, 1, 1000)
  // The caller may modify a collection during the rotation, which would then skip ids without reporting them.
  const isCollection = Array.isArray(ids) || ids instanceof Set
  return { ...options, ids: isCollection ? [...ids] : ids, prefix, concurrency }
}

/**
 * Throws if `ids` is an iterator or a stream that an earlier call has acquired. It would omit the ids that failed in
 * that call, so a retry would report no failures.
 * @param {object} ids
 */
function acquireIds(ids) {
  if (usedSources.has(ids)) {
    const message = 'An earlier call has already read "ids". Pass an array, or create a new iterator for each call.'
    throw new ChunkcryptError('BODY_CONSUMED', message)
  }
  if (['next', 'pipe', 'getReader'].some((method) => method in ids)) usedSources.add(ids)
}

/**
 * @param {Store} store
 * @param {Pick<RotationOptions, 'ids'> & { prefix: string }} selection
 * @returns {AsyncGenerator<{ id: string }>} With a prefix, it lists all unfinished uploads too.
 */
async function* listRotationTargets(store, { ids, prefix }) {
  if (ids) {
    for await (const id of ids) yield { id }
    return
  }
  for await (const { id } of store.list({ prefix })) if (!prefix || !id.startsWith(STAGING)) yield { id }
  if (prefix) for await (const { id } of store.list({ prefix: STAGING })) if (id.startsWith(STAGING)) yield { id }
}

/**
 * Resolves the vault's keys for `id`. The record of an unfinished upload uses the keys of its target file.
 * @param {VaultState} vault
 * @param {string} id
 * @param {{ prefix: string, signal?: AbortSignal }} options
 * @returns {Promise<Awaited<ReturnType<typeof resolveObjectKeys>> | undefined>} Undefined for a record that must be
 *   skipped.
 */
async function resolveRotationKeys(vault, id, { prefix, signal }) {
  if (!id.startsWith(STAGING) || !vault.hasKeyFunction) return resolveObjectKeys(vault, id)
  const fileId = await resolveRecordFileId(vault, id, signal)
  return fileId?.startsWith(prefix) ? resolveObjectKeys(vault, fileId) : undefined
}

/**
 * Whether any object below `prefix` records another id. It ignores an object that does not open, which the rotation reports.
 * @param {VaultState} vault
 * @param {Pick<RotationOptions, 'context' | 'signal'> & { prefix: string, concurrency: number }} options
 * @returns {Promise<boolean>}
 */
async function findMismatchedId(vault, { prefix, context: getContext, concurrency, signal }) {
  /** @type {(entry: { id: string }, signal?: AbortSignal) => Promise<boolean>} */
  async function recordsAnotherId({ id }, signal) {
    if (id.startsWith(STAGING)) return false
    const { header } = await readHeader(createStoreSource(vault.store, id), signal)
    const context = encodeContext(await getContext?.(id))
    const { readKeys: keys, release } = await resolveObjectKeys(vault, id)
    const recordedId = withFileSecret(header, { keys, context, signal }, async (secret, metadata, fields) => fields.id)
    return ((await recordedId.finally(release)) ?? id) !== id
  }
  const results = mapBounded(
    vault.store.list({ prefix }),
    (entry, signal) => recordsAnotherId(entry, signal).catch(ignoreError),
    { concurrency, preserveOrder: false, signal },
  )
  for await (const isMismatched of results) if (isMismatched) return true
  return false
}

/**
 * Rekeys a store's objects to the vault's keys. Settles only after every pending write has ended, even after an abort.
 * @param {VaultState} vault
 * @param {RotationOptions} options
 * @returns {Promise<RotationReport>}
 */
export async function rekeyVault(vault, options) {
  const { ids, prefix, renew, reencrypt, context, concurrency, onProgress, signal } = checkRotationOptions(options)
  const { store, bindIds, rebinding, workers } = vault
  checkContextAllowed(vault, context)
  const createMissingKeyError = () => new TypeError('"key" must be given to the vault')
  if (vault.keyring.fixed?.keys.length === 0) throw createMissingKeyError()
  if (ids) acquireIds(ids)
  let doneCount = 0
  /** @type {Promise<boolean> | undefined} */
  let idScan
  /** @type {NonNullable<RotationReport['hardLinks']>} */
  const hardLinks = []
  const job = new BulkJob(['rekeyed', 'skipped'], {
    concurrency,
    preserveOrder: false,
    signal,
    onOutcome: ({ id, outcome, error }) =>
      onProgress?.({ id, outcome, ...(outcome === 'failed' && { error }), done: ++doneCount }),
  })
  const checkRoot = await createRootGuard(store)
  const unlistedFailures = ids
    ? []
    : [...(await findUnlistedContainers(store, prefix, signal)), ...(await sweepPrefix(store, prefix, signal))]
  await rotateAll(job, {
    list: () => listRotationTargets(store, { ids, prefix }),
    isExplicit: ids !== undefined,
    async getKeys({ id }, signal) {
      const objectKeys = await resolveRotationKeys(vault, id, { prefix, signal })
      if (objectKeys?.keys.length === 0) throw createMissingKeyError()
      return objectKeys && { ...objectKeys, slots: { add: objectKeys.keys, remove: objectKeys.oldKeys, renew } }
    },
    async rewrite({ id }, createPlan, signal) {
      const outcome = await rewriteObject(store, id, createPlan, { signal })
      if ('plan' in outcome && outcome.otherLinks > 0) hardLinks.push({ id, otherLinks: outcome.otherLinks })
      return outcome
    },
    getContext: context,
    signing: vault.signing,
    bindIds: bindIds === true,
    checksIds: bindIds !== false,
    recordsIds: bindIds === undefined,
    // Under another root, the caller's `ids` would not be found.
    hasMismatchedId: ids
      ? undefined
      : () => (idScan ??= findMismatchedId(vault, { prefix, context, concurrency, signal })),
    rebinding,
    renew,
    reencrypt,
    prefix,
    workers,
  })
  await checkRoot()
  await job.run(unlistedFailures, ({ error }) => Promise.reject(error))
  return { ...job.report, ...(hardLinks.length > 0 && { hardLinks }), ...(await checkOldVersions(store, { prefix })) }
}
