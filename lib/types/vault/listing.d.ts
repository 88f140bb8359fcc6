import type { ChunkcryptError } from '../errors.js';
import type { Store, StoreEntry, StoreListOptions } from '../stores/contract.js';
import type { VaultState } from './state.js';
import type { Context, ContextHook } from './rekey.js';
import type { ObjectOptions, StoredFile } from './vault.js';
export type DetailOptions = Omit<ObjectOptions, 'context'> & {
    details?: boolean;
    context?: Context | ContextHook;
};
export type VaultEntry = StoreEntry & {
    prefix?: undefined;
    file?: Omit<StoredFile, 'id'>;
    error?: ChunkcryptError;
};
export type DirectoryEntry = {
    prefix: string;
    id?: undefined;
};
/**
 * Lists without the staged uploads. With `limit`, it seeks past them, so the cost is independent of their count.
 * @param {Store} store
 * @param {StoreListOptions} page
 * @param {AbortSignal} [signal]
 * @returns {AsyncGenerator<StoreEntry>}
 */
export declare function listPublic(store: Store, page: StoreListOptions, signal?: AbortSignal): AsyncGenerator<StoreEntry>;
/**
 * @param {VaultState} vault
 * @param {StoreListOptions & DetailOptions} options
 * @returns {AsyncIterable<VaultEntry | DirectoryEntry>}
 */
export declare function listVault(vault: VaultState, options: StoreListOptions & DetailOptions): AsyncIterable<VaultEntry | DirectoryEntry>;
