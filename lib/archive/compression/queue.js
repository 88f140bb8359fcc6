// Compresses members in parallel and yields them in order.

import { availableParallelism } from 'node:os'
import { checkInteger, createTypeError } from '../../arguments.js'
import { freeBackingBuffer } from '../../crypto/node/memory.js'
import { createPool, getPoolWorkers } from '../../engine/pool.js'
import { CODECS, encodeMember } from './members.js'

/** @import { Pool, WorkerPool } from '../../engine/pool.js' */
/** @import { CompressionFormat, MemberOffsets } from './members.js' */

const { promisify } = process.getBuiltinModule('node:util')

/**
 * @typedef {object} CompressOptions
 * @property {CompressionFormat} [format] Default `gzip`.
 * @property {number} [level] For gzip from 1 to 9, default 6. For zstd from 1 to 19, default 3.
 * @property {number} [threads] How many members are compressed at once. Default: the number of cores.
 */

/** @typedef {MemberOffsets & { bytes: Buffer, plainEnd: number }} Member */

/** Node's zlib shares libuv's four threads with all file access, so members beyond this many go to the pool's workers. */
const LIBUV_THREADS = 3
/** Smaller inputs finish compressing before the workers have started. */
const WORKER_START_THRESHOLD_BYTES = 4 * 2 ** 20
const MAX_POOL_THREADS = 64

/**
 * Some readers, such as Python's `tarfile` in streaming mode, stop after the first member. If that member ended in a
 * later tar header, they would treat it as the end of the tar and silently drop the rest. Of several members, the
 * first therefore ends inside the first tar header, which no reader accepts as a complete tar.
 */
const FIRST_MEMBER_BYTES = 500

export const COMPRESS_OPTIONS = ['format', 'level', 'threads']

/**
 * Validates `options`, and applies the defaults.
 * @param {CompressOptions} options
 */
export function resolveCompressOptions({ format = 'gzip', level, threads = availableParallelism() }) {
  if (!Object.hasOwn(CODECS, format)) throw createTypeError('format', '"gzip" or "zstd"', format)
  const codec = CODECS[format]
  return {
    codec,
    threads: checkInteger('threads', threads, 1, 1024),
    level: checkInteger('level', level === undefined ? codec.defaultLevel : level, 1, codec.maxLevel),
  }
}

export class MemberQueue {
  /** The total length of the members yielded so far. */
  storedOffset = 0
  #plainOffset = 0
  #plainSize = Infinity
  #threads
  #options
  /** @type {{ plain: Uint8Array, plainOffset: number, compressed: Promise<Uint8Array> }[]} */
  #pending = []
  #libuvTaskCount = 0
  /** @type {WorkerPool | undefined} */
  #workers
  /** @type {Pool | undefined} Set if the default pool has too few threads. */
  #largerPool

  /** @param {CompressOptions} options */
  constructor(options) {
    const { codec, level, threads } = resolveCompressOptions(options)
    this.codec = codec
    this.#threads = threads
    this.#options = codec.getOptions(level)
  }

  /** The default pool is sized for ciphers, which gain nothing from more than four threads. Compression does. */
  #startWorkers() {
    if (!this.#workers) {
      // A pool counts the calling thread among its own.
      const threads = Math.min(this.#threads - LIBUV_THREADS + 1, MAX_POOL_THREADS)
      if (threads > getPoolWorkers().threads) this.#largerPool = createPool({ threads })
      this.#workers = getPoolWorkers(this.#largerPool)
    }
    this.#workers.start()
  }

  /** @param {Uint8Array} bytes */
  async #compress(bytes) {
    const { format, compress, maxStoredBytes, memberBytes } = this.codec
    // With a `chunkSize` that fits all its output, a member needs one thread pool round trip.
    const options = { ...this.#options, chunkSize: bytes.length + maxStoredBytes - memberBytes }
    if (this.#threads > LIBUV_THREADS && this.#plainOffset >= WORKER_START_THRESHOLD_BYTES) this.#startWorkers()
    if (this.#libuvTaskCount >= LIBUV_THREADS && this.#workers?.hasCapacity) {
      try {
        return await this.#workers.runTask(new URL('./worker-task.js', import.meta.url), 'compressMember', {
          format,
          bytes,
          options,
        })
      } catch {
        // The worker received a copy of `bytes`, so fall back to libuv.
      }
    }
    this.#libuvTaskCount++
    return promisify(compress)(bytes, options).finally(() => this.#libuvTaskCount--)
  }

  /** @param {Uint8Array} plain */
  #addMember(plain) {
    const compressed = this.#compress(plain)
    // `take` rethrows the error when it reaches this member.
    compressed.catch(() => {})
    this.#pending.push({ plain, plainOffset: this.#plainOffset, compressed })
    this.#plainOffset += plain.length
  }

  /** @param {number} size The total uncompressed size. Set it before adding the last segment. */
  setPlainSize(size) {
    this.#plainSize = size
  }

  /** @param {Uint8Array} segment From a `SegmentBuffer`. The queue takes ownership and frees it after compression. */
  add(segment) {
    const isFirstOfSeveral = this.#plainOffset === 0 && segment.length < this.#plainSize
    if (!isFirstOfSeveral || segment.length <= FIRST_MEMBER_BYTES) return this.#addMember(segment)
    this.#addMember(Uint8Array.from(segment.subarray(0, FIRST_MEMBER_BYTES)))
    this.#addMember(segment.subarray(FIRST_MEMBER_BYTES))
  }

  /**
   * Yields members until the queue has capacity for another segment.
   * @param {boolean} [drainAll] Drains the queue completely.
   * @returns {AsyncGenerator<Member>}
   */
  async *take(drainAll = false) {
    // The queue holds `threads + 1` members, so that no thread is idle while the caller consumes one.
    while (this.#pending.length > (drainAll || this.#threads === 1 ? 0 : this.#threads)) {
      const [{ plain, plainOffset, compressed }] = this.#pending
      const offsets = { storedOffset: this.storedOffset, plainOffset }
      const output = await compressed
      const member = {
        ...offsets,
        bytes: encodeMember(this.codec, output, offsets),
        plainEnd: plainOffset + plain.length,
      }
      freeBackingBuffer(plain)
      // A smaller buffer may be Node's shared pool.
      if (output.buffer.byteLength > 2 * Buffer.poolSize) freeBackingBuffer(output)
      this.#pending.shift()
      this.storedOffset += member.bytes.length
      yield member
    }
  }

  async close() {
    await this.#largerPool?.close()
  }
}
