/**
 * @typedef {'NOT_A_CONTAINER' | 'TRUNCATED' | 'UNSUPPORTED' | 'HEADER_DAMAGED' | 'CHUNK_DAMAGED' | 'END_DAMAGED'
 *   | 'WRONG_KEY' | 'WRONG_CONTEXT' | 'BAD_SIGNATURE' | 'LIMIT' | 'INVALID_KEY' | 'KEY_SERVICE_FAILED'
 *   | 'NOT_FOUND' | 'INVALID_ID' | 'CHANGED' | 'TOO_LARGE' | 'STORE_FAILED' | 'BODY_CONSUMED' | 'FORBIDDEN'
 *   | 'IO_FAILED' | 'EXISTS' | 'SAME_FILE' | 'LOCKED' | 'WORKER_FAILED' | 'BAD_ARCHIVE' | 'COMMAND_FAILED'
 *   | 'EMPTY_INPUT' | 'KEY_FOUND' | 'NOT_REMOVABLE' | 'INCOMPLETE'} ErrorCode
 */
export type ErrorCode = 'NOT_A_CONTAINER' | 'TRUNCATED' | 'UNSUPPORTED' | 'HEADER_DAMAGED' | 'CHUNK_DAMAGED' | 'END_DAMAGED' | 'WRONG_KEY' | 'WRONG_CONTEXT' | 'BAD_SIGNATURE' | 'LIMIT' | 'INVALID_KEY' | 'KEY_SERVICE_FAILED' | 'NOT_FOUND' | 'INVALID_ID' | 'CHANGED' | 'TOO_LARGE' | 'STORE_FAILED' | 'BODY_CONSUMED' | 'FORBIDDEN' | 'IO_FAILED' | 'EXISTS' | 'SAME_FILE' | 'LOCKED' | 'WORKER_FAILED' | 'BAD_ARCHIVE' | 'COMMAND_FAILED' | 'EMPTY_INPUT' | 'KEY_FOUND' | 'NOT_REMOVABLE' | 'INCOMPLETE';
export type ByteRange = {
    start: number;
    end: number;
};
/** Every failure of ours. `code` is stable; the message says what happened, then what to try, and holds no secret. */
export declare class ChunkcryptError extends Error {
    code: ErrorCode;
    /** The HTTP status for a request that fails with this error. */
    status: number;
    index: number | undefined;
    range: ByteRange | undefined;
    damaged: ByteRange[] | undefined;
    missingFrom: number | undefined;
    /**
     * @param {ErrorCode} code
     * @param {string} message
     * @param {{ cause?: unknown, status?: number, index?: number, range?: ByteRange, damaged?: ByteRange[],
     *   missingFrom?: number }} [details]
     */
    constructor(code: ErrorCode, message: string, { cause, status, index, range, damaged, missingFrom }?: {
        cause?: unknown;
        status?: number;
        index?: number;
        range?: ByteRange;
        damaged?: ByteRange[];
        missingFrom?: number;
    });
}
/**
 * Whether an error, ours or the system's, has one of these codes.
 * @param {unknown} error
 * @param {...string} codes
 * @returns {boolean}
 */
export declare function hasCode(error: unknown, ...codes: string[]): boolean;
/**
 * Whether `error` or one of its causes reports a lack of file descriptors or memory, so that a retry may succeed.
 * @param {any} error
 * @returns {boolean}
 */
export declare const isResourceExhausted: (error: any) => boolean;
/**
 * @param {unknown} error
 * @returns {string}
 */
export declare function getErrorMessage(error: unknown): string;
/**
 * Quotes untrusted text for a message, so that it cannot act on a terminal or forge a log line.
 * @param {string} text
 * @returns {string}
 */
export declare function quote(text: string): string;
/**
 * Escapes control characters and those that reorder text.
 * @param {string} text
 * @returns {string}
 */
export declare function escapeControls(text: string): string;
/**
 * Signatures of what other tools make of a container, or write instead of one. Each character of a pattern matches a byte.
 * @type {[RegExp, string][]}
 */
export declare const TOOL_OUTPUT_HINTS: [RegExp, string][];
/**
 * Invalid key texts that come from files and other tools, with their diagnostics.
 * @type {[RegExp, string][]}
 */
export declare const KEY_FILE_HINTS: [RegExp, string][];
