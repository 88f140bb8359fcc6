// The notice about an unresponsive server.

import { getElement } from './status.js'

const STALL_TIMEOUT_MS = 5000

/** @type {Set<StallTimer>} */
const expiredTimers = new Set()

function renderStallNotice() {
  getElement('stall').textContent = expiredTimers.size > 0 ? 'The server is slow or not responding. Still waiting…' : ''
}

/** Displays a notice when a transfer has made no progress for STALL_TIMEOUT_MS. */
export class StallTimer {
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer

  restart() {
    this.stop()
    this.#timer = setTimeout(() => {
      expiredTimers.add(this)
      renderStallNotice()
    }, STALL_TIMEOUT_MS)
  }

  stop() {
    clearTimeout(this.#timer)
    if (expiredTimers.delete(this)) renderStallNotice()
  }
}

/**
 * Runs a transfer under a StallTimer.
 * @template T
 * @param {(onProgress: () => void) => Promise<T>} transfer
 * @returns {Promise<T>}
 */
export function watchTransfer(transfer) {
  const timer = new StallTimer()
  timer.restart()
  return transfer(() => timer.restart()).finally(() => timer.stop())
}
