// `vault.move`. A store cannot rename, so a move copies its source and then removes it. Calls from any process can
// interleave with the two steps. These invariants prevent data loss:
//
// - A move removes only an exact version of its source, and only after it has written the destination later than it
//   saw that version. An equal ETag is not enough: a copy has its source's ETag, so the object at the source may be
//   one that was moved back there, and be the only remaining copy. So every such removal follows the publication of a
//   newer copy.
// - A move succeeds only if it removed the source itself, so of several racing moves at most one does.
// - A move that lost withdraws its copy only if that replaced nothing, still has the version that the move wrote, and
//   another call is known to have removed the source. A removal that fails with CHANGED does not show that: the
//   store's client may have repeated a request that had succeeded.

import { removeReplacedSource } from '../container/removal.js'
import { planRewrite } from '../container/rewrite.js'
import { readHeader } from '../container/source.js'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { computeEtag } from '../format/etag.js'
import { removeFromStore, supportsOption } from '../stores/capabilities.js'
import { createObjectChangedError, ignoreNotFound } from '../stores/errors.js'
import { STAGING } from '../stores/id.js'
import { commitWrite } from './commit.js'
import { SAME_SLOTS } from './copy-keys.js'
import { commitCopy, runCopyJob } from './copy.js'
import { changeInPlace } from './update.js'

/** @import { Header } from '../format/header.js' */
/** @import { Store } from '../stores/contract.js' */
/** @import { Condition, CopyJob, CopyOptions, CopyResult } from './copy.js' */
/** @import { VaultState } from './state.js' */
/** @import { ObjectOptions, StoredFile } from './vault.js' */

/** @typedef {{ sourceId: string, versionsRemovedByOthers: Set<string>, removal?: Promise<unknown> }} PendingMove */

/** Without a limit, two moves in opposite directions could livelock, each changing the version of the other's source. */
const MAX_REMOVAL_ATTEMPTS = 5

/** @type {WeakSet<Store>} */
const storesWithConditionalRemove = new WeakSet()

/** @type {WeakMap<Store, Set<PendingMove>>} */
const pendingMoves = new WeakMap()

/**
 * @param {Store} store
 * @param {string} id
 * @param {string} version
 * @returns {Promise<boolean>} False if the id has another version, or none.
 */
async function removeVersion(store, id, version) {
  try {
    await removeFromStore(store, id, { version })
    return true
  } catch (error) {
    if (hasCode(error, 'CHANGED')) return false
    throw error
  }
}

/**
 * Some S3 servers ignore the precondition on a DELETE, which a store detects only by probing. A move must know that
 * before it copies, so this probes once per store, with a nonexistent id.
 * @param {Store} store
 * @param {string} sourceId Replaces the nonexistent id in an error message.
 */
async function checkCanRemoveByVersion(store, sourceId) {
  if (storesWithConditionalRemove.has(store)) return
  const probeId = `${STAGING}nothing`
  await removeVersion(store, probeId, '"none"').catch((error) => {
    if (hasCode(error, 'UNSUPPORTED')) error.message = error.message.replace(quote(probeId), () => quote(sourceId))
    throw error
  })
  storesWithConditionalRemove.add(store)
}

/**
 * The first step of a move. `createdVersion` is the copy's version, if the copy is known to have replaced nothing.
 * @param {CopyJob} job
 * @param {Condition} condition
 * @returns {Promise<CopyResult & { createdVersion?: string }>}
 */
async function copyToDestination(job, condition) {
  const { vault, source, signal } = job.to
  const mustCreate = condition.overwrite === false
  const shouldCreate =
    mustCreate ||
    (supportsOption(vault.store, 'write', 'overwrite') &&
      !(await source.read({ length: 0, signal }).catch(ignoreNotFound)))
  if (shouldCreate) {
    try {
      const copied = await commitCopy(job, { overwrite: false })
      return { ...copied, createdVersion: copied.version }
    } catch (error) {
      if (mustCreate || !hasCode(error, 'EXISTS', 'UNSUPPORTED')) throw error
    }
  }
  return commitCopy(job, condition)
}

/**
 * Changes the version of `copy`, so that a concurrent move's conditional removal of it fails.
 * @param {CopyJob} job
 * @param {StoredFile} copy
 * @returns {Promise<StoredFile | undefined>} Undefined if the copy no longer exists, or no longer opens with these keys.
 */
async function resealCopy({ to, copyReadSettings }, copy) {
  const changedError = createObjectChangedError(to.id)
  const settings = { ...to.createReadSettings(copyReadSettings), signal: undefined }
  /** @param {Header} header */
  async function reseal(header) {
    if (computeEtag(header) !== copy.etag) throw changedError
    return planRewrite(header, settings, { slots: SAME_SLOTS, reseal: true })
  }
  return commitWrite(to, undefined, (commit) =>
    changeInPlace(to, reseal, { commit, notFoundError: changedError }),
  ).catch((error) => {
    if (hasCode(error, 'CHANGED', 'WRONG_KEY')) return undefined
    throw error
  })
}

/**
 * The second step of a move. A source with a new version and the same ETag was either rekeyed, which should not fail
 * the move, or moved back from the destination. In both cases it can be removed once the copy has a new version.
 * @param {CopyJob} job
 * @param {CopyResult} copied
 * @param {PendingMove} move
 * @returns {Promise<StoredFile | 'lost' | 'sourceMissing' | 'conflict'>} The copy, if this call removed the source. With
 *   `lost`, another call is known to have removed it.
 */
async function removeSource(job, { source, file }, move) {
  const { from, to } = job
  const { store } = from.vault
  const getRacingMoves = () => [...(pendingMoves.get(store) ?? [])].filter(({ sourceId }) => sourceId === move.sourceId)
  let { version } = source
  let current = await readHeader(from.source).catch(ignoreNotFound)
  if (!current) return 'lost'
  for (let attempt = 1; attempt <= MAX_REMOVAL_ATTEMPTS; attempt++) {
    if (current.version !== version) {
      const resealed = computeEtag(current.header) === computeEtag(source.header) && (await resealCopy(job, file))
      if (!resealed) break
      file = resealed
      version = current.version
    }
    const copy = { store, id: to.storedId, etag: file.etag }
    const removal = removeReplacedSource({ store, id: from.storedId, version }, copy).then((outcome) => {
      if (outcome === 'removed') for (const other of getRacingMoves()) other.versionsRemovedByOthers.add(version)
      return outcome
    })
    move.removal = removal
    const outcome = await removal
    if (outcome === 'removed') return file
    if (outcome === 'replacementChanged') break
    current = await readHeader(from.source).catch(ignoreNotFound)
    if (current) continue
    await Promise.allSettled(getRacingMoves().map((other) => other.removal))
    return move.versionsRemovedByOthers.has(version) ? 'lost' : 'sourceMissing'
  }
  return 'conflict'
}

/**
 * @param {CopyJob} job
 * @param {Condition} condition
 * @param {PendingMove} move
 * @returns {Promise<StoredFile>}
 */
async function copyAndRemove(job, condition, move) {
  const { from, to } = job
  const { store } = from.vault
  await checkCanRemoveByVersion(store, from.id)
  const { createdVersion, ...copied } = await copyToDestination(job, condition)
  const copiedMessage = `${quote(from.id)} was copied to ${quote(to.id)}`
  /** @param {unknown} cause */
  function rethrowWithState(cause) {
    if (!(cause instanceof ChunkcryptError)) throw cause
    throw new ChunkcryptError(cause.code, `${copiedMessage}, but could not be removed. ${cause.message}`, { cause })
  }
  const outcome = await removeSource(job, copied, move).catch(rethrowWithState)
  if (typeof outcome === 'object') return outcome
  if (outcome === 'lost' && createdVersion && (await removeVersion(store, to.storedId, createdVersion))) {
    throw new ChunkcryptError(
      'NOT_FOUND',
      `${quote(from.id)} was moved or removed by another call, so nothing was moved.`,
    )
  }
  const reason =
    outcome === 'conflict'
      ? 'was not removed, because another call modified one of them concurrently'
      : 'another call moved or removed it concurrently'
  throw new ChunkcryptError(
    'CHANGED',
    `${copiedMessage}, but ${reason}. Inspect both ids, then retry the move or remove one.`,
  )
}

/**
 * @param {VaultState} vault
 * @param {{ from: string, to: string }} ids
 * @param {ObjectOptions & CopyOptions} options
 * @returns {Promise<StoredFile>}
 */
export function moveObject(vault, ids, options) {
  const moves = pendingMoves.get(vault.store) ?? new Set()
  const move = { sourceId: ids.from, versionsRemovedByOthers: new Set() }
  pendingMoves.set(vault.store, moves.add(move))
  return runCopyJob(vault, ids, options, (job, condition) => copyAndRemove(job, condition, move)).finally(() =>
    moves.delete(move),
  )
}
