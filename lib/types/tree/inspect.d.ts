import type { ReadOptions } from '../container/options.js';
import type { KeyOption } from '../keys/parse.js';
import type { TreeOptions, TreeReport } from './job.js';
import type { Tree } from './resolve.js';
/**
 * Reads every container's header. With `failIfKey`, a container that has a slot for one of those keys fails,
 * and so does each older version of it that the store keeps.
 * @param {Tree} tree
 * @param {Partial<ReadOptions> & TreeOptions & { failIfKey?: KeyOption }} [options]
 * @returns {Promise<TreeReport<'inspected'> & { keys: Record<string, number> }>} `keys` says how many containers each
 *   key opens.
 */
export declare function inspectTree(tree: Tree, options?: Partial<ReadOptions> & TreeOptions & {
    failIfKey?: KeyOption;
}): Promise<TreeReport<'inspected'> & {
    keys: Record<string, number>;
}>;
