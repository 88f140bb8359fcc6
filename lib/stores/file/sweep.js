// Removes the orphaned files of killed processes below a file store's root.

import fs from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import { checkDuration } from '../../durations.js'
import { ChunkcryptError, hasCode, quote } from '../../errors.js'
import { ignoreMissingFile } from '../../fs/error-codes.js'
import { JOURNAL_NAME_PATTERN, findJournalContainer, getJournalPath, tryRollBackJournal } from '../../fs/journal.js'
import { LOCK_NAME_PATTERN, removeStaleLock } from '../../fs/lock.js'
import { toNativePath, toRawName, tryDecodeUtf8 } from '../../fs/names.js'
import {
  TEMPORARY_NAME_PATTERN,
  getSweepMarkerName,
  getWriterStatus,
  reserveTemporaryFile,
} from '../../fs/temporary.js'
import { joinChildPath } from '../../fs/walk.js'
import { ignoreError } from '../errors.js'
import { arePrefixesNested } from '../id.js'
import { getAgeMs, sweepDeadUploads } from '../shared/sweep.js'
import { toStoreError } from './root.js'
import { findAnyObject, walkRawEntries, walkStore } from './walk.js'

/** @import { RawName } from '../../fs/names.js' */
/** @import { SweepScope } from '../contract.js' */
/** @import { Root } from './root.js' */

/**
 * Removes the temporary files and directories, locks and journals of killed processes. It continues after a failure, and
 * rejects with the first one at the end.
 * @param {Root} root
 * @param {number | string} olderThan
 * @param {SweepScope} [scope]
 * @returns {Promise<{ removed: number }>}
 */
export async function sweepOrphans(root, olderThan, scope) {
  const minAgeMs = checkDuration('olderThan', olderThan)
  /** @type {any[]} */
  const errors = []
  /** @type {(error: unknown) => undefined} */
  const onError = (error) => void errors.push(error)

  const { temporaries, locks, journals } = await findOrphans(root, onError, scope)
  let { removed } = await sweepDeadUploads(
    minAgeMs,
    async () => {
      const orphans = []
      for (const path of temporaries.keys()) orphans.push(await describeIfAbandoned(path).catch(onError))
      return orphans.filter((orphan) => orphan !== undefined)
    },
    ({ key }) => (temporaries.get(key) ? removeNonObjectFiles(key) : removeTemporary(key)).catch(onError),
    scope?.signal,
  )
  /** @type {(path: string, remove: (path: string) => Promise<boolean>) => Promise<void>} */
  async function removeIfExpired(path, remove) {
    const stats = await fs.lstat(path).catch(ignoreMissingFile)
    if (stats && getAgeMs(Math.floor(stats.mtimeMs)) >= minAgeMs && (await remove(path))) removed++
  }
  for (const path of locks) await removeIfExpired(path, removeStaleLock).catch(onError)
  for (const path of journals) await removeIfExpired(path, () => recoverAndRemoveJournal(root, path)).catch(onError)
  if (errors.length === 0) return { removed }
  const [error] = errors
  throw toStoreError(error, /^(scan|open)dir$/.test(error.syscall) ? 'read' : 'remove', error.path ?? root.path)
}

/**
 * @param {Root} root
 * @param {(error: unknown) => void} onError
 * @param {SweepScope} [scope]
 * @returns {Promise<{ temporaries: Map<RawName, boolean>, locks: string[], journals: string[] }>} Their paths, and
 *   whether each temporary holds an object. Only `extract` writes to a path that is not UTF-8, and it uses no lock or journal.
 */
async function findOrphans(root, onError, scope) {
  const temporaries = new Map()
  const [locks, journals] = /** @type {string[][]} */ ([[], []])
  /** @type {(path: RawName, name: string) => Promise<void>} */
  async function addTemporaryDirectory(path, name) {
    // An id may contain the name of a temporary directory, and a sweep never removes an object.
    const hasObject = Boolean(await findAnyObject(root, name))
    if (!hasObject || (await listNonObjectFiles(path)).length > 0) temporaries.set(path, hasObject)
  }
  const prefixes = (scope?.prefixes ?? ['']).map(toRawName)
  /** @type {Parameters<typeof walkRawEntries>[1]} */
  function shouldVisit(key, child) {
    if (child.isDirectory()) return prefixes.some((prefix) => arePrefixesNested(key, prefix))
    if (!child.name.startsWith('.chunkcrypt-')) return false
    // A write's temporary file is in the deepest directory of its id that existed, which may be above the prefix.
    return TEMPORARY_NAME_PATTERN.test(child.name) || prefixes.some((prefix) => key.startsWith(prefix))
  }
  // With `scope`, the caller's own listing reports an unreadable directory.
  const walkOptions = { onError: scope ? ignoreError : onError }
  for await (const { name: rawName, path, child } of walkRawEntries(root, shouldVisit, walkOptions)) {
    const name = tryDecodeUtf8(rawName)
    if (TEMPORARY_NAME_PATTERN.test(child.name)) {
      if (name && child.isDirectory()) await addTemporaryDirectory(path, name).catch(onError)
      else temporaries.set(path, false)
    } else if (name && child.isDirectory() && LOCK_NAME_PATTERN.test(child.name)) locks.push(join(root.path, name))
    else if (name && !child.isDirectory() && JOURNAL_NAME_PATTERN.test(child.name)) journals.push(join(root.path, name))
  }
  return { temporaries, locks, journals }
}

/**
 * @param {RawName} directory
 * @param {RawName[]} [paths] Receives the result.
 * @returns {Promise<RawName[]>} The regular files below `directory` that no store can have written.
 */
async function listNonObjectFiles(directory, paths = []) {
  const options = /** @type {const} */ ({ encoding: 'latin1', withFileTypes: true })
  for (const child of (await fs.readdir(toNativePath(directory), options).catch(ignoreMissingFile)) ?? []) {
    const path = joinChildPath(directory, child.name)
    if (child.name.startsWith('.chunkcrypt-')) continue
    if (child.isDirectory()) await listNonObjectFiles(path, paths)
    else if (child.isFile() && !child.name.toLowerCase().endsWith('.ccr')) paths.push(path)
  }
  return paths
}

/**
 * Removes the plaintext from a temporary directory that cannot be renamed or removed, because it holds containers.
 * @param {RawName} directory
 */
async function removeNonObjectFiles(directory) {
  if ((await getWriterStatus(directory)) !== 'dead') {
    const markerPath = toNativePath(joinChildPath(directory, getSweepMarkerName(basename(directory))))
    await fs.writeFile(markerPath, '', { flag: 'wx' }).catch((error) => {
      if (!hasCode(error, 'EEXIST', 'ENOENT')) throw error
    })
  }
  for (const path of await listNonObjectFiles(directory)) await fs.rm(toNativePath(path), { force: true })
}

/**
 * @param {RawName} path Of a temporary file or directory.
 * @returns {Promise<import('../shared/sweep.js').Orphan | undefined>} Undefined if its writer is known to be alive.
 */
async function describeIfAbandoned(path) {
  const writer = await getWriterStatus(path)
  const stats = await fs.lstat(toNativePath(path)).catch(ignoreMissingFile)
  // Every temporary directory of this program names its writer.
  if (!stats || writer === 'alive' || (writer === 'unnamed' && stats.isDirectory())) return undefined
  // A writer may set its file's modification time to the past before it is done. So for a writer on another machine,
  // only the change time shows the heartbeat.
  const seen = Math.floor(writer === 'unseen' ? await getLastChangeTime(path) : stats.mtimeMs)
  return { key: path, seen, isDead: writer === 'dead' }
}

/**
 * @param {RawName} path
 * @returns {Promise<number>} The newest ctime of `path` and its descendants. The current time if one has just been removed.
 */
async function getLastChangeTime(path) {
  const stats = await fs.lstat(toNativePath(path)).catch(ignoreMissingFile)
  const names = stats?.isDirectory() ? await fs.readdir(toNativePath(path), 'latin1').catch(ignoreMissingFile) : []
  let newestTime = stats && names ? stats.ctimeMs : Date.now()
  for (const name of names ?? []) newestTime = Math.max(newestTime, await getLastChangeTime(joinChildPath(path, name)))
  return newestTime
}

/**
 * A directory is renamed first, so that a writer that only appeared dead fails, and cannot publish it partly removed.
 * @param {RawName} path
 */
async function removeTemporary(path) {
  const nativePath = toNativePath(path)
  if (!(await fs.lstat(nativePath).catch(ignoreMissingFile))?.isDirectory()) return fs.rm(nativePath, { force: true })
  const reservation = await reserveTemporaryFile(dirname(path))
  try {
    // The heartbeat takes no RawName. The removal keeps the directory's ctime current.
    await reservation.stopHeartbeat()
    await fs.rename(nativePath, toNativePath(reservation.path)).catch(ignoreMissingFile)
    await fs.rm(toNativePath(reservation.path), { recursive: true, force: true })
  } finally {
    reservation.release()
  }
}

/**
 * Removes a journal. It may hold the only undamaged copy of its file's header, so that file is recovered first, even if
 * it has been renamed or moved within `root`. Rejects if the file is not found.
 * @param {Root} root
 * @param {string} journal
 * @returns {Promise<boolean>} Whether the journal was removed.
 */
async function recoverAndRemoveJournal(root, journal) {
  for (const child of await fs.readdir(dirname(journal), { withFileTypes: true })) {
    const path = join(dirname(journal), child.name)
    if (child.isDirectory() || (await getJournalPath(path)) !== journal) continue
    // Another container may have taken the name.
    const { isNeeded, tornPath } = await findJournalContainer(journal, [path])
    if (!isNeeded || tornPath) return tryRollBackJournal(path)
  }
  const { isNeeded, tornPath } = await findJournalContainer(journal, listFilePaths(root))
  if (!isNeeded) {
    await fs.rm(journal, { force: true })
    return true
  }
  if (tornPath === undefined) {
    throw new ChunkcryptError(
      'STORE_FAILED',
      `${quote(journal)} is kept, because it may hold the only intact header of a container that is not in ` +
        `${quote(root.path)}. Move that container back and sweep again. If it is deleted or it opens, delete the journal.`,
    )
  }
  const expectedJournal = await getJournalPath(tornPath)
  if (await fs.lstat(expectedJournal).catch(ignoreMissingFile)) return false
  await fs.rename(journal, expectedJournal)
  return tryRollBackJournal(tornPath)
}

/**
 * Omits journals and temporary files, which can start with a container's header.
 * @param {Root} root Its unreadable directories are skipped, since `findOrphans` reports them.
 */
async function* listFilePaths(root) {
  for await (const { name, child } of walkStore(root, () => true, { onError() {} })) {
    const isOrphan = JOURNAL_NAME_PATTERN.test(child.name) || TEMPORARY_NAME_PATTERN.test(child.name)
    if (child.isFile() && !isOrphan) yield join(root.path, name)
  }
}
