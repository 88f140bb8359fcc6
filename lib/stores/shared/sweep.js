// The rule by which every store's sweep distinguishes a dead upload from a live one.

import { setTimeout as sleep } from 'node:timers/promises'
import { checkDuration } from '../../durations.js'
import { HEARTBEAT_MS } from '../../heartbeat.js'

/**
 * Unfinished work in a store, whose writer may be alive or dead.
 * @typedef {object} Orphan
 * @property {string} key
 * @property {number} seen The time of its last heartbeat, or 0 if that is unknown.
 * @property {boolean} [isDead] Its writer is known to be gone, so there is no need to watch it.
 */

/** How long a sweep watches an upload for a heartbeat. */
const WATCH_MS = 4 * HEARTBEAT_MS
const MIN_POLL_INTERVAL_MS = 25
const MAX_POLL_INTERVAL_MS = HEARTBEAT_MS / 2
/** An age compares two machines' clocks, so a small one may be skew. An age this large is trusted without watching. */
const DEAD_AGE_THRESHOLD_MS = 15 * 60_000

/** @param {number} timestampMs */
export const getAgeMs = (timestampMs) => Math.max(0, Date.now() - timestampMs)

/** @param {Orphan} orphan */
const mayBeAlive = ({ seen, isDead }) => !isDead && (seen === 0 || getAgeMs(seen) < DEAD_AGE_THRESHOLD_MS)

/**
 * Removes dead uploads. An upload shows that it is alive by a heartbeat in the store, so that a sweep from any process
 * can distinguish it from a dead one, however slow its source is and however small `olderThan`.
 * @template {Orphan} Entry
 * @param {number | string} olderThan
 * @param {() => Promise<Entry[]>} list All unfinished work, live or not.
 * @param {(orphan: Entry) => Promise<unknown>} remove
 * @param {AbortSignal} [signal]
 * @returns {Promise<{ removed: number }>}
 */
export async function sweepDeadUploads(olderThan, list, remove, signal) {
  const minAgeMs = checkDuration('olderThan', olderThan)
  let staleUploads = (await list()).filter(({ seen }) => getAgeMs(seen) >= minAgeMs)
  for (let watchedMs = 0; watchedMs < WATCH_MS && staleUploads.some(mayBeAlive);) {
    const intervalMs = Math.min(watchedMs || MIN_POLL_INTERVAL_MS, MAX_POLL_INTERVAL_MS, WATCH_MS - watchedMs)
    await sleep(intervalMs, undefined, { signal })
    watchedMs += intervalMs
    const latestHeartbeats = new Map((await list()).map(({ key, seen }) => [key, seen]))
    staleUploads = staleUploads.filter(({ key, seen }) => latestHeartbeats.get(key) === seen)
  }
  for (const orphan of staleUploads) await remove(orphan)
  return { removed: staleUploads.length }
}
