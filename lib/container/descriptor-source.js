// A file, pipe or device as a Source.

import fs from 'node:fs'
import { checkInteger } from '../arguments.js'
import { allocateReadBuffer, freeBackingBuffer } from '../crypto/node/memory.js'
import { BATCH_BYTES } from '../engine/batch.js'
import { withRecycler } from '../buffers.js'
import { openChannel } from '../engine/channels.js'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { getHeaderLength, PREFIX_BYTES } from '../format/header.js'
import { wasModified } from '../fs/changes.js'
import { waitForQueuedCallsToStart, readFully } from '../fs/descriptors.js'
import { createIoErrorHandler, createInputChangedError, toIoError, createIsDirectoryError } from '../fs/io-errors.js'
import { clampRead } from '../stores/clamp.js'

/** @import { Stats } from 'node:fs' */
/** @import { Channel } from '../engine/channels.js' */
/** @import { StoreReadOptions } from '../stores/contract.js' */
/** @import { OpenDescriptor } from './inputs.js' */

const { promisify } = process.getBuiltinModule('node:util')

/** The smallest unit that the OS reads from a disk. */
const PAGE_BYTES = 4096
const EMPTY_BYTES = new Uint8Array(0)

/**
 * Loaded lazily: only range reads need it, and skipping it shortens the startup of whole-file commands.
 * @type {typeof import('../stores/shared/file-body.js') | undefined}
 */
let fileBodyModule

/** @param {string} name */
export const createNotSeekableError = (name) =>
  new ChunkcryptError(
    'IO_FAILED',
    `Cannot seek in ${quote(name)}: it is not a regular file. Copy it to a regular file first.`,
  )

/** A file, pipe or device. A file stays readable here even if its path is replaced, removed or rekeyed. */
export class DescriptorSource {
  /** Counts pending reads. The descriptor must outlive them, or they could reach another file that reuses its number. */
  #pendingReadCount = 0
  #onIdle = () => {}
  #closed = false
  #close
  #isContainer
  /** The file offset that corresponds to offset 0 of `read`. */
  origin = 0
  /**
   * A container's first bytes, including its header. They are never re-read, since a rekey may be overwriting them.
   * @type {Uint8Array}
   */
  start = EMPTY_BYTES
  /** How many bytes `readAll` has read. */
  bytesRead = 0
  /** Set once a salvage has encountered an unreadable sector. */
  hasBadSectors = false
  /** @type {Channel | undefined} */
  #channel
  /**
   * Called once, when a caller's descriptor is no longer read.
   * @type {(() => void) | undefined}
   */
  onClose
  /**
   * Called before the first sequential read.
   * @type {(() => void) | undefined}
   */
  onFirstRead
  /**
   * Called when the job that read this source has succeeded.
   * @type {(() => void) | undefined}
   */
  onSuccess

  /**
   * @param {{ fd: number, name: string, stats: Stats, close?: () => Promise<void> }} file With `close`, this source
   *   owns `fd` and `name` is its path. Otherwise the caller owns `fd`, and may have advanced its position.
   * @param {{ container?: boolean }} purpose A container's tags verify its integrity, and a rekey may write to it
   *   during the read. Any other file must not change before `readAll` has finished.
   */
  constructor({ fd, name, stats, close }, { container }) {
    this.#isContainer = container
    this.fd = fd
    this.name = name
    this.stats = stats
    this.#close = close
    this.seekable = stats.isFile()
    /**
     * The next offset that `readAll` reads. Null means the descriptor's current position.
     * @type {number | null}
     */
    this.position = this.seekable && close ? 0 : null
    /** The total size in bytes, if known. */
    this.size = this.position === null ? undefined : stats.size
  }

  /** The channel for sequential reads. It is opened on first use. */
  get channel() {
    return (this.#channel ??= openChannel(this, 'read'))
  }

  /**
   * Keeps the descriptor open until `call` settles, even if the source is closed meanwhile. If the source is already
   * closed, it throws without starting `call`.
   * @template Result
   * @param {() => Promise<Result>} call
   */
  #withDescriptor(call) {
    if (this.#closed) throw new Error('The file is closed.')
    const pendingResult = call()
    this.#pendingReadCount++
    return pendingResult.finally(() => --this.#pendingReadCount === 0 && this.#onIdle())
  }

  /** @param {StoreReadOptions} options */
  async read(options) {
    if (!this.seekable) throw createNotSeekableError(this.name)
    const { createFileBody } = (fileBodyModule ??= await import('../stores/shared/file-body.js'))
    const size = this.stats.size - this.origin
    /** @type {(cause?: unknown) => unknown} */
    const createReadError = (cause) =>
      cause ? toIoError(cause, 'read', this.name) : createInputChangedError(this.name)
    /** @type {(bytes: Uint8Array, position: number) => Promise<number>} */
    const readAt = async (bytes, position) =>
      this.#withDescriptor(() => readFully(this.fd, bytes, this.origin + position))
    if (this.#closed) throw new Error('The file is closed.')
    const range = { ...clampRead(options, size), cachedPrefix: this.start, signal: options.signal }
    return {
      size,
      version: '',
      modified: this.stats.mtime,
      body: createFileBody(range, { read: readAt, createError: createReadError }),
    }
  }

  /**
   * Returns a container's first bytes, which include its header unless it is truncated. A pipe is read no further than
   * the header. `readAll` still yields these bytes.
   * @returns {Promise<Uint8Array>}
   */
  async readStart() {
    if (this.position !== null) return this.start
    await this.#extendStart(PREFIX_BYTES)
    await this.#extendStart(getHeaderLength(this.start))
    return this.start
  }

  /** @param {number} length */
  async #extendStart(length) {
    const bytes = new Uint8Array(length)
    bytes.set(this.start)
    const count = await this.#withDescriptor(() =>
      readFully(this.fd, bytes.subarray(this.start.length), null, (_fd, remaining) =>
        this.channel.read(remaining, null),
      ),
    ).catch(createIoErrorHandler('read', this.name))
    this.start = bytes.subarray(0, this.start.length + count)
  }

  /**
   * Reads until EOF, regardless of `stats.size`: files under /proc report a size of 0.
   * @param {{ zeroBadSectors?: boolean, signal?: AbortSignal }} [options] With `zeroBadSectors`, unreadable sectors are
   *   returned as zeros, so their chunks fail authentication like any other damaged chunk.
   * @returns {AsyncIterable<Uint8Array>}
   */
  readAll({ zeroBadSectors } = {}) {
    return withRecycler(this.#readBuffers(zeroBadSectors && this.position !== null), freeBackingBuffer)
  }

  /** @param {boolean | undefined} pastBadSectors */
  async *#readBuffers(pastBadSectors) {
    this.onFirstRead?.()
    if (this.start.length > 0) {
      if (this.position !== null) this.position = this.start.length
      yield this.start.slice()
      if (this.start.length === this.size) return
    }
    const length = Math.min(BATCH_BYTES, (this.size ?? Infinity) + 2 * PAGE_BYTES)
    while (!this.#closed) {
      const buffer = allocateReadBuffer(length)
      const { position } = this
      const count = await this.#withDescriptor(() =>
        pastBadSectors ? this.#readZeroingBadSectors(buffer, Number(position)) : this.channel.read(buffer, position),
      ).catch(createIoErrorHandler('read', this.name))
      if (count === 0) {
        freeBackingBuffer(buffer)
        return await this.checkUnchanged()
      }
      if (position !== null) this.position = position + count
      this.bytesRead += count
      yield buffer.subarray(0, count)
    }
    throw new Error('The file is closed.')
  }

  /**
   * On a media error, re-reads the same range one page at a time, and zero-fills each page that fails.
   * @param {Uint8Array} buffer
   * @param {number} position
   * @returns {Promise<number>} As `readFully`.
   */
  async #readZeroingBadSectors(buffer, position) {
    const bytes = buffer.subarray(0, Math.max(0, this.stats.size - position))
    try {
      return await readFully(this.fd, bytes, position)
    } catch (error) {
      // Some file systems report their own checksum mismatches as EBADMSG.
      if (!hasCode(error, 'EIO', 'EBADMSG')) throw error
    }
    if (bytes.length <= PAGE_BYTES - (position % PAGE_BYTES)) {
      this.hasBadSectors = true
      return bytes.fill(0).length
    }
    let bytesRead = 0
    for (let count = 1; count > 0 && bytesRead < bytes.length; bytesRead += count) {
      const page = bytes.subarray(bytesRead, bytesRead + PAGE_BYTES - ((position + bytesRead) % PAGE_BYTES))
      count = await this.#readZeroingBadSectors(page, position + bytesRead)
    }
    return bytesRead
  }

  /** Rejects with CHANGED if the file may have been modified while it was read. */
  async checkUnchanged() {
    if (!this.seekable || this.#isContainer) return
    const currentStats = await this.#withDescriptor(() => fstat(this.fd)).catch(createIoErrorHandler('read', this.name))
    if (!wasModified(this.stats, currentStats)) return
    if (currentStats.mtimeMs !== this.stats.mtimeMs) throw createInputChangedError(this.name)
    throw new ChunkcryptError(
      'CHANGED',
      `${quote(this.name)} changed while it was being read: its ctime shows a write, or a rename, link, removal or ` +
        'chmod that could hide one. Try again, or use a snapshot.',
    )
  }

  /** Does not wait for pending reads, which on a pipe may never complete. The last of them closes the descriptor. */
  async close() {
    if (this.#closed) return
    this.#closed = true
    await this.#channel?.close()
    if (this.#pendingReadCount === 0) return (this.#close ?? this.onClose)?.()
    this.#onIdle = () => void this.#close?.().catch(() => {})
    // The caller's own descriptor may be closed as soon as this returns.
    if (!this.#close) await waitForQueuedCallsToStart(this.fd)
    this.onClose?.()
  }
}

const fstat = promisify(fs.fstat)

/**
 * @param {OpenDescriptor} descriptor
 * @param {'read' | 'write'} action
 */
export async function describeDescriptor({ fd, name }, action) {
  name ??= ['standard input', 'standard output', 'standard error'][checkInteger('fd', fd, 0)] ?? `descriptor ${fd}`
  const stats = await fstat(fd).catch(createIoErrorHandler(action, name))
  if (stats.isDirectory()) throw createIsDirectoryError(action, name)
  return { fd, name, stats }
}
