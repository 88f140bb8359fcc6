// Repairs a stream of members during a salvage. A decompressor stops at the first damaged byte, so one lost chunk
// would otherwise make all later members unreadable, although they are intact.
//
// Each member is buffered until the next one starts. Intact members pass through unchanged. A damaged member is replaced by
// its readable prefix, followed by zeros up to the next intact member, so every surviving byte keeps its decompressed
// offset. Undamaged plaintext, and plaintext in any other format, passes through unchanged.

import { decryptFileThrough } from '../../container/files.js'
import { decompressAvailable, findMember, getMemberHeaderLength, MAX_STORED_MEMBER_BYTES } from './members.js'

/** @import { Decrypted } from '../../container/files.js' */
/** @import { Damage } from '../../container/salvage.js' */
/** @import { ByteRange } from '../../errors.js' */
/** @import { Codec, CompressionFormat } from './members.js' */

/** The number of bytes buffered before each search for members. */
const BATCH_BYTES = 2 * MAX_STORED_MEMBER_BYTES
/** The buffering limit while the format is undetermined because the start is damaged. */
const MAX_DETECTION_BYTES = 16 * 2 ** 20

class MemberRecovery {
  /** @type {ByteRange[]} The zero-filled ranges of the decompressed output. */
  gaps = []
  /** @type {number | undefined} The decompressed offset at which data ends, if no member follows the last damage. */
  missingFrom
  /** @type {'unknown' | Codec | 'other'} The detected plaintext format. */
  #format = 'unknown'
  #write
  /** The number of plaintext bytes received. */
  #position = 0
  /** @type {ByteRange[]} Damaged ranges whose zero fill has not been received yet. */
  #damagedRanges = []
  /** @type {Uint8Array[]} Undamaged bytes that end at `#position`. They start with a member unless `#gapStart` is set. */
  #buffered = []
  #bufferedBytes = 0
  /** @type {number | undefined} The plaintext offset of the damage, until a member is found after it. */
  #gapStart
  /** The decompressed size of the members written so far. */
  #decompressedBytes = 0
  /** @type {(Uint8Array | number)[]} Input received while the format is undetermined. A number is a count of zeros. */
  #detectionBuffer = []
  #detectionBytes = 0

  /** @param {(bytes: Uint8Array) => Promise<void>} write Takes ownership of `bytes`. */
  constructor(write) {
    this.#write = write
  }

  get #codec() {
    return typeof this.#format === 'string' ? undefined : this.#format
  }

  /** Set if the output is a valid stream of this format, whose losses are described by `gaps` and `missingFrom`. */
  get repairedFormat() {
    return this.gaps.length > 0 || this.missingFrom !== undefined ? this.#codec?.format : undefined
  }

  /** @param {ByteRange} range Must be registered before its zero fill is written. */
  expectDamage(range) {
    if (this.#format !== 'other') this.#damagedRanges.push(range)
  }

  /** @param {Uint8Array} bytes The next plaintext bytes. */
  async write(bytes) {
    while (bytes.length > 0 && this.#format !== 'other') {
      const [range] = this.#damagedRanges
      const isLost = range !== undefined && range.start <= this.#position
      const boundary = isLost ? range.end + 1 : (range?.start ?? Infinity)
      const segment = bytes.subarray(0, Math.min(bytes.length, boundary - this.#position))
      if (isLost) {
        await this.#startGap()
        if (/** @type {string} */ (this.#format) === 'other') break
        if (this.#format === 'unknown') this.#detectionBuffer.push(segment.length)
      } else {
        this.#buffered.push(segment)
        this.#bufferedBytes += segment.length
      }
      this.#position += segment.length
      bytes = bytes.subarray(segment.length)
      if (isLost && this.#position > range.end) this.#damagedRanges.shift()
      if (this.#bufferedBytes >= BATCH_BYTES) await this.#writeCompleteMembers()
    }
    if (bytes.length > 0) await this.#write(bytes)
  }

  /** @param {{ damage?: Damage }} result */
  async end({ damage }) {
    if (damage?.missingFrom !== undefined) await this.#startGap()
    else await this.#writeCompleteMembers()
    if (this.#format === 'unknown') await this.#switchToPassthrough()
    else if (this.#gapStart === undefined) for (const buffer of this.#takeBuffered()) await this.#write(buffer)
    else this.missingFrom = this.#decompressedBytes
  }

  #takeBuffered() {
    this.#bufferedBytes = 0
    return this.#buffered.splice(0)
  }

  /** Disables recovery: buffered and subsequent bytes are written unchanged. */
  async #switchToPassthrough() {
    this.#format = 'other'
    for (const segment of [...this.#detectionBuffer.splice(0), ...this.#takeBuffered()]) {
      await this.#write(typeof segment === 'number' ? Buffer.alloc(segment) : segment)
    }
  }

  /** @param {{ codec: Codec, plainOffset: number }} member The next intact member. */
  async #fillGap({ codec, plainOffset: end }) {
    if (end > this.#decompressedBytes) this.gaps.push({ start: this.#decompressedBytes, end: end - 1 })
    for (; this.#decompressedBytes < end; this.#decompressedBytes += codec.memberBytes) {
      await this.#write(codec.compressSync(Buffer.alloc(Math.min(codec.memberBytes, end - this.#decompressedBytes))))
    }
    this.#gapStart = undefined
  }

  /**
   * @param {NonNullable<ReturnType<typeof findMember>>} member The first member in the buffered bytes.
   * @returns {boolean} Whether its offset is consistent with the output written so far.
   */
  #isPlausibleMember({ codec, remainder, plainOffset }) {
    if (this.#gapStart === undefined) return remainder.length === this.#bufferedBytes
    const maxLostBytes = codec.memberBytes + (this.#position - this.#gapStart) * codec.maxRatio
    return plainOffset >= this.#decompressedBytes && plainOffset - this.#decompressedBytes <= maxLostBytes
  }

  /** Writes every buffered member except the last, which stays buffered. */
  async #writeCompleteMembers() {
    if (this.#bufferedBytes === 0) return
    const first = findMember(Buffer.concat(this.#buffered), this.#position, this.#codec)
    if (!first || !this.#isPlausibleMember(first)) {
      // After damage, the rest of a member may come before the next one does.
      if (first || this.#gapStart === undefined || this.#bufferedBytes > MAX_STORED_MEMBER_BYTES)
        await this.#switchToPassthrough()
      return
    }
    this.#format = first.codec
    this.#detectionBuffer = []
    if (this.#gapStart !== undefined) await this.#fillGap(first)
    let last = first
    for (let next; (next = findMember(last.remainder.subarray(1), this.#position, first.codec));) last = next
    const completeMembers = first.remainder.subarray(0, first.remainder.length - last.remainder.length)
    this.#buffered = [Buffer.from(last.remainder)]
    this.#bufferedBytes = last.remainder.length
    this.#decompressedBytes = last.plainOffset
    if (completeMembers.length > 0) await this.#write(completeMembers)
    if (this.#bufferedBytes > first.codec.maxStoredBytes) await this.#switchToPassthrough()
  }

  /** Ends the current run of undamaged bytes. */
  async #startGap() {
    await this.#writeCompleteMembers()
    this.#detectionBytes += this.#bufferedBytes
    if (this.#format === 'unknown' && this.#detectionBytes > MAX_DETECTION_BYTES) await this.#switchToPassthrough()
    if (this.#format === 'other') return
    const buffered = this.#takeBuffered()
    if (this.#format === 'unknown') this.#detectionBuffer.push(...buffered)
    else if (this.#gapStart === undefined) {
      const codec = this.#format
      const data = decompressAvailable(codec, Buffer.concat(buffered).subarray(getMemberHeaderLength(codec)))
      this.#decompressedBytes += data.length
      await this.#write(codec.compressSync(data))
    }
    this.#gapStart ??= this.#position
  }
}

/**
 * `decryptFile` with `salvage`, which also repairs a plaintext that chunkcrypt compressed. The ranges in the result's
 * `damage` are then decompressed offsets, and `repairedFormat` is set.
 * @param {Parameters<typeof decryptFileThrough>[0]} source
 * @param {Parameters<typeof decryptFileThrough>[1]} destination
 * @param {Parameters<typeof decryptFileThrough>[2]} options
 * @returns {Promise<Decrypted & { repairedFormat?: CompressionFormat }>}
 */
export async function salvageFile(source, destination, options) {
  /** @type {MemberRecovery | undefined} */
  let recovery
  const onDamage = (/** @type {ByteRange} */ range) => recovery?.expectDamage(range)
  const result = await decryptFileThrough(source, destination, { ...options, salvage: true, onDamage }, (output) => {
    return (recovery = new MemberRecovery((bytes) => output.write(bytes)))
  })
  if (!result.damage || !recovery?.repairedFormat) return result
  return {
    ...result,
    repairedFormat: recovery.repairedFormat,
    damage: { ...result.damage, ranges: recovery.gaps, missingFrom: recovery.missingFrom },
  }
}
