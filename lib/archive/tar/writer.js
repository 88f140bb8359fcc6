// Writes a tar with its index, and optionally compresses it. index-format.js describes the index.

import { ChunkcryptError } from '../../errors.js'
import { SegmentBuffer } from '../compression/segment-buffer.js'
import { encodeHeader } from './encode-entry.js'
import { MemberQueue } from '../compression/queue.js'
import { TAR_BLOCK_BYTES, roundUpToBlock, getPaddingLength, getStoredContentSize } from './blocks.js'
import { HeaderEncoder } from './header-encoder.js'
import { encodeLocator, PageWriter } from './index-format.js'

/** @import { CompressOptions } from '../compression/queue.js' */
/** @import { Header } from './blocks.js' */
/** @import { Problem } from '../problems.js' */
/** @import { SeekPoint, Span } from './index-format.js' */

const END_BLOCKS = Buffer.alloc(2 * TAR_BLOCK_BYTES)
/** tar reads whole records of this size. GNU tar's --delete silently drops entries if the last one is incomplete. */
const RECORD_BYTES = 20 * TAR_BLOCK_BYTES
/** A smaller tar is fetched in one read, so it gets no index unless it has problems to record. */
const INDEX_THRESHOLD_BYTES = 64 * 1024

/** @type {(length: number) => number} */
const getRecordPadding = (length) => (RECORD_BYTES - (length % RECORD_BYTES)) % RECORD_BYTES

/**
 * For each entry, call `writePage` if `needsPage` is true, then call `begin`, append its contents to `body`, and call
 * `finish`. Small entries need no `await`: consume `drain` whenever `body.completedSegments` is not empty.
 */
export class TarWriter {
  #members
  #headerEncoder = new HeaderEncoder()
  #page = new PageWriter()
  /** The tar offset of the current page's first row. */
  #pageStartOffset = 0
  /** @type {Span[]} */
  #pageSpans = []
  /** It becomes false if a page cannot be written, since the pages must cover the whole tar. */
  #isIndexed = true
  /** @type {Span | undefined} The page that the locator will point to. */
  #lastPage
  /** Whether the current entry's row is in the page that precedes it. */
  #isInPrecedingPage = false
  /** @type {SeekPoint[]} The current page's seek points. Only members adjacent to a header are listed, so a large file adds none. */
  #seekPoints = []
  /** @type {number[]} The start offsets of entries whose members are still pending. */
  #entryOffsets = []
  #lastMemberHadHeader = false

  /** @param {CompressOptions} [compression] */
  constructor(compression) {
    this.#members = compression && new MemberQueue(compression)
    this.body = new SegmentBuffer(this.#members?.codec.memberBytes)
  }

  /** Whether problems have been added that no page holds yet. */
  get hasUnwrittenProblems() {
    return this.#page.hasProblems
  }

  /** @param {boolean} isLast Whether the next entry is the tar's last. */
  needsPage(isLast) {
    if (!isLast) return this.#page.isFull
    return this.#page.hasProblems || (this.#isIndexed && this.body.position >= INDEX_THRESHOLD_BYTES)
  }

  /** @param {Problem} problem It is written with the next page. */
  addProblem(problem) {
    this.#page.addProblem(problem)
  }

  /** @param {Header} header */
  begin(header) {
    const bytes = this.#headerEncoder.encode(header)
    if (!this.#isInPrecedingPage) this.#page.add(header, bytes.length)
    if (this.#members) this.#entryOffsets.push(this.body.position)
    this.body.append(bytes)
  }

  finish() {
    const padding = getPaddingLength(this.body.position)
    if (padding > 0) this.body.append(END_BLOCKS.subarray(0, padding))
    if (this.#isInPrecedingPage) this.#pageStartOffset = this.body.position
    this.#isInPrecedingPage = false
  }

  /**
   * Yields the output that is ready.
   * @param {boolean} [drainAll] Also yields the partial segment, and waits for pending compression.
   * @returns {AsyncGenerator<Uint8Array>}
   */
  async *drain(drainAll = false) {
    if (drainAll) this.body.endSegment()
    const segments = this.body.completedSegments.splice(0)
    if (!this.#members) return yield* segments
    for (const segment of segments) {
      this.#members.add(segment)
      yield* this.#takeMembers(this.#members, false)
    }
    if (drainAll) yield* this.#takeMembers(this.#members, true)
  }

  /**
   * @param {MemberQueue} members
   * @param {boolean} drainAll
   */
  async *#takeMembers(members, drainAll) {
    for await (const { bytes, plainOffset, plainEnd, storedOffset } of members.take(drainAll)) {
      let headerCount = 0
      while (this.#entryOffsets[headerCount] < plainEnd) headerCount++
      this.#entryOffsets.splice(0, headerCount)
      if (headerCount > 0 || this.#lastMemberHadHeader) this.#seekPoints.push([plainOffset, storedOffset])
      this.#lastMemberHadHeader = headerCount > 0
      yield bytes
    }
  }

  get #storedOffset() {
    return this.#members?.storedOffset ?? this.body.position
  }

  /**
   * @param {Header | undefined} lastHeader
   * @returns {Buffer | undefined} Undefined if the page is too large.
   */
  #encodePage(lastHeader) {
    const pageOffset = this.body.position
    const location = {
      from: this.#pageStartOffset,
      at: pageOffset,
      cuts: this.#seekPoints,
      earlier: lastHeader && this.#pageSpans,
    }
    if (!lastHeader) return this.#page.encode(location)
    const headerBytes = encodeHeader(lastHeader).length
    this.#page.add(lastHeader, headerBytes)
    const page = this.#page.encode(location)
    if (this.#members) return page
    // The page fills the last record. Padding after the end blocks could let the locator survive an append, and be trusted.
    const locatorOffset =
      pageOffset +
      (page?.length ?? 0) +
      headerBytes +
      roundUpToBlock(getStoredContentSize(lastHeader)) +
      END_BLOCKS.length
    return page && this.#page.encode(location, getRecordPadding(locatorOffset + TAR_BLOCK_BYTES) / TAR_BLOCK_BYTES)
  }

  /**
   * Under compression, a page gets members of its own, so that it can be read without the entries around it.
   * @param {Header} [lastHeader] The entry that follows, if it is the tar's last.
   * @returns {AsyncGenerator<Uint8Array>}
   */
  async *writePage(lastHeader) {
    yield* this.drain(true)
    const start = this.#storedOffset
    const page = this.#encodePage(lastHeader)
    if (page) this.body.append(page)
    else if (this.#page.hasProblems) {
      throw new ChunkcryptError('LIMIT', 'The names of the files that failed are too long to record. Exclude them.')
    } else this.#isIndexed = false
    yield* this.drain(true)
    this.#pageSpans.push([start, this.#storedOffset])
    this.#lastPage = lastHeader && this.#isIndexed ? this.#pageSpans.at(-1) : undefined
    this.#isInPrecedingPage = lastHeader !== undefined
    this.#page = new PageWriter()
    this.#pageStartOffset = this.body.position
    this.#seekPoints = []
  }

  /** @returns {AsyncGenerator<Uint8Array>} The rest of the output. */
  async *end() {
    this.body.append(END_BLOCKS)
    if (this.#members || !this.#lastPage) this.body.append(Buffer.alloc(getRecordPadding(this.body.position)))
    this.#members?.setPlainSize(this.body.position)
    yield* this.drain(true)
    if (!this.#lastPage) return
    const locator = encodeLocator(this.#lastPage, this.#storedOffset, this.#members?.codec)
    // The consumer may free a segment's backing buffer, so the locator must not use Node's shared Buffer pool.
    yield Buffer.from(Uint8Array.from(locator).buffer)
  }

  close() {
    return this.#members?.close()
  }
}
