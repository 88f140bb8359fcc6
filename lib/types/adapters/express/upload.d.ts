import type { FormLimits, FormPart } from '../../http/receive-form.js';
import type { AccessOptions, ReceiveOptions } from '../../http/types.js';
import type { Vault } from '../../vault/vault.js';
import type { HookRequest } from './request.js';
import type { Handler, UploadOptions } from './types.js';
export type UploadFormOptions = AccessOptions<HookRequest> & ReceiveOptions<[req: HookRequest, file: FormPart]> & FormLimits;
/**
 * Middleware that encrypts a raw request body into a vault as it arrives, atomically. It sets `req.file` to
 * `{ id, size, metadata, etag }`, and the response's ETag.
 * @param {Vault} vault
 * @param {UploadOptions} [options]
 * @returns {Handler}
 */
export declare function upload(vault: Vault, options?: UploadOptions): Handler;
/**
 * Middleware that encrypts the files of a multipart form into a vault as they arrive, and stores all of them or none. It
 * sets `req.files` to the files, and `req.body` to the other fields.
 * @param {Vault} vault
 * @param {UploadFormOptions} [options]
 * @returns {Handler}
 */
export declare function uploadForm(vault: Vault, options?: UploadFormOptions): Handler;
