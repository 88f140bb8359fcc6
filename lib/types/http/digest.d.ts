import { HttpError } from './http-error.js';
import type { Hasher } from '../crypto/node/object-hashers.js';
export type HeaderSource = {
    getHeader: (name: string) => string | null | undefined;
};
export type DeclaredDigest = {
    headerName: string;
    createHasher: () => Promise<Hasher>;
    expected: Uint8Array;
};
/**
 * A trailer arrives after the content, when it is too late to choose the algorithm.
 * @param {string[]} fieldNames Those of a request's trailers.
 * @returns {HttpError | undefined} The error for the client, if one of them is a digest.
 */
export declare function findTrailerError(fieldNames: string[]): HttpError | undefined;
/**
 * Content-Encoding and Content-Range are rejected, so all four headers describe the same bytes.
 * @param {HeaderSource} source
 * @returns {DeclaredDigest[]} Those with a supported algorithm. Throws if one is malformed, or announced as a trailer.
 */
export declare function parseDigests(source: HeaderSource): DeclaredDigest[];
/** @param {string} headerName */
export declare const createMismatchError: (headerName: string) => HttpError;
/**
 * Yields `content`, and then throws unless it matches every digest. Each algorithm runs once.
 * @param {AsyncIterable<Uint8Array>} content
 * @param {DeclaredDigest[]} digests
 * @returns {AsyncGenerator<Uint8Array>}
 */
export declare function verifyDigests(content: AsyncIterable<Uint8Array>, digests: DeclaredDigest[]): AsyncGenerator<Uint8Array>;
/**
 * For a handler that cannot verify a digest before it keeps the bytes. Throws if the request declares one.
 * @param {HeaderSource} request
 * @param {string} handler The handler to name in the error.
 * @param {string} alternative A handler that verifies digests.
 */
export declare function checkNoDigest(request: HeaderSource, handler: string, alternative: string): void;
