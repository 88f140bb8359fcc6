import { openEnvelope } from '../keys/envelope.js';
import type { Sink } from '../engine/batcher.js';
import type { Header } from '../format/header.js';
import type { Metadata } from '../format/metadata.js';
import type { ReadSettings, WriteSettings } from './options.js';
export type Codec = {
    /**
     * Calls must not overlap. `bytes` is neither retained nor modified.
     */
    write: (bytes: Uint8Array) => Promise<void>;
    /**
     * Call it only when the source ended cleanly.
     */
    end: () => Promise<void>;
    /**
     * Call it always, last. It zeroes the keys.
     */
    destroy: () => void;
};
/**
 * @param {WriteSettings} settings
 * @param {Sink & { onHeader?: (header: Header) => void }} sink
 * @returns {Codec}
 */
export declare const createSealer: (settings: WriteSettings, sink: Sink & {
    onHeader?: (header: Header) => void;
}) => Codec;
/**
 * @param {ReadSettings} settings
 * @param {Sink & { onMetadata?: (metadata: Metadata) => void }} sink
 * @param {(bytes: Uint8Array) => ReturnType<typeof openEnvelope>} [openHeader]
 * @returns {Codec}
 */
export declare function createOpener(settings: ReadSettings, sink: Sink & {
    onMetadata?: (metadata: Metadata) => void;
}, openHeader?: (bytes: Uint8Array) => ReturnType<typeof openEnvelope>): Codec;
