import type { Collection, Db, Document, MongoServerError } from 'mongodb';
import type { StoreEntry, StoreLocation } from '../contract.js';
import type { WithTimeout } from '../shared/timeout.js';
import type { FileDocument } from './documents.js';
export type MongooseConnection = {
    collection: Function;
    asPromise: () => Promise<unknown>;
    db?: unknown;
};
/**
 * @param {unknown} error A STORE_FAILED error, which has the driver's error as its cause.
 * @returns {MongoServerError | undefined}
 */
export declare const getServerError: (error: unknown) => MongoServerError | undefined;
/**
 * Opens a bucket on first use. A Mongoose connection has no database until it has connected, and another one after it
 * has been closed and opened again.
 * @param {Db | MongooseConnection} connection
 * @param {string} name
 * @param {number} timeout
 * @returns {() => Promise<Bucket>}
 */
export declare function createBucketOpener(connection: Db | MongooseConnection, name: string, timeout: number): () => Promise<Bucket>;
/** The two collections of a GridFS bucket, and the queries that need no lock. */
export declare class Bucket {
    #private;
    /** @type {StoreLocation} */
    location: StoreLocation;
    withTimeout: WithTimeout;
    files: Collection<Document>;
    chunks: Collection<Document>;
    /**
     * @param {Db} db
     * @param {string} name
     * @param {WithTimeout} withTimeout
     * @param {number} timeout
     */
    constructor(db: Db, name: string, withTimeout: WithTimeout, timeout: number);
    /**
     * Detects whether the collection has a default collation, which could make "a" and "A" one id. The `_id` index
     * reveals it, because that index always has the default collation. If the user may not list indexes, it may have one.
     */
    detectCollation: () => Promise<void>;
    /** The two indexes that GridFS prescribes, and one that lets a sweep find unfinished work. */
    createIndexes: () => Promise<void>;
    /**
     * @param {string} id
     * @returns {Promise<FileDocument[]>} All the files with this name, the current one first.
     */
    listRevisions(id: string): Promise<FileDocument[]>;
    /**
     * Yields the older revisions that a driver's uploads leave. Those that a pending change will delete are omitted.
     * @param {import('../contract.js').VersionScope} [scope]
     * @returns {AsyncGenerator<{ name: string, file: FileDocument }>}
     */
    listOlderRevisions({ id, prefix }?: import('../contract.js').VersionScope): AsyncGenerator<{
        name: string;
        file: FileDocument;
    }>;
    /**
     * Fetches one page of a listing. It queries the names first and then their files, so that a page never ends in the
     * middle of one name's revisions.
     * @param {{ from: string, after: string, count: number }} bounds
     * @returns {Promise<{ names: string[], entries: StoreEntry[] }>}
     */
    fetchPage({ from, after, count }: {
        from: string;
        after: string;
        count: number;
    }): Promise<{
        names: string[];
        entries: StoreEntry[];
    }>;
    /**
     * @param {FileDocument} file
     * @returns {Promise<Document>} The fields that an application added, such as `metadata`, with their BSON types.
     */
    getCustomFields({ _id }: FileDocument): Promise<Document>;
    /**
     * @param {FileDocument} file
     * @param {number} start
     * @param {number} end
     * @returns {Promise<Map<number, Buffer>>} Omits the first chunk if its header was replaced after `file` was read.
     */
    fetchChunks(file: FileDocument, start: number, end: number): Promise<Map<number, Buffer>>;
    /**
     * Moves a new first chunk from the file document to the chunks collection. Idempotent, and safe without the lock.
     * @param {FileDocument} file
     */
    storeFirstChunk(file: FileDocument): Promise<void>;
    /**
     * Copies chunks server-side.
     * @param {FileDocument['_id']} from
     * @param {FileDocument['_id']} to
     * @param {{ $gte: number, $lt: number }} chunkRange
     */
    copyChunks(from: FileDocument['_id'], to: FileDocument['_id'], chunkRange: {
        $gte: number;
        $lt: number;
    }): Promise<void>;
    /** @param {FileDocument['_id']} _id */
    countChunks(_id: FileDocument['_id']): Promise<number>;
    /**
     * Deletes a file that can no longer be published, in batches. Its document is deleted last, so that a sweep
     * can find the file if this is interrupted.
     * @param {FileDocument['_id']} _id
     */
    deleteFile(_id: FileDocument['_id']): Promise<void>;
}
