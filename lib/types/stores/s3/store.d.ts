import type { Store } from '../contract.js';
import type { Connection } from './bucket.js';
export type S3Store = Required<Omit<Store, 'removeEmptyFolders'>>;
export type S3Settings = {
    /**
     * The idle timeout: milliseconds, or text. Default `'30s'`.
     */
    timeout?: number | string;
    /**
     * How long to retry during an outage, in milliseconds or as a duration such as
     * "2m". By default a request gets at most 3 attempts.
     */
    retryFor?: number | string;
    /**
     * The memory that all the store's uploads and downloads share. Default 128 MiB.
     */
    maxBytesInFlight?: number;
    /**
     * A fixed size for every part, from 5 MiB to 4 GiB. An object has at most 10,000 parts.
     * By default parts have 8 MiB, and grow after 31 GiB.
     */
    partSize?: number;
    /**
     * Declares that this store is the only writer of these objects. If the server cannot
     * enforce a condition, the store then checks it with a HEAD before the request.
     */
    singleWriter?: boolean;
    /**
     * Allows an edit or a copy to drop the lock, tags or grants that the
     * credentials may not read. By default it fails.
     */
    dropUnreadableAttributes?: boolean;
};
/** @import { Store } from '../contract.js' */
/** @import { Connection } from './bucket.js' */
/** @typedef {Required<Omit<Store, 'removeEmptyFolders'>>} S3Store */
/**
 * @typedef {object} S3Settings
 * @property {number | string} [timeout] The idle timeout: milliseconds, or text. Default `'30s'`.
 * @property {number | string} [retryFor] How long to retry during an outage, in milliseconds or as a duration such as
 *   "2m". By default a request gets at most 3 attempts.
 * @property {number} [maxBytesInFlight] The memory that all the store's uploads and downloads share. Default 128 MiB.
 * @property {number} [partSize] A fixed size for every part, from 5 MiB to 4 GiB. An object has at most 10,000 parts.
 *   By default parts have 8 MiB, and grow after 31 GiB.
 * @property {boolean} [singleWriter] Declares that this store is the only writer of these objects. If the server cannot
 *   enforce a condition, the store then checks it with a HEAD before the request.
 * @property {boolean} [dropUnreadableAttributes] Allows an edit or a copy to drop the lock, tags or grants that the
 *   credentials may not read. By default it fails.
 */
export declare const S3_SETTINGS: string[];
/** With the longest id and the extension, this fills the 1,024 bytes that S3 allows for a key. */
export declare const MAX_PREFIX_BYTES = 220;
/**
 * The objects below one prefix of a bucket. They can be reached by id or by exact key, and the stores for both share
 * one memory budget and all that is known about the server.
 */
export declare class S3Directory {
    #private;
    /**
     * @param {Connection} connection
     * @param {{ bucket: string, prefix: string }} location
     * @param {S3Settings} settings `retryFor` is not read here, because `connection.networkPolicy` already has it.
     */
    constructor(connection: Connection, { bucket, prefix }: {
        bucket: string;
        prefix: string;
    }, settings: S3Settings);
    /**
     * @param {(key: string) => unknown} [onSkippedKey] Awaited for each key that a listing skips because it maps to no valid id.
     * @returns {S3Store} A store that keeps each object at `<prefix><id>.ccr`.
     */
    createStore(onSkippedKey?: (key: string) => unknown): S3Store;
    /**
     * @param {string} key The exact key. No prefix or extension is added.
     * @param {string} name The name used in messages.
     * @returns {{ store: Store, id: string }} A store that holds only this object.
     */
    createSingleObjectStore(key: string, name: string): {
        store: Store;
        id: string;
    };
}
