import type { Bucket } from './bucket.js';
export type ConditionalOperation = 'PutObject' | 'CompleteMultipartUpload' | 'DeleteObject';
export type ConditionHeaders = {
    IfMatch?: string;
    IfNoneMatch?: string;
};
export type ConditionEncoder = (etag: string) => ConditionHeaders;
/** @import { Bucket, CallOptions } from './bucket.js' */
/** @typedef {'PutObject' | 'CompleteMultipartUpload' | 'DeleteObject'} ConditionalOperation */
/** @typedef {{ IfMatch?: string, IfNoneMatch?: string }} ConditionHeaders */
/** @typedef {(etag: string) => ConditionHeaders} ConditionEncoder One encoding of a condition as headers. */
/** @type {ConditionEncoder[]} The standard one comes first. */
export declare const IF_UNCHANGED: ConditionEncoder[];
/** @type {ConditionEncoder[]} */
export declare const IF_ABSENT: ConditionEncoder[];
/**
 * @param {{ bucket: Bucket, prefix: string, singleWriter: boolean }} store
 * @param {ConditionalOperation} operation
 * @param {ConditionEncoder[]} candidates
 * @param {AbortSignal} [signal]
 * @returns {Promise<ConditionEncoder | undefined>} The first candidate that the server enforces.
 */
export declare function probeCondition({ bucket, prefix, singleWriter }: {
    bucket: Bucket;
    prefix: string;
    singleWriter: boolean;
}, operation: ConditionalOperation, candidates: ConditionEncoder[], signal?: AbortSignal): Promise<ConditionEncoder | undefined>;
/**
 * @param {{ bucket: Bucket, prefix: string }} store
 * @param {ConditionHeaders} condition
 * @returns {Promise<boolean>} Whether the server rejects the DELETE.
 */
export declare function probeRemovalOfMissingObject({ bucket, prefix }: {
    bucket: Bucket;
    prefix: string;
}, condition: ConditionHeaders): Promise<boolean>;
/**
 * @param {Bucket} bucket
 * @param {string} prefix
 * @param {string[]} paths Written in this order, below a temporary directory.
 * @returns {Promise<boolean>} Whether a listing of that directory has all of them.
 */
export declare function listsProbeObjects(bucket: Bucket, prefix: string, paths: string[]): Promise<boolean>;
