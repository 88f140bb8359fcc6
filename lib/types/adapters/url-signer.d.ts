/** `createUrlSigner`. It is in the main entry, so it loads `lib/http/` only at the first use of a signer. */
export type SignOptions = {
    /**
     * The link's lifetime. The expiry is rounded up to a second.
     */
    expiresIn: import('../durations.js').Duration;
    /**
     * Default `'GET'`, which also allows HEAD.
     */
    method?: string;
};
export type UrlSigner = {
    /**
     * Returns `path`, which may have a query, with
     * the parameters `expires` and `signature` appended.
     */
    sign: (path: string, options: SignOptions) => Promise<string>;
    /**
     * Takes the
     * request of Express, Fastify, `node:http` or fetch. Rejects with status 403 if the signature is missing or wrong, and
     * with 410 if it is correct and has expired.
     */
    authorize: (request: {
        method?: string;
        url?: string;
        originalUrl?: string;
    }) => Promise<true>;
};
/**
 * Creates and verifies links that expire, with HMAC-SHA-256. Pass its `authorize` to any handler.
 * @param {{ secret: string | Uint8Array | readonly (string | Uint8Array)[] }} options Of several secrets, the first
 *   signs, and each is accepted.
 * @returns {UrlSigner}
 */
export declare function createUrlSigner(options: {
    secret: string | Uint8Array | readonly (string | Uint8Array)[];
}): UrlSigner;
