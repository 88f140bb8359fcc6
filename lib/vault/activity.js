// Observing a vault's operations: the tracing channel, and the count of pending operations that `idle` waits for.

import { tracingChannel } from '#platform'
import { isId } from '../stores/id.js'

/** @import { VaultState } from './state.js' */

/**
 * The message of the tracing channel `chunkcrypt.vault`. It never holds a key, plaintext or metadata.
 * @typedef {object} VaultEvent
 * @property {string} operation The name of the vault's method.
 * @property {string} [id]
 * @property {string} [to] The destination of a copy or a move.
 * @property {string} [prefix]
 * @property {number} [bytes] The number of plaintext bytes, set when the operation ends.
 * @property {number} [count] The number of objects that were listed, removed or rekeyed.
 * @property {number} [failedCount] The length of the report's `failed`.
 * @property {unknown} [error]
 */

const channel = tracingChannel('chunkcrypt.vault')

/** @type {(vault: VaultState) => boolean} The parts of unfinished uploads are internal, so they are not traced. */
export const isTraced = (vault) => channel.hasSubscribers && !vault.isStaging

/** @type {(file: { size: number }) => Partial<VaultEvent>} */
const summarizeFile = ({ size }) => ({ bytes: size })

/** @type {Record<string, ((result: any) => Partial<VaultEvent>) | undefined>} What an event shows of each result. */
const RESULT_SUMMARIES = {
  put: summarizeFile,
  copy: summarizeFile,
  move: summarizeFile,
  verify: summarizeFile,
  get: ({ length }) => ({ bytes: length }),
  removeAll: ({ removed, failed }) => ({ count: removed, failedCount: failed.length }),
  rekey: ({ rekeyed, failed }) => ({ count: rekeyed, failedCount: failed.length }),
  sweep: ({ removed }) => ({ count: removed }),
}

/**
 * Runs `operation`, and publishes `event` if the channel has a subscriber.
 * @template T
 * @param {VaultState} vault
 * @param {VaultEvent} event
 * @param {(vault: VaultState) => Promise<T>} operation Called synchronously.
 * @returns {Promise<T>}
 */
export function traceOperation(vault, event, operation) {
  if (!isTraced(vault)) return operation(vault)
  // The arguments are not validated yet, and one in the wrong position may be plaintext or a key.
  for (const name of /** @type {const} */ (['id', 'to', 'prefix'])) {
    const value = event[name]
    if (typeof value !== 'string' || !isId(name === 'prefix' ? `${value}x` : value)) delete event[name]
  }
  /** @type {T} */
  let result
  // `tracePromise` publishes what this resolves to, so the result is passed around it.
  async function runWithoutResult() {
    result = await operation(vault)
    Object.assign(event, RESULT_SUMMARIES[event.operation]?.(result))
  }
  return channel.tracePromise(runWithoutResult, event).then(() => result)
}

/**
 * Traces a generator from its first `next` to its end. It adds up the items in `event.bytes` if that is set, and otherwise
 * counts them in `event.count`.
 * @template T
 * @param {VaultState} vault
 * @param {VaultEvent} event
 * @param {AsyncGenerator<T>} generator
 * @returns {AsyncGenerator<T>}
 */
export function traceIteration(vault, event, generator) {
  async function* generateTraced() {
    const { promise, resolve, reject } = Promise.withResolvers()
    const tracing = traceOperation(vault, event, () => promise).catch(() => {})
    try {
      for await (const item of generator) {
        if (event.bytes === undefined) event.count = (event.count ?? 0) + 1
        else event.bytes += /** @type {Uint8Array} */ (item).length
        yield item
      }
    } catch (error) {
      reject(error)
      throw error
    } finally {
      resolve(undefined)
      await tracing
    }
  }
  return isTraced(vault) ? generateTraced() : generator
}

/**
 * An operation whose source was abandoned never settles. Its promise is then collected, which ends the operation.
 * @type {FinalizationRegistry<() => void>}
 */
const abandonedOperations = new FinalizationRegistry((endOperation) => endOperation())

/** Counts a vault's pending operations, so that an app can wait for them before it exits. */
export class ActivityTracker {
  #pendingCount = 0
  /** @type {(() => void)[]} */
  #idleWaiters = []

  /**
   * Increments the count of pending operations.
   * @returns {() => void} Decrements it. Idempotent.
   */
  begin() {
    let hasEnded = false
    this.#pendingCount++
    return () => {
      if (hasEnded) return
      hasEnded = true
      this.#endOperation()
    }
  }

  /**
   * Counts `promise` as pending until it settles or is garbage collected. The caller must still handle a rejection.
   * @template T
   * @param {Promise<T>} promise
   * @returns {Promise<T>} Settles as `promise` does.
   */
  track(promise) {
    const endOperation = this.begin()
    abandonedOperations.register(promise, endOperation, endOperation)
    return promise.finally(() => {
      abandonedOperations.unregister(endOperation)
      endOperation()
    })
  }

  /**
   * Counts `generator` as pending only during a `next` or `return` call, so an abandoned generator does not block `idle`.
   * @template T
   * @param {AsyncGenerator<T>} generator
   * @returns {AsyncGenerator<T>} The same object.
   */
  trackSteps(generator) {
    const next = generator.next.bind(generator)
    const closeGenerator = generator.return.bind(generator)
    generator.next = () => this.watch(next())
    generator.return = (value) => this.watch(closeGenerator(value))
    return generator
  }

  /**
   * A cheaper `track`, for a promise that is always awaited. It suppresses Node's unhandled rejection report.
   * @template T
   * @param {Promise<T>} promise
   * @returns {Promise<T>} The same promise.
   */
  watch(promise) {
    this.#pendingCount++
    promise.then(this.#endOperation, this.#endOperation)
    return promise
  }

  #endOperation = () => {
    if (--this.#pendingCount > 0 || this.#idleWaiters.length === 0) return
    for (const resolveWaiter of this.#idleWaiters.splice(0)) resolveWaiter()
  }

  /** Resolves when no operation is pending, including those that started during the wait. */
  async idle() {
    do {
      if (this.#pendingCount > 0) await new Promise((resolve) => this.#idleWaiters.push(() => resolve(undefined)))
      // Yield one event loop turn, because the continuation of the last operation may start another.
      await new Promise((resolve) => setTimeout(resolve))
    } while (this.#pendingCount > 0)
  }
}
