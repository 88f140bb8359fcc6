import type { EncryptedFile } from '../container/encrypted-file.js';
import type { ContainerInfo } from '../container/open.js';
import type { CipherOptions, Pool } from '../container/options.js';
import type { DataSource } from '../container/pump.js';
import type { FileInfo } from '../container/range-reader.js';
import type { ByteRange } from '../errors.js';
import type { Metadata, MetadataInput } from '../format/metadata.js';
import type { KeyOption } from '../keys/parse.js';
import type { Store, StoreListOptions } from '../stores/contract.js';
import type { UpdateOptions } from './update.js';
import type { CopyOptions } from './copy.js';
import type { KeyFunction } from './keyring.js';
import type { DetailOptions, DirectoryEntry, VaultEntry } from './listing.js';
import type { PutConditions } from './put.js';
import type { VerifyOptions } from './reading.js';
import type { RemovalOptions, RemovalReport } from './removal.js';
import type { RotationOptions, RotationReport } from './rekey.js';
export type VaultSettings = {
    store: Store;
    /**
     * Encrypts and decrypts. A function is called with each object's id. Omit it
     * only if every call passes its own `key`.
     */
    key?: KeyOption | KeyFunction;
    /**
     * These only decrypt.
     */
    oldKeys?: KeyOption | KeyFunction;
    /**
     * By default each object's metadata records its id, so that swapped or renamed objects fail
     * with `WRONG_CONTEXT`. If true, the id is the object's context instead. If false, nothing is recorded or checked.
     */
    bindIds?: boolean;
    /**
     * For migrating `bindIds`: reads both bound and unbound objects, and makes `rekey`
     * convert them.
     */
    rebinding?: boolean;
    /**
     * The maximum number of cached headers. Default 1,000.
     */
    cacheSize?: number;
    pool?: Pool;
};
export type VaultOptions = VaultSettings & CipherOptions & import('../keys/envelope.js').SigningOptions;
export type ObjectOptions = {
    /**
     * Overrides all the vault's keys for this call.
     */
    key?: KeyOption;
    /**
     * Overrides the vault's for this call.
     */
    signingKey?: KeyOption;
    /**
     * Overrides the vault's for this call.
     */
    signers?: KeyOption;
    /**
     * Incompatible with `bindIds`.
     */
    context?: string | Uint8Array;
    signal?: AbortSignal;
};
export type StoredFile = {
    id: string;
    size: number;
    metadata: Metadata;
    etag: string;
};
export type FileStats = StoredFile & {
    modified: Date;
};
export type StagingVault = Pick<Vault, 'put' | 'open' | 'openRange' | 'inspect' | 'list' | 'remove'>;
/** @import { EncryptedFile } from '../container/encrypted-file.js' */
/** @import { ContainerInfo } from '../container/open.js' */
/** @import { CipherOptions, Pool } from '../container/options.js' */
/** @import { DataSource } from '../container/pump.js' */
/** @import { FileInfo } from '../container/range-reader.js' */
/** @import { ByteRange } from '../errors.js' */
/** @import { Metadata, MetadataInput } from '../format/metadata.js' */
/** @import { KeyOption } from '../keys/parse.js' */
/** @import { Store, StoreListOptions } from '../stores/contract.js' */
/** @import { UpdateOptions } from './update.js' */
/** @import { CopyOptions } from './copy.js' */
/** @import { KeyFunction } from './keyring.js' */
/** @import { DetailOptions, DirectoryEntry, VaultEntry } from './listing.js' */
/** @import { PutConditions } from './put.js' */
/** @import { VerifyOptions } from './reading.js' */
/** @import { RemovalOptions, RemovalReport } from './removal.js' */
/** @import { RotationOptions, RotationReport } from './rekey.js' */
/**
 * @typedef {object} VaultSettings
 * @property {Store} store
 * @property {KeyOption | KeyFunction} [key] Encrypts and decrypts. A function is called with each object's id. Omit it
 *   only if every call passes its own `key`.
 * @property {KeyOption | KeyFunction} [oldKeys] These only decrypt.
 * @property {boolean} [bindIds] By default each object's metadata records its id, so that swapped or renamed objects fail
 *   with `WRONG_CONTEXT`. If true, the id is the object's context instead. If false, nothing is recorded or checked.
 * @property {boolean} [rebinding] For migrating `bindIds`: reads both bound and unbound objects, and makes `rekey`
 *   convert them.
 * @property {number} [cacheSize] The maximum number of cached headers. Default 1,000.
 * @property {Pool} [pool]
 */
/** @typedef {VaultSettings & CipherOptions & import('../keys/envelope.js').SigningOptions} VaultOptions */
/**
 * @typedef {object} ObjectOptions
 * @property {KeyOption} [key] Overrides all the vault's keys for this call.
 * @property {KeyOption} [signingKey] Overrides the vault's for this call.
 * @property {KeyOption} [signers] Overrides the vault's for this call.
 * @property {string | Uint8Array} [context] Incompatible with `bindIds`.
 * @property {AbortSignal} [signal]
 */
/** @typedef {{ id: string, size: number, metadata: Metadata, etag: string }} StoredFile */
/** @typedef {StoredFile & { modified: Date }} FileStats */
/** @typedef {Pick<Vault, 'put' | 'open' | 'openRange' | 'inspect' | 'list' | 'remove'>} StagingVault */
/** Named, encrypted objects in a store. */
export declare class Vault {
    #private;
    /** @param {VaultOptions} options */
    constructor(options: VaultOptions);
    /**
     * Encrypts `source` and stores it atomically. On failure, it closes `source`.
     * @param {string} id
     * @param {DataSource} source
     * @param {ObjectOptions & PutConditions & { metadata?: MetadataInput }} [options]
     * @returns {Promise<StoredFile>}
     */
    put(id: string, source: DataSource, options?: ObjectOptions & PutConditions & {
        metadata?: MetadataInput;
    }): Promise<StoredFile>;
    /**
     * Reads an object, or a range of it, into memory. A size that does not fit in one buffer is `TOO_LARGE`.
     * @param {string} id
     * @param {ObjectOptions & Partial<ByteRange>} [options]
     * @returns {Promise<import('../engine/platform.js').Bytes>}
     */
    get(id: string, options?: ObjectOptions & Partial<ByteRange>): Promise<import('../engine/platform.js').Bytes>;
    /**
     * Streams an object, or a range of it. The stream opens the object at its first read, and closes it when it ends or is
     * destroyed.
     * @param {string} id
     * @param {ObjectOptions & Partial<ByteRange>} [options]
     */
    createReadStream(id: string, options?: ObjectOptions & Partial<ByteRange>): import("node:stream").Readable;
    /**
     * Returns an object's authenticated plaintext size and metadata.
     * @param {string} id
     * @param {ObjectOptions} [options]
     * @returns {Promise<FileStats>}
     */
    stat(id: string, options?: ObjectOptions): Promise<FileStats>;
    /**
     * Whether the store has an object with this id. It needs no key, and authenticates nothing.
     * @param {string} id
     * @param {ObjectOptions} [options]
     * @returns {Promise<boolean>}
     */
    exists(id: string, options?: ObjectOptions): Promise<boolean>;
    /**
     * Opens an object for reading any of its ranges. Close the file when you are done.
     * @param {string} id
     * @param {ObjectOptions} [options]
     * @returns {Promise<EncryptedFile>}
     */
    open(id: string, options?: ObjectOptions): Promise<EncryptedFile>;
    /**
     * Opens an object and starts reading one range. On a header cache hit, that takes one store read. Resolves only after
     * the first buffer has been authenticated.
     * @param {string} id
     * @param {import('./reading.js').RangeSelector} choose Returns the range, or undefined. It is called again if the
     *   object was replaced, so its `file` may be stale: send clients the one in the result.
     * @param {ObjectOptions} [options]
     * @returns {Promise<{ file: FileInfo, body?: AsyncIterableIterator<Uint8Array> }>} An empty range has no `body`. Read
     *   a body to its end, or call its `return`.
     */
    openRange(id: string, choose: import('./reading.js').RangeSelector, options?: ObjectOptions): Promise<{
        file: FileInfo;
        body?: AsyncIterableIterator<Uint8Array>;
    }>;
    /**
     * Describes an object's header, including its key ids. With `options.key`, it also authenticates the header and
     * returns the metadata.
     * @param {string} id
     * @param {ObjectOptions} [options]
     * @returns {Promise<ContainerInfo & { etag: string }>}
     */
    inspect(id: string, options?: ObjectOptions): Promise<ContainerInfo & {
        etag: string;
    }>;
    /**
     * Authenticates every frame of an object. It continues past damaged frames, and the error lists every lost range.
     * @param {string} id
     * @param {ObjectOptions & VerifyOptions} [options]
     * @returns {Promise<{ size: number, metadata: Metadata }>}
     */
    verify(id: string, options?: ObjectOptions & VerifyOptions): Promise<{
        size: number;
        metadata: Metadata;
    }>;
    /**
     * Updates metadata fields, which changes the ETag. Only the header is written, if it still fits.
     * @param {string} id
     * @param {ObjectOptions & UpdateOptions} options
     * @returns {Promise<StoredFile>}
     */
    update(id: string, options: ObjectOptions & UpdateOptions): Promise<StoredFile>;
    /**
     * Copies an object, server-side if the store supports it. It re-encrypts if the destination has a different context or
     * another tenant's key.
     * @param {string} from
     * @param {string} to
     * @param {ObjectOptions & CopyOptions} [options]
     * @returns {Promise<StoredFile>}
     */
    copy(from: string, to: string, options?: ObjectOptions & CopyOptions): Promise<StoredFile>;
    /**
     * Copies, then removes the source unless it was modified concurrently. A crash between the steps leaves both objects.
     * @param {string} from
     * @param {string} to
     * @param {ObjectOptions & CopyOptions} [options]
     * @returns {Promise<StoredFile>}
     */
    move(from: string, to: string, options?: ObjectOptions & CopyOptions): Promise<StoredFile>;
    /**
     * Removes an object. A missing object is not an error, unless `ifMatch` is set.
     * @param {string} id
     * @param {ObjectOptions & { ifMatch?: import('./object-call.js').EtagCondition }} [options]
     * @returns {Promise<void>}
     */
    remove(id: string, options?: ObjectOptions & {
        ifMatch?: import('./object-call.js').EtagCondition;
    }): Promise<void>;
    /**
     * Removes every object below a prefix that ends in a slash, the unfinished uploads and upload records for such ids, and
     * the directories that this leaves empty. Check `failed`, and run it again if that is not empty.
     * @param {RemovalOptions} options
     * @returns {Promise<RemovalReport>}
     */
    removeAll(options: RemovalOptions): Promise<RemovalReport>;
    /**
     * Lists objects in the order of their ids. Without `details`, it opens none.
     * @overload
     * @param {StoreListOptions & DetailOptions & { delimiter?: undefined }} [options]
     * @returns {AsyncIterable<VaultEntry>}
     */
    /**
     * With `delimiter`, it yields `{ prefix }` for each subdirectory, instead of the objects in it.
     * @overload
     * @param {StoreListOptions & DetailOptions} options
     * @returns {AsyncIterable<VaultEntry | DirectoryEntry>}
     */
    /**
     * @param {StoreListOptions & DetailOptions} [options]
     * @returns {AsyncIterable<VaultEntry | DirectoryEntry>}
     */
    list(options?: StoreListOptions & DetailOptions & {
        delimiter?: undefined;
    }): AsyncIterable<VaultEntry>;
    /**
     * Lists objects in the order of their ids. Without `details`, it opens none.
     * @overload
     * @param {StoreListOptions & DetailOptions & { delimiter?: undefined }} [options]
     * @returns {AsyncIterable<VaultEntry>}
     */
    /**
     * With `delimiter`, it yields `{ prefix }` for each subdirectory, instead of the objects in it.
     * @overload
     * @param {StoreListOptions & DetailOptions} options
     * @returns {AsyncIterable<VaultEntry | DirectoryEntry>}
     */
    /**
     * @param {StoreListOptions & DetailOptions} [options]
     * @returns {AsyncIterable<VaultEntry | DirectoryEntry>}
     */
    list(options: StoreListOptions & DetailOptions): AsyncIterable<VaultEntry | DirectoryEntry>;
    /**
     * Adds a slot for every `key` to each object, and removes the slots of `oldKeys`. Other slots are preserved. It can run
     * while the store is served, and can be rerun after an interruption. Check `failed` before you discard a key.
     * @param {RotationOptions} [options]
     * @returns {Promise<RotationReport>}
     */
    rekey(options?: RotationOptions): Promise<RotationReport>;
    /**
     * Zeroes the cached keys of one object, or of all, so that the next read must open the header again. Open files
     * keep their keys.
     * @param {string} [id]
     */
    forget(id?: string): void;
    /**
     * Resolves when no operation, cleanup or hook is pending, so that the process can exit without data loss. It does not
     * reject new operations, so close the server first. It does not wait for a file from `open` or a body from `openRange`.
     * @returns {Promise<void>}
     */
    idle(): Promise<void>;
    /**
     * Removes the orphaned data of killed processes from the store. It never removes an active upload.
     * @param {{ olderThan?: import('../durations.js').Duration }} [options] Default `'1d'`.
     * @returns {Promise<{ removed: number }>}
     */
    sweep(options?: {
        olderThan?: import('../durations.js').Duration;
    }): Promise<{
        removed: number;
    }>;
}
/**
 * @param {VaultOptions} options
 * @returns {Vault}
 */
export declare const createVault: (options: VaultOptions) => Vault;
/**
 * Creates a vault for the unfinished uploads in the store of `vault`. Its ids never collide with those of `vault`, and
 * each of its objects is bound to its id.
 * @param {Vault} vault
 * @returns {StagingVault}
 */
export declare function createStagingVault(vault: Vault): StagingVault;
