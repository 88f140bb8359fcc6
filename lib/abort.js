/**
 * Settles as `promise` does, or rejects with `signal.reason` when `signal` aborts first. An abort does not cancel the
 * operation behind `promise`, whose result is then discarded.
 * @template T
 * @param {PromiseLike<T> | T} promise
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export function raceAbort(promise, signal) {
  if (!signal) return Promise.resolve(promise)
  return new Promise((resolve, reject) => {
    const onAbort = () => reject(signal.reason)
    if (signal.aborted) onAbort()
    signal.addEventListener('abort', onAbort, { once: true })
    Promise.resolve(promise)
      .then(resolve, reject)
      .then(() => signal.removeEventListener('abort', onAbort))
  })
}

/**
 * Resolves after `delayMs`, or rejects with `signal.reason`. Unlike `node:timers/promises`, it also runs in browsers.
 * @param {number} delayMs
 * @param {AbortSignal} [signal]
 * @returns {Promise<void>}
 */
export function sleep(delayMs, signal) {
  const { promise, resolve } = /** @type {PromiseWithResolvers<void>} */ (Promise.withResolvers())
  const timer = setTimeout(resolve, delayMs)
  return raceAbort(promise, signal).finally(() => clearTimeout(timer))
}

/**
 * Yields the values of `source`, and throws `signal.reason` when `signal` aborts, even during a pending read.
 * @template T
 * @param {AsyncIterable<T>} source
 * @param {AbortSignal} [signal]
 * @returns {AsyncGenerator<T, void>}
 */
export async function* iterateUntilAborted(source, signal) {
  const iterator = source[Symbol.asyncIterator]()
  try {
    for (;;) {
      signal?.throwIfAborted()
      const next = await raceAbort(iterator.next(), signal)
      if (next.done) return
      yield next.value
    }
  } finally {
    // A generator queues `return` behind a pending `next`, so after an abort it might never settle.
    const returned = iterator.return?.().catch(() => {})
    if (!signal?.aborted) await returned
  }
}

/**
 * Creates a controller whose signal also aborts when `parent` does. Unlike with `AbortSignal.any`, a long-lived `parent`
 * retains no reference to it after `detach`.
 * @param {AbortSignal} [parent]
 * @returns {{ signal: AbortSignal, abort: (reason?: unknown) => void, detach: () => void }}
 */
export function createChildController(parent) {
  const controller = new AbortController()
  const onParentAbort = () => controller.abort(parent?.reason)
  if (parent?.aborted) onParentAbort()
  parent?.addEventListener('abort', onParentAbort)
  return {
    signal: controller.signal,
    abort: (reason) => controller.abort(reason),
    detach: () => parent?.removeEventListener('abort', onParentAbort),
  }
}
