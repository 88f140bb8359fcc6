export type RawName = string;
/**
 * A file name as a latin1 string, one character per byte. Unix names need not be valid UTF-8, and a backup must
 * preserve them.
 * @typedef {string} RawName
 */
/** @type {(name: string) => boolean} */
export declare const isAscii: (name: string) => boolean;
/** @type {(name: RawName) => Buffer} */
export declare const toRawBytes: (name: RawName) => Buffer;
/** @type {(text: string) => RawName} */
export declare const toRawName: (text: string) => RawName;
/**
 * @param {RawName} name
 * @returns {string | undefined} Undefined unless it is valid UTF-8.
 */
export declare function tryDecodeUtf8(name: RawName): string | undefined;
/**
 * Formats a name for display. In a segment that is not valid UTF-8, non-ASCII bytes are escaped as `\xe9`.
 * @param {RawName} name
 * @returns {string}
 */
export declare function formatPath(name: RawName): string;
/**
 * Like `formatPath`, with control characters escaped and backslashes doubled, so that the result is unambiguous.
 * @param {RawName} name
 * @returns {string}
 */
export declare const formatEscapedPath: (name: RawName) => string;
/**
 * Removes empty and `.` segments, and therefore leading and trailing slashes. Returns `.` if no segment remains.
 * @param {string} name
 * @returns {string}
 */
export declare function normalizePath(name: string): string;
/** The longest path that a Linux system call accepts. */
export declare const MAX_PATH_BYTES = 4095;
/**
 * @param {RawName} path
 * @returns {string | Buffer} The form that node:fs accepts.
 */
export declare const toNativePath: (path: RawName) => string | Buffer;
/**
 * Makes a synchronous node:fs call on a path of any length. Node has no `openat`, so on Linux a path longer than
 * `MAX_PATH_BYTES` is resolved in steps, each relative to an open directory in /proc/self/fd.
 * @template T
 * @param {RawName} path
 * @param {(path: string | Buffer) => T} call
 * @returns {T}
 */
export declare function withNativePath<T>(path: RawName, call: (path: string | Buffer) => T): T;
