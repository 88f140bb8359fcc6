// InputReader's adapters for each kind of source: how to read it, close it, and detect lost bytes.

import { createDetachedBufferError, createTypeError } from '../arguments.js'
import { watchForeignStream } from './foreign-streams.js'
import { createNodeStreamReader, isNodeStream } from './node-stream-reader.js'
import { createSourceConsumedError, usedSources } from './source-reader.js'

export { createSourceConsumedError }

/** @import { Reader, SourceRules } from './source-reader.js' */
/** @import { DataSource } from './pump.js' */

const noop = () => {}

/**
 * The iterables that have yielded a value.
 * @type {WeakSet<object>}
 */
const nonEmptyIterables = new WeakSet()

/** @type {WeakSet<object>} */
const onDemandIterables = new WeakSet()

/**
 * Exempts `iterable` from the read that starts an async iterable when it is acquired. It is for this package's own
 * generators, which lose no data by starting late.
 * @template {object} Buffers
 * @param {Buffers} iterable
 * @returns {Buffers}
 */
export function startOnDemand(iterable) {
  onDemandIterables.add(iterable)
  return iterable
}

/**
 * @param {any} source
 * @returns {source is ReadableStream<Uint8Array>}
 */
const isWebStream = (source) => typeof source?.getReader === 'function'

/**
 * The standard has no property for whether a web stream is disturbed, but the Response constructor throws on one.
 * @param {ReadableStream} stream
 */
function isDisturbed(stream) {
  try {
    return new Response(stream).bodyUsed
  } catch {
    return true
  }
}

/**
 * This uses `getReader`, because not every browser can iterate a web stream.
 * @param {ReadableStream<Uint8Array>} stream
 * @param {SourceRules} rules
 * @returns {Reader}
 */
function createWebStreamReader(stream, { hasSize, isContainer }) {
  const wasRead = isDisturbed(stream)
  // A web stream has no `unshift`, so consumed bytes are lost.
  if (stream.locked || (wasRead && !hasSize && !isContainer)) throw createSourceConsumedError()
  const reader = stream.getReader()
  let isFirst = true
  return {
    wasRead,
    check({ done }) {
      // Another reader has consumed the stream to its end, or cancelled it.
      if (wasRead && isFirst && done) throw createSourceConsumedError()
      isFirst = false
    },
    next: () => /** @type {Promise<IteratorResult<Uint8Array>>} */ (reader.read()),
    close: () => reader.cancel(),
    unlock: () => reader.releaseLock(),
  }
}

/**
 * @param {any} iterable
 * @param {SourceRules} rules
 * @returns {Reader}
 */
function createIterableReader(iterable, rules) {
  const checkStream = typeof iterable.on === 'function' ? watchForeignStream(iterable, rules) : undefined
  const isAsync = Boolean(iterable[Symbol.asyncIterator])
  const iterator = iterable[isAsync ? Symbol.asyncIterator : Symbol.iterator]()
  if (usedSources.has(iterator)) throw createSourceConsumedError()
  usedSources.add(iterator)
  if (checkStream && iterable.pipe) usedSources.add(iterable)

  /** @returns {Promise<IteratorResult<unknown>>} */
  async function readNext() {
    const result = iterator.next()
    // `for await` also awaits the values of a synchronous iterator.
    return isAsync || result.done ? result : { done: false, value: await result.value }
  }
  // A generator starts now, as in `pipeline`. A stream inside it, such as a child's output, may otherwise drop its bytes.
  let firstRead = isAsync && !onDemandIterables.has(iterable) ? readNext() : undefined
  const wasRead = nonEmptyIterables.has(iterable)
  firstRead?.then((result) => result?.done || nonEmptyIterables.add(iterable), noop)
  let isFirst = true
  return {
    wasRead,
    next() {
      const read = firstRead ?? (isAsync ? iterator.next() : readNext())
      firstRead = undefined
      return read
    },
    check(result) {
      const { done } = result
      checkStream?.(result)
      // A new iterator that yields nothing wraps a source that an earlier call has consumed.
      if (isFirst && done && wasRead) throw createSourceConsumedError()
      if (isFirst && !done) nonEmptyIterables.add(iterable)
      isFirst = false
    },
    close: () => (typeof iterable.destroy === 'function' ? iterable.destroy() : iterator.return?.()),
  }
}

/**
 * @param {string | ArrayBuffer | ArrayBufferView} value
 * @param {number} sizeHint
 * @returns {Reader}
 */
function createValueReader(value, sizeHint) {
  const iterator = [value].values()
  /** @param {IteratorResult<unknown>} result */
  function check({ done }) {
    if (!done && typeof value !== 'string' && value.byteLength < sizeHint) throw createDetachedBufferError()
  }
  return { next: () => iterator.next(), check, close: noop, sizeHint }
}

/**
 * Acquires `source` synchronously. Throws BODY_CONSUMED if another reader has locked it or consumed bytes from it.
 * @param {DataSource} source
 * @param {SourceRules} rules
 * @returns {Reader}
 */
export function createSourceReader(source, rules) {
  const input = /** @type {any} */ (source)
  if (isNodeStream(input)) return createNodeStreamReader(input, rules)
  if (isWebStream(input)) return createWebStreamReader(input, rules)
  if (typeof input === 'string') return createValueReader(input, input.length)
  if (input instanceof ArrayBuffer || ArrayBuffer.isView(input)) return createValueReader(input, input.byteLength)
  if (input?.[Symbol.asyncIterator]) return createIterableReader(input, rules)
  if (typeof input?.stream === 'function') return { ...createSourceReader(input.stream(), rules), sizeHint: input.size }
  // The caller may clear or refill an array as soon as the call returns.
  if (Array.isArray(input)) return createIterableReader([...input], rules)
  if (input?.[Symbol.iterator]) return createIterableReader(input, rules)
  throw createTypeError('source', 'bytes, a string, a Blob or a stream', source)
}
