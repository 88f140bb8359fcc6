// Some servers map keys to directories, and acknowledge writes that they cannot represent:
//
// - Writing "a/b" destroys the object "a" on SeaweedFS. MinIO keeps both, but omits "a/b" from listings.
// - SeaweedFS omits the directories ".uploads" and "*.versions" from listings, and MinIO omits "*__XLDIR__".
//
// A write to such a key is refused, unless a probe shows that the server lists it. Other keys need no probe, and
// neither do the hosted services of services.js.

import { ChunkcryptError, quote } from '../../errors.js'
import { EXTENSION } from '../id.js'
import { RequestFailure } from '../network/failures.js'
import { hasErrorResponse, ignoreResponses } from './failures.js'
import { listsProbeObjects } from './probe.js'

/** @import { Bucket, Target } from './bucket.js' */

const NESTED_KEYS = ['object', 'object/nested']
/** For each kind of directory name, the keys that the server must be able to list together. */
const DIRECTORY_PROBES = [
  { matches: (/** @type {string} */ name) => name.endsWith(EXTENSION), keys: NESTED_KEYS },
  { matches: (/** @type {string} */ name) => name.endsWith('.versions'), keys: ['object.versions/nested'] },
  { matches: (/** @type {string} */ name) => name === '.uploads', keys: ['.uploads/nested'] },
  { matches: (/** @type {string} */ name) => name.endsWith('__XLDIR__'), keys: ['object__XLDIR__/nested'] },
]

/**
 * The credentials may be write-only or limited to the prefix, and some servers answer a HEAD of a directory with no ETag.
 * @param {unknown} error
 * @returns {undefined}
 */
function ignorePermanentFailure(error) {
  if (!(error instanceof RequestFailure) || error.isTemporary) throw error
}

/** Checks that one server can store a key without destroying or hiding an object. */
export class KeyLayout {
  #bucket
  #prefix
  /** @type {Map<string[], boolean>} */
  #probeResults = new Map()
  #isPrefixChecked = false

  /**
   * @param {Bucket} bucket
   * @param {string} prefix The prefix under which the store may write.
   */
  constructor(bucket, prefix) {
    this.#bucket = bucket
    this.#prefix = prefix
  }

  /**
   * Rejects with INVALID_ID if the server cannot store `target.key`. An edit of an existing object is always allowed.
   * @param {Target} target
   */
  async checkKey(target) {
    if (target.version !== undefined) return
    await this.#checkPrefix(target)
    await this.#checkNestedObjects(target)
    await this.#checkDirectoryNames(target, target.key.slice(this.#prefix.length))
  }

  /**
   * @param {Target} target
   * @param {string} path Each of its segments but the last is a directory.
   * @param {{ mayBeDenied?: boolean }} [options]
   */
  async #checkDirectoryNames(target, path, options) {
    for (const name of path.split('/').slice(0, -1)) {
      const probe = DIRECTORY_PROBES.find(({ matches }) => matches(name))
      if (probe) await this.#requireSupport(target, probe.keys, `a directory named ${quote(name)}`, options)
    }
  }

  /**
   * Checks that no directory of the prefix is an object, can become one, or is omitted from a listing of its parent.
   * @param {Target} target
   */
  async #checkPrefix(target) {
    if (this.#isPrefixChecked) return
    for (const { index } of this.#prefix.matchAll(/(?<=[^/])\//g)) {
      if (this.#bucket.service) break
      const key = this.#prefix.slice(0, index)
      const object = await this.#bucket
        .call('HeadObject', { Key: key }, { signal: target.signal })
        .catch(ignorePermanentFailure)
      // The probe runs beside the object, because a probe below it could destroy it.
      const probePrefix = key.slice(0, key.lastIndexOf('/') + 1)
      if (object?.ContentLength)
        await this.#requireSupport(target, NESTED_KEYS, `the object ${quote(key)}`, { probePrefix })
    }
    // These probes write below the prefix, so they must follow the search for an object that they would destroy.
    await this.#checkDirectoryNames(target, this.#prefix, { mayBeDenied: true })
    this.#isPrefixChecked = true
  }

  /**
   * Checks that `target.key` is not also a directory. An id's key needs no check, as `checkKey` refuses such directories.
   * @param {Target} target
   */
  async #checkNestedObjects(target) {
    const { key, signal } = target
    if (key.endsWith(EXTENSION) || this.#bucket.service) return
    const listing = await this.#bucket
      .call('ListObjectsV2', { Prefix: `${key}/`, MaxKeys: 1, EncodingType: 'url' }, { signal })
      .catch(ignorePermanentFailure)
    if (listing?.Contents?.length) await this.#requireSupport(target, NESTED_KEYS, `the object ${quote(key)}`)
  }

  /**
   * @param {Target} target
   * @param {string[]} keys
   * @param {string} parent Describes the directory or object that has keys below it.
   * @param {{ probePrefix?: string, mayBeDenied?: boolean }} [options] `mayBeDenied` allows the write if the
   *   credentials may not run the probe.
   */
  async #requireSupport(target, keys, parent, { probePrefix = this.#prefix, mayBeDenied = false } = {}) {
    const bucket = this.#bucket
    if (!bucket.hostname) await bucket.findObject(target).catch(ignoreResponses(403))
    if (bucket.service) return
    let reason = 'This S3 server loses or does not list objects if a key is'
    try {
      const isSupported = this.#probeResults.get(keys) ?? (await listsProbeObjects(bucket, probePrefix, keys))
      this.#probeResults.set(keys, isSupported)
      if (isSupported) return
    } catch (error) {
      if (!hasErrorResponse(error, 403)) throw error
      if (mayBeDenied) return
      reason = 'The credentials may not list and delete probe objects, to test that this S3 server supports a key'
    }
    throw new ChunkcryptError(
      'INVALID_ID',
      `Cannot write ${quote(target.name)}. ${reason} below ${parent}. Use another name.`,
    )
  }
}
