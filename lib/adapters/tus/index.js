/** `chunkcrypt/tus`: resumable uploads into a vault, as a DataStore for `@tus/server`. staging.js has the design. */

import { createTypeError } from '../../arguments.js'
import { getHonoHeaders, mergeHonoHeaders } from '../fetch-locals.js'
import { TusStore } from './data-store.js'
import { findNodeBodyError, hasScope } from './requests.js'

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
export const tusStore = (vault, options = {}) => new TusStore(vault, options)

/** @param {Server} server */
function checkServer(server) {
  if (typeof server?.handle !== 'function') throw createTypeError('server', 'a Server from @tus/server', server)
}

/**
 * Mounts a tus server in Express. A request whose body cannot be stored is passed to the app's error handlers.
 * @param {Server} server
 * @returns {(req: IncomingMessage, res: ServerResponse, next: (error: unknown) => void) => void}
 */
export function tusMiddleware(server) {
  checkServer(server)
  return (req, res, next) => {
    const bodyError = findNodeBodyError(req)
    if (bodyError) next(bodyError)
    else server.handle(req, res).catch(next)
  }
}

/**
 * Mounts a tus server in a fetch framework. As in `chunkcrypt/fetch`, each hook receives `locals` as its last argument.
 * @param {Server} server
 * @returns {(request: Request, locals?: unknown) => Promise<Response>}
 */
export function tusHandler(server) {
  checkServer(server)
  // Otherwise the hooks would receive no `locals`, and an encoded or consumed body would be stored.
  if (!hasScope(server)) {
    throw new TypeError(
      '"server.datastore" must be the result of tusStore(), not a wrapper, and only one copy of @tus/server must be installed',
    )
  }
  return async (request, locals) => {
    const honoHeaders = getHonoHeaders(locals)
    // The wrapper in requests.js takes the second argument.
    const response = await Reflect.apply(server.handleWeb, server, [request, locals])
    if (honoHeaders) mergeHonoHeaders(response, honoHeaders, locals)
    return response
  }
}
