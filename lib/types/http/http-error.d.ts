import { ChunkcryptError } from '../errors.js';
import type { ErrorCode } from '../errors.js';
/** @import { ErrorCode } from '../errors.js' */
/** An error whose status and message are safe to send to the client. */
export declare class HttpError extends ChunkcryptError {
    statusCode: number;
    expose: boolean;
    stack: string;
    /**
     * @param {ErrorCode} code
     * @param {string} message
     * @param {{ status?: number }} [details] `status` overrides the default of `code`.
     */
    constructor(code: ErrorCode, message: string, details?: {
        status?: number;
    });
}
export declare const createHttpNotFoundError: () => HttpError;
export declare const createKeyReplacedError: () => HttpError;
/**
 * @param {string} path Part of a URL's path.
 * @returns {string}
 */
export declare function decodePath(path: string): string;
/** @type {(url?: string) => string} Returns the path as it is spelled, which `URL` would normalize. */
export declare const getUrlPath: (url?: string) => string;
/** @param {string} path Percent-encoded, with its leading slash. */
export declare const isCanonicalPath: (path: string) => boolean;
/**
 * A router matches a path as it is spelled, but an id is decoded. So `/private%2Fa` and `/%70rivate/a` would reach the
 * file `private/a` without passing a login that is mounted at `/private`.
 * @param {string} path As for `isCanonicalPath`.
 * @returns {string} `path`
 */
export declare function checkCanonicalPath(path: string): string;
