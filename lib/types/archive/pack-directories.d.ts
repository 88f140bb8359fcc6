import type { BigIntStats } from 'node:fs';
import type { Filter } from './packing/exclusions.js';
import type { CompressOptions } from './compression/queue.js';
import type { Root } from './packing/roots.js';
export type PackOptions = {
    compress?: boolean | CompressOptions;
    /**
     * Patterns, as tar takes them.
     */
    exclude?: string[];
    /**
     * Of a subdirectory that a `CACHEDIR.TAG` marks as a cache, only that tag is stored.
     */
    excludeCaches?: boolean;
    /**
     * The names of files, such as `.gitignore`, whose rules apply as they do in git.
     */
    ignoreFiles?: string[];
    /**
     * Names each input by its path as passed, as tar does, and not by its basename.
     */
    keepPaths?: boolean;
    /**
     * Whether to store extended attributes and ACLs. Default true.
     */
    xattrs?: boolean;
    /**
     * An input that has no file to store, such as a disk that is not mounted, is
     * `EMPTY_INPUT`.
     */
    failIfEmpty?: boolean;
    /**
     * A directory on another file system than its input is stored empty.
     */
    oneFileSystem?: boolean;
    /**
     * Files that are not stored under any name, such as the output.
     */
    leaveOut?: (string | URL | {
        fd: number;
    })[];
    /**
     * A file that only changed while it was read is recorded, and is a warning.
     */
    allowChanged?: boolean;
    /**
     * Called for each file that changed, was deleted or is
     * unreadable. The archive records that file as incomplete and continues. Without it, the first such file is fatal.
     */
    onError?: (error: Error, path: string) => void;
    /**
     * Called for each
     * socket, which tar cannot store, and for the file of the signing key. Without it, the message is passed to `onWarning`.
     */
    onSkip?: (skipped: {
        path: string;
        reason: 'socket' | 'keyFile';
        message: string;
    }) => void;
    onWarning?: (message: string) => void;
};
export type PreparedRoot = Root & {
    stats: BigIntStats;
    filter: Filter;
};
/**
 * Packs `directories` into one standard tar with an index, as input for `encryptFile` or `vault.put`. Each directory is
 * stored under its basename, unless `keepPaths` is set. Each iteration reads the directories again, and yields a whole tar.
 * @param {string | URL | (string | URL)[]} directories Files may be among them.
 * @param {PackOptions} [options]
 * @returns {AsyncIterable<Uint8Array>}
 */
export declare function packFolders(directories: string | URL | (string | URL)[], options?: PackOptions): AsyncIterable<Uint8Array>;
