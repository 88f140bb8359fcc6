import { ChunkcryptError } from '../errors.js';
import type { ReadSettings, WriteSettings } from '../container/options.js';
import type { Header } from '../format/header.js';
import type { MetadataInput } from '../format/metadata.js';
import type { Key } from '../keys/key.js';
import type { VaultState } from './state.js';
import type { ObjectOptions } from './vault.js';
export type EtagCondition = string | readonly string[];
/** @import { ReadSettings, WriteSettings } from '../container/options.js' */
/** @import { Header } from '../format/header.js' */
/** @import { MetadataInput } from '../format/metadata.js' */
/** @import { Key } from '../keys/key.js' */
/** @import { KeyOption } from '../keys/parse.js' */
/** @import { VaultState } from './state.js' */
/** @import { ObjectOptions } from './vault.js' */
/** @typedef {string | readonly string[]} EtagCondition An ETag, a list of which one must match, or "*" for any. */
export declare const OBJECT_OPTIONS: string[];
/**
 * @param {VaultState} vault
 * @param {unknown} context
 */
export declare function checkContextAllowed({ bindIds, rebinding }: VaultState, context: unknown): void;
/** @param {Key[]} keys */
export declare function checkHasKeys(keys: Key[]): Key[];
/**
 * @param {EtagCondition | undefined} ifMatch
 * @returns {((etag: string) => boolean) | undefined} A predicate on an object's ETag. `ifMatch` may omit the quotes.
 */
export declare function createEtagMatcher(ifMatch: EtagCondition | undefined): ((etag: string) => boolean) | undefined;
/** @param {string} id */
export declare const createEtagMismatchError: (id: string) => ChunkcryptError;
/**
 * @param {unknown} overwrite
 * @returns {{ overwrite?: false }} The option in the form that a store's `write` takes.
 */
export declare function toOverwriteCondition(overwrite?: unknown): {
    overwrite?: false;
};
/** The validated arguments of one call on one object: its id in the store, and the keys and context that apply. */
export declare class ObjectCall {
    #private;
    vault: VaultState;
    id: string;
    storedId: string;
    /**
     * Whether the call overrides the vault's keys. `key: undefined` counts, and throws later: a failed tenant key lookup
     * must not fall back to the vault's keys.
     */
    hasOwnKey: boolean;
    hasOwnSigners: boolean;
    signing: import("../keys/envelope.js").SigningOptions;
    /** The context that a write binds the object to. */
    context: Uint8Array<ArrayBufferLike> | undefined;
    /** The id that a write records in the metadata, or null for none. */
    recordedId: string | null;
    signal: AbortSignal | undefined;
    source: import("../container/source.js").Source;
    /**
     * @param {VaultState} vault
     * @param {string} id
     * @param {ObjectOptions} options
     * @param {string[]} [extraOptionNames] The method's options beyond those of ObjectOptions.
     */
    constructor(vault: VaultState, id: string, options: ObjectOptions, extraOptionNames?: string[]);
    /**
     * @param {MetadataInput} [metadata]
     * @returns {Promise<WriteSettings>}
     */
    resolveWriteSettings(metadata?: MetadataInput): Promise<WriteSettings>;
    /**
     * Called for every request, so it returns a promise only if a key function must be called.
     * @returns {ReadSettings | Promise<ReadSettings>} Its `context` is the write context: see `getReadContext`.
     */
    resolveReadSettings(): ReadSettings | Promise<ReadSettings>;
    /**
     * @param {{ keys: Key[], release: () => void }} keys
     * @returns {ReadSettings}
     */
    createReadSettings({ keys, release }: {
        keys: Key[];
        release: () => void;
    }): ReadSettings;
    /**
     * Awaits `lookup`, or rejects when `signal` aborts. Keys that resolve after the abort are zeroed.
     * @template {{ release: () => void }} Keys
     * @param {Promise<Keys>} lookup
     * @returns {Promise<Keys>}
     */
    waitForKeys<Keys extends {
        release: () => void;
    }>(lookup: Promise<Keys>): Promise<Keys>;
    /**
     * Returns the context that opens the object. With `rebinding`, `header.bound` determines whether it is bound.
     * @param {Header} header
     * @returns {Uint8Array | undefined}
     */
    getReadContext({ bound }: Header): Uint8Array | undefined;
}
