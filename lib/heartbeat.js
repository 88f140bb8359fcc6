/** The interval at which a long operation signals to other processes that it is still running. */
export const HEARTBEAT_MS = 3000

/** @typedef {{ send: () => Promise<unknown>, pending?: Promise<unknown> }} Heartbeat */

/**
 * This is a separate function so that the timer's closure holds no strong reference to the heartbeat.
 * @param {WeakRef<Heartbeat>} reference
 */
function startTimer(reference) {
  const timer = setInterval(() => {
    const heartbeat = reference.deref()
    if (!heartbeat) return clearInterval(timer)
    heartbeat.pending ??= heartbeat
      .send()
      .catch(() => {})
      .finally(() => (heartbeat.pending = undefined))
  }, HEARTBEAT_MS)
  return timer.unref()
}

/**
 * Calls `sendHeartbeat` at each interval, never concurrently. A rejection is ignored, because the operation itself then
 * fails with the same cause.
 *
 * The heartbeat also stops when the returned function is garbage-collected. That happens to an operation whose source
 * can never end, such as a transform whose upstream has disconnected, and it lets a sweep remove the operation's data.
 * @param {() => Promise<unknown>} sendHeartbeat
 * @returns {() => Promise<void>} Stops the heartbeat, and resolves once no call is pending.
 */
export function startHeartbeat(sendHeartbeat) {
  /** @type {Heartbeat} */
  const heartbeat = { send: sendHeartbeat }
  const timer = startTimer(new WeakRef(heartbeat))
  return async () => {
    clearInterval(timer)
    await heartbeat.pending
  }
}
