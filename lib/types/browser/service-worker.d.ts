/**
 * `chunkcrypt/service-worker`: serves the plaintext of containers on a static host at ordinary URLs.
 *
 * A browser can stop and restart a service worker at any time, so the worker holds only cached state. For a file that
 * is not in its cache, it reads the header and requests that one file's key from a page (key-request.js, handled by
 * share-keys.js). Ranges are then planned and decrypted by the same code as on a server.
 */
export { password } from '../keys/password.js';
export { httpStore } from '../stores/http.js';
import type { Store } from '../stores/contract.js';
import type { Clients, ExtendableEvent, KeyLookup } from './types.js';
export type ServeOptions = {
    /**
     * A path such as `/media/`. What follows it in a URL is the id.
     */
    prefix: string;
    /**
     * For a worker that has keys of its own. By default it asks the page: see `shareKeys`.
     */
    keyFor?: KeyLookup;
    /**
     * Serves a container even if its metadata records another id.
     */
    bindIds?: false;
    /**
     * The time for a page to acknowledge a key request. Default `'10s'`.
     */
    timeout?: number | string;
    /**
     * Called when a request fails, before or after its first
     * byte. A media or image element does not expose the error to its page.
     */
    onError?: (error: unknown, id: string) => void;
    /**
     * The default export of libsodium-wrappers: for secretbox files, and
     * for private keys from `keyFor`.
     */
    sodium?: {
        ready: Promise<unknown>;
    };
    /**
     * From hash-wasm: for passwords from `keyFor`.
     */
    argon2id?: (options: any) => Promise<unknown>;
};
export type FetchEvent = ExtendableEvent & {
    request: Request;
    clientId: string;
    respondWith(response: Promise<Response>): void;
};
export type WorkerScope = {
    clients: Clients;
    addEventListener: (type: string, listener: (event: FetchEvent & {
        data: any;
    }) => void) => void;
};
/**
 * Serves the store's objects, decrypted, under `options.prefix`, and ignores all other requests. Call it at the top
 * level of the worker's script, so that it runs each time the browser starts the worker.
 * @param {Pick<Store, 'read'>} store
 * @param {ServeOptions} options
 */
export declare function serve(store: Pick<Store, 'read'>, options: ServeOptions): void;
