// The one loop over many objects: any listing, a bounded number of operations at once, and one report.
//
// Invariants:
// - When the loop ends, for whatever reason, no operation is pending and the listing is closed.
// - The caller's signal gets one listener, however many operations run. Each operation gets a signal of its own, so
//   that the listeners which stores and drivers add never accumulate on one signal.

import { loadPMap } from '#platform'
import { ChunkcryptError } from './errors.js'

/**
 * @typedef {object} LoopOptions
 * @property {number} concurrency How many operations may run concurrently.
 * @property {boolean} [preserveOrder] If true, the default, results come in the order of the listing, and a slow
 *   operation delays the start of later ones. If false, each result comes as soon as it is ready.
 * @property {AbortSignal} [signal]
 */

/**
 * Runs an operation on each item, a few at a time. An error from the operation or from the listing ends the loop.
 * @template Item, Result
 * @param {AsyncIterable<Item> | Iterable<Item>} items
 * @param {(item: Item, signal?: AbortSignal) => Promise<Result>} operation It should use its `signal` argument.
 * @param {LoopOptions} options
 * @returns {AsyncGenerator<Result, void>}
 */
export async function* mapBounded(items, operation, { concurrency, preserveOrder = true, signal }) {
  /** @type {Map<Promise<Result>, AbortController | undefined>} */
  const running = new Map()
  const abortAll = () => running.forEach((controller) => controller?.abort(signal?.reason))

  /** @param {Item} item */
  async function startOperation(item) {
    signal?.throwIfAborted()
    const controller = signal && new AbortController()
    const result = operation(item, controller?.signal)
    running.set(result, controller)
    // The operation may have aborted the caller's signal before it could be registered.
    if (signal?.aborted) abortAll()
    return result.finally(() => running.delete(result))
  }

  const { pMapIterable } = await loadPMap()
  const listing = (async function* () {
    yield* items
  })()
  signal?.throwIfAborted()
  signal?.addEventListener('abort', abortAll)
  try {
    yield* /** @type {AsyncIterable<Result>} */ (pMapIterable(listing, startOperation, { concurrency, preserveOrder }))
    signal?.throwIfAborted()
  } finally {
    await Promise.allSettled([...running.keys(), listing.return()])
    signal?.removeEventListener('abort', abortAll)
  }
}

/**
 * The result for one object. An operation may add fields of its own.
 * @typedef {{ id: string, outcome: string, error?: unknown }} Outcome
 */

/**
 * Processes one object, and resolves to the outcome, or to undefined for an object that the report should not mention.
 * @template Item
 * @typedef {(item: Item, signal?: AbortSignal) => Promise<{ outcome: string } | undefined>} Operation
 */

/**
 * @typedef {object} JobOptions
 * @property {(outcome: any, item: any) => unknown} [onOutcome] Awaited for each object that the report counts. If it throws,
 *   the job ends.
 * @property {(error: unknown) => boolean} [isFatal] Selects the errors that end the job. By default, only an abort does.
 */

/**
 * An operation on many objects, which continues after one of them has failed, and counts the outcomes.
 * @template {string} Name
 */
export class BulkJob {
  #options
  #counts
  /** @type {{ id: string, error: unknown }[]} */
  #failed = []

  /**
   * @param {Name[]} outcomes The outcomes to count, apart from "failed".
   * @param {LoopOptions & JobOptions} options
   */
  constructor(outcomes, options) {
    this.#options = options
    this.#counts = /** @type {Record<Name, number>} */ (Object.fromEntries(outcomes.map((name) => [name, 0])))
  }

  /**
   * Processes one listing. A job may process several, and has one report for them all.
   * @template {{ id: string }} Item
   * @param {AsyncIterable<Item> | Iterable<Item>} items
   * @param {Operation<Item>} operation
   * @returns {Promise<this>}
   */
  async run(items, operation) {
    const { signal, isFatal, onOutcome } = this.#options
    /** @type {(item: Item, signal?: AbortSignal) => Promise<{ item: Item, result?: Outcome }>} */
    async function runOperation(item, ownSignal) {
      try {
        const result = await operation(item, ownSignal)
        return { item, result: result && { id: item.id, ...result } }
      } catch (error) {
        signal?.throwIfAborted()
        if (isFatal?.(error)) throw error
        return { item, result: { id: item.id, outcome: 'failed', error } }
      }
    }
    for await (const { item, result } of mapBounded(items, runOperation, this.#options)) {
      if (!result) continue
      if (result.outcome === 'failed') this.#failed.push({ id: result.id, error: result.error })
      else this.#counts[/** @type {Name} */ (result.outcome)]++
      await onOutcome?.(result, item)
    }
    return this
  }

  /** @returns {Record<Name, number> & { failed: { id: string, error: unknown }[] }} */
  get report() {
    return { ...this.#counts, failed: this.#failed }
  }
}

/** If this pass still finds work, another program is still writing or moving the objects. */
const MAX_PASS_COUNT = 6

/**
 * @typedef {object} Pass
 * @property {number} number Starts at 1.
 * @property {() => void} recordChange Call it for each object that needed work, or that was listed and then missing. In
 *   the last permitted pass it throws CHANGED, so a call inside a job's operation reports that object as failed.
 */

const createPassLimitError = () =>
  new ChunkcryptError(
    'CHANGED',
    `Objects were still being written or moved after ${MAX_PASS_COUNT} passes over the listing, so others may have ` +
      'been missed. Stop or reconfigure every program that writes them, then retry.',
  )

/**
 * Repeats a bulk operation until a pass finds nothing to do. A listing is not a snapshot: an object that is moved from
 * an id after the cursor to one before it appears under neither. So there are always at least two passes.
 * @param {(pass: Pass) => Promise<unknown>} runPass Starts a new listing, and processes the listing.
 * @param {{ stablePassCount?: number }} [options] How many consecutive passes must find nothing to do. Default 1.
 */
export async function repeatUntilStable(runPass, { stablePassCount = 1 } = {}) {
  let lastChangedPass = 0
  for (let number = 1; number <= Math.max(2, lastChangedPass + stablePassCount); number++) {
    await runPass({
      number,
      recordChange() {
        if (number >= MAX_PASS_COUNT) throw createPassLimitError()
        lastChangedPass = number
      },
    })
  }
}
