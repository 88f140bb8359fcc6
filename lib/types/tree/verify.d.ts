import type { ChangeOptions } from '../archive/verify-contents.js';
import type { ReadOptions } from '../container/options.js';
import type { TreeOptions, TreeReport } from './job.js';
import type { Tree } from './resolve.js';
/** @import { ChangeOptions } from '../archive/verify-contents.js' */
/** @import { ReadOptions } from '../container/options.js' */
/** @import { TreeOptions, TreeReport } from './job.js' */
/** @import { Tree } from './resolve.js' */
/**
 * Checks every chunk of every container. The error of a damaged one lists its lost ranges, as that of `verify` does.
 * @param {Tree} tree
 * @param {ReadOptions & TreeOptions & ChangeOptions} options
 * @returns {Promise<TreeReport<'verified'>>}
 */
export declare function verifyTree(tree: Tree, options: ReadOptions & TreeOptions & ChangeOptions): Promise<TreeReport<'verified'>>;
