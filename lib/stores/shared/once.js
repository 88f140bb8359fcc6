/**
 * Returns a function that runs `initialize` once for all its callers. After a rejection, the next call retries it.
 * @param {() => Promise<void>} initialize
 * @returns {() => Promise<void>}
 */
export function memoizeAsync(initialize) {
  /** @type {Promise<void> | undefined} */
  let promise
  return () =>
    (promise ??= initialize().catch((error) => {
      promise = undefined
      throw error
    }))
}
