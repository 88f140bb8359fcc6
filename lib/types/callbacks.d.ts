/**
 * Accepts a promise of any realm, but no other thenable: `then` starts a lazy query, and waits for a Fastify reply's end.
 * @param {any} value
 * @returns {value is Promise<unknown>}
 */
export declare const isPromise: (value: any) => value is Promise<unknown>;
/**
 * Makes one operation fail if any of its callbacks throws or rejects. An unhandled rejection would end the process, and
 * an ignored one would report success for an `onError` that rethrows.
 */
export declare class CallbackGuard {
    #private;
    /**
     * Validates the option `name`. After `callback` has failed, each further call throws that error.
     * @template {((...parameters: any[]) => unknown) | undefined} Callback
     * @param {string} name
     * @param {Callback} callback
     * @returns {Callback}
     */
    wrapCallback<Callback extends ((...parameters: any[]) => unknown) | undefined>(name: string, callback: Callback): Callback;
    /**
     * @template Options
     * @param {Options} options
     * @param {(keyof Options & string)[]} names
     * @returns {Options} A copy, in which `wrapCallback` is applied to each of `names`.
     */
    wrapOptions<Options>(options: Options, names: (keyof Options & string)[]): Options;
    /**
     * Waits for every promise that a callback has returned, and rejects with the first failure. Call it before the
     * operation publishes its output or reports success.
     * @param {AbortSignal} [signal]
     */
    waitForCalls(signal?: AbortSignal): Promise<void>;
}
/**
 * Runs `operation` with the callbacks `names` of `options` under a CallbackGuard.
 * @template {{ signal?: AbortSignal }} Options
 * @template Result
 * @param {Options} options
 * @param {(keyof Options & string)[]} names
 * @param {(options: Options) => Promise<Result>} operation
 * @returns {Promise<Result>}
 */
export declare function withGuardedCallbacks<Options extends {
    signal?: AbortSignal;
}, Result>(options: Options, names: (keyof Options & string)[], operation: (options: Options) => Promise<Result>): Promise<Result>;
