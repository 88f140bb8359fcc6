// What the database stores share: an object is numbered chunks of one size, moved by short queries. So no cursor,
// transaction or connection is held while a reader or a writer pauses.
//
// In these stores, "chunk" has its GridFS meaning: one row or document of stored bytes. It has nothing to do with the
// chunks that a container's plaintext is split into.

import { raceAbort } from '../../abort.js'
import { freeBuffer } from '../../crypto/node/memory.js'
import { withRecycler } from '../../buffers.js'
import { startHeartbeat } from '../../heartbeat.js'
import { checkRead, checkConditions, checkList, checkWrite } from '../contract.js'
import { createObjectChangedError, ignoreError, createMissingBytesError, createObjectNotFoundError } from '../errors.js'
import { isId } from '../id.js'
import { EMPTY_BODY, createBody } from './body.js'
import { sendChunks } from './send-chunks.js'

/** @import { Store, StoreEntry, StoreReadOptions, StoreWriteOptions, StoreWritten } from '../contract.js' */
/** @import { MemoryBudget } from './budget.js' */

/** @typedef {{ size: number, chunkSize: number, version: string, modified: Date }} ChunkedObject */

/**
 * @typedef {object} Draft An object that no reader sees yet.
 * @property {(firstIndex: number, block: Buffer) => Promise<unknown>} append Adds the chunks concatenated in `block`.
 * @property {() => Promise<unknown>} heartbeat
 * @property {(size: number) => Promise<string>} publish Checks the conditions, and resolves to the new version.
 * @property {() => Promise<unknown>} discard Deletes the draft, unless it has been published after all.
 */

export const DEFAULT_MAX_BYTES_IN_FLIGHT = 32 * 2 ** 20

const CHUNKS_PER_QUERY = 8
const MAX_QUERY_BYTES = 2 * 2 ** 20
const QUERY_CONCURRENCY = 2
/** A reader that consumes nothing for this long is idle, and its read-ahead is dropped. */
const READER_IDLE_MS = 500
const MAX_PAGE_SIZE = 1000

/**
 * @template {ChunkedObject} StoredObject
 * @param {(id: string) => Promise<StoredObject | undefined>} findObject
 * @param {string} id
 * @param {string} [version]
 * @returns {Promise<StoredObject>}
 */
export async function findVersion(findObject, id, version) {
  const object = await findObject(id)
  checkConditions(id, object?.version, { version })
  if (!object) throw createObjectNotFoundError(id)
  return object
}

/**
 * The error for a chunk that a query did not find: either the object was replaced, or the store has lost the chunk.
 * @param {(id: string) => Promise<ChunkedObject | undefined>} findObject
 * @param {string} id
 * @param {string} version
 */
export const createMissingChunkError = async (findObject, id, version) =>
  (await findObject(id))?.version === version ? createMissingBytesError(id) : createObjectChangedError(id)

/** Fetches the chunks of one range in order, ahead of a reader that keeps up and as far as the store's budget allows. */
class ReadAhead {
  /** @type {{ chunks: Promise<Map<number, Uint8Array>>, end: number, reserved: number }[]} */
  #queries = []
  /** The chunk count of the next query. Starts at 1, to reduce first-byte latency. 0 after idling: no read-ahead. */
  #nextChunkCount = 1
  /** @type {NodeJS.Timeout | undefined} */
  #idleTimer
  /** @type {Uint8Array | undefined} */
  #spareBuffer
  #range

  /**
   * @param {object} range
   * @param {number} range.end Exclusive.
   * @param {number} range.chunkSize
   * @param {MemoryBudget} range.budget
   * @param {(start: number, end: number) => Promise<Map<number, Uint8Array>>} range.fetch
   */
  constructor(range) {
    this.#range = range
  }

  /**
   * @param {number} position
   * @returns {Promise<Uint8Array | undefined>} The bytes from `position` to the end of its chunk, unless that is
   *   missing or short.
   */
  async take(position) {
    const { chunkSize, end } = this.#range
    const chunkIndex = Math.floor(position / chunkSize)
    const chunkEnd = Math.min(end, (chunkIndex + 1) * chunkSize)
    clearTimeout(this.#idleTimer)
    this.#fillQueue(position, chunkEnd)

    const [query] = this.#queries
    const chunks = await query.chunks
    const bytes = chunks.get(chunkIndex)
    chunks.delete(chunkIndex)
    if (this.#queries[0] === query) {
      if (chunkEnd === query.end) this.#range.budget.buffering.release(this.#queries.shift()?.reserved ?? 0)
      this.#idleTimer = setTimeout(() => this.drop(), READER_IDLE_MS).unref()
    }
    return bytes?.length === chunkEnd - position ? this.#copyIfView(bytes) : undefined
  }

  /**
   * Copies `bytes` into a dedicated allocation. A driver may return a view of the server's whole response, and an idle
   * reader would then retain all of it.
   * @param {Uint8Array} bytes
   */
  #copyIfView(bytes) {
    if (bytes.length === bytes.buffer.byteLength) return bytes
    const copy = this.#spareBuffer?.length === bytes.length ? this.#spareBuffer : Buffer.allocUnsafeSlow(bytes.length)
    this.#spareBuffer = undefined
    copy.set(bytes)
    return copy
  }

  /** @param {Uint8Array} bytes A buffer that the reader has released. */
  recycle(bytes) {
    if (this.#spareBuffer) freeBuffer(this.#spareBuffer)
    this.#spareBuffer = bytes
  }

  /** Frees all unconsumed read-ahead. */
  drop() {
    clearTimeout(this.#idleTimer)
    this.#nextChunkCount = 0
    this.#spareBuffer = undefined
    for (const { chunks, reserved } of this.#queries.splice(0)) {
      chunks
        .then((unread) => unread.forEach(freeBuffer), ignoreError)
        .then(() => this.#range.budget.buffering.release(reserved))
    }
  }

  /**
   * Starts as many queries as are allowed, so that the first in the queue holds the chunk at `position`.
   * @param {number} position
   * @param {number} chunkEnd
   */
  #fillQueue(position, chunkEnd) {
    const { chunkSize, end, budget } = this.#range
    const maxChunks = Math.max(1, Math.floor(MAX_QUERY_BYTES / chunkSize))
    while (this.#nextChunkCount > 0 && this.#queries.length < QUERY_CONCURRENCY) {
      const start = this.#queries.at(-1)?.end ?? position
      const queryEnd = Math.min(end, (Math.floor(start / chunkSize) + this.#nextChunkCount) * chunkSize)
      if (start === end || !budget.buffering.tryReserve(queryEnd - start)) break
      this.#startQuery(start, queryEnd, queryEnd - start)
      this.#nextChunkCount = Math.min(this.#nextChunkCount * 2, maxChunks)
    }
    if (this.#queries.length > 0) return
    // The chunk that the reader is waiting for needs no budget, so no download waits for another.
    this.#startQuery(position, chunkEnd, 0)
    this.#nextChunkCount = 1
  }

  /**
   * @param {number} start
   * @param {number} end
   * @param {number} reserved
   */
  #startQuery(start, end, reserved) {
    const chunks = this.#range.fetch(start, end)
    chunks.catch(ignoreError)
    this.#queries.push({ chunks, end, reserved })
  }
}

/**
 * Creates a store's `read` method.
 * @template {ChunkedObject} StoredObject
 * @param {(id: string, options?: StoreReadOptions) => Promise<StoredObject | undefined>} findObject
 * @param {(object: StoredObject, start: number, end: number) => Promise<Map<number, Uint8Array>>} fetch Returns the
 *   chunks of the range by index, each clamped to the range. It omits any that no longer belong to `object`. `end` is
 *   exclusive.
 * @param {MemoryBudget} budget
 * @returns {Store['read']}
 */
export const createChunkReader = (findObject, fetch, budget) => async (id, options) => {
  const { offset: start, length, version: expectedVersion, signal } = checkRead(id, options)
  const object = await raceAbort(
    findVersion(() => findObject(id, options), id, expectedVersion),
    signal,
  )
  const { size, chunkSize, version, modified } = object
  const end = Math.min(size, start + length)
  if (start >= end) return { size, version, modified, body: EMPTY_BODY }

  const readAhead = new ReadAhead({ end, chunkSize, budget, fetch: (from, to) => fetch(object, from, to) })
  /** @param {number} position */
  const pull = async (position) =>
    (await readAhead.take(position)) ?? Promise.reject(await createMissingChunkError(findObject, id, version))
  const body = createBody({ id, start, end, signal, pull, release: () => readAhead.drop() })
  return { size, version, modified, body: withRecycler(body, (bytes) => readAhead.recycle(bytes)) }
}

/**
 * Keeps a draft alive while it is filled, then publishes it, or else discards it.
 * @param {Draft} draft
 * @param {() => Promise<number>} fill Resolves to the size.
 * @param {AbortSignal} [signal]
 * @returns {Promise<StoreWritten>}
 */
export async function completeDraft(draft, fill, signal) {
  const stopHeartbeat = startHeartbeat(draft.heartbeat)
  try {
    const size = await fill()
    signal?.throwIfAborted()
    return { version: await draft.publish(size) }
  } catch (error) {
    // If the deletion fails, a sweep removes the draft.
    await draft.discard().catch(ignoreError)
    throw error
  } finally {
    await stopHeartbeat()
  }
}

/**
 * Creates a store's `write` method.
 * @param {number} chunkSize
 * @param {(id: string, conditions: StoreWriteOptions) => Promise<Draft>} createDraft Fails at once if a condition does.
 * @param {MemoryBudget} budget
 * @returns {Store['write']}
 */
export const createChunkWriter = (chunkSize, createDraft, budget) => async (id, source, options) => {
  const conditions = checkWrite(id, options)
  const { signal } = conditions
  const draft = await createDraft(id, conditions)
  const plan = { chunkSize, chunksPerRequest: CHUNKS_PER_QUERY, concurrency: QUERY_CONCURRENCY, budget, signal }
  return completeDraft(draft, () => sendChunks(source, { ...plan, send: draft.append }), signal)
}

/**
 * Lists by short queries, each of which starts in the index where the last one ended.
 * @param {(bounds: { from: string, after: string, count: number, delimiter?: '/' }) => Promise<{ names: string[], entries: StoreEntry[] }>}
 *   query Returns the first `count` names that are at least `from` and more than `after`, and their entries, in order.
 * @param {(name: string) => boolean} [isListed] By default, the names that are valid ids.
 * @returns {Store['list']}
 */
export const createPagedLister = (query, isListed = isId) =>
  async function* (options) {
    const { prefix, ...page } = checkList(options)
    // No id has a NUL, and PostgreSQL refuses text that does.
    if (prefix.includes('\0')) return
    for (let { after, limit: remaining } = page; remaining > 0;) {
      const count = Math.min(remaining, MAX_PAGE_SIZE)
      const { names, entries } = await query({ from: prefix, after, count, delimiter: page.delimiter })
      for (const entry of entries) {
        if (!entry.id.startsWith(prefix) || !isListed(entry.id)) continue
        yield entry
        remaining--
      }
      if (names.length < count || !names[count - 1].startsWith(prefix)) return
      after = names[count - 1]
    }
  }
