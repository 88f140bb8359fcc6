import type { Credentials } from '../keys/envelope.js';
import type { Key } from '../keys/key.js';
import type { BorrowedContainer } from '../container/range-reader.js';
import type { UnlockedContainer } from '../container/open.js';
export type Entry = Omit<UnlockedContainer, 'metadata'> & {
    metadataJson: string;
    flatMetadata?: object;
    services: Key[];
    referenceCount: number;
};
/**
 * A cache of opened headers. A lookup hits only with the keys and context that opened the entry. Each entry records
 * the object's version, and every store read is conditional on that version, so a stale entry is never served.
 */
export declare class HeaderCache {
    #private;
    /** @param {number} maxEntries The maximum entry count. 0 disables the cache. */
    constructor(maxEntries: number);
    /**
     * Returns the cache key for `id` opened with `credentials`.
     * @param {string} id
     * @param {Credentials} credentials
     * @returns {string | Promise<string>} A promise only if a key's fingerprint is not cached yet.
     */
    static getCacheKey(id: string, credentials: Credentials): string | Promise<string>;
    /**
     * @param {string} cacheKey
     * @returns {BorrowedContainer | undefined} The caller must release it exactly once, and may mutate its metadata.
     */
    get(cacheKey: string): BorrowedContainer | undefined;
    /**
     * @param {string} cacheKey
     * @param {UnlockedContainer} unlocked The cache keeps a copy of it.
     * @param {{ maxAge?: number, services?: Key[] }} [origin]
     */
    set(cacheKey: string, { metadata, frames, modified, ...otherFields }: UnlockedContainer, { maxAge, services }?: {
        maxAge?: number;
        services?: Key[];
    }): void;
    /**
     * Opens a header and caches a copy. If the file key came from a key service's cache, its age in that cache is deducted
     * from the entry's TTL.
     * @param {string} cacheKey
     * @param {Key[]} keys
     * @param {() => Promise<{ unlocked: UnlockedContainer, context?: Uint8Array }>} open
     * @returns {Promise<UnlockedContainer>}
     */
    fill(cacheKey: string, keys: Key[], open: () => Promise<{
        unlocked: UnlockedContainer;
        context?: Uint8Array;
    }>): Promise<UnlockedContainer>;
    /** @param {string} [id] If omitted, every entry is evicted. */
    forget(id?: string): void;
    /** @param {string} cacheKey */
    delete(cacheKey: string): void;
}
