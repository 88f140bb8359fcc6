import type { Key } from '../keys/key.js';
import type { KeyOption } from '../keys/parse.js';
export type KeyFunction = (id: string) => KeyOption | undefined | Promise<KeyOption | undefined>;
export type ObjectKeys = {
    /**
     * Those that a write uses.
     */
    keys: Key[];
    oldKeys: Key[];
    /**
     * Both of those lists.
     */
    readKeys: Key[];
    /**
     * Zeroes the keys that a key function returned as text. Call it when the operation ends.
     */
    release: () => void;
};
export type KeyList = {
    keys: Key[];
    release: () => void;
};
/** @type {(error: any) => boolean} Whether a key function returned no key. One that threw may have failed only briefly. */
export declare const isMissingKeyError: (error: any) => boolean;
/** A keyring never caches a key function's result, so a revocation takes effect on the next operation. */
export declare class Keyring {
    #private;
    isKeyAFunction: boolean;
    /** The keys of every object, or undefined if they depend on the id. Allows synchronous access on the request path. */
    fixed: ObjectKeys | undefined;
    /** @param {{ key?: KeyOption | KeyFunction, oldKeys?: KeyOption | KeyFunction }} options */
    constructor(options: {
        key?: KeyOption | KeyFunction;
        oldKeys?: KeyOption | KeyFunction;
    });
    /**
     * @param {string} id
     * @returns {Promise<KeyList>} The keys that a write uses.
     */
    getCurrentKeys(id: string): Promise<KeyList>;
    /**
     * @param {string} id
     * @returns {Promise<KeyList>}
     */
    getOldKeys(id: string): Promise<KeyList>;
    /** Clears the caches of the key services among the fixed keys. */
    forget(): void;
}
/**
 * @param {{ keyring: Keyring }} vault
 * @param {string} id
 * @returns {Promise<ObjectKeys>}
 */
export declare function resolveObjectKeys({ keyring }: {
    keyring: Keyring;
}, id: string): Promise<ObjectKeys>;
/** @type {(a: Key[], b: Key[]) => Promise<boolean>} */
export declare function areSameKeys(a: Key[], b: Key[]): Promise<boolean>;
