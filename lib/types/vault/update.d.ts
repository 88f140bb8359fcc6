import type { ObjectSnapshot, Plan } from '../container/rewrite.js';
import type { Header } from '../format/header.js';
import type { Metadata, MetadataInput } from '../format/metadata.js';
import type { Commit } from './commit.js';
import type { EtagCondition, ObjectCall } from './object-call.js';
import type { StoredFile } from './vault.js';
export type UpdateOptions = {
    /**
     * Each field replaces the old one
     * whole, and null or undefined removes it.
     */
    metadata: { [Field in keyof MetadataInput]?: MetadataInput[Field] | null; };
    ifMatch?: EtagCondition;
};
export type DescribedPlan = Plan & {
    metadata: Metadata;
};
/**
 * Describes the object that results from applying `plan`.
 * @param {string} id
 * @param {ObjectSnapshot} original The object that the plan was applied to.
 * @param {DescribedPlan} plan
 * @returns {StoredFile}
 */
export declare function describeResult(id: string, original: ObjectSnapshot, { header, metadata }: DescribedPlan): StoredFile;
/**
 * @param {ObjectCall} call
 * @param {(header: Header) => Promise<DescribedPlan>} createPlan
 * @param {{ commit: Commit, notFoundError?: Error }} options `notFoundError` is thrown instead of NOT_FOUND.
 * @returns {Promise<StoredFile>}
 */
export declare function changeInPlace({ vault, id, storedId, signal }: ObjectCall, createPlan: (header: Header) => Promise<DescribedPlan>, { commit, notFoundError }: {
    commit: Commit;
    notFoundError?: Error;
}): Promise<StoredFile>;
/**
 * @param {ObjectCall} call
 * @param {UpdateOptions} options
 * @returns {Promise<StoredFile>}
 */
export declare function updateObject(call: ObjectCall, { metadata, ifMatch }: UpdateOptions): Promise<StoredFile>;
