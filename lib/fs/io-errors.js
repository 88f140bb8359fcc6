import { fileURLToPath } from 'node:url'
import { createTypeError, isAddress } from '../arguments.js'
import { ChunkcryptError, escapeControls, getErrorMessage, quote } from '../errors.js'
import { checkDescriptorPath } from './descriptors.js'

const PERMISSION_DENIED = 'permission is denied. Check its owner and mode, and those of its directory'
const TOO_MANY_FILES = 'too many files are open. Raise the limit, or reduce concurrency'

/** @type {Record<string, string | undefined>} */
const EXPLANATIONS = {
  ENOENT: 'there is no such file or directory. Check the path',
  ENOTDIR: 'a part of the path is not a directory. Check the path',
  EISDIR: 'it is a directory. Name a file',
  EACCES: PERMISSION_DENIED,
  EPERM: PERMISSION_DENIED,
  ERR_ACCESS_DENIED:
    "Node's permission model forbids it. Grant the directory with --allow-fs-read and --allow-fs-write",
  EROFS: 'the file system is read-only. Write somewhere else',
  ENOSPC: 'the disk is full. Free some space, or write somewhere else',
  EDQUOT: 'the disk quota is exceeded. Free some space, or write somewhere else',
  EFBIG: 'it would exceed the maximum file size. Write somewhere else',
  ENAMETOOLONG: 'the name is too long. Use a shorter one',
  ELOOP: 'its symbolic links form a loop. Check the path',
  EIO: 'the device reported an error. Check the disk',
  ...(process.platform !== 'win32' && {
    EBUSY:
      'it is a mount point, or is in use by the system, and so cannot be replaced or removed. Mount its directory instead',
  }),
  EPIPE: 'the reader closed the pipe',
  EMFILE: TOO_MANY_FILES,
  ENFILE: TOO_MANY_FILES,
}

/**
 * Wraps a system call error in a ChunkcryptError. Returns any other error unchanged.
 * @param {unknown} cause
 * @param {'read' | 'write' | 'remove'} action
 * @param {string} path
 * @returns {unknown}
 */
export function toIoError(cause, action, path) {
  const { code, syscall } = /** @type {NodeJS.ErrnoException} */ (cause ?? {})
  if (!code || (!syscall && code !== 'ERR_ACCESS_DENIED')) return cause
  const message = `Cannot ${action} ${quote(path)}: ${EXPLANATIONS[code] ?? escapeControls(getErrorMessage(cause))}.`
  return new ChunkcryptError(code === 'ENOENT' && action === 'read' ? 'NOT_FOUND' : 'IO_FAILED', message, { cause })
}

/**
 * Returns a `promise.catch` handler that rethrows through `toIoError`.
 * @param {'read' | 'write' | 'remove'} action
 * @param {string} path
 * @returns {(cause: unknown) => never}
 */
export const createIoErrorHandler = (action, path) => (cause) => {
  throw toIoError(cause, action, path)
}

/**
 * @param {string} name
 * @param {unknown} path
 * @returns {string}
 */
export function toPath(name, path) {
  if (path instanceof URL) path = fileURLToPath(path)
  if (typeof path !== 'string' || path === '') throw createTypeError(name, 'a path or a file URL', path)
  // The file system would treat "s3://bucket" as a path below the directory "s3:". One letter is a Windows drive.
  if (isAddress(path) || /^[a-z][a-z\d+.-]+:\/\//i.test(path)) {
    const scheme = path.replace(/(:\/\/?).*/s, '$1')
    // The rest of the URL may contain a password.
    const advice = 'If it is a local path, prefix it with "./".'
    throw new TypeError(`"${name}" must be a local path, but starts with ${quote(scheme)}. ${advice}`)
  }
  checkDescriptorPath(path)
  return path
}

/**
 * @param {'read' | 'write'} action
 * @param {string} path
 * @returns {ChunkcryptError}
 */
export const createIsDirectoryError = (action, path) =>
  new ChunkcryptError('IO_FAILED', `Cannot ${action} ${quote(path)}: ${EXPLANATIONS.EISDIR}.`)

/**
 * @param {string} path
 * @returns {ChunkcryptError}
 */
export const createInputChangedError = (path) =>
  new ChunkcryptError('CHANGED', `${quote(path)} changed while it was being read. Stop its writer, or use a snapshot.`)
