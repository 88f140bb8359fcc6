import { checkOptions, copyOptions, toInputBytes } from '../arguments.js'
import { iterateInput, createInputSource } from '../container/inputs.js'
import { hasEmptyUpstream, withUpstream } from '../container/upstream.js'
import { readSourceBuffers } from '../container/source.js'
import { createSourceConsumedError, startOnDemand } from '../container/stream-readers.js'
import { releaseBuffer } from '../buffers.js'
import { ChunkcryptError } from '../errors.js'
import { SegmentBuffer } from './compression/segment-buffer.js'
import { COMPRESS_OPTIONS, MemberQueue } from './compression/queue.js'
import { hasGlobalHeaderName, TAR_BLOCK_BYTES } from './tar/blocks.js'

/** @import { Input } from '../container/inputs.js' */
/** @import { CompressOptions } from './compression/queue.js' */

/**
 * The source may be a tar from `packFolders`. `verify` finds its index pages, and the incomplete files that they record,
 * only at the start of a member.
 * @param {Buffer} segment Starts at a multiple of `TAR_BLOCK_BYTES`.
 * @returns {Generator<Uint8Array>} Each part has its own ArrayBuffer.
 */
function* splitAtIndexPages(segment) {
  let start = 0
  for (let offset = TAR_BLOCK_BYTES; offset < segment.length; offset += TAR_BLOCK_BYTES) {
    if (!hasGlobalHeaderName(segment, offset)) continue
    yield new Uint8Array(segment.subarray(start, offset))
    start = offset
  }
  yield segment.subarray(start)
}

/**
 * Compresses `source` to standard gzip or zstd on all cores, as input for `encryptFile` or `vault.put`. Fails if a source file
 * changes while it is read. The result can be iterated once. A second iteration fails with `BODY_CONSUMED`.
 * @param {Input} source
 * @param {CompressOptions & { failIfEmpty?: boolean }} [options] With `failIfEmpty`, an empty source is `EMPTY_INPUT`.
 * @returns {AsyncIterable<Uint8Array> & { bytesRead: number }}
 */
export function compress(source, options = {}) {
  options = copyOptions(options)
  const members = new MemberQueue(checkOptions(options, [...COMPRESS_OPTIONS, 'failIfEmpty']))
  const { memberBytes, createEmptyMember } = members.codec
  const segments = new SegmentBuffer(memberBytes)

  /** @param {boolean} isEnd */
  async function* drain(isEnd) {
    for (const segment of segments.completedSegments.splice(0)) {
      for (const part of splitAtIndexPages(segment)) {
        members.add(part)
        for await (const { bytes } of members.take()) yield bytes
      }
    }
    if (isEnd) for await (const { bytes } of members.take(true)) yield bytes
  }

  /** @param {Input} input */
  async function* compressInput(input) {
    const opened = await createInputSource(input, {})
    try {
      const { buffers } = await readSourceBuffers(opened)
      for await (const buffer of buffers) {
        const bytes = toInputBytes('source', buffer)
        // A large buffer is copied `memberBytes` at a time, to bound memory use.
        for (let offset = 0; offset < bytes.length; offset += memberBytes) {
          segments.append(bytes.subarray(offset, offset + memberBytes))
          output.bytesRead = segments.position
          if (segments.completedSegments.length > 0) yield* drain(false)
        }
        releaseBuffer(buffers, bytes)
      }
      if (options.failIfEmpty && (segments.position === 0 || hasEmptyUpstream(input))) {
        const message = 'The input is empty, so nothing was written. Check what should have filled it.'
        throw new ChunkcryptError('EMPTY_INPUT', message)
      }
      if (segments.position === 0) yield createEmptyMember('')
      members.setPlainSize(segments.position)
      segments.endSegment()
      yield* drain(true)
    } finally {
      await members.close()
      await opened.close?.()
    }
  }

  const generator = iterateInput(source, {}, compressInput)
  let isConsumed = false
  const output = {
    bytesRead: 0,
    [Symbol.asyncIterator]() {
      if (isConsumed) return { next: () => Promise.reject(createSourceConsumedError()) }
      isConsumed = true
      return generator
    },
  }
  return withUpstream(startOnDemand(output), { inputs: [source], isEmpty: () => segments.position === 0 })
}
