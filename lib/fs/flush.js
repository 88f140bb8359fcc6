// Makes writes durable. Node's permission model disables fsync, so there every write is synchronous instead.

import { constants } from 'node:fs'
import fs from 'node:fs/promises'
import { join } from 'node:path'
import { randomBytes } from '#primitives'
import { hasCode } from '../errors.js'
import { ignoreUnsupportedOrForbidden, isUnsupported } from './error-codes.js'
import { openHandle } from './handles.js'

/** @import { Handle } from './handles.js' */

export const IS_FSYNC_DISABLED = process.permission !== undefined

/** `fs.constants` has no O_SYNC on Windows. This is libuv's UV_FS_O_SYNC there. */
const WINDOWS_O_SYNC = 0x08000000

/** Add this to the `open` flags of every file that is passed to `flushFile`. */
export const DURABLE_WRITES = IS_FSYNC_DISABLED ? (constants.O_SYNC ?? WINDOWS_O_SYNC) : 0

/** The `open` flags of a new file that must be durable. */
export const CREATE_DURABLE = constants.O_WRONLY | constants.O_CREAT | constants.O_EXCL | DURABLE_WRITES

/**
 * Ignores a file system without fsync. EACCES and EPERM are rethrown, because NFS uses them to report a rejected write.
 * @param {Handle} handle Opened with `DURABLE_WRITES`.
 * @param {'sync' | 'datasync'} [call]
 */
export async function flushFile(handle, call = 'sync') {
  if (IS_FSYNC_DISABLED) return
  await handle[call]().catch((error) => (isUnsupported(error) ? undefined : Promise.reject(error)))
}

/**
 * A synchronous write to a new file commits the file system's log, which includes the earlier changes to its directory.
 * @param {string} directory
 */
async function flushByWriting(directory) {
  // The name matches `TEMPORARY_NAME_PATTERN`, so a sweep removes the file after a crash.
  const path = join(directory, `.chunkcrypt-${randomBytes(8).toHex()}.tmp`)
  try {
    await fs.writeFile(path, '.', { flag: CREATE_DURABLE, mode: 0o600 })
  } finally {
    await fs.unlink(path).catch(() => {})
  }
}

/** @param {string} path */
async function syncDirectory(path) {
  try {
    if (IS_FSYNC_DISABLED) return await flushByWriting(path)
    await using directory = await openHandle(path)
    await directory.sync()
  } catch (error) {
    // Windows cannot open a directory, and Node's permission model denies access to the parent of a granted directory.
    if (!hasCode(error, 'EISDIR')) ignoreUnsupportedOrForbidden(error)
  }
}

/**
 * The latest unfinished flush of each directory.
 * @type {Map<string, { hasStarted: boolean, promise: Promise<void> }>}
 */
const directoryFlushes = new Map()

/**
 * Flushes a directory, so that a rename or removal in it survives a power failure. Concurrent callers share a flush, but
 * never one that started before their call, because that may not include their change.
 * @param {string} path
 * @returns {Promise<void>}
 */
export function flushDirectory(path) {
  const previous = directoryFlushes.get(path)
  if (previous && !previous.hasStarted) return previous.promise
  const promise = Promise.allSettled([previous?.promise])
    .then(() => {
      flush.hasStarted = true
      return syncDirectory(path)
    })
    .finally(() => directoryFlushes.get(path) === flush && directoryFlushes.delete(path))
  const flush = { hasStarted: false, promise }
  directoryFlushes.set(path, flush)
  return promise
}
