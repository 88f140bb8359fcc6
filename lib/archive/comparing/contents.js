// Compares the contents of an entry with those of an open file.

import fs from 'node:fs'
import { loadNativeFiles } from '../../native/files.js'

/** @import { Entry, TarReader } from '../tar/reader.js' */

const BUFFER_BYTES = 2 ** 20
const buffer = Buffer.allocUnsafeSlow(BUFFER_BYTES)
const ZEROS = Buffer.alloc(BUFFER_BYTES)

/**
 * @param {number} fd
 * @param {number} position
 * @param {Buffer} expected
 * @returns {boolean} Whether the file has the bytes `expected` at `position`.
 */
function hasBytesAt(fd, position, expected) {
  for (let offset = 0, bytesRead; offset < expected.length; offset += bytesRead) {
    bytesRead = fs.readSync(fd, buffer, 0, Math.min(BUFFER_BYTES, expected.length - offset), position + offset)
    if (bytesRead === 0 || buffer.compare(expected, offset, offset + bytesRead, 0, bytesRead) !== 0) return false
  }
  return true
}

/**
 * Yields zeros for each range that is a hole of the entry, but not of the file.
 * @param {number[]} runs The entry's data.
 * @param {number[]} extents The file's data.
 * @returns {Generator<{ position: number, bytes: Buffer }>}
 */
function* generateFilledHoles(runs, extents) {
  let runIndex = 0
  for (let index = 0; index < extents.length; index += 2) {
    for (let position = extents[index], end = position + extents[index + 1]; position < end;) {
      const runStart = runs[runIndex] ?? Infinity
      if (runStart <= position) {
        const runEnd = runStart + runs[runIndex + 1]
        if (runEnd <= end) runIndex += 2
        position = Math.max(position, runEnd)
      } else {
        const bytes = ZEROS.subarray(0, Math.min(runStart, end) - position)
        yield { position, bytes }
        position += bytes.length
      }
    }
  }
}

/**
 * @param {Entry} entry The entry that its reader returned last.
 * @param {number} fd A regular file of the same size.
 * @param {() => Promise<void> | void} onSegment Awaited after each segment that matches.
 * @returns {Promise<boolean>}
 */
export async function hasEqualContents(entry, fd, onSegment) {
  const { runs, size } = entry
  const reader = /** @type {TarReader} */ (entry.reader)
  const bufferedBytes = !runs && reader.input.peek(size)
  if (bufferedBytes) return hasBytesAt(fd, 0, bufferedBytes)
  const holes = runs ? generateFilledHoles(runs, loadNativeFiles()?.findDataExtents(fd, size) ?? [0, size]) : []
  for (const segments of [reader.streamContents(entry), holes]) {
    for await (const { position, bytes } of segments) {
      if (!hasBytesAt(fd, position, bytes)) return false
      await onSegment()
    }
  }
  return true
}
