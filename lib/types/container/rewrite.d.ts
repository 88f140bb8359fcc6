import type { Header } from '../format/header.js';
import type { Metadata } from '../format/metadata.js';
import type { SlotChanges } from '../keys/slot-changes.js';
import type { Store } from '../stores/contract.js';
import type { ReadSettings } from './options.js';
import type { SourceState } from './source.js';
export type Changes = {
    slots: SlotChanges;
    /**
     * Seals every frame again, under a new file key.
     */
    reencrypt?: boolean;
    /**
     * The new context. The container's keys derive from the
     * context, so a different one requires re-encryption.
     */
    bindTo?: {
        context: Uint8Array | undefined;
    };
    /**
     * Maps the old metadata to the new.
     * The container gets a new ETag, even if no field has changed.
     */
    revise?: (fields: Record<string, unknown>) => Record<string, unknown>;
    /**
     * The id to record in the metadata, or null for none. By default the field is preserved. The
     * ETag stays, unless the metadata was revised before.
     */
    id?: string | null;
    /**
     * The id of a copy. If the container was imported under that id, the copy counts as an edit,
     * so that a later import does not replace it. It then gets a new ETag.
     */
    copiedTo?: string;
    /**
     * `signers` applies only to the old container, which may also be signed by
     * `signingKey`, so that an interrupted change of signer can be repeated. By default it must accept the new one too.
     */
    mayChangeSigner?: boolean;
    /**
     * The old container stays, so the new one's key services need not allow `unwrap`.
     */
    keepsSource?: boolean;
    /**
     * Seals the same metadata again, so that the header's bytes are new. The ETag stays, unless
     * the metadata was revised before.
     */
    reseal?: boolean;
};
export type Plan = {
    writes: 'nothing' | 'header' | 'all';
    /**
     * The new header. With "all", it is the old one until `apply` has yielded its first buffer.
     */
    header: Header;
    /**
     * Turns the old frames into the
     * whole new container.
     */
    apply: (frames: AsyncIterable<Uint8Array>) => AsyncIterable<Uint8Array>;
};
/**
 * Returns a plan that preserves the frames. By default it also preserves the header, and writes nothing.
 * @param {Header} header
 * @param {'nothing' | 'header'} [writes]
 * @returns {Plan}
 */
export declare const createKeepFramesPlan: (header: Header, writes?: 'nothing' | 'header') => Plan;
/**
 * Returns the plan for a container that needs no change. It opens the header only to enforce `signers`.
 * @param {Header} header
 * @param {Omit<ReadSettings, 'release'>} settings
 * @returns {Promise<Plan>}
 */
export declare function planNoChange(header: Header, settings: Omit<ReadSettings, 'release'>): Promise<Plan>;
/**
 * Opens a header, and plans the minimal write that applies `changes`.
 * @param {Header} header
 * @param {Omit<ReadSettings, 'release'>} settings The caller owns the keys, and must keep them until the plan is applied.
 * @param {Changes} changes
 * @returns {Promise<Plan & { metadata: Metadata }>}
 */
export declare function planRewrite(header: Header, settings: Omit<ReadSettings, 'release'>, changes: Changes): Promise<Plan & {
    metadata: Metadata;
}>;
/**
 * Whether `plan` can be applied by overwriting only the old header.
 * @param {Plan} plan
 * @param {Header} oldHeader
 * @returns {boolean}
 */
export declare const fitsInPlace: ({ writes, header }: Plan, oldHeader: Header) => boolean;
export type ObjectSnapshot = SourceState & {
    header: Header;
};
export type RewriteHooks = {
    signal?: AbortSignal;
    onProgress?: (progress: {
        done: number;
        total: number;
    }) => void;
    /**
     * Awaited after the last byte. If it rejects, nothing is written.
     */
    beforePublish?: (header: Header, condition: {
        version: string;
    }) => Promise<void>;
};
/** @typedef {SourceState & { header: Header }} ObjectSnapshot */
/**
 * @typedef {object} RewriteHooks
 * @property {AbortSignal} [signal]
 * @property {(progress: { done: number, total: number }) => void} [onProgress]
 * @property {(header: Header, condition: { version: string }) => Promise<void>} [beforePublish] Awaited after the last byte. If it rejects, nothing is written.
 */
/**
 * Yields the container that `plan` makes of `frames`, and awaits `beforeEnd` after its last byte.
 * @param {Plan} plan
 * @param {AsyncIterable<Uint8Array>} frames
 * @param {() => Promise<void> | undefined} beforeEnd
 * @returns {AsyncIterable<Uint8Array>}
 */
export declare function applyPlan(plan: Plan, frames: AsyncIterable<Uint8Array>, beforeEnd: () => Promise<void> | undefined): AsyncIterable<Uint8Array>;
/**
 * Yields the frames of the version in `current`. The read starts at the first `next`.
 * @param {Store} store
 * @param {string} id
 * @param {ObjectSnapshot} current
 * @param {Plan} plan Unless it re-encrypts the frames, which authenticates them, the download is verified.
 * @param {RewriteHooks} hooks
 * @returns {AsyncGenerator<Uint8Array>}
 */
export declare function readObjectFrames(store: Store, id: string, { header, version, size }: ObjectSnapshot, plan: Plan, { signal, onProgress }: RewriteHooks): AsyncGenerator<Uint8Array>;
/**
 * Rewrites an object. Every write is conditional on the version that was read, so it cannot overwrite a newer upload.
 * On a conflict, the rewrite restarts from the newer version.
 * @template {Plan} Planned
 * @param {Store} store
 * @param {string} id
 * @param {(header: Header, found: ObjectSnapshot) => Promise<Planned>} createPlan It may run user code, so its errors
 *   propagate unchanged. A NOT_FOUND or CHANGED from it does not refer to this object, and causes no retry.
 * @param {RewriteHooks} hooks
 * @returns {Promise<{ missing: unknown } | { plan: Planned, found: ObjectSnapshot, inPlace: boolean, otherLinks: number }>}
 *   `missing` is the store's NOT_FOUND. `otherLinks` counts the hard links that keep the old bytes.
 */
export declare function rewriteObject<Planned extends Plan>(store: Store, id: string, createPlan: (header: Header, found: ObjectSnapshot) => Promise<Planned>, hooks: RewriteHooks): Promise<{
    missing: unknown;
} | {
    plan: Planned;
    found: ObjectSnapshot;
    inPlace: boolean;
    otherLinks: number;
}>;
/**
 * Checks whether a store retains older versions, which the old keys would still open. The rewrite has already completed
 * and its result must not be lost, so if the query fails, the store is assumed to retain them.
 * @param {Store} store
 * @param {import('../stores/contract.js').VersionScope} [scope]
 * @returns {Promise<{ oldVersionsRemain?: true }>}
 */
export declare function checkOldVersions(store: Store, scope?: import('../stores/contract.js').VersionScope): Promise<{
    oldVersionsRemain?: true;
}>;
