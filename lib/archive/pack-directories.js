// `packFolders`: walks the inputs and passes each entry from the `EntryReader` to the `TarWriter`.

import { basename, posix } from 'node:path'
import { checkOptionalFunction, checkOptions, checkPathList, copyOptions } from '../arguments.js'
import { CallbackGuard } from '../callbacks.js'
import { usedSigningKeyPaths, withUpstream } from '../container/upstream.js'
import { startOnDemand } from '../container/stream-readers.js'
import { freeBackingBuffer } from '../crypto/node/memory.js'
import { withRecycler } from '../buffers.js'
import { ChunkcryptError, quote } from '../errors.js'
import { toPath } from '../fs/io-errors.js'
import { toRawName, formatPath } from '../fs/names.js'
import { TEMPORARY_NAME_PATTERN } from '../fs/temporary.js'
import { addAclDetection, areAclsOpaque } from './acl-detection.js'
import { findExceededNameLimit } from './entry-names.js'
import { COMPRESS_OPTIONS, resolveCompressOptions } from './compression/queue.js'
import { CACHE_TAG, createExclusionFilter, selectInputs } from './packing/exclusions.js'
import { EntryReader } from './packing/entry-reader.js'
import { readLateChanges } from './packing/late-changes.js'
import { readParentHeaders } from './packing/parents.js'
import { ProblemReporter } from './packing/problem-reporter.js'
import { RecordedWalk } from './packing/recorded-walk.js'
import { nameRoots, statRoot } from './packing/roots.js'
import { checkStringArray } from './reading/selection.js'
import { TarWriter } from './tar/writer.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { RawName } from '../fs/names.js' */
/** @import { WalkOptions } from '../fs/walk.js' */
/** @import { Filter } from './packing/exclusions.js' */
/** @import { CompressOptions } from './compression/queue.js' */
/** @import { Header } from './tar/blocks.js' */
/** @import { Root } from './packing/roots.js' */
/** @import { DiskEntry } from './packing/entry-reader.js' */

/**
 * @typedef {object} PackOptions
 * @property {boolean | CompressOptions} [compress]
 * @property {string[]} [exclude] Patterns, as tar takes them.
 * @property {boolean} [excludeCaches] Of a subdirectory that a `CACHEDIR.TAG` marks as a cache, only that tag is stored.
 * @property {string[]} [ignoreFiles] The names of files, such as `.gitignore`, whose rules apply as they do in git.
 * @property {boolean} [keepPaths] Names each input by its path as passed, as tar does, and not by its basename.
 * @property {boolean} [xattrs] Whether to store extended attributes and ACLs. Default true.
 * @property {boolean} [failIfEmpty] An input that has no file to store, such as a disk that is not mounted, is
 *   `EMPTY_INPUT`.
 * @property {boolean} [oneFileSystem] A directory on another file system than its input is stored empty.
 * @property {(string | URL | { fd: number })[]} [leaveOut] Files that are not stored under any name, such as the output.
 * @property {boolean} [allowChanged] A file that only changed while it was read is recorded, and is a warning.
 * @property {(error: Error, path: string) => void} [onError] Called for each file that changed, was deleted or is
 *   unreadable. The archive records that file as incomplete and continues. Without it, the first such file is fatal.
 * @property {(skipped: { path: string, reason: 'socket' | 'keyFile', message: string }) => void} [onSkip] Called for each
 *   socket, which tar cannot store, and for the file of the signing key. Without it, the message is passed to `onWarning`.
 * @property {(message: string) => void} [onWarning]
 */

/** @typedef {Root & { stats: BigIntStats, filter: Filter }} PreparedRoot */

const OPTIONS = [
  ...['compress', 'exclude', 'excludeCaches', 'ignoreFiles', 'xattrs', 'failIfEmpty', 'oneFileSystem', 'leaveOut'],
  ...['keepPaths', 'allowChanged', 'onError', 'onSkip', 'onWarning'],
]

const SKIP_REASONS = {
  socket: 'is a socket, and is left out.',
  keyFile: 'is the signing key, and is left out. Back it up separately, and exclude it.',
}

/** @type {(child: { name: RawName }) => boolean} Matches the temporary name of an incomplete output file. */
const isTemporary = ({ name }) => name.endsWith('.tmp') && TEMPORARY_NAME_PATTERN.test(name)

/** @param {string} path */
const createAmbiguousKeyError = (path) =>
  new ChunkcryptError(
    'KEY_FOUND',
    `${quote(path)} is a signing key in use, with which every reader of this archive could sign. List it in "leaveOut", ` +
      'or pass the result of packFolders directly to encryptFile or vault.put.',
  )

/** Walks the inputs and writes their entries as a tar. */
class Packer {
  #tar
  #reader
  #problems
  #options
  /** @type {Header | undefined} */
  #lastDirectory
  #hasWarnedNameLimit = false
  /** @type {RecordedWalk[]} */
  #walks = []
  /** True until an input has a file to store. */
  isEmpty = true

  /**
   * @param {TarWriter} tar
   * @param {PackOptions} options
   * @param {string[]} [signingKeyPaths] Undefined if a wrapper hides the consumer, which may then sign with any key.
   */
  constructor(tar, options, signingKeyPaths) {
    const { onSkip, onWarning } = options
    this.#tar = tar
    this.#options = options
    this.#problems = new ProblemReporter(tar, options)
    const readerOptions = { ...options, signingKeyPaths: signingKeyPaths ?? [...usedSigningKeyPaths] }
    this.#reader = new EntryReader(tar, this.#problems, readerOptions, (path, reason) => {
      if (reason === 'keyFile' && !signingKeyPaths) throw createAmbiguousKeyError(path)
      const message = `${quote(path)} ${SKIP_REASONS[reason]}`
      if (onSkip) onSkip({ path, reason, message })
      else onWarning?.(message)
    })
  }

  /**
   * An index page must be followed by an entry. If none is available, the last directory entry is repeated, which is
   * harmless.
   * @returns {DiskEntry | undefined}
   */
  #createFillerEntry() {
    return this.#lastDirectory && { header: this.#lastDirectory }
  }

  /** @param {RawName} name Warns at archive time if `extract` would reject it. */
  #warnIfNameExceedsLimit(name) {
    const limit = !this.#hasWarnedNameLimit && findExceededNameLimit(name)
    if (!limit) return
    this.#hasWarnedNameLimit = true
    const description = `${quote(`${formatPath(name.slice(0, 100))}...`)} is stored, but its name ${limit}`
    this.#options.onWarning?.(
      `${description}, so "extract" will refuse it. Archive that part from a directory further down.`,
    )
  }

  /** Consecutive failures can fill a page with problems without producing an entry to follow the page. */
  *#yieldFillerIfPageFull() {
    const filler = this.#tar.needsPage(false) && this.#createFillerEntry()
    if (filler) yield filler
  }

  /**
   * @param {PreparedRoot} root
   * @returns {Generator<DiskEntry>}
   */
  *#walkRoot({ path, top, stats, filter }) {
    const { compress, oneFileSystem, failIfEmpty, excludeCaches, ignoreFiles = [], onWarning } = this.#options
    const reader = this.#reader
    // A file that only specifies exclusions does not make an input non-empty.
    const ruleFileNames = [...ignoreFiles.map(toRawName), ...(excludeCaches ? [CACHE_TAG.name] : [])]
    let hasExclusion = false
    /** @type {bigint | undefined} Read when the walk starts, because the input may have been remounted since `stats`. */
    let rootDevice
    /** @type {Required<WalkOptions>} */
    const rules = {
      shouldSkip: (candidate) => reader.excludedFiles.has(candidate),
      shouldDescend: (directory) => !oneFileSystem || directory.stats.dev === (rootDevice ??= directory.stats.dev),
      filterChildren: (directory, children) => {
        const included = filter(directory, children)
        hasExclusion ||= included.length < children.length
        // Compression leaves no core idle.
        if (!compress) reader.readAhead.recordListing(included)
        return included.filter((child) => !isTemporary(child))
      },
    }
    let hasFile = false
    const walk = new RecordedWalk({ path, top }, rules, reader.tracker)
    this.#walks.push(walk)
    const entries = walk.walkEntries()
    for (const walkEntry of areAclsOpaque() ? addAclDetection(entries) : reader.readAhead.prefetchEntries(entries)) {
      const entry = reader.read(walkEntry, walk.getArchiveName(walkEntry.name))
      if (entry) {
        const { name, type, size } = entry.header
        this.#warnIfNameExceedsLimit(name)
        if (type === 'folder') this.#lastDirectory = entry.header
        else if (!walkEntry.name) hasFile = size > 0 || type === 'hardlink'
        else hasFile ||= !ruleFileNames.includes(posix.basename(name))
        yield entry
      } else yield* this.#yieldFillerIfPageFull()
    }
    walk.checkRootNotReplaced()
    this.isEmpty &&= !hasFile
    if (hasFile) return
    if (!failIfEmpty) {
      if (hasExclusion) onWarning?.(`The exclusions leave no file of ${quote(path)} to store. Check them.`)
      return
    }
    const description = `${quote(path)} is empty${stats.isDirectory() ? ', or holds only empty directories' : ''}`
    const message = `${description}, so nothing was written. Check that its disk is mounted, and check the exclusions.`
    throw new ChunkcryptError('EMPTY_INPUT', message)
  }

  /**
   * @param {PreparedRoot[]} roots
   * @returns {Generator<DiskEntry, void>}
   */
  *#walkRoots(roots) {
    const reader = this.#reader
    const includedRoots = roots.filter(
      ({ path, stats }) => stats.isDirectory() || !reader.excludedFiles.has({ path: toRawName(path), stats }),
    )
    if (includedRoots.length === 0)
      throw new ChunkcryptError('EMPTY_INPUT', 'Every input is a file that is left out, so nothing was written.')
    const parents = new Set(readParentHeaders(includedRoots, reader))
    for (const root of includedRoots) {
      for (const header of parents)
        if (root.top.startsWith(`${header.name}/`) && parents.delete(header)) yield { header }
      yield* this.#walkRoot(root)
    }
    const { allowChanged } = this.#options
    const packing = { reader, problems: this.#problems, allowChanged }
    for (const entry of readLateChanges(this.#walks, packing)) {
      if (entry) {
        this.#warnIfNameExceedsLimit(entry.header.name)
        yield entry
      } else yield* this.#yieldFillerIfPageFull()
    }
  }

  /**
   * @param {PreparedRoot[]} roots
   * @returns {AsyncGenerator<Uint8Array, void>}
   */
  async *generateOutput(roots) {
    const tar = this.#tar
    const entries = this.#walkRoots(roots)
    try {
      // One entry is read ahead, because the index ends just before the last one.
      for (let entry = entries.next().value, next; entry; entry = next) {
        // The search for late changes, which `next` can start, needs the version of this entry that is stored.
        const header = this.#reader.finalizeHeader(entry)
        next = entries.next().value
        if (tar.needsPage(!next)) yield* tar.writePage(next ? undefined : header)
        tar.begin(header)
        if (entry.bytes) tar.body.append(entry.bytes)
        if (entry.open) yield* this.#reader.copy(entry.open, header)
        tar.finish()
        if (tar.body.completedSegments.length > 0) yield* tar.drain()
        // The last file may fail after the page before it was written. One more page then records that.
        if (!next && tar.hasUnwrittenProblems) next = this.#createFillerEntry()
      }
      // Reached only if the archive has no directory entry. It ends with a page, so readers scan its headers.
      if (tar.hasUnwrittenProblems) yield* tar.writePage()
      yield* tar.end()
    } finally {
      this.#reader.close()
      await tar.close()
    }
  }
}

/**
 * Packs `directories` into one standard tar with an index, as input for `encryptFile` or `vault.put`. Each directory is
 * stored under its basename, unless `keepPaths` is set. Each iteration reads the directories again, and yields a whole tar.
 * @param {string | URL | (string | URL)[]} directories Files may be among them.
 * @param {PackOptions} [options]
 * @returns {AsyncIterable<Uint8Array>}
 */
export function packFolders(directories, options = {}) {
  options = copyOptions(options)
  const { compress, excludeCaches, leaveOut, onError, onSkip, onWarning } = checkOptions(options, OPTIONS)
  const paths = [directories].flat().map((directory) => toPath('directories', directory))
  if (paths.length === 0) throw new RangeError('"directories" must name at least one directory')
  checkPathList('leaveOut', leaveOut)
  for (const [name, callback] of Object.entries({ onError, onSkip, onWarning })) checkOptionalFunction(name, callback)
  const exclude = checkStringArray('exclude', options.exclude)
  const ignoreFiles = checkStringArray('ignoreFiles', options.ignoreFiles)
  if (ignoreFiles.some((name) => !name || basename(name) !== name)) {
    throw new RangeError('"ignoreFiles" takes names to look for in each directory, such as ".gitignore", and not paths')
  }
  const compression = compress ? checkOptions(compress === true ? {} : compress, COMPRESS_OPTIONS) : undefined
  if (compression) resolveCompressOptions(compression)
  const { included, warnings } = selectInputs(paths, exclude)
  const roots = nameRoots(included, options)
  let isEmpty = false
  /** @type {import('../container/upstream.js').Upstream} */
  const upstream = { inputs: paths, isEmpty: () => isEmpty }

  async function* generateArchive() {
    const guard = new CallbackGuard()
    const guardedOptions = guard.wrapOptions(options, ['onError', 'onSkip', 'onWarning'])
    const { onWarning } = guardedOptions
    for (const warning of warnings) onWarning?.(warning)
    const prepared = []
    for (const root of roots) {
      const filter = await createExclusionFilter(root, { exclude, excludeCaches, ignoreFiles, onWarning })
      prepared.push({ ...root, stats: statRoot(root), filter })
    }
    const packer = new Packer(new TarWriter(compression), guardedOptions, upstream.signingKeyPaths)
    yield* packer.generateOutput(prepared)
    await guard.waitForCalls()
    isEmpty = packer.isEmpty
  }
  const archive = withRecycler(startOnDemand({ [Symbol.asyncIterator]: generateArchive }), freeBackingBuffer)
  return withUpstream(archive, upstream)
}
