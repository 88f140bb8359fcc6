/** Reads key files. This is in container/ because a password-protected key file is itself a container. */
import type { Key, KeyUnlocker } from '../keys/key.js';
export type KeyFileOptions = {
    /**
     * Opens an OpenSSH key that has a passphrase, or a
     * file from `keygen --protect`. A function is called only if the file needs a password.
     */
    password?: string | (() => string | Promise<string>);
};
/** @import { Key, KeyUnlocker } from '../keys/key.js' */
/**
 * @typedef {object} KeyFileOptions
 * @property {string | (() => string | Promise<string>)} [password] Opens an OpenSSH key that has a passphrase, or a
 *   file from `keygen --protect`. A function is called only if the file needs a password.
 */
/** Larger than any key file that `keygen` writes, and small enough to read for each input or output. */
export declare const MAX_KEY_FILE_BYTES: number;
/**
 * Reads a key file without requesting its password. An encrypted key becomes a locked key.
 * @param {string} file
 * @param {KeyUnlocker} [unlocker] Without it, an encrypted key is an error.
 * @returns {Promise<Key[]>}
 */
export declare function readLockedKeyFile(file: string, unlocker?: KeyUnlocker): Promise<Key[]>;
/**
 * Reads every key in a key file: chunkcrypt keys, age keys, and SSH Ed25519 keys.
 * @param {string | URL} path
 * @param {KeyFileOptions} [options]
 * @returns {Promise<Key[]>}
 */
export declare function readKeyFile(path: string | URL, options?: KeyFileOptions): Promise<Key[]>;
/**
 * Whether a file may contain one of `keys`, or the matching private key. It does not prompt for a password, so it
 * cannot inspect a file from `keygen --protect` or encrypted PKCS #8, and assumes that such a file does.
 * @param {string} path
 * @param {Key[]} keys
 * @returns {Promise<boolean>}
 */
export declare function mayContainAnyKey(path: string, keys: Key[]): Promise<boolean>;
