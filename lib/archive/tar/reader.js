// Reads the entries of a tar, as ustar, pax, GNU and older programs write them.

import { ChunkcryptError, quote } from '../../errors.js'
import { normalizePath } from '../../fs/names.js'
import { ATTRIBUTE_RECORD, decodeAttributes } from './attribute-records.js'
import {
  EXTENSION_FLAGS,
  FLAGS_WITHOUT_CONTENTS,
  TAR_BLOCK_BYTES,
  decodeBlock,
  MAX_EXTENSION_BYTES,
  roundUpToBlock,
  readTextField,
} from './blocks.js'
import { decodeRecords, FOLLOWED_LINK_COMMENT, PARENT_COMMENT, parsePaxTime, parseDecimal } from './pax-records.js'
import { isValidSparseMap, MAX_SPARSE_NUMBERS, readOldSparseMap, readPaxSparseMap } from './sparse-map.js'
import { UnsupportedEntryDetector } from './unsupported.js'

/** @import { Device, EntryType } from './blocks.js' */
/** @import { TarInput } from './input.js' */
/** @import { Row } from './index-format.js' */

/**
 * An entry as its own headers describe it. Unlike a row of the index, it has its extended attributes and its sparse map.
 * `reader` can read its contents until the next call of `reader.next`.
 * @typedef {Row & { reader?: TarReader }} Entry
 */

/** @typedef {Record<string, string | undefined>} Records */
/** @typedef {NonNullable<ReturnType<typeof decodeBlock>>} Block */

/**
 * As POSIX requires, any other flag is a regular file, unless unsupported.js lists it.
 * @type {Record<string, EntryType | undefined>}
 */
const TYPES = {
  1: 'hardlink',
  2: 'symlink',
  3: 'device',
  4: 'device',
  5: 'folder',
  6: 'fifo',
  D: 'folder',
}
/** @type {Record<string, Device['kind'] | undefined>} */
const DEVICE_KINDS = { 3: 'character', 4: 'block' }
/** GNU's volume label, and the access list that Solaris puts before a file. */
const SKIPPED_FLAGS = 'VA'
const USED_RECORDS = /^(path|linkpath|comment|size|mtime|[ug]id|[ug]name|GNU\.sparse\.(name|major|size|realsize|map))$/
const SPARSE_RECORDS = ['major', 'size', 'realsize', 'map'].map((name) => `GNU.sparse.${name}`)
const GLOBAL_RECORDS = /^(path|linkpath|size|mtime|[ug]id|[ug]name)$/
/** Bounds the extended headers that are read for one entry. */
const MAX_ENTRY_HEADER_BYTES = 8 * MAX_EXTENSION_BYTES
const ZEROS = Buffer.alloc(TAR_BLOCK_BYTES)

/** @type {(text: string | undefined) => string | undefined} Some programs store a name with its C terminator. */
const trimFinalNul = (text) => (text?.endsWith('\0') ? text.slice(0, -1) : text)

/** @type {(text: string | undefined, otherwise?: number) => number | undefined} */
function parseNumber(text, fallback) {
  const value = text ? parseDecimal(text) : fallback
  return Number.isFinite(value) ? value : undefined
}

/**
 * @param {string} name The archive's name.
 * @param {string} description
 * @returns {ChunkcryptError}
 */
export const createBadArchiveError = (name, description, cause = /** @type {unknown} */ (undefined)) =>
  new ChunkcryptError('BAD_ARCHIVE', `${quote(name)} ${description}. Use "decrypt" to get what it holds.`, { cause })

export class TarReader {
  /** @type {Records} The records of the latest global header. As in GNU tar, it replaces any earlier one. */
  #globals = {}
  #unsupported = new UnsupportedEntryDetector()
  #name
  #onComment

  /**
   * @param {TarInput} input Its position is the start of a header.
   * @param {string} name The archive's name, for messages.
   * @param {(comment: string, range: { start: number, end: number }) => void} [onComment] Called with the comment of each
   *   global header. Index pages are stored in such comments.
   */
  constructor(input, name, onComment) {
    this.input = input
    /** Where the next header starts. */
    this.position = input.position
    /** Whether the tar has ended between two entries, without the blocks of zeros that mark its end. */
    this.isEndMarkerMissing = false
    this.#name = name
    this.#onComment = onComment
  }

  createTruncatedError() {
    return createBadArchiveError(this.#name, 'holds a tar that was truncated before it was encrypted')
  }

  /** @param {number} position */
  #createMalformedError(position) {
    return createBadArchiveError(
      this.#name,
      position === 0 ? 'holds no tar' : `has a bad tar header at byte ${position}`,
    )
  }

  /** @param {number} length */
  async #read(length) {
    const bytes = await this.input.read(length)
    if (bytes.length < length) throw this.createTruncatedError()
    return bytes
  }

  /**
   * @param {Block} block
   * @param {Buffer} paddedBytes The contents of the extended header.
   * @param {number} start
   * @returns {Records} The records that apply to the next entry.
   */
  #parseExtension({ flag, size }, paddedBytes, start) {
    const bytes = paddedBytes.subarray(0, size)
    if (flag === 'L' || flag === 'K') return { [flag === 'L' ? 'path' : 'linkpath']: readTextField(bytes) }
    const records = decodeRecords(bytes)
    if (!records) throw this.#createMalformedError(start + TAR_BLOCK_BYTES)
    this.#unsupported.addRecords(records)
    if (flag === 'g') {
      this.#globals = {}
      for (const [key, value] of records) {
        if (GLOBAL_RECORDS.test(key)) this.#globals[key] = value
        if (key === 'comment') this.#onComment?.(value, { start, end: this.input.position })
      }
      return {}
    }
    /** @type {Records} */
    const usedRecords = {}
    const runs = []
    for (const [key, value] of records) {
      if (USED_RECORDS.test(key) || ATTRIBUTE_RECORD.test(key)) usedRecords[key] = value
      // The first pax form of a sparse file repeats two records for each run.
      else if (key === 'GNU.sparse.offset' || key === 'GNU.sparse.numbytes') runs.push(value)
    }
    if (runs.length > 0) usedRecords['GNU.sparse.map'] = runs.join()
    return usedRecords
  }

  /**
   * Sets a sparse file's `runs` and logical `size`.
   * @param {Entry} entry Its `size` is still the stored size.
   * @param {Buffer | undefined} oldHeader The entry's header block, if the file is in the old GNU form.
   * @param {Records} records
   */
  async #readSparseMap(entry, oldHeader, records) {
    const readNextBlock = () => this.#read(TAR_BLOCK_BYTES)
    const oldMap = oldHeader && (await readOldSparseMap(oldHeader, readNextBlock))
    const end = this.input.position + entry.size
    this.position = roundUpToBlock(end)
    const { runs, size } = oldMap ?? (await readPaxSparseMap(records, entry.size, readNextBlock))
    if (runs.length > MAX_SPARSE_NUMBERS)
      throw createBadArchiveError(this.#name, 'has a sparse file of over a million parts')
    if (!isValidSparseMap({ runs, size }, end - this.input.position)) throw this.#createMalformedError(entry.start)
    Object.assign(entry, { runs, size, offset: this.input.position, end: this.position })
  }

  /**
   * @param {Block} block
   * @param {Records} records
   * @param {number} start
   * @returns {Entry}
   */
  #createEntry(block, records, start) {
    // The block's name may be a long name truncated just after a slash, so only the full name identifies a directory.
    const name = trimFinalNul(records['GNU.sparse.name'] || records.path) || block.name
    const target = trimFinalNul(records.linkpath) || block.target
    const size = FLAGS_WITHOUT_CONTENTS.includes(block.flag) ? 0 : Number(parseNumber(records.size, block.size))
    if (!Number.isSafeInteger(size) || size < 0) throw this.#createMalformedError(start)
    this.position = this.input.position + roundUpToBlock(size)
    const isOldDirectory = '07'.includes(block.flag) && size === 0 && name.endsWith('/')
    const hasValidDevice = block.major >= 0 && block.minor >= 0 && Math.max(block.major, block.minor) < 2 ** 32
    const type = isOldDirectory ? 'folder' : hasValidDevice ? (TYPES[block.flag] ?? 'file') : 'unknown'
    const time = parsePaxTime(records.mtime)
    const kind = type === 'device' ? DEVICE_KINDS[block.flag] : undefined
    return {
      name: normalizePath(name),
      type,
      start,
      offset: this.input.position,
      end: this.position,
      size: type === 'folder' ? 0 : size,
      mode: block.mode,
      mtime: time?.mtime ?? (block.mtime || 0),
      nanoseconds: time?.nanoseconds,
      uid: parseNumber(records.uid, block.uid),
      gid: parseNumber(records.gid, block.gid),
      user: records.uname || block.user,
      group: records.gname || block.group,
      target: type === 'hardlink' ? normalizePath(target) : type === 'symlink' ? target : '',
      device: kind && { kind, major: block.major, minor: block.minor },
      runs: undefined,
      xattrs: undefined,
      acl: undefined,
      defaultAcl: undefined,
      isFollowedLink: records.comment === FOLLOWED_LINK_COMMENT,
      isParent: records.comment === PARENT_COMMENT,
      reader: this,
    }
  }

  /**
   * @param {Buffer} [firstBlock] The next header's first block, if the caller has just read it.
   * @returns {Promise<Entry | undefined>} Undefined at the end.
   */
  async next(firstBlock) {
    const { input } = this
    let start = this.position
    // Before a search for a header, the reader may have been inside a nested tar.
    if (firstBlock) {
      this.#globals = {}
      this.#unsupported = new UnsupportedEntryDetector()
    }
    input.position = start + (firstBlock ? TAR_BLOCK_BYTES : 0)
    /** @type {Records | undefined} */
    let records
    /** @type {Records} From GNU's long-name headers. As in GNU tar, a pax record overrides them. */
    let longNames = {}
    /** @type {Records} Of consecutive pax headers only the last applies, as in GNU tar and Go. */
    let paxRecords = {}
    for (; ; firstBlock = undefined) {
      const blockOffset = input.position - (firstBlock ? TAR_BLOCK_BYTES : 0)
      const bytes = firstBlock ?? input.take(TAR_BLOCK_BYTES) ?? (await input.read(TAR_BLOCK_BYTES))
      if (bytes.length < TAR_BLOCK_BYTES) {
        if (blockOffset === 0) throw this.#createMalformedError(0)
        if (records || input.size !== blockOffset + bytes.length || bytes.some(Boolean))
          throw this.createTruncatedError()
        this.isEndMarkerMissing = true
        return undefined
      }
      const block = decodeBlock(bytes)
      if (!block) {
        // The end marker is two zero blocks. A single one followed by more data is a zeroed header.
        const isEnd = !records && bytes.equals(ZEROS) && (await input.read(TAR_BLOCK_BYTES)).every((byte) => byte === 0)
        if (isEnd) return undefined
        throw this.#createMalformedError(blockOffset)
      }
      if (EXTENSION_FLAGS.includes(block.flag)) {
        if (block.size > MAX_EXTENSION_BYTES)
          throw createBadArchiveError(this.#name, 'has an extended tar header of over 1 MiB')
        const length = roundUpToBlock(block.size)
        const extensionRecords = this.#parseExtension(
          block,
          input.take(length) ?? (await this.#read(length)),
          blockOffset,
        )
        if (block.flag === 'L' || block.flag === 'K') longNames = { ...longNames, ...extensionRecords }
        else if (block.flag !== 'g') paxRecords = extensionRecords
        if (block.flag !== 'g') records = { ...longNames, ...paxRecords }
        else if (!records) start = input.position
        if (input.position - start > MAX_ENTRY_HEADER_BYTES) {
          throw createBadArchiveError(this.#name, 'has an entry with over 8 MiB of extended tar headers')
        }
        continue
      }
      const mergedRecords = records ? { ...this.#globals, ...records } : this.#globals
      const entry = this.#createEntry(block, mergedRecords, start)
      if (SKIPPED_FLAGS.includes(block.flag)) {
        start = input.position = this.position
        records = undefined
        longNames = paxRecords = {}
        continue
      }
      const unsupportedReason = this.#unsupported.takeReason(block.flag, bytes)
      if (unsupportedReason) return { ...entry, type: 'unknown', unsupportedReason }
      if (records && Object.keys(records).some((key) => ATTRIBUTE_RECORD.test(key)))
        Object.assign(entry, decodeAttributes(records))
      if (block.flag === 'S' || SPARSE_RECORDS.some((key) => records?.[key])) {
        await this.#readSparseMap(entry, block.flag === 'S' ? bytes : undefined, mergedRecords)
      }
      return entry
    }
  }

  /**
   * @param {Entry} entry The entry that `next` returned last. It must not be sparse.
   * @returns {Buffer | Promise<Buffer>}
   */
  readContents({ size }) {
    return this.input.take(size) ?? this.#read(size)
  }

  /**
   * @param {Entry} entry The entry that `next` returned last.
   * @returns {AsyncGenerator<{ position: number, bytes: Buffer }>} Ranges that are not yielded are holes.
   */
  async *streamContents({ size, runs = [0, size] }) {
    for (let runIndex = 0; runIndex < runs.length; runIndex += 2) {
      for (let position = runs[runIndex], end = position + runs[runIndex + 1]; position < end;) {
        const bytes = await this.input.next(end - position)
        if (!bytes) throw this.createTruncatedError()
        yield { position, bytes }
        position += bytes.length
      }
    }
  }
}
