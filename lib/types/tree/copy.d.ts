import type { TreeFile, TreeOptions } from './job.js';
import type { Tree } from './resolve.js';
export type CopySettings = {
    /**
     * Only the ids that start with it, in both stores. With `removeExtra`, it must end in "/".
     */
    prefix?: string;
    /**
     * Afterwards removes the objects that the destination has and the source does not,
     * unless a copy has failed. Rejects with NOT_FOUND if the source has nothing under `prefix`.
     */
    removeExtra?: boolean;
};
export type CopyTreeOptions = CopySettings & Omit<TreeOptions, 'bindIds'>;
export type CopyReport = {
    copied: number;
    upToDate: number;
    removed: number;
    failed: TreeFile[];
};
/**
 * Synchronizes `destination` with `source`. It needs no key, preserves each ETag, and copies only what differs. Without
 * `prefix` it also copies unfinished uploads, which the report does not count.
 * @param {Tree} source
 * @param {Tree} destination
 * @param {CopyTreeOptions} [options]
 * @returns {Promise<CopyReport>}
 */
export declare function copyTree(source: Tree, destination: Tree, options?: CopyTreeOptions): Promise<CopyReport>;
