import autocannon from 'autocannon'

/**
 * @typedef {object} LoadRequest
 * @property {string} path
 * @property {autocannon.Request['method']} [method] Default: GET.
 * @property {Record<string, string>} [headers]
 * @property {Buffer} [body]
 * @property {(response: { status: number, headers: Headers, body: string }) => void} onResponse autocannon decodes each
 *   socket read as UTF-8, so `body` is exact only for ASCII content.
 */

/**
 * @typedef {object} LoadResult
 * @property {number} seconds
 * @property {number[]} latencies Milliseconds to the last byte of each response.
 * @property {number} failedCount Requests that ended without a complete response.
 */

/** autocannon stops only at the end of a sampling interval, which is one second by default. */
const SAMPLE_INTERVAL_MS = 20

/**
 * Runs autocannon with a new request from `createRequest` each time that a connection is free.
 * @param {autocannon.Options} options
 * @param {() => LoadRequest} createRequest
 * @returns {Promise<LoadResult>}
 */
export async function runAutocannon(options, createRequest) {
  /** @type {number[]} */
  const latencies = []
  let failedCount = 0
  /** @type {WeakMap<object, LoadRequest['onResponse']>} By autocannon's context, which is new for each request. */
  const handlers = new WeakMap()

  /** @type {autocannon.Request} */
  const template = {
    setupRequest(defaults, context) {
      const { onResponse, headers, ...request } = createRequest()
      handlers.set(context, onResponse)
      return { ...defaults, ...request, headers: { ...headers } }
    },
    onResponse(status, body, context, headers) {
      handlers.get(context)?.({ status, headers: new Headers(/** @type {Record<string, string>} */ (headers)), body })
    },
  }

  /**
   * When the server closes a connection before its response is complete, autocannon reconnects without counting an
   * error. So requests are matched with responses here, which also detects socket errors and timeouts.
   * @param {import('node:events').EventEmitter} client
   */
  function setupClient(client) {
    let isPending = false
    client.on('request', () => {
      if (isPending) failedCount++
      isPending = true
    })
    client.on('response', (_status, _byteCount, latencyMs) => {
      isPending = false
      latencies.push(latencyMs)
    })
    // A run with a `duration` abandons the requests that are in flight at its end.
    client.on('done', () => {
      if (isPending && options.duration === undefined) failedCount++
    })
  }

  const { start, finish } = await autocannon({
    ...options,
    sampleInt: SAMPLE_INTERVAL_MS,
    requests: [template],
    setupClient,
  })
  return { seconds: (finish.getTime() - start.getTime()) / 1000, latencies, failedCount }
}
