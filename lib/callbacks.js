// User callbacks that an operation calls without awaiting them, such as `onProgress` and `onWarning`.

import { raceAbort } from './abort.js'
import { checkObject, checkOptionalFunction } from './arguments.js'

/**
 * Accepts a promise of any realm, but no other thenable: `then` starts a lazy query, and waits for a Fastify reply's end.
 * @param {any} value
 * @returns {value is Promise<unknown>}
 */
export const isPromise = (value) => value?.[Symbol.toStringTag] === 'Promise'

/**
 * Makes one operation fail if any of its callbacks throws or rejects. An unhandled rejection would end the process, and
 * an ignored one would report success for an `onError` that rethrows.
 */
export class CallbackGuard {
  /** @type {Set<Promise<unknown>>} */
  #pendingCalls = new Set()
  /** @type {{ error: unknown } | undefined} */
  #firstFailure

  /**
   * Validates the option `name`. After `callback` has failed, each further call throws that error.
   * @template {((...parameters: any[]) => unknown) | undefined} Callback
   * @param {string} name
   * @param {Callback} callback
   * @returns {Callback}
   */
  wrapCallback(name, callback) {
    if (!checkOptionalFunction(name, callback) || !callback) return callback
    /** @type {{ error: unknown } | undefined} */
    let failure
    /** @param {unknown} error */
    const recordFailure = (error) => {
      failure ??= { error }
      this.#firstFailure ??= failure
    }
    /** @param {unknown[]} parameters */
    const guardedCallback = (...parameters) => {
      if (failure) throw failure.error
      try {
        const result = callback(...parameters)
        if (!isPromise(result)) return
        /** @type {Promise<unknown>} */
        const call = result.catch(recordFailure).then(() => this.#pendingCalls.delete(call))
        this.#pendingCalls.add(call)
      } catch (error) {
        recordFailure(error)
        throw error
      }
    }
    return /** @type {Callback} */ (guardedCallback)
  }

  /**
   * @template Options
   * @param {Options} options
   * @param {(keyof Options & string)[]} names
   * @returns {Options} A copy, in which `wrapCallback` is applied to each of `names`.
   */
  wrapOptions(options, names) {
    /** @type {any} */
    const guardedOptions = { ...checkObject('options', options) }
    for (const name of names) {
      const callback = /** @type {any} */ (options[name])
      if (callback !== undefined) guardedOptions[name] = this.wrapCallback(name, callback)
    }
    return guardedOptions
  }

  /**
   * Waits for every promise that a callback has returned, and rejects with the first failure. Call it before the
   * operation publishes its output or reports success.
   * @param {AbortSignal} [signal]
   */
  async waitForCalls(signal) {
    if (this.#pendingCalls.size > 0) await raceAbort(Promise.all(this.#pendingCalls), signal)
    if (this.#firstFailure) throw this.#firstFailure.error
  }
}

/**
 * Runs `operation` with the callbacks `names` of `options` under a CallbackGuard.
 * @template {{ signal?: AbortSignal }} Options
 * @template Result
 * @param {Options} options
 * @param {(keyof Options & string)[]} names
 * @param {(options: Options) => Promise<Result>} operation
 * @returns {Promise<Result>}
 */
export async function withGuardedCallbacks(options, names, operation) {
  const guard = new CallbackGuard()
  const result = await operation(guard.wrapOptions(options, names))
  await guard.waitForCalls(options.signal)
  return result
}
