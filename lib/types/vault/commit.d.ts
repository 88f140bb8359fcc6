import type { Header } from '../format/header.js';
import type { FileSecret, Key } from '../keys/key.js';
import type { Store } from '../stores/contract.js';
import type { ObjectCall } from './object-call.js';
/** @type {(error: any) => boolean} Whether a commit refused to publish, and would accept a write with fresh keys. */
export declare const isStaleKeyError: (error: any) => boolean;
/**
 * Tells this process's pending writes that `removeAll` is erasing their ids.
 * @param {Store} store
 * @param {string} prefix
 */
export declare function recordErasure(store: Store, prefix: string): void;
/** The commit of one write. Call `release` when the write has ended. */
export declare class Commit {
    #private;
    /**
     * @param {ObjectCall} call The destination.
     * @param {Key[]} [keys] The keys that the write wraps the file key for. Omit them if it keeps the object's slots.
     */
    constructor(call: ObjectCall, keys?: Key[]);
    /**
     * Keeps a copy of the new container's secret, so that its slots can be replaced without the stale keys.
     * @param {FileSecret} secret
     */
    retainSecret: ({ fileKey, binding }: FileSecret) => void;
    /**
     * Rejects with CHANGED if the keys were replaced, and with KEY_SERVICE_FAILED if they were revoked or disabled. Await it
     * after the last byte, immediately before the store publishes.
     * @param {Header} header The new header.
     * @param {{ overwrite?: boolean, version?: string }} condition The write's precondition.
     */
    check(header: Header, condition: {
        overwrite?: boolean;
        version?: string;
    }): Promise<void>;
    /** Await it after the store has published. It handles a change of keys between `check` and the publish. */
    confirm(): Promise<void>;
    /** Zeroes the retained secret. */
    release(): void;
}
/**
 * Runs one write under a Commit.
 * @template T
 * @param {ObjectCall} call
 * @param {Key[] | undefined} keys As for `Commit`.
 * @param {(commit: Commit) => Promise<T>} publish It must await `commit.check` before the store publishes.
 * @returns {Promise<T>}
 */
export declare function commitWrite<T>(call: ObjectCall, keys: Key[] | undefined, publish: (commit: Commit) => Promise<T>): Promise<T>;
