// Some servers answer a conditional DELETE of a missing object with success. Two concurrent removals of one version
// would then both succeed, and so would two moves. On such a server, a conditional removal holds a lock object while it
// checks the version and deletes.

import { setTimeout as sleep } from 'node:timers/promises'
import { sha256 } from '../../crypto/node/primitives.js'
import { ignoreError } from '../errors.js'
import { isStale } from './failures.js'

/** @import { Bucket } from './bucket.js' */
/** @import { ConditionSupport } from './conditions.js' */

const OWNER = 'chunkcrypt-owner'
const POLL_INTERVAL_MS = 50
/** A holder sends two requests. A lock that is unchanged for this many request timeouts is taken over. */
const STALE_LOCK_TIMEOUT_FACTOR = 2

/**
 * @param {{ bucket: Bucket, support: ConditionSupport, prefix: string }} store
 * @param {string} objectKey
 * @param {() => Promise<unknown>} checkVersion Runs before each attempt, and ends the wait by throwing.
 * @returns {Promise<AsyncDisposable>}
 */
export async function acquireRemovalLock({ bucket, support, prefix }, objectKey, checkVersion) {
  const key = `${prefix}.chunkcrypt-lock-${Buffer.from(/** @type {Uint8Array} */ (sha256(Buffer.from(objectKey)))).toString('hex', 0, 16)}`
  const owner = crypto.randomUUID()
  /** @param {{ VersionId?: string }} lock In a versioned bucket, naming the version leaves no delete marker. */
  const toDisposable = ({ VersionId }) => ({
    async [Symbol.asyncDispose]() {
      const version = VersionId && VersionId !== 'null' ? { VersionId } : undefined
      /** @param {object} [input] */
      const deleteLock = (input) => bucket.call('DeleteObject', { Key: key, ...input })
      await deleteLock(version)
        .catch(() => version && deleteLock())
        .catch(ignoreError)
    },
  })

  /** @type {{ version?: string, since: number } | undefined} */
  let holder
  for (;;) {
    await checkVersion()
    const isAbandoned = holder && performance.now() - holder.since > STALE_LOCK_TIMEOUT_FACTOR * bucket.timeout
    const condition = await support.getConditionHeaders('PutObject', {
      name: key,
      key,
      version: isAbandoned ? holder?.version : undefined,
    })
    try {
      const input = { Key: key, Body: Buffer.from(owner), Metadata: { [OWNER]: owner }, ...condition }
      return toDisposable(await bucket.call('PutObject', input))
    } catch (error) {
      if (!isStale(error)) throw error
    }
    const lock = await bucket.findObject({ name: key, key })
    // The response to an earlier attempt was lost.
    if (lock?.Metadata?.[OWNER] === owner) return toDisposable(lock)
    if (lock?.ETag !== holder?.version) holder = lock && { version: lock.ETag, since: performance.now() }
    await sleep(POLL_INTERVAL_MS)
  }
}
