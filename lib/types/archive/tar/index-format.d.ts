import type { Device, Header } from './blocks.js';
import type { Codec } from '../compression/members.js';
import type { Problem } from '../problems.js';
export type Row = Header & {
    start: number;
    offset: number;
    end: number;
    unsupportedReason?: string;
};
export type Span = [start: number, end: number];
export type SeekPoint = [tarOffset: number, storedOffset: number];
export type PageLocation = {
    /**
     * The tar offset of the first row.
     */
    from: number;
    /**
     * The tar offset of the page's own header.
     */
    at: number;
    /**
     * In order. The list is empty unless the tar is compressed.
     */
    cuts: SeekPoint[];
    /**
     * The spans of the other pages. Only a page that was written as the last one has this field,
     * and its last row is the entry that follows it.
     */
    earlier?: Span[];
};
export type Page = PageLocation & {
    rows: Row[];
    problems: Problem[];
    next: number;
};
export type Extra = {
    stored?: number;
    device?: Device;
};
/**
 * The reader rejects a page that exceeds these, and falls back to the tar headers. Names are prefix-compressed, so a
 * page of a few kilobytes could otherwise expand to gigabytes.
 */
export declare const MAX_PAGE_LIMITS: {
    rows: number;
    jsonBytes: number;
    nameBytes: number;
};
declare const STRING_COLUMNS: readonly ['suffix', 'type', 'target', 'user', 'group'];
declare const NUMBER_COLUMNS: readonly ['shared', 'blocks', 'size', 'mode', 'mtime', 'uid', 'gid'];
export type Columns = Record<typeof STRING_COLUMNS[number], string[]> & Record<typeof NUMBER_COLUMNS[number], number[]>;
export type StoredPage = PageLocation & Columns & {
    nanoseconds?: number[];
    extras?: Record<number, Extra>;
    problems?: Problem[];
};
/** @typedef {Record<typeof STRING_COLUMNS[number], string[]> & Record<typeof NUMBER_COLUMNS[number], number[]>} Columns */
/** @typedef {PageLocation & Columns & { nanoseconds?: number[], extras?: Record<number, Extra>, problems?: Problem[] }} StoredPage */
/** Gathers the rows and the problems of one page. */
export declare class PageWriter {
    #private;
    get isFull(): boolean;
    get hasProblems(): boolean;
    /**
     * @param {Header} header
     * @param {number} headerBytes The length of all that goes before the entry's contents.
     */
    add(header: Header, headerBytes: number): void;
    /** @param {Problem} problem */
    addProblem(problem: Problem): void;
    /**
     * @param {PageLocation} location
     * @param {number} [extraBlocks] Pads the page with spaces, to make it longer by this many blocks.
     * @returns {Buffer | undefined} Undefined if other readers would find the page too large.
     */
    encode(location: PageLocation, extraBlocks?: number): Buffer | undefined;
}
/**
 * @param {string} comment The comment in a global pax header.
 * @param {{ start: number, end: number }} range The tar range of that header.
 * @returns {Page | undefined} Undefined unless `comment` is a page whose stored offset is `range.start`, and whose rows
 *   cover the tar from `from` up to the page.
 */
export declare function decodePage(comment: string, range: {
    start: number;
    end: number;
}): Page | undefined;
/**
 * @param {Span} lastPage
 * @param {number} position Where in the plaintext the locator will start.
 * @param {Codec} [codec]
 * @returns {Buffer}
 */
export declare function encodeLocator(lastPage: Span, position: number, codec?: Codec): Buffer;
/**
 * @param {Buffer} tail The plaintext's last block.
 * @param {number} size The size of the plaintext.
 * @returns {{ lastPage: Span, codec?: Codec } | undefined} Undefined unless `tail` ends with a locator for this
 *   offset.
 */
export declare function decodeLocator(tail: Buffer, size: number): {
    lastPage: Span;
    codec?: Codec;
} | undefined;
export {};
