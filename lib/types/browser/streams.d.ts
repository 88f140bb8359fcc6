import type { Bytes, Metadata, ReadOptions, WriteOptions } from './types.js';
/**
 * A TransformStream from plaintext to a container. Its last frame is written only when the source ends cleanly.
 * @param {WriteOptions} options
 * @returns {TransformStream<Uint8Array | ArrayBuffer | string, Bytes>}
 */
export declare function createEncryptStream(options: WriteOptions): TransformStream<Uint8Array | ArrayBuffer | string, Bytes>;
/**
 * A TransformStream from a container to plaintext. All output before an error is authentic, and in order.
 * @param {ReadOptions & { onMetadata?: (metadata: Metadata) => void }} options `onMetadata` is called before any data.
 * @returns {TransformStream<Uint8Array | ArrayBuffer, Bytes>}
 */
export declare function createDecryptStream(options: ReadOptions & {
    onMetadata?: (metadata: Metadata) => void;
}): TransformStream<Uint8Array | ArrayBuffer, Bytes>;
