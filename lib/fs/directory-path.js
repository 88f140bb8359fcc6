// `node:path` works on text, so its result can name another directory than the one that the kernel resolves.

import { isUtf8 } from 'node:buffer'
import { realpathSync, statSync } from 'node:fs'
import { isAbsolute, join, resolve } from 'node:path'
import { checkPathList, isAddress } from '../arguments.js'
import { ChunkcryptError, quote } from '../errors.js'
import { toPath } from './io-errors.js'

/** @param {string} path */
export function tryResolveRawPath(path) {
  try {
    return realpathSync.native(path, 'buffer')
  } catch {
    // The call that uses the path reports the error.
    return undefined
  }
}

/** @param {string} path */
const createEncodingError = (path) =>
  new ChunkcryptError(
    'IO_FAILED',
    `Cannot use ${quote(path)}: the name of one of its parent directories is not valid UTF-8. Rename that directory.`,
  )

/**
 * `join`, but it keeps the "./" that distinguishes a directory such as "s3:" from an address.
 * @param {...string} segments
 */
export function joinLocalPath(...segments) {
  const path = join(...segments)
  return isAddress(path) ? `./${path}` : path
}

/**
 * `join` and `resolve` cancel ".." against a preceding symbolic link, but POSIX takes the parent of the link's target.
 * @param {string} path
 * @returns {string} An equivalent path that is safe for them. It is `path` itself unless the two interpretations differ.
 */
export function resolveParentSegments(path) {
  if (process.platform === 'win32' || !path.includes('/..')) return path
  let resolvedPath = isAbsolute(path) ? '/' : '.'
  for (const segment of path.split('/')) {
    // After a missing directory, ".." cancels it as text, as it would once `mkdir -p` has created that directory.
    const realParent = segment === '..' && tryResolveRawPath(`${resolvedPath}/..`)
    resolvedPath = join(resolvedPath, segment)
    if (!realParent || tryResolveRawPath(resolvedPath)?.equals(realParent)) continue
    if (!isUtf8(realParent)) throw createEncodingError(path)
    resolvedPath = realParent.toString()
  }
  return resolve(resolvedPath) === resolve(path) ? path : joinLocalPath(resolvedPath, path.endsWith('/') ? '/' : '')
}

/**
 * `resolve`, with the kernel's interpretation of "..".
 * @param {string} path
 */
export const toAbsolutePath = (path) => resolve(resolveParentSegments(path))

/**
 * `process.cwd` has no symbolic links, but the shell's `$PWD` keeps them, so a relative path can have two absolute forms.
 * @param {string} path
 * @returns {string[]} `toAbsolutePath(path)`, and the path from `$PWD` if that differs and resolves to the same file.
 */
export function listAbsolutePaths(path) {
  const absolutePath = toAbsolutePath(path)
  const logicalPath = resolve(process.env.PWD ?? '', path)
  if (logicalPath === absolutePath) return [absolutePath]
  const realPath = tryResolveRawPath(path)
  return realPath && tryResolveRawPath(logicalPath)?.equals(realPath) ? [absolutePath, logicalPath] : [absolutePath]
}

/**
 * `toPath` for a directory that is passed to `join` or `resolve`.
 * @param {string} name
 * @param {unknown} value
 * @returns {string}
 */
export function toDirectoryPath(name, value) {
  const path = resolveParentSegments(toPath(name, value))
  // `process.cwd` replaces invalid bytes with U+FFFD.
  const rawWorkingDirectory = !isAbsolute(path) && resolve(path).includes('\ufffd') && tryResolveRawPath('.')
  if (rawWorkingDirectory && !isUtf8(rawWorkingDirectory)) throw createEncodingError(path)
  return path
}

/**
 * Checks an option that protects files by their identity, which would ignore the contents of a directory.
 * @template Path
 * @param {string} name
 * @param {Path[]} [paths]
 * @returns {Path[]}
 */
export function checkFileList(name, paths = []) {
  for (const path of checkPathList(name, paths)) {
    const realPath = tryResolveRawPath(/** @type {string} */ (path))
    if (realPath && statSync(realPath, { throwIfNoEntry: false })?.isDirectory())
      throw new RangeError(`"${name}" lists files, but ${quote(String(path))} is a directory. List each of its files.`)
  }
  return paths
}
