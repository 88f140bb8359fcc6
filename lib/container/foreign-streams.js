// Guards for the streams of libraries that do not derive from Node's: minipass (node-tar) and streamx (tar-stream).
//
// Their iterators may miss an error, end cleanly after `destroy`, and skip the bytes that flow to a listener or a pipe.

import { createSourceConsumedError, createTruncatedSourceError, usedSources } from './source-reader.js'

/** @import { SourceRules } from './source-reader.js' */

/**
 * Whether a streamx stream is piped or resumed. Its own iterator causes neither state.
 * @param {any} stream
 */
const isStreamxFlowing = (stream) =>
  Boolean(stream._readableState?.pipeTo) || stream.constructor?.isPaused?.(stream) === false

/**
 * These streams do not record whether they have emitted data, so one that is flowing counts as consumed.
 * @param {any} stream
 * @param {SourceRules} rules
 * @returns {(result: IteratorResult<any>) => void} Call it with each result. Throws if the stream has failed or lost bytes.
 */
export function watchForeignStream(stream, { hasSize }) {
  const isFlowing = (stream.flowing === true && !hasSize) || isStreamxFlowing(stream)
  if (usedSources.has(stream) || stream.emittedEnd || stream.destroyed || isFlowing) throw createSourceConsumedError()
  /** @type {{ error: unknown } | undefined} */
  let failure
  let hasEmittedEnd = false
  let [emittedLength, receivedLength] = [0, 0]
  stream.on('error', (/** @type {unknown} */ error) => (failure ??= { error }))
  stream.on('end', () => (hasEmittedEnd = true))
  if (stream.pipe && stream.emit) {
    // A "data" listener would start the flow.
    const emit = stream.emit.bind(stream)
    stream.emit = (/** @type {unknown} */ event, /** @type {any[]} */ ...values) => {
      if (event === 'data') emittedLength += values[0]?.length ?? 0
      return emit(event, ...values)
    }
  }
  return ({ done, value }) => {
    if (failure) throw failure.error
    if (!done) receivedLength += value?.length ?? 0
    else if (stream.destroyed && !hasEmittedEnd) throw createTruncatedSourceError('was destroyed before its end')
    else if (emittedLength > receivedLength || isStreamxFlowing(stream)) throw createSourceConsumedError()
  }
}
