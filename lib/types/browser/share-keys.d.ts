import type { KeyLookup } from './types.js';
/**
 * Lets this page's service worker open containers. The worker requests a file's key when it needs it, and receives only the
 * key of that one file. A page that calls this need not call `keepWorkerAlive`.
 * @param {KeyLookup} keyFor
 * @returns {Promise<() => void>} Settles when the worker controls the page, with a function that stops the sharing.
 */
export declare function shareKeys(keyFor: KeyLookup): Promise<() => void>;
/**
 * Keeps Firefox from stopping the service worker in mid-response. Call it in a page whose worker has keys of its own.
 * @returns {Promise<() => void>} Settles when the worker controls the page, with a function that stops the replies.
 */
export declare const keepWorkerAlive: () => Promise<() => void>;
