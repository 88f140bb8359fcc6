import fs from 'node:fs'
import { loadTimeSetter } from '../native/times.js'

/** @import { Timestamp } from './timestamps.js' */

/** The most by which `setModifiedTime` rounds down without native calls, for times until the year 2106. */
export const PORTABLE_TIME_ERROR_NS = 1000

/**
 * Sets an mtime, exactly if native calls are available, and otherwise up to `PORTABLE_TIME_ERROR_NS` earlier. It is never
 * rounded up, because a build tool would then take a stale target for up to date.
 * @param {number | string | Buffer} file A descriptor or a path. A symbolic link is not followed.
 * @param {Timestamp} time
 */
export function setModifiedTime(file, { mtime, nanoseconds = 0 }) {
  let seconds = mtime + nanoseconds / 1e9
  // libuv truncates the fraction towards zero, which can round a negative time up.
  const error = mtime < 0 && nanoseconds > 0 ? 1 : (seconds - mtime) * 1e9 - nanoseconds
  // Loading the native calls takes milliseconds, so a time that a double holds exactly does not need them.
  const setExactTime = error === 0 ? undefined : loadTimeSetter()
  if (setExactTime) return setExactTime(file, mtime, nanoseconds)
  if (error > 0) seconds -= (Math.abs(seconds) + 1) * Number.EPSILON
  // `node:fs` replaces a negative number with the current time, but not a numeric string.
  const time = seconds < 0 ? String(seconds) : seconds
  if (typeof file === 'number') fs.futimesSync(file, Date.now() / 1000, time)
  else fs.lutimesSync(file, Date.now() / 1000, time)
}
