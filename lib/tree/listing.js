// Lists the files of a tree. Unlike a store's own listing, these never skip a file silently: each file that is not
// processed is yielded with an `error`, or with the `reason` for its exclusion.

import { existsSync } from 'node:fs'
import { basename, join } from 'node:path'
import { mapBounded } from '../bulk.js'
import { readBytes, createStoreSource } from '../container/source.js'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { hasMagic, PREFIX_BYTES } from '../format/header.js'
import { createIoErrorHandler } from '../fs/io-errors.js'
import { JOURNAL_NAME_PATTERN } from '../fs/journal.js'
import { LOCK_NAME_PATTERN } from '../fs/lock.js'
import { locateDirectory } from '../fs/locate-path.js'
import { formatPath, toRawBytes, tryDecodeUtf8 } from '../fs/names.js'
import { findLinkError, hasFileMagic } from '../fs/store-links.js'
import { TEMPORARY_NAME_PATTERN } from '../fs/temporary.js'
import { getFileIdentity } from '../fs/real-path.js'
import { getFileIdentities, walkEntriesWithStats } from '../fs/walk.js'
import { EXTENSION, isId, STAGING } from '../stores/id.js'
import { checkIsDirectory, resolveTree } from './resolve.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { StoreObject } from '../container/source.js' */
/** @import { StatEntry } from '../fs/walk.js' */
/** @import { Store } from '../stores/contract.js' */
/** @import { TreeFile } from './job.js' */
/** @import { Tree } from './resolve.js' */

/**
 * A file to process, unless it has an `error` or an exclusion `reason`. `source` is its path or its store object.
 * `rawPath` is set if its name is not UTF-8, in which case `path` is escaped and cannot be opened.
 * @typedef {Omit<TreeFile, 'outcome' | 'result'> &
 *   { source: string | StoreObject, size?: number, stats?: BigIntStats, rawPath?: Buffer }} ListedFile
 */

/** The maximum number of files whose magic bytes are read concurrently. */
export const DETECTION_CONCURRENCY = 16

/**
 * Returns whether `path` is a temporary file or a journal of chunkcrypt. Some of those start with the container magic.
 * @param {string} path
 */
export const isInternalFile = (path) =>
  [TEMPORARY_NAME_PATTERN, JOURNAL_NAME_PATTERN].some((pattern) => pattern.test(basename(path)))

/**
 * Returns whether `id` is a temporary file or a lock of chunkcrypt, or is inside one.
 * @param {string} id
 */
export const isTemporaryPath = (id) =>
  id.includes('.chunkcrypt-') &&
  id.split('/').some((name) => TEMPORARY_NAME_PATTERN.test(name) || LOCK_NAME_PATTERN.test(name))

/**
 * @param {Store} store
 * @param {string} id
 * @param {AbortSignal} [signal]
 * @returns {Promise<string | undefined>} Undefined if the object does not exist.
 */
export async function readVersion(store, id, signal) {
  try {
    return (await store.read(id, { length: 0, signal })).version
  } catch (error) {
    if (!hasCode(error, 'NOT_FOUND')) throw error
  }
}

/** @param {string} name */
export const hasExtension = (name) => name.toLowerCase().endsWith(EXTENSION)

/**
 * Returns whether `id`, a path without its extension, has a valid basename. ".ccr", "..ccr" and "...ccr" do not.
 * @param {string} id
 */
const hasValidBasename = (id) => !/(^|\/)\.{0,2}$/.test(id)

/**
 * Lists everything below a directory, apart from the directories. The id of each file is its path below the directory.
 * @param {string} directory
 * @param {(found: StatEntry) => boolean} [skip]
 * @returns {Generator<ListedFile & { path: string }>}
 */
function* listTreeFiles(directory, skip = () => false) {
  /** @type {(ListedFile & { path: string })[]} */
  const unreadable = []
  /** @type {(path: string, error: unknown) => void} */
  const onError = (path, error) => void unreadable.push({ id: path, path, source: path, error })
  for (const entry of walkEntriesWithStats(directory, { shouldSkip: skip, onError })) {
    yield* unreadable.splice(0)
    const { name, stats } = entry
    if (stats.isDirectory()) continue
    const path = formatPath(entry.path)
    const file = { id: formatPath(name), path, source: path, size: Number(stats.size), stats }
    if (!stats.isFile()) yield { ...file, reason: stats.isSymbolicLink() ? 'symlink' : 'special' }
    else if (tryDecodeUtf8(name) !== undefined) yield file
    else {
      const message = `${quote(path)} cannot be an id, because its name is not UTF-8. Rename it.`
      yield { ...file, rawPath: toRawBytes(entry.path), error: new ChunkcryptError('INVALID_ID', message) }
    }
  }
  yield* unreadable
}

/**
 * Lists the files below `directory`, except those in its subdirectory `outputPrefix`, where the operation writes. The
 * inputs that are there already come first, as excluded files.
 * @param {string} directory
 * @param {{ outputPrefix?: string, isInput: (path: string) => boolean }} rules
 * @returns {Generator<ListedFile & { path: string }>}
 */
export function* listInputFiles(directory, { outputPrefix, isInput }) {
  if (outputPrefix === undefined) return yield* listTreeFiles(directory)
  const outputDirectory = join(directory, outputPrefix)
  for (const file of listTreeFiles(outputDirectory)) {
    if (file.stats && isInput(file.path)) yield { ...file, id: outputPrefix + file.id, reason: 'inDestination' }
  }
  // The identity is resolved each time, because the output directory may be created during the listing.
  yield* listTreeFiles(
    directory,
    ({ stats }) => stats.isDirectory() && getFileIdentities([outputDirectory]).has(getFileIdentity(stats)),
  )
}

/**
 * Lists a directory's files with their ids. Misnamed files still need `detectContainer`.
 * @param {string} directory
 * @param {string} [outputPrefix]
 * @returns {Generator<ListedFile>}
 */
function* listDirectoryEntries(directory, outputPrefix) {
  for (const file of listInputFiles(directory, { outputPrefix, isInput: hasExtension })) {
    const id = file.id.slice(0, -EXTENSION.length)
    if (hasExtension(file.id) && hasValidBasename(id)) yield { ...file, id }
    else if (isTemporaryPath(file.id)) yield { ...file, error: undefined, reason: 'temporary' }
    else if (isInternalFile(file.path)) yield { ...file, error: undefined, reason: 'otherName' }
    else yield file.stats?.isFile() && !file.reason ? { ...file, isMisnamed: true } : file
  }
}

/**
 * Lists the objects of a store, and also the files in its directory or bucket that it does not list itself.
 * @param {Store} store
 * @param {string} [outputPrefix]
 * @returns {AsyncGenerator<ListedFile>}
 */
async function* listStoreEntries(store, outputPrefix) {
  if (store.list.everyKey) {
    for await (const { name, size, object } of store.list.everyKey()) {
      const id = name.slice(0, -EXTENSION.length)
      if (name.endsWith(EXTENSION) && isId(id)) yield { id, size, source: { store, id } }
      else yield { id: name, size, source: object, isMisnamed: true }
    }
    return
  }
  const directory = await locateDirectory(store)
  for (const file of directory && existsSync(directory) ? listDirectoryEntries(directory, outputPrefix) : []) {
    const isObject = file.path?.endsWith(EXTENSION) && isId(file.id) && file.reason !== 'inDestination'
    // The store's own listing fails for an unreadable directory that can hold objects.
    if (!file.stats) continue
    // A store lists a symbolic link only if it leads to one of its own files.
    if (!isObject || (file.reason && !(await readVersion(store, file.id).catch(() => undefined)))) yield file
  }
  for await (const { id, size } of store.list({ prefix: '' })) {
    if (!outputPrefix || !id.startsWith(outputPrefix)) yield { id, size, source: { store, id } }
  }
}

/**
 * @param {string | StoreObject} source
 * @param {AbortSignal} [signal]
 * @returns {Promise<boolean>}
 */
export async function hasContainerMagic(source, signal) {
  if (typeof source === 'string') return hasFileMagic(source).catch(createIoErrorHandler('read', source))
  return hasMagic((await readBytes(createStoreSource(source.store, source.id), { length: PREFIX_BYTES, signal })).bytes)
}

/**
 * Detects by its magic bytes whether a misnamed file is a container. An unreadable file might be one, so it gets an
 * `error`.
 * @param {ListedFile} file
 * @param {AbortSignal} [signal]
 * @returns {Promise<ListedFile>}
 */
async function detectContainer(file, signal) {
  const { source, isMisnamed, rawPath } = file
  if (!isMisnamed || hasExtension(file.id)) return file
  const excludedFile = { ...file, error: undefined, reason: /** @type {const} */ ('otherName') }
  try {
    const isContainer = rawPath ? await hasFileMagic(rawPath) : await hasContainerMagic(source, signal)
    return isContainer ? file : excludedFile
  } catch (error) {
    signal?.throwIfAborted()
    const isMissing = hasCode(error, 'NOT_FOUND', 'ENOENT') || hasCode(/** @type {Error} */ (error).cause, 'ENOENT')
    return isMissing ? excludedFile : { ...file, error: file.error ?? error }
  }
}

/**
 * Lists the containers in the directory or bucket of `store` that are not called `<id>.ccr`, and so are not its objects.
 * A symbolic link that may lead to containers outside the directory is listed with an `error`.
 * @param {Store} store
 * @param {{ prefix: string, signal?: AbortSignal }} options
 * @returns {AsyncGenerator<ListedFile>}
 */
export async function* listMisnamedContainers(store, { prefix, signal }) {
  const directory = await locateDirectory(store)
  if (!store.list.everyKey && !directory) return
  async function* listCandidates() {
    for await (const file of listStoreEntries(store)) {
      const { id, path, reason } = file
      const isInScope = id.startsWith(prefix) || prefix.startsWith(`${id}/`)
      const error =
        reason === 'symlink' && isInScope && path && directory && (await findLinkError(path, directory, prefix))
      if (error) yield { ...file, reason: undefined, error }
      else if ((file.isMisnamed || path) && id.startsWith(prefix)) yield file
    }
  }
  for await (const file of mapBounded(listCandidates(), detectContainer, {
    concurrency: DETECTION_CONCURRENCY,
    signal,
  })) {
    if (!file.reason) yield file
  }
}

/**
 * Lists a tree's containers: files that end in ".ccr" or start with the container magic. Throws NOT_FOUND if there is
 * none, because a mistyped prefix or an unmounted disk must not be reported as a valid tree. A symbolic link that may
 * lead to containers outside the tree has an `error` as well as its `reason`.
 * @param {Tree} tree
 * @param {object} [options]
 * @param {boolean} [options.withStaged] Whether to list the parts of unfinished resumable uploads too.
 * @param {string} [options.outputPrefix] A subdirectory to exclude, relative and with a final slash.
 * @param {boolean} [options.singlePass] By default a second listing adds the containers that the first did not have,
 *   because one that is moved from an id after the cursor to one before it appears under neither.
 * @param {AbortSignal} [options.signal]
 * @returns {AsyncGenerator<ListedFile>}
 */
export async function* listTreeContainers(tree, { withStaged, outputPrefix, singlePass, signal } = {}) {
  const { directory, store } = resolveTree('tree', tree)
  if (directory) await checkIsDirectory(directory)
  const listPass = () =>
    directory ? listDirectoryEntries(directory, outputPrefix) : listStoreEntries(store, outputPrefix)
  async function* listEntries() {
    const listedIds = new Set()
    for await (const file of listPass()) {
      if (!singlePass) listedIds.add(file.id)
      if (!withStaged && file.id.startsWith(STAGING)) continue
      const root = file.reason === 'symlink' && (await locateDirectory(store))
      yield root && file.path ? { ...file, error: await findLinkError(file.path, root) } : file
    }
    if (singlePass) return
    for await (const file of listPass()) {
      if (!(listedIds.has(file.id) || file.reason || file.isMisnamed || file.id.startsWith(STAGING))) yield file
    }
  }
  let isEmpty = true
  for await (const file of mapBounded(listEntries(), detectContainer, { concurrency: DETECTION_CONCURRENCY, signal })) {
    isEmpty &&= file.reason !== undefined
    yield file
  }
  if (!isEmpty) return
  const location = directory ? quote(directory) : 'the store'
  throw new ChunkcryptError(
    'NOT_FOUND',
    `There is no ${EXTENSION} file or other container in ${location}. Check the name.`,
  )
}
