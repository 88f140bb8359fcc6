import type { ArchiveSource } from './reading/source.js';
import type { ListOptions } from './reading/options.js';
export type ArchiveEntry = {
    /**
     * Has no leading or trailing slash. May contain `..`. A non-UTF-8 byte is escaped as `\xe9`.
     */
    path: string;
    /**
     * Safe to print, and unique per name. The `paths` option accepts this form.
     */
    displayPath: string;
    type: 'file' | 'folder' | 'symlink' | 'hardlink' | 'fifo' | 'device' | 'unknown';
    /**
     * Holes included.
     */
    size: number;
    mode: number;
    modified: Date;
    uid?: number;
    gid?: number;
    user?: string;
    group?: string;
    /**
     * What a link points to.
     */
    target?: string;
    displayTarget?: string;
    device?: {
        kind: 'character' | 'block';
        major: number;
        minor: number;
    };
};
/**
 * Yields the entries of an encrypted tar, which may be compressed with gzip or zstd. Reads only the index if there is one.
 * Calls `onWarning` for each file that the archive records as incomplete or missing.
 * @param {ArchiveSource} source
 * @param {ListOptions} options
 * @returns {AsyncGenerator<ArchiveEntry, void>}
 */
export declare function listArchive(source: ArchiveSource, options: ListOptions): AsyncGenerator<ArchiveEntry, void>;
