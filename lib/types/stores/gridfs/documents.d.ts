export type FileDocument = {
    _id: import('mongodb').ObjectId;
    filename: string;
    length: number;
    chunkSize: number;
    uploadDate: Date;
    /**
     * Missing if a driver uploaded it.
     */
    chunkcrypt?: ChunkcryptFields;
};
export type ChunkcryptFields = {
    /**
     * Orders the files of one name and upload date. Each new header increments it.
     */
    revision?: number;
    modified?: Date;
    /**
     * The file's first chunk with a new header. It is kept here until it has been written to
     * the chunks collection.
     */
    firstChunk?: Buffer;
    /**
     * See lock.js.
     */
    fence?: number;
    pending?: Pending;
};
export type Pending = {
    /**
     * After `published`, older revisions may still be there.
     */
    state: 'writing' | 'published' | 'dead' | 'lock';
    /**
     * The writer's last heartbeat.
     */
    seen: Date;
};
/**
 * A GridFS file document. Only a published one has a `filename`, so publishing is one atomic update.
 * @typedef {object} FileDocument
 * @property {import('mongodb').ObjectId} _id
 * @property {string} filename
 * @property {number} length
 * @property {number} chunkSize
 * @property {Date} uploadDate
 * @property {ChunkcryptFields} [chunkcrypt] Missing if a driver uploaded it.
 */
/**
 * @typedef {object} ChunkcryptFields
 * @property {number} [revision] Orders the files of one name and upload date. Each new header increments it.
 * @property {Date} [modified]
 * @property {Buffer} [firstChunk] The file's first chunk with a new header. It is kept here until it has been written to
 *   the chunks collection.
 * @property {number} [fence] See lock.js.
 * @property {Pending} [pending]
 */
/**
 * Work that a sweep finishes if its writer dies.
 * @typedef {object} Pending
 * @property {'writing' | 'published' | 'dead' | 'lock'} state After `published`, older revisions may still be there.
 * @property {Date} seen The writer's last heartbeat.
 */
export declare const REVISION = "chunkcrypt.revision";
export declare const FIRST_CHUNK = "chunkcrypt.firstChunk";
export declare const PENDING = "chunkcrypt.pending";
export declare const STATE = "chunkcrypt.pending.state";
/** @param {FileDocument} file */
export declare const getRevision: (file: FileDocument) => number;
/** @param {Pick<FileDocument, '_id' | 'uploadDate' | 'chunkcrypt'>} file */
export declare const getGridfsVersion: ({ _id, uploadDate, chunkcrypt }: Pick<FileDocument, '_id' | 'uploadDate' | 'chunkcrypt'>) => string;
/** @param {FileDocument} file */
export declare const getModifiedDate: (file: FileDocument) => Date;
