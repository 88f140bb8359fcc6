import { ChunkcryptError } from '../../errors.js';
import type { RawName } from '../../fs/names.js';
import type { Problem } from '../problems.js';
import type { Row } from '../tar/index-format.js';
import type { EncryptedArchive, Listener } from './encrypted-archive.js';
export type SelectionOptions = {
    /**
     * Selects only these files, and these directories with their contents.
     */
    paths?: string[];
    /**
     * Selects only entries that match one of these patterns.
     */
    include?: string[];
    /**
     * Omits entries that match one of these patterns.
     */
    exclude?: string[];
};
/**
 * @param {string} name The option's name, for the error.
 * @param {unknown} list
 * @returns {string[]}
 */
export declare function checkStringArray(name: string, list?: unknown): string[];
/** Filters entries, and tracks which paths and patterns are still unmatched. */
export declare class Selection {
    #private;
    /** @param {SelectionOptions} options */
    constructor({ paths, include, exclude }: SelectionOptions);
    /**
     * A name that exceeds a limit is not matched, which could take minutes. It counts as selected, so the caller rejects it.
     * @param {RawName} name
     * @returns {boolean}
     */
    isSelected(name: RawName): boolean;
    /**
     * Whether `name` is itself one of `paths` or a match of `include`, and not only a descendant of one.
     * @param {RawName} name
     * @returns {boolean}
     */
    isSelectedDirectly(name: RawName): boolean;
    /**
     * Whether a recorded problem affects the selection. The contents of an `unlisted` directory are unknown, so it may have
     * contained any path below it and a match for any pattern.
     * @param {Problem} problem
     * @returns {boolean}
     */
    isAffectedBy({ name, kind }: Problem): boolean;
    /**
     * Yields the selected entries of `archive`.
     * @param {Pick<EncryptedArchive, 'scan' | 'select'>} archive
     * @param {Listener} listener
     * @param {(row: Row) => void} [onSkipped] Called for each row that is not selected.
     */
    readEntries(archive: Pick<EncryptedArchive, 'scan' | 'select'>, listener: Listener, onSkipped?: (row: Row) => void): AsyncGenerator<import("../tar/reader.js").Entry, void, any>;
    /**
     * @returns {{ text: string, error: ChunkcryptError }[]} The paths and `include` patterns that have selected no entry.
     *   If there are no such options, "." stands for them when `exclude` has removed every entry.
     */
    getUnmatched(): {
        text: string;
        error: ChunkcryptError;
    }[];
}
