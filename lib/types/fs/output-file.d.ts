import type { Stats } from 'node:fs';
export type Output = {
    /**
     * For messages.
     */
    name: string;
    /**
     * Appends `bytes`, which may be reused once the promise settles.
     */
    write: (bytes: Uint8Array) => Promise<void>;
    isTerminal?: boolean;
    /**
     * Present for a temporary file, which also supports positional writes.
     */
    file?: OutputFile;
};
export type OutputFile = {
    fd: number;
    path: string;
    /**
     * The offset of the next `write`.
     */
    position: number;
    /**
     * Records that `count` bytes were written at `position` by positional writes.
     */
    advance: (count: number) => void;
};
export type FileAttributes = {
    /**
     * Default 0600.
     */
    mode?: number;
    /**
     * ISO 8601. It is ignored if it is malformed.
     */
    modified?: string;
    /**
     * `mode` was stored in a container, so it is applied with `restoreMode`.
     */
    isRestored?: boolean;
};
export type OutputOptions = {
    /**
     * Default true.
     */
    overwrite?: boolean;
    /**
     * Files that must never be replaced.
     */
    inputs?: Pick<Stats, 'dev' | 'ino'>[];
    signal?: AbortSignal;
};
export type PublishOptions = {
    /**
     * For the temporary file, if the output's own directory does not exist yet.
     */
    directory?: string;
    /**
     * Applied to the file, if this process is permitted to.
     */
    owner?: import('./ownership.js').Owner;
    /**
     * Wraps the
     * rename. It may reject instead of calling it, or move the file itself after `stopHeartbeat`.
     */
    publish?: (rename: () => Promise<void>, stopHeartbeat: () => Promise<void>) => Promise<void>;
};
/**
 * The temporary files and directories of this process.
 * @type {Set<string | Buffer>}
 */
export declare const activeTemporaryPaths: Set<string | Buffer>;
/** Synchronously removes every temporary file of this process, for use in a signal handler. */
export declare function removeUnfinishedFiles(): void;
/**
 * Writes a file atomically: writes a private temporary file in the same directory, flushes it, then renames it. A
 * symbolic link at `path` is replaced, not followed.
 * @template {FileAttributes | void} Result
 * @param {string} path
 * @param {Omit<OutputOptions, 'inputs'> & PublishOptions} options
 * @param {(output: Output & Required<Pick<Output, 'file'>>) => Promise<Result>} writeContent
 * @returns {Promise<Result>}
 */
export declare function writeAtomically<Result extends FileAttributes | void>(path: string, options: Omit<OutputOptions, 'inputs'> & PublishOptions, writeContent: (output: Output & Required<Pick<Output, 'file'>>) => Promise<Result>): Promise<Result>;
/**
 * @param {string} name
 * @param {Stats} stats Of the output.
 * @param {NonNullable<OutputOptions['inputs']>} inputs
 */
export declare function checkNotAnInput(name: string, stats: Stats, inputs: NonNullable<OutputOptions['inputs']>): void;
/**
 * Writes to a user-specified path. A regular file is written atomically, following symbolic links. A pipe or device is
 * written directly, and never replaced.
 * @template {FileAttributes | void} Result
 * @param {string} path
 * @param {OutputOptions} options
 * @param {(output: Output) => Promise<Result>} writeContent
 * @returns {Promise<Result>}
 */
export declare function writeOutput<Result extends FileAttributes | void>(path: string, options: OutputOptions, writeContent: (output: Output) => Promise<Result>): Promise<Result>;
