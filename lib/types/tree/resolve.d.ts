import type { Store } from '../stores/contract.js';
export type Tree = string | URL | Store;
export type ResolvedTree = {
    store: Store;
    /**
     * Set if the argument was a path.
     */
    directory?: string;
};
/** @import { Store } from '../stores/contract.js' */
/** @typedef {string | URL | Store} Tree A directory that holds each id as `<id>.ccr`, or any store. */
/**
 * @typedef {object} ResolvedTree
 * @property {Store} store
 * @property {string} [directory] Set if the argument was a path.
 */
/**
 * @param {string} name The name of the argument, for messages.
 * @param {Tree} tree
 * @returns {ResolvedTree}
 */
export declare function resolveTree(name: string, tree: Tree): ResolvedTree;
/**
 * @param {string | undefined} parent A real path with a final slash.
 * @param {string} directory It need not exist.
 * @returns {Promise<string | undefined>} The path of `directory` below `parent`, with a final slash. Undefined unless
 *   it is a descendant.
 */
export declare function getSubdirectoryPrefix(parent: string | undefined, directory: string): Promise<string | undefined>;
/** @param {string} path */
export declare function checkIsDirectory(path: string): Promise<void>;
