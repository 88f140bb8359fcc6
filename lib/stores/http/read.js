import { createChildController } from '../../abort.js'
import { ChunkcryptError, quote } from '../../errors.js'
import { checkRead } from '../contract.js'
import { createObjectChangedError, createObjectNotFoundError } from '../errors.js'
import { EXTENSION } from '../id.js'
import {
  PROXY_AUTH_REQUIRED_MESSAGE,
  RequestFailure,
  createNetworkError,
  parseRetryAfter,
} from '../network/failures.js'
import { EMPTY_BODY, RELEASED, createBody, parseContentRange, formatRangeHeader } from '../shared/body.js'
import { createTimeout } from '../shared/timeout.js'

/** @import { NetworkPolicy } from '../network/policy.js' */

/** @typedef {Pick<Response, 'status' | 'headers' | 'body'>} FetchResponse */
/** @typedef {{ method: string, headers: Headers, cache: 'no-store', signal: AbortSignal }} FetchOptions */
/** @typedef {(url: URL, options: FetchOptions) => Promise<FetchResponse>} Fetch */
/** @typedef {{ name: string, url: URL, version?: string, signal?: AbortSignal }} Target `name` is for messages. */

/**
 * Matches a Content-Encoding that leaves the body unchanged. `aws-chunked` is the framing of an AWS SDK's upload request.
 * SeaweedFS and Ceph decode that framing, but store the header and return it with the object.
 */
const UNENCODED_PATTERN = /^(identity|aws-chunked|[\s,])*$/i

/** @param {string} message */
const createStoreError = (message) => new ChunkcryptError('STORE_FAILED', message)

/**
 * Node's `fetch` reports only "fetch failed". The cause's code identifies the failure and, unlike the cause's message,
 * cannot contain the URL, which may be signed.
 * @param {Error} error
 * @returns {Error}
 */
function addCauseCode(error) {
  const code = /** @type {{ code?: unknown } | undefined} */ (error.cause)?.code
  return typeof code === 'string' ? Object.assign(new TypeError(`${error.message} (${code})`), { code }) : error
}

/**
 * Returns the object's metadata, or throws CHANGED if `target.version` differs. If-Match is not used, because a weak ETag
 * never matches it, and because the header costs a CORS preflight.
 * @param {FetchResponse} response
 * @param {number} size
 * @param {Target} target
 */
function parseMetadata({ headers }, size, { name, version: expectedVersion }) {
  const modified = new Date(Date.parse(headers.get('last-modified') ?? '') || 0)
  const version = `${size} ${headers.get('etag')?.replace(/^W\//, '') ?? modified.getTime()}`
  if (expectedVersion !== undefined && version !== expectedVersion) throw createObjectChangedError(name)
  return { size, version, modified }
}

/**
 * Creates the `read` method of a store whose objects are URLs on one server.
 * @param {object} server
 * @param {string} server.origin
 * @param {(id: string) => { name: string, url: URL }} server.locate
 * @param {Headers} server.headers Sent with every request.
 * @param {NetworkPolicy} server.networkPolicy
 * @param {number | string} [server.timeout]
 * @param {boolean} [server.getOnly] Sends no HEAD, because a presigned URL is valid for one method only.
 * @param {Fetch} [server.fetch] Replaces the platform's `fetch`.
 * @param {string} [server.certificateAdvice] Appended to the error message for an untrusted certificate.
 * @returns {import('../contract.js').Store['read']}
 */
export function createHttpReader(server) {
  const {
    origin,
    locate,
    networkPolicy,
    timeout = networkPolicy.defaultTimeout,
    getOnly = false,
    certificateAdvice,
  } = server
  /** @type {URL} The URL of the latest request. */
  let latestUrl
  const withTimeout = createTimeout(origin, timeout, { networkPolicy, ping })
  /** @param {Error} error */
  const rejectWithNetworkError = (error) =>
    Promise.reject(createNetworkError(origin, addCauseCode(error), certificateAdvice))

  /**
   * Resolves if the server responds at all.
   * @param {AbortSignal} signal
   */
  async function ping(signal) {
    const headers = new Headers(server.headers)
    await (server.fetch ?? fetch)(latestUrl, { method: 'HEAD', headers, cache: 'no-store', signal })
  }

  /**
   * @param {string} method
   * @param {Target} target
   * @param {string} range Every request has a Range header, because `fetch` then requests no compression.
   * @returns {Promise<{ response: FetchResponse, abortRequest: () => void }>}
   */
  async function sendRequestOnce(method, { name, url, signal }, range) {
    const headers = new Headers(server.headers)
    headers.set('range', range)
    latestUrl = url
    const controller = new AbortController()
    const abortRequest = () => controller.abort()
    const options = { method, headers, cache: /** @type {const} */ ('no-store'), signal: controller.signal }
    try {
      const response = await withTimeout((server.fetch ?? fetch)(url, options).catch(rejectWithNetworkError), {
        signal,
      })
      const { status } = response
      if ([200, 206, 404, 410, 416].includes(status)) return { response, abortRequest }
      const message = `${origin} returned status ${status} for ${quote(name)}. Check the URL, the headers and the server.`
      const retryAfterMs = parseRetryAfter(response.headers.get('retry-after'), response.headers.get('date'))
      throw new RequestFailure(status === 407 ? PROXY_AUTH_REQUIRED_MESSAGE : message, {
        response: { status, retryAfterMs },
      })
    } catch (error) {
      abortRequest()
      throw error
    }
  }

  /** @type {typeof sendRequestOnce} The response's status is 200, 206 or 416. */
  async function sendRequest(method, target, range) {
    const { name, version, signal } = target
    const { response, abortRequest } = await networkPolicy.retry(() => sendRequestOnce(method, target, range), {
      signal,
    })
    const { status, headers } = response
    const isMissing = status === 404 || status === 410
    const isCompressed = status !== 416 && !UNENCODED_PATTERN.test(headers.get('content-encoding') ?? '')
    if (!isMissing && !isCompressed) return { response, abortRequest }
    abortRequest()
    if (isMissing) throw version === undefined ? createObjectNotFoundError(name) : createObjectChangedError(name)
    throw createStoreError(
      `${origin} compressed ${quote(name)}, which breaks Range requests. Disable compression for ${EXTENSION} files.`,
    )
  }

  /** @param {Target} target */
  async function fetchMetadata(target) {
    const { response, abortRequest } = await sendRequest(
      getOnly ? 'GET' : 'HEAD',
      target,
      getOnly ? 'bytes=0-0' : 'bytes=0-',
    )
    if (getOnly) abortRequest()
    const { status, headers } = response
    const size =
      status === 416 ? 0 : (parseContentRange(headers.get('content-range'))?.size ?? getContentLength(response))
    if (Number.isSafeInteger(size)) return parseMetadata(response, size, target)
    throw createStoreError(`${origin} did not report the size of ${quote(target.name)}. It must send Content-Length.`)
  }

  /**
   * @param {Target} target
   * @param {number} start
   * @param {number} end Exclusive. It may be past the end of the object.
   * @returns `metadata` describes the object. `download` provides the bytes, unless the range is empty. It may end before
   *   `end`, because a server may send less than was requested.
   */
  async function fetchRange(target, start, end) {
    const { response, abortRequest } = await sendRequest('GET', target, formatRangeHeader(start, end))
    try {
      const length = getContentLength(response)
      if (response.status === 416 || (response.status === 200 && length <= start)) {
        abortRequest()
        const metadata = await fetchMetadata(target)
        if (start < metadata.size) throw createObjectChangedError(target.name)
        return { metadata }
      }
      let range = parseContentRange(response.headers.get('content-range'))
      if (response.status === 200) range = { start: 0, end: length, size: length }
      if (!range) {
        // In a browser, a server on another origin hides Content-Range unless it chooses to expose it.
        const { size } = await fetchMetadata({ ...target, version: undefined })
        range = { start, end: Number.isNaN(length) ? Math.min(size, end) : start + length, size }
      }
      const metadata = parseMetadata(response, range.size, target)
      if (range.start === start && range.end > start && range.end <= Math.min(end, range.size) && response.body) {
        return { metadata, download: { reader: response.body.getReader(), end: range.end, abortRequest } }
      }
      throw createStoreError(`${origin} does not honour Range for ${quote(target.name)}. Use a server that does.`)
    } catch (error) {
      abortRequest()
      throw error
    }
  }

  return async (id, options) => {
    const { offset, length, version, signal } = checkRead(id, options)
    const target = { ...locate(id), version, signal }
    const first =
      length === 0 ? { metadata: await fetchMetadata(target) } : await fetchRange(target, offset, offset + length)
    const { metadata } = first
    let { download } = first
    if (!download) return { ...metadata, body: EMPTY_BODY }
    const end = Math.min(metadata.size, offset + length)
    // This signal also aborts when the body is released, which ends any wait for the server.
    const readController = createChildController(signal)

    /** @param {number} position */
    async function pull(position) {
      for (let backOff; ;) {
        if (!download || position === download.end) {
          if (download) drainResponse(download)
          download = (
            await fetchRange({ ...target, version: metadata.version, signal: readController.signal }, position, end)
          ).download
        }
        if (!download || readController.signal.aborted) return void download?.abortRequest()
        try {
          const { value } = await withTimeout(download.reader.read().catch(rejectWithNetworkError))
          await networkPolicy.throttle(value?.length ?? 0)
          return value
        } catch (error) {
          // The next request resumes from `position` in the same version.
          download.abortRequest()
          download = undefined
          await (backOff ??= networkPolicy.createBackOff({ signal: readController.signal }))(error)
        }
      }
    }

    /**
     * Reading to the end of the stream keeps the socket reusable.
     * @param {NonNullable<typeof download>} last
     */
    function drainResponse({ reader, abortRequest }) {
      withTimeout(reader.read()).then(({ done }) => done || abortRequest(), abortRequest)
    }

    /** @param {boolean} isComplete */
    function release(isComplete) {
      readController.detach()
      readController.abort(RELEASED)
      if (isComplete && download) drainResponse(download)
      else download?.abortRequest()
    }

    return { ...metadata, body: createBody({ id: target.name, start: offset, end, signal, pull, release }) }
  }
}

/**
 * @param {FetchResponse} response
 * @returns {number} NaN if the header is missing.
 */
const getContentLength = ({ headers }) => Number(headers.get('content-length') ?? NaN)
