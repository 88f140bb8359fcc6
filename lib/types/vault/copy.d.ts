import { ObjectCall } from './object-call.js';
import type { ReadSettings } from '../container/options.js';
import type { ObjectSnapshot } from '../container/rewrite.js';
import type { Header } from '../format/header.js';
import type { Key } from '../keys/key.js';
import type { Commit } from './commit.js';
import type { DescribedPlan } from './update.js';
import type { VaultState } from './state.js';
import type { ObjectOptions, StoredFile } from './vault.js';
export type CopyOptions = {
    /**
     * If false, an existing destination fails with `EXISTS`.
     */
    overwrite?: boolean;
    /**
     * The destination's context. Default: `context`.
     */
    toContext?: string | Uint8Array;
};
export type Condition = {
    overwrite?: false;
    version?: string;
};
export type CopyResult = {
    /**
     * As it was copied.
     */
    source: ObjectSnapshot;
    /**
     * The copy.
     */
    file: StoredFile;
    /**
     * The copy's.
     */
    version: string;
};
export type CopyJob = {
    from: ObjectCall;
    to: ObjectCall;
    /**
     * Opens the source.
     */
    reading: ReadSettings;
    copyReadSettings: ReadSettings;
    destinationKeys?: Key[];
    createPlan: (header: Header, commit: Commit, reseal?: boolean) => Promise<DescribedPlan>;
};
/**
 * Validates the arguments of a copy or move, and resolves its keys.
 * @param {VaultState} vault
 * @param {{ from: string, to: string, keepsSource?: boolean }} ids
 * @param {ObjectOptions & CopyOptions} options
 * @param {(job: CopyJob, condition: Condition) => Promise<StoredFile>} operation It is called only if the two ids differ.
 * @returns {Promise<StoredFile>}
 */
export declare function runCopyJob(vault: VaultState, ids: {
    from: string;
    to: string;
    keepsSource?: boolean;
}, options: ObjectOptions & CopyOptions, operation: (job: CopyJob, condition: Condition) => Promise<StoredFile>): Promise<StoredFile>;
/** @type {(job: CopyJob, condition: Condition) => Promise<CopyResult>} */
export declare const commitCopy: (job: CopyJob, condition: Condition) => Promise<CopyResult>;
/**
 * @param {VaultState} vault
 * @param {{ from: string, to: string }} ids
 * @param {ObjectOptions & CopyOptions} options
 * @returns {Promise<StoredFile>}
 */
export declare const copyObject: (vault: VaultState, ids: {
    from: string;
    to: string;
}, options: ObjectOptions & CopyOptions) => Promise<StoredFile>;
