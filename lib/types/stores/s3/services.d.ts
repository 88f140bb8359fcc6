import type { ConditionalOperation } from './probe.js';
export type Service = {
    /**
     * For messages.
     */
    name: string;
    hostnamePattern: RegExp;
    /**
     * Those on which it enforces If-Match and If-None-Match.
     */
    conditionalOperations: ConditionalOperation[];
    /**
     * All the parts of an upload but the last must have one size.
     */
    requiresEqualParts?: boolean;
    /**
     * It keeps no old versions, although its responses have version ids.
     */
    lacksVersioning?: boolean;
};
/** @import { ConditionalOperation } from './probe.js' */
/**
 * @typedef {object} Service
 * @property {string} name For messages.
 * @property {RegExp} hostnamePattern
 * @property {ConditionalOperation[]} conditionalOperations Those on which it enforces If-Match and If-None-Match.
 * @property {boolean} [requiresEqualParts] All the parts of an upload but the last must have one size.
 * @property {boolean} [lacksVersioning] It keeps no old versions, although its responses have version ids.
 */
/** @type {Service} Other names under amazonaws.com are customers' machines and load balancers. */
export declare const AMAZON_S3: Service;
/** @type {(hostname: string) => Service | undefined} */
export declare const findService: (hostname: string) => Service | undefined;
/** @type {(bucketName: string) => boolean} AWS reserves this suffix for directory buckets. */
export declare const isDirectoryBucket: (bucketName: string) => boolean;
/** @type {(bucketName: string, prefix: string) => string} A directory bucket lists only prefixes that end in a slash. */
export declare const getListablePrefix: (bucketName: string, prefix: string) => string;
/**
 * SeaweedFS verifies neither the signed SHA-256 of a request body nor the SDK's checksums, only Content-MD5. A reverse
 * proxy may replace its Server header, so the format of its request id counts too.
 * @param {Record<string, string | undefined>} [headers] Of a response.
 * @returns {boolean}
 */
export declare const verifiesOnlyMd5: ({ server, 'x-amz-request-id': requestId }?: Record<string, string | undefined>) => boolean;
