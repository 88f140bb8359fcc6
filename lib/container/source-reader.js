// The interface between InputReader and its adapters, and the state and errors that they share.

import { ChunkcryptError } from '../errors.js'

/**
 * @typedef {object} Reader
 * @property {() => IteratorResult<unknown> | Promise<IteratorResult<unknown>>} next
 * @property {() => unknown} close Ends a source that was not read to its end.
 * @property {(step: IteratorResult<unknown>) => void} [check] Called with each result of `next`. Throws if the source
 *   is known to be incomplete.
 * @property {() => void} [unlock] Releases the source to its owner without closing it.
 * @property {boolean} [wasRead] Whether the source had been read from before it was acquired.
 * @property {number} [sizeHint]
 */

/**
 * @typedef {object} SourceRules
 * @property {boolean} hasSize A length check will detect missing bytes.
 * @property {boolean} [isUpload] The source must be read from its first byte.
 * @property {boolean} [isContainer] The header check will detect missing leading bytes.
 */

/**
 * Whether `value` yields its bytes incrementally, as a stream, a Blob or an iterable does.
 * @param {any} value
 * @returns {value is Exclude<import('./pump.js').DataSource, Uint8Array | ArrayBuffer | string>}
 */
export function isStream(value) {
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return false
  return [Symbol.asyncIterator, Symbol.iterator, 'getReader', 'stream'].some(
    (name) => typeof value[name] === 'function',
  )
}

/** @type {IteratorResult<any>} */
export const DONE = { done: true, value: undefined }

/**
 * The streams and iterators that have been acquired. Each can be read only once. A web stream tracks that itself.
 * @type {WeakSet<object>}
 */
export const usedSources = new WeakSet()

export const createSourceConsumedError = () =>
  new ChunkcryptError(
    'BODY_CONSUMED',
    'The source has already been read, by an earlier call or by another reader. Create a new stream or iterator for ' +
      'each call, pass it in the event loop turn in which you receive it or pause it until then, and attach no other reader.',
  )

/** @param {string} reason Completes "The source ...". */
export const createTruncatedSourceError = (reason) =>
  new ChunkcryptError('TRUNCATED', `The source ${reason}. Send it again in full.`)
