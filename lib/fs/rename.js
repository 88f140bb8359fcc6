// The renames that publish a temporary file.

import fs from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { hasCode } from '../errors.js'
import { isUnsupported } from './error-codes.js'

/** @import { PathLike } from 'node:fs' */

const WINDOWS_RENAME_TIMEOUT_MS = 5000

/**
 * Renames `from` to `to`, replacing any existing file. On Windows this fails while a process such as a reader or virus
 * scanner has `to` open, so it retries for up to `WINDOWS_RENAME_TIMEOUT_MS`.
 * @param {string} from
 * @param {string} to
 */
export async function renameWithOverwrite(from, to) {
  for (let deadline; ;) {
    try {
      return await fs.promises.rename(from, to)
    } catch (error) {
      const isSharingViolation = process.platform === 'win32' && hasCode(error, 'EPERM', 'EACCES', 'EBUSY')
      if (!isSharingViolation) throw error
      deadline ??= performance.now() + WINDOWS_RENAME_TIMEOUT_MS
      if (performance.now() > deadline) throw error
    }
    await sleep(Math.random() * 20)
  }
}

/**
 * Renames `from` to `to` after `link` has failed, if the cause is a file system without hard links. Otherwise throws.
 * The calls are synchronous, so that nothing in this thread can create `to` between them.
 * @param {unknown} linkError
 * @param {PathLike} from
 * @param {PathLike} to
 */
function renameWithoutLink(linkError, from, to) {
  // libuv reports Windows' ERROR_INVALID_FUNCTION, which FAT returns, as EISDIR.
  const lacksHardLinks = isUnsupported(linkError) || hasCode(linkError, 'EPERM', 'EACCES', 'EMLINK', 'EISDIR')
  if (!lacksHardLinks) throw linkError
  if (fs.lstatSync(to, { throwIfNoEntry: false })) {
    throw Object.assign(new Error('EEXIST: file already exists, rename'), { code: 'EEXIST', syscall: 'rename' })
  }
  fs.renameSync(from, to)
}

/**
 * Atomically moves `from` to an unused name.
 * @param {PathLike} from
 * @param {PathLike} to
 * @returns {Promise<unknown>} The error of `link` if nothing was moved, and otherwise undefined.
 */
export const tryMoveByLink = (from, to) =>
  fs.promises.link(from, to).then(
    () => fs.promises.unlink(from),
    (error) => error,
  )

/**
 * Renames `from` to `to`, and rejects with EEXIST if `to` exists. The check is atomic where the file system has hard links.
 * @param {PathLike} from
 * @param {PathLike} to
 */
export async function renameNoReplace(from, to) {
  const linkError = await tryMoveByLink(from, to)
  if (linkError) renameWithoutLink(linkError, from, to)
}

/**
 * The synchronous form of `renameNoReplace`.
 * @param {PathLike} from
 * @param {PathLike} to
 */
export function renameNoReplaceSync(from, to) {
  try {
    fs.linkSync(from, to)
  } catch (error) {
    return renameWithoutLink(error, from, to)
  }
  fs.unlinkSync(from)
}
