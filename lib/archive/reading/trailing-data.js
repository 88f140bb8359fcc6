// Detects a tar that has no end blocks, or has data after them, such as a second tar that was concatenated to it. In both
// cases entries may be lost, so neither must pass as success.

import { ChunkcryptError } from '../../errors.js'
import {
  EXTENSION_FLAGS,
  FLAGS_WITHOUT_CONTENTS,
  MAX_EXTENSION_BYTES,
  decodeBlock,
  decodeSparseBlock,
  hasValidChecksum,
  readEntryLayout,
  roundUpToBlock,
  TAR_BLOCK_BYTES,
} from '../tar/blocks.js'
import { decodeRecords } from '../tar/pax-records.js'
import { createUnsupportedEntryError, UnsupportedEntryDetector, VENDOR_KEYWORD } from '../tar/unsupported.js'

const ZEROS = Buffer.alloc(TAR_BLOCK_BYTES)
const NEEDED_KEYWORD = new RegExp(` (size=|${VENDOR_KEYWORD.source})`)

/** @param {string} subject The start of the message, such as the quoted name of the archive. */
export const createTrailingDataError = (subject) =>
  new ChunkcryptError(
    'BAD_ARCHIVE',
    `${subject} has data after the end of its tar, such as a second tar, which is not read. ` +
      'To get it, pipe "decrypt -o -" into "tar --ignore-zeros".',
  )

/** @param {string} subject As for `createTrailingDataError`. */
export const createMissingEndError = (subject) =>
  new ChunkcryptError(
    'BAD_ARCHIVE',
    `${subject} holds a tar that was truncated before it was encrypted: it has no end blocks, so entries may be missing.`,
  )

/**
 * @param {Buffer} block It follows the end blocks of a tar, and may be incomplete.
 * @returns {boolean} False for zeros and for the locator of the index.
 */
export function isTrailingData(block) {
  if (block.equals(ZEROS.subarray(0, block.length))) return false
  return block.length < TAR_BLOCK_BYTES || decodeBlock(block)?.flag !== 'g'
}

/** Follows the sizes in a tar's headers to its end. It decodes no entry, which would dominate the time of `verify`. */
export class TarEndDetector {
  #hasTrailingData = false
  #hasValidFirstHeader = false
  /** The tar offset of the block that `addBlock` needs next. Infinity if it needs none. */
  position = 0
  /** @type {'header' | 'records' | 'sparseMap' | 'end' | 'badHeader'} What that block is. */
  #state = 'header'
  /** The size in the last header. */
  #size = 0
  /** @type {Buffer[]} The blocks of the current pax header. */
  #recordBlocks = []
  /** @type {number | undefined} The size record for the next entry. */
  #paxSize
  #isGlobalHeader = false
  #unsupported = new UnsupportedEntryDetector()
  /** @type {string | undefined} Describes the first entry that `TarReader` refuses. */
  #unsupportedReason

  /** @param {Buffer} block The block at `position`. Borrowed until the call returns. */
  addBlock(block) {
    this.position += TAR_BLOCK_BYTES
    if (this.#state === 'header') this.#addHeader(block)
    else if (this.#state === 'records') this.#addRecordBlock(block)
    else if (this.#state === 'sparseMap') this.#addSparseBlock(block, false)
    else this.#hasTrailingData ||= isTrailingData(block)
  }

  /** Call it after the last block. Throws for a tar that is truncated or corrupt, or has trailing data or an unsupported entry. */
  checkEnd() {
    if (!this.#hasValidFirstHeader) return
    if (this.#unsupportedReason)
      throw createUnsupportedEntryError('The container is intact, but its tar holds', this.#unsupportedReason)
    if (this.#state === 'badHeader') {
      const message = 'The container is intact, but holds a tar with a bad header, so entries may be missing.'
      throw new ChunkcryptError('BAD_ARCHIVE', message)
    }
    if (this.#state !== 'end') throw createMissingEndError('The container is intact, but')
    if (this.#hasTrailingData) throw createTrailingDataError('The container is intact, but')
  }

  /** @param {Buffer} block */
  #addHeader(block) {
    if (block[0] === 0 && block.equals(ZEROS)) return void (this.#state = 'end')
    const { flag, size } = readEntryLayout(block)
    if (!hasValidChecksum(block) || !Number.isSafeInteger(size) || size < 0) {
      this.#state = 'badHeader'
      this.position = Infinity
      return
    }
    this.#hasValidFirstHeader = true
    this.#size = size
    this.#isGlobalHeader = flag === 'g'
    if ('xXg'.includes(flag) && size > 0 && size <= MAX_EXTENSION_BYTES) return void (this.#state = 'records')
    if (!EXTENSION_FLAGS.includes(flag)) {
      this.#size = FLAGS_WITHOUT_CONTENTS.includes(flag) ? 0 : (this.#paxSize ?? size)
      this.#paxSize = undefined
      this.#unsupportedReason ??= this.#unsupported.takeReason(flag, block)
    }
    if (flag === 'S') this.#addSparseBlock(block, true)
    else this.#skipContents()
  }

  /** @param {Buffer} block */
  #addRecordBlock(block) {
    const isLast = (this.#recordBlocks.length + 1) * TAR_BLOCK_BYTES >= this.#size
    if (!isLast) return void this.#recordBlocks.push(Buffer.from(block))
    const bytes = this.#recordBlocks.length > 0 ? Buffer.concat([...this.#recordBlocks.splice(0), block]) : block
    const isNeeded = NEEDED_KEYWORD.test(bytes.toString('latin1', 0, this.#size))
    const records = isNeeded ? decodeRecords(bytes.subarray(0, this.#size)) : undefined
    if (records) this.#unsupported.addRecords(records)
    const sizeText = records?.findLast(([key]) => key === 'size')?.[1]
    if (!this.#isGlobalHeader) this.#paxSize = sizeText ? Number(sizeText) : undefined
    this.#state = 'header'
  }

  /**
   * @param {Buffer} block
   * @param {boolean} isHeader
   */
  #addSparseBlock(block, isHeader) {
    if (decodeSparseBlock(block, isHeader).continues) this.#state = 'sparseMap'
    else this.#skipContents()
  }

  #skipContents() {
    this.#state = 'header'
    this.position += this.#size >= 0 ? roundUpToBlock(this.#size) : Infinity
  }
}
