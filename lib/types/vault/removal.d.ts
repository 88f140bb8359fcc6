import type { Store } from '../stores/contract.js';
import type { EtagCondition, ObjectCall } from './object-call.js';
import type { VaultState } from './state.js';
export type RemovalOptions = {
    /**
     * It must end in a slash.
     */
    prefix: string;
    /**
     * The maximum number of concurrent removals. Default 8.
     */
    concurrency?: number;
    signal?: AbortSignal;
};
export type RemovalReport = {
    /**
     * How many objects were removed. Unfinished uploads are not counted.
     */
    removed: number;
    /**
     * The objects that may still exist.
     */
    failed: {
        id: string;
        error: unknown;
    }[];
    /**
     * Set if the store retains removed objects, as a versioned bucket does.
     */
    oldVersionsRemain?: true;
};
/**
 * With `ifMatch`, it succeeds only if this call removed the object, so exactly one of several concurrent calls does.
 * @param {ObjectCall} call
 * @param {EtagCondition} [ifMatch]
 */
export declare function removeObject({ vault, id, storedId, source, signal }: ObjectCall, ifMatch?: EtagCondition): Promise<void>;
/**
 * Registers `staging` as a vault that stages the uploads of `vault`, so that erasure covers it too.
 * @param {VaultState} vault
 * @param {VaultState} staging
 */
export declare function addStagingVault(vault: VaultState, staging: VaultState): void;
/**
 * Removes every upload, finished or not, whose file's id starts with the prefix. A labelled upload needs no key.
 * @param {VaultState} vault
 * @param {string} prefix
 * @param {{ signal?: AbortSignal }} [options]
 * @returns {Promise<{ id: string, error: unknown }[]>} The records of the uploads that may still exist.
 */
export declare function removeStagedUploads(vault: VaultState, prefix: string, { signal }?: {
    signal?: AbortSignal;
}): Promise<{
    id: string;
    error: unknown;
}[]>;
/**
 * Removing needs no key for the objects, so this also works after a tenant's key has been revoked.
 * @param {VaultState} vault
 * @param {RemovalOptions} options
 * @returns {Promise<RemovalReport>}
 */
export declare function removeAll(vault: VaultState, options: RemovalOptions): Promise<RemovalReport>;
/**
 * Removes the orphaned data of killed processes: the store's unfinished writes, and the objects of batches.
 * @param {Store} store
 * @param {number} olderThan In milliseconds.
 * @returns {Promise<{ removed: number }>}
 */
export declare function sweepStore(store: Store, olderThan: number): Promise<{
    removed: number;
}>;
