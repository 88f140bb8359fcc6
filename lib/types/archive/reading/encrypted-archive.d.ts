import type { ReadOptions } from '../../container/options.js';
import type { ArchiveSource } from './source.js';
import type { Problem } from '../problems.js';
import type { Page, Row } from '../tar/index-format.js';
import type { Entry } from '../tar/reader.js';
export type Listener = {
    onWarning?: (message: string) => void;
    /**
     * Replaces the rejection for a tar that has no end blocks, or has
     * data after them.
     */
    onUnexpectedEnd?: (error: Error) => void;
    /**
     * Called for each file recorded as incomplete or missing.
     */
    onProblem?: (problem: Problem) => void;
    /**
     * Called after a page's problems, with the page's tar offset. No later page
     * has a problem of an entry before that offset.
     */
    onPage?: (offset: number) => void;
    /**
     * In a salvage, called for each entry whose header is lost.
     */
    onLost?: (row: Row, error: unknown) => void;
};
export type EntrySelector = {
    /**
     * Called for every entry, in order.
     */
    isSelected: (row: Row) => boolean;
    /**
     * Called if the rows passed to `isSelected` were invalid, before they are passed again.
     */
    restart?: () => void;
};
export declare class EncryptedArchive {
    #private;
    name: string;
    /** An archive that cannot seek allows only one pass. */
    isSeekable: boolean;
    /** Whether another program compressed the tar, so that its only checksum may be at its end. */
    hasTrailingChecksum: boolean;
    /** Whether the compressed data is corrupt, so that any entry that `scan` yielded may be wrong. */
    isCorrupt: boolean;
    /**
     * @param {ArchiveSource} source
     * @param {ReadOptions} options
     */
    constructor(source: ArchiveSource, options: ReadOptions);
    open(): Promise<void>;
    close(): Promise<void>;
    get progress(): {
        done: number;
        total: number | undefined;
    };
    /**
     * Yields every entry from the tar headers, and compares each with the index.
     * @param {Listener} listener
     * @param {(page: Page) => void} [existingReporter] Passed by a caller that already tried the index, to avoid duplicate
     *   reports.
     * @returns {AsyncGenerator<Entry, void>}
     */
    scan(listener: Listener, existingReporter?: (page: Page) => void): AsyncGenerator<Entry, void>;
    /**
     * Every entry, without its contents.
     * @param {Listener} listener
     * @returns {AsyncGenerator<Row, void>}
     */
    list(listener: Listener): AsyncGenerator<Row, void>;
    /**
     * Yields the selected entries, with their contents.
     * @param {EntrySelector} selector
     * @param {Listener} listener
     * @returns {AsyncGenerator<Entry, void>}
     */
    select({ isSelected, restart }: EntrySelector, listener: Listener): AsyncGenerator<Entry, void>;
}
