import { ChunkcryptError } from '../errors.js';
import type { RawName } from '../fs/names.js';
export type Problem = {
    /**
     * The name that the entry has, or would have had, in the archive.
     */
    name: RawName;
    /**
     * A `changed` file is stored, but may mix old and new
     * bytes. A `padded` file has its end replaced by zeros. A `missing` file is omitted. An `unlisted` entry is, or may be,
     * a directory, and is omitted with its contents.
     */
    kind: 'changed' | 'padded' | 'missing' | 'unlisted';
    /**
     * The system's error code, such as `EACCES`, or `CHANGED`.
     */
    reason: string;
};
/**
 * Accepts any `kind`, so that a problem of an unknown kind is still reported.
 * @param {any} value
 * @returns {value is Problem}
 */
export declare const isProblem: (value: any) => value is Problem;
/** @type {(problem: Problem) => boolean} Whether the file was read to its end, but was modified meanwhile. */
export declare const isOnlyChanged: (problem: Problem) => boolean;
/**
 * @param {Problem} problem
 * @returns {string}
 */
export declare function describeProblem({ name, kind, reason }: Problem): string;
/** @type {(problem: Problem) => ChunkcryptError} */
export declare const createIncompleteError: (problem: Problem) => ChunkcryptError;
