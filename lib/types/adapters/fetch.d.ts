/** `chunkcrypt/fetch`: serving and uploads as functions from a Request to a Response, for Hono, Next.js and the like. */
import type { AccessOptions, DirectoryOptions, HeaderOptions, ReceiveOptions, RoutingOptions } from '../http/types.js';
import type { FormLimits, FormPart } from '../http/receive-form.js';
import type { Vault } from '../vault/vault.js';
export type AccessEvent = import('../http/types.js').AccessEvent;
export type StoredForm = import('../http/receive-form.js').StoredForm;
export type Handler<Locals = any> = (request: Request, ...locals: undefined extends Locals ? [locals?: Locals] : [locals: Locals]) => Promise<Response>;
export type PrefixOption = {
    /**
     * A path such as `/media/`. What follows it in a URL is the id.
     */
    prefix?: string;
};
export type LengthOption = {
    /**
     * Rejects an upload whose length cannot be verified, such as one with no
     * Content-Length. Default: only in Next.js, which can truncate a body without an error.
     */
    requireLength?: boolean;
};
export type ServeOptions<Locals = any> = AccessOptions<Request, [locals: Locals]> & HeaderOptions<Headers, [locals: Locals]> & RoutingOptions<Request, [locals: Locals]> & PrefixOption & DirectoryOptions;
export type UploadOptions<Locals = any> = AccessOptions<Request, [locals: Locals]> & ReceiveOptions<[request: Request], [locals: Locals]> & PrefixOption & LengthOption;
export type UploadFormOptions<Locals = any> = AccessOptions<Request, [locals: Locals]> & FormLimits & PrefixOption & LengthOption & ReceiveOptions<[request: Request, file: FormPart], [locals: Locals]>;
/**
 * Serves encrypted files, with ranges and conditions.
 * @template [Locals=any]
 * @param {string | URL | Vault} source A vault, or the directory of a file store.
 * @param {ServeOptions<Locals>} [options]
 * @returns {Handler<Locals>}
 */
export declare function serve<Locals = any>(source: string | URL | Vault, options?: ServeOptions<Locals>): Handler<Locals>;
/**
 * Encrypts the body of a PUT or POST into a vault as it arrives, atomically. Responds with 201, with the new ETag, and
 * with `{ id, size, metadata, etag }` as JSON.
 * @template [Locals=any]
 * @param {Vault} vault
 * @param {UploadOptions<Locals>} [options]
 * @returns {Handler<Locals>}
 */
export declare function upload<Locals = any>(vault: Vault, options?: UploadOptions<Locals>): Handler<Locals>;
/**
 * Encrypts the files of a multipart form into a vault as they arrive, and stores all of them or none. Responds with 201,
 * and with `{ files, fields }` as JSON.
 * @template [Locals=any]
 * @param {Vault} vault
 * @param {UploadFormOptions<Locals>} [options]
 * @returns {Handler<Locals>}
 */
export declare function uploadForm<Locals = any>(vault: Vault, options?: UploadFormOptions<Locals>): Handler<Locals>;
