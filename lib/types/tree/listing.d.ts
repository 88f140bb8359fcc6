import type { BigIntStats } from 'node:fs';
import type { StoreObject } from '../container/source.js';
import type { Store } from '../stores/contract.js';
import type { TreeFile } from './job.js';
import type { Tree } from './resolve.js';
export type ListedFile = Omit<TreeFile, 'outcome' | 'result'> & {
    source: string | StoreObject;
    size?: number;
    stats?: BigIntStats;
    rawPath?: Buffer;
};
/** @import { BigIntStats } from 'node:fs' */
/** @import { StoreObject } from '../container/source.js' */
/** @import { StatEntry } from '../fs/walk.js' */
/** @import { Store } from '../stores/contract.js' */
/** @import { TreeFile } from './job.js' */
/** @import { Tree } from './resolve.js' */
/**
 * A file to process, unless it has an `error` or an exclusion `reason`. `source` is its path or its store object.
 * `rawPath` is set if its name is not UTF-8, in which case `path` is escaped and cannot be opened.
 * @typedef {Omit<TreeFile, 'outcome' | 'result'> &
 *   { source: string | StoreObject, size?: number, stats?: BigIntStats, rawPath?: Buffer }} ListedFile
 */
/** The maximum number of files whose magic bytes are read concurrently. */
export declare const DETECTION_CONCURRENCY = 16;
/**
 * Returns whether `path` is a temporary file or a journal of chunkcrypt. Some of those start with the container magic.
 * @param {string} path
 */
export declare const isInternalFile: (path: string) => boolean;
/**
 * Returns whether `id` is a temporary file or a lock of chunkcrypt, or is inside one.
 * @param {string} id
 */
export declare const isTemporaryPath: (id: string) => boolean;
/**
 * @param {Store} store
 * @param {string} id
 * @param {AbortSignal} [signal]
 * @returns {Promise<string | undefined>} Undefined if the object does not exist.
 */
export declare function readVersion(store: Store, id: string, signal?: AbortSignal): Promise<string | undefined>;
/** @param {string} name */
export declare const hasExtension: (name: string) => boolean;
/**
 * Lists the files below `directory`, except those in its subdirectory `outputPrefix`, where the operation writes. The
 * inputs that are there already come first, as excluded files.
 * @param {string} directory
 * @param {{ outputPrefix?: string, isInput: (path: string) => boolean }} rules
 * @returns {Generator<ListedFile & { path: string }>}
 */
export declare function listInputFiles(directory: string, { outputPrefix, isInput }: {
    outputPrefix?: string;
    isInput: (path: string) => boolean;
}): Generator<ListedFile & {
    path: string;
}>;
/**
 * @param {string | StoreObject} source
 * @param {AbortSignal} [signal]
 * @returns {Promise<boolean>}
 */
export declare function hasContainerMagic(source: string | StoreObject, signal?: AbortSignal): Promise<boolean>;
/**
 * Lists the containers in the directory or bucket of `store` that are not called `<id>.ccr`, and so are not its objects.
 * A symbolic link that may lead to containers outside the directory is listed with an `error`.
 * @param {Store} store
 * @param {{ prefix: string, signal?: AbortSignal }} options
 * @returns {AsyncGenerator<ListedFile>}
 */
export declare function listMisnamedContainers(store: Store, { prefix, signal }: {
    prefix: string;
    signal?: AbortSignal;
}): AsyncGenerator<ListedFile>;
/**
 * Lists a tree's containers: files that end in ".ccr" or start with the container magic. Throws NOT_FOUND if there is
 * none, because a mistyped prefix or an unmounted disk must not be reported as a valid tree. A symbolic link that may
 * lead to containers outside the tree has an `error` as well as its `reason`.
 * @param {Tree} tree
 * @param {object} [options]
 * @param {boolean} [options.withStaged] Whether to list the parts of unfinished resumable uploads too.
 * @param {string} [options.outputPrefix] A subdirectory to exclude, relative and with a final slash.
 * @param {boolean} [options.singlePass] By default a second listing adds the containers that the first did not have,
 *   because one that is moved from an id after the cursor to one before it appears under neither.
 * @param {AbortSignal} [options.signal]
 * @returns {AsyncGenerator<ListedFile>}
 */
export declare function listTreeContainers(tree: Tree, { withStaged, outputPrefix, singlePass, signal }?: {
    withStaged?: boolean;
    outputPrefix?: string;
    singlePass?: boolean;
    signal?: AbortSignal;
}): AsyncGenerator<ListedFile>;
