import type { BigIntStats } from 'node:fs';
import type { RawName } from '../../fs/names.js';
export type Root = {
    /**
     * An input path as passed by the caller.
     */
    path: string;
    /**
     * Its name in the archive.
     */
    top: RawName;
    /**
     * The directory that `top` is relative to.
     */
    base: string;
};
/**
 * Throws for a missing input before any other input is processed. Also throws for a pipe or a block device, such as
 * `<(pg_dump)`, because a tar would store only its inode and none of its data.
 * @param {Root} root
 * @returns {BigIntStats}
 */
export declare function statRoot({ path }: Root): BigIntStats;
/**
 * Names each input by its basename, or by its full path if basenames collide.
 * @param {string[]} directories
 * @param {{ keepPaths?: boolean, oneFileSystem?: boolean }} options
 * @returns {Root[]}
 */
export declare function nameRoots(directories: string[], { keepPaths, oneFileSystem }: {
    keepPaths?: boolean;
    oneFileSystem?: boolean;
}): Root[];
