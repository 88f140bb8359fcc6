// Detects mismatches between the index, which `list` shows, and the tar headers, which `extract` uses.

import { quote } from '../../errors.js'
import { formatPath } from '../../fs/names.js'
import { MAX_PAGE_LIMITS } from '../tar/index-format.js'

/** @import { Row } from '../tar/index-format.js' */

const MAX_PENDING_HEADER_BYTES = 64 * 2 ** 20

/**
 * @param {Row} row
 * @param {Row} entry
 * @returns {boolean} Whether they agree on the offsets and on every field that `list` shows.
 */
export const isMatchingRow = (row, entry) =>
  row.name === entry.name &&
  row.type === entry.type &&
  row.start === entry.start &&
  row.offset === entry.offset &&
  row.end === entry.end &&
  row.size === entry.size &&
  row.target === entry.target &&
  row.mode === entry.mode &&
  row.mtime === entry.mtime &&
  row.nanoseconds === entry.nanoseconds &&
  row.uid === entry.uid &&
  row.gid === entry.gid &&
  // A header omits an owner name that is not UTF-8.
  (row.user === entry.user || !entry.user) &&
  (row.group === entry.group || !entry.group) &&
  row.device?.kind === entry.device?.kind &&
  row.device?.major === entry.device?.major &&
  row.device?.minor === entry.device?.minor

/**
 * @param {Row | undefined} row
 * @param {Row | undefined} entry
 * @returns {string}
 */
function describeMismatch(row, entry) {
  const [indexName, tarName] = [row, entry].map((item) =>
    item ? quote(formatPath(item.name.slice(0, 4096))) : 'nothing',
  )
  return indexName === tarName
    ? `it gives ${indexName} another size, mode, owner, time or target than the tar does`
    : `it lists ${indexName} where the tar holds ${tarName}`
}

/**
 * Pairs entries with rows, in either arrival order. From a file, a page is fetched before its entries. From a pipe it
 * follows them, so the entries are queued. Only the first mismatch is reported.
 */
export class IndexCheck {
  /** @type {Row[]} */
  #rows = []
  #nextRowIndex = 0
  /** @type {Row[]} */
  #pendingEntries = []
  #pendingHeaderBytes = 0
  #onWarning
  #archiveName
  /** Set after the first mismatch, or when the queue overflowed and pairing cannot continue. */
  #isDisabled = false

  /**
   * @param {string} archiveName
   * @param {(message: string) => void} [onWarning]
   */
  constructor(archiveName, onWarning) {
    this.#archiveName = archiveName
    this.#onWarning = onWarning
  }

  /** Whether a row is available for the next entry. */
  get hasRow() {
    return this.#nextRowIndex < this.#rows.length
  }

  /**
   * @param {Row | undefined} row
   * @param {Row | undefined} entry
   */
  #warn(row, entry) {
    if (this.#isDisabled) return
    this.#isDisabled = true
    const description = `The index of ${quote(this.#archiveName)} does not match its tar: ${describeMismatch(row, entry)}.`
    this.#onWarning?.(
      `${description} The tar's own headers are used, so do not trust what "list" shows from the index.`,
    )
  }

  /** @param {Row[]} rows Those of the next page. */
  addRows(rows) {
    if (this.hasRow) this.#warn(this.#rows[this.#nextRowIndex], undefined)
    // The entries before this page belong to a page that was not found, which leaves nothing to compare them with.
    const pendingEntries = this.#pendingEntries.filter(({ start }) => start >= rows[0]?.start)
    const hasOverflowed = this.#isFull
    this.#rows = rows
    this.#nextRowIndex = 0
    this.#pendingEntries = []
    this.#pendingHeaderBytes = 0
    for (const entry of pendingEntries) this.addEntry(entry)
    this.#isDisabled ||= hasOverflowed
  }

  get #isFull() {
    return this.#pendingEntries.length >= MAX_PAGE_LIMITS.rows || this.#pendingHeaderBytes > MAX_PENDING_HEADER_BYTES
  }

  /** @param {Row} entry The next one in the tar. */
  addEntry(entry) {
    if (this.hasRow) {
      const row = this.#rows[this.#nextRowIndex++]
      if (!isMatchingRow(row, entry)) this.#warn(row, entry)
    } else if (!this.#isFull) {
      this.#pendingEntries.push(entry)
      this.#pendingHeaderBytes += entry.offset - entry.start
    }
  }

  /** Call at the end of a tar whose complete index was read. Warns if a row or entry is unpaired. */
  finish() {
    if (this.hasRow || this.#pendingEntries.length > 0)
      this.#warn(this.#rows[this.#nextRowIndex], this.#pendingEntries[0])
  }
}
