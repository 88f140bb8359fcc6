// Source: the storage-independent interface that every job reads from.

import { createDetachedBufferError, createTypeError } from '../arguments.js'
import { concatBytes } from '../bytes.js'
import { releaseBuffer, withRecycler } from '../buffers.js'
import { hasCode } from '../errors.js'
import { createShortReadError } from '../format/frames.js'
import { FIRST_READ_BYTES, getHeaderLength, parseHeader } from '../format/header.js'
import { clampRead } from '../stores/clamp.js'
import { createSizeMismatchError } from '../stores/errors.js'
import { createReadRetryHandler } from './retry.js'

/** @import { Header } from '../format/header.js' */
/** @import { Store, StoreRead, StoreReadOptions } from '../stores/contract.js' */

/** @typedef {typeof import('../stores/verify-download.js').verifyDownload} DownloadVerifier */

/**
 * Its `read` is a store's `read` with the id bound. Bytes, files, Blobs and streams are adapted to the same interface.
 * @typedef {object} Source
 * @property {(options: StoreReadOptions) => Promise<StoreRead>} read
 * @property {boolean} [seekable] If false, `read` rejects, and only `readAll` is usable.
 * @property {(options: ReadAllOptions) => AsyncIterable<unknown>} [readAll] Reads the entire source, once. Without it,
 *   `readSourceBuffers` uses `read`.
 * @property {number} [size] Present if the size is known without a read.
 * @property {number} [sizeHint] The estimated size of a stream.
 * @property {DownloadVerifier} [verify] Set if no tag will authenticate the bytes. `readSourceBuffers` applies it.
 * @property {() => Promise<void>} [close]
 */

/** @typedef {{ zeroBadSectors?: boolean, signal?: AbortSignal }} ReadAllOptions */
/** @typedef {{ store: Store, id: string }} StoreObject */

/** @typedef {{ version: string, size: number, modified: Date }} SourceState */

/**
 * @param {Source} source
 * @param {StoreReadOptions} options
 * @returns {Promise<SourceState & { bytes: Uint8Array }>}
 */
export async function readBytes(source, options) {
  const { body, version, size, modified } = await source.read(options)
  const buffers = []
  for await (const buffer of body) {
    if (!(buffer instanceof Uint8Array))
      throw createTypeError('body', "an iterable of Uint8Arrays, in a store's read", body)
    buffers.push(buffer)
  }
  if (!(modified instanceof Date)) throw createTypeError('modified', "a Date, in a store's read", modified)
  const bytes = concatBytes(buffers)
  const { start, end } = clampRead(options, size)
  if (bytes.length !== end - start) throw createShortReadError(bytes.length, end - start)
  return { version, size, modified, bytes }
}

/**
 * @param {Source} source
 * @param {AbortSignal} [signal]
 * @returns {Promise<SourceState & { header: Header, start: Uint8Array }>} `start` is all that was read.
 */
export async function readHeader(source, signal) {
  // A long header is read again from its start. If only the rest were read, a rekey between the two reads would mix them.
  for (let length = FIRST_READ_BYTES; ;) {
    const { bytes: start, ...state } = await readBytes(source, { offset: 0, length, signal })
    length = getHeaderLength(start)
    if (start.length >= Math.min(length, state.size)) return { ...state, start, header: await parseHeader(start) }
  }
}

/**
 * Reads the header. The returned `source` is pinned to that version, and serves the header from memory.
 * @param {Source} source
 * @param {AbortSignal} [signal]
 * @returns {Promise<{ header: Header, size: number, source: Source }>}
 */
export async function pinVersion(source, signal) {
  const { header, start: leadingBytes, size, version, modified } = await readHeader(source, signal)
  /** @type {Source['read']} */
  async function read(range) {
    const { offset = 0, length = size } = range
    if (Math.min(offset + length, size) > leadingBytes.length) return source.read({ ...range, version })
    async function* generateBody() {
      yield leadingBytes.subarray(offset, offset + length)
    }
    return { size, version, modified, body: generateBody() }
  }
  return { header, size, source: { read } }
}

/**
 * @param {Uint8Array} bytes
 * @returns {Source}
 */
export function createBytesSource(bytes) {
  const size = bytes.length
  return {
    size,
    async read(options) {
      const { start, end } = clampRead(options, size)
      async function* generateBody() {
        if (bytes.length < size) throw createDetachedBufferError()
        yield bytes.subarray(start, end)
      }
      return { size, version: '', modified: new Date(0), body: generateBody() }
    },
  }
}

/**
 * @param {any} value
 * @returns {value is StoreObject}
 */
export const isStoreObject = (value) => typeof value?.store === 'object' && 'id' in value

/**
 * @param {Pick<Store, 'read'>} store
 * @param {string} id
 * @returns {Source}
 */
export function createStoreSource(store, id) {
  if (typeof store?.read !== 'function') throw createTypeError('store', 'a store, such as fileStore(dir)', store)
  return { read: (options) => store.read(id, options) }
}

/**
 * Reads one version of a source from start to end. If the store fails, the read resumes at the current offset, with
 * bounded retries. No connection or descriptor is held until the first buffer is requested.
 * @param {Source} source
 * @param {ReadAllOptions} [options]
 * @returns {Promise<{ buffers: AsyncIterable<unknown>, size?: number }>}
 */
export async function readSourceBuffers(source, options = {}) {
  if (source.readAll) return { buffers: source.readAll(options), size: source.size }
  const { signal } = options
  const { size, version, isLocal, findChecksum } = await source.read({ offset: 0, length: 0, signal })
  /** @type {StoreRead['body']} */
  let body
  /** @type {(offset: number, end: number) => AsyncGenerator<Uint8Array>} */
  async function* generateBuffers(offset, end) {
    const retryHandler = createReadRetryHandler(signal)
    while (offset < end) {
      const start = offset
      try {
        const result = await source.read({ offset, length: end - offset, version, signal })
        body = result.body
        for await (const buffer of body) {
          // Nothing else would detect that plaintext is truncated to `size`. A throw inside the loop releases `body`.
          if (result.size !== size) throw createSizeMismatchError(size, result.size)
          offset += buffer.length
          retryHandler.reset()
          yield buffer
        }
        if (offset !== end) throw createShortReadError(offset - start, end - start)
      } catch (error) {
        if (!hasCode(error, 'STORE_FAILED') || offset > end) throw error
        await retryHandler.waitBeforeRetry(error)
      }
    }
  }
  let buffers = generateBuffers(0, size)
  if (source.verify) {
    const checksum = size > 0 ? await findChecksum?.() : undefined
    const download = { body: buffers, isLocal, findChecksum: findChecksum && (async () => checksum) }
    /** @param {{ offset: number, length: number }} range */
    const readAgain = async ({ offset, length }) => ({ body: generateBuffers(offset, offset + length) })
    buffers = source.verify(download, readAgain)
  }
  return { buffers: withRecycler(buffers, (buffer) => releaseBuffer(body, buffer)), size }
}
