/** Writes a reply from http/serve.js to a Node response, over HTTP/1 or HTTP/2. */

import { getEventListeners } from 'node:events'
import { ServerResponse } from 'node:http'
import { Socket } from 'node:net'
import { releaseBuffer } from '../../buffers.js'

/** @import { Reply } from '../../http/respond.js' */
/** @import { HookRequest, HookResponse } from './request.js' */
/** @import { Request, Response } from './types.js' */

/** The buffers of a shorter body are left to the garbage collector, because freeing them costs more than it saves. */
const MIN_FREED_BYTES = 32 * 1024

/** All requests share this error, because every seek in a video cancels a request, and a stack trace is costly. */
const CLIENT_DISCONNECTED = new Error('The client closed the connection.')

/**
 * An AbortController is expensive to create. A client cancels a request by closing its connection, so the requests of
 * one connection can share one. On HTTP/2, `req.socket` represents one stream.
 * @type {WeakMap<object, AbortController>}
 */
const controllers = new WeakMap()

/** @param {Request} req */
function getAbortController({ socket }) {
  let controller = controllers.get(socket)
  // Abort listeners that a custom store has leaked must not accumulate.
  if (!controller || getEventListeners(controller.signal, 'abort').length > 0) {
    controllers.set(socket, (controller = new AbortController()))
  }
  return controller
}

/**
 * Whether a buffer can be freed in its write callback. Middleware that wraps a response may retain the buffer.
 * @param {Response} res
 */
const isUnwrappedResponse = (res) =>
  res.write === ServerResponse.prototype.write &&
  res.end === ServerResponse.prototype.end &&
  res.socket instanceof Socket

/** Adapts a Node request and response to the `Exchange` interface of `lib/http/serve.js`. */
export class NodeExchange {
  /** @type {((value?: unknown) => void) | undefined} Resumes `send` when the response has drained or closed. */
  #resume

  /**
   * @param {Request} req
   * @param {Response} res
   */
  constructor(req, res) {
    const controller = getAbortController(req)
    this.req = /** @type {Request & HookRequest} */ (req)
    this.res = /** @type {Response & HookResponse} */ (res)
    this.method = req.method ?? 'GET'
    this.signal = controller.signal
    if (res.destroyed || req.socket.destroyed) controller.abort(CLIENT_DISCONNECTED)
    res.on('close', () => {
      if (!res.writableEnded || req.aborted) controller.abort(CLIENT_DISCONNECTED)
      this.#resume?.()
    })
  }

  /** @param {string} name */
  getHeader(name) {
    return this.req.headers[name]?.toString()
  }

  /** @param {string} name */
  getResponseHeader(name) {
    return this.res.getHeader(name)?.toString()
  }

  /**
   * A pipelined response is assigned the socket only when the previous ones have ended, and emits no event if the
   * connection closes meanwhile. So its file must not be opened until then, or it would never be closed.
   * @returns {Promise<unknown> | undefined} Undefined if there is no need to wait.
   */
  waitForSocket() {
    const { res } = this
    if (!res.socket && !this.signal.aborted && !res.writableEnded)
      return new Promise((resolve) => res.once('socket', resolve))
  }

  /**
   * Writes `reply`, respecting backpressure. Never rejects: a failure is passed to `reply.onEnd`.
   * @param {Reply} reply
   */
  async send(reply) {
    const { res, signal } = this
    const { body, range } = reply
    const length = range ? range.end - range.start + 1 : 0
    const canFree = length >= MIN_FREED_BYTES && isUnwrappedResponse(res)
    let sentBytes = 0
    try {
      for (const name in reply.headers) res.setHeader(name, reply.headers[name])
      res.statusCode = reply.status
      if (!body) res.end()
      else {
        for await (const buffer of body) {
          signal.throwIfAborted()
          // compression() drops write callbacks and cannot remove a 'drain' listener, so all writes share one listener.
          if (sentBytes === 0 && buffer.length < length) res.on('drain', () => this.#resume?.())
          sentBytes += buffer.length
          // Unless they are freed here, a fast download's buffers cause several full garbage collections per second.
          const freeBuffer = canFree ? () => releaseBuffer(body, buffer) : undefined
          if (sentBytes === length) res.end(buffer, freeBuffer)
          else if (!res.write(buffer, freeBuffer)) await new Promise((resolve) => (this.#resume = resolve))
        }
      }
      reply.onEnd?.(sentBytes)
    } catch (error) {
      await body?.return?.().catch(() => {})
      reply.onEnd?.(sentBytes, error)
      if (!signal.aborted && !res.writableEnded) this.#abortResponse()
    }
  }

  /** Flushes the bytes written so far, then closes before Content-Length is reached, which clients treat as a failure. */
  #abortResponse() {
    const { stream, socket } = this.res
    // On HTTP/2 the connection carries other responses too, so only this one's stream is reset.
    if (this.req.httpVersionMajor === 2 && stream)
      stream.write('', () => stream.destroy(new Error('The rest of the file could not be read.')))
    else socket?.destroySoon()
  }
}
