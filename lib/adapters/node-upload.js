/** Passes Node's request to a receiver of `lib/http/`, for Express and Fastify. */

import { acquireBody, createTruncatedBodyError } from '../http/body.js'
import { findTrailerError } from '../http/digest.js'
import { checkBodyIsDelimited } from './node-request.js'

/** @import { IncomingMessage, ServerResponse } from 'node:http' */
/** @import { Readable } from 'node:stream' */
/** @import { InputReader } from '../container/input-reader.js' */
/** @import { PlannedRequest } from '../http/plan.js' */
/** @import { Incoming } from '../http/receive.js' */

/** @type {WeakMap<ServerResponse, AbortSignal>} The files of a form share one, so that `res` has one listener. */
const failureSignals = new WeakMap()

/**
 * @param {IncomingMessage} req
 * @param {ServerResponse | undefined} res
 * @param {() => string | undefined} getUrlId
 * @param {Readable} [stream] A part of the request's form. By default, the request itself.
 * @returns {Omit<Incoming, 'open'>}
 */
export function describeRequest(req, res, getUrlId, stream = req) {
  const controller = new AbortController()
  stream.once('close', () => stream.readableEnded || controller.abort(createTruncatedBodyError()))
  const failureSignal = res && getFailureSignal(req, res)
  return {
    method: req.method ?? 'PUT',
    getHeader: (name) => req.headers[name]?.toString(),
    getUrlId,
    signal: failureSignal ? AbortSignal.any([controller.signal, failureSignal]) : controller.signal,
  }
}

/** @type {typeof createFailureSignal} */
export const getFailureSignal = (req, res) =>
  failureSignals.getOrInsertComputed(res, () => createFailureSignal(req, res))

/**
 * Returns a signal that aborts if the client disconnects, or if other middleware sends an error, as on a timeout. A
 * request whose body has ended reveals neither, and its file could then replace that of a later request. It also
 * aborts if the body ends with a digest in a trailer.
 * @param {IncomingMessage} req
 * @param {ServerResponse} res
 */
function createFailureSignal(req, res) {
  const controller = new AbortController()
  const abortIfFailed = () => {
    if (!res.writableEnded || req.aborted || res.statusCode >= 400) controller.abort(createTruncatedBodyError())
  }
  if (res.writableEnded) abortIfFailed()
  else res.once('close', abortIfFailed)
  const checkTrailers = () => {
    const error = findTrailerError(Object.keys(req.trailers ?? {}))
    if (error) controller.abort(error)
  }
  if (req.readableEnded) checkTrailers()
  else req.prependOnceListener('end', checkTrailers)
  return controller.signal
}

/**
 * Acquires the body synchronously, and drains it if `receive` rejects.
 * @template Declaration, Stored
 * @param {IncomingMessage} req
 * @param {ServerResponse} res
 * @param {() => string | undefined} getUrlId
 * @param {(request: PlannedRequest) => Declaration} parseHeaders
 * @param {(incoming: Omit<Incoming, 'open'> & { open: () => Declaration & { body: InputReader } }) => Promise<Stored>} receive
 * @returns {Promise<Stored>}
 */
export async function receiveRequest(req, res, getUrlId, parseHeaders, receive) {
  const body = acquireBody(req, { length: req.headers['content-length'] })
  const request = describeRequest(req, res, getUrlId)
  function open() {
    const declaration = parseHeaders(request)
    checkBodyIsDelimited(req)
    return { ...declaration, body }
  }
  try {
    return await receive({ ...request, open })
  } catch (error) {
    body.drain()
    throw error
  }
}
