import { OutputGuard } from '../container/output-guard.js';
import type { Metadata } from '../format/metadata.js';
import type { PlaintextObserver } from '../container/files.js';
import type { ReadOptions } from '../container/options.js';
import type { TreeOptions, TreeReport } from './job.js';
import type { Tree } from './resolve.js';
/**
 * Decrypts each id atomically to `<destination>/<id>`, restoring its mtime and mode. The inverse of `importTree`.
 * @param {Tree} tree
 * @param {string | URL} destination A directory, which is created if it does not exist.
 * @param {ReadOptions & TreeOptions & { overwrite?: boolean, keep?: string[], outputGuard?: OutputGuard,
 *   createArchiveCheck?: (source: unknown, options: ReadOptions) => PlaintextObserver &
 *   { finish: (metadata: Metadata) => Promise<void> } }} options
 *   `overwrite` is false by default. The files in `keep` are never replaced. `outputGuard` is internal: the CLI shares
 *   one among several trees. So is `createArchiveCheck`, whose `finish` is awaited after each output is published.
 * @returns {Promise<TreeReport<'decrypted'>>}
 */
export declare function decryptTree(tree: Tree, destination: string | URL, options: ReadOptions & TreeOptions & {
    overwrite?: boolean;
    keep?: string[];
    outputGuard?: OutputGuard;
    createArchiveCheck?: (source: unknown, options: ReadOptions) => PlaintextObserver & {
        finish: (metadata: Metadata) => Promise<void>;
    };
}): Promise<TreeReport<'decrypted'>>;
