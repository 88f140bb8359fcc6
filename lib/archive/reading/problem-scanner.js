// Finds the problems that an archive records, in one pass over its plaintext, for `verify`.
//
// It decodes no tar entries and decompresses only the index pages and the last member, so it adds little to the cost of
// decryption. That is sound because a page is valid only at the tar offset that it states, and starts a compressed member.

import { decompressAvailable, findMember, getMemberHeaderLength } from '../compression/members.js'
import {
  decodeBlock,
  getPaddingLength,
  hasGlobalHeaderName,
  hasOwnPaxHeaderName,
  MAX_EXTENSION_BYTES,
  roundUpToBlock,
  TAR_BLOCK_BYTES,
} from '../tar/blocks.js'
import { decodePage } from '../tar/index-format.js'
import { decodeRecords } from '../tar/pax-records.js'
import { createMissingEndError, isTrailingData, TarEndDetector } from './trailing-data.js'

/** @import { Codec } from '../compression/members.js' */
/** @import { Problem } from '../problems.js' */

/** Decodes the pages in the tar ranges that it receives. */
class PageCollector {
  #onProblem
  /** @type {{ start: number, end: number, blocks: Buffer[] } | undefined} The page being read, without its header. */
  #page
  /** The incomplete block at the end of the last range. */
  #carry = { bytes: Buffer.alloc(0), end: 0 }

  /** @param {(problem: Problem) => void} onProblem */
  constructor(onProblem) {
    this.#onProblem = onProblem
  }

  /** Whether a page has started, so that the next range is needed. */
  get isInPage() {
    return this.#page !== undefined || hasGlobalHeaderName(this.#carry.bytes, 0)
  }

  /**
   * @param {Buffer} bytes Borrowed until the call returns.
   * @param {number} position The tar offset of `bytes`.
   * @param {TarEndDetector} [detector] Receives the blocks that it needs, if the ranges have no gaps.
   */
  write(bytes, position, detector) {
    const end = position + bytes.length
    if (this.#carry.end === position && this.#carry.bytes.length > 0) bytes = Buffer.concat([this.#carry.bytes, bytes])
    const start = end - bytes.length
    let offset = getPaddingLength(start)
    for (; offset + TAR_BLOCK_BYTES <= bytes.length; offset += TAR_BLOCK_BYTES) {
      if (detector?.position === start + offset) detector.addBlock(bytes.subarray(offset, offset + TAR_BLOCK_BYTES))
      // No page contains this name, so it also ends a false page inside an archived file.
      if (hasGlobalHeaderName(bytes, offset))
        this.#startPage(bytes.subarray(offset, offset + TAR_BLOCK_BYTES), start + offset)
      else if (this.#page) this.#addBlock(this.#page, bytes.subarray(offset, offset + TAR_BLOCK_BYTES), start + offset)
    }
    this.#carry = { bytes: Buffer.from(bytes.subarray(offset)), end }
  }

  /**
   * @param {Buffer} header
   * @param {number} start
   */
  #startPage(header, start) {
    const { flag, size = 0 } = decodeBlock(header) ?? {}
    const isValid = flag === 'g' && size > 0 && size <= MAX_EXTENSION_BYTES
    this.#page = isValid ? { start, end: start + TAR_BLOCK_BYTES + roundUpToBlock(size), blocks: [] } : undefined
  }

  /**
   * @param {{ start: number, end: number, blocks: Buffer[] }} page
   * @param {Buffer} block
   * @param {number} position
   */
  #addBlock(page, block, position) {
    page.blocks.push(Buffer.from(block))
    if (position + TAR_BLOCK_BYTES < page.end) return
    this.#page = undefined
    const comment = decodeRecords(Buffer.concat(page.blocks))?.[0]?.[1] ?? ''
    for (const problem of decodePage(comment, page)?.problems ?? []) this.#onProblem(problem)
  }
}

/**
 * @param {Buffer} start The first bytes of the plaintext.
 * @returns {boolean} Whether chunkcrypt both wrote and compressed the tar. False if `start` lacks the whole first member.
 */
export function isOwnCompressedTar(start) {
  const codec = findMember(start.subarray(0, TAR_BLOCK_BYTES), Math.min(start.length, TAR_BLOCK_BYTES))?.codec
  const second = codec && findMember(start.subarray(1), start.length, codec)
  if (!codec || !second) return false
  const body = start.subarray(getMemberHeaderLength(codec), start.length - second.remainder.length)
  return hasOwnPaxHeaderName(decompressAvailable(codec, body))
}

export class ProblemScanner {
  /** @type {Problem[]} */
  #problems = []
  #pages = new PageCollector((problem) => this.#problems.push(problem))
  #endDetector = new TarEndDetector()
  /** @type {Codec | undefined} Undefined for a plain tar. */
  #codec
  #position = 0
  /** @type {Buffer} The bytes that the next call must examine again, because a member's header may start in them. */
  #carry = Buffer.alloc(0)
  /** @type {{ codec: Codec, plainOffset: number, parts: Buffer[], byteCount: number, isNeeded?: boolean } | undefined} */
  #member

  /** @param {Buffer} bytes The next bytes of the plaintext. Borrowed until the call returns. */
  write(bytes) {
    if (this.#position === 0) {
      const start = bytes.subarray(0, TAR_BLOCK_BYTES)
      this.#codec = findMember(start, start.length)?.codec
    }
    if (this.#codec) this.#splitMembers(bytes, this.#codec)
    else this.#pages.write(bytes, this.#position, this.#endDetector)
    this.#position += bytes.length
  }

  /** @returns {Problem[]} The recorded problems. Throws if the tar is truncated, or is plain and has data after its end. */
  end() {
    this.#endDetector.checkEnd()
    this.#appendToMember(this.#carry)
    this.#checkLastMember()
    this.#endMember()
    return this.#problems
  }

  /**
   * @param {Buffer} bytes
   * @param {Codec} codec
   */
  #splitMembers(bytes, codec) {
    /** @type {Buffer} */
    let remaining = Buffer.concat([this.#carry, bytes])
    for (let next; (next = findMember(remaining, this.#position + bytes.length, codec));) {
      this.#appendToMember(remaining.subarray(0, remaining.length - next.remainder.length))
      this.#endMember()
      const isNeeded = this.#pages.isInPage || undefined
      this.#member = { codec, plainOffset: next.plainOffset, parts: [], byteCount: 0, isNeeded }
      remaining = next.remainder.subarray(getMemberHeaderLength(codec))
    }
    const carryStart = Math.max(0, remaining.length - getMemberHeaderLength(codec) + 1)
    this.#appendToMember(remaining.subarray(0, carryStart))
    this.#carry = remaining.subarray(carryStart)
  }

  /** @param {Buffer} bytes */
  #appendToMember(bytes) {
    const member = this.#member
    if (!member) return
    const { codec } = member
    member.parts.push(bytes)
    member.byteCount += bytes.length
    if (member.isNeeded === undefined && member.byteCount >= codec.prefixBytes) {
      member.isNeeded = hasGlobalHeaderName(
        decompressAvailable(codec, Buffer.concat(member.parts, codec.prefixBytes)),
        0,
      )
    }
    if (member.byteCount > codec.maxStoredBytes) this.#member = undefined
  }

  /** Throws unless the last member ends with a block of zeros, or with the locator of a tar that was compressed later. */
  #checkLastMember() {
    const member = this.#member
    if (!member) return
    const lastBlock = decompressAvailable(member.codec, Buffer.concat(member.parts)).subarray(-TAR_BLOCK_BYTES)
    if (lastBlock.length === 0 || isTrailingData(lastBlock)) throw createMissingEndError('The container is intact, but')
  }

  #endMember() {
    const member = this.#member
    this.#member = undefined
    if (member && member.isNeeded !== false)
      this.#pages.write(decompressAvailable(member.codec, Buffer.concat(member.parts)), member.plainOffset)
  }
}
