import { Transform } from 'node:stream';
import type { ReadOptions, WriteOptions } from './options.js';
/**
 * A Transform from plaintext to a container. Its last frame is written only when the source ends cleanly.
 * @param {WriteOptions} options
 * @returns {Transform}
 */
export declare function createEncryptStream(options: WriteOptions): Transform;
/**
 * A Transform from a container to plaintext. It emits 'metadata' before any data. Its output before an error is an
 * authenticated prefix of the plaintext.
 * @param {ReadOptions} options
 * @returns {Transform}
 */
export declare function createDecryptStream(options: ReadOptions): Transform;
