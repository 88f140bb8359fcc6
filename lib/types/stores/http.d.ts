/**
 * Reads each object from `<baseUrl>/<id>.ccr`, on any server or CDN that honours Range. It cannot write or list.
 * @param {string | URL} baseUrl Its query string is sent with every request. In a browser it may be relative.
 * @param {object} [options]
 * @param {Record<string, string> | Headers} [options.headers] Sent with every request.
 * @param {number | string} [options.timeout] The idle timeout: milliseconds, or text. Default `'30s'`.
 * @param {number | string} [options.retryFor] How long to retry during an outage, in milliseconds or as a duration such
 *   as "2m". By default a request gets at most 3 attempts.
 * @returns {import('./contract.js').Store}
 */
export declare function httpStore(baseUrl: string | URL, options?: {
    headers?: Record<string, string> | Headers;
    timeout?: number | string;
    retryFor?: number | string;
}): import('./contract.js').Store;
