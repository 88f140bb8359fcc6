// Directory traversals of a file store: for objects, and for empty directories.

import { lstatSync, statSync } from 'node:fs'
import fs from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { ChunkcryptError, hasCode, quote } from '../../errors.js'
import { ignoreMissingFile, isForbidden } from '../../fs/error-codes.js'
import { LOCK_NAME_PATTERN } from '../../fs/lock.js'
import { toRawName, tryDecodeUtf8 } from '../../fs/names.js'
import { walkDirectories } from '../../fs/walk.js'
import { checkList } from '../contract.js'
import { EXTENSION, isId, arePrefixesNested } from '../id.js'
import { toStoreError } from './root.js'

/** @import { DirectoryChild } from '../../fs/walk.js' */
/** @import { StoreEntry, StoreListOptions } from '../contract.js' */
/** @import { Root } from './root.js' */

/** At the root of a file system, this directory belongs to the superuser. Other users can neither read nor write it. */
const LOST_AND_FOUND = 'lost+found'

/** The maximum number of concurrent `stat` calls of a listing. */
const LIST_BATCH_SIZE = 32

/**
 * Yields the files and directories of a store, in the order of their keys. The key of a directory is its path in the store
 * with a final slash, because that is how every id in it starts. The key of a container is its id, and that of any other
 * file is its path. Keys are RawNames, so `<` compares their UTF-8 bytes.
 * @param {Root} root
 * @param {(key: string, child: DirectoryChild) => boolean} shouldVisit
 * @param {{ shouldDescend?: (key: string) => boolean, onError?: (error: unknown) => void }} [options] With `onError`, the
 *   walk continues after an unreadable directory.
 */
export function walkRawEntries(root, shouldVisit, { shouldDescend, onError } = {}) {
  /** @type {Parameters<typeof walkDirectories>[1]} */
  function selectChildren(directory, children) {
    const selected = []
    for (const child of children) {
      const name = directory.name ? `${directory.name}/${child.name}` : child.name
      const key = child.isDirectory() ? `${name}/` : name.endsWith(EXTENSION) ? name.slice(0, -EXTENSION.length) : name
      if (shouldVisit(key, child)) selected.push({ key, child })
    }
    return selected.sort((left, right) => (left.key < right.key ? -1 : 1)).map(({ child }) => child)
  }
  return walkDirectories(
    root.path,
    selectChildren,
    ({ name }, error) => {
      if (name === LOST_AND_FOUND && isForbidden(error)) return true
      onError?.(error)
      return onError !== undefined
    },
    shouldDescend && (({ name }) => shouldDescend(`${name}/`)),
  )
}

/**
 * Like `walkRawEntries`, without the paths that are not UTF-8, which no id can denote.
 * @param {Parameters<typeof walkRawEntries>} args
 * @returns {AsyncGenerator<{ name: string, child: DirectoryChild }>} `name` is the path in the store.
 */
export async function* walkStore(...args) {
  for await (const { name: rawName, child } of walkRawEntries(...args)) {
    const name = tryDecodeUtf8(rawName)
    if (name !== undefined) yield { name, child }
  }
}

/** @param {DirectoryChild} child */
const isObjectDirectory = (child) => child.isDirectory() && !LOCK_NAME_PATTERN.test(child.name)

/**
 * Throws if `path` or an ancestor is a dangling symbolic link, as to an unmounted disk. A missing root is otherwise an
 * empty store.
 * @param {string} path An absolute path.
 */
function checkNoDanglingLink(path) {
  const stats = lstatSync(path, { throwIfNoEntry: false })
  if (!stats && dirname(path) !== path) checkNoDanglingLink(dirname(path))
  else if (stats?.isSymbolicLink() && !statSync(path, { throwIfNoEntry: false })) {
    const message = `The store's path has the dangling symbolic link ${quote(path)}. Restore or mount its target.`
    throw new ChunkcryptError('STORE_FAILED', message)
  }
}

/**
 * Rejects if the directory of `prefix` is reached through a symbolic link inside the store. A listing follows no link,
 * so a removal or a rekey would skip every container below it, and report no failure.
 * @param {Root} root
 * @param {string} prefix
 */
async function checkPrefixHasNoLink(root, prefix) {
  const name = prefix.slice(0, Math.max(0, prefix.lastIndexOf('/')))
  if (!isId(name)) return
  if (!(await root.hasSymbolicLink(join(root.path, name)).catch(ignoreMissingFile))) return
  const message = `The prefix ${quote(prefix)} has a directory that is a symbolic link. Use the prefix of the link's target.`
  throw new ChunkcryptError('INVALID_ID', message)
}

/**
 * @param {Root} root
 * @param {string} name A file's path in the store.
 * @param {DirectoryChild} child
 * @returns {Promise<StoreEntry | undefined>} Undefined if the file is not an object.
 */
async function readEntry(root, name, child) {
  const id = name.slice(0, -EXTENSION.length)
  if (!name.endsWith(EXTENSION) || !isId(id)) return undefined
  const path = join(root.path, name)
  if (!child.isFile() && !(await root.resolveContainedPath(path).catch(ignoreMissingFile))) return undefined
  const stats = await fs.stat(path).catch(ignoreMissingFile)
  return stats?.isFile() ? { id, size: stats.size, modified: new Date(Math.floor(stats.mtimeMs)) } : undefined
}

/**
 * Returns any object below a directory, and reads no further.
 * @param {Root} root
 * @param {string} directory Its path in the store.
 * @returns {Promise<StoreEntry | undefined>}
 */
export async function findAnyObject(root, directory) {
  const children = await fs
    .opendir(join(root.path, directory))
    .catch((error) => (directory === LOST_AND_FOUND && isForbidden(error) ? undefined : ignoreMissingFile(error)))
  for await (const child of children ?? []) {
    const name = `${directory}/${child.name}`
    const entry = await (isObjectDirectory(child) ? findAnyObject(root, name) : readEntry(root, name, child))
    if (entry) return entry
  }
}

/**
 * A file system lists names unordered, so each page must read and sort all the names in every directory that it visits.
 * To keep a page cheap, this skips all other directories, and calls `stat` only for the files that it yields.
 * @param {Root} root
 * @param {StoreListOptions} [options]
 * @returns {AsyncGenerator<StoreEntry>}
 */
export async function* listObjects(root, options) {
  const { limit, delimiter, ...bounds } = checkList(options)
  const [prefix, after] = [toRawName(bounds.prefix), toRawName(bounds.after)]
  /** @type {(key: string) => boolean} With `delimiter`, a subdirectory is not walked. */
  const isCollapsed = (key) => delimiter !== undefined && key.length > prefix.length
  /** @type {Parameters<typeof walkStore>[1]} */
  const canMatch = (key, child) =>
    child.isDirectory()
      ? isObjectDirectory(child) &&
        arePrefixesNested(key, prefix) &&
        (key > after || (after.startsWith(key) && !isCollapsed(key)))
      : child.name.endsWith(EXTENSION) && key.startsWith(prefix) && key > after
  let remainingCount = limit ?? Infinity
  /** @type {{ name: string, child: DirectoryChild }[]} */
  const batch = []
  async function readBatch() {
    const entries = await Promise.all(
      batch
        .splice(0)
        .map(({ name, child }) => (child.isDirectory() ? findAnyObject(root, name) : readEntry(root, name, child))),
    )
    return entries.flatMap((entry) => (entry?.id.startsWith(bounds.prefix) ? entry : []))
  }
  try {
    checkNoDanglingLink(root.path)
    await checkPrefixHasNoLink(root, bounds.prefix)
    for await (const { name, child } of walkStore(root, canMatch, { shouldDescend: (key) => !isCollapsed(key) })) {
      if (child.isDirectory() && !isCollapsed(toRawName(`${name}/`))) continue
      if (batch.push({ name, child }) < Math.min(LIST_BATCH_SIZE, remainingCount)) continue
      const entries = await readBatch()
      yield* entries
      remainingCount -= entries.length
      if (remainingCount === 0) return
    }
    yield* await readBatch()
  } catch (error) {
    throw toStoreError(error, 'read', root.path)
  }
}

/**
 * Removes the empty directories that could contain ids with `prefix`, deepest first. `rmdir` fails on a non-empty
 * directory, so this cannot delete a concurrently written file.
 * @param {Root} root
 * @param {string} prefix
 * @returns {Promise<void>}
 */
export async function removeEmptyDirectories(root, prefix) {
  const rawPrefix = toRawName(prefix)
  try {
    const entries = walkStore(root, (key, child) => isObjectDirectory(child) && arePrefixesNested(key, rawPrefix))
    const names = await Array.fromAsync(entries, ({ name }) => name)
    for (const name of names.reverse()) {
      if (name === LOST_AND_FOUND) continue
      await fs.rmdir(join(root.path, name)).catch((error) => {
        // EBUSY is for a mount point.
        if (!hasCode(error, 'ENOTEMPTY', 'EEXIST', 'ENOENT', 'EBUSY')) throw error
      })
    }
  } catch (error) {
    throw toStoreError(error, 'remove', root.path)
  }
}
