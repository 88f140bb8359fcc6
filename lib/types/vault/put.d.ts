import { ObjectCall } from './object-call.js';
import type { Codec } from '../container/codecs.js';
import type { Destination } from '../container/destinations.js';
import type { WriteSettings } from '../container/options.js';
import type { DataSource } from '../container/pump.js';
import type { Sink } from '../engine/batcher.js';
import type { Header } from '../format/header.js';
import type { MetadataInput } from '../format/metadata.js';
import type { Commit } from './commit.js';
import type { EtagCondition } from './object-call.js';
import type { VaultState } from './state.js';
import type { ObjectOptions, StoredFile } from './vault.js';
export type PutConditions = {
    /**
     * The source's length. Fewer bytes is `TRUNCATED`, and more is `TOO_LARGE`.
     */
    size?: number;
    /**
     * If false, an existing id fails with `EXISTS`.
     */
    overwrite?: boolean;
    /**
     * A missing object or an ETag mismatch fails with `CHANGED`.
     */
    ifMatch?: EtagCondition;
    /**
     * Awaited when the source has ended. If it throws, nothing is
     * stored.
     */
    beforePublish?: (file: StoredFile) => unknown;
};
export type PutOptions = ObjectOptions & PutConditions & {
    metadata?: MetadataInput;
};
export type SealJob = {
    settings: WriteSettings;
    condition: {
        overwrite?: boolean;
        version?: string;
    };
    plaintextSize?: number;
    /**
     * Sealed with the metadata, and not shown in it.
     */
    reservedFields?: Record<string, unknown>;
    beforePublish?: PutConditions['beforePublish'];
    /**
     * Runs the whole source through the codec.
     */
    seal: (steps: SealSteps) => Promise<unknown>;
};
export type SealSteps = {
    destination: Destination;
    createCodec: (sink: Sink) => Codec;
    /**
     * Await it when the source has ended, with its length.
     */
    beforeEnd: (size: number) => unknown;
    signal?: AbortSignal;
};
/**
 * One new container. `condition` is the store's precondition, and `plaintextSize` is an estimate.
 * @typedef {object} SealJob
 * @property {WriteSettings} settings
 * @property {{ overwrite?: boolean, version?: string }} condition
 * @property {number} [plaintextSize]
 * @property {Record<string, unknown>} [reservedFields] Sealed with the metadata, and not shown in it.
 * @property {PutConditions['beforePublish']} [beforePublish]
 * @property {(steps: SealSteps) => Promise<unknown>} seal Runs the whole source through the codec.
 */
/**
 * @typedef {object} SealSteps
 * @property {Destination} destination
 * @property {(sink: Sink) => Codec} createCodec
 * @property {(size: number) => unknown} beforeEnd Await it when the source has ended, with its length.
 * @property {AbortSignal} [signal]
 */
/**
 * Writes a new container for `call`.
 * @param {ObjectCall} call
 * @param {SealJob} job
 * @param {Commit} commit
 * @param {string} [stagedId] Writes it to this id instead. The caller must then check `commit`, and publish it.
 * @returns {Promise<{ file: StoredFile, header: Header }>}
 */
export declare function writeContainer(call: ObjectCall, job: SealJob, commit: Commit, stagedId?: string): Promise<{
    file: StoredFile;
    header: Header;
}>;
/**
 * Validates the arguments of a put, and resolves its keys and its precondition.
 * @template T
 * @param {VaultState} vault
 * @param {{ id: string, source: DataSource, options: PutOptions }} put `source` is acquired synchronously, and closed
 *   when `write` settles.
 * @param {(call: ObjectCall, job: SealJob) => Promise<T>} write It must call `job.settings.release`.
 * @returns {Promise<T>}
 */
export declare function withPutJob<T>(vault: VaultState, { id, source, options }: {
    id: string;
    source: DataSource;
    options: PutOptions;
}, write: (call: ObjectCall, job: SealJob) => Promise<T>): Promise<T>;
/**
 * Writes and commits a new container, and then releases the keys of `job`.
 * @param {ObjectCall} call
 * @param {SealJob} job
 * @returns {Promise<StoredFile>}
 */
export declare const commitContainer: (call: ObjectCall, job: SealJob) => Promise<StoredFile>;
/**
 * @param {VaultState} vault
 * @param {string} id
 * @param {DataSource} source Acquired synchronously, and closed if the put fails.
 * @param {PutOptions} options
 * @returns {Promise<StoredFile>}
 */
export declare const putObject: (vault: VaultState, id: string, source: DataSource, options: PutOptions) => Promise<StoredFile>;
