/** Runs the app's hooks for downloads and uploads: authorization, key and context lookup, and outcome reporting. */
import type { KeyOption } from '../keys/parse.js';
import type { Vault } from '../vault/vault.js';
import type { AccessEvent, AccessOptions } from './types.js';
export type Credentials = {
    key?: KeyOption;
    context?: string | Uint8Array;
    signal?: AbortSignal;
};
export type RunInContext = (callback: () => unknown) => unknown;
export declare const ACCESS_OPTIONS: string[];
/**
 * Wraps an error that a hook threw. It has no `code`, so that a hook's NOT_FOUND, such as for a key file, is never
 * mistaken for a missing object.
 */
export declare class HookError extends Error {
    /** @param {unknown} cause */
    constructor(cause: unknown);
}
/**
 * Checks an option that is a hook, and makes it throw only HookErrors.
 * @template {unknown[]} Parameters
 * @template Result
 * @param {string} name
 * @param {((...parameters: Parameters) => Result) | undefined} hook
 * @returns {((...parameters: Parameters) => Promise<Awaited<Result>>) | undefined}
 */
export declare function wrapHook<Parameters extends unknown[], Result>(name: string, hook: ((...parameters: Parameters) => Result) | undefined): ((...parameters: Parameters) => Promise<Awaited<Result>>) | undefined;
/**
 * The hooks of one handler.
 * @template Req
 */
export declare class AccessHooks<Req> {
    #private;
    /**
     * @param {AccessOptions<Req>} options
     * @param {Vault} [vault] Its `idle` waits for the calls of `onAccess` and `onError`.
     */
    constructor(options: AccessOptions<Req>, vault?: Vault);
    /** Zeroes the keys that were parsed from text. */
    release(): void;
    /**
     * Records the time and the client's IP address for `onAccess`. Call it before any `await`, because
     * `socket.remoteAddress` is unavailable once the client cancels the request. It also captures the async context for
     * `onAccess` and `onError`, because a response may end in the server's context.
     * @param {Req} req
     */
    recordArrival(req: Req): void;
    /**
     * Authorizes a request, and returns the options for the vault. With no hook to await, it returns synchronously,
     * because a Promise would slow every range request.
     * @param {Req} req
     * @param {string} id
     * @param {AbortSignal} [signal]
     * @returns {Credentials | Promise<Credentials>}
     */
    authorizeRequest(req: Req, id: string, signal?: AbortSignal): Credentials | Promise<Credentials>;
    /**
     * Returns the vault and the options for writing a request's file. With a `key` hook, that vault calls the hook itself,
     * so that an upload cannot outlast the revocation or rotation of its key.
     * @param {Vault} vault
     * @param {Req} req
     * @param {Credentials} credentials
     * @returns {{ vault: Vault, credentials: Credentials }}
     */
    resolveWriteTarget(vault: Vault, req: Req, credentials: Credentials): {
        vault: Vault;
        credentials: Credentials;
    };
    /**
     * Decides which error the client receives. An HttpError passes through, and so does a hook's error with a status from
     * 400 to 499, unless it is a ChunkcryptError: a hook's NOT_FOUND, such as for a key file, is not about the request.
     * Anything else is a server error: it is passed to `onError`, and becomes a generic 500 or 503.
     * @param {unknown} error
     * @param {Req} req
     * @returns {{ publicError: any, status: number, cause: unknown }} `publicError` is for the client; `cause` is the
     *   original.
     */
    classifyError(error: unknown, req: Req): {
        publicError: any;
        status: number;
        cause: unknown;
    };
    /**
     * Calls `onError`. Never rejects.
     * @param {unknown} error
     * @param {Req} req
     */
    reportError(error: unknown, req: Req): Promise<void>;
    /**
     * Calls `onAccess`, whose own failure is passed to `onError`. Never rejects, and the request does not wait for it.
     * @param {Omit<AccessEvent, 'duration'> & { duration?: number }} event
     * @param {Req} req
     */
    reportAccess(event: Omit<AccessEvent, 'duration'> & {
        duration?: number;
    }, req: Req): Promise<void>;
}
