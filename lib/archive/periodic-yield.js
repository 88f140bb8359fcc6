import { setImmediate as yieldToEventLoop } from 'node:timers/promises'

const YIELD_INTERVAL_MS = 2

/**
 * For a loop of synchronous file operations, which would otherwise delay signals and worker replies.
 * @returns {() => Promise<void> | undefined} Yields to the event loop once per interval, and otherwise returns undefined.
 */
export function createPeriodicYield() {
  let lastYieldTime = performance.now()
  return () => {
    if (performance.now() - lastYieldTime < YIELD_INTERVAL_MS) return undefined
    return yieldToEventLoop().then(() => void (lastYieldTime = performance.now()))
  }
}
