import { ChunkcryptError } from '../errors.js';
/**
 * @param {string | Buffer} path
 * @returns {Promise<boolean>} Whether the file starts with the container magic.
 */
export declare function hasFileMagic(path: string | Buffer): Promise<boolean>;
/**
 * @param {string} path A symbolic link.
 * @param {string} directory A real path with a final slash.
 * @param {string} [prefix]
 * @returns {Promise<ChunkcryptError | undefined>} Set if the link may lead to containers that a listing of `prefix` in
 *   `directory` omits.
 */
export declare function findLinkError(path: string, directory: string, prefix?: string): Promise<ChunkcryptError | undefined>;
/**
 * Checks that a listing of `prefix` covers the content of a store in the file system. Rejects with NOT_FOUND if the
 * store's directory is missing, since a mistyped path or an unmounted disk lists as empty.
 * @param {import('../stores/contract.js').Store} store
 * @param {string} prefix
 * @param {{ findNameError: (name: string) => unknown, signal?: AbortSignal }} options `findNameError` is passed each
 *   file's path in the store, in which bytes that are not UTF-8 are escaped with backslashes.
 * @returns {Promise<{ id: string, error: unknown }[]>} The files for which it returns an error, and the symbolic links
 *   that may hide containers.
 */
export declare function findListingFailures(store: import('../stores/contract.js').Store, prefix: string, { findNameError, signal }: {
    findNameError: (name: string) => unknown;
    signal?: AbortSignal;
}): Promise<{
    id: string;
    error: unknown;
}[]>;
