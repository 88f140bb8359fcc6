// One run of `extract`: passes each selected entry to a `Destination` or a writer. It does not access the file system
// itself.
//
// A failed entry does not stop the others. If two entries have the same name, the later one replaces the earlier.

import { ChunkcryptError, quote } from '../../errors.js'
import { formatPath } from '../../fs/names.js'
import { createNameLimitError } from '../entry-names.js'
import { createPeriodicYield } from '../periodic-yield.js'
import { MAX_CONCURRENT_FILES } from './destination.js'
import { DamagedArchive } from '../reading/damaged-archive.js'
import { fetchDirectoryHeaders } from './directory-headers.js'
import { restoreUnresolvedHardlinks } from './unresolved-hardlinks.js'
import { SMALL_FILE_BYTES } from './small-files.js'
import { writeContents } from './to-writer.js'
import { createUnsupportedEntryError } from '../tar/unsupported.js'

/** @import { RawName } from '../../fs/names.js' */
/** @import { Destination } from './destination.js' */
/** @import { EncryptedArchive } from '../reading/encrypted-archive.js' */
/** @import { OutcomeTracker } from './outcome-tracker.js' */
/** @import { Problem } from '../problems.js' */
/** @import { Selection } from '../reading/selection.js' */
/** @import { Row } from '../tar/index-format.js' */
/** @import { Entry, TarReader } from '../tar/reader.js' */
/** @import { Writer } from './to-writer.js' */

/**
 * @typedef {object} Job
 * @property {EncryptedArchive | DamagedArchive} archive
 * @property {Selection} selection
 * @property {Destination | Writer} output
 * @property {OutcomeTracker} tracker
 * @property {(problem: Problem) => void} onProblem Called for each selected file that is recorded as incomplete.
 * @property {(problem: Problem) => boolean} isAllowed Whether the file may replace another in spite of the problem.
 * @property {(message: string) => void} [onWarning]
 * @property {(progress: { done: number, total?: number }) => void} [onProgress]
 * @property {AbortSignal} [signal]
 */

/** @type {(entry: Entry) => TarReader} */
const getReader = (entry) => /** @type {TarReader} */ (entry.reader)

/** @type {(entry: Entry) => boolean} */
const isSmallFile = ({ type, runs, size }) => type === 'file' && !runs && size <= SMALL_FILE_BYTES

/** @param {Entry} entry A symbolic link, named pipe or device that was selected by name or pattern for a writer. */
function createNoContentsError({ name, type, target }) {
  const description =
    type === 'symlink' ? `a symbolic link to ${quote(formatPath(target))}` : 'a named pipe or a device'
  return new ChunkcryptError(
    'NOT_FOUND',
    `${quote(formatPath(name))} is ${description}, and has no contents. Select a regular file, or extract to a directory.`,
  )
}

export class Extraction {
  #job
  #tracker
  /** @type {Map<RawName, Entry>} Hard links with no file to link to yet. See unresolved-hardlinks.js. */
  #unresolvedHardlinks = new Map()
  /** @type {Map<RawName, Promise<void>>} The files that are being flushed. */
  #flushing = new Map()

  /** @param {Job} job */
  constructor(job) {
    this.#job = job
    this.#tracker = job.tracker
  }

  /** Undefined if the output is a writer. */
  get #replacements() {
    return 'replacements' in this.#job.output ? this.#job.output.replacements : undefined
  }

  /** @param {Problem} problem */
  #markIncomplete(problem) {
    if (!this.#job.isAllowed(problem)) this.#replacements?.markIncomplete(problem.name)
  }

  /** @param {Entry} entry */
  async *#streamContents(entry) {
    for await (const segment of getReader(entry).streamContents(entry)) {
      this.#job.signal?.throwIfAborted()
      this.#job.onProgress?.(this.#job.archive.progress)
      yield segment
    }
  }

  /**
   * Output sent to a writer cannot be retracted, so a failure within a file is fatal.
   * @param {Entry} entry
   * @param {Writer} writer
   */
  async #writeContents(entry, writer) {
    try {
      await writeContents(writer, this.#streamContents(entry), entry.size, this.#job.signal)
      this.#tracker.recordEntry(entry, { isLinkable: false, size: entry.size })
    } catch (error) {
      this.#tracker.fatalFailure ??= { error }
    }
  }

  /**
   * @param {Entry} entry
   * @param {boolean} isRepeated
   * @param {Destination} destination
   */
  async #addFile(entry, isRepeated, destination) {
    const { name } = entry
    const bytes = isSmallFile(entry) ? await getReader(entry).readContents(entry) : undefined
    if (bytes && !isRepeated && destination.addStagedFile(entry, bytes)) return this.#tracker.recordFile(entry)
    await destination.publishDirectories()
    if (!bytes) {
      await destination.addFile(entry, isRepeated, this.#streamContents(entry))
      return this.#tracker.recordFile(entry)
    }
    const flushed = destination
      .addFile(entry, isRepeated, bytes)
      .then(
        () => this.#tracker.recordFile(entry),
        (error) => this.#tracker.fail(name, error),
      )
      .then(() => void this.#flushing.delete(name))
    this.#flushing.set(name, flushed)
    if (this.#flushing.size >= MAX_CONCURRENT_FILES) await this.#flushing.values().next().value
  }

  /**
   * @param {Entry} entry
   * @param {RawName} original
   * @returns {Promise<boolean>} Whether it could be linked to a file that this run wrote under that name.
   */
  async #tryLink(entry, original) {
    const { output } = this.#job
    await this.#flushing.get(original)
    if ('write' in output || !this.#tracker.written.get(original)) return false
    const isRepeated = this.#tracker.written.has(entry.name)
    await output.prepareEntry(entry, isRepeated)
    if (!(await output.addHardLink(entry, isRepeated, original))) return false
    this.#tracker.recordEntry(entry, { isLinkable: true })
    return true
  }

  /**
   * The synchronous fast path for a small new file whose bytes are already buffered, which is the common case.
   * @param {Entry} entry
   * @returns {boolean} False if the entry needs `#add`.
   */
  #tryAddSync(entry) {
    const { output } = this.#job
    if (!isSmallFile(entry) || 'write' in output || this.#flushing.size + this.#unresolvedHardlinks.size > 0)
      return false
    const bytes = !this.#tracker.written.has(entry.name) && getReader(entry).input.peek(entry.size)
    if (!bytes || !output.addStagedFile(entry, bytes)) return false
    this.#tracker.recordFile(entry)
    return true
  }

  /**
   * @param {Entry} entry Anything but a hard link.
   * @param {Destination} destination
   */
  async #addToDirectory(entry, destination) {
    const { name, type } = entry
    const isPipeOrDevice = type === 'fifo' || type === 'device'
    const skipReason = isPipeOrDevice && destination.getSkipReason(entry)
    if (skipReason) {
      this.#tracker.forbidLinksTo(name)
      const kind = type === 'fifo' ? 'named pipe' : 'device'
      return this.#job.onWarning?.(
        `${quote(formatPath(name))} is a ${kind}, and is not extracted, because ${skipReason}.`,
      )
    }
    const isRepeated = this.#tracker.written.has(name)
    await destination.prepareEntry(entry, isRepeated)
    if (type === 'file') return this.#addFile(entry, isRepeated, destination)
    if (type === 'folder') destination.addDirectory(entry, isRepeated)
    else if (isPipeOrDevice) await destination.addPipeOrDevice(entry, isRepeated)
    else await destination.addSymlink(entry, isRepeated)
    this.#tracker.recordEntry(entry, { isLinkable: type !== 'folder' })
  }

  /** @param {Entry} entry */
  async #add(entry) {
    const { name, type } = entry
    const { output } = this.#job
    const limitError = createNameLimitError(name)
    if (limitError) throw limitError
    if (this.#flushing.has(name)) await this.#flushing.get(name)
    this.#unresolvedHardlinks.delete(name)
    if (type === 'unknown') throw createUnsupportedEntryError(`${quote(formatPath(name))} is`, entry.unsupportedReason)
    if ('shouldKeepExisting' in output && (await output.shouldKeepExisting(entry)))
      return this.#tracker.forbidLinksTo(name)
    if (type === 'hardlink') {
      if (await this.#tryLink(entry, entry.target)) return
      this.#tracker.forbidLinksTo(name)
      this.#unresolvedHardlinks.set(name, { ...entry, reader: undefined })
    } else if (!('write' in output)) await this.#addToDirectory(entry, output)
    else if (type === 'file') await this.#writeContents(entry, output)
    else if (type !== 'folder' && this.#job.selection.isSelectedDirectly(name)) throw createNoContentsError(entry)
  }

  async #addSelected() {
    const { archive, selection, output, onProblem, onWarning, onProgress, signal } = this.#job
    /** @param {Row} row A row that is not extracted. A directory may still be created as the ancestor of another entry. */
    function recordSkippedRow(row) {
      if (row.type === 'folder' && 'directoryAttributes' in output) output.directoryAttributes.recordHeader(row)
    }
    const listener = {
      onWarning,
      onProblem: (/** @type {Problem} */ problem) => {
        this.#markIncomplete(problem)
        if (selection.isAffectedBy(problem)) onProblem(problem)
      },
      onPage: (/** @type {number} */ offset) => this.#replacements?.confirmUpTo(offset),
      onLost: (/** @type {Row} */ row, /** @type {unknown} */ error) => {
        recordSkippedRow(row)
        if (selection.isSelected(row.name)) this.#tracker.fail(row.name, error)
      },
    }
    const yieldIfDue = createPeriodicYield()
    for await (const entry of selection.readEntries(archive, listener, recordSkippedRow)) {
      signal?.throwIfAborted()
      try {
        if (!this.#tryAddSync(entry)) await this.#add(entry)
      } catch (error) {
        this.#tracker.fail(entry.name, error)
      }
      if (this.#tracker.fatalFailure) return
      onProgress?.(archive.progress)
      const yielding = yieldIfDue()
      if (yielding) await yielding
    }
    this.#replacements?.confirmUpTo(Infinity)
  }

  async #restoreUnresolvedHardlinks() {
    const links = [...this.#unresolvedHardlinks.values()]
    this.#unresolvedHardlinks.clear()
    await restoreUnresolvedHardlinks(links, this.#job.archive, {
      add: (entry) => this.#add(entry),
      link: (link, original) => this.#tryLink(link, original),
      fail: (name, error) => this.#tracker.fail(name, error),
      onProblem: (problem) => {
        this.#markIncomplete(problem)
        this.#job.onProblem(problem)
      },
      isStopped: () => this.#tracker.fatalFailure !== undefined,
    })
  }

  async #removeUnverifiedFiles() {
    const { archive, output, onWarning } = this.#job
    if (archive instanceof DamagedArchive || !(archive.hasTrailingChecksum && archive.isCorrupt) || 'write' in output)
      return
    await output.removeNewFiles(this.#tracker.written.keys())
    onWarning?.(`No file of ${quote(archive.name)} is kept, since any may be corrupt. To keep them, use --salvage.`)
  }

  /**
   * Rejects if the archive cannot be read to its end. Entries completed before the failure are kept, unless they may be
   * corrupt.
   */
  async run() {
    const { archive, output, signal } = this.#job
    const waitForFlushes = () => Promise.all(this.#flushing.values())
    const shouldContinue = () => !this.#tracker.fatalFailure && !signal?.aborted
    try {
      try {
        await this.#addSelected()
      } finally {
        await waitForFlushes()
        if (this.#unresolvedHardlinks.size > 0 && shouldContinue()) await this.#restoreUnresolvedHardlinks()
      }
      if ('finish' in output && shouldContinue()) await fetchDirectoryHeaders(archive, output.directoryAttributes)
    } finally {
      await waitForFlushes()
      await this.#removeUnverifiedFiles().finally(
        () => 'finish' in output && output.finish(archive instanceof DamagedArchive && archive.hasUnnamedLosses),
      )
    }
    if (this.#tracker.fatalFailure) throw this.#tracker.fatalFailure.error
    // An abort after the last entry still skips unresolved hard links and directory ACLs, so it must reject.
    signal?.throwIfAborted()
  }
}
