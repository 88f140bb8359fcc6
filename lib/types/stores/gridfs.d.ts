import type { FullStore, Store } from './contract.js';
import type { Bucket, MongooseConnection } from './gridfs/bucket.js';
import type { FileDocument } from './gridfs/documents.js';
export type GridfsObject = import('./shared/chunks.js').ChunkedObject & {
    bucket: Bucket;
    file: FileDocument;
};
export type GridfsStore = FullStore & Required<Pick<Store, 'keepsOldVersions' | 'listOldVersions'>>;
/**
 * Stores each object as an ordinary GridFS file whose name is its id.
 * @param {import('mongodb').Db | MongooseConnection} db Such as `client.db()` or `mongoose.connection`.
 * @param {object} [options]
 * @param {string} [options.bucket] Default `fs`, as in the drivers.
 * @param {number | string} [options.timeout] The idle timeout: milliseconds, or text. Default `'30s'`.
 * @param {number} [options.maxBytesInFlight] For all uploads and downloads together. Default 32 MiB.
 * @returns {GridfsStore}
 */
export declare function gridfsStore(db: import('mongodb').Db | MongooseConnection, options?: {
    bucket?: string;
    timeout?: number | string;
    maxBytesInFlight?: number;
}): GridfsStore;
