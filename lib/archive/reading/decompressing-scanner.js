// Finds the problems of a compressed tar that another program has written or compressed, for `verify`. All of it is
// decompressed, because only its headers show where it ends.

import { constants, createZstdDecompress } from 'node:zlib'
import { ChunkcryptError, hasCode } from '../../errors.js'
import { isTarHeader, TAR_BLOCK_BYTES } from '../tar/blocks.js'
import { TarInput } from '../tar/input.js'
import { isChecksumError, isTruncationError, isWindowError, readTarStream } from './decompress.js'
import { ProblemScanner } from './problem-scanner.js'

/** @import { Problem } from '../problems.js' */

/** Includes the first block of a zstd frame, which is at most 128 KiB. */
const PREFIX_BYTES = 256 * 1024

/** @param {unknown} cause */
function createScanError(cause) {
  const problem = isWindowError(cause)
    ? 'that cannot be checked, because its zstd window exceeds 128 MiB. Pipe "decrypt -o -" into "zstd -d --long=31" and tar'
    : 'whose compressed data is truncated or corrupt'
  return new ChunkcryptError('BAD_ARCHIVE', `The container is intact, but holds a tar ${problem}.`, { cause })
}

/**
 * Accepts any window, because only the memory that the first block fills is used.
 * @param {Buffer} prefix The start of a zstd stream.
 */
async function startsWithTarHeader(prefix) {
  const segments = createZstdDecompress({
    finishFlush: constants.ZSTD_e_flush,
    params: { [constants.ZSTD_d_windowLogMax]: 31 },
  }).end(prefix)
  const output = new TarInput({ segments })
  return output
    .read(TAR_BLOCK_BYTES)
    .then(isTarHeader, () => false)
    .finally(() => output.close())
}

export class DecompressingScanner {
  #prefix = Buffer.alloc(0)
  /** @type {unknown} Set if the window of the first zstd frame was refused. */
  #windowError
  #writer
  #scanning
  #isScanning = true

  constructor() {
    const { readable, writable } = new TransformStream()
    this.#writer = writable.getWriter()
    const segments = readTarStream(new TarInput({ segments: readable }), 'the container')
    this.#scanning = this.#scan(new TarInput({ segments }))
    // `end` rethrows.
    this.#scanning.catch(() => {})
  }

  /** @param {TarInput} tar */
  async #scan(tar) {
    const scanner = new ProblemScanner()
    let isTar = false
    try {
      /** @type {Buffer | undefined} */
      let bytes = await tar.read(TAR_BLOCK_BYTES)
      isTar = isTarHeader(bytes)
      for (; isTar && bytes && this.#isScanning; bytes = await tar.next(Infinity)) scanner.write(bytes)
    } catch (error) {
      if (!hasCode(error, 'BAD_ARCHIVE')) throw error
      if (isTar) throw createScanError(error)
      if (isWindowError(error)) this.#windowError = error
      // A zstd block has no output until it is complete, and Node discards the output of a write that fails. So a tar
      // that is small, and is truncated or has a wrong checksum, may not be identified.
      if (isTruncationError(error) || isChecksumError(error)) {
        const message = 'The container is intact, but holds compressed data that is truncated or corrupt.'
        throw new ChunkcryptError('BAD_ARCHIVE', message, { cause: error })
      }
    } finally {
      this.#isScanning = false
      await tar.close()
    }
    return scanner.end()
  }

  /**
   * @param {Buffer} bytes The next bytes of the plaintext. Borrowed until the call returns.
   * @returns {Promise<void> | undefined} A write fails only if the scan has ended.
   */
  write(bytes) {
    const missingBytes = PREFIX_BYTES - this.#prefix.length
    if (missingBytes > 0) this.#prefix = Buffer.concat([this.#prefix, bytes.subarray(0, missingBytes)])
    return this.#isScanning ? this.#writer.write(Buffer.from(bytes)).catch(() => {}) : undefined
  }

  /** @returns {Promise<Problem[]>} The recorded problems. */
  async end() {
    this.#writer.close().catch(() => {})
    const problems = await this.#scanning
    if (this.#windowError && (await startsWithTarHeader(this.#prefix))) throw createScanError(this.#windowError)
    return problems
  }

  /** Stops the scan, and releases its decompressor. */
  abort() {
    this.#isScanning = false
    this.#writer.close().catch(() => {})
  }
}
