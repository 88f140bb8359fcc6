import type { ByteRange } from '../errors.js';
import type { Metadata } from '../format/metadata.js';
import type { Destination, Output, PublishOptions } from './destinations.js';
import type { ReadOptions, WriteOptions } from './options.js';
import type { Damage } from './salvage.js';
import type { Input } from './inputs.js';
import type { Progress, Transfer } from './transfer.js';
export type ProgressOption = {
    onProgress?: (progress: Progress) => void;
};
export type OutputOptions = {
    /**
     * Default true.
     */
    overwrite?: boolean;
    /**
     * Files that must never be replaced, under any of their names. The source is
     * always kept.
     */
    keep?: PublishOptions['keep'];
};
export type EncryptOptions = {
    /**
     * An empty source is `EMPTY_INPUT`, and nothing is written.
     */
    failIfEmpty?: boolean;
    /**
     * The permission bits of an output file. Default: a source file's, or else 0o600.
     */
    mode?: number;
};
export type DecryptOptions = {
    /**
     * Only these bytes, both ends included.
     */
    range?: {
        start?: number;
        end?: number;
    };
    /**
     * Continues past damaged chunks, and writes zeros for them. The result then has `damage`.
     */
    salvage?: boolean;
    /**
     * With `salvage`, it is called for each lost chunk, before the zeros
     * are written.
     */
    onDamage?: (range: ByteRange) => void;
    /**
     * Called and awaited before anything is written.
     */
    onMetadata?: (metadata: Metadata) => void;
    /**
     * Applies the metadata's mode and mtime to an output file. Without it, or with
     * `range`, the mode is 0o600.
     */
    restoreAttributes?: boolean;
};
export type Decrypted = {
    size: number;
    metadata: Metadata;
    damage?: Damage & {
        badSectors?: boolean;
    };
};
export type PlaintextObserver = {
    accepts: (metadata: Metadata) => boolean;
    start: () => Promise<void>;
    write: (bytes: Uint8Array) => void;
};
/** @import { ByteRange } from '../errors.js' */
/** @import { Metadata } from '../format/metadata.js' */
/** @import { FileAttributes } from '../fs/output-file.js' */
/** @import { Destination, Output, PublishOptions } from './destinations.js' */
/** @import { ReadOptions, ReadSettings, WriteOptions, WriteSettings } from './options.js' */
/** @import { Damage } from './salvage.js' */
/** @import { Input } from './inputs.js' */
/** @import { Progress, Transfer } from './transfer.js' */
/** @typedef {{ onProgress?: (progress: Progress) => void }} ProgressOption */
/**
 * @typedef {object} OutputOptions
 * @property {boolean} [overwrite] Default true.
 * @property {PublishOptions['keep']} [keep] Files that must never be replaced, under any of their names. The source is
 *   always kept.
 */
/**
 * @typedef {object} EncryptOptions
 * @property {boolean} [failIfEmpty] An empty source is `EMPTY_INPUT`, and nothing is written.
 * @property {number} [mode] The permission bits of an output file. Default: a source file's, or else 0o600.
 */
/**
 * @typedef {object} DecryptOptions
 * @property {{ start?: number, end?: number }} [range] Only these bytes, both ends included.
 * @property {boolean} [salvage] Continues past damaged chunks, and writes zeros for them. The result then has `damage`.
 * @property {(range: ByteRange) => void} [onDamage] With `salvage`, it is called for each lost chunk, before the zeros
 *   are written.
 * @property {(metadata: Metadata) => void} [onMetadata] Called and awaited before anything is written.
 * @property {boolean} [restoreAttributes] Applies the metadata's mode and mtime to an output file. Without it, or with
 *   `range`, the mode is 0o600.
 */
/** @typedef {{ size: number, metadata: Metadata, damage?: Damage & { badSectors?: boolean } }} Decrypted */
/**
 * Inspects the plaintext of the containers that `accepts` selects. `write` borrows each buffer until it returns.
 * @typedef {{ accepts: (metadata: Metadata) => boolean, start: () => Promise<void>, write: (bytes: Uint8Array) => void }} PlaintextObserver
 */
/** The key of an internal option of `decryptFile`, whose value is a `PlaintextObserver`. */
export declare const OBSERVER: unique symbol;
export type Job = Pick<Transfer, 'source' | 'destination' | 'settings' | 'onProgress'>;
/**
 * Encrypts a source. A file or a store object is published atomically.
 * @param {Input} source
 * @param {Output} destination
 * @param {WriteOptions & ProgressOption & OutputOptions & EncryptOptions} options
 * @returns {Promise<{ size: number }>} The size of the plaintext.
 */
export declare function encryptFile(source: Input, destination: Output, options: WriteOptions & ProgressOption & OutputOptions & EncryptOptions): Promise<{
    size: number;
}>;
/**
 * Decrypts a container. A file is published atomically. If the call fails, any other output has received only an
 * authenticated prefix of the plaintext.
 * @param {Input} source
 * @param {Exclude<Output, import('./source.js').StoreObject>} destination
 * @param {ReadOptions & ProgressOption & OutputOptions & DecryptOptions} options
 * @returns {Promise<Decrypted>}
 */
export declare function decryptFile(source: Input, destination: Exclude<Output, import('./source.js').StoreObject>, options: ReadOptions & ProgressOption & OutputOptions & DecryptOptions): Promise<Decrypted>;
export type PlaintextFilter = (destination: Destination) => Pick<Destination, 'write'> & {
    end: (decrypted: Decrypted) => Promise<void>;
};
/**
 * Creates a stage that receives the plaintext and writes its own output to `destination`. Its `end` is awaited before
 * the output is published.
 * @typedef {(destination: Destination) => Pick<Destination, 'write'> & { end: (decrypted: Decrypted) => Promise<void> }} PlaintextFilter
 */
/**
 * As `decryptFile`, for use inside this package, with hooks that run before the output is published.
 * @param {Input} source
 * @param {Exclude<Output, import('./source.js').StoreObject>} destination
 * @param {ReadOptions & ProgressOption & OutputOptions & DecryptOptions} options
 * @param {PlaintextFilter} [createFilter]
 * @param {(fields: Record<string, unknown>) => Promise<number>} [getModeMask] Receives all sealed fields, and returns the
 *   permission bits that an output file may have.
 * @returns {Promise<Decrypted>}
 */
export declare function decryptFileThrough(source: Input, destination: Exclude<Output, import('./source.js').StoreObject>, options: ReadOptions & ProgressOption & OutputOptions & DecryptOptions, createFilter?: PlaintextFilter, getModeMask?: (fields: Record<string, unknown>) => Promise<number>): Promise<Decrypted>;
