// Temporary files, and how a sweep distinguishes live ones from those orphaned by a killed process.
//
// A temporary file's name identifies its writer process. A sweep on the same machine can therefore check whether that
// process exists, even if it is suspended. A sweep on another machine cannot, so the writer also updates the file's
// timestamps periodically, as a heartbeat.

import fs from 'node:fs/promises'
import { basename, join } from 'node:path'
import { startHeartbeat } from '../heartbeat.js'
import { resolveParentSegments } from './directory-path.js'
import { CLAIM_NAME_PATTERN, createClaimName, activeClaims, getHeartbeatTimeout } from './lock-owner.js'

/** @import { Timestamp } from './timestamps.js' */

/** The second alternative matches names of 16 random hex digits, which identify no writer. */
export const TEMPORARY_NAME_PATTERN = /^\.chunkcrypt-([0-9a-f]{16}(?:_[0-9a-f]+){4}|[0-9a-f]{16})\.tmp$/

/**
 * @typedef {object} TemporaryReservation
 * @property {string} path For the caller to create, and then to rename or remove.
 * @property {(modified: Timestamp) => Promise<void>} setModified Sets an mtime that the heartbeat preserves.
 * @property {() => Promise<void>} stopHeartbeat Call immediately before the rename.
 * @property {() => void} release Call on every exit path. A file that remains at `path` may then be swept.
 */

/**
 * @param {string} directory
 * @returns {Promise<TemporaryReservation>}
 */
export async function reserveTemporaryFile(directory) {
  const claim = await createClaimName()
  const path = join(resolveParentSegments(directory), `.chunkcrypt-${claim.replaceAll('-', '_')}.tmp`)
  activeClaims.add(claim)
  let stopHeartbeat = startHeartbeat(() => fs.lutimes(path, new Date(), new Date()))
  return {
    path,
    async setModified(time) {
      const { setModifiedTime } = await import('./set-time.js')
      const updateTimestamps = async () => setModifiedTime(path, time)
      await stopHeartbeat()
      stopHeartbeat = startHeartbeat(updateTimestamps)
      await updateTimestamps()
    },
    stopHeartbeat: () => stopHeartbeat(),
    release() {
      stopHeartbeat()
      activeClaims.delete(claim)
    },
  }
}

/**
 * @param {string} path Its name matches `TEMPORARY_NAME_PATTERN`.
 * @returns {Promise<'alive' | 'dead' | 'unseen' | 'unnamed'>} "unseen": the writer is on another machine, or the system
 *   cannot identify its process. "unnamed": the file name identifies no writer.
 */
export async function getWriterStatus(path) {
  const claim = TEMPORARY_NAME_PATTERN.exec(basename(path))?.[1].replaceAll('_', '-') ?? ''
  if (!CLAIM_NAME_PATTERN.test(claim)) return 'unnamed'
  const heartbeatTimeout = await getHeartbeatTimeout(claim)
  return heartbeatTimeout === 0 ? 'dead' : heartbeatTimeout === Infinity ? 'alive' : 'unseen'
}

/**
 * Returns the name of the file that a sweep creates in a temporary directory before it removes some of the contents. A
 * writer that only appeared dead finds it there after its rename.
 * @param {string} directoryName Matches `TEMPORARY_NAME_PATTERN`.
 * @returns {string}
 */
export const getSweepMarkerName = (directoryName) => `${directoryName}.swept`
