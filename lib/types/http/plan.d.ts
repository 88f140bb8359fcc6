/** Evaluates a request's conditions and ranges, as RFC 9110 defines them, and plans the response. */
import type { ByteRange } from '../errors.js';
export type PlannedRequest = {
    method: string;
    /**
     * `name` is in lower case.
     */
    getHeader: (name: string) => string | null | undefined;
};
export type Representation = {
    size: number;
    /**
     * Strong, with its quotes.
     */
    etag?: string;
    modified?: Date;
};
export type Plan = {
    status: 200 | 206 | 304 | 412 | 416;
    /**
     * Validators, length and range. The caller adds the media type.
     */
    headers: Record<string, string>;
    /**
     * The bytes to send, for a 200 too. Without it the response has no body.
     */
    range?: ByteRange;
};
/** @import { ByteRange } from '../errors.js' */
/**
 * @typedef {object} PlannedRequest
 * @property {string} method
 * @property {(name: string) => string | null | undefined} getHeader `name` is in lower case.
 */
/**
 * @typedef {object} Representation
 * @property {number} size
 * @property {string} [etag] Strong, with its quotes.
 * @property {Date} [modified]
 */
/**
 * @typedef {object} Plan
 * @property {200 | 206 | 304 | 412 | 416} status
 * @property {Record<string, string>} headers Validators, length and range. The caller adds the media type.
 * @property {ByteRange} [range] The bytes to send, for a 200 too. Without it the response has no body.
 */
/** The headers that make a write conditional. */
export declare const CONDITIONAL_HEADERS: string[];
/**
 * Plans the response for a file that exists, in the order of RFC 9110, section 13.2.2. Several ranges
 * that do not merge into one get the whole file. Methods other than GET and HEAD always do.
 * @param {PlannedRequest} request
 * @param {Representation} representation
 * @returns {Plan}
 */
export declare function planResponse(request: PlannedRequest, { size, etag, modified }: Representation): Plan;
/**
 * Reads a Range header (RFC 9110, section 14).
 * @param {string} header
 * @param {number} size More than 0.
 * @returns {ByteRange[] | undefined} The ranges that can be satisfied: clamped, in order, and merged where adjacent or
 *   overlapping. Undefined if the header is malformed or has another unit.
 */
export declare function parseRange(header: string, size: number): ByteRange[] | undefined;
/**
 * The tags of an If-Match or If-None-Match header that can match a strong one.
 * @param {string} header
 * @param {'strong' | 'weak'} comparison
 * @returns {string[]} With their quotes, or only `*`.
 */
export declare function parseEntityTags(header: string, comparison: 'strong' | 'weak'): string[];
/**
 * Whether an If-None-Match header forbids replacing the file that has `etag`. Any member that is not an entity tag
 * does, such as an unquoted tag or the `*, *` of a repeated header.
 * @param {string} header
 * @param {string | undefined} etag Strong, with its quotes.
 * @returns {boolean}
 */
export declare function forbidsReplacement(header: string, etag: string | undefined): boolean;
/**
 * Parses only the three HTTP date formats: `Date.parse` alone accepts almost any string.
 * @param {string | null | undefined} text
 * @returns {number} Milliseconds, or NaN, with which every comparison is false.
 */
export declare function parseHttpDate(text: string | null | undefined): number;
/**
 * Rounds `modified` down to whole seconds, the resolution of HTTP dates.
 * @param {Date} [modified] A store without modification times returns the epoch, which counts as absent.
 * @returns {number} Milliseconds, or NaN if there is none.
 */
export declare const toHttpTime: (modified?: Date) => number;
/**
 * Whether If-Match, or else If-Unmodified-Since, fails for a file that exists.
 * @param {PlannedRequest} request
 * @param {string | undefined} etag
 * @param {number} time From `toHttpTime`.
 * @returns {boolean}
 */
export declare function hasChanged(request: PlannedRequest, etag: string | undefined, time: number): boolean;
