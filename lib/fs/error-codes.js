// Groups of system error codes that are handled identically throughout the library.

import { hasCode } from '../errors.js'

/**
 * Whether `error` means that the path does not resolve to a file.
 * @param {unknown} error
 * @returns {boolean}
 */
export const isMissingFileError = (error) => hasCode(error, 'ENOENT', 'ENOTDIR', 'EISDIR', 'ELOOP', 'ENAMETOOLONG')

/**
 * A handler for `promise.catch` that turns a missing file into undefined.
 * @param {unknown} error
 * @returns {undefined}
 */
export function ignoreMissingFile(error) {
  if (!isMissingFileError(error)) throw error
}

/**
 * Whether the file system does not support the operation, such as chown on FAT.
 * @param {unknown} error
 */
export const isUnsupported = (error) => hasCode(error, 'EINVAL', 'ENOTSUP', 'ENOSYS')

/**
 * Whether the operating system or Node's permission model denied the operation.
 * @param {unknown} error
 */
export const isForbidden = (error) => hasCode(error, 'EPERM', 'EACCES', 'ERR_ACCESS_DENIED')

/**
 * A `promise.catch` handler for a best-effort step, such as setting a mode or a timestamp.
 * @param {unknown} error
 * @returns {undefined}
 */
export function ignoreUnsupportedOrForbidden(error) {
  if (!isUnsupported(error) && !isForbidden(error)) throw error
}

/**
 * A `promise.catch` handler for fsync. Ignores a file system without fsync, and a denial by Node's permission model.
 * EACCES and EPERM are rethrown, because NFS uses them to report that the server rejected a write.
 * @param {unknown} error
 * @returns {undefined}
 */
export function ignoreUnsupportedFlush(error) {
  if (!isUnsupported(error) && !hasCode(error, 'ERR_ACCESS_DENIED')) throw error
}

/**
 * Whether no further write to the disk can succeed, so that a multi-file operation should stop.
 * @param {any} error A system error, or a ChunkcryptError whose `cause` is one.
 */
export const isDiskFull = (error) =>
  [error, error?.cause].some((candidate) => hasCode(candidate, 'ENOSPC', 'EDQUOT', 'EROFS'))
