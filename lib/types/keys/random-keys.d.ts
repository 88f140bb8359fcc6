/** The kinds of key that are random bytes, and their text form: secret keys, and both halves of a key pair. */
import { Key } from './key.js';
import type { KeyParts } from './key.js';
export type Scheme = 'x25519' | 'xwing';
export type KeyForm = {
    /**
     * It is not copied, and the key zeroes it when it is destroyed.
     */
    material: Uint8Array;
    text: () => string;
    /**
     * If `material` is an SSH key, returns the X25519 key in a new buffer.
     */
    convert?: () => Promise<Uint8Array>;
    ssh?: KeyParts['ssh'];
};
/**
 * @param {string} prefix
 * @param {Uint8Array} bytes
 * @returns {string}
 */
export declare const encodeKey: (prefix: string, bytes: Uint8Array) => string;
/**
 * @param {string} text One key and nothing else: one of ours, one of age, or 64 hex digits.
 * @returns {Key | undefined}
 */
export declare function decodeKeyText(text: string): Key | undefined;
/**
 * Creates a key from a copy of 32 existing random bytes.
 * @param {Uint8Array | ArrayBuffer} bytes
 * @returns {Key}
 */
export declare function secretKey(bytes: Uint8Array | ArrayBuffer): Key;
/**
 * Generates a secret key. Save `key.export()`: the data cannot be decrypted without it.
 * @returns {Key}
 */
export declare const generateKey: () => Key;
/**
 * @param {Scheme} scheme
 * @param {KeyForm} form
 * @returns {Key}
 */
export declare function createPublicKey(scheme: Scheme, form: KeyForm): Key;
/**
 * @param {Scheme} scheme
 * @param {KeyForm} form
 * @returns {Key}
 */
export declare function createPrivateKey(scheme: Scheme, { material, text, convert, ssh }: KeyForm): Key;
/**
 * Makes an X25519 key pair, or with `postQuantum` an X-Wing one. The public key encrypts, and only the private key
 * decrypts.
 * @param {{ postQuantum?: boolean }} [options]
 * @returns {Promise<{ publicKey: Key, privateKey: Key }>}
 */
export declare function generateKeyPair(options?: {
    postQuantum?: boolean;
}): Promise<{
    publicKey: Key;
    privateKey: Key;
}>;
/**
 * Creates a public key with which a writer can verify its own output. It retains the file key of each slot that it
 * wraps, and so opens only those slots.
 * @param {Key} publicKey
 * @returns {Key} Destroy it after the check, which zeroes the file keys.
 */
export declare function createReadBackKey(publicKey: Key): Key;
