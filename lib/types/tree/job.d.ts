import { CallbackGuard } from '../callbacks.js';
import type { ListedFile } from './listing.js';
export type TreeFile = {
    id: string;
    /**
     * The path of a file in a directory, or the address of an object that is being imported.
     */
    path?: string;
    /**
     * Set if the file is not called `<id>.ccr`. Its `id` is then its whole name.
     */
    isMisnamed?: true;
    /**
     * `'failed'`, `'leftOut'`, or an outcome that the operation names.
     */
    outcome: string;
    /**
     * Why it failed.
     */
    error?: unknown;
    /**
     * Why it was left out. `temporary` is for chunkcrypt's temporary files and locks.
     * `otherName` means that neither its name nor its first bytes are those of a container. `container` is for a
     * `.ccr` object in a bucket that is being imported. `inDestination` is for a file in a destination inside the source.
     */
    reason?: 'symlink' | 'special' | 'keyFile' | 'otherName' | 'container' | 'inDestination' | 'temporary';
    /**
     * The operation's result for this file.
     */
    result?: any;
};
export type TreeProgress = {
    files: number;
    done: number;
};
export type TreeOptions = {
    /**
     * Each id is its container's context, as in a vault with `bindIds`.
     */
    bindIds?: boolean;
    /**
     * Awaited once for each file, in the order of the listing.
     */
    onFile?: (file: TreeFile) => unknown;
    onProgress?: (progress: TreeProgress) => void;
    signal?: AbortSignal;
};
export type TreeReport<Outcome extends string> = Record<Outcome | 'leftOut' | 'size', number> & {
    failed: TreeFile[];
};
export type OnBytes = (progress: {
    done: number;
}) => void;
export type FileOperation<File> = (file: File, signal: AbortSignal | undefined, onProgress: OnBytes) => Promise<{
    outcome: string;
    size?: number;
    result?: unknown;
} | undefined>;
/** @import { ListedFile } from './listing.js' */
/**
 * The outcome for one file.
 * @typedef {object} TreeFile
 * @property {string} id
 * @property {string} [path] The path of a file in a directory, or the address of an object that is being imported.
 * @property {true} [isMisnamed] Set if the file is not called `<id>.ccr`. Its `id` is then its whole name.
 * @property {string} outcome `'failed'`, `'leftOut'`, or an outcome that the operation names.
 * @property {unknown} [error] Why it failed.
 * @property {'symlink' | 'special' | 'keyFile' | 'otherName' | 'container' | 'inDestination' | 'temporary'} [reason]
 *   Why it was left out. `temporary` is for chunkcrypt's temporary files and locks.
 *   `otherName` means that neither its name nor its first bytes are those of a container. `container` is for a
 *   `.ccr` object in a bucket that is being imported. `inDestination` is for a file in a destination inside the source.
 * @property {any} [result] The operation's result for this file.
 */
/** @typedef {{ files: number, done: number }} TreeProgress The files that have an outcome, and the bytes read so far. */
/**
 * @typedef {object} TreeOptions
 * @property {boolean} [bindIds] Each id is its container's context, as in a vault with `bindIds`.
 * @property {(file: TreeFile) => unknown} [onFile] Awaited once for each file, in the order of the listing.
 * @property {(progress: TreeProgress) => void} [onProgress]
 * @property {AbortSignal} [signal]
 */
/**
 * How many files had each outcome. A file that fails does not stop the others, so check `failed`.
 * @template {string} Outcome
 * @typedef {Record<Outcome | 'leftOut' | 'size', number> & { failed: TreeFile[] }} TreeReport
 */
/** @typedef {(progress: { done: number }) => void} OnBytes */
/**
 * Processes one file. The returned `size` is added to the report's total. Returns undefined to omit the file from the
 * report.
 * @template File
 * @typedef {(file: File, signal: AbortSignal | undefined, onProgress: OnBytes) =>
 *   Promise<{ outcome: string, size?: number, result?: unknown } | undefined>} FileOperation
 */
export declare const TREE_OPTIONS: string[];
/**
 * Returns the id that a container was most likely bound to: "a.mp4" for both "a.mp4.ccr.bak" and "a.mp4.enc".
 * @param {Pick<TreeFile, 'id' | 'isMisnamed'>} file
 * @returns {string}
 */
export declare function inferBoundId({ id, isMisnamed }: Pick<TreeFile, 'id' | 'isMisnamed'>): string;
/**
 * An operation on the files of a tree. It continues after a failure, unless the output disk is full.
 * @template {string} Outcome
 */
export declare class TreeJob<Outcome extends string> {
    #private;
    signing: import("../keys/envelope.js").SigningOptions;
    /** `run` waits for the calls of the callbacks that it wraps. */
    callbackGuard: CallbackGuard;
    /**
     * @param {Outcome[]} outcomes
     * @param {TreeOptions & import('../keys/envelope.js').SigningOptions & { context?: string | Uint8Array }} options
     * @param {{ headersOnly?: boolean }} [kind] With `headersOnly`, the cost is independent of the file size.
     */
    constructor(outcomes: Outcome[], options: TreeOptions & import('../keys/envelope.js').SigningOptions & {
        context?: string | Uint8Array;
    }, { headersOnly }?: {
        headersOnly?: boolean;
    });
    /**
     * Returns the context of the file's container. Staged objects are always bound to their ids.
     * @param {Pick<TreeFile, 'id' | 'isMisnamed'>} file
     */
    getContext(file: Pick<TreeFile, 'id' | 'isMisnamed'>): string | Uint8Array<ArrayBufferLike> | undefined;
    /**
     * @template {Omit<ListedFile, 'source'>} File
     * @param {AsyncIterable<File> | Iterable<File>} files
     * @param {FileOperation<File>} operation
     * @returns {Promise<this>}
     */
    run<File extends Omit<ListedFile, 'source'>>(files: AsyncIterable<File> | Iterable<File>, operation: FileOperation<File>): Promise<this>;
    /** @returns {TreeReport<Outcome>} */
    get report(): TreeReport<Outcome>;
}
