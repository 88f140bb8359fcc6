// InputReader's adapter for Node streams. An end is clean only if Node's `finished()` reports it so.

import { checkChildExit, wasHttp2Reset, watchStreamEnd } from '#platform'
import { ChunkcryptError, hasCode } from '../errors.js'
import { getDecodingError, watchDecoder } from './lossy-decoding.js'
import { createSourceConsumedError, createTruncatedSourceError, DONE, usedSources } from './source-reader.js'

/** @import { Readable } from 'node:stream' */
/** @import { Reader, SourceRules } from './source-reader.js' */

/**
 * A Node stream, with the properties by which requests and form parts signal truncation. Node has no public property
 * for a stream's pipes, or for whether it has pushed its end.
 * @typedef {Readable & { method?: string, aborted?: boolean, rstCode?: number, truncated?: boolean,
 *   fd?: unknown, _dumped?: boolean, headers?: Record<string, unknown>,
 *   _readableState?: { pipes?: unknown[], ended?: boolean, endEmitted?: boolean, pipesCount?: number,
 *   resumeScheduled?: boolean } }} NodeStream
 */

/**
 * Uses duck typing, because streams from the `readable-stream` package are not instances of Node's class.
 * @param {any} source
 * @returns {source is NodeStream}
 */
export const isNodeStream = (source) => source?.readableFlowing !== undefined && Boolean(source[Symbol.asyncIterator])

/**
 * Whether another reader has consumed bytes from `stream`. A paused stream is read from its current position, as in
 * `pipeline`: its owner may have peeked and called `unshift`, or deliberately consumed a header.
 * @param {NodeStream} stream
 * @param {SourceRules} rules
 * @param {number} [ownPipeCount] How many of the pipes of `stream` lead to the caller.
 */
export function hasLostBytes(stream, { hasSize, isUpload }, ownPipeCount = 0) {
  const state = stream._readableState
  // Version 3 of readable-stream does not record reads, so a flow that started in an earlier tick counts as one.
  if (stream.readableDidRead === undefined) {
    const hasFlowed = Boolean(stream.readableFlowing || state?.pipesCount) && !state?.resumeScheduled
    return Boolean(state?.endEmitted) || (hasFlowed && !hasSize)
  }
  if (hasSize) return false
  // A stream that has ended without data may have emitted an error, which it does not record.
  if (stream.readableEnded && !stream.aborted) return true
  // A piped stream emits data without an explicit read, even while it is paused by backpressure.
  const isFlowing = stream.readableFlowing || Number(state?.pipes?.length) > ownPipeCount
  return stream.readableDidRead && (isUpload || isFlowing)
}

/**
 * The MongoDB driver ends a download normally if it is aborted, or if its file's last chunks are missing, as after a
 * concurrent delete. Only its private state has the offset that it reached, and the range's `end`, which is 0 by default.
 * That state has no `file` if the file is empty, or if `abort`, which destroys the stream, preceded the file's lookup.
 * @param {NodeStream & { s?: { chunks?: unknown, file?: { length: number }, bytesRead: number,
 *   options?: { end?: number } } }} stream
 * @param {boolean} isDestroyedBeforeEnd
 */
function isIncompleteGridfsDownload({ s: state, _readableState }, isDestroyedBeforeEnd) {
  if (!state?.chunks || !_readableState?.ended) return false
  if (!state.file) return isDestroyedBeforeEnd
  return state.bytesRead < (state.options?.end || state.file.length)
}

/**
 * If a response ends before its request has been read from, Node discards the rest of the body and ends it normally.
 * Only `_dumped` records that.
 * @param {NodeStream} stream It has ended.
 * @param {number} [receivedBytes] The body is complete if this equals its Content-Length.
 * @returns {Error | undefined}
 */
function getDiscardedBodyError({ _dumped, method, headers }, receivedBytes) {
  if (!_dumped || typeof method !== 'string' || Number(headers?.['content-length']) === receivedBytes) return undefined
  return createTruncatedSourceError('was discarded by Node, because its response had ended')
}

/**
 * If Node has no stream for the type of descriptor 0, `process.stdin` is a plain Readable that ends without reading it.
 * @param {NodeStream} stream It has ended.
 * @returns {Error | undefined}
 */
function getUnsupportedStdinError(stream) {
  if (stream.fd !== 0 || stream.constructor.name !== 'Readable' || stream.readableDidRead) return undefined
  const message =
    'The stdin stream is empty, because Node does not read a block device, a directory or a datagram socket.'
  return new ChunkcryptError('UNSUPPORTED', `${message} Pass fs.createReadStream('', { fd: 0 }).`)
}

/**
 * An HTTP/2 stream that was reset ends as if it were complete, and so does a form part over busboy's limit.
 * @param {NodeStream} stream
 * @param {boolean} isDestroyedBeforeEnd
 * @returns {Error | undefined}
 */
function getTruncationError(stream, isDestroyedBeforeEnd) {
  if (stream.aborted || stream.rstCode || wasHttp2Reset(stream)) return createTruncatedSourceError('was aborted')
  if (isIncompleteGridfsDownload(stream, isDestroyedBeforeEnd))
    return createTruncatedSourceError('ended before the last chunk of its GridFS file')
  if (!stream.truncated) return undefined
  return new ChunkcryptError('TOO_LARGE', "The source was truncated at its form parser's size limit.")
}

/**
 * Detects the losses for which a stream emits no error.
 * @param {NodeStream} stream
 * @param {{ hasEnded?: boolean, wasDestroyedAtEnd?: boolean, receivedBytes?: number, isUpload?: boolean }} state The
 *   default of `wasDestroyedAtEnd` holds until the stream's "end" listeners have run.
 * @returns {Error | undefined}
 */
export function getDataLossError(stream, { hasEnded, wasDestroyedAtEnd = stream.destroyed, receivedBytes, isUpload }) {
  return (
    getTruncationError(stream, wasDestroyedAtEnd) ??
    (hasEnded ? (getDiscardedBodyError(stream, receivedBytes) ?? getUnsupportedStdinError(stream)) : undefined) ??
    // InputReader rejects every upload that has an encoding.
    (isUpload ? undefined : getDecodingError(stream))
  )
}

/**
 * Attaches every listener immediately. Node's own iterator attaches them at its first read, and so misses an 'error'
 * event that does not destroy the stream.
 * @param {NodeStream} stream
 * @param {SourceRules} rules
 * @returns {Reader}
 */
export function createNodeStreamReader(stream, rules) {
  if (usedSources.has(stream) || hasLostBytes(stream, rules)) throw createSourceConsumedError()
  usedSources.add(stream)
  watchDecoder(stream)
  const wasRead = stream.readableDidRead || (stream.readableEnded && !stream.aborted)
  /** @type {{ error: unknown } | undefined} */
  let failure
  let [isFinished, hasEmittedEnd, isClosed] = [false, stream.readableEnded, false]
  /** @type {boolean | undefined} */
  let wasDestroyedAtEnd
  // Every read by any consumer emits "data". More events than reads by this reader means that there is another reader.
  let [emittedCount, receivedCount] = [0, 0]
  let receivedBytes = 0
  /** @type {PromiseWithResolvers<void> | undefined} */
  let nextEvent

  const countDataEvent = () => void emittedCount++
  const hasPushedEnd = () => Boolean(stream._readableState?.ended)
  function onEvent() {
    nextEvent?.resolve()
    nextEvent = undefined
  }
  /** @param {unknown} error */
  function onError(error) {
    failure ??= { error }
    onEvent()
  }

  watchStreamEnd(stream, (error) => {
    isFinished = true
    // Like `pipeline`, this accepts a stream that emits 'close' by hand after it has pushed its end.
    const isEndPending = hasCode(error, 'ERR_STREAM_PREMATURE_CLOSE') && !stream.destroyed && hasPushedEnd()
    return error && !isEndPending ? onError(error) : onEvent()
  })
  // A "readable" listener stops the flow. "data" listeners then receive each buffer when it is read here.
  stream.on('error', onError).on('close', onEvent).on('readable', onEvent).on('data', countDataEvent)
  stream.on('end', () => ((hasEmittedEnd = true), (wasDestroyedAtEnd = stream.destroyed), onEvent()))

  return {
    wasRead,
    async next() {
      for (; !isClosed; await (nextEvent ??= Promise.withResolvers()).promise) {
        if (!failure && hasEmittedEnd && stream.readableLength > 0)
          throw createTruncatedSourceError('ended before its last bytes')
        const value = failure || stream.destroyed ? null : stream.read()
        if (value !== null) return { done: false, value }
        if (failure) throw failure.error
        // With `emitClose: false`, no event reports a stream that was destroyed after it had pushed its end.
        const isSilentlyClosed = stream.closed && stream.destroyed && !stream.errored && hasPushedEnd()
        if (!(isFinished || isSilentlyClosed) || !(hasEmittedEnd || stream.destroyed)) continue
        if (hasEmittedEnd || (hasPushedEnd() && stream.readableLength === 0)) break
        throw createTruncatedSourceError('was destroyed before its end')
      }
      await checkChildExit(stream, rules)
      return DONE
    },
    check({ done, value }) {
      if (!done) receivedCount++
      if (!done && stream.method) receivedBytes += /** @type {Uint8Array} */ (value).length
      if (emittedCount > receivedCount) throw createSourceConsumedError()
      const error = getDataLossError(stream, {
        hasEnded: done,
        wasDestroyedAtEnd,
        receivedBytes,
        isUpload: rules.isUpload,
      })
      if (error) throw error
    },
    close() {
      isClosed = true
      stream.off('data', countDataEvent).off('readable', onEvent)
      onEvent()
      // Destroying a server request would close its connection before the response.
      if (typeof stream.method !== 'string') stream.destroy()
      else if (emittedCount === 0 && !failure) usedSources.delete(stream)
    },
  }
}
