/** Reads and writes key and password files. `container/key-file.js` parses them into keys. */
/**
 * Reads a small secret file, passes its bytes to `use`, and then zeroes them. The file may be a pipe.
 * @template T
 * @param {string} path
 * @param {(bytes: Uint8Array) => T | Promise<T>} use
 * @returns {Promise<T>}
 */
export declare function withSecretFile<T>(path: string, use: (bytes: Uint8Array) => T | Promise<T>): Promise<T>;
/**
 * Decodes a key file. Invalid byte sequences are tolerated, because they may occur in a comment.
 * @param {Uint8Array} bytes
 * @returns {string}
 */
export declare const decodeKeyFile: (bytes: Uint8Array) => string;
/**
 * Reads the text of a password file, to pass to `password()`. Strips only a byte order mark and one trailing line ending.
 * @param {string | URL} path
 * @returns {Promise<string>}
 */
export declare function readPasswordFile(path: string | URL): Promise<string>;
/**
 * Writes a key file atomically, readable only by its owner.
 * @param {string | URL} path
 * @param {string} text The output of `key.export()`, one key per line. Lines that start with `#` are comments.
 * @param {{ overwrite?: boolean }} [options] Without `overwrite`, rejects with EXISTS if the file exists.
 * @returns {Promise<void>}
 */
export declare function writeKeyFile(path: string | URL, text: string, options?: {
    overwrite?: boolean;
}): Promise<void>;
/**
 * Writes a key file, protected or not, as `writeKeyFile` does.
 * @param {string} file
 * @param {Uint8Array} bytes Zeroed afterwards.
 * @param {{ overwrite: boolean }} options
 * @returns {Promise<void>}
 */
export declare function writeKeyBytes(file: string, bytes: Uint8Array, { overwrite }: {
    overwrite: boolean;
}): Promise<void>;
/**
 * Any container with a password slot can hold a key file. `protectKeyText` uses this unusual chunk size, which
 * identifies its output without the password.
 */
export declare const PROTECTED_CHUNK_SIZE = 4321;
/**
 * Whether `container` was created by `protectKeyText`.
 * @param {Uint8Array} container
 * @returns {Promise<boolean>}
 */
export declare const isProtectedKey: (container: Uint8Array) => Promise<boolean>;
