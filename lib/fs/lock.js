// Node has no flock, so a lock is a sibling directory of the file. To acquire it, a process creates a claim file in that
// directory, and then lists the directory. It holds the lock if no other claim is live. Otherwise it removes its claim,
// backs off and retries. A claim's name identifies its process (see lock-owner.js).
//
// Invariants:
// - Each process creates its claim before it lists the others. So of two concurrent processes, at least one sees the other.
// - Claim names are never reused, and a stale claim is removed by name. So two processes that both find a stale claim
//   cannot remove a live one by mistake.

import { constants, lstatSync, readdirSync, statSync } from 'node:fs'
import fs from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { sha256 } from '#primitives'
import { raceAbort } from '../abort.js'
import { encodeUtf8 } from '../bytes.js'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { startHeartbeat } from '../heartbeat.js'
import { ignoreMissingFile } from './error-codes.js'
import { openHandle } from './handles.js'
import {
  CLAIM_NAME_PATTERN,
  createClaimName,
  activeClaims,
  getHeartbeatTimeout,
  REMOTE_HEARTBEAT_TIMEOUT_MS,
} from './lock-owner.js'
import { copyOwnership } from './ownership.js'

export const LOCK_NAME_PATTERN = /^\.chunkcrypt-[0-9a-f]{16}\.lock$/

/** A lock is held for a few flushes, so an owner that holds it longer is suspended or hung. */
const ACQUIRE_TIMEOUT_MS = 10_000

const ignoreError = () => {}

/**
 * The tail of this process's queue for each lock, so that the process has at most one claim per lock.
 * @type {Map<string, Promise<unknown>>}
 */
const queues = new Map()

/**
 * Returns the path of a file's lock or journal. The name is a hash, because the file's name may have the maximum length.
 * @param {string} path
 * @param {string} name What to hash.
 * @param {'lock' | 'journal'} extension
 * @returns {Promise<string>}
 */
export const getSidecarPath = async (path, name, extension) =>
  join(dirname(path), `.chunkcrypt-${(await sha256(encodeUtf8(name))).subarray(0, 8).toHex()}.${extension}`)

/**
 * Names that differ only in case or Unicode normalization share a lock, because some file systems treat them as one file.
 * @param {string} path
 */
const getLockPath = (path) => getSidecarPath(path, basename(path).normalize('NFC').toLowerCase(), 'lock')

/** @type {(path: string, holder?: string) => ChunkcryptError} */
const createLockedError = (path, holder = 'another rekey or write') =>
  new ChunkcryptError('LOCKED', `${quote(path)} is locked by ${holder}. Try again when that has ended.`)

/**
 * Copies the parent directory's owner and mode, so that a stale lock created by root does not block the parent's owner.
 * @param {string} directory
 */
async function inheritParentPermissions(directory) {
  if (!process.geteuid) return
  const parentStats = statSync(dirname(directory))
  if (parentStats.uid === process.geteuid() && (parentStats.mode & 0o022) === 0) return
  await using handle = await openHandle(directory, constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW)
  await copyOwnership(handle.fd, parentStats, 0o3777)
}

/**
 * Creates a claim, and the lock's directory if there is none.
 * @param {string} directory
 * @param {string} claim
 */
async function addClaim(directory, claim) {
  for (let attempt = 1; ; attempt++) {
    const wasCreated = await fs.mkdir(directory).then(
      () => true,
      (error) => (hasCode(error, 'EEXIST') ? false : Promise.reject(error)),
    )
    try {
      if (wasCreated) await inheritParentPermissions(directory)
      return await fs.writeFile(join(directory, claim), '', { flag: 'wx' })
    } catch (error) {
      // The previous holder has just removed the directory, or another user has created it and not yet set its permissions.
      if (attempt === 20 || !hasCode(error, 'ENOENT', 'EACCES', 'EPERM')) throw error
      await fs.rmdir(directory).catch(() => sleep(attempt))
    }
  }
}

/**
 * Removes a claim, and the lock's directory if that leaves it empty.
 * @param {string} directory
 * @param {string} claim
 */
async function removeClaim(directory, claim) {
  await fs.unlink(join(directory, claim)).catch(ignoreError)
  activeClaims.delete(claim)
  await fs.rmdir(directory).catch(ignoreError)
}

/**
 * Returns a live claim other than `ownClaim`, and removes the stale claims that it encounters.
 * @param {string} directory
 * @param {string} ownClaim
 * @returns {Promise<{ claim: string, heartbeatTimeout: number } | undefined>}
 */
async function findCompetingLock(directory, ownClaim) {
  for (const claim of readdirSync(directory)) {
    if (claim === ownClaim || !CLAIM_NAME_PATTERN.test(claim)) continue
    const heartbeatTimeout = await getHeartbeatTimeout(claim)
    if (heartbeatTimeout > 0) {
      // Both timestamps come from the file system's clock, so clock skew between machines does not matter.
      const claimStats = await fs.lstat(join(directory, claim)).catch(ignoreMissingFile)
      if (!claimStats) continue
      if ((await fs.lstat(join(directory, ownClaim))).mtimeMs - claimStats.mtimeMs < heartbeatTimeout)
        return { claim, heartbeatTimeout }
    }
    await fs.unlink(join(directory, claim)).catch(ignoreError)
  }
}

/** @typedef {{ signal?: AbortSignal, wait?: boolean }} LockOptions With `wait: false`, a held lock rejects immediately. */

/**
 * @param {string} directory
 * @param {string} path For messages.
 * @param {LockOptions} options
 * @returns {Promise<string>} The claim that holds the lock.
 */
async function acquireLock(directory, path, { signal, wait = true }) {
  let waitingFor = { claim: '', since: 0 }
  for (let attempt = 1; ; attempt++) {
    signal?.throwIfAborted()
    const claim = await createClaimName()
    activeClaims.add(claim)
    const competitor = await addClaim(directory, claim)
      .then(() => findCompetingLock(directory, claim))
      .catch((error) => removeClaim(directory, claim).then(() => Promise.reject(error)))
    if (!competitor) return claim
    await removeClaim(directory, claim)
    if (competitor.claim !== waitingFor.claim) waitingFor = { claim: competitor.claim, since: performance.now() }
    const isRemote = competitor.heartbeatTimeout === REMOTE_HEARTBEAT_TIMEOUT_MS
    if (
      !wait ||
      performance.now() - waitingFor.since > ACQUIRE_TIMEOUT_MS + (isRemote ? competitor.heartbeatTimeout : 0)
    ) {
      throw createLockedError(
        path,
        `process ${competitor.claim.split('-')[1]}${isRemote ? ' of another machine or container' : ''}`,
      )
    }
    await sleep(Math.random() * Math.min(2 ** attempt, 200))
  }
}

/**
 * @template T
 * @param {string} directory
 * @param {string} path For messages.
 * @param {LockOptions} options
 * @param {(checkHeld: () => Promise<void>) => Promise<T>} callback
 * @returns {Promise<T>}
 */
async function runWithLock(directory, path, options, callback) {
  const previousTail = queues.get(directory)
  if (previousTail && options.wait === false) throw createLockedError(path)
  const result = raceAbort(previousTail ?? Promise.resolve(), options.signal).then(async () => {
    const claim = await acquireLock(directory, path, options)
    const claimPath = join(directory, claim)
    const stopHeartbeat = startHeartbeat(() => fs.writeFile(claimPath, '.', { flag: 'r+' }))
    try {
      return await callback(async () => {
        if (!lstatSync(claimPath, { throwIfNoEntry: false })) throw createLockedError(path)
      })
    } finally {
      await stopHeartbeat()
      await removeClaim(directory, claim)
    }
  })
  const tail = Promise.allSettled([previousTail, result]).then(() => {
    if (queues.get(directory) === tail) queues.delete(directory)
  })
  queues.set(directory, tail)
  return result
}

/**
 * Runs a short critical section under an exclusive cross-process lock on `path`. The file need not exist, but its
 * directory must.
 * @template T
 * @param {string} path
 * @param {LockOptions} options
 * @param {(checkHeld: () => Promise<void>) => Promise<T>} callback `checkHeld` rejects if the heartbeat timed out and
 *   another process removed this claim as stale.
 * @returns {Promise<T>}
 */
export const withLock = async (path, options, callback) => runWithLock(await getLockPath(path), path, options, callback)

/**
 * Removes a lock whose owners are all dead.
 * @param {string} directory The lock directory.
 * @returns {Promise<boolean>} False if it is in use.
 */
export const removeStaleLock = (directory) =>
  runWithLock(directory, directory, { wait: false }, async () => true).catch((error) =>
    hasCode(error, 'LOCKED') ? false : Promise.reject(error),
  )
