import { ChunkcryptError } from '../errors.js';
import { createOpener } from './codecs.js';
import type { ByteRange } from '../errors.js';
import type { Metadata } from '../format/metadata.js';
import type { ReadSettings } from './options.js';
export type Damage = {
    /**
     * The plaintext bytes that are lost. Adjacent ranges are merged.
     */
    ranges: ByteRange[];
    /**
     * Set if the container's end is not authentic. The content and length of the plaintext
     * from this offset are unknown.
     */
    missingFrom?: number;
    /**
     * Set if the header was damaged and could be repaired. That loses no plaintext.
     */
    header?: boolean;
    /**
     * The error that a plain decryption would have thrown.
     */
    first: ChunkcryptError;
};
/** @import { ByteRange } from '../errors.js' */
/** @import { Metadata } from '../format/metadata.js' */
/** @import { ReadSettings } from './options.js' */
/**
 * The damage that a salvage detected.
 * @typedef {object} Damage
 * @property {ByteRange[]} ranges The plaintext bytes that are lost. Adjacent ranges are merged.
 * @property {number} [missingFrom] Set if the container's end is not authentic. The content and length of the plaintext
 *   from this offset are unknown.
 * @property {boolean} [header] Set if the header was damaged and could be repaired. That loses no plaintext.
 * @property {ChunkcryptError} first The error that a plain decryption would have thrown.
 */
/** Collects the damage that an opener reports. */
export declare class DamageLog {
    #private;
    /** @param {ChunkcryptError} error */
    add(error: ChunkcryptError): void;
    /**
     * @param {number} size The number of plaintext bytes written, including the zeros that replace lost chunks.
     * @returns {Damage | undefined}
     */
    finish(size: number): Damage | undefined;
}
/**
 * An opener that also opens a header whose damage is only in its padding or checksum. The MAC verifies the repair.
 * @type {typeof createOpener}
 */
export declare const createSalvagingOpener: typeof createOpener;
/**
 * Verifies every frame. If any is damaged, it continues to the end and then rejects with the first error, whose
 * `damaged` lists every lost range.
 * @param {AsyncIterable<unknown>} buffers A whole container.
 * @param {ReadSettings} settings
 * @param {object} [options]
 * @param {number} [options.total]
 * @param {(progress: { done: number, total?: number }) => void} [options.onProgress]
 * @param {(bytes: Uint8Array) => Promise<void> | void} [options.onPlaintext] Borrows each plaintext buffer until it
 *   settles.
 * @returns {Promise<{ size: number, metadata: Metadata }>}
 */
export declare function verifyBuffers(buffers: AsyncIterable<unknown>, settings: ReadSettings, { total, onProgress, onPlaintext }?: {
    total?: number;
    onProgress?: (progress: {
        done: number;
        total?: number;
    }) => void;
    onPlaintext?: (bytes: Uint8Array) => Promise<void> | void;
}): Promise<{
    size: number;
    metadata: Metadata;
}>;
