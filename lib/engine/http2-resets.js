// After RST_STREAM with NO_ERROR, as `destroy()` sends it, Node ends an HTTP/2 stream as if END_STREAM had arrived, and
// `rstCode` is 0 in both cases. Only the order differs: END_STREAM ends the readable side before the stream closes.

import { subscribe } from 'node:diagnostics_channel'

/** @type {WeakSet<object>} */
const resetStreams = new WeakSet()

for (const side of ['client', 'server']) {
  subscribe(`http2.${side}.stream.close`, (message) => {
    const { stream } = /** @type {{ stream: { _readableState?: { ended?: boolean } } }} */ (message)
    if (stream._readableState?.ended === false) resetStreams.add(stream)
  })
}

/**
 * Whether `source` is an HTTP/2 stream, or the Http2ServerRequest of one, that closed without receiving END_STREAM.
 * @param {any} source
 * @returns {boolean}
 */
export const wasHttp2Reset = (source) => resetStreams.has(source) || resetStreams.has(source.stream)
