/** The options that every adapter takes. `Req` is the framework's request type, which the app's hooks receive. */
import type { Bytes } from '../engine/platform.js';
import type { ByteRange } from '../errors.js';
import type { Metadata, MetadataInput } from '../format/metadata.js';
import type { KeyOption } from '../keys/parse.js';
import type { StoredFile } from '../vault/vault.js';
export type Callback<Parameters extends unknown[], Result> = {
    hook(...parameters: Parameters): Result;
}['hook'];
export type Hook<Parameters extends unknown[], Result> = Callback<Parameters, Result | Promise<Result>>;
export type AccessEvent = {
    action: 'read' | 'write';
    id: string;
    /**
     * `cancelled` if the client disconnected, `refused`
     * for a status from 400 to 499, and `failed` for a server error.
     */
    outcome: 'complete' | 'cancelled' | 'refused' | 'failed';
    /**
     * Missing if the client disconnected before a status was chosen. A stored upload has 201.
     */
    status?: number;
    /**
     * The byte range that was selected for the response.
     */
    range?: ByteRange;
    /**
     * The number of plaintext bytes written to the connection, or read from it.
     */
    bytes: number;
    /**
     * Milliseconds from the arrival of the request to its end.
     */
    duration: number;
    /**
     * The client's address, from `req.ip` when the request arrived. A fetch Request has none.
     */
    ip?: string;
    /**
     * The underlying cause, if there is one.
     */
    error?: unknown;
};
export type AccessOptions<Req, Extra extends unknown[] = []> = {
    /**
     * Overrides the vault's keys.
     */
    key?: KeyOption | Hook<[req: Req, id: string, ...Extra], KeyOption | undefined>;
    context?: string | Uint8Array | Hook<[req: Req, id: string, ...Extra], string | Uint8Array | undefined>;
    /**
     * A falsy result is a 403.
     */
    authorize?: Hook<[req: Req, id: string, ...Extra], unknown>;
    /**
     * Called once for each server error, with its underlying
     * cause. By default the error is logged, with the request's path.
     */
    onError?: Hook<[error: any, req: Req, ...Extra], unknown>;
    /**
     * Called once when each request for an id ends.
     */
    onAccess?: Hook<[event: AccessEvent, req: Req, ...Extra], unknown>;
};
export type ServedFile = {
    size: number;
    metadata: Metadata;
    modified: Date;
    etag: string;
};
export type HeaderOptions<Res, Extra extends unknown[] = []> = {
    /**
     * Milliseconds, or text such as `'1d'`. Default 0.
     */
    maxAge?: number | string;
    immutable?: boolean;
    /**
     * Makes the browser download the file instead of displaying it.
     */
    attachment?: boolean;
    /**
     * `false` lets HTML and SVG run script on the app's origin. A string lists what the
     * sandbox allows, such as `'allow-same-origin'`. Default true.
     */
    sandbox?: boolean | string;
    setHeaders?: Callback<[res: Res, id: string, file: ServedFile, ...Extra], void>;
};
export type Dotfiles = 'ignore' | 'deny' | 'allow';
export type RoutingOptions<Req, Extra extends unknown[] = []> = {
    /**
     * A nullish result is a 404. By default the id comes
     * from the URL.
     */
    id?: Hook<[req: Req, ...Extra], string | null | undefined>;
    /**
     * Default `'ignore'`, which is a 404.
     */
    dotfiles?: Dotfiles;
};
export type DirectoryOptions = {
    /**
     * As for `createVault`. Only for serving a directory: a vault has its own setting.
     */
    bindIds?: boolean;
    /**
     * Likewise.
     */
    signers?: import('../keys/parse.js').KeyOption;
};
export type ReceivedFile = StoredFile & {
    head: Bytes;
};
export type ReceiveOptions<Parameters extends unknown[], Extra extends unknown[] = []> = {
    /**
     * Bytes, text such as
     * `'5gb'`, Infinity, or a function that returns one of those for each upload. Default `'1gb'`.
     */
    limit?: number | string | Hook<[req: Parameters[0], id: string, ...Extra], number | string>;
    /**
     * Awaited when a file is fully written,
     * before it is published. It rejects the file by throwing, or by returning `false`, which is a 403.
     */
    beforePublish?: Hook<[file: ReceivedFile, ...Parameters, ...Extra], unknown>;
    /**
     * If it returns undefined, the id is random. By default the id
     * comes from the URL.
     */
    id?: Hook<[...Parameters, ...Extra], string | undefined>;
    /**
     * Its fields replace the name and type that the client
     * sent.
     */
    metadata?: Hook<[...Parameters, ...Extra], MetadataInput | undefined>;
    /**
     * `false` refuses to replace a file, with 409. By default a request may replace one
     * file. `true` lets a form replace several, which is not atomic.
     */
    overwrite?: boolean;
    /**
     * `'deny'` and `'ignore'` reject an id that `serve` would hide. By default it is
     * stored, with a warning.
     */
    dotfiles?: Dotfiles;
};
/** @import { Bytes } from '../engine/platform.js' */
/** @import { ByteRange } from '../errors.js' */
/** @import { Metadata, MetadataInput } from '../format/metadata.js' */
/** @import { KeyOption } from '../keys/parse.js' */
/** @import { StoredFile } from '../vault/vault.js' */
/**
 * An app-supplied function. It is declared as a method, because TypeScript lets an app narrow a method's parameters to
 * its framework's own types.
 * @template {unknown[]} Parameters
 * @template Result
 * @typedef {{ hook(...parameters: Parameters): Result }['hook']} Callback
 */
/**
 * A Callback that may be async.
 * @template {unknown[]} Parameters
 * @template Result
 * @typedef {Callback<Parameters, Result | Promise<Result>>} Hook
 */
/**
 * @typedef {object} AccessEvent
 * @property {'read' | 'write'} action
 * @property {string} id
 * @property {'complete' | 'cancelled' | 'refused' | 'failed'} outcome `cancelled` if the client disconnected, `refused`
 *   for a status from 400 to 499, and `failed` for a server error.
 * @property {number} [status] Missing if the client disconnected before a status was chosen. A stored upload has 201.
 * @property {ByteRange} [range] The byte range that was selected for the response.
 * @property {number} bytes The number of plaintext bytes written to the connection, or read from it.
 * @property {number} duration Milliseconds from the arrival of the request to its end.
 * @property {string} [ip] The client's address, from `req.ip` when the request arrived. A fetch Request has none.
 * @property {unknown} [error] The underlying cause, if there is one.
 */
/**
 * @template Req
 * @template {unknown[]} [Extra=[]] The last arguments of each hook.
 * @typedef {object} AccessOptions
 * @property {KeyOption | Hook<[req: Req, id: string, ...Extra], KeyOption | undefined>} [key] Overrides the vault's keys.
 * @property {string | Uint8Array | Hook<[req: Req, id: string, ...Extra], string | Uint8Array | undefined>} [context]
 * @property {Hook<[req: Req, id: string, ...Extra], unknown>} [authorize] A falsy result is a 403.
 * @property {Hook<[error: any, req: Req, ...Extra], unknown>} [onError] Called once for each server error, with its underlying
 *   cause. By default the error is logged, with the request's path.
 * @property {Hook<[event: AccessEvent, req: Req, ...Extra], unknown>} [onAccess] Called once when each request for an id ends.
 */
/** @typedef {{ size: number, metadata: Metadata, modified: Date, etag: string }} ServedFile */
/**
 * @template Res
 * @template {unknown[]} [Extra=[]]
 * @typedef {object} HeaderOptions
 * @property {number | string} [maxAge] Milliseconds, or text such as `'1d'`. Default 0.
 * @property {boolean} [immutable]
 * @property {boolean} [attachment] Makes the browser download the file instead of displaying it.
 * @property {boolean | string} [sandbox] `false` lets HTML and SVG run script on the app's origin. A string lists what the
 *   sandbox allows, such as `'allow-same-origin'`. Default true.
 * @property {Callback<[res: Res, id: string, file: ServedFile, ...Extra], void>} [setHeaders]
 */
/** @typedef {'ignore' | 'deny' | 'allow'} Dotfiles */
/**
 * @template Req
 * @template {unknown[]} [Extra=[]]
 * @typedef {object} RoutingOptions
 * @property {Hook<[req: Req, ...Extra], string | null | undefined>} [id] A nullish result is a 404. By default the id comes
 *   from the URL.
 * @property {Dotfiles} [dotfiles] Default `'ignore'`, which is a 404.
 */
/**
 * @typedef {object} DirectoryOptions
 * @property {boolean} [bindIds] As for `createVault`. Only for serving a directory: a vault has its own setting.
 * @property {import('../keys/parse.js').KeyOption} [signers] Likewise.
 */
/** @typedef {StoredFile & { head: Bytes }} ReceivedFile `head` is the first 4,100 bytes, or all of a shorter file. */
/**
 * @template {unknown[]} Parameters
 * @template {unknown[]} [Extra=[]]
 * @typedef {object} ReceiveOptions
 * @property {number | string | Hook<[req: Parameters[0], id: string, ...Extra], number | string>} [limit] Bytes, text such as
 *   `'5gb'`, Infinity, or a function that returns one of those for each upload. Default `'1gb'`.
 * @property {Hook<[file: ReceivedFile, ...Parameters, ...Extra], unknown>} [beforePublish] Awaited when a file is fully written,
 *   before it is published. It rejects the file by throwing, or by returning `false`, which is a 403.
 * @property {Hook<[...Parameters, ...Extra], string | undefined>} [id] If it returns undefined, the id is random. By default the id
 *   comes from the URL.
 * @property {Hook<[...Parameters, ...Extra], MetadataInput | undefined>} [metadata] Its fields replace the name and type that the client
 *   sent.
 * @property {boolean} [overwrite] `false` refuses to replace a file, with 409. By default a request may replace one
 *   file. `true` lets a form replace several, which is not atomic.
 * @property {Dotfiles} [dotfiles] `'deny'` and `'ignore'` reject an id that `serve` would hide. By default it is
 *   stored, with a warning.
 */
export {};
