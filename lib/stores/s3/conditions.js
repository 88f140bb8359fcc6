// Encodes a condition in the form that the server enforces, or refuses it. probe.js finds out which form that is.

import { raceAbort } from '../../abort.js'
import { ChunkcryptError, quote } from '../../errors.js'
import { ignoreError } from '../errors.js'
import { hasErrorResponse } from './failures.js'
import { IF_ABSENT, IF_UNCHANGED, probeCondition, probeRemovalOfMissingObject } from './probe.js'

/** @import { Bucket, Target } from './bucket.js' */
/** @import { ConditionHeaders, ConditionalOperation } from './probe.js' */

/**
 * @param {Pick<Target, 'version' | 'overwrite'>} target
 * @returns {boolean}
 */
export const hasCondition = ({ version, overwrite }) => version !== undefined || overwrite === false

/** Detects which conditions one server enforces. Each kind is probed once, on first use. */
export class ConditionSupport {
  #store
  /** @type {Map<string, Promise<{ result: any }>>} */
  #probes = new Map()
  /** Whether the credentials have been denied the HEAD that shows that an object is absent. */
  isHeadDenied = false

  /**
   * @param {Bucket} bucket
   * @param {string} prefix The prefix under which the store may write.
   * @param {boolean} singleWriter
   */
  constructor(bucket, prefix, singleWriter) {
    this.#store = { bucket, prefix, singleWriter }
  }

  /**
   * Rejects with UNSUPPORTED unless the server is known to enforce the condition, or a precheck can replace it.
   * @param {ConditionalOperation} operation
   * @param {Target} target Without a `version`, the condition is that the object is absent.
   * @returns {Promise<ConditionHeaders | undefined>} The headers that make the server enforce the condition, if any do.
   */
  async getConditionHeaders(operation, target) {
    const { bucket, prefix } = this.#store
    const { version, signal } = target
    const { service } = bucket
    const candidates = version === undefined ? IF_ABSENT : IF_UNCHANGED
    if (service?.conditionalOperations.includes(operation)) return candidates[0](version ?? '')
    const canPrecheck = this.canPrecheck(target)
    let reason
    if (service) {
      reason = `${service.name} has no conditional ${operation === 'DeleteObject' ? 'deletes' : 'writes'}, so it cannot`
    } else if (!canPrecheck || version !== undefined) {
      const kind = `${operation} ${version === undefined ? 'if absent' : 'if unchanged'}`
      try {
        const encode = await this.#probeOnce(
          kind,
          () => probeCondition(this.#store, operation, candidates, signal),
          signal,
        )
        if (encode) return encode(version ?? '')
      } catch (error) {
        if (!hasErrorResponse(error, 403) || (operation === 'DeleteObject' && !canPrecheck)) throw error
        reason = `The credentials may not write ${quote(`${prefix}.chunkcrypt-probe-*`)}, to test that this S3 server can`
      }
    }
    if (!canPrecheck) throw this.createUnsupportedError(target, reason)
  }

  /**
   * @param {Target} target
   * @returns {boolean} Whether a HEAD just before the request can replace the server's check of the condition.
   */
  canPrecheck({ version }) {
    return this.#store.singleWriter && (version !== undefined || !this.isHeadDenied)
  }

  /**
   * @param {Target} target
   * @param {string} [reason] The start of the message.
   */
  createUnsupportedError({ name, version }, reason = 'This S3 server cannot') {
    const remedies = [
      version === undefined && this.isHeadDenied && 'allow the credentials to read and list objects',
      !this.#store.singleWriter && 'set the store option "singleWriter"',
    ].filter(Boolean)
    const message = [
      `${reason} check that ${quote(name)} is ${version === undefined ? 'absent' : 'unchanged'} atomically with the change.`,
      remedies.length > 0 && `If there is no concurrent writer, ${remedies.join(', and ')}.`,
      version === undefined && 'Otherwise allow overwriting (-f).',
    ]
    return Object.assign(new ChunkcryptError('UNSUPPORTED', message.filter(Boolean).join(' ')), { isStoreLimit: true })
  }

  /**
   * @param {ConditionHeaders} condition An If-Match in the encoding that the server enforces.
   * @returns {Promise<boolean>} Whether a DELETE with that condition fails if the object does not exist.
   */
  rejectsRemovalOfMissingObject(condition) {
    return this.#probeOnce('DeleteObject if missing', () => probeRemovalOfMissingObject(this.#store, condition))
  }

  /**
   * @template Result
   * @param {string} kind
   * @param {() => Promise<Result>} runProbe
   * @param {AbortSignal} [signal]
   * @returns {Promise<Result>}
   */
  async #probeOnce(kind, runProbe, signal) {
    while (this.#probes.has(kind)) {
      // Another caller's probe may fail for its own reason, such as its signal. This caller then runs its own probe.
      const outcome = await raceAbort(Promise.resolve(this.#probes.get(kind)).catch(ignoreError), signal)
      if (outcome) return outcome.result
    }
    const probe = runProbe().then(
      (result) => ({ result }),
      (error) => {
        this.#probes.delete(kind)
        throw error
      },
    )
    this.#probes.set(kind, probe)
    return (await probe).result
  }
}
