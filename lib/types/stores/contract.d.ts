export type Store = {
    /**
     *   Reads a range, clamped to the end of the object. It fetches no more than it needs for that range.
     */
    read: (id: string, options?: StoreReadOptions) => Promise<StoreRead>;
    /**
     *   Publishes atomically. The length is not known beforehand, and the store takes ownership of the buffers. It can
     *   support `overwrite` and `version`. If it has `supports`, it resolves to the version that it published. If that
     *   support depends on the server, `getConditionalSizeLimit` rejects with `UNSUPPORTED`, or resolves to the size from
     *   which `overwrite` is unsupported.
     */
    write: StoreWrite & {
        supports?: readonly string[];
        getConditionalSizeLimit?: (id: string) => Promise<number>;
    };
    /**
     *   Removing a missing object is not an error, unless `version` is set. It can support `version`.
     */
    remove: StoreRemove & {
        supports?: readonly string[];
    };
    /**
     *   It can support `after` and `limit`. With either, it lists in the order of the ids' UTF-8 bytes. With neither, the
     *   order is unspecified. A back end such as a bucket can also hold objects whose keys map to no valid id. `everyKey`
     *   lists those too. Its `prefix` is a hint.
     */
    list: StoreList & {
        supports?: readonly string[];
        everyKey?: (prefix?: string) => AsyncIterable<KeyEntry>;
    };
    /**
     * Atomically overwrites the first `bytes.length` bytes, and updates the version and modification time. A stale
     * version is `CHANGED`.
     */
    replaceHeader?: (id: string, version: string, bytes: Uint8Array) => Promise<WriteResult>;
    /**
     * Does what a `read` into a `write` does, with all their conditions, without fetching the bytes. `shortcutFor` holds
     * those two functions. `copy` is not called on a store that has replaced either, so no override is bypassed.
     * A copy must not have the version of its source, so the vault writes such a copy a second time with a fresh header. A
     * store whose versions depend only on content can avoid that second write by supporting `header`.
     */
    copy?: StoreCopy & {
        shortcutFor?: readonly Function[];
        supports?: readonly string[];
    };
    /**
     * Removes data that killed writers abandoned more than `olderThan` milliseconds ago, and never a live upload. Only a
     * built-in store is passed `scope`.
     */
    sweep?: (options: {
        olderThan: number;
    }, scope?: SweepScope) => Promise<{
        removed: number;
    }>;
    /**
     * For a back end that has directories: removes the empty ones that held, or could hold, ids with this prefix.
     */
    removeEmptyFolders?: (options: {
        prefix: string;
    }) => Promise<void>;
    /**
     * Whether the back end keeps replaced objects, as a versioned bucket does. An old key still opens those after a rekey.
     */
    keepsOldVersions?: (scope?: VersionScope) => Promise<boolean>;
    /**
     * Lists those replaced objects, so that a check for a key can read their headers.
     */
    listOldVersions?: () => AsyncIterable<OldVersion>;
    /**
     * Where the objects are, so that two stores that overlap are detected. See location.js.
     */
    locate?: () => Promise<StoreLocation>;
};
export type StoreLocation = {
    /**
     * The kind of back end, and the bucket or table. It is 'file' for the file system.
     */
    namespace: string;
    /**
     * What precedes each id in the namespace: a real path with its final slash, or a key prefix.
     */
    path: string;
    /**
     * The server's name as the client was configured with it. Equal names are one server.
     * Different names may be aliases.
     */
    server?: string;
};
export type SweepScope = {
    prefixes: string[];
    signal?: AbortSignal;
};
export type VersionScope = {
    id?: string;
    prefix?: string;
};
export type OldVersion = {
    name: string;
    versionId: string;
    object: {
        store: Store;
        id: string;
    };
};
export type FullStore = Required<Omit<Store, 'keepsOldVersions' | 'listOldVersions' | 'removeEmptyFolders' | 'locate'>> & Pick<Store, 'removeEmptyFolders' | 'locate'>;
export type StoreWrite = (id: string, source: AsyncIterable<Uint8Array>, options?: StoreWriteOptions) => Promise<WriteResult>;
export type StoreRemove = (id: string, options?: StoreRemoveOptions) => Promise<void>;
export type StoreList = (options?: StoreListOptions) => AsyncIterable<StoreEntry>;
export type StoreCopy = (from: string, to: string, options?: StoreCopyOptions) => Promise<StoreWritten>;
export type StoreReadOptions = {
    /**
     * Default 0.
     */
    offset?: number;
    /**
     * Default: to the end. A length of 0 only checks the version, and its body need not be
     * read or ended.
     */
    length?: number;
    /**
     * Fails with `CHANGED` unless the object is there and has this version.
     */
    version?: string;
    /**
     * Also aborts the body immediately, and releases its resources.
     */
    signal?: AbortSignal;
    /**
     * An interrupted `replaceHeader` can leave a copy of the old header in the store. With this
     * option, a read from offset 0 first removes that copy, and fails if it cannot.
     */
    settle?: boolean;
};
export type StoreRead = {
    /**
     * The size of the whole object, not of the range.
     */
    size: number;
    /**
     * An opaque identifier of the object's content, which changes whenever a byte does.
     */
    version: string;
    modified: Date;
    /**
     * The media type that the back end has for the object, if it keeps one.
     */
    type?: string;
    /**
     * Likewise, its Content-Encoding. `body` is never decoded.
     */
    encoding?: string;
    /**
     * The bytes cross no network, so `verifyDownload` does not read them again.
     */
    isLocal?: boolean;
    /**
     * Of this version.
     */
    findChecksum?: () => Promise<import('./verify-download.js').ObjectChecksum | undefined>;
    /**
     * Yields exactly the bytes of the range, all of one version, or throws. It
     * never ends early. The caller consumes it or calls its iterator's `return`, which releases its resources even if
     * `next` was never called. A stalled connection is `STORE_FAILED`; a paused consumer is never timed out. The caller
     * owns the yielded buffers (see buffers.js).
     */
    body: AsyncIterable<Uint8Array>;
};
export type StoreWriteOptions = {
    signal?: AbortSignal;
    /**
     * If false, publishes only if the id is unused, else fails with `EXISTS`.
     */
    overwrite?: boolean;
    /**
     * Publishes only over this version, else fails with `CHANGED`.
     */
    version?: string;
    /**
     * A hint: the approximate size of the source in bytes.
     */
    size?: number;
    /**
     * A hint: the object's modification time. Only the file store uses it.
     */
    modified?: Date;
    /**
     * A hint: the object in this store of which the source is a copy.
     * The S3 store gives the new object the attributes that `copy` would.
     */
    copyOf?: {
        id: string;
        version: string;
    };
};
export type StoreWritten = {
    /**
     * The version that `read` reports until the object changes again.
     */
    version: string;
    /**
     * From the file store: how many other hard links still hold the replaced bytes.
     */
    otherLinks?: number;
};
export type WriteResult = any;
export type StoreCopyOptions = StoreWriteOptions & {
    sourceVersion?: string;
    header?: Uint8Array;
};
export type StoreRemoveOptions = {
    /**
     * Removes only this version. Fails with `CHANGED` if the object has another, or is gone.
     */
    version?: string;
};
export type StoreListOptions = {
    /**
     * Only the ids that start with it.
     */
    prefix?: string;
    /**
     * Only the ids that sort after it. It need not be an id that exists.
     */
    after?: string;
    /**
     * At most this many, and fewer only if there are no more. At least 1.
     */
    limit?: number;
    /**
     * A hint: of each subdirectory below `prefix`, one object is enough, and the store may omit the
     * others. It may omit the whole subdirectory that contains `after`.
     */
    delimiter?: '/';
};
export type ListPage = {
    prefix: string;
    after: string;
    limit: number;
    delimiter?: '/';
};
export type StoreEntry = {
    id: string;
    size: number;
    modified: Date;
};
export type KeyEntry = {
    name: string;
    size: number;
    object: {
        store: Store;
        id: string;
    };
};
/**
 * @param {string} id
 * @param {StoreReadOptions} [options]
 * @returns {{ offset: number, length: number, version?: string, signal?: AbortSignal }}
 */
export declare function checkRead(id: string, options?: StoreReadOptions): {
    offset: number;
    length: number;
    version?: string;
    signal?: AbortSignal;
};
/**
 * @param {string} id
 * @param {StoreWriteOptions} [options]
 * @returns {StoreWriteOptions & { overwrite: boolean }}
 */
export declare function checkWrite(id: string, options?: StoreWriteOptions): StoreWriteOptions & {
    overwrite: boolean;
};
/**
 * @param {string} id
 * @param {StoreRemoveOptions} [options]
 * @returns {StoreRemoveOptions}
 */
export declare function checkRemove(id: string, options?: StoreRemoveOptions): StoreRemoveOptions;
/**
 * Throws EXISTS or CHANGED unless `conditions` hold.
 * @param {string} id
 * @param {string | undefined} currentVersion The object's version, or undefined if it does not exist.
 * @param {StoreWriteOptions} conditions
 */
export declare function checkConditions(id: string, currentVersion: string | undefined, { overwrite, version }: StoreWriteOptions): void;
/**
 * @param {StoreListOptions} [options]
 * @returns {ListPage}
 */
export declare function checkList(options?: StoreListOptions): ListPage;
/**
 * @param {Uint8Array} bytes A new header.
 * @param {number} size The object's size.
 */
export declare function checkHeaderFits(bytes: Uint8Array, size: number): void;
