// The codecs as Node Transform streams.

import { errorMonitor, EventEmitter } from 'node:events'
import { addAbortSignal, Transform } from 'node:stream'
import { checkChildExit } from '../engine/child-output.js'
import { watchFileStream } from '../fs/changes.js'
import { getKeyFilePaths } from '../keys/key.js'
import { createOpener, createSealer } from './codecs.js'
import { watchDecoder } from './lossy-decoding.js'
import { getDataLossError, hasLostBytes } from './node-stream-reader.js'
import { resolveReadSettings, resolveWriteSettings } from './options.js'
import { createSourceConsumedError } from './source-reader.js'
import { usedSigningKeyPaths } from './upstream.js'

/** @import { Readable, TransformCallback } from 'node:stream' */
/** @import { Sink } from '../engine/batcher.js' */
/** @import { Codec } from './codecs.js' */
/** @import { ReadOptions, WriteOptions } from './options.js' */

class CodecStream extends Transform {
  #codec
  /** @type {(() => void) | undefined} */
  #onRead
  #childExits = Promise.resolve()
  /** Set if a source was piped in after another reader had consumed it. */
  hasConsumedSource = false
  hasInput = false

  /**
   * @param {(sink: Sink) => Codec} createCodec
   * @param {AbortSignal} [signal]
   */
  constructor(createCodec, signal) {
    super()
    this.#codec = createCodec({
      coalescesWrites: true,
      write: (bytes) => this.#pushWithBackpressure(bytes),
      fail: (error) => this.destroy(/** @type {Error} */ (error)),
    })
    // An already aborted signal takes effect on the next tick. pipeline() rejects a destroyed stream, and the stream's
    // error would have no listener.
    if (signal?.aborted) process.nextTick(addAbortSignal, signal, this)
    else if (signal) addAbortSignal(signal, this)
  }

  /**
   * @param {Uint8Array} bytes
   * @returns {Promise<void>}
   */
  #pushWithBackpressure(bytes) {
    const { promise, resolve } = /** @type {PromiseWithResolvers<void>} */ (Promise.withResolvers())
    this.#onRead = resolve
    if (this.destroyed || this.push(bytes)) resolve()
    return promise
  }

  /** @param {number} size */
  _read(size) {
    this.#onRead?.()
    super._read(size)
  }

  /**
   * This overrides `_write` and not `_transform`, with which Node would delay the next write while any output is
   * buffered. The codec bounds its own in-flight data, and needs the next input to keep the workers busy.
   * @param {Uint8Array} bytes
   * @param {string} _encoding
   * @param {TransformCallback} callback
   */
  _write(bytes, _encoding, callback) {
    this.hasInput = true
    // The codec starts in a microtask. By then the source has begun its next read, which overlaps with the cipher.
    Promise.resolve()
      .then(() => this.#codec.write(bytes))
      .then(() => callback(), callback)
  }

  /** @param {TransformCallback} callback */
  _flush(callback) {
    // A caller that has read a short source to detect its type writes those bytes itself.
    if (this.hasConsumedSource && !this.hasInput) return callback(createSourceConsumedError())
    this.#childExits.then(() => (this.destroyed ? undefined : this.#codec.end())).then(() => callback(), callback)
  }

  /**
   * If `source` is the output of a child process, the last frame is written only after that child has exited with 0.
   * @param {Readable} source It has ended.
   */
  requireChildSuccess(source) {
    this.#childExits = this.#childExits.then(() => checkChildExit(source, {}))
    // `_flush` reports the rejection.
    this.#childExits.catch(() => {})
  }

  /**
   * @param {Error | null} error
   * @param {(error: Error | null) => void} callback
   */
  _destroy(error, callback) {
    this.#codec.destroy()
    this.#onRead?.()
    callback(error)
  }
}

/**
 * Destroys `destination` before `pipe` can end it, if `source` ends after an error or a truncation.
 * @param {import('./node-stream-reader.js').NodeStream} source `pipe` has just added its "data" listener.
 * @param {CodecStream} destination
 */
function watchPipedSource(source, destination) {
  // A caller that has peeked writes those bytes itself, returns them with `unshift`, or lets `pipe` start the flow.
  const mayBePeeked =
    destination.hasInput ||
    source._readableState?.resumeScheduled ||
    (source.readableFlowing && source.readableLength > 0)
  const isConsumed = source.readableDidRead && !mayBePeeked && hasLostBytes(source, { hasSize: false }, 1)
  /** @type {Error | undefined} */
  let sourceError = isConsumed ? createSourceConsumedError() : undefined
  /** @param {Error} error */
  const onError = (error) => void (sourceError ??= error)
  function onEnd() {
    const error = sourceError ?? getDataLossError(source, { hasEnded: true })
    // `pipe` adds an "error" listener that rethrows if it is the only one. A client's reset must not end the process.
    if (error) destination.destroy(destination.listenerCount('error') > 1 ? error : undefined)
    else destination.requireChildSuccess(source)
  }
  /** @param {Readable} unpipedSource */
  function onUnpipe(unpipedSource) {
    if (unpipedSource !== source) return
    source.off(errorMonitor, onError).off('end', onEnd)
    destination.off('unpipe', onUnpipe)
  }
  if (source.readableEnded && source.readableDidRead) destination.hasConsumedSource = true
  if (source.readableEnded) destination.requireChildSuccess(source)
  watchFileStream(source)
  watchDecoder(source)
  source.on(errorMonitor, onError).prependListener('end', onEnd)
  destination.on('unpipe', onUnpipe)
}

/**
 * A Transform from plaintext to a container. Its last frame is written only when the source ends cleanly.
 * @param {WriteOptions} options
 * @returns {Transform}
 */
export function createEncryptStream(options) {
  const settings = resolveWriteSettings(options)
  for (const path of getKeyFilePaths(settings.signingKey)) usedSigningKeyPaths.add(path)
  const stream = new CodecStream((sink) => createSealer(settings, sink), settings.signal)
  return stream.on('pipe', (source) => source instanceof EventEmitter && watchPipedSource(source, stream))
}

/**
 * A Transform from a container to plaintext. It emits 'metadata' before any data. Its output before an error is an
 * authenticated prefix of the plaintext.
 * @param {ReadOptions} options
 * @returns {Transform}
 */
export function createDecryptStream(options) {
  const settings = resolveReadSettings(options)
  /** @type {Transform} */
  const stream = new CodecStream(
    (sink) => createOpener(settings, { ...sink, onMetadata: (metadata) => stream.emit('metadata', metadata) }),
    settings.signal,
  )
  return stream
}
