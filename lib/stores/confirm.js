// Decides whether a change to a store has succeeded. That a method resolved is not evidence.
//
// A built-in method names the version that its back end acknowledged. Any other method is checked by reading the object
// before and after the call. A container's header is random, so the first bytes identify one write.

import { concatBytes, copyBytes } from '../bytes.js'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { ignoreNotFound } from './errors.js'
import { checkConditions } from './contract.js'

/** @import { Store, StoreWriteOptions, StoreWritten } from './contract.js' */

/** @typedef {{ head: Uint8Array, size?: number }} Content An object's first bytes, and its size if that is known. */

export const HEAD_BYTES = 4096
/** All containers start with the same bytes of this length. */
const SIGNATURE_BYTES = 4

/** @type {(a: Uint8Array, b: Uint8Array, length: number) => boolean} */
const haveSameStart = (a, b, length) => a.subarray(0, length).every((byte, index) => byte === b[index])

/** @type {(result: any) => string | undefined} */
const getNamedVersion = (result) => (typeof result?.version === 'string' && result.version) || undefined

/** @type {(method: string, id: string, problem: string, cause?: unknown) => ChunkcryptError} */
const createUnconfirmedError = (method, id, problem, cause) =>
  new ChunkcryptError(
    'STORE_FAILED',
    `The store's "${method}" of ${quote(id)} resolved, but ${problem}. Check the store, and try again.`,
    { cause },
  )

/**
 * @param {Store} store
 * @param {string} id
 * @param {{ length: number, version?: string, signal?: AbortSignal }} options
 * @returns {Promise<Required<Content> & StoreWritten>} `head` holds the first `options.length` bytes.
 */
export async function readHead(store, id, options) {
  const { size, version, body } = await store.read(id, options)
  const buffers = []
  if (options.length > 0) for await (const buffer of body) buffers.push(buffer)
  return { size, version, head: concatBytes(buffers) }
}

/**
 * @param {Store} store
 * @param {string} id
 * @param {AbortSignal} [signal]
 * @returns {Promise<{ version?: string } | undefined>} Undefined if the store cannot be read, and without `version` if
 *   the object does not exist.
 */
async function readInitialState(store, id, signal) {
  const [outcome] = await Promise.allSettled([readHead(store, id, { length: 0, signal }).catch(ignoreNotFound)])
  signal?.throwIfAborted()
  return outcome.status === 'fulfilled' ? { version: outcome.value?.version } : undefined
}

/**
 * Records what a store reads from `source`.
 * @param {AsyncIterable<Uint8Array>} source
 * @param {string} id
 * @returns {{ recorded: AsyncIterable<Uint8Array>, getContent: () => Content }} `getContent` throws unless `recorded` was
 *   read to its end.
 */
export function recordSource(source, id) {
  /** @type {Uint8Array[]} */
  const headBuffers = []
  let size = 0
  /** @type {{ error: unknown } | undefined} */
  let failure
  let hasEnded = false
  let isClosed = false
  const iterator = source[Symbol.asyncIterator]()
  /** @type {AsyncIterableIterator<Uint8Array>} A generator would queue `return` behind a pending `next`. */
  const recorded = {
    [Symbol.asyncIterator]: () => recorded,
    async next() {
      try {
        const result = await iterator.next()
        if (result.done) hasEnded ||= !isClosed
        else {
          if (size < HEAD_BYTES) headBuffers.push(copyBytes(result.value.subarray(0, HEAD_BYTES - size)))
          size += result.value.length
        }
        return result
      } catch (error) {
        failure ??= { error }
        throw error
      }
    },
    async return() {
      isClosed = true
      return (await iterator.return?.()) ?? { done: true, value: undefined }
    },
  }
  function getContent() {
    if (failure) throw failure.error
    if (hasEnded) return { head: concatBytes(headBuffers), size }
    const message = `The store's "write" returned before it had read all of ${quote(id)}. It must read its source to the end.`
    throw new ChunkcryptError('STORE_FAILED', message)
  }
  return { recorded, getContent }
}

/**
 * @param {string} method
 * @param {string} id
 * @param {unknown} result What a built-in method resolved to.
 * @returns {StoreWritten}
 */
export function requireVersion(method, id, result) {
  const version = getNamedVersion(result)
  if (version === undefined) throw createUnconfirmedError(method, id, 'it named no version')
  return /** @type {StoreWritten} */ (result)
}

/**
 * Runs a custom store's `write`, `copy` or `replaceHeader`, and rejects with STORE_FAILED unless it took effect.
 * @param {{ store: Store, method: string, id: string, conditions: StoreWriteOptions }} target
 * @param {() => Promise<any>} change
 * @param {() => Content} getContent Returns what `change` must have stored.
 * @returns {Promise<StoreWritten>}
 */
export async function confirmWrite({ store, method, id, conditions }, change, getContent) {
  const initial = await readInitialState(store, id, conditions.signal)
  // The store may ignore the conditions that it declares.
  if (initial) checkConditions(id, initial.version, conditions)
  const result = await change()
  const namedVersion = getNamedVersion(result)
  const { head, size } = getContent()
  let actual
  try {
    // The object is published, so the signal does not apply.
    actual = await readHead(store, id, { length: head.length }).catch(ignoreNotFound)
  } catch (error) {
    // Write-only credentials cannot read, and a concurrent write can interrupt the read.
    if (namedVersion !== undefined) return { version: namedVersion }
    if (hasCode(error, 'CHANGED')) return { version: crypto.randomUUID() }
    throw createUnconfirmedError(method, id, 'it named no version, and the object cannot be read', error)
  }

  if (actual && haveSameStart(actual.head, head, head.length)) {
    if (actual.head.length === head.length && actual.size === (size ?? actual.size))
      return { version: actual.version, otherLinks: result?.otherLinks }
    throw createUnconfirmedError(method, id, `the object has ${actual.size} bytes instead of ${size ?? head.length}`)
  }
  // If a concurrent change has superseded this write, the object is in a third state: neither the initial one nor this.
  const isSuperseded =
    initial !== undefined &&
    actual?.version !== initial.version &&
    (actual ? actual.version !== namedVersion && haveSameStart(head, actual.head, SIGNATURE_BYTES) : namedVersion)
  // The random version matches no object.
  if (isSuperseded) return { version: namedVersion ?? crypto.randomUUID() }
  throw createUnconfirmedError(method, id, actual ? 'the object has other content' : 'the object does not exist')
}

/**
 * Runs a custom store's `remove`, and rejects with STORE_FAILED if the same version still exists.
 * @param {{ store: Store, id: string, conditions: StoreWriteOptions }} target
 * @param {() => Promise<unknown>} remove
 */
export async function confirmRemoval({ store, id, conditions }, remove) {
  const initial = await readInitialState(store, id)
  if (initial?.version !== undefined) checkConditions(id, initial.version, conditions)
  await remove()
  // A missing object is checked last, so that the store can report that it does not support the condition.
  if (initial) checkConditions(id, initial.version, conditions)
  const actual = await readHead(store, id, { length: 0 }).catch(ignoreNotFound)
  if (actual && (!initial || actual.version === initial.version)) {
    throw createUnconfirmedError('remove', id, 'the object still exists')
  }
}
