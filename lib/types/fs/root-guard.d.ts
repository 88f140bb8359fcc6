import type { Store } from '../stores/contract.js';
/**
 * @param {string | Store} tree
 * @returns {Promise<() => Promise<void>>} A check that rejects with CHANGED if the directory that `tree` has now is no
 *   longer at its path.
 */
export declare function createRootGuard(tree: string | Store): Promise<() => Promise<void>>;
/**
 * For a destination whose directory may not exist until its first file is written.
 * @param {string | Store} tree
 */
export declare function createOutputRootGuard(tree: string | Store): Promise<{
    /** Call after each file is complete. The first call records the directory. */
    recordRoot: () => Promise<undefined>;
    checkRoot(): Promise<void>;
}>;
