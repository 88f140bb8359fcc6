/** `chunkcrypt/tus`: resumable uploads into a vault, as a DataStore for `@tus/server`. staging.js has the design. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { DataStore, Server, Upload } from '@tus/server';
import type { AccessOptions, ReceiveOptions } from '../../http/types.js';
import type { Vault } from '../../vault/vault.js';
import type { HookRequest } from '../express/request.js';
export type StagingOptions = {
    /**
     * The lifetime of an upload: milliseconds, or a string. Default `'1d'`.
     */
    expiration?: number | string;
    /**
     * The maximum size of a staged segment, in bytes. Default `'16mb'`.
     */
    segmentSize?: number | string;
    /**
     * Where unfinished uploads are kept, and under which keys. Default: the vault itself.
     */
    staging?: Vault;
};
export type TusOptions<Req = HookRequest, Locals = any> = Pick<AccessOptions<Req, [locals: Locals]>, 'authorize'> & Omit<AccessOptions<Upload, [req: Req, locals: Locals]>, 'authorize'> & ReceiveOptions<[upload: Upload], [req: Req, locals: Locals]> & StagingOptions;
/** @import { IncomingMessage, ServerResponse } from 'node:http' */
/** @import { DataStore, Server, Upload } from '@tus/server' */
/** @import { AccessOptions, ReceiveOptions } from '../../http/types.js' */
/** @import { Vault } from '../../vault/vault.js' */
/** @import { HookRequest } from '../express/request.js' */
/**
 * @typedef {object} StagingOptions
 * @property {number | string} [expiration] The lifetime of an upload: milliseconds, or a string. Default `'1d'`.
 * @property {number | string} [segmentSize] The maximum size of a staged segment, in bytes. Default `'16mb'`.
 * @property {Vault} [staging] Where unfinished uploads are kept, and under which keys. Default: the vault itself.
 */
/**
 * The options of `upload()`. `authorize` is the same hook as there, and is called for every request to an upload, with
 * the id of its file. The other hooks receive the tus upload in place of the request, and the request last.
 * @template [Req=HookRequest]
 * @template [Locals=any]
 * @typedef {Pick<AccessOptions<Req, [locals: Locals]>, 'authorize'> &
 *   Omit<AccessOptions<Upload, [req: Req, locals: Locals]>, 'authorize'> &
 *   ReceiveOptions<[upload: Upload], [req: Req, locals: Locals]> & StagingOptions} TusOptions
 */
/**
 * A DataStore for `@tus/server` that stages uploads encrypted, in the vault's own store, and puts each into the vault
 * when it is complete. Any number of processes can share it. `upload.storage.path` is the id of an upload's file, which
 * a client receives in the `File-Id` header once the upload has finished.
 * @template [Req=HookRequest]
 * @template [Locals=any]
 * @param {Vault} vault
 * @param {TusOptions<Req, Locals>} [options]
 * @returns {DataStore}
 */
export declare const tusStore: <Req = HookRequest, Locals = any>(vault: Vault, options?: TusOptions<Req, Locals>) => DataStore;
/**
 * Mounts a tus server in Express. A request whose body cannot be stored is passed to the app's error handlers.
 * @param {Server} server
 * @returns {(req: IncomingMessage, res: ServerResponse, next: (error: unknown) => void) => void}
 */
export declare function tusMiddleware(server: Server): (req: IncomingMessage, res: ServerResponse, next: (error: unknown) => void) => void;
/**
 * Mounts a tus server in a fetch framework. As in `chunkcrypt/fetch`, each hook receives `locals` as its last argument.
 * @param {Server} server
 * @returns {(request: Request, locals?: unknown) => Promise<Response>}
 */
export declare function tusHandler(server: Server): (request: Request, locals?: unknown) => Promise<Response>;
