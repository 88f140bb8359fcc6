/** The options that every adapter takes. `Req` is the framework's own request, which the app's hooks are given. */

/** @import { Bytes } from '../engine/platform.js' */
/** @import { ByteRange } from '../errors.js' */
/** @import { Metadata, MetadataInput } from '../format/metadata.js' */
/** @import { KeyOption } from '../keys/parse.js' */
/** @import { StoredFile } from '../vault/vault.js' */

/**
 * A function of the app's. It is declared as a method, because TypeScript lets an app narrow a method's parameters to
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
 * @property {'complete' | 'cancelled' | 'refused' | 'failed'} outcome `cancelled` if the client left, `refused` for a
 *   status from 400 to 499, and `failed` for a fault of the server's.
 * @property {number} [status] Missing if the client left before there was one. A stored upload has 201.
 * @property {ByteRange} [range] The part of the file that a response set out to send.
 * @property {number} bytes The plaintext that was handed to the connection, or taken from it.
 * @property {number} duration Milliseconds from the arrival of the request to its end.
 * @property {string} [ip] The client's address, as `req.ip` gave it when the request arrived. A fetch Request has none.
 * @property {unknown} [error] The real cause, if there is one.
 */

/**
 * @template Req
 * @typedef {object} AccessOptions
 * @property {KeyOption | Hook<[req: Req, id: string], KeyOption | undefined>} [key] In place of the vault's keys.
 * @property {string | Uint8Array | Hook<[req: Req, id: string], string | Uint8Array | undefined>} [context]
 * @property {Hook<[req: Req, id: string], unknown>} [authorize] A falsy answer is a 403.
 * @property {Hook<[error: any, req: Req], unknown>} [onError] Hears once of each failure that is the server's, with
 *   its real cause. By default it is logged, with the request's path.
 * @property {Hook<[event: AccessEvent, req: Req], unknown>} [onAccess] Hears once how each request for an id ended.
 */

/** @typedef {{ size: number, metadata: Metadata, modified: Date, etag: string }} ServedFile */

/**
 * @template Res
 * @typedef {object} HeaderOptions
 * @property {number | string} [maxAge] Milliseconds, or text such as `'1d'`. Default 0.
 * @property {boolean} [immutable]
 * @property {boolean} [attachment] Has the browser save the file rather than show it.
 * @property {boolean | string} [sandbox] `false` lets HTML and SVG run script on the app's origin. Text lists what the
 *   sandbox allows, such as `'allow-same-origin'`. Default true.
 * @property {Callback<[res: Res, id: string, file: ServedFile], void>} [setHeaders]
 */

/** @typedef {'ignore' | 'deny' | 'allow'} Dotfiles */

/**
 * @template Req
 * @typedef {object} RoutingOptions
 * @property {Hook<[req: Req], string | null | undefined>} [id] If it returns nothing, that is a 404. By default the
 *   URL gives the id.
 * @property {Dotfiles} [dotfiles] Default `'ignore'`, which is a 404.
 */

/** @typedef {StoredFile & { head: Bytes }} ReceivedFile `head` is the first 4,100 bytes, or all of a shorter file. */

/**
 * @template {unknown[]} Parameters
 * @typedef {object} ReceiveOptions
 * @property {number | string | Hook<[req: Parameters[0], id: string], number | string>} [limit] Bytes, text such as
 *   `'5gb'`, Infinity, or a function that gives one of those for each upload. Default `'1gb'`.
 * @property {Hook<[file: ReceivedFile, ...Parameters], unknown>} [beforePublish] Awaited when a file is whole, before it
 *   appears. It refuses the file by throwing, or by returning `false`, which is a 403.
 * @property {Hook<Parameters, string | undefined>} [id] If it returns nothing, the id is random. By default the URL
 *   gives it.
 * @property {Hook<Parameters, MetadataInput | undefined>} [metadata] Its fields replace the name and type that the client
 *   sent.
 * @property {boolean} [overwrite] `false` refuses to replace a file, with 409. Default true.
 * @property {Dotfiles} [dotfiles] `'deny'` and `'ignore'` refuse an id that `serve` would hide. By default it is
 *   stored, with a warning.
 */

export {}
