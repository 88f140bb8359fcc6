import type { ReadOptions } from '../../container/options.js';
import type { Damage } from '../../container/salvage.js';
import type { Gap } from '../tar/input.js';
export type ArchiveSource = import('../../container/inputs.js').Input;
/** @import { ReadOptions } from '../../container/options.js' */
/** @import { Damage } from '../../container/salvage.js' */
/** @import { ByteRange } from '../../errors.js' */
/** @import { Gap } from '../tar/input.js' */
/** @typedef {import('../../container/inputs.js').Input} ArchiveSource Any that `decryptFile` takes. */
/**
 * @param {ArchiveSource} source
 * @returns {{ name: string, isSeekable: boolean, file?: string | URL | { fd: number } }} `file` is set for a local file.
 */
export declare function describeSource(source: ArchiveSource): {
    name: string;
    isSeekable: boolean;
    file?: string | URL | {
        fd: number;
    };
};
/**
 * Decrypts from the start, with backpressure.
 * @param {ArchiveSource} source
 * @param {ReadOptions} options
 * @param {(damage: Damage) => void} [onDamage] If set, damage yields a gap instead of throwing, and this is called at
 *   the end with all the damage found.
 * @returns {AsyncGenerator<Uint8Array | Gap, void>}
 */
export declare function decryptSequentially(source: ArchiveSource, options: ReadOptions, onDamage?: (damage: Damage) => void): AsyncGenerator<Uint8Array | Gap, void>;
