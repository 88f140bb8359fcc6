/**
 * Whether `source` is an HTTP/2 stream, or the Http2ServerRequest of one, that closed without receiving END_STREAM.
 * @param {any} source
 * @returns {boolean}
 */
export declare const wasHttp2Reset: (source: any) => boolean;
