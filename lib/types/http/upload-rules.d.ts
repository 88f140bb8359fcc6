/** The app's rules for uploads, which raw uploads, forms and tus share. */
import { AccessHooks } from './access.js';
import type { InputReader } from '../container/input-reader.js';
import type { MetadataInput } from '../format/metadata.js';
import type { StoredFile, Vault } from '../vault/vault.js';
import type { DeclaredAttributes } from './body.js';
import type { AccessOptions, ReceiveOptions } from './types.js';
/** @import { InputReader } from '../container/input-reader.js' */
/** @import { MetadataInput } from '../format/metadata.js' */
/** @import { StoredFile, Vault } from '../vault/vault.js' */
/** @import { DeclaredAttributes } from './body.js' */
/** @import { AccessOptions, ReceiveOptions } from './types.js' */
export declare const RECEIVE_OPTIONS: string[];
/**
 * Each rule is a method of its own, because a resumable upload applies them in different requests.
 * @template {[req: any, ...rest: any[]]} Parameters The arguments of the app's hooks: the request, and in a form the
 *   part too. With tus it is the upload.
 */
export declare class UploadRules<Parameters extends [req: any, ...rest: any[]]> {
    #private;
    overwrite: boolean;
    access: AccessHooks<Parameters[0]>;
    /**
     * @param {AccessOptions<Parameters[0]> & ReceiveOptions<Parameters>} options
     * @param {Vault} [vault] Its `idle` waits for the calls of `onAccess` and `onError`.
     */
    constructor(options: AccessOptions<Parameters[0]> & ReceiveOptions<Parameters>, vault?: Vault);
    /**
     * @param {Parameters} parameters
     * @param {() => string | undefined} [getUrlId]
     * @returns {Promise<{ id: string, isRandom: boolean }>}
     */
    chooseId(parameters: Parameters, getUrlId?: () => string | undefined): Promise<{
        id: string;
        isRandom: boolean;
    }>;
    /**
     * Returns the maximum size of an upload, in bytes. Call it after the request is authorized.
     * @param {Parameters[0]} req
     * @param {string} id
     * @returns {Promise<number>}
     */
    getLimit(req: Parameters[0], id: string): Promise<number>;
    /**
     * Prepares the app's `beforePublish` hook for one file, by peeking at its first HEAD_BYTES.
     * @param {InputReader} content Must not have been read from yet.
     * @param {Parameters} parameters
     * @returns {Promise<((file: StoredFile) => Promise<void>) | undefined>} To be awaited in the `beforePublish` of
     *   `vault.put`. It rejects if the hook rejects the file. Undefined if the app has no such hook.
     */
    createPublishCheck(content: InputReader, parameters: Parameters): Promise<((file: StoredFile) => Promise<void>) | undefined>;
    /**
     * @param {DeclaredAttributes} declared
     * @param {Parameters} parameters
     * @returns {Promise<MetadataInput>}
     */
    buildMetadata({ name, type }: DeclaredAttributes, parameters: Parameters): Promise<MetadataInput>;
    /**
     * Like `AccessHooks.classifyError`, but first maps vault errors that the client caused to a 4xx status.
     * @param {unknown} error
     * @param {Parameters[0]} req
     */
    classifyError(error: unknown, req: Parameters[0]): {
        publicError: any;
        status: number;
        cause: unknown;
    };
}
