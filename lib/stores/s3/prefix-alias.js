// MinIO ignores a key's leading slash. SeaweedFS also resolves "//", "." and "..", and reads a backslash as a slash. Both
// do so for an object's key, but not for a listing's prefix. That listing is empty although the store has objects.

import { ChunkcryptError, quote } from '../../errors.js'
import { normalizePrefix } from '../location.js'
import { ignoreResponses } from './failures.js'
import { listEveryKey } from './list.js'

/** @import { Bucket } from './bucket.js' */

/**
 * @param {Bucket} bucket
 * @param {string} prefix
 * @param {string} normalizedPrefix
 * @returns {Promise<boolean>} Whether an object below `normalizedPrefix` is readable below `prefix`, but not listed there.
 */
async function isAlias(bucket, prefix, normalizedPrefix) {
  /** @param {string} key */
  const findObject = (key) => bucket.findObject({ name: key, key })
  for await (const { key } of listEveryKey(bucket, normalizedPrefix)) {
    const aliasKey = prefix + key.slice(normalizedPrefix.length)
    if (await findObject(aliasKey)) {
      if (!(await listEveryKey(bucket, aliasKey).next()).done) return false
      if (await findObject(aliasKey)) return true
    } else if (await findObject(key)) return false
    // The object was removed concurrently, so the next one is tested.
  }
  return false
}

/**
 * Rejects with INVALID_ID if the server lists the objects of `prefix` under another prefix. It sends no request for a
 * normalized prefix, and never writes.
 * @param {Bucket} bucket
 * @param {string} prefix
 */
export async function checkPrefixIsListable(bucket, prefix) {
  for (const normalizedPrefix of new Set([prefix, prefix.replaceAll('\\', '/')].map(normalizePrefix))) {
    if (normalizedPrefix === prefix || bucket.service) continue
    if (!(await isAlias(bucket, prefix, normalizedPrefix).catch(ignoreResponses(400, 403)))) continue
    throw new ChunkcryptError(
      'INVALID_ID',
      `This S3 server does not list the prefix ${quote(prefix)}, because it stores those objects under ` +
        `${quote(normalizedPrefix)}. Use that prefix.`,
    )
  }
}
