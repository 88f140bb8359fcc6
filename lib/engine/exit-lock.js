// koffi aborts the process if a thread is terminated while it loads, and `process.exit` terminates every worker. So an exit
// waits for the workers that are loading native calls, and no worker starts to load them afterwards.

import { getEnvironmentData, setEnvironmentData } from 'node:worker_threads'

const ENVIRONMENT_KEY = 'chunkcrypt:exit-lock'
const [LOADING_COUNT, IS_EXITING] = [0, 1]
/** Bounds the wait for a worker that died while it held the lock. */
const EXIT_TIMEOUT_MS = 5000

let isRegistered = false

/** Call it before starting workers. */
export function registerExitLock() {
  if (isRegistered) return
  isRegistered = true
  const words = new Int32Array(new SharedArrayBuffer(8))
  setEnvironmentData(ENVIRONMENT_KEY, words)
  process.once('exit', () => {
    Atomics.store(words, IS_EXITING, 1)
    for (let count; (count = Atomics.load(words, LOADING_COUNT)) > 0;) {
      if (Atomics.wait(words, LOADING_COUNT, count, EXIT_TIMEOUT_MS) === 'timed-out') return
    }
  })
}

/**
 * Runs `load` in a worker, and delays an exit of the process until it returns.
 * @template Result
 * @param {() => Result} load
 * @returns {Result}
 */
export function withExitLock(load) {
  const words = /** @type {Int32Array} */ (getEnvironmentData(ENVIRONMENT_KEY))
  Atomics.add(words, LOADING_COUNT, 1)
  try {
    if (Atomics.load(words, IS_EXITING)) throw new Error('the process is exiting')
    return load()
  } finally {
    Atomics.sub(words, LOADING_COUNT, 1)
    Atomics.notify(words, LOADING_COUNT)
  }
}
