import { open, unlink } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { freeBuffer } from '../../crypto/node/memory.js'
import { ChunkcryptError } from '../../errors.js'
import { releaseWhenCollected } from '../../fs/handles.js'
import { ignoreError } from '../errors.js'
import { runUpload } from '../shared/upload.js'

/** @import { MemoryBudget } from '../shared/budget.js' */

/** An upload may hold this many bytes outside the budget, so a small one never waits behind large ones or needs a file. */
export const SMALL_BYTES = 128 * 1024

/** @typedef {{ budget: MemoryBudget, reservedBytes: number, file?: import('node:fs/promises').FileHandle }} PartResources */

/** @param {PartResources} resources */
async function releaseResources(resources) {
  const { budget, reservedBytes, file } = resources
  Object.assign(resources, { reservedBytes: 0, file: undefined })
  budget.buffering.release(reservedBytes)
  await file?.close().catch(ignoreError)
}

/**
 * Collects one part of an upload.
 *
 * S3 accepts no part under 5 MiB, so an upload must buffer that much however slow its source is. If it waited for memory,
 * a few stalled uploads would block all the others. So bytes that exceed the budget spill to an unlinked temporary file,
 * which contains only ciphertext. If that file cannot be written, the bytes stay in memory.
 */
export class Part {
  length = 0
  /** @type {PartResources} */
  #resources
  #cancelRelease
  #fileLength = 0
  #canUseFile = true
  /** @type {Uint8Array[]} The bytes after those in the file. */
  #buffers = []
  /** @type {Buffer | undefined} A buffer for the whole part, used instead of `#buffers` and the file. It saves one copy. */
  #preallocated

  /**
   * @param {MemoryBudget} budget
   * @param {number} [fullSize] Set if the part is likely to be filled, so that its memory can be preallocated.
   */
  constructor(budget, fullSize) {
    this.#resources = { budget, reservedBytes: 0 }
    // An upload whose source never ends is garbage collected without a call to `free`.
    this.#cancelRelease = releaseWhenCollected(this, releaseResources, this.#resources)
    if (!fullSize || !budget.buffering.tryReserve(fullSize)) return
    this.#resources.reservedBytes = fullSize
    this.#preallocated = Buffer.allocUnsafeSlow(fullSize)
  }

  /** @param {Uint8Array} bytes The part copies them, so the caller may reuse them once this resolves. */
  async append(bytes) {
    this.#preallocated?.set(bytes, this.length)
    this.length += bytes.length
    if (this.#preallocated) return
    if (this.#resources.budget.buffering.tryReserve(bytes.length)) this.#resources.reservedBytes += bytes.length
    else if (this.length - this.#fileLength > SMALL_BYTES && (await this.#spillToFile(bytes))) return
    this.#buffers.push(Buffer.from(bytes))
  }

  /**
   * Returns all the bytes, and frees the part.
   * @returns {Promise<Buffer>}
   */
  async take() {
    try {
      if (this.#preallocated) return this.#preallocated.subarray(0, this.length)
      const combined = Buffer.allocUnsafeSlow(this.length)
      let position = 0
      while (this.#resources.file && position < this.#fileLength) {
        const { bytesRead } = await this.#resources.file.read(combined, position, this.#fileLength - position, position)
        if (bytesRead === 0) throw new Error('The temporary file is shorter than what was written to it')
        position += bytesRead
      }
      for (const buffer of this.#buffers) {
        combined.set(buffer, position)
        position += buffer.length
      }
      return combined
    } catch (cause) {
      const message = `A part of an upload could not be read back from ${tmpdir()}. Check that disk, or set TMPDIR.`
      throw new ChunkcryptError('STORE_FAILED', message, { cause })
    } finally {
      await this.free()
    }
  }

  async free() {
    this.#cancelRelease()
    this.#preallocated = undefined
    this.#freeMemory()
    await releaseResources(this.#resources)
  }

  #freeMemory() {
    this.#buffers.splice(0).forEach(freeBuffer)
    this.#resources.budget.buffering.release(this.#resources.reservedBytes)
    this.#resources.reservedBytes = 0
  }

  /**
   * Appends `#buffers`, and then `bytes`, to the temporary file.
   * @param {Uint8Array} bytes
   * @returns {Promise<boolean>} False if the file could not be written. The buffers then stay in memory.
   */
  async #spillToFile(bytes) {
    if (!this.#canUseFile) return false
    try {
      if (!this.#resources.file) {
        const path = join(tmpdir(), `chunkcrypt-part-${crypto.randomUUID()}`)
        this.#resources.file = await open(path, 'wx+', 0o600)
        await unlink(path)
      }
      const { bytesWritten } = await this.#resources.file.writev([...this.#buffers, bytes], this.#fileLength)
      this.#canUseFile = this.#fileLength + bytesWritten === this.length
    } catch {
      this.#canUseFile = false
    }
    if (!this.#canUseFile) return false
    this.#fileLength = this.length
    this.#freeMemory()
    return true
  }
}

/**
 * Splits `source` into parts, and sends the full ones concurrently.
 * @param {AsyncIterable<Uint8Array>} source
 * @param {object} plan
 * @param {(index: number) => number} plan.getSize
 * @param {(body: Buffer, index: number, failureSignal: AbortSignal) => Promise<unknown>} plan.send
 * @param {(bytes: number) => void} plan.onCollected Called for each buffer of `source`.
 * @param {MemoryBudget} plan.budget
 * @param {number} plan.concurrency
 * @param {AbortSignal} [plan.signal]
 * @returns {Promise<{ lastPart: Part, index: number }>} The last part, which is not full and may be empty, and its
 *   index. The caller must take or free it.
 */
export async function sendFullParts(source, { getSize, send, onCollected, ...limits }) {
  let [part, index] = [new Part(limits.budget), 0]
  try {
    await runUpload(source, limits, async (upload) => {
      for (let remaining; (remaining = await upload.next());) {
        onCollected(remaining.length)
        while (remaining.length > 0) {
          const freeBytes = getSize(index) - part.length
          await part.append(remaining.subarray(0, freeBytes))
          if (remaining.length < freeBytes) break
          remaining = remaining.subarray(freeBytes)
          const [fullPart, partIndex] = [part, index++]
          await upload.send(fullPart.length, async (failureSignal) =>
            send(await fullPart.take(), partIndex, failureSignal),
          )
          part = new Part(limits.budget, getSize(index))
        }
      }
    })
    return { lastPart: part, index }
  } catch (error) {
    await part.free()
    throw error
  }
}
