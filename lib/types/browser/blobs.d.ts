import type { Binary, Bytes, EncryptedFile, ReadOptions, WriteOptions } from './types.js';
/**
 * Encrypts in memory. A string is UTF-8.
 * @param {Binary | string} data
 * @param {WriteOptions} options
 * @returns {Promise<Bytes>} A container.
 */
export declare const encrypt: (data: Binary | string, options: WriteOptions) => Promise<Bytes>;
/**
 * Decrypts a whole container in memory.
 * @param {Binary} container
 * @param {ReadOptions} options
 * @returns {Promise<Bytes>}
 */
export declare const decrypt: (container: Binary, options: ReadOptions) => Promise<Bytes>;
/**
 * Opens a container for random access. It checks the header and the last frame, and reads nothing else.
 * @param {Binary} source
 * @param {ReadOptions} options
 * @returns {Promise<EncryptedFile>}
 */
export declare function open(source: Binary, options: ReadOptions): Promise<EncryptedFile>;
/**
 * Describes a container. With a key, it also authenticates the description and returns the metadata.
 * @param {Binary} source
 * @param {Partial<ReadOptions>} [options]
 * @returns {Promise<import('../container/open.js').ContainerInfo>}
 */
export declare const inspect: (source: Binary, options?: Partial<ReadOptions>) => Promise<import('../container/open.js').ContainerInfo>;
