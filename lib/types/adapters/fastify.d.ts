/** `chunkcrypt/fastify`: a plugin that serves and receives a vault's files under a prefix. */
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import type { FormLimits, FormPart } from '../http/receive-form.js';
import type { AccessOptions, HeaderOptions, ReceiveOptions } from '../http/types.js';
import type { Vault } from '../vault/vault.js';
export type RouteOptions = {
    vault: Vault;
    /**
     * The methods to add routes for. Default: all four.
     */
    methods?: ('GET' | 'HEAD' | 'PUT' | 'POST')[];
};
export type PluginOptions = RouteOptions & AccessOptions<FastifyRequest> & HeaderOptions<FastifyReply> & ReceiveOptions<[request: FastifyRequest, file?: FormPart]> & FormLimits;
/**
 * Adds routes under the prefix: GET and HEAD serve a file, and PUT and POST store a raw body or a form. Use it as
 * `app.register(chunkcrypt, { vault, prefix })`.
 * @param {FastifyInstance} app
 * @param {PluginOptions} options
 * @returns {Promise<void>}
 */
export declare function chunkcrypt(app: FastifyInstance, options: PluginOptions): Promise<void>;
export default chunkcrypt;
