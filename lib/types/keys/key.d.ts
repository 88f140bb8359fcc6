/// <reference lib="esnext.disposable" preserve="true" />
import type { Slot } from '../format/slots.js';
export type FileSecret = {
    fileKey: Uint8Array;
    binding: Uint8Array;
};
export type KeyType = 'secret' | 'password' | 'public' | 'private' | 'service';
export type KeyParts = {
    slotType: number;
    /**
     * The bytes that uniquely identify this key. They are zeroed when it is destroyed.
     */
    material: Uint8Array;
    wrap: (secret: FileSecret) => Promise<Slot>;
    /**
     * Returns null if this key does
     * not open the slot.
     */
    unwrap?: (slot: Slot, binding: Uint8Array) => Promise<Uint8Array | null>;
    /**
     * For a key with no id: whether `slot` is a candidate for `unwrap`.
     */
    matches?: (slot: Slot) => boolean;
    /**
     * Throws if unwrapping these slots would exceed the key's cost limits.
     */
    checkSlots?: (slots: Slot[]) => void;
    id?: () => Promise<Uint8Array>;
    text?: () => string;
    publicKey?: () => Promise<Key>;
    /**
     * Drops cached secrets.
     */
    forget?: () => void;
    /**
     * For a key that limits how long a file key may be
     * kept.
     */
    getRemainingCacheTime?: (binding: Uint8Array) => number;
    /**
     * For a key whose `unwrap` is unauthenticated: evicts the
     * cached result for `binding`, which was not the file key, and returns the error to throw.
     */
    handleIncorrectKey?: (binding: Uint8Array) => Error;
    /**
     * For an SSH key. The `material` of a private one is its Ed25519 seed.
     */
    ssh?: SshParts;
    /**
     * For a locked key: requests its password once, and returns the keys inside.
     */
    unlock?: () => Promise<Key[]>;
};
export type SshParts = {
    comment: string;
    getPublicKey: () => Promise<Uint8Array>;
};
export type EncryptedKey = {
    /**
     * Names the file, as the subject of a message.
     */
    name: string;
    /**
     * The public half, if the file stores it unencrypted.
     */
    publicKey?: Key;
    /**
     * Rejects with WRONG_KEY for an incorrect `password`.
     */
    decrypt: (password: string) => Promise<Key[]>;
};
export type KeyUnlocker = (decrypt: EncryptedKey['decrypt']) => Promise<Key[]>;
/** A key that encrypts or decrypts containers. Printing or serialising it shows only its type. */
export declare class Key {
    /** @readonly */
    readonly type: KeyType;
    /**
     * @param {KeyType} type
     * @param {KeyParts} parts
     */
    constructor(type: KeyType, parts: KeyParts);
    /**
     * Returns the 16 hex digits that identify this key in headers. They are not secret. A password or key service has none.
     * @returns {Promise<string | undefined>}
     */
    id(): Promise<string | undefined>;
    /**
     * The text form, for a key file or a secret store. For all but a public key, this is the secret itself.
     * @returns {string}
     */
    export(): string;
    /**
     * The public half of a key pair.
     * @returns {Promise<Key>}
     */
    publicKey(): Promise<Key>;
    /** Zeroes the secret. Any later use of the key is an error. */
    destroy(): void;
    [Symbol.dispose](): void;
    toString(): string;
}
/**
 * Creates a key that defers the request for its password until a container needs it. With a public half, it has an id
 * and encrypts. Without one, it matches no slot until it is unlocked.
 * @param {EncryptedKey} encryptedKey
 * @param {KeyUnlocker} [unlocker] Without it, this throws INVALID_KEY.
 * @returns {Key}
 */
export declare function createLockedKey({ name, publicKey, decrypt }: EncryptedKey, unlocker?: KeyUnlocker): Key;
/**
 * @param {Key} key
 * @returns {Promise<Key[]>} The keys inside a locked key, or else `key` itself.
 */
export declare const unlockKey: (key: Key) => Promise<Key[]>;
/** @param {Key} key */
export declare const isSshKey: (key: Key) => boolean;
/**
 * Only this directory may call this, because the parts hold the secret.
 * @param {Key} key
 * @returns {KeyParts}
 */
export declare function getKeyParts(key: Key): KeyParts;
/**
 * Throws if `key` was destroyed. Its secret is then zeroed, so call this after any `await` that used the secret.
 * @param {Key} key
 */
export declare function checkUsable(key: Key): void;
/**
 * Drops the file keys that key services have cached. A password keeps its Argon2 results, since they are not file keys.
 * @param {Key[]} keys
 */
export declare function forgetFileKeys(keys: Key[]): void;
/**
 * Returns the remaining milliseconds for which another cache may retain a file key that `keys` just unwrapped.
 *
 * A revocation at a key service must take effect five minutes (or a longer `cacheTime`) after the last call to the
 * service. The time that the file key has already spent in the service key's cache is therefore deducted.
 * @param {Key[]} keys
 * @param {Uint8Array} binding
 * @returns {number} Infinity if no key service has it cached.
 */
export declare const getRemainingCacheTime: (keys: Key[], binding: Uint8Array) => number;
/**
 * Returns a cache key for `key`. Two keys have the same fingerprint only if they open the same containers. It is valid
 * only within this process. A key id is unsuitable: it is short, and a public key shares it with its private key.
 * @param {Key} key
 * @returns {Promise<string>}
 */
export declare function getKeyFingerprint(key: Key): Promise<string>;
/** @type {WeakMap<object, string>} The path of each secret or private key that `readKeyFile` or `--sign` has loaded. */
export declare const keyFilePaths: WeakMap<object, string>;
/** @type {(option: unknown) => string[]} The paths of those keys in `option` that came from a file. */
export declare const getKeyFilePaths: (option: unknown) => string[];
