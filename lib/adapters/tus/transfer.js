// Appends a request body to an upload's log, and passes the content to assembly once all of it is staged.

import { PassThrough } from 'node:stream'
import { createOffsetConflictError } from './errors.js'

/** @import { InputReader } from '../../container/input-reader.js' */
/** @import { StagedUpload } from './staged-upload.js' */

/**
 * @typedef {object} Transfer
 * @property {number} segmentSize
 * @property {(content: AsyncIterable<Uint8Array>) => Promise<void>} finish Assembles and publishes the file.
 */

/** A segment ends after this duration, whatever its size, so that a slow client loses little if the server is killed. */
const MAX_SEGMENT_MS = 10_000

/**
 * Appends `body` to an upload's log, in segments. Each is received while the previous one is being stored.
 * Settles only when no write is in flight.
 * @param {StagedUpload} staged
 * @param {AsyncIterable<Uint8Array>} body
 * @param {number} segmentSize
 */
async function appendSegments(staged, body, segmentSize) {
  const input = body[Symbol.asyncIterator]()
  /** @type {Uint8Array | undefined} The bytes that have been read, and are in no segment yet. */
  let buffered
  /** @type {{ error: unknown } | undefined} */
  let readFailure

  /**
   * Reads until `buffered` has bytes. A read error is treated as the end of the body, so that the last segment is still
   * stored and the client can resume after it. The error is thrown afterwards.
   */
  async function fillBuffer() {
    while (!buffered?.length && !readFailure) {
      const next = await input.next().catch((error) => void (readFailure = { error }))
      if (!next || next.done) return false
      buffered = next.value
    }
    return !readFailure
  }

  /**
   * @param {Promise<void>} previous Resolves when the previous segment is stored. This one must not end sooner.
   * @param {() => void} onReceived
   */
  async function* readSegment(previous, onReceived) {
    const deadline = performance.now() + MAX_SEGMENT_MS
    for (
      let remainingBytes = segmentSize;
      remainingBytes > 0 && performance.now() < deadline && (await fillBuffer());
    ) {
      const buffer = /** @type {Uint8Array} */ (buffered).subarray(0, remainingBytes)
      buffered = buffered?.subarray(remainingBytes)
      remainingBytes -= buffer.length
      yield buffer
    }
    await previous
    onReceived()
  }

  let stored = Promise.resolve()
  try {
    while (await fillBuffer()) {
      const previous = stored
      await new Promise((onReceived, onFailed) => {
        stored = staged.append(readSegment(previous, () => onReceived(undefined)))
        stored.catch((error) => previous.finally(() => onFailed(error)).catch(() => {}))
      })
    }
    await stored
  } finally {
    input.return?.().catch(() => {})
  }
  if (readFailure) throw readFailure.error
}

/**
 * Most clients send a whole file in one request. So a body that starts at offset 0 is written to the file and the log
 * concurrently, and the log need not be read back. If the body ends early, that file is never published.
 * @param {StagedUpload} staged
 * @param {AsyncIterable<Uint8Array>} body
 * @param {Transfer} transfer
 */
async function appendAndAssemble(staged, body, { segmentSize, finish }) {
  const copy = new PassThrough({ objectMode: true, highWaterMark: 4 })
  let resume = () => {}
  copy.on('drain', () => resume()).on('close', () => resume())
  const finished = finish(copy)
  // Staging continues if writing the file fails, so that the client need not resend everything.
  const settled = finished.catch(() => copy.destroy())
  async function* teeBody() {
    for await (const buffer of body) {
      if (!copy.destroyed && !copy.write(buffer)) await new Promise((resolve) => (resume = () => resolve(undefined)))
      yield buffer
    }
  }
  try {
    await appendSegments(staged, teeBody(), segmentSize)
    if (staged.offset !== staged.progress.size) return
    copy.end()
    await finished
  } finally {
    copy.destroy()
    await settled
  }
}

/**
 * Stages a request body, and finishes the upload if the offset reaches its size.
 * @param {StagedUpload} staged
 * @param {InputReader} body
 * @param {number} offset
 * @param {Transfer} transfer
 * @returns {Promise<number>} The offset after the body.
 */
export async function receiveBody(staged, body, offset, transfer) {
  const { size } = staged.progress
  if (offset === 0 && staged.offset === 0 && size) {
    await appendAndAssemble(staged, body, transfer)
    return staged.offset
  }
  if (offset === staged.offset) {
    await appendSegments(staged, body, transfer.segmentSize)
    offset = staged.offset
  } else if (staged.offset === size && offset === size - 1) {
    // Everything is staged, and the client resends the last byte to trigger assembly. It must match the staged byte.
    for await (const buffer of body) {
      if (buffer.length > 0 && buffer[0] !== (await staged.readLastByte())) throw createOffsetConflictError()
      offset += buffer.length
    }
  } else throw createOffsetConflictError()
  if (offset === size) await transfer.finish(staged.readContent())
  return offset
}
