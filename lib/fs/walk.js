// Walks a directory tree. `walkEntries` makes synchronous calls, which is several times faster for small files.
// `walkDirectories` does not block the event loop, for use in a server.

import fs from 'node:fs'
import { sep } from 'node:path'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { toIoError } from './io-errors.js'
import { withNativePath, toNativePath, toRawName, formatPath } from './names.js'
import { getFileIdentity } from './real-path.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { RawName } from './names.js' */

/**
 * @typedef {object} WalkEntry
 * @property {RawName} name The path below the root, with slashes. It is empty for the root itself.
 * @property {RawName} path The path on the disk.
 */

/** @typedef {WalkEntry & { stats: BigIntStats }} StatEntry */
/** @typedef {{ name: RawName, isFile: () => boolean, isDirectory: () => boolean }} DirectoryChild One directory entry. */

const LIST_OPTIONS = /** @type {const} */ ({ encoding: 'latin1', withFileTypes: true })

/**
 * @param {(string | URL | { fd: number })[]} files
 * @param {('statSync' | 'lstatSync')[]} calls
 * @returns {Set<string>} The identities of the files that exist.
 */
export function getFileIdentities(files, calls = ['statSync']) {
  const identities = new Set()
  for (const file of files) {
    try {
      if (typeof file === 'object' && 'fd' in file)
        identities.add(getFileIdentity(fs.fstatSync(file.fd, { bigint: true })))
      else for (const call of calls) identities.add(getFileIdentity(fs[call](file, { bigint: true })))
    } catch {
      // Callers may pass a non-file: key text instead of a path, or an output that does not exist yet.
    }
  }
  return identities
}

/**
 * Creates the error for a listed directory entry that cannot be read.
 * @param {unknown} cause
 * @param {RawName} path
 * @returns {unknown}
 */
export function createUnreadableEntryError(cause, path) {
  if (!hasCode(cause, 'ENOENT')) return toIoError(cause, 'read', formatPath(path))
  const message = `${quote(formatPath(path))} vanished while its directory was being read. Stop its writer, or use a snapshot.`
  return new ChunkcryptError('CHANGED', message, { cause })
}

/**
 * Only the root is followed if it is a symbolic link.
 * @param {WalkEntry} entry
 * @returns {BigIntStats}
 */
export const statWalkEntry = ({ name, path }) =>
  withNativePath(path, (nativePath) => (name ? fs.lstatSync : fs.statSync)(nativePath, { bigint: true }))

/** @type {(directory: RawName, name: RawName) => RawName} */
export const joinChildPath = (directory, name) => (directory.endsWith(sep) ? directory + name : directory + sep + name)

/**
 * @param {RawName} path
 * @returns {DirectoryChild[]} In byte order.
 */
function listChildren(path) {
  /** @type {DirectoryChild[]} */
  let children
  try {
    children = withNativePath(path, (nativePath) => fs.readdirSync(nativePath, LIST_OPTIONS))
  } catch {
    // If the file system reports no entry types, Node calls lstat on each entry, which fails for a non-ASCII name or a
    // concurrently removed file. An error on the directory itself is thrown again here.
    children = withNativePath(path, (nativePath) => fs.readdirSync(nativePath, 'latin1')).map((name) => ({
      name,
      isFile: () => false,
      isDirectory: () =>
        Boolean(
          withNativePath(joinChildPath(path, name), (nativePath) =>
            fs.lstatSync(nativePath, { throwIfNoEntry: false }),
          )?.isDirectory(),
        ),
    }))
  }
  return children.sort((left, right) => (left.name < right.name ? -1 : 1))
}

/** The order of every walk: depth-first pre-order, with siblings in the order in which they are added. */
class Traversal {
  #stack

  /** @param {string} root */
  constructor(root) {
    this.#stack = [{ name: '', path: toRawName(root), child: /** @type {DirectoryChild | undefined} */ (undefined) }]
  }

  *[Symbol.iterator]() {
    for (let entry; (entry = this.#stack.pop());) yield entry
  }

  /**
   * @param {WalkEntry} directory The entry being visited.
   * @param {DirectoryChild[]} children
   */
  addChildren({ name, path }, children) {
    for (const child of children.toReversed())
      this.#stack.push({
        name: name ? `${name}/${child.name}` : child.name,
        path: joinChildPath(path, child.name),
        child,
      })
  }
}

/**
 * @typedef {object} WalkOptions
 * @property {(entry: StatEntry) => boolean} [shouldSkip] Excludes an entry and its descendants.
 * @property {(directory: StatEntry) => boolean} [shouldDescend] Whether to descend into a directory.
 * @property {(directory: StatEntry, children: DirectoryChild[]) => DirectoryChild[]} [filterChildren] Selects the
 *   children to visit.
 */

/**
 * Yields every entry of a tree in pre-order, with siblings in byte order. An entry listed as a regular file has no `stats`
 * and is not passed to `shouldSkip`: a caller that opens the file obtains its stats more cheaply from the descriptor.
 * @param {string} root
 * @param {WalkOptions} rules
 * @returns {Generator<WalkEntry & { stats?: BigIntStats, error?: unknown }>} An unreadable entry has `error`.
 */
export function* walkEntries(root, { shouldSkip, shouldDescend, filterChildren }) {
  const traversal = new Traversal(root)
  for (const { name, path, child } of traversal) {
    const entry = { name, path }
    if (child?.isFile()) {
      yield entry
      continue
    }
    /** @type {DirectoryChild[] | undefined} */
    let children
    let statEntry
    try {
      statEntry = { name, path, stats: statWalkEntry(entry) }
      if (name && shouldSkip?.(statEntry)) continue
      if (statEntry.stats.isDirectory() && (shouldDescend?.(statEntry) ?? true)) children = listChildren(path)
    } catch (error) {
      // The root was not listed by a directory, so a missing root is NOT_FOUND and not a concurrent removal.
      yield { name, path, error: name ? createUnreadableEntryError(error, path) : toIoError(error, 'read', root) }
      continue
    }
    yield statEntry
    if (children) traversal.addChildren(entry, filterChildren?.(statEntry, children) ?? children)
  }
}

/**
 * Yields the entries below `root` in pre-order, without their stats. It follows no symbolic link below `root`, and treats a
 * missing directory as empty.
 * @param {string} root
 * @param {(directory: WalkEntry, children: DirectoryChild[]) => DirectoryChild[]} selectChildren Selects and orders the
 *   children to visit.
 * @param {(directory: WalkEntry, error: unknown) => boolean} [canSkipUnreadable]
 * @param {(directory: WalkEntry) => boolean} [shouldDescend]
 * @returns {AsyncGenerator<WalkEntry & { child: DirectoryChild }>}
 */
export async function* walkDirectories(root, selectChildren, canSkipUnreadable, shouldDescend) {
  const traversal = new Traversal(root)
  for (const entry of traversal) {
    const { child } = entry
    if (child) yield { ...entry, child }
    if (child && (!child.isDirectory() || shouldDescend?.(entry) === false)) continue
    const children = await fs.promises
      .readdir(toNativePath(entry.path), LIST_OPTIONS)
      .catch(() => listChildren(entry.path))
      .catch((error) => (hasCode(error, 'ENOENT') || canSkipUnreadable?.(entry, error) ? [] : Promise.reject(error)))
    traversal.addChildren(entry, selectChildren(entry, children))
  }
}

/**
 * Like `walkEntries`, with `stats` for every entry.
 * @param {string} root
 * @param {WalkOptions & { onError: (path: string, error: unknown) => void }} options The walk continues unless `onError`
 *   throws.
 * @returns {Generator<StatEntry>}
 */
export function* walkEntriesWithStats(root, options) {
  for (const entry of walkEntries(root, options)) {
    const { name, path } = entry
    let statEntry
    try {
      if (entry.error) throw entry.error
      statEntry = { name, path, stats: entry.stats ?? statWalkEntry(entry) }
    } catch (error) {
      options.onError(formatPath(path), createUnreadableEntryError(error, path))
      continue
    }
    if (entry.stats || !options.shouldSkip?.(statEntry)) yield statEntry
  }
}
