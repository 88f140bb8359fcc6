import type { ServerResponse } from 'node:http';
import type { Vault } from '../../vault/vault.js';
import type { Handler, SendOptions, ServeOptions } from './types.js';
/**
 * Middleware that serves encrypted files as `express.static` serves plain ones. `GET /a.mp4` reads the id `a.mp4`.
 * @param {string | URL | Vault} source A vault, or the directory of a file store.
 * @param {ServeOptions} [options]
 * @returns {Handler}
 */
export declare function serve(source: string | URL | Vault, options?: ServeOptions): Handler;
/**
 * Responds with one file, as `res.sendFile` does. A failure is passed to the app's error handlers.
 * @param {ServerResponse} res
 * @param {Vault} vault
 * @param {string} id
 * @param {SendOptions} [options]
 * @returns {Promise<void>} Resolves when the request has been handled, whatever the outcome.
 */
export declare function sendFile(res: ServerResponse, vault: Vault, id: string, options?: SendOptions): Promise<void>;
