import type { DifferenceKind } from './comparing/comparison.js';
import type { ListOptions } from './reading/options.js';
import type { ArchiveSource } from './reading/source.js';
export type ComparisonSettings = {
    /**
     * Default true. If false, extended attributes and ACLs are not compared.
     */
    xattrs?: boolean;
    /**
     * A file that only changed while it was archived is a warning, and not `INCOMPLETE`.
     */
    allowChanged?: boolean;
    onProgress?: (progress: {
        done: number;
        total?: number;
    }) => void;
};
export type CompareOptions = ListOptions & ComparisonSettings;
export type Difference = {
    path: string;
    displayPath: string;
    kinds: DifferenceKind[];
};
export type CompareResult = {
    equal: boolean;
    entries: number;
    size: number;
    differences: Difference[];
};
/**
 * Compares each selected entry of an encrypted tar with the file of its name below `directory`: type, contents, mode,
 * owner, mtime, links, extended attributes and ACLs. Files that the archive lacks are not examined. Anything that cannot
 * be compared is an error.
 * @param {ArchiveSource} source
 * @param {string | URL} directory
 * @param {CompareOptions} options
 * @returns {Promise<CompareResult>} `equal` is true only if nothing differs and `onError` was never called.
 */
export declare function compareArchive(source: ArchiveSource, directory: string | URL, options: CompareOptions): Promise<CompareResult>;
