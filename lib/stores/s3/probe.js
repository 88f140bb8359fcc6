// Servers differ in how they handle If-Match and If-None-Match on a write or a delete. Some reject these headers, some
// ignore them, and Ceph 16 fails every If-Match unless its ETag is unquoted. Support can only be detected by probing with
// a temporary object: a condition is supported if the server both accepts a true one and rejects a false one.
// Where a temporary object could not be removed, a permanent one is used instead, which every later probe reuses.

import { ignoreError } from '../errors.js'
import { hasErrorResponse, ignoreResponses, ignoreUnavailable, isStale } from './failures.js'
import { MultipartUpload } from './multipart.js'

/** @import { Bucket, CallOptions } from './bucket.js' */

/** @typedef {'PutObject' | 'CompleteMultipartUpload' | 'DeleteObject'} ConditionalOperation */
/** @typedef {{ IfMatch?: string, IfNoneMatch?: string }} ConditionHeaders */
/** @typedef {(etag: string) => ConditionHeaders} ConditionEncoder One encoding of a condition as headers. */

/** @type {ConditionEncoder[]} The standard one comes first. */
export const IF_UNCHANGED = [(etag) => ({ IfMatch: etag }), (etag) => ({ IfMatch: etag.replaceAll('"', '') })]
/** @type {ConditionEncoder[]} */
export const IF_ABSENT = [() => ({ IfNoneMatch: '*' })]

const NON_MATCHING_ETAG = `"${'0'.repeat(32)}"`
const MAX_PROBE_ATTEMPTS = 3

/** The object on which a probe tests a condition. */
class ProbeObject {
  #bucket
  #key
  #options
  /** @type {(string | undefined)[]} In a versioned bucket, every step leaves a version. */
  #versions = []

  /**
   * @param {Bucket} bucket
   * @param {string} prefix
   * @param {AbortSignal} [signal] Stops outage retries, but cancels no request, so that no object is leaked.
   * @param {string} [name] The end of its key.
   */
  constructor(bucket, prefix, signal, name = crypto.randomUUID()) {
    this.#bucket = bucket
    this.#key = `${prefix}.chunkcrypt-probe-${name}`
    this.#options = { retrySignal: signal }
  }

  /**
   * Writes or removes the probe object with `operation`.
   * @param {ConditionalOperation} operation
   * @param {ConditionHeaders} [condition]
   * @param {CallOptions['onIndeterminateResult']} [onIndeterminateResult]
   * @returns {Promise<{ ETag?: string }>}
   */
  async sendRequest(operation, condition = {}, onIndeterminateResult = undefined) {
    const [Key, Body, options] = [this.#key, Buffer.alloc(1), { ...this.#options, onIndeterminateResult }]
    const upload = new MultipartUpload(this.#bucket, { name: Key, key: Key, signal: options.retrySignal }, {})
    const requests = {
      PutObject: () => this.#bucket.call('PutObject', { Key, Body, ...condition }, options),
      DeleteObject: () => this.#bucket.call('DeleteObject', { Key, ...condition }, options),
      CompleteMultipartUpload: () => upload.send(Body, 0).then(() => upload.complete(condition, options)),
    }
    /** @type {{ ETag?: string, VersionId?: string }} */
    const output = await requests[operation]().finally(() => upload.abort())
    this.#versions.push(output.VersionId)
    return output
  }

  async exists() {
    return Boolean(await this.#bucket.findObject({ name: this.#key, key: this.#key }, this.#options))
  }

  /** @returns {Promise<boolean>} False if a version remains. */
  async cleanUp() {
    await this.sendRequest('DeleteObject').catch(ignoreError)
    return this.removeVersions()
  }

  /** @returns {Promise<boolean>} False if a version remains. */
  async removeVersions() {
    // The oldest versions go first, so that a version that is locked stays hidden behind its delete marker.
    for (const VersionId of this.#versions.splice(0).filter((id) => id && id !== 'null')) {
      if (!(await this.#bucket.call('DeleteObject', { Key: this.#key, VersionId }, this.#options).catch(ignoreError)))
        return false
    }
    return true
  }
}

/**
 * @param {ProbeObject} probeObject It does not exist yet, and it may exist afterwards.
 * @param {ConditionalOperation} operation
 * @param {ConditionEncoder} encode
 * @returns {Promise<boolean>}
 */
async function passesTrueCondition(probeObject, operation, encode) {
  for (let attempt = 1; ; attempt++) {
    const { ETag = '' } = IF_ABSENT.includes(encode) ? {} : await probeObject.sendRequest('PutObject')
    let isIndeterminate = false
    try {
      await probeObject.sendRequest(operation, encode(ETag), () => (isIndeterminate = true))
      return true
    } catch (error) {
      if (!isIndeterminate && hasErrorResponse(error, 400, 412, 501)) return false
      if (!isIndeterminate || attempt === MAX_PROBE_ATTEMPTS) throw error
    }
    // A response was lost. The retry may have been rejected only because the first attempt succeeded.
    if (IF_ABSENT.includes(encode)) await probeObject.sendRequest('DeleteObject')
  }
}

/**
 * @param {ProbeObject} probeObject
 * @param {ConditionalOperation} operation
 * @param {ConditionEncoder} encode
 * @returns {Promise<boolean>}
 */
const rejectsFalseCondition = (probeObject, operation, encode) =>
  probeObject.sendRequest(operation, encode(NON_MATCHING_ETAG)).then(
    () => false,
    (error) => isStale(error) || (hasErrorResponse(error, 400, 501) ? false : Promise.reject(error)),
  )

/**
 * @param {ProbeObject} probeObject
 * @param {ConditionalOperation} operation
 * @param {ConditionEncoder[]} candidates
 * @returns {Promise<ConditionEncoder | undefined>} The first candidate that works.
 */
async function findEncoder(probeObject, operation, candidates) {
  for (const encode of candidates) {
    if (!(await passesTrueCondition(probeObject, operation, encode))) continue
    if (operation === 'DeleteObject') await probeObject.sendRequest('PutObject')
    return (await rejectsFalseCondition(probeObject, operation, encode)) ? encode : undefined
  }
}

/**
 * Whether If-None-Match must be probed on the permanent object. Once that exists, a probe is one rejected request.
 * @param {Bucket} bucket
 * @param {ProbeObject} permanentObject
 * @param {AbortSignal} [retrySignal]
 */
async function prefersPermanentObject(bucket, permanentObject, retrySignal) {
  if ((await permanentObject.exists().catch(ignoreResponses(403))) !== false) return true
  const lock = await bucket.call('GetObjectLockConfiguration', {}, { retrySignal }).catch(ignoreUnavailable)
  return Boolean(lock?.ObjectLockConfiguration?.Rule)
}

/**
 * @param {{ bucket: Bucket, prefix: string, singleWriter: boolean }} store
 * @param {ConditionalOperation} operation
 * @param {ConditionEncoder[]} candidates
 * @param {AbortSignal} [signal]
 * @returns {Promise<ConditionEncoder | undefined>} The first candidate that the server enforces.
 */
export async function probeCondition({ bucket, prefix, singleWriter }, operation, candidates, signal) {
  const temporaryObject = new ProbeObject(bucket, prefix, signal)
  const permanentObject = new ProbeObject(bucket, prefix, signal, operation)
  // MinIO accepts If-Match on a write if the object is missing, so an edit could undo a removal.
  const testsMissingObject = candidates === IF_UNCHANGED && operation !== 'DeleteObject' && !singleWriter

  async function probePermanentObject() {
    if (candidates === IF_ABSENT) {
      // If the object does not exist yet, the first request creates it.
      const isRejected = () => rejectsFalseCondition(permanentObject, operation, candidates[0])
      return (await isRejected()) || (await isRejected()) ? candidates[0] : undefined
    }
    const encode = await findEncoder(permanentObject, operation, candidates)
    if (!encode || !testsMissingObject) return encode
    // This object exists only if an earlier probe has failed.
    const missingObject = new ProbeObject(bucket, prefix, signal, 'missing')
    if (await missingObject.exists().catch(ignoreResponses(403))) return undefined
    return (await rejectsFalseCondition(missingObject, operation, encode)) ? encode : undefined
  }

  if (candidates === IF_ABSENT && (await prefersPermanentObject(bucket, permanentObject, signal)))
    return probePermanentObject()
  try {
    // Credentials without delete permission fail here, before the probe creates an object that they could not remove.
    await temporaryObject.sendRequest('DeleteObject')
  } catch (error) {
    if (operation === 'DeleteObject' || !hasErrorResponse(error, 403)) throw error
    return probePermanentObject()
  }
  try {
    const encode = await findEncoder(temporaryObject, operation, candidates)
    if (!encode || !testsMissingObject) return encode
    await temporaryObject.sendRequest('DeleteObject')
    return (await rejectsFalseCondition(temporaryObject, operation, encode)) ? encode : undefined
  } finally {
    // The permanent object keeps later probes from leaving more versions.
    if (!(await temporaryObject.cleanUp()) && candidates === IF_ABSENT)
      await permanentObject.sendRequest('PutObject').catch(ignoreError)
  }
}

/**
 * @param {{ bucket: Bucket, prefix: string }} store
 * @param {ConditionHeaders} condition
 * @returns {Promise<boolean>} Whether the server rejects the DELETE.
 */
export async function probeRemovalOfMissingObject({ bucket, prefix }, condition) {
  const probeObject = new ProbeObject(bucket, prefix)
  try {
    await probeObject.sendRequest('DeleteObject', condition)
  } catch (error) {
    if (isStale(error)) return true
    throw error
  }
  await probeObject.removeVersions()
  return false
}

/**
 * @param {Bucket} bucket
 * @param {string} prefix
 * @param {string[]} paths Written in this order, below a temporary directory.
 * @returns {Promise<boolean>} Whether a listing of that directory has all of them.
 */
export async function listsProbeObjects(bucket, prefix, paths) {
  const directory = crypto.randomUUID()
  const listDirectory = () => bucket.call('ListObjectsV2', { Prefix: `${prefix}.chunkcrypt-probe-${directory}/` })
  const probeObjects = paths.map((path) => new ProbeObject(bucket, prefix, undefined, `${directory}/${path}`))
  // Credentials that may not list or delete fail here, before the probe creates an object.
  await listDirectory()
  await probeObjects[0].sendRequest('DeleteObject')
  try {
    for (const probeObject of probeObjects) await probeObject.sendRequest('PutObject')
    return (await listDirectory()).Contents?.filter(({ Size }) => Size).length === paths.length
  } finally {
    for (const probeObject of probeObjects.toReversed()) await probeObject.cleanUp()
  }
}
