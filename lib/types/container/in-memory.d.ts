import type { Bytes } from '../engine/platform.js';
import type { ReadOptions, WriteOptions } from './options.js';
/** @import { Bytes } from '../engine/platform.js' */
/** @import { Direction, FrameCipher } from '../format/frame-cipher.js' */
/** @import { ReadOptions, ReadSettings, WriteOptions } from './options.js' */
/**
 * @param {number} length
 * @returns {Bytes}
 */
export declare function allocateResult(length: number): Bytes;
/**
 * Encrypts bytes, or a string as UTF-8. Do not modify `data` until the promise settles.
 * @param {Uint8Array | ArrayBuffer | string} data
 * @param {WriteOptions} options
 * @returns {Promise<Bytes>} A container.
 */
export declare function encrypt(data: Uint8Array | ArrayBuffer | string, options: WriteOptions): Promise<Bytes>;
/**
 * Decrypts a whole container.
 * @param {Uint8Array | ArrayBuffer} container
 * @param {ReadOptions} options
 * @returns {Promise<Bytes>}
 */
export declare function decrypt(container: Uint8Array | ArrayBuffer, options: ReadOptions): Promise<Bytes>;
