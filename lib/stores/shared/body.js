import { raceAbort } from '../../abort.js'
import { createMissingBytesError } from '../errors.js'

/**
 * @param {number} start
 * @param {number} end Exclusive, or Infinity.
 * @returns {string} The value of a Range header.
 */
export const formatRangeHeader = (start, end) => `bytes=${start}-${Number.isSafeInteger(end) ? end - 1 : ''}`

/**
 * @param {string | null | undefined} header
 * @returns {{ start: number, end: number, size: number } | undefined} `end` is exclusive.
 */
export function parseContentRange(header) {
  const match = /^bytes (\d+)-(\d+)\/(\d+)$/i.exec(header ?? '')
  return match ? { start: Number(match[1]), end: Number(match[2]) + 1, size: Number(match[3]) } : undefined
}

/** @type {AsyncIterable<Uint8Array>} */
export const EMPTY_BODY = { async *[Symbol.asyncIterator]() {} }

/**
 * The abort reason with which a released body cancels its requests. No caller sees it, and the default is slow to create.
 */
export const RELEASED = new Error('The body was released')

/**
 * Creates a body that meets the store contract: it yields exactly the range or throws, and is released on every exit path.
 * @param {object} range
 * @param {string} range.id
 * @param {number} range.start
 * @param {number} range.end Exclusive, and more than `start`.
 * @param {AbortSignal} [range.signal]
 * @param {(position: number) => Promise<Uint8Array | undefined>} range.pull The bytes that start at `position`.
 * @param {(isComplete: boolean) => void} [range.release] Called once, with true if the whole range was yielded.
 * @returns {AsyncIterableIterator<Uint8Array>}
 */
export function createBody({ id, start, end, signal, pull, release }) {
  let position = start
  let isOpen = true
  /** @type {{ error: unknown } | undefined} */
  let failure
  /** @type {IteratorResult<Uint8Array>} */
  const done = { done: true, value: undefined }
  const onAbort = () => close({ error: signal?.reason })

  /** @param {{ error: unknown }} [reason] */
  function close(reason) {
    if (!isOpen) return
    isOpen = false
    failure = reason
    signal?.removeEventListener('abort', onAbort)
    release?.(position === end)
  }

  if (signal?.aborted) onAbort()
  else signal?.addEventListener('abort', onAbort)

  return {
    [Symbol.asyncIterator]() {
      return this
    },
    async next() {
      try {
        const buffer = isOpen ? await raceAbort(pull(position), signal) : undefined
        if (isOpen) {
          if (!buffer || position + buffer.length > end) throw createMissingBytesError(id)
          position += buffer.length
          if (position === end) close()
          return { done: false, value: buffer }
        }
      } catch (error) {
        close({ error })
      }
      if (failure) throw failure.error
      return done
    },
    async return() {
      close()
      return done
    },
  }
}
