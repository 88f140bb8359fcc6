// Removes an object, and determines the outcome if the response is lost.

import { createIgnoredRequestError } from './change-sender.js'
import { ignoreResponses } from './failures.js'
import { acquireRemovalLock } from './removal-lock.js'

/** @import { Target } from './bucket.js' */
/** @import { ChangeSender } from './change-sender.js' */

/**
 * @param {ChangeSender} sender
 * @param {Target} target
 */
export async function removeObject(sender, target) {
  const { bucket } = sender
  const { key: Key, version } = target
  // A first request shows whether the server is Amazon's, whose conditions need no probe.
  if (version !== undefined && !bucket.hostname) await bucket.findObject(target)
  await using resources = new AsyncDisposableStack()
  resources.use(await acquireLockIfRequired(sender, target))
  let isIndeterminate = false
  try {
    const { $metadata } = await sender.send(
      'DeleteObject',
      target,
      () => (isIndeterminate = true),
      (condition, options) => bucket.call('DeleteObject', { Key, ...condition }, options),
    )
    // S3 acknowledges a removal with 204. Any server can send an empty 200.
    if ($metadata?.httpStatusCode !== 200) return
  } catch (error) {
    if (version === undefined) return ignoreResponses('NoSuchKey')(error)
    // A removal leaves no id to check. After a lost response, it counts as successful if the object is gone.
    if (!isIndeterminate || (await bucket.findObject(target))) throw sender.translateConditionError(error, target)
    return
  }
  if (await bucket.findObject(target)) throw createIgnoredRequestError('DeleteObject', target.name)
}

/**
 * @param {ChangeSender} sender
 * @param {Target} target
 * @returns {Promise<AsyncDisposable | undefined>} The lock of removal-lock.js, if removing `target` needs it.
 */
async function acquireLockIfRequired({ bucket, support, prefix, singleWriter }, target) {
  if (target.version === undefined || singleWriter) return
  const condition = await support.getConditionHeaders('DeleteObject', target)
  if (await support.rejectsRemovalOfMissingObject(condition ?? {})) return
  return acquireRemovalLock({ bucket, support, prefix }, target.key, () => bucket.headObject(target))
}
