import type { Sink } from '../engine/batcher.js';
import type { Codec } from './codecs.js';
import type { Destination } from './destinations.js';
import type { ReadSettings } from './options.js';
import type { Source } from './source.js';
export type Progress = {
    done: number;
    total?: number;
};
export type Transfer = {
    source: Source;
    destination: Destination;
    settings: ReadSettings;
    createCodec: (sink: Sink) => Codec;
    /**
     * Continues past bad sectors. The codec reports the damage.
     */
    salvage?: boolean;
    onProgress?: (progress: Progress) => void;
    /**
     * Called when the source has ended. If it throws, the output is
     * never completed.
     */
    beforeEnd?: (read: number) => unknown;
};
/** @import { Sink } from '../engine/batcher.js' */
/** @import { Codec } from './codecs.js' */
/** @import { Destination } from './destinations.js' */
/** @import { ReadSettings } from './options.js' */
/** @import { Source } from './source.js' */
/** @typedef {{ done: number, total?: number }} Progress Bytes of input. A pipe has no total. */
/**
 * @typedef {object} Transfer
 * @property {Source} source
 * @property {Destination} destination
 * @property {ReadSettings} settings
 * @property {(sink: Sink) => Codec} createCodec
 * @property {boolean} [salvage] Continues past bad sectors. The codec reports the damage.
 * @property {(progress: Progress) => void} [onProgress]
 * @property {(read: number) => unknown} [beforeEnd] Called when the source has ended. If it throws, the output is
 *   never completed.
 */
/**
 * Runs a whole source through a codec and into a destination.
 * @param {Transfer} transfer
 * @returns {Promise<{ read: number, written: number }>}
 */
export declare function transfer({ source, destination, settings, createCodec, salvage, onProgress, beforeEnd }: Transfer): Promise<{
    read: number;
    written: number;
}>;
