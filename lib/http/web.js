/** Turns the replies of respond.js into the fetch standard's Response, for `chunkcrypt/fetch` and the service worker. */

/** @import { Reply } from './respond.js' */

/** @typedef {ReturnType<typeof import('../abort.js').createChildController>} ReadController */

/** Servers recognize this code as a client disconnect, and log no error. */
export const CONNECTION_CLOSED = Object.assign(new Error('The client closed the connection.'), {
  code: 'ERR_STREAM_PREMATURE_CLOSE',
})

/**
 * @param {Reply} reply
 * @param {ReadController} readController Controls the signal of the reply's read. Cancelling the response aborts that
 *   signal, and an abort frees the read even if the response body was never read.
 * @param {Headers} [appHeaders] Headers that the app has set.
 * @returns {Promise<Response>}
 */
export async function toResponse(reply, readController, appHeaders) {
  const { status, headers } = reply
  if (appHeaders) for (const name in headers) appHeaders.set(name, headers[name])
  return new Response(await toResponseBody(reply, readController), { status, headers: appHeaders ?? headers })
}

/**
 * @param {Reply} reply
 * @param {ReadController} readController As for `toResponse`.
 * @returns {Promise<Uint8Array<ArrayBuffer> | ReadableStream<Uint8Array> | undefined>}
 */
export async function toResponseBody({ body, range, onEnd }, readController) {
  /** @type {(bytes: number, error?: unknown) => void} */
  const end = (bytes, error) => {
    readController.detach()
    onEnd?.(bytes, error)
  }
  if (!body || !range) {
    end(0)
    return undefined
  }
  const length = range.end - range.start + 1
  const { value: firstBuffer } = await body.next()
  if (firstBuffer.length < length) return createBodyStream(firstBuffer, body, length, readController, end)
  // The first buffer is the whole body. Servers send a buffer much faster than a stream.
  await body.return?.()
  end(length)
  return firstBuffer
}

/**
 * A response that is dropped unread, by middleware or by a server that has lost its client, is neither cancelled nor
 * aborted. Its read is freed when its stream is garbage collected.
 * @type {FinalizationRegistry<(reason: Error) => void>}
 */
const droppedResponses = new FinalizationRegistry((abort) => abort(new Error('The response was dropped unread.')))

/**
 * Creates a response body. The store's read retains the signal, and so its listeners. They therefore reference the stream
 * only weakly, or a dropped response would never be garbage collected.
 * @param {Uint8Array | undefined} firstBuffer
 * @param {AsyncIterableIterator<Uint8Array>} remainingBuffers
 * @param {number} length
 * @param {ReadController} stop
 * @param {(bytes: number, error?: unknown) => void} onEnd
 * @returns {ReadableStream<Uint8Array>}
 */
function createBodyStream(firstBuffer, remainingBuffers, length, { signal, abort }, onEnd) {
  let sentBytes = 0
  let ended = false
  /** @type {WeakRef<ReadableStreamDefaultController<Uint8Array>>} */
  let weakController
  /** @param {unknown} [error] */
  async function end(error) {
    if (ended) return
    ended = true
    firstBuffer = undefined
    droppedResponses.unregister(signal)
    onEnd(sentBytes, error)
    await remainingBuffers.return?.().catch(() => {})
  }
  function onAbort() {
    // On disconnect, Hono aborts its request with a string reason, and would log it if the stream failed with it.
    const error = typeof signal.reason === 'string' ? CONNECTION_CLOSED : signal.reason
    // A server whose client has disconnected also cancels the stream. The error is deferred so that the cancel comes
    // first, and the server has nothing to log.
    queueMicrotask(() => weakController.deref()?.error(error))
    end(signal.reason)
  }
  /** @type {UnderlyingDefaultSource<Uint8Array>} */
  const source = {
    start(controller) {
      weakController = new WeakRef(controller)
      droppedResponses.register(controller, abort, signal)
      if (signal.aborted) onAbort()
      else signal.addEventListener('abort', onAbort)
    },
    async pull(controller) {
      try {
        const buffer = firstBuffer ?? (await remainingBuffers.next()).value
        firstBuffer = undefined
        if (ended) return
        sentBytes += buffer.length
        controller.enqueue(buffer)
        if (sentBytes < length) return
        controller.close()
        await end()
      } catch (error) {
        await end(error)
        // Fastify destroys the response when this rejects, which would discard a status and bytes that are still corked.
        await new Promise((resolve) => setTimeout(resolve))
        throw error
      }
    },
    cancel: abort,
  }
  return new ReadableStream(source, { highWaterMark: 0 })
}

/**
 * @param {number} status
 * @param {unknown} value
 * @param {Record<string, string>} [headers]
 * @returns {Response}
 */
export const createJsonResponse = (status, value, headers) =>
  new Response(JSON.stringify(value), {
    status,
    headers: {
      ...headers,
      'Content-Type': 'application/json',
      'Cache-Control': 'no-store',
      'X-Content-Type-Options': 'nosniff',
    },
  })
