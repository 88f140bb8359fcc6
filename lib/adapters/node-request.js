// A fetch Request does not expose that its connection has closed, or that its body was consumed or truncated. Only the
// underlying IncomingMessage does. No public API maps one to the other, so each check here documents its fallback for
// when the IncomingMessage is not found.

import { IncomingMessage } from 'node:http'
import { createLengthRequiredError, createTruncatedBodyError } from '../http/body.js'
import { HttpError } from '../http/http-error.js'

/**
 * The Request of `@hono/node-server` holds Node's under a symbol, and a standard Request too once its body is accessed.
 * @param {object} request
 * @returns {any[]}
 */
const getSymbolFields = (request) => Object.getOwnPropertySymbols(request).map((symbol) => Reflect.get(request, symbol))

/**
 * Whether `@hono/node-server` was passed a request that other middleware had read from. Its Request then has only the
 * remaining bytes, and `bodyUsed` is false. Call it before accessing `body` or `bodyUsed`.
 * @param {Request} request
 */
export function wasReadBeforeHono(request) {
  const fields = getSymbolFields(request)
  const incoming = fields.find((field) => field instanceof IncomingMessage)
  // The server uses `rawBody`, where a host such as Cloud Functions keeps the consumed bytes.
  if (!incoming?.readableDidRead || 'rawBody' in incoming) return false
  return !fields.some((field) => field?.[Symbol.toStringTag] === 'Request')
}

/**
 * Whether the body may have lost bytes in `@hono/node-server`, because other middleware has responded, as on a timeout.
 * The server then discards the unread bytes, and ends the body without an error or an abort.
 * @param {Request} request
 * @returns {boolean} False if Node's request is not found.
 */
export const wasBodyDiscarded = (request) =>
  getSymbolFields(request).some(
    (field) => field?._dumped || (field?.httpVersionMajor === 2 && field.stream?.writableEnded),
  )

/**
 * Throws for an HTTP/1 request that does not delimit its body. Node reports that body as empty and complete, even if the
 * client sends one, which would empty the file.
 * @param {IncomingMessage | Request} request A Request passes if its IncomingMessage is not found.
 */
export function checkBodyIsDelimited(request) {
  const incoming = [request, ...getSymbolFields(request)].find((field) => field instanceof IncomingMessage)
  if (incoming?.httpVersionMajor !== 1) return
  if (!('content-length' in incoming.headers || 'transfer-encoding' in incoming.headers))
    throw createLengthRequiredError()
}

/**
 * Calls `onClose` when the connection closes, in `@hono/node-server`.
 *
 * `request.signal` is not sufficient. Node emits no event on a pipelined response if the connection closes while that
 * response is queued, so the server neither aborts the signal nor cancels the body. If the IncomingMessage is not found,
 * such a body is freed only when it is garbage collected.
 * @param {Request} request
 * @param {() => void} onClose
 */
export function onConnectionClose(request, onClose) {
  const incoming = getSymbolFields(request).find((field) => field instanceof IncomingMessage)
  if (!incoming) return
  const notifyIfDestroyed = () => incoming.socket?.destroyed && onClose()
  if (incoming.closed) notifyIfDestroyed()
  else incoming.once('close', notifyIfDestroyed)
}

/**
 * Finds Node's response to `request` in `@hono/node-server`: in Hono's context, or else on the HTTP/1 connection.
 * @param {Request} request
 * @param {any} locals
 * @returns {import('node:http').ServerResponse | undefined} If it is not found, other middleware's response is undetected.
 */
export function findNodeResponse(request, locals) {
  if (locals?.env?.outgoing?.req) return locals.env.outgoing
  const incoming = getSymbolFields(request).find((field) => field instanceof IncomingMessage)
  const outgoing = /** @type {any} */ (incoming?.socket)?._httpMessage
  return outgoing?.req === incoming ? outgoing : undefined
}

/** @param {Request} request */
export const isFromNext = (request) => 'nextUrl' in request

/**
 * Finds requests by scanning the open sockets, with an undocumented function. A diagnostics channel would be
 * public, but it would miss the request that makes Next.js load this module.
 * @returns {IncomingMessage[]} The HTTP/1 requests in progress. Empty if Node no longer exposes them.
 */
function listActiveRequests() {
  const sockets = /** @type {{ _getActiveHandles?: () => any[] }} */ (process)._getActiveHandles?.() ?? []
  return sockets.flatMap((socket) => socket?._httpMessage?.req ?? [])
}

/**
 * Returns the Node requests that may correspond to `request`. Next.js and the app's proxy file can rewrite the URL and
 * the headers, so each matcher narrows the candidates only if at least one of them satisfies it.
 * @param {Request} request
 * @returns {IncomingMessage[]}
 */
function findCandidateRequests({ method, url, headers }) {
  const { pathname, search } = new URL(url)
  /** @type {((incoming: IncomingMessage) => boolean)[]} */
  const matchers = [
    (incoming) => incoming.url === pathname + search,
    (incoming) => url.endsWith(String(incoming.url)),
    (incoming) => Object.entries(incoming.headers).every(([name, value]) => headers.get(name) === String(value)),
  ]
  let candidates = listActiveRequests().filter(
    (incoming) => incoming.method === method && incoming.headers['content-length'] === headers.get('content-length'),
  )
  for (const isMatch of matchers) if (candidates.some(isMatch)) candidates = candidates.filter(isMatch)
  return candidates
}

/**
 * @param {IncomingMessage} incoming
 * @returns {number} The Content-Length as the client sent it.
 */
const getRawContentLength = ({ rawHeaders }) =>
  Number(rawHeaders.find((_, index) => index % 2 === 1 && rawHeaders[index - 1].toLowerCase() === 'content-length'))

const ADVICE = "Exclude the upload's path from the matcher of the app's proxy file."

/**
 * On a path that an app's proxy file matches, Next.js truncates a body at 10 MB and ends it without an error. Some
 * versions keep the Content-Length, which reveals the truncation. Others, such as 16.5, lower it to the truncated size,
 * and the original remains only in `rawHeaders` of Node's request.
 * @param {Request} request
 * @param {number} length The Content-Length in `request.headers`.
 * @param {{ requireLength: boolean }} options Whether to throw if Node's request is not found.
 */
export function assertNotTruncatedByNext(request, length, { requireLength }) {
  const candidates = findCandidateRequests(request)
  if (candidates.length === 0 && requireLength) {
    if (request.signal.aborted) throw createTruncatedBodyError()
    throw new HttpError(
      'UNSUPPORTED',
      'upload() cannot detect on this server whether Next.js truncated the body, so nothing was stored. ' +
        `${ADVICE} Then set "requireLength" to false.`,
    )
  }
  const truncated = candidates.filter((incoming) => getRawContentLength(incoming) > length)
  if (truncated.length === 0) return
  // Identical requests cannot be distinguished, and storing the truncated one would lose data.
  const message =
    truncated.length === candidates.length
      ? `Next.js truncated the upload at ${length} bytes, so nothing was stored.`
      : `Next.js truncated one of several identical requests at ${length} bytes, so this one was not stored. Send it again.`
  throw new HttpError('TRUNCATED', `${message} ${ADVICE}`, { status: 400 })
}
