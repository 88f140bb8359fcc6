/** Stores an upload, for every adapter that receives a file in one request. */
import { UploadRules } from './upload-rules.js';
import type { InputReader } from '../container/input-reader.js';
import type { PutOptions } from '../vault/put.js';
import type { StoredFile, Vault } from '../vault/vault.js';
import type { DeclaredAttributes } from './body.js';
import type { PlannedRequest } from './plan.js';
import type { AccessOptions, ReceiveOptions } from './types.js';
export type IncomingFile = {
    /**
     * Aborts if the client disconnects, which the body does not reveal while the store is busy.
     */
    signal: AbortSignal;
    /**
     * Used if the app has no `id` hook. May throw an HttpError.
     */
    getUrlId: () => string | undefined;
    /**
     * Returns the body and the client's declared name,
     * type and length. Called once the request is authorized. May throw an HttpError.
     */
    open: () => DeclaredAttributes & {
        body: InputReader;
    };
    /**
     * Set for a part of a form.
     */
    form?: FormHandle;
};
export type Failure = ReturnType<UploadRules<[any]>['classifyError']>;
export type FormHandle = {
    /**
     * Replaces `vault.put`. It resolves only when the whole
     * form is stored.
     */
    write: (pending: PendingWrite) => Promise<StoredFile>;
    /**
     * Fails the form, and resolves to its first failure.
     */
    abort: (error: unknown) => Promise<Failure | undefined>;
};
export type PendingWrite = {
    vault: Vault;
    id: string;
    isRandom: boolean;
    body: InputReader;
    options: PutOptions;
    /**
     * The id is the URL's, so no other file of the form can have an id that the app chose.
     */
    isOnlyId: boolean;
    /**
     * The app has set `overwrite: true`, so the form may replace several files.
     */
    allowsReplacements: boolean;
    /**
     * Maps a failure of the form's commit.
     */
    toHttpError: (error: unknown) => unknown;
};
export type Incoming = PlannedRequest & IncomingFile;
/**
 * @template {[req: any, ...rest: any[]]} Parameters
 * @param {Vault} vault
 * @param {AccessOptions<Parameters[0]> & ReceiveOptions<Parameters>} options
 * @param {UploadRules<Parameters>} [formRules] The rules of a form's receiver, which records each request's arrival itself.
 * @returns {(incoming: Incoming, ...parameters: Parameters) => Promise<StoredFile>} Stores one file, and passes
 *   `parameters` on to the app's hooks. It rejects with an error that has a `status` and is safe to expose. The adapter
 *   must then drain the rest of the body.
 */
export declare function createReceiver<Parameters extends [req: any, ...rest: any[]]>(vault: Vault, options: AccessOptions<Parameters[0]> & ReceiveOptions<Parameters>, formRules?: UploadRules<Parameters>): (incoming: Incoming, ...parameters: Parameters) => Promise<StoredFile>;
