import type { VaultState } from './state.js';
export type Context = string | Uint8Array | undefined;
export type ContextHook = (id: string) => Context | Promise<Context>;
export type RotationProgress = {
    id: string;
    outcome: 'rekeyed' | 'skipped' | 'failed';
    /**
     * Why it failed.
     */
    error?: unknown;
    /**
     * How many objects have an outcome, this one included.
     */
    done: number;
};
export type RotationOptions = {
    /**
     * Only the ids that start with it.
     */
    prefix?: string;
    /**
     * Only these objects. A missing one counts as failed.
     */
    ids?: Iterable<string> | AsyncIterable<string>;
    /**
     * Recreates each slot of `key`, as required after a key service has rotated its own key.
     */
    renew?: boolean;
    /**
     * Re-encrypts each object, so that a copy of its old header cannot decrypt it.
     */
    reencrypt?: boolean;
    /**
     * The maximum number of objects that are rewritten concurrently. Default 4.
     */
    concurrency?: number;
    /**
     * Returns the context that an object was stored with. Incompatible with `bindIds`.
     */
    context?: ContextHook;
    onProgress?: (progress: RotationProgress) => void;
    signal?: AbortSignal;
};
export type RotationReport = {
    rekeyed: number;
    /**
     * These already had the target keys, or were removed concurrently.
     */
    skipped: number;
    /**
     * These may still need an old key.
     */
    failed: {
        id: string;
        error: unknown;
    }[];
    /**
     * The rekeyed objects whose files had other hard links.
     * Those links keep the old bytes, which the old keys still open.
     */
    hardLinks?: {
        id: string;
        otherLinks: number;
    }[];
    /**
     * Set if the store keeps older versions, which the old keys still open.
     */
    oldVersionsRemain?: true;
};
/**
 * Rekeys a store's objects to the vault's keys. Settles only after every pending write has ended, even after an abort.
 * @param {VaultState} vault
 * @param {RotationOptions} options
 * @returns {Promise<RotationReport>}
 */
export declare function rekeyVault(vault: VaultState, options: RotationOptions): Promise<RotationReport>;
