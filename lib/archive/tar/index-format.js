// The index of an archive, which lets `list` and `extract` fetch only what they need. docs/format.md specifies the bytes.
//
// Design. An archive is written in one pass, perhaps into a pipe, so the index cannot come first. It cannot follow the
// tar either, because tar stops reading at the end blocks and the writer would get EPIPE. So the index is stored
// inside the tar, as pax comments, which other tars ignore. Each comment is a *page*, with one *row* for each entry
// since the previous page, and the *problems* recorded in that range. A fixed-size *locator* ends the
// plaintext and points to the last page, which points to all the others. Some readers reject a tar that ends with a
// comment, so the last page immediately precedes the last entry, and has a row for that entry too.
//
// Invariants.
// - A page and the locator store their own offsets, and are valid only at those offsets. This excludes the index of a
//   nested tar, and that of a tar which another program has rearranged.
// - The rows of a page fill the tar exactly, from the end of the page before it. So no entry can lie between two rows.
// - A page is bounded, both as stored and as decoded, so the memory that an index needs does not grow with the archive.
// - The tar headers are authoritative. Without a usable index, an archive is read by its headers.

import { deflateSync, inflateSync } from 'node:zlib'
import { CODECS } from '../compression/members.js'
import {
  TAR_BLOCK_BYTES,
  encodeBlock,
  encodeExtension,
  MAX_EXTENSION_BYTES,
  roundUpToBlock,
  getStoredContentSize,
} from './blocks.js'
import { isProblem } from '../problems.js'
import { encodeRecord } from './pax-records.js'

/** @import { Device, Header } from './blocks.js' */
/** @import { Codec } from '../compression/members.js' */
/** @import { Problem } from '../problems.js' */

/**
 * An entry with its tar offsets: the start of its headers, the start of its contents, and the end of its padding.
 * `unsupportedReason` describes an entry of the type `unknown`.
 * @typedef {Header & { start: number, offset: number, end: number, unsupportedReason?: string }} Row
 */

/** @typedef {[start: number, end: number]} Span A part of the container's plaintext. The end is exclusive. */
/** @typedef {[tarOffset: number, storedOffset: number]} SeekPoint Where a compressed member starts. */

/**
 * @typedef {object} PageLocation
 * @property {number} from The tar offset of the first row.
 * @property {number} at The tar offset of the page's own header.
 * @property {SeekPoint[]} cuts In order. The list is empty unless the tar is compressed.
 * @property {Span[]} [earlier] The spans of the other pages. Only a page that was written as the last one has this field,
 *   and its last row is the entry that follows it.
 */

/**
 * `next` is where in the tar the rows of the next page start.
 * @typedef {PageLocation & { rows: Row[], problems: Problem[], next: number }} Page
 */

/** @typedef {{ stored?: number, device?: Device }} Extra What only a sparse file or a device has. */

const PAGE_PREFIX = 'chunkcrypt-index-1 '
const LOCATOR = /^chunkcrypt-index-1\.(\d{16})\.(\d{16})\.(\d{16})$/
const LOCATOR_TEXT_BYTES = 69

/** The writer ends a page when it reaches one of these. `textBytes` counts text as stored, and `nameBytes` whole names. */
const PAGE_FLUSH_THRESHOLDS = { rows: 16384, textBytes: 400_000, nameBytes: 16 * 2 ** 20 }
/**
 * The reader rejects a page that exceeds these, and falls back to the tar headers. Names are prefix-compressed, so a
 * page of a few kilobytes could otherwise expand to gigabytes.
 */
export const MAX_PAGE_LIMITS = { rows: PAGE_FLUSH_THRESHOLDS.rows + 1, jsonBytes: 8 * 2 ** 20, nameBytes: 64 * 2 ** 20 }

const STRING_COLUMNS = /** @type {const} */ (['suffix', 'type', 'target', 'user', 'group'])
const NUMBER_COLUMNS = /** @type {const} */ (['shared', 'blocks', 'size', 'mode', 'mtime', 'uid', 'gid'])
const TYPES = ['file', 'folder', 'symlink', 'hardlink', 'fifo', 'device']

/** @typedef {Record<typeof STRING_COLUMNS[number], string[]> & Record<typeof NUMBER_COLUMNS[number], number[]>} Columns */
/** @typedef {PageLocation & Columns & { nanoseconds?: number[], extras?: Record<number, Extra>, problems?: Problem[] }} StoredPage */

/** Gathers the rows and the problems of one page. */
export class PageWriter {
  #columns = /** @type {Columns} */ (
    /** @type {unknown} */ (Object.fromEntries([...STRING_COLUMNS, ...NUMBER_COLUMNS].map((key) => [key, []])))
  )
  /** @type {number[]} It stays empty if the headers have only seconds. */
  #nanoseconds = []
  /** @type {StoredPage['extras']} */
  #extras
  /** @type {StoredPage['problems']} */
  #problems
  #lastName = ''
  #textBytes = 0
  #nameBytes = 0

  get isFull() {
    return (
      this.#columns.type.length >= PAGE_FLUSH_THRESHOLDS.rows ||
      this.#textBytes >= PAGE_FLUSH_THRESHOLDS.textBytes ||
      this.#nameBytes >= PAGE_FLUSH_THRESHOLDS.nameBytes
    )
  }

  get hasProblems() {
    return this.#problems !== undefined
  }

  /**
   * @param {Header} header
   * @param {number} headerBytes The length of all that goes before the entry's contents.
   */
  add(header, headerBytes) {
    const { name, type, size, mode, mtime, uid = 0, gid = 0, user, group, target, runs, device } = header
    const columns = this.#columns
    const lastName = this.#lastName
    let shared = 0
    while (shared < name.length && name.charCodeAt(shared) === lastName.charCodeAt(shared)) shared++
    this.#lastName = name
    this.#textBytes += name.length - shared + target.length
    this.#nameBytes += name.length
    if (runs || device) {
      this.#extras ??= {}
      this.#extras[columns.type.length] = runs ? { stored: getStoredContentSize(header) } : { device }
    }
    columns.shared.push(shared)
    columns.suffix.push(name.slice(shared))
    columns.type.push(type)
    columns.target.push(target)
    columns.user.push(user)
    columns.group.push(group)
    columns.blocks.push(headerBytes / TAR_BLOCK_BYTES)
    columns.size.push(size)
    columns.mode.push(mode)
    columns.mtime.push(mtime)
    if (header.nanoseconds !== undefined) this.#nanoseconds.push(header.nanoseconds)
    columns.uid.push(uid)
    columns.gid.push(gid)
  }

  /** @param {Problem} problem */
  addProblem(problem) {
    this.#problems ??= []
    this.#problems.push(problem)
    this.#textBytes += JSON.stringify(problem).length
  }

  /**
   * @param {PageLocation} location
   * @param {number} [extraBlocks] Pads the page with spaces, to make it longer by this many blocks.
   * @returns {Buffer | undefined} Undefined if other readers would find the page too large.
   */
  encode(location, extraBlocks = 0) {
    const nanoseconds = this.#nanoseconds.length === this.#columns.type.length ? this.#nanoseconds : undefined
    /** @type {StoredPage} */
    const page = { ...location, ...this.#columns, nanoseconds, extras: this.#extras, problems: this.#problems }
    const comment = PAGE_PREFIX + deflateSync(Buffer.from(JSON.stringify(page), 'latin1')).toString('base64')
    let record = encodeRecord('comment', comment)
    const length = roundUpToBlock(record.length) + extraBlocks * TAR_BLOCK_BYTES
    for (let spaces = 1; roundUpToBlock(record.length) < length; spaces += 256) {
      record = encodeRecord('comment', comment + ' '.repeat(spaces))
    }
    return record.length < MAX_EXTENSION_BYTES ? encodeExtension('g', record) : undefined
  }
}

/** @type {(value: any) => boolean} */
const isCount = (value) => Number.isSafeInteger(value) && value >= 0

/** @type {(list: unknown) => boolean} */
const isOffsetPairList = (list) =>
  Array.isArray(list) && list.every((pair) => pair?.length === 2 && pair.every(isCount))

/** @type {(extra: Extra) => boolean} */
const isExtra = ({ stored, device }) =>
  device && stored === undefined
    ? ['character', 'block'].includes(device.kind) && isCount(device.major) && isCount(device.minor)
    : isCount(stored) && !device

/**
 * @param {StoredPage} page Parsed from untrusted JSON.
 * @returns {boolean} It may also throw, if a field is missing.
 */
function isWellFormed(page) {
  const rowCount = page.type.length
  return (
    rowCount <= MAX_PAGE_LIMITS.rows &&
    STRING_COLUMNS.every(
      (key) => page[key].length === rowCount && page[key].every((text) => typeof text === 'string'),
    ) &&
    NUMBER_COLUMNS.every((key) => page[key].length === rowCount && page[key].every(Number.isSafeInteger)) &&
    page.type.every(
      (type, rowIndex) => TYPES.includes(type) && page.size[rowIndex] >= 0 && page.blocks[rowIndex] > 0,
    ) &&
    (page.nanoseconds?.length ?? rowCount) === rowCount &&
    (page.nanoseconds ?? []).every((fraction) => isCount(fraction) && fraction < 1e9) &&
    page.shared.every(isCount) &&
    page.shared.reduce((sum, shared) => sum + shared, 0) <= MAX_PAGE_LIMITS.nameBytes &&
    isCount(page.from) &&
    isOffsetPairList(page.cuts) &&
    isOffsetPairList(page.earlier ?? []) &&
    Object.values(page.extras ?? {}).every(isExtra) &&
    (page.problems ?? []).every(isProblem)
  )
}

/**
 * @param {string} comment
 * @returns {StoredPage | undefined}
 */
function parsePage(comment) {
  if (!comment.startsWith(PAGE_PREFIX)) return undefined
  try {
    const deflated = Buffer.from(comment.slice(PAGE_PREFIX.length), 'base64')
    const page = JSON.parse(inflateSync(deflated, { maxOutputLength: MAX_PAGE_LIMITS.jsonBytes }).toString('latin1'))
    return isWellFormed(page) ? page : undefined
  } catch {
    return undefined
  }
}

/**
 * @param {string} comment The comment in a global pax header.
 * @param {{ start: number, end: number }} range The tar range of that header.
 * @returns {Page | undefined} Undefined unless `comment` is a page whose stored offset is `range.start`, and whose rows
 *   cover the tar from `from` up to the page.
 */
export function decodePage(comment, range) {
  const page = parsePage(comment)
  if (page?.at !== range.start) return undefined
  const { from, at, cuts, earlier, extras } = page
  const problems = page.problems ?? []
  let name = ''
  let rowsEnd = from
  let next = range.end
  const rows = page.type.map((type, rowIndex) => {
    const followsPage = earlier && rowIndex === page.type.length - 1
    const start = followsPage ? range.end : rowsEnd
    const offset = start + page.blocks[rowIndex] * TAR_BLOCK_BYTES
    const end = offset + roundUpToBlock(extras?.[rowIndex]?.stored ?? page.size[rowIndex])
    if (followsPage) next = end
    else rowsEnd = end
    name = name.slice(0, page.shared[rowIndex]) + page.suffix[rowIndex]
    return {
      name,
      type: /** @type {Header['type']} */ (type),
      start,
      offset,
      end,
      size: page.size[rowIndex],
      mode: page.mode[rowIndex],
      mtime: page.mtime[rowIndex],
      nanoseconds: page.nanoseconds?.[rowIndex],
      uid: page.uid[rowIndex],
      gid: page.gid[rowIndex],
      user: page.user[rowIndex],
      group: page.group[rowIndex],
      target: page.target[rowIndex],
      device: extras?.[rowIndex]?.device,
    }
  })
  return rowsEnd === at ? { from, at, next, rows, problems, cuts, earlier } : undefined
}

/**
 * @param {Span} lastPage
 * @param {number} position Where in the plaintext the locator will start.
 * @param {Codec} [codec]
 * @returns {Buffer}
 */
export function encodeLocator(lastPage, position, codec) {
  const offsets = [...lastPage, position].map((offset) => String(offset).padStart(16, '0'))
  const text = `chunkcrypt-index-1.${offsets.join('.')}`
  return codec ? codec.createEmptyMember(text) : encodeBlock('g', text, {})
}

/**
 * @param {Buffer} tail The plaintext's last block.
 * @param {number} size The size of the plaintext.
 * @returns {{ lastPage: Span, codec?: Codec } | undefined} Undefined unless `tail` ends with a locator for this
 *   offset.
 */
export function decodeLocator(tail, size) {
  const markerOffset = tail.lastIndexOf('chunkcrypt-index-1.')
  const match =
    markerOffset >= 0 && LOCATOR.exec(tail.toString('latin1', markerOffset, markerOffset + LOCATOR_TEXT_BYTES))
  if (!match) return undefined
  /** @type {Span} */
  const lastPage = [Number(match[1]), Number(match[2])]
  for (const codec of [undefined, ...Object.values(CODECS)]) {
    const { length } = encodeLocator(lastPage, 0, codec)
    if (tail.subarray(-length).equals(encodeLocator(lastPage, size - length, codec))) return { lastPage, codec }
  }
}
