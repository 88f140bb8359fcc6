// Reads a tar inside a container, with the fewest reads that its source and index allow.
//
// - `scan` reads every header in order. It works on any tar, from any source.
// - `list` reads only the index, if there is one.
// - `select` uses the index to seek to the selected entries, and reads their tar headers.
//
// If the index is invalid, `list` and `select` fall back to scanning, and yield no entry twice. Contents and extended
// attributes always come from the tar itself, so an invalid index cannot corrupt them.

import { open } from '../../container/examine.js'
import { hasCode, quote } from '../../errors.js'
import { startsWithMember } from '../compression/members.js'
import { decryptSequentially, describeSource } from './source.js'
import { detectCompression, decompress, isCorruptDataError, readTarStream } from './decompress.js'
import { TAR_BLOCK_BYTES } from '../tar/blocks.js'
import { isMatchingRow, IndexCheck } from './index-check.js'
import { InvalidIndexError, readIndexPages, planReads } from './index-reader.js'
import { TarInput } from '../tar/input.js'
import { decodePage } from '../tar/index-format.js'
import { TarReader } from '../tar/reader.js'
import { createMissingEndError, createTrailingDataError, isTrailingData } from './trailing-data.js'

/** @import { EncryptedFile } from '../../container/encrypted-file.js' */
/** @import { ReadOptions } from '../../container/options.js' */
/** @import { ArchiveSource } from './source.js' */
/** @import { Codec } from '../compression/members.js' */
/** @import { Problem } from '../problems.js' */
/** @import { SeekPoint, Page, Row, Span } from '../tar/index-format.js' */
/** @import { Entry } from '../tar/reader.js' */

/**
 * Callbacks for the events of one pass, other than entries.
 * @typedef {object} Listener
 * @property {(message: string) => void} [onWarning]
 * @property {(error: Error) => void} [onUnexpectedEnd] Replaces the rejection for a tar that has no end blocks, or has
 *   data after them.
 * @property {(problem: Problem) => void} [onProblem] Called for each file recorded as incomplete or missing.
 * @property {(offset: number) => void} [onPage] Called after a page's problems, with the page's tar offset. No later page
 *   has a problem of an entry before that offset.
 * @property {(row: Row, error: unknown) => void} [onLost] In a salvage, called for each entry whose header is lost.
 */

/**
 * @typedef {object} EntrySelector
 * @property {(row: Row) => boolean} isSelected Called for every entry, in order.
 * @property {() => void} [restart] Called if the rows passed to `isSelected` were invalid, before they are passed again.
 */

/**
 * @param {Listener} listener
 * @returns {(page: Page) => void} Reports a page's problems, once per page.
 */
function createProblemReporter({ onProblem, onPage }) {
  let lastPageOffset = -1
  return ({ at, problems }) => {
    if (at <= lastPageOffset) return
    lastPageOffset = at
    for (const problem of problems) onProblem?.(problem)
    onPage?.(at)
  }
}

/**
 * @param {TarInput} input Just after the tar's end blocks.
 * @returns {Promise<boolean>} Whether anything follows, other than zeros and the locator of the index.
 */
async function hasTrailingData(input) {
  for (let block; (block = await input.read(TAR_BLOCK_BYTES)).length > 0;) {
    if (isTrailingData(block)) return true
  }
  return false
}

export class EncryptedArchive {
  #source
  #options
  /** @type {EncryptedFile | undefined} */
  #file
  /** @type {TarInput | undefined} The plaintext that is being read. */
  #plaintext
  /** Whether another program compressed the tar, so that its only checksum may be at its end. */
  hasTrailingChecksum = false
  /** Whether the compressed data is corrupt, so that any entry that `scan` yielded may be wrong. */
  isCorrupt = false

  /**
   * @param {ArchiveSource} source
   * @param {ReadOptions} options
   */
  constructor(source, options) {
    const { name, isSeekable } = describeSource(source)
    this.name = name
    /** An archive that cannot seek allows only one pass. */
    this.isSeekable = isSeekable
    this.#source = source
    this.#options = options
  }

  async open() {
    if (this.isSeekable) this.#file = await open(this.#source, this.#options)
  }

  async close() {
    await this.#file?.close()
  }

  get progress() {
    const total = this.#file?.size
    return { done: Math.min(this.#plaintext?.position ?? 0, total ?? Infinity), total }
  }

  /**
   * @param {EncryptedFile} file
   * @param {Span} span
   */
  #createInput(file, [position, size]) {
    /** @param {number} start */
    const seek = (start) => file.pieces({ start, end: size - 1 })
    return (this.#plaintext = new TarInput({ seek, position, size }))
  }

  /**
   * Yields every entry from the tar headers, and compares each with the index.
   * @param {Listener} listener
   * @param {(page: Page) => void} [existingReporter] Passed by a caller that already tried the index, to avoid duplicate
   *   reports.
   * @returns {AsyncGenerator<Entry, void>}
   */
  async *scan(listener, existingReporter) {
    const file = this.#file
    const reportProblems = existingReporter ?? createProblemReporter(listener)
    const indexCheck = new IndexCheck(this.name, listener.onWarning)
    /** @param {Page} page */
    function processPage(page) {
      indexCheck.addRows(page.rows)
      reportProblems(page)
    }
    // Fetch the same pages that `list` would use. Without a usable index, decode pages inline during the scan.
    const pages = readIndexPages(file)
    let indexState = /** @type {'unread' | 'fetching' | 'fetched' | 'unusable'} */ ('unread')
    const fetchPage = async () => {
      try {
        const { value: page } = await pages.next()
        if (page) processPage(page)
        indexState = page ? 'fetching' : indexState === 'unread' ? 'unusable' : 'fetched'
      } catch (error) {
        this.#handleIndexError(error, existingReporter ? {} : listener)
        indexState = 'unusable'
      }
    }
    await fetchPage()

    const plaintext = file
      ? this.#createInput(file, [0, file.size])
      : new TarInput({ segments: decryptSequentially(this.#source, this.#options) })
    this.#plaintext = plaintext
    let input = plaintext
    try {
      const isCompressed = file && detectCompression(await plaintext.read(TAR_BLOCK_BYTES), this.name)
      plaintext.position = 0
      if (!file || isCompressed) {
        const segments = readTarStream(plaintext, this.name, (codec, start) => {
          this.hasTrailingChecksum = codec !== undefined && !startsWithMember(start)
        })
        input = new TarInput({ segments: this.#watchForCorruption(segments) })
      }
      const reader = new TarReader(input, this.name, (comment, range) => {
        const page = indexState === 'unusable' && decodePage(comment, range)
        if (page) processPage(page)
      })
      for (let entry; (entry = await reader.next());) {
        while (!indexCheck.hasRow && indexState === 'fetching') await fetchPage()
        indexCheck.addEntry(entry)
        yield entry
      }
      while (indexState === 'fetching') await fetchPage()
      if (indexState === 'fetched') indexCheck.finish()
      if (reader.isEndMarkerMissing || (await hasTrailingData(input))) {
        const error = (reader.isEndMarkerMissing ? createMissingEndError : createTrailingDataError)(quote(this.name))
        if (!listener.onUnexpectedEnd) throw error
        listener.onUnexpectedEnd(error)
      }
      // A compressed tar's checksum and a piped container's final authentication tag are at the end of the input.
      if (input !== plaintext) while (await input.next(Infinity));
    } catch (error) {
      // Corruption can garble a tar header before the checksum is reached.
      if (this.hasTrailingChecksum && hasCode(error, 'BAD_ARCHIVE') && input.position > TAR_BLOCK_BYTES)
        while (await input.next(Infinity));
      throw error
    } finally {
      await input.close()
      await plaintext.close()
    }
  }

  /** @param {ReturnType<typeof readTarStream>} segments */
  async *#watchForCorruption(segments) {
    try {
      yield* segments
    } catch (error) {
      this.isCorrupt ||= isCorruptDataError(error)
      throw error
    }
  }

  /**
   * @param {unknown} error Rethrown unless it is an `InvalidIndexError`.
   * @param {Listener} listener
   */
  #handleIndexError(error, { onWarning }) {
    if (!(error instanceof InvalidIndexError)) throw error
    onWarning?.(`The index of ${quote(this.name)} is damaged or out of date, so the whole tar is read.`)
  }

  /**
   * Every entry, without its contents.
   * @param {Listener} listener
   * @returns {AsyncGenerator<Row, void>}
   */
  async *list(listener) {
    const reportProblems = createProblemReporter(listener)
    let resumeOffset = 0
    try {
      for await (const page of readIndexPages(this.#file)) {
        yield* page.rows
        reportProblems(page)
        resumeOffset = page.next
      }
      if (resumeOffset > 0) return
    } catch (error) {
      this.#handleIndexError(error, listener)
    }
    for await (const entry of this.scan(listener, reportProblems)) if (entry.start >= resumeOffset) yield entry
  }

  /**
   * Reads the entries of the selected rows of one page. Each entry's tar header must match its row.
   * @param {Row[]} selectedRows
   * @param {{ cuts: SeekPoint[], codec?: Codec }} page
   * @returns {AsyncGenerator<Entry, void>}
   */
  async *#readRows(selectedRows, { cuts: seekPoints, codec }) {
    const file = /** @type {EncryptedFile} */ (this.#file)
    for (const { tarOffset, span, rows } of planReads(selectedRows, seekPoints, file.size)) {
      const plaintext = this.#createInput(file, span)
      const input = codec
        ? new TarInput({ segments: decompress(plaintext, codec, this.name), position: tarOffset })
        : plaintext
      const reader = new TarReader(input, this.name)
      try {
        for (const row of rows) {
          reader.position = row.start
          const entry = await reader
            .next()
            .catch((error) => (hasCode(error, 'BAD_ARCHIVE') ? undefined : Promise.reject(error)))
          if (!entry || !isMatchingRow(row, entry)) throw new InvalidIndexError()
          yield entry
        }
      } finally {
        await input.close()
        await plaintext.close()
      }
    }
  }

  /**
   * Yields the selected entries, with their contents.
   * @param {EntrySelector} selector
   * @param {Listener} listener
   * @returns {AsyncGenerator<Entry, void>}
   */
  async *select({ isSelected, restart }, listener) {
    const reportProblems = createProblemReporter(listener)
    /** @type {Set<number>} */
    const yieldedOffsets = new Set()
    try {
      let isIndexed = false
      for await (const page of readIndexPages(this.#file)) {
        isIndexed = true
        reportProblems(page)
        for await (const entry of this.#readRows(page.rows.filter(isSelected), page)) {
          yieldedOffsets.add(entry.start)
          yield entry
        }
      }
      if (isIndexed) return
    } catch (error) {
      this.#handleIndexError(error, listener)
      restart?.()
    }
    for await (const entry of this.scan(listener, reportProblems)) {
      if (isSelected(entry) && !yieldedOffsets.has(entry.start)) yield entry
    }
  }
}
