/** @import { IncomingMessage, ServerResponse } from 'node:http' */
/** @import { Readable } from 'node:stream' */
/** @import { AccessOptions, DirectoryOptions, HeaderOptions, ReceiveOptions, RoutingOptions } from '../../http/types.js' */
/** @import { HookRequest, HookResponse } from './request.js' */
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Readable } from 'node:stream';
import type { AccessOptions, DirectoryOptions, HeaderOptions, ReceiveOptions, RoutingOptions } from '../../http/types.js';
import type { HookRequest, HookResponse } from './request.js';
export type Request = IncomingMessage & Record<string, any>;
export type Response = ServerResponse & Record<string, any>;
export type Next = (error?: any) => void;
export type Handler = (req: IncomingMessage, res: ServerResponse, next: Next) => void;
export type SendOptions = AccessOptions<HookRequest> & HeaderOptions<HookResponse>;
export type FallthroughOption = {
    /**
     * Passes a request that matches no file to the next handler. Default true.
     */
    fallthrough?: boolean;
};
export type ServeOptions = SendOptions & RoutingOptions<HookRequest> & FallthroughOption & DirectoryOptions;
export type FormFile = {
    fieldname: string;
    originalname: string;
    mimetype: string;
    encoding?: string;
    stream: Readable;
};
export type UploadOptions = AccessOptions<HookRequest> & ReceiveOptions<[req: HookRequest]>;
export type MulterStorageOptions = AccessOptions<HookRequest> & ReceiveOptions<[req: HookRequest, file: FormFile]>;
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
export {};
