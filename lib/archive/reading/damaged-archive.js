// Reads a tar past damage, for `extract --salvage`, and reports the entries that are lost. header-search.js finds the
// entries that follow a lost header.

import { isOpenDescriptor } from '../../container/inputs.js'
import { ChunkcryptError, quote } from '../../errors.js'
import { formatPath } from '../../fs/names.js'
import { readTarStream } from './decompress.js'
import { TAR_BLOCK_BYTES, isPossiblyTruncated } from '../tar/blocks.js'
import { classifyEntries, readPastGaps } from './header-search.js'
import { IndexCheck } from './index-check.js'
import { TarInput } from '../tar/input.js'
import { decryptSequentially, describeSource } from './source.js'

/** @import { ReadOptions } from '../../container/options.js' */
/** @import { Damage } from '../../container/salvage.js' */
/** @import { EntrySelector, Listener } from './encrypted-archive.js' */
/** @import { ScanEvent } from './header-search.js' */
/** @import { ArchiveSource } from './source.js' */
/** @import { Entry } from '../tar/reader.js' */
/** @import { Row } from '../tar/index-format.js' */

/** It has the same methods as `EncryptedArchive`. */
export class DamagedArchive {
  #source
  #options
  /** @type {TarInput | undefined} */
  #plaintext
  /** @type {ReturnType<typeof classifyEntries> | undefined} */
  #classification
  /** @type {Damage | undefined} */
  #damage
  /** @type {{ start: number, end: number }[]} Inclusive tar ranges whose index page may have been lost. */
  #unrecordedRanges = []

  /**
   * @param {ArchiveSource} source
   * @param {ReadOptions} options
   */
  constructor(source, options) {
    const { name, isSeekable } = describeSource(source)
    this.name = name
    // A pass advances a descriptor's file position, so a descriptor supports only one pass.
    this.isSeekable = isSeekable && !isOpenDescriptor(source)
    this.#source = source
    this.#options = options
    /** Whether entries may have been lost without being reported to `onLost`. */
    this.hasUnnamedLosses = false
  }

  async open() {}

  async close() {}

  get progress() {
    return {
      done: Number.isFinite(this.#plaintext?.position) ? Number(this.#plaintext?.position) : 0,
      total: undefined,
    }
  }

  /**
   * Whether the page that would record an entry as incomplete may have been lost. After a gap, this is true for every
   * entry since the last page, until the next page shows that it directly follows that one.
   * @param {number} offset The entry's `start`.
   */
  isRecordLost(offset) {
    return this.#unrecordedRanges.some(({ start, end }) => offset >= start && offset <= end)
  }

  /** @returns {AsyncGenerator<ScanEvent, void>} */
  async *#runPass() {
    const plaintext = new TarInput({
      segments: decryptSequentially(this.#source, this.#options, (damage) => (this.#damage = damage)),
    })
    const input = new TarInput({ segments: readTarStream(plaintext, this.name) })
    this.#plaintext ??= plaintext
    try {
      yield* readPastGaps(input, this.name)
    } finally {
      await input.close()
      await plaintext.close()
    }
  }

  /**
   * @param {Entry} entry
   * @param {boolean} isFirst
   * @returns {Promise<Entry | 'nested' | 'nameless'>}
   */
  async #resolveEntry(entry, isFirst) {
    if (isFirst && this.isSeekable) this.#classification ??= classifyEntries(this.#runPass())
    const classification = (await this.#classification)?.classifications.get(entry.offset)
    if (classification === null) return 'nested'
    if (classification) return { ...entry, ...classification }
    // If the entry has no extended header, one that stored its full name may have been lost.
    const lacksExtension = isFirst && entry.offset - entry.start === TAR_BLOCK_BYTES
    return lacksExtension && (isPossiblyTruncated(entry.name) || isPossiblyTruncated(entry.target)) ? 'nameless' : entry
  }

  /**
   * @param {Listener} listener
   * @returns {AsyncGenerator<Entry, void>}
   */
  async *scan({ onLost, onProblem, onPage, onWarning }) {
    const indexCheck = new IndexCheck(this.name, onWarning)
    /** @type {{ start: number, end: number, error: unknown }[]} The tar ranges whose entries were not read. */
    let losses = []
    /** @type {Row | undefined} */
    let lastRow
    let hasSearched = false
    /** Entries can be paired with rows only until the first of them is lost. */
    let isContiguous = true
    let previousPage = { at: 0, next: 0 }
    /** @param {Row} row */
    const reportIfLost = (row) => {
      const loss = losses.find(({ start, end }) => row.offset > start && row.offset < end)
      if (loss) onLost?.(row, loss.error)
    }
    for await (const event of this.#runPass()) {
      const loss = losses.at(-1)?.end === Infinity ? losses.at(-1) : undefined
      if ('entry' in event) {
        hasSearched ||= event.isFirst
        const entry = hasSearched ? await this.#resolveEntry(event.entry, event.isFirst) : event.entry
        if (typeof entry === 'string') continue
        if (entry.start < event.entry.start) {
          const description = `${quote(formatPath(entry.name))} has lost its extended header`
          onWarning?.(`${description}, so any ACLs and extended attributes that it had are not restored.`)
        }
        if (loss) loss.end = entry.offset
        if (isContiguous) indexCheck.addEntry(entry)
        yield entry
      } else if ('gap' in event) {
        isContiguous = false
        if (losses.length === 0) this.#unrecordedRanges.push({ start: previousPage.at, end: Infinity })
        if (!loss) losses.push({ start: event.at, end: Infinity, error: event.gap })
      } else if ('page' in event) {
        const { rows, from, earlier, problems } = event.page
        if (isContiguous) indexCheck.addRows(rows)
        const openRange = losses.length > 0 ? this.#unrecordedRanges.pop() : undefined
        // The writer reads one entry ahead, so a lost page can also record problems of the two entries that follow it.
        const end = rows[1]?.start ?? rows[0]?.start ?? from
        if (openRange && from !== previousPage.next) this.#unrecordedRanges.push({ ...openRange, end })
        previousPage = event.page
        // The last row of a final page describes the entry after that page, so it is checked with the next page.
        const checkedRows = [...(lastRow ? [lastRow] : []), ...(earlier ? rows.slice(0, -1) : rows)]
        const namedFrom = lastRow?.end === from ? lastRow.start : from
        lastRow = earlier && rows.at(-1)
        checkedRows.forEach(reportIfLost)
        this.hasUnnamedLosses ||= losses.some(({ start }) => start < namedFrom)
        losses = []
        for (const problem of problems) onProblem?.(problem)
        onPage?.(event.page.at)
      }
    }
    if (lastRow) reportIfLost(lastRow)
    else this.hasUnnamedLosses ||= losses.length > 0
    if (hasSearched && (await this.#classification)?.unconfirmedCount !== 0) {
      const caveat = 'If a damaged file was itself a tar, some of them may be its entries'
      onWarning?.(`Entries after the damage were found by a search, with no index to confirm them. ${caveat}.`)
    }
  }

  /** @param {Listener} listener */
  list(listener) {
    return this.scan(listener)
  }

  /**
   * @param {EntrySelector} selector
   * @param {Listener} listener
   */
  async *select({ isSelected }, listener) {
    for await (const entry of this.scan(listener)) if (isSelected(entry)) yield entry
  }

  /** @returns {ChunkcryptError | undefined} The summary of the damage, once a pass has ended. */
  get error() {
    if (!this.#damage) return undefined
    const { ranges, missingFrom, header, first } = this.#damage
    const damagedBytes = ranges.reduce((sum, { start, end }) => sum + end - start + 1, 0)
    const descriptions = [
      header && 'its header had to be repaired',
      damagedBytes > 0 && `${damagedBytes} bytes are damaged`,
      missingFrom !== undefined && 'its end is missing',
    ]
    const lossSummary = this.hasUnnamedLosses
      ? 'Other entries may be lost without being reported'
      : 'Every lost entry has been reported'
    const message = `${quote(this.name)} is damaged: ${descriptions.filter(Boolean).join(', and ')}. ${lossSummary}.`
    return new ChunkcryptError(first.code, message, { damaged: ranges, missingFrom })
  }
}
