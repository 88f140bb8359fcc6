// A tar stores only the parts of a sparse file that hold data, with a map that says where they belong. GNU tar has had
// four forms of that map. This file reads them all.

import { TAR_BLOCK_BYTES, decodeSparseBlock, MAX_SPARSE_RUNS } from './blocks.js'
import { parseDecimal } from './pax-records.js'

/**
 * @typedef {object} SparseMap
 * @property {number[]} runs The position and the length of each part that holds data. Reading stops soon after
 *   `MAX_SPARSE_NUMBERS`, so the caller must refuse a longer list.
 * @property {number} size The file's length, holes included.
 */

export const MAX_SPARSE_NUMBERS = 2 * MAX_SPARSE_RUNS

/**
 * In the old GNU format, the map starts in the entry's header and continues in blocks that the entry's size excludes.
 * @param {Buffer} header
 * @param {() => Promise<Buffer>} readNextBlock
 * @returns {Promise<SparseMap>}
 */
export async function readOldSparseMap(header, readNextBlock) {
  const { map: runs, continues, size = NaN } = decodeSparseBlock(header, true)
  for (let hasMore = continues; hasMore && runs.length <= MAX_SPARSE_NUMBERS;) {
    const part = decodeSparseBlock(await readNextBlock(), false)
    runs.push(...part.map)
    hasMore = part.continues
  }
  return { runs, size }
}

/**
 * In the pax form 1.0, the contents start with one number on each line: the count of the runs, and then the runs.
 * @param {number} storedSize
 * @param {() => Promise<Buffer>} readNextBlock
 * @returns {Promise<number[]>} It holds NaN if the lines are malformed.
 */
async function readRunsFromContents(storedSize, readNextBlock) {
  /** @type {number[]} */
  const numbers = []
  const isComplete = () => numbers.length > 2 * numbers[0]
  let partialLine = ''
  for (let bytesRead = 0; !isComplete() && numbers.length <= MAX_SPARSE_NUMBERS + 1; bytesRead += TAR_BLOCK_BYTES) {
    if (bytesRead >= storedSize || partialLine.length > TAR_BLOCK_BYTES) return [NaN]
    const lines = (partialLine + (await readNextBlock()).toString('latin1')).split('\n')
    partialLine = /** @type {string} */ (lines.pop())
    for (const line of lines) if (!isComplete()) numbers.push(parseDecimal(line))
  }
  return numbers.slice(1)
}

/**
 * In the pax forms 0.0 and 0.1, the runs are in the records themselves.
 * @param {Record<string, string | undefined>} records
 * @param {number} storedSize
 * @param {() => Promise<Buffer>} readNextBlock
 * @returns {Promise<SparseMap>}
 */
export async function readPaxSparseMap(records, storedSize, readNextBlock) {
  const size = parseDecimal(records['GNU.sparse.realsize'] ?? records['GNU.sparse.size'])
  if (parseDecimal(records['GNU.sparse.major']) > 0)
    return { runs: await readRunsFromContents(storedSize, readNextBlock), size }
  const text = records['GNU.sparse.map']
  return { runs: text ? text.split(',').map(parseDecimal) : [], size }
}

/**
 * @param {SparseMap} map
 * @param {number} dataBytes How many bytes the tar holds after the map.
 * @returns {boolean} Whether the runs are in order, lie inside the file, and account for every one of those bytes.
 */
export function isValidSparseMap({ runs, size }, dataBytes) {
  if (!Number.isSafeInteger(size) || !runs.every(Number.isSafeInteger) || runs.length % 2 !== 0) return false
  let previousEnd = 0
  let storedBytes = 0
  for (let index = 0; index < runs.length; index += 2) {
    if (runs[index] < previousEnd || runs[index + 1] < 0) return false
    previousEnd = runs[index] + runs[index + 1]
    storedBytes += runs[index + 1]
  }
  return previousEnd <= size && storedBytes === dataBytes
}
