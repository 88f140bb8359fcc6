import type { ReadOptions } from '../container/options.js';
import type { SlotChanges, SlotOptions } from '../keys/slot-changes.js';
import type { TreeOptions, TreeReport } from './job.js';
import type { Tree } from './resolve.js';
/** @import { ReadOptions } from '../container/options.js' */
/** @import { SlotChanges, SlotOptions } from '../keys/slot-changes.js' */
/** @import { Rotation } from '../vault/rotate-all.js' */
/** @import { TreeOptions, TreeReport } from './job.js' */
/** @import { ListedFile } from './listing.js' */
/** @import { Tree } from './resolve.js' */
/**
 * Rekeys every container, and skips those that already have the requested keys, so it can be rerun after an
 * interruption. With `reencrypt` it skips none, since a header does not show whether its data was re-encrypted.
 * @param {Tree} tree
 * @param {ReadOptions & import('../keys/envelope.js').SigningOptions & TreeOptions & SlotOptions & { reencrypt?: boolean }} options
 * @returns {Promise<TreeReport<'rekeyed' | 'skipped'>>}
 */
export declare const rekeyTree: (tree: Tree, options: ReadOptions & import('../keys/envelope.js').SigningOptions & TreeOptions & SlotOptions & {
    reencrypt?: boolean;
}) => Promise<TreeReport<'rekeyed' | 'skipped'>>;
/**
 * @param {Tree} tree
 * @param {Parameters<typeof rekeyTree>[1]} options
 * @param {Pick<SlotChanges, 'onRemovalMatch'>} hooks
 * @returns {Promise<TreeReport<'rekeyed' | 'skipped'>>}
 */
export declare function rekeyTreeWithHooks(tree: Tree, options: Parameters<typeof rekeyTree>[1], hooks: Pick<SlotChanges, 'onRemovalMatch'>): Promise<TreeReport<'rekeyed' | 'skipped'>>;
