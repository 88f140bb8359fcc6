import { ActivityTracker } from './activity.js';
import { HeaderCache } from './header-cache.js';
import { Keyring } from './keyring.js';
import type { CipherOptions, Pool } from '../container/options.js';
import type { Workers } from '../engine/batch.js';
import type { SigningOptions } from '../keys/envelope.js';
import type { Store } from '../stores/contract.js';
import type { Vault, VaultOptions } from './vault.js';
export type VaultState = {
    store: Store;
    keyring: Keyring;
    signing: SigningOptions;
    /**
     * Whether `key` or `oldKeys` is a function.
     */
    hasKeyFunction: boolean;
    /**
     * Undefined, the default, records each id in its object's metadata.
     */
    bindIds: boolean | undefined;
    /**
     * For a store that is a subdirectory of the one that recorded the ids: see `Credentials`.
     * It is not a public option.
     */
    idPrefixes?: string[];
    rebinding: boolean;
    /**
     * Whether this is the view of the store that holds unfinished uploads.
     */
    isStaging: boolean;
    cache: HeaderCache;
    workers: Workers;
    /**
     * The options of every container that the vault writes.
     */
    writeOptions: Required<CipherOptions> & {
        pool?: Pool;
    };
    activity: ActivityTracker;
};
/**
 * @param {VaultOptions} options
 * @returns {VaultState}
 */
export declare function createVaultState(options: VaultOptions): VaultState;
/**
 * @param {Vault} vault
 * @param {VaultState} state
 */
export declare function setVaultState(vault: Vault, state: VaultState): void;
export declare function getVaultState(vault: Vault): VaultState;
export declare function getVaultState(vault: unknown): VaultState | undefined;
/**
 * Makes `vault.idle()` wait for `promise`, an operation outside the vault's methods such as a request or a hook.
 * @template T
 * @param {Vault} vault
 * @param {Promise<T>} promise
 * @returns {Promise<T>} Settles as `promise` does.
 */
export declare const trackVaultActivity: <T>(vault: Vault, promise: Promise<T>) => Promise<T>;
