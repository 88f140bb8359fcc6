/** @import { IncomingMessage, ServerResponse } from 'node:http' */
/** @import { Readable } from 'node:stream' */
/** @import { AccessOptions, DirectoryOptions, HeaderOptions, ReceiveOptions, RoutingOptions } from '../../http/types.js' */
/** @import { HookRequest, HookResponse } from './request.js' */

/** @typedef {IncomingMessage & Record<string, any>} Request The adapter's view of Express 4 or 5, or of Node's server. */
/** @typedef {ServerResponse & Record<string, any>} Response */
/** @typedef {(error?: any) => void} Next */
/** @typedef {(req: IncomingMessage, res: ServerResponse, next: Next) => void} Handler */

/** @typedef {AccessOptions<HookRequest> & HeaderOptions<HookResponse>} SendOptions */

/**
 * @typedef {object} FallthroughOption
 * @property {boolean} [fallthrough] Passes a request that matches no file to the next handler. Default true.
 */

/** @typedef {SendOptions & RoutingOptions<HookRequest> & FallthroughOption & DirectoryOptions} ServeOptions */

/** @typedef {{ fieldname: string, originalname: string, mimetype: string, encoding?: string, stream: Readable }} FormFile multer's. */
/** @typedef {AccessOptions<HookRequest> & ReceiveOptions<[req: HookRequest]>} UploadOptions */
/** @typedef {AccessOptions<HookRequest> & ReceiveOptions<[req: HookRequest, file: FormFile]>} MulterStorageOptions */

export {}
