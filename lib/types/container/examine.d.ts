import type { Metadata } from '../format/metadata.js';
import type { EncryptedFile } from './encrypted-file.js';
import type { ProgressOption } from './files.js';
import type { Input } from './inputs.js';
import type { ContainerInfo } from './open.js';
import type { ReadOptions } from './options.js';
/**
 * Verifies every frame of a container. If any is damaged, it continues to the end and then rejects with the first
 * error, whose `damaged` lists every lost range.
 * @param {Input} source
 * @param {ReadOptions & ProgressOption} options
 * @returns {Promise<{ size: number, metadata: Metadata }>}
 */
export declare function verify(source: Input, options: ReadOptions & ProgressOption): Promise<{
    size: number;
    metadata: Metadata;
}>;
/**
 * As `verify`, for use inside this package.
 * @param {Input} source
 * @param {ReadOptions & ProgressOption} options
 * @param {(bytes: Uint8Array) => Promise<void> | void} [onPlaintext] Borrows each plaintext buffer until it settles.
 * @returns {Promise<{ size: number, metadata: Metadata }>}
 */
export declare function verifyThrough(source: Input, options: ReadOptions & ProgressOption, onPlaintext?: (bytes: Uint8Array) => Promise<void> | void): Promise<{
    size: number;
    metadata: Metadata;
}>;
/**
 * Opens a container for random access. It checks the header and the last frame, and reads nothing else.
 * @param {Input} source Not a pipe or a stream.
 * @param {ReadOptions} options
 * @returns {Promise<EncryptedFile>}
 */
export declare function open(source: Input, options: ReadOptions): Promise<EncryptedFile>;
/**
 * Describes a container. With `key`, it also authenticates the description and returns the metadata.
 * @param {Input} source Not a pipe or a stream.
 * @param {Partial<ReadOptions>} [options]
 * @returns {Promise<ContainerInfo>}
 */
export declare function inspect(source: Input, options?: Partial<ReadOptions>): Promise<ContainerInfo>;
