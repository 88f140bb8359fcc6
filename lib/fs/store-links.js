// Finds what hides containers from a listing, which follows no link to a directory or out of a store, and omits invalid ids.

import { existsSync } from 'node:fs'
import fs from 'node:fs/promises'
import { ChunkcryptError, quote } from '../errors.js'
import { hasMagic, PREFIX_BYTES } from '../format/header.js'
import { ignoreMissingFile } from './error-codes.js'
import { openHandle } from './handles.js'
import { locateDirectory, locatePath } from './locate-path.js'
import { formatPath, toNativePath, toRawName } from './names.js'
import { walkDirectories } from './walk.js'

const EXTENSION_PATTERN = /\.ccr$/i

/**
 * @param {string | Buffer} path
 * @returns {Promise<boolean>} Whether the file starts with the container magic.
 */
export async function hasFileMagic(path) {
  await using handle = await openHandle(path, fs.constants.O_RDONLY | (fs.constants.O_NONBLOCK ?? 0))
  const { buffer, bytesRead } = await handle.read(Buffer.alloc(PREFIX_BYTES), 0, PREFIX_BYTES, 0)
  return hasMagic(buffer.subarray(0, bytesRead))
}

/**
 * A dangling link may lead to a disk that is not mounted, and an unreadable target may be a container.
 * @type {(path: string, directory: string, prefix: string) => Promise<boolean>}
 */
async function mayHideContainers(path, directory, prefix) {
  const target = (await locatePath(path).catch(() => undefined))?.path
  if (!target) return true
  const stats = await fs.stat(path).catch(() => undefined)
  // Encrypting a file in place leaves the links to its plaintext dangling.
  if (!stats) return !(target.startsWith(directory) && existsSync(`${target.slice(0, -1)}.ccr`))
  if (stats.isDirectory()) return !target.startsWith(directory + prefix)
  if (target.startsWith(directory)) return false
  return (
    EXTENSION_PATTERN.test(path) ||
    (stats.isFile() && stats.size >= PREFIX_BYTES && hasFileMagic(path).catch(() => true))
  )
}

/**
 * @param {string} path A symbolic link.
 * @param {string} directory A real path with a final slash.
 * @param {string} [prefix]
 * @returns {Promise<ChunkcryptError | undefined>} Set if the link may lead to containers that a listing of `prefix` in
 *   `directory` omits.
 */
export async function findLinkError(path, directory, prefix = '') {
  if (!(await mayHideContainers(path, directory, prefix))) return undefined
  const message = `${quote(path)} is a symbolic link that is dangling or leads out of ${quote(directory + prefix)}`
  const advice = 'Replace it with its target, or remove it.'
  return new ChunkcryptError('INVALID_ID', `${message}, so its containers were not processed. ${advice}`)
}

/**
 * Checks that a listing of `prefix` covers the content of a store in the file system. Rejects with NOT_FOUND if the
 * store's directory is missing, since a mistyped path or an unmounted disk lists as empty.
 * @param {import('../stores/contract.js').Store} store
 * @param {string} prefix
 * @param {{ findNameError: (name: string) => unknown, signal?: AbortSignal }} options `findNameError` is passed each
 *   file's path in the store, in which bytes that are not UTF-8 are escaped with backslashes.
 * @returns {Promise<{ id: string, error: unknown }[]>} The files for which it returns an error, and the symbolic links
 *   that may hide containers.
 */
export async function findListingFailures(store, prefix, { findNameError, signal }) {
  const directory = await locateDirectory(store)
  if (!directory) return []
  if (!existsSync(directory)) {
    const message = `The store's directory ${quote(directory)} does not exist.`
    throw new ChunkcryptError('NOT_FOUND', `${message} Check the path and mount its disk. For a new store, create it.`)
  }
  const rawPrefix = toRawName(prefix)
  /** @type {Parameters<typeof walkDirectories>[1]} */
  const selectChildren = (parent, children) =>
    children.filter((child) => {
      const name = parent.name ? `${parent.name}/${child.name}` : child.name
      if (child.isFile()) return name.startsWith(rawPrefix) && Boolean(findNameError(formatPath(name)))
      return `${name}/`.startsWith(rawPrefix) || rawPrefix.startsWith(`${name}/`)
    })
  const failures = []
  // The store's own listing fails for an unreadable directory.
  for await (const { name, path, child } of walkDirectories(directory, selectChildren, () => true)) {
    signal?.throwIfAborted()
    if (child.isDirectory()) continue
    const stats = await fs.lstat(toNativePath(path)).catch(ignoreMissingFile)
    const nameError = stats?.isFile() && findNameError(formatPath(name))
    if (nameError) failures.push({ id: formatPath(name), error: nameError })
    if (!stats?.isSymbolicLink()) continue
    const error = await findLinkError(formatPath(path), directory, prefix)
    if (error) failures.push({ id: formatPath(name).replace(EXTENSION_PATTERN, ''), error })
  }
  return failures
}
