/**
 * Frees `bytes` now, unless it views only a part of its ArrayBuffer.
 * @param {Uint8Array} bytes
 */
export declare function freeBuffer(bytes: Uint8Array): void;
/**
 * Frees the whole ArrayBuffer of `bytes`. Nothing else may use any part of that buffer.
 * @param {Uint8Array} bytes
 */
export declare function freeBackingBuffer({ buffer }: Uint8Array): void;
/**
 * Allocates a buffer for `read` calls. Free it with `freeBackingBuffer`.
 * @param {number} length
 */
export declare const allocateReadBuffer: (length: number) => Buffer<ArrayBuffer>;
/**
 * Copies a library's fresh output to `target`, and frees it.
 * @param {Uint8Array} bytes
 * @param {Uint8Array} target
 */
export declare function copyAndFree(bytes: Uint8Array, target: Uint8Array): void;
