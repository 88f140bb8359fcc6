import type { BigIntStats } from 'node:fs';
import type { RawName } from './names.js';
export type WalkEntry = {
    /**
     * The path below the root, with slashes. It is empty for the root itself.
     */
    name: RawName;
    /**
     * The path on the disk.
     */
    path: RawName;
};
export type StatEntry = WalkEntry & {
    stats: BigIntStats;
};
export type DirectoryChild = {
    name: RawName;
    isFile: () => boolean;
    isDirectory: () => boolean;
};
/**
 * @param {(string | URL | { fd: number })[]} files
 * @param {('statSync' | 'lstatSync')[]} calls
 * @returns {Set<string>} The identities of the files that exist.
 */
export declare function getFileIdentities(files: (string | URL | {
    fd: number;
})[], calls?: ('statSync' | 'lstatSync')[]): Set<string>;
/**
 * Creates the error for a listed directory entry that cannot be read.
 * @param {unknown} cause
 * @param {RawName} path
 * @returns {unknown}
 */
export declare function createUnreadableEntryError(cause: unknown, path: RawName): unknown;
/**
 * Only the root is followed if it is a symbolic link.
 * @param {WalkEntry} entry
 * @returns {BigIntStats}
 */
export declare const statWalkEntry: ({ name, path }: WalkEntry) => BigIntStats;
/** @type {(directory: RawName, name: RawName) => RawName} */
export declare const joinChildPath: (directory: RawName, name: RawName) => RawName;
export type WalkOptions = {
    /**
     * Excludes an entry and its descendants.
     */
    shouldSkip?: (entry: StatEntry) => boolean;
    /**
     * Whether to descend into a directory.
     */
    shouldDescend?: (directory: StatEntry) => boolean;
    /**
     * Selects the
     * children to visit.
     */
    filterChildren?: (directory: StatEntry, children: DirectoryChild[]) => DirectoryChild[];
};
/**
 * @typedef {object} WalkOptions
 * @property {(entry: StatEntry) => boolean} [shouldSkip] Excludes an entry and its descendants.
 * @property {(directory: StatEntry) => boolean} [shouldDescend] Whether to descend into a directory.
 * @property {(directory: StatEntry, children: DirectoryChild[]) => DirectoryChild[]} [filterChildren] Selects the
 *   children to visit.
 */
/**
 * Yields every entry of a tree in pre-order, with siblings in byte order. An entry listed as a regular file has no `stats`
 * and is not passed to `shouldSkip`: a caller that opens the file obtains its stats more cheaply from the descriptor.
 * @param {string} root
 * @param {WalkOptions} rules
 * @returns {Generator<WalkEntry & { stats?: BigIntStats, error?: unknown }>} An unreadable entry has `error`.
 */
export declare function walkEntries(root: string, { shouldSkip, shouldDescend, filterChildren }: WalkOptions): Generator<WalkEntry & {
    stats?: BigIntStats;
    error?: unknown;
}>;
/**
 * Yields the entries below `root` in pre-order, without their stats. It follows no symbolic link below `root`, and treats a
 * missing directory as empty.
 * @param {string} root
 * @param {(directory: WalkEntry, children: DirectoryChild[]) => DirectoryChild[]} selectChildren Selects and orders the
 *   children to visit.
 * @param {(directory: WalkEntry, error: unknown) => boolean} [canSkipUnreadable]
 * @param {(directory: WalkEntry) => boolean} [shouldDescend]
 * @returns {AsyncGenerator<WalkEntry & { child: DirectoryChild }>}
 */
export declare function walkDirectories(root: string, selectChildren: (directory: WalkEntry, children: DirectoryChild[]) => DirectoryChild[], canSkipUnreadable?: (directory: WalkEntry, error: unknown) => boolean, shouldDescend?: (directory: WalkEntry) => boolean): AsyncGenerator<WalkEntry & {
    child: DirectoryChild;
}>;
/**
 * Like `walkEntries`, with `stats` for every entry.
 * @param {string} root
 * @param {WalkOptions & { onError: (path: string, error: unknown) => void }} options The walk continues unless `onError`
 *   throws.
 * @returns {Generator<StatEntry>}
 */
export declare function walkEntriesWithStats(root: string, options: WalkOptions & {
    onError: (path: string, error: unknown) => void;
}): Generator<StatEntry>;
