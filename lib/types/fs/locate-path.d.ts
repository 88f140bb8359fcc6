/**
 * Resolves every symbolic link in `path`, which need not exist.
 * @param {string} path
 * @returns {Promise<{ namespace: string, path: string }>} Its `path` is absolute, and ends in a slash.
 */
export declare function locatePath(path: string): Promise<{
    namespace: string;
    path: string;
}>;
/**
 * @param {import('../stores/contract.js').Store} store
 * @returns {Promise<string | undefined>} The real path, with a final slash, if `store` is in the file system.
 */
export declare function locateDirectory(store: import('../stores/contract.js').Store): Promise<string | undefined>;
