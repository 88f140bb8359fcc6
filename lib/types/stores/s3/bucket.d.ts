import type { NetworkPolicy, RetryOptions } from '../network/policy.js';
export type Sdk = typeof import('@aws-sdk/client-s3');
export type Operation = 'HeadBucket' | 'GetBucketVersioning' | 'GetObject' | 'HeadObject' | 'PutObject' | 'DeleteObject' | 'ListObjectsV2' | 'ListObjectVersions' | 'GetObjectAcl' | 'GetObjectTagging' | 'PutObjectTagging' | 'GetObjectLockConfiguration' | 'GetObjectRetention' | 'GetObjectLegalHold' | 'CreateMultipartUpload' | 'UploadPart' | 'UploadPartCopy' | 'CompleteMultipartUpload' | 'AbortMultipartUpload' | 'ListMultipartUploads' | 'ListParts';
export type OperationCommand<Name extends Operation> = InstanceType<Sdk[`${Name}Command`]>;
export type OperationOutput<Name extends Operation> = Awaited<ReturnType<ReturnType<OperationCommand<Name>['resolveMiddleware']>>>['output'];
export type Target = {
    /**
     * The name used in messages.
     */
    name: string;
    key: string;
    /**
     * The ETag that it must have.
     */
    version?: string;
    /**
     * Reads this version of a versioned bucket instead of the current one.
     */
    versionId?: string;
    overwrite?: boolean;
    signal?: AbortSignal;
};
export type Connection = {
    client: import('@aws-sdk/client-s3').S3Client;
    networkPolicy: NetworkPolicy;
    /**
     * Appended to the error message for an untrusted certificate.
     */
    certificateAdvice?: string;
};
export type AttemptOptions = {
    /**
     * Replaces the store's timeout for this request.
     */
    timeout?: number;
    /**
     * Awaited before each retry. It can end the call by throwing.
     */
    beforeRetry?: () => unknown;
    /**
     * Called when an attempt has failed, but the server may have applied it.
     */
    onIndeterminateResult?: () => void;
};
export type CallOptions = RetryOptions & AttemptOptions;
/** Every request calls this, so the module is cached: `import()` resolves its specifier each time. */
export declare const loadSdk: () => Promise<typeof import("@aws-sdk/client-s3")>;
/** Sends requests to one bucket, and records what the responses reveal about the server. */
export declare class Bucket {
    #private;
    networkPolicy: NetworkPolicy;
    name: string;
    timeout: number;
    withTimeout: import("../shared/timeout.js").WithTimeout;
    /** The host that the last request went to. It is empty before the first request. */
    hostname: string;
    /**
     * @param {Connection} connection
     * @param {string} name
     * @param {number} timeout
     */
    constructor({ client, networkPolicy, certificateAdvice }: Connection, name: string, timeout: number);
    /** The hosted service that the server belongs to. It is undefined until a request has been sent. */
    get service(): import("./services.js").Service | undefined;
    /** Whether the server is Amazon's own S3. It is false until a request has been sent. */
    get isOnAmazon(): boolean;
    /**
     * @param {string} path A key or a key prefix.
     * @returns {Promise<import('../contract.js').StoreLocation>}
     */
    locate(path: string): Promise<import('../contract.js').StoreLocation>;
    /**
     * Sends a request, with the retries that `networkPolicy` allows.
     * @template {Operation} Name
     * @param {Name} operation
     * @param {Omit<OperationCommand<Name>['input'], 'Bucket'>} input A `Body` is a Buffer.
     * @param {CallOptions} [options]
     * @returns {Promise<OperationOutput<Name>>}
     */
    call<Name extends Operation>(operation: Name, input: Omit<OperationCommand<Name>['input'], 'Bucket'>, options?: CallOptions): Promise<OperationOutput<Name>>;
    /**
     * Sends a request, which is cancelled if it times out or the signal aborts.
     * @template {Operation} Name
     * @param {Name} operation
     * @param {Omit<OperationCommand<Name>['input'], 'Bucket'>} input
     * @param {CallOptions} [options]
     * @returns {Promise<OperationOutput<Name>>}
     */
    callOnce<Name extends Operation>(operation: Name, input: Omit<OperationCommand<Name>['input'], 'Bucket'>, options?: CallOptions): Promise<OperationOutput<Name>>;
    /**
     * Sends HEAD for an object, ignoring `target.version`.
     * @param {Target} target
     * @param {CallOptions} [options] By default, the target's signal cancels the request.
     * @returns {Promise<OperationOutput<'HeadObject'> | undefined>} Undefined if there is no such object.
     */
    findObject({ key, versionId, signal }: Target, options?: CallOptions): Promise<OperationOutput<'HeadObject'> | undefined>;
    /**
     * Sends HEAD for an object that must exist. Rejects with CHANGED if `target.version` differs, or with NOT_FOUND.
     * @param {Target} target
     * @returns {Promise<OperationOutput<'HeadObject'>>}
     */
    headObject(target: Target): Promise<OperationOutput<'HeadObject'>>;
    /**
     * @returns {Promise<boolean>} Whether the bucket is or was versioned. If GetBucketVersioning is unavailable, whether
     *   any earlier response had a version id.
     */
    keepsOldVersions(): Promise<boolean>;
}
