import { resolveChanges } from '../keys/slot-changes.js';
import type { Bytes } from '../engine/platform.js';
import type { Header } from '../format/header.js';
import type { SigningOptions } from '../keys/envelope.js';
import type { SlotOptions } from '../keys/slot-changes.js';
import type { Store } from '../stores/contract.js';
import type { SlotInfo } from './open.js';
import type { ReadOptions } from './options.js';
import type { Plan, RewriteHooks } from './rewrite.js';
export type RekeyOptions = ReadOptions & SigningOptions & SlotOptions & RewriteHooks & {
    reencrypt?: boolean;
};
export type RekeyResult = {
    /**
     * The container's slots after the rekey.
     */
    slots: SlotInfo[];
    /**
     * Whether only the header was written.
     */
    inPlace: boolean;
    /**
     * How many other hard links the file had. They keep the old keys.
     */
    otherLinks: number;
    /**
     * With `ifNeeded`: whether anything was written.
     */
    changed?: boolean;
    /**
     * Set if the store keeps older versions, which the old keys still open.
     */
    oldVersionsRemain?: true;
};
export type Planner = (header: Header) => Promise<Plan>;
export type RewriteOutcome = {
    plan: Plan;
    inPlace: boolean;
    otherLinks: number;
    oldVersionsRemain?: true;
};
/**
 * Applies a plan to a file or a store object, and plans again if the container is replaced concurrently.
 * @param {string | { store: Store, id: string }} source
 * @param {Planner} createPlan
 * @param {RewriteHooks} hooks
 * @returns {Promise<RewriteOutcome | { missing: unknown }>} `missing` is the not-found error if the container does not
 *   exist.
 */
export declare function rewriteContainer(source: string | {
    store: Store;
    id: string;
}, createPlan: Planner, hooks: RewriteHooks): Promise<RewriteOutcome | {
    missing: unknown;
}>;
/**
 * @param {RewriteOutcome} outcome
 * @param {{ ifNeeded?: boolean }} options
 * @returns {RekeyResult}
 */
export declare const describeRekey: ({ plan, ...outcome }: RewriteOutcome, { ifNeeded }: {
    ifNeeded?: boolean;
}) => RekeyResult;
/**
 * @param {SlotOptions & { reencrypt?: boolean }} options
 * @returns {ReturnType<typeof resolveChanges>}
 */
export declare function checkChanges(options: SlotOptions & {
    reencrypt?: boolean;
}): ReturnType<typeof resolveChanges>;
export declare function rekey(source: string | URL | {
    store: Store;
    id: string;
}, options: RekeyOptions): Promise<RekeyResult>;
export declare function rekey(source: Uint8Array | ArrayBuffer, options: RekeyOptions): Promise<Bytes>;
