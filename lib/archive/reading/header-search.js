// Finds the entries of a damaged tar that follow a lost header, for damaged-archive.js.
//
// After a lost header, the reader searches for the next one. The result may belong to a nested tar that was archived as a
// file. Such a *nested* entry must not be extracted. At the first search, if the source is seekable, a separate
// *classification pass* therefore classifies every unverified entry before extraction continues. It uses the index where
// that is intact, and otherwise how the entries end: the archive's own continue to the next damage or to the end, while a
// nested tar's are followed by more headers or by bytes that are not a header.

import { hasCode, quote } from '../../errors.js'
import { TAR_BLOCK_BYTES, decodeBlock, roundUpToBlock } from '../tar/blocks.js'
import { TarReader } from '../tar/reader.js'
import { decodePage } from '../tar/index-format.js'
import { createMissingEndError, createTrailingDataError } from './trailing-data.js'

/** @import { TarInput } from '../tar/input.js' */
/** @import { Entry } from '../tar/reader.js' */
/** @import { Page, Row } from '../tar/index-format.js' */

/**
 * The events of one pass, in order:
 * - `entry`: an entry. `isFirst` is true if a search found it, so it is the first after a damaged range.
 * - `page`: an index page.
 * - `gap`: the error that prevented reading the header at offset `at`.
 * - `nested`: the entries since the last search did not end as the archive must, so they belong to a nested tar.
 * @typedef {{ entry: Entry, isFirst: boolean } | { page: Page } | { gap: unknown, at: number } | { nested: true }}
 *   ScanEvent
 */

/**
 * @param {TarInput} input
 * @returns {Promise<Buffer | undefined>} The next block that looks like a header, other than the index's locator.
 */
async function findHeader(input) {
  for (;;) {
    if (input.isInGap) input.skipGap()
    if (input.position === Infinity) return undefined
    input.position = roundUpToBlock(input.position)
    const bytes = input.take(TAR_BLOCK_BYTES) ?? (await input.readUpToGap(TAR_BLOCK_BYTES))
    if (bytes.length < TAR_BLOCK_BYTES && !input.isInGap) return undefined
    const block = bytes.length === TAR_BLOCK_BYTES && decodeBlock(bytes)
    if (block && !(block.flag === 'g' && block.size === 0)) return bytes
  }
}

/**
 * Reads entries until a failure, then searches for the next header, and repeats.
 * @param {TarInput} input
 * @param {string} name
 * @returns {AsyncGenerator<ScanEvent, void>}
 */
export async function* readPastGaps(input, name) {
  /** @type {ScanEvent[]} */
  const pages = []
  const reader = new TarReader(input, name, (comment, range) => {
    const page = decodePage(comment, range)
    if (page) pages.push({ page })
  })
  let hasSearched = false
  for (let firstBlock; ;) {
    const headerOffset = reader.position
    let entry, failure
    try {
      entry = await reader.next(firstBlock)
    } catch (error) {
      // After a search, an invalid header may only mean that the reader was inside a nested tar. Before one, it is an
      // error.
      const mayBeNested = hasSearched && !input.hasFailed && hasCode(error, 'BAD_ARCHIVE')
      if (!input.isInGap && !mayBeNested) throw error
      failure = error
    }
    yield* pages.splice(0)
    if (entry) {
      yield { entry, isFirst: firstBlock !== undefined }
      firstBlock = undefined
      continue
    }
    const isGap = failure !== undefined && input.isInGap
    if (isGap) yield { gap: failure, at: headerOffset }
    firstBlock = await findHeader(input)
    if (!failure && !hasSearched) {
      // This is the end of the outer tar.
      if (reader.isEndMarkerMissing) throw createMissingEndError(quote(name))
      if (firstBlock) throw createTrailingDataError(quote(name))
    } else if (!isGap && (failure || firstBlock)) {
      // The entries ended in an invalid header, or in end blocks followed by more headers, so they were a nested tar's.
      yield { nested: true }
    }
    if (!firstBlock) return
    hasSearched = true
    reader.position = input.position - TAR_BLOCK_BYTES
  }
}

/**
 * Classifies the entries found by searching: by the index where it is intact, otherwise by what follows them.
 * @param {AsyncIterable<ScanEvent>} events Those of one whole pass.
 * @returns `classifications` maps an entry's offset to its row, or to null for a nested entry.
 */
export async function classifyEntries(events) {
  /** @type {Map<number, Row | null>} */
  const classifications = new Map()
  /** @type {{ offset: number, isFirst: boolean }[]} The entries since a search that no page has verified yet. */
  let unverified = []
  let needsVerification = false
  let unconfirmedCount = 0
  /** @type {Row | undefined} */
  let lastRow
  for await (const event of events) {
    if ('entry' in event) {
      const { offset } = event.entry
      needsVerification ||= event.isFirst
      if (lastRow) classifications.set(offset, offset === lastRow.offset ? lastRow : null)
      else if (needsVerification) unverified.push({ offset, isFirst: event.isFirst })
    } else if ('nested' in event) {
      const start = unverified.findLastIndex(({ isFirst }) => isFirst)
      for (const { offset } of unverified.slice(Math.max(0, start))) classifications.set(offset, null)
    } else if ('page' in event) {
      const { rows, from, earlier } = event.page
      const byOffset = new Map(unverified.length > 0 ? rows.map((row) => [row.offset, row]) : [])
      for (const { offset, isFirst } of unverified) {
        const row = byOffset.get(offset)
        if (offset < from) unconfirmedCount += Number(!classifications.has(offset))
        else if (isFirst || !row) classifications.set(offset, row ?? null)
        else classifications.delete(offset)
      }
      unverified = []
      needsVerification = false
      if (earlier) lastRow = rows.at(-1)
    }
  }
  return {
    classifications,
    unconfirmedCount: unconfirmedCount + unverified.filter(({ offset }) => !classifications.has(offset)).length,
  }
}
