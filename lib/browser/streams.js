import { checkObject, checkOptionalFunction, toInputBytes } from '../arguments.js'
import { createOpener, createSealer } from '../container/codecs.js'
import { resolveReadSettings, resolveWriteSettings } from '../container/options.js'

/** @import { Sink } from '../engine/batcher.js' */
/** @import { Codec } from '../container/codecs.js' */
/** @import { Bytes, Metadata, ReadOptions, WriteOptions } from './types.js' */

/**
 * @param {(sink: Sink) => Codec} createCodec
 * @param {AbortSignal} [signal]
 * @returns {TransformStream<Uint8Array | ArrayBuffer | string, Bytes>}
 */
function createCodecStream(createCodec, signal) {
  /** @type {TransformStreamDefaultController<Bytes>} */
  let output
  // Memory stays bounded: a TransformStream applies backpressure while its output is unread.
  const codec = createCodec({ write: (bytes) => output.enqueue(/** @type {Bytes} */ (bytes)), fail })
  const onAbort = () => fail(signal?.reason)

  function release() {
    signal?.removeEventListener('abort', onAbort)
    codec.destroy()
  }
  /** @param {unknown} error */
  function fail(error) {
    release()
    output.error(error)
  }

  /** @type {Transformer<unknown, Bytes> & { cancel: () => void }} */
  const transformer = {
    start(controller) {
      output = controller
      if (signal?.aborted) onAbort()
      else signal?.addEventListener('abort', onAbort)
    },
    async transform(buffer) {
      try {
        await codec.write(toInputBytes('chunk', buffer))
      } catch (error) {
        release()
        throw error
      }
    },
    flush: () => codec.end().finally(release),
    cancel: release,
  }
  return new TransformStream(transformer)
}

/**
 * A TransformStream from plaintext to a container. Its last frame is written only when the source ends cleanly.
 * @param {WriteOptions} options
 * @returns {TransformStream<Uint8Array | ArrayBuffer | string, Bytes>}
 */
export function createEncryptStream(options) {
  const settings = resolveWriteSettings(options)
  return createCodecStream((sink) => createSealer(settings, sink), settings.signal)
}

/**
 * A TransformStream from a container to plaintext. All output before an error is authentic, and in order.
 * @param {ReadOptions & { onMetadata?: (metadata: Metadata) => void }} options `onMetadata` is called before any data.
 * @returns {TransformStream<Uint8Array | ArrayBuffer, Bytes>}
 */
export function createDecryptStream(options) {
  const { onMetadata, ...common } = checkObject('options', options)
  checkOptionalFunction('onMetadata', onMetadata)
  const settings = resolveReadSettings(common)
  // The result is not awaited, because the listener may itself read the stream to its end. A rejection errors the stream.
  return createCodecStream(
    (sink) =>
      createOpener(settings, {
        ...sink,
        onMetadata: (metadata) => void Promise.resolve(onMetadata?.(metadata)).catch(sink.fail),
      }),
    settings.signal,
  )
}
