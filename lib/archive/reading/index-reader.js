// Reads the index of an archive in a seekable container, and computes the byte ranges of the selected entries.
// tar/index-format.js describes the index.

import { hasCode } from '../../errors.js'
import { decompressAvailable, findMember, getMemberHeaderLength } from '../compression/members.js'
import { TAR_BLOCK_BYTES, MAX_EXTENSION_BYTES } from '../tar/blocks.js'
import { toBufferView, SEEK_THRESHOLD_BYTES } from '../tar/input.js'
import { decodeLocator, decodePage } from '../tar/index-format.js'
import { decodeRecords } from '../tar/pax-records.js'

/** @import { EncryptedFile } from '../../container/encrypted-file.js' */
/** @import { Codec } from '../compression/members.js' */
/** @import { SeekPoint, Page, Row, Span } from '../tar/index-format.js' */

const MAX_STORED_PAGE_BYTES = 2 * MAX_EXTENSION_BYTES
/** A page of the maximum size fills three gzip members, and the first member of a stream is split. */
const MAX_PAGE_MEMBERS = 4

/** The index is unreadable or does not match this tar. Callers fall back to the tar headers. */
export class InvalidIndexError extends Error {}

/**
 * @param {Buffer} stored The members of one page.
 * @param {number} endOffset The end offset of `stored` in the plaintext.
 * @param {Codec} codec
 * @returns {{ bytes: Buffer, tarOffset: number }}
 */
function decompressPage(stored, endOffset, codec) {
  let member = findMember(stored, endOffset, codec)
  if (member?.remainder.length !== stored.length) throw new InvalidIndexError()
  const tarOffset = member.plainOffset
  let bytes = Buffer.alloc(0)
  for (let memberCount = 1; member; memberCount++) {
    const remainder = member.remainder.subarray(getMemberHeaderLength(codec))
    member = findMember(remainder, endOffset, codec)
    const body = remainder.subarray(0, remainder.length - (member?.remainder.length ?? 0))
    bytes = Buffer.concat([bytes, decompressAvailable(codec, body)])
    if (memberCount > MAX_PAGE_MEMBERS || bytes.length > MAX_STORED_PAGE_BYTES) throw new InvalidIndexError()
  }
  return { bytes, tarOffset }
}

/**
 * @param {EncryptedFile} file
 * @param {Span} span
 * @param {Codec} [codec]
 * @returns {Promise<Page & { codec?: Codec }>} If compressed, its `cuts` extend to the end of the plaintext. Otherwise they are empty.
 */
async function readPage(file, [start, end], codec) {
  if (end <= start || end > file.size || end - start > MAX_STORED_PAGE_BYTES) throw new InvalidIndexError()
  const stored = toBufferView(await file.read({ start, end: end - 1 }))
  const { bytes, tarOffset } = codec ? decompressPage(stored, end, codec) : { bytes: stored, tarOffset: start }
  const range = { start: tarOffset, end: tarOffset + bytes.length }
  const comment = decodeRecords(bytes.subarray(TAR_BLOCK_BYTES))?.[0]?.[1] ?? ''
  const page = decodePage(comment, range)
  if (!page) throw new InvalidIndexError()
  if (codec) page.cuts.push([range.start, start], [range.end, end], [Infinity, file.size])
  else page.cuts = []
  return { ...page, codec }
}

/**
 * Only the last page and one other are in memory at a time.
 * @param {EncryptedFile | undefined} file
 * @returns {AsyncGenerator<Page & { codec?: Codec }, void>} The pages in order. There are none if the archive has no index, or cannot seek.
 */
export async function* readIndexPages(file) {
  if (!file) return
  try {
    const tail = toBufferView(await file.read({ start: Math.max(0, file.size - TAR_BLOCK_BYTES) }))
    const locator = decodeLocator(tail, file.size)
    if (!locator) return
    const last = await readPage(file, locator.lastPage, locator.codec)
    if (!last.earlier) throw new InvalidIndexError()
    let expectedOffset = 0
    for (const span of [...last.earlier, undefined]) {
      const page = span ? await readPage(file, span, locator.codec) : last
      if (page.from !== expectedOffset) throw new InvalidIndexError()
      expectedOffset = page.next
      yield page
    }
  } catch (error) {
    throw hasCode(error, 'CHUNK_DAMAGED', 'END_DAMAGED') ? new InvalidIndexError() : error
  }
}

/**
 * @param {SeekPoint[]} seekPoints
 * @param {number} position
 * @returns {number} The index of the last seek point at or before `position`.
 */
function findSeekPointIndex(seekPoints, position) {
  let [low, high] = [0, seekPoints.length - 1]
  while (low < high) {
    const middle = (low + high + 1) >> 1
    if (seekPoints[middle][0] <= position) low = middle
    else high = middle - 1
  }
  return low
}

/**
 * Coalesces nearby rows, so that each group needs one plaintext read.
 * @param {Row[]} rows
 * @param {SeekPoint[]} seekPoints
 * @param {number} plaintextSize
 * @returns {{ tarOffset: number, span: Span, rows: Row[] }[]} `tarOffset` is where in the tar the span starts.
 */
export function planReads(rows, seekPoints, plaintextSize) {
  /** @type {ReturnType<typeof planReads>} */
  const reads = []
  for (const row of rows) {
    const [tarOffset, start] =
      seekPoints.length > 0 ? seekPoints[findSeekPointIndex(seekPoints, row.start)] : [row.start, row.start]
    const end = seekPoints.length > 0 ? seekPoints[findSeekPointIndex(seekPoints, row.end - 1) + 1][1] : row.end
    if (tarOffset > row.start || end <= start || end > plaintextSize) throw new InvalidIndexError()
    const last = reads.at(-1)
    if (last && start - last.span[1] <= SEEK_THRESHOLD_BYTES) {
      last.span[1] = end
      last.rows.push(row)
    } else reads.push({ tarOffset, span: [start, end], rows: [row] })
  }
  return reads
}
