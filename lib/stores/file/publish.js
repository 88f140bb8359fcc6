// Publishes a file as an object. It is written under a temporary name, flushed, and atomically renamed, so a reader sees
// either the whole old file or the whole new one.
//
// The condition check and the rename run under the object's lock, which every other change acquires too, so no process
// can change the object between them. Only a write that hard-links to an unused name can skip the lock.

import { lstatSync, statSync } from 'node:fs'
import fs from 'node:fs/promises'
import { dirname } from 'node:path'
import { ChunkcryptError, hasCode, quote } from '../../errors.js'
import { copyAccess } from '../../fs/access.js'
import { ignoreMissingFile } from '../../fs/error-codes.js'
import { computeFileVersion } from '../../fs/file-version.js'
import { removeJournal, removeStaleJournal } from '../../fs/journal.js'
import { withLock } from '../../fs/lock.js'
import { writeAtomically } from '../../fs/output-file.js'
import { tryMoveByLink } from '../../fs/rename.js'
import { checkConditions, checkWrite } from '../contract.js'
import { createObjectExistsError } from '../errors.js'
import { toStoreError } from './root.js'

/** @import { StoreWriteOptions, StoreWritten } from '../contract.js' */
/** @import { Root } from './root.js' */

/** @typedef {Parameters<Parameters<typeof writeAtomically>[2]>[0]} TemporaryFile */
/** @typedef {NonNullable<import('../../fs/output-file.js').PublishOptions['publish']>} Publish */

const MAX_DIRECTORY_ATTEMPTS = 10

/** @type {(id: string, reason: string) => ChunkcryptError} */
const createInvalidIdError = (id, reason) =>
  new ChunkcryptError('INVALID_ID', `${quote(id)} cannot be stored, because ${reason}. Choose another id.`)

const PATH_CONFLICT_REASON = 'a directory has the name of its file, or a file has the name of one of its directories'

/**
 * Publishes to an unused name without the lock, which saves a fifth of the work for a small file.
 * @param {string} temporaryPath
 * @param {string} path
 * @returns {Promise<string | undefined>} The version. Undefined if `path` exists, or the file system has no hard links.
 */
async function publishByLink(temporaryPath, path) {
  const written = statSync(temporaryPath, { bigint: true })
  if (await tryMoveByLink(temporaryPath, path)) return undefined
  const current = lstatSync(path, { bigint: true, throwIfNoEntry: false })
  await removeStaleJournal(path)
  // If another process has already changed the object, the temporary file's version is returned, which matches nothing.
  return computeFileVersion(current?.ino === written.ino && current.mtimeNs === written.mtimeNs ? current : written)
}

/**
 * `removeEmptyDirectories` can remove a directory after a writer has found or created it, and before the writer has
 * created a file in it. This retries `step` in that case.
 * @template T
 * @param {() => Promise<T>} step
 * @param {() => boolean} canRetry
 * @returns {Promise<T>}
 */
async function retryOnMissingDirectory(step, canRetry) {
  for (let attempt = 1; ; attempt++) {
    try {
      return await step()
    } catch (error) {
      const isDirectoryMissing = hasCode(/** @type {Error} */ (error)?.cause ?? error, 'ENOENT')
      if (!isDirectoryMissing || !canRetry() || attempt === MAX_DIRECTORY_ATTEMPTS) throw error
    }
  }
}

/** @typedef {StoreWriteOptions & { mode?: number }} PublishOptions */

/**
 * Fills a temporary file and renames it to the object's path. Directories are created only then, so a failed write
 * leaves none.
 * @param {Root} root
 * @param {string} id
 * @param {PublishOptions} options
 * @param {(file: TemporaryFile) => Promise<void>} fill
 * @returns {Promise<StoreWritten>}
 */
export async function publishFile(root, id, options, fill) {
  const { overwrite, version, signal } = checkWrite(id, options)
  const path = root.getObjectPath(id)
  let publishedVersion = ''
  let otherLinks = 0
  let temporaryPath = ''
  let hasLocked = false

  async function checkCase() {
    if (!(await root.hasCaseMismatch(path))) return
    throw createInvalidIdError(id, 'this disk ignores letter case, and the store has the same name in another case')
  }

  /** Resolves to the stats of the file to replace, if `version` is set. */
  async function checkTarget() {
    if (overwrite && version === undefined) return undefined
    const stats = await fs.stat(path, { bigint: true }).catch(ignoreMissingFile)
    if (stats?.isDirectory()) throw createInvalidIdError(id, PATH_CONFLICT_REASON)
    checkConditions(id, stats && computeFileVersion(stats), options)
    return stats
  }

  /** @type {Publish} */
  async function publishOnce(rename, stopHeartbeat) {
    // A write over a version creates no directory: if the directory is gone, so is that version.
    if (version !== undefined) await checkTarget()
    else if (dirname(temporaryPath) !== dirname(path)) {
      await fs.mkdir(dirname(path), { recursive: true })
      // Another write may have created a directory of `path` in another letter case, which `link` would not detect.
      await checkCase()
    }
    if (!overwrite || (version === undefined && !lstatSync(path, { throwIfNoEntry: false }))) {
      await stopHeartbeat()
      publishedVersion = (await publishByLink(temporaryPath, path)) ?? ''
      if (publishedVersion) return
    }
    await withLock(path, { signal }, async (checkHeld) => {
      hasLocked = true
      await checkCase()
      otherLinks = Number((await checkTarget())?.nlink ?? 1) - 1
      if (version !== undefined) await checkHeld()
      await rename()
      publishedVersion = computeFileVersion(statSync(path, { bigint: true }))
      await removeJournal(path)
    })
  }

  /** @type {Publish} */
  const publish = (rename, stopHeartbeat) =>
    retryOnMissingDirectory(
      () => publishOnce(rename, stopHeartbeat),
      () => !hasLocked,
    )

  async function writeOnce() {
    const directory = await root.findExistingAncestor(id)
    const replacedStats = await checkTarget()
    await writeAtomically(path, { overwrite, signal, publish, directory }, async (output) => {
      temporaryPath = output.file.path
      await fill(output)
      // A key rotation run as root must leave the object readable by the application.
      if (replacedStats) await copyAccess({ path, stats: replacedStats }, output.file)
      return { mode: replacedStats ? undefined : options.mode, modified: options.modified?.toJSON() }
    })
  }

  try {
    await checkCase()
    await retryOnMissingDirectory(writeOnce, () => temporaryPath === '')
    // A directory is missing only if the object has already been removed again.
    await root.flushAncestors(dirname(path)).catch(ignoreMissingFile)
    return { version: publishedVersion, ...(otherLinks > 0 && { otherLinks }) }
  } catch (error) {
    if (hasCode(error, 'EXISTS')) throw createObjectExistsError(id)
    if (hasCode(/** @type {Error} */ (error)?.cause ?? error, 'EISDIR', 'ENOTDIR'))
      throw createInvalidIdError(id, PATH_CONFLICT_REASON)
    throw toStoreError(error, 'write', path)
  }
}
