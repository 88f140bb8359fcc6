import type { Store, StoreEntry, StoreReadOptions, StoreWriteOptions, StoreWritten } from '../contract.js';
import type { MemoryBudget } from './budget.js';
export type ChunkedObject = {
    size: number;
    chunkSize: number;
    version: string;
    modified: Date;
};
export type Draft = {
    /**
     * Adds the chunks concatenated in `block`.
     */
    append: (firstIndex: number, block: Buffer) => Promise<unknown>;
    heartbeat: () => Promise<unknown>;
    /**
     * Checks the conditions, and resolves to the new version.
     */
    publish: (size: number) => Promise<string>;
    /**
     * Deletes the draft, unless it has been published after all.
     */
    discard: () => Promise<unknown>;
};
/** @import { Store, StoreEntry, StoreReadOptions, StoreWriteOptions, StoreWritten } from '../contract.js' */
/** @import { MemoryBudget } from './budget.js' */
/** @typedef {{ size: number, chunkSize: number, version: string, modified: Date }} ChunkedObject */
/**
 * @typedef {object} Draft An object that no reader sees yet.
 * @property {(firstIndex: number, block: Buffer) => Promise<unknown>} append Adds the chunks concatenated in `block`.
 * @property {() => Promise<unknown>} heartbeat
 * @property {(size: number) => Promise<string>} publish Checks the conditions, and resolves to the new version.
 * @property {() => Promise<unknown>} discard Deletes the draft, unless it has been published after all.
 */
export declare const DEFAULT_MAX_BYTES_IN_FLIGHT: number;
/**
 * @template {ChunkedObject} StoredObject
 * @param {(id: string) => Promise<StoredObject | undefined>} findObject
 * @param {string} id
 * @param {string} [version]
 * @returns {Promise<StoredObject>}
 */
export declare function findVersion<StoredObject extends ChunkedObject>(findObject: (id: string) => Promise<StoredObject | undefined>, id: string, version?: string): Promise<StoredObject>;
/**
 * The error for a chunk that a query did not find: either the object was replaced, or the store has lost the chunk.
 * @param {(id: string) => Promise<ChunkedObject | undefined>} findObject
 * @param {string} id
 * @param {string} version
 */
export declare const createMissingChunkError: (findObject: (id: string) => Promise<ChunkedObject | undefined>, id: string, version: string) => Promise<import("../../errors.js").ChunkcryptError>;
/**
 * Creates a store's `read` method.
 * @template {ChunkedObject} StoredObject
 * @param {(id: string, options?: StoreReadOptions) => Promise<StoredObject | undefined>} findObject
 * @param {(object: StoredObject, start: number, end: number) => Promise<Map<number, Uint8Array>>} fetch Returns the
 *   chunks of the range by index, each clamped to the range. It omits any that no longer belong to `object`. `end` is
 *   exclusive.
 * @param {MemoryBudget} budget
 * @returns {Store['read']}
 */
export declare const createChunkReader: <StoredObject extends ChunkedObject>(findObject: (id: string, options?: StoreReadOptions) => Promise<StoredObject | undefined>, fetch: (object: StoredObject, start: number, end: number) => Promise<Map<number, Uint8Array>>, budget: MemoryBudget) => Store['read'];
/**
 * Keeps a draft alive while it is filled, then publishes it, or else discards it.
 * @param {Draft} draft
 * @param {() => Promise<number>} fill Resolves to the size.
 * @param {AbortSignal} [signal]
 * @returns {Promise<StoreWritten>}
 */
export declare function completeDraft(draft: Draft, fill: () => Promise<number>, signal?: AbortSignal): Promise<StoreWritten>;
/**
 * Creates a store's `write` method.
 * @param {number} chunkSize
 * @param {(id: string, conditions: StoreWriteOptions) => Promise<Draft>} createDraft Fails at once if a condition does.
 * @param {MemoryBudget} budget
 * @returns {Store['write']}
 */
export declare const createChunkWriter: (chunkSize: number, createDraft: (id: string, conditions: StoreWriteOptions) => Promise<Draft>, budget: MemoryBudget) => Store['write'];
/**
 * Lists by short queries, each of which starts in the index where the last one ended.
 * @param {(bounds: { from: string, after: string, count: number, delimiter?: '/' }) => Promise<{ names: string[], entries: StoreEntry[] }>}
 *   query Returns the first `count` names that are at least `from` and more than `after`, and their entries, in order.
 * @param {(name: string) => boolean} [isListed] By default, the names that are valid ids.
 * @returns {Store['list']}
 */
export declare const createPagedLister: (query: (bounds: {
    from: string;
    after: string;
    count: number;
    delimiter?: '/';
}) => Promise<{
    names: string[];
    entries: StoreEntry[];
}>, isListed?: (name: string) => boolean) => Store['list'];
