import type { Stats } from 'node:fs';
import type { Channel } from '../engine/channels.js';
import type { FileAttributes, OutputFile } from '../fs/output-file.js';
import type { StoreObject } from './source.js';
import type { OpenDescriptor } from './inputs.js';
export type Writer = {
    /**
     * Called in order, and awaited. The writer takes ownership of `bytes`.
     */
    write: (bytes: Uint8Array) => unknown;
};
export type Output = string | URL | OpenDescriptor | StoreObject | Writer | null;
export type Destination = {
    /**
     * For messages.
     */
    name: string;
    /**
     * Appends the bytes, which the caller must not use again.
     */
    write: (bytes: Uint8Array) => Promise<void>;
    /**
     * Present if threads may write to the output directly. With `file`, they use positional writes.
     */
    descriptor?: {
        channel: Channel;
        file?: OutputFile;
        isDevice?: boolean;
    };
};
export type PublishOptions = {
    overwrite?: boolean;
    /**
     * Files that must never be replaced or written to.
     */
    keep: (string | URL | Pick<Stats, 'dev' | 'ino'>)[];
    /**
     * The estimated output size in bytes.
     */
    size?: number;
    signal?: AbortSignal;
};
export type ContentWriter<Result> = (destination: Destination, signal?: AbortSignal) => Promise<Result>;
/**
 * Returns a function that resolves only when `writer` has consumed the entire buffer. Streams and FileHandles match the
 * Writer shape, but their `write` does not guarantee that.
 * @param {Writer & { pipe?: unknown, on?: unknown, end?: unknown, fd?: unknown, writeFile?: Writer['write'] }} writer
 * @returns {(bytes: Uint8Array) => Promise<void>}
 */
export declare function createWriteFunction(writer: Writer & {
    pipe?: unknown;
    on?: unknown;
    end?: unknown;
    fd?: unknown;
    writeFile?: Writer['write'];
}): (bytes: Uint8Array) => Promise<void>;
/**
 * Files and store objects are published atomically. Other outputs are written incrementally.
 * @template {FileAttributes} Result
 * @param {Output} output
 * @param {PublishOptions} rules
 * @param {ContentWriter<Result>} writeContent
 * @returns {Promise<Result>}
 */
export declare function publish<Result extends FileAttributes>(output: Output, { overwrite, keep, size, signal }: PublishOptions, writeContent: ContentWriter<Result>): Promise<Result>;
