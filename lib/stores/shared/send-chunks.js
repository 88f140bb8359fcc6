// Sends a source to a database store as rows or documents of one size. See chunks.js for what a chunk is here.

import { freeBuffer } from '../../crypto/node/memory.js'
import { runUpload } from './upload.js'

/** @import { MemoryBudget } from './budget.js' */

/** How long a source may be idle before the complete chunks buffered so far are flushed. */
const IDLE_MS = 100
const NO_BLOCK = Buffer.alloc(0)

/**
 * Splits `source` into chunks of `chunkSize`, of which only the last may be shorter, and sends several per request. If
 * the source is idle or the budget is exhausted, requests get smaller, so a stalled upload buffers less than a chunk.
 * @param {AsyncIterable<Uint8Array>} source
 * @param {object} plan
 * @param {number} plan.chunkSize
 * @param {number} plan.chunksPerRequest The most chunks that one request may hold.
 * @param {number} plan.concurrency How many requests of this upload may run at once.
 * @param {MemoryBudget} plan.budget
 * @param {(firstIndex: number, block: Buffer) => Promise<unknown>} plan.send `block` holds concatenated chunks, and
 *   `firstIndex` is the index of the first. `block` is freed once this resolves.
 * @param {AbortSignal} [plan.signal]
 * @returns {Promise<number>} The size of the source, all of which has been sent.
 */
export const sendChunks = (source, { chunkSize, chunksPerRequest, send, ...limits }) =>
  runUpload(source, limits, async (upload) => {
    const { budget } = limits
    // Every upload may buffer one chunk outside the budget. Memory for a request's other chunks is reserved
    // all-or-nothing.
    const extraBytes = (chunksPerRequest - 1) * chunkSize
    let block = NO_BLOCK
    let [filledBytes, sentBytes, reservedBytes] = [0, 0, 0]

    function reserveMemory() {
      if (reservedBytes === 0 && budget.buffering.tryReserve(extraBytes)) reservedBytes = extraBytes
    }

    /** @param {Buffer} initialBytes What the new block begins with. */
    function startBlock(initialBytes) {
      block = Buffer.allocUnsafeSlow(chunkSize + reservedBytes)
      filledBytes = initialBytes.copy(block)
    }

    /** @param {number} length How much of the block to send. The rest starts the next one. */
    async function flush(length) {
      const [fullBlock, firstIndex, grantedBytes] = [block, sentBytes / chunkSize, reservedBytes]
      const remaining = fullBlock.subarray(length, filledBytes)
      ;[block, filledBytes, reservedBytes] = [NO_BLOCK, 0, 0]
      if (remaining.length > 0) startBlock(remaining)
      sentBytes += length
      try {
        if (length === 0) freeBuffer(fullBlock)
        else
          await upload.send(fullBlock.length, () =>
            send(firstIndex, fullBlock.subarray(0, length)).then(() => freeBuffer(fullBlock)),
          )
      } finally {
        budget.buffering.release(grantedBytes)
      }
    }

    async function onBlockFull() {
      reserveMemory()
      const fullBlock = block
      if (fullBlock.length < chunkSize + reservedBytes) {
        startBlock(fullBlock)
        return freeBuffer(fullBlock)
      }
      await flush(filledBytes)
      reserveMemory()
    }

    async function readNextBuffer() {
      const next = upload.next()
      if (reservedBytes > 0 && !(await settlesWithin(next, IDLE_MS)))
        await flush(filledBytes - (filledBytes % chunkSize))
      return next
    }

    try {
      for (let remaining; (remaining = await readNextBuffer());) {
        while (remaining.length > 0) {
          if (block === NO_BLOCK) startBlock(NO_BLOCK)
          const count = Math.min(remaining.length, block.length - filledBytes)
          block.set(remaining.subarray(0, count), filledBytes)
          remaining = remaining.subarray(count)
          filledBytes += count
          if (filledBytes === block.length) await onBlockFull()
        }
      }
      await flush(filledBytes)
      return sentBytes
    } finally {
      budget.buffering.release(reservedBytes)
    }
  })

/**
 * @param {Promise<unknown>} promise
 * @param {number} timeoutMs
 * @returns {Promise<boolean>}
 */
function settlesWithin(promise, timeoutMs) {
  const { promise: result, resolve } = Promise.withResolvers()
  const timer = setTimeout(resolve, timeoutMs, false)
  const onSettled = () => (clearTimeout(timer), resolve(true))
  promise.then(onSettled, onSettled)
  return result
}
