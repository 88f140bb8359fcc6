/** Runs the app's hooks for downloads and uploads: authorization, key and context lookup, and outcome reporting. */

import { captureAsyncContext } from '#platform'
import { checkOptionalFunction, createTypeError } from '../arguments.js'
import { ChunkcryptError, quote } from '../errors.js'
import { resolveKeys } from '../keys/parse.js'
import { getVaultState } from '../vault/state.js'
import { HttpError } from './http-error.js'
import { createKeyView } from './key-view.js'

/** @import { KeyOption } from '../keys/parse.js' */
/** @import { Vault } from '../vault/vault.js' */
/** @import { AccessEvent, AccessOptions } from './types.js' */

/** @typedef {{ key?: KeyOption, context?: string | Uint8Array, signal?: AbortSignal }} Credentials */

/** @typedef {(callback: () => unknown) => unknown} RunInContext */

/** @type {RunInContext} */
const runInCurrentContext = (callback) => callback()

export const ACCESS_OPTIONS = ['key', 'context', 'authorize', 'onError', 'onAccess']

/**
 * Wraps an error that a hook threw. It has no `code`, so that a hook's NOT_FOUND, such as for a key file, is never
 * mistaken for a missing object.
 */
export class HookError extends Error {
  /** @param {unknown} cause */
  constructor(cause) {
    super('A hook failed.', { cause })
  }
}

/**
 * Checks an option that is a hook, and makes it throw only HookErrors.
 * @template {unknown[]} Parameters
 * @template Result
 * @param {string} name
 * @param {((...parameters: Parameters) => Result) | undefined} hook
 * @returns {((...parameters: Parameters) => Promise<Awaited<Result>>) | undefined}
 */
export function wrapHook(name, hook) {
  if (!checkOptionalFunction(name, hook) || !hook) return undefined
  return /** @returns {Promise<Awaited<Result>>} */ async (...parameters) => {
    try {
      const result = await hook(...parameters)
      // A rejection that is returned instead of thrown is truthy, and would otherwise allow the request.
      if (result instanceof Error || (result instanceof Response && !result.ok)) throw result
      return result
    } catch (error) {
      throw new HookError(error)
    }
  }
}

/**
 * Throws if `result` is nullish. A hook that finds nothing for a tenant must not fall back to the vault's key, or to no
 * context.
 * @template T
 * @param {string} name
 * @param {T} result
 * @returns {NonNullable<T>}
 */
function requireHookResult(name, result) {
  if (result == null) throw createTypeError(name, `a function that returns a ${name}`, result)
  return result
}

/**
 * Creates a 5xx error that leaks nothing to the client, even if an error handler sends its message, its stack or its JSON.
 * @param {unknown} cause
 * @param {string | undefined} code
 */
function createOpaqueError(cause, code) {
  const status = cause instanceof ChunkcryptError ? Math.max(cause.status, 500) : 500
  const message = status === 503 ? 'Service Unavailable' : 'Internal Server Error'
  const error = Object.assign(new Error(message, { cause }), { status, statusCode: status, expose: false })
  error.stack = `Error: ${message}`
  return Object.defineProperty(error, 'code', { value: code })
}

/**
 * The default `onError`. It logs the request's path, but not its query, which may hold a token.
 * @type {(error: unknown, req: any) => void}
 */
const logError = (error, { method, originalUrl, url }) =>
  console.error('%s %s failed:', method, quote(String(originalUrl ?? url).split('?')[0]), error)

/**
 * Express derives `req.ip` from its "trust proxy" setting. A fetch Request has neither that nor a socket.
 * @type {(req: any) => string | undefined}
 */
const getClientIp = (req) => req?.ip ?? req?.socket?.remoteAddress

/**
 * The hooks of one handler.
 * @template Req
 */
export class AccessHooks {
  #authorize
  #keyHook
  #contextHook
  #keys
  #context
  #onError
  #onAccess
  #activity
  /** @type {WeakMap<object, { time: number, ip?: string, runInContext: RunInContext }>} */
  #arrivals = new WeakMap()
  /** @type {WeakMap<object, Vault>} One for each request, so that the files of a form share a batch. */
  #keyViews = new WeakMap()

  /**
   * @param {AccessOptions<Req>} options
   * @param {Vault} [vault] Its `idle` waits for the calls of `onAccess` and `onError`.
   */
  constructor(options, vault) {
    this.#activity = vault && getVaultState(vault).activity
    const { key, context, authorize } = options
    // An `authorize` that is present but undefined would authorize every request.
    if ('authorize' in options && !authorize) throw createTypeError('authorize', 'a function', authorize)
    this.#authorize = wrapHook('authorize', authorize)
    this.#onError = checkOptionalFunction('onError', options.onError) ?? logError
    this.#onAccess = checkOptionalFunction('onAccess', options.onAccess)
    if (typeof context === 'function') this.#contextHook = wrapHook('context', context)
    else this.#context = context
    if (typeof key === 'function') this.#keyHook = wrapHook('key', key)
    // A key that is present but undefined is rejected: it is far more often an unset environment variable than a choice.
    else if ('key' in options) this.#keys = resolveKeys(key)
  }

  /** Zeroes the keys that were parsed from text. */
  release() {
    this.#keys?.release()
  }

  /**
   * Records the time and the client's IP address for `onAccess`. Call it before any `await`, because
   * `socket.remoteAddress` is unavailable once the client cancels the request. It also captures the async context for
   * `onAccess` and `onError`, because a response may end in the server's context.
   * @param {Req} req
   */
  recordArrival(req) {
    if (this.#onAccess || this.#onError !== logError)
      this.#arrivals.set(/** @type {object} */ (req), {
        time: performance.now(),
        ip: getClientIp(req),
        runInContext: captureAsyncContext(),
      })
  }

  /**
   * Authorizes a request, and returns the options for the vault. With no hook to await, it returns synchronously,
   * because a Promise would slow every range request.
   * @param {Req} req
   * @param {string} id
   * @param {AbortSignal} [signal]
   * @returns {Credentials | Promise<Credentials>}
   */
  authorizeRequest(req, id, signal) {
    const context = this.#context
    const staticCredentials = this.#keys ? { key: this.#keys.keys, context, signal } : { context, signal }
    return this.#authorize || this.#keyHook || this.#contextHook
      ? this.#runHooks(req, id, staticCredentials)
      : staticCredentials
  }

  /**
   * @param {Req} req
   * @param {string} id
   * @param {Credentials} credentials
   */
  async #runHooks(req, id, credentials) {
    if (this.#authorize && !(await this.#authorize(req, id))) throw new HttpError('FORBIDDEN', 'Forbidden')
    if (this.#keyHook) credentials.key = requireHookResult('key', await this.#keyHook(req, id))
    if (this.#contextHook) credentials.context = requireHookResult('context', await this.#contextHook(req, id))
    return credentials
  }

  /**
   * Returns the vault and the options for writing a request's file. With a `key` hook, that vault calls the hook itself,
   * so that an upload cannot outlast the revocation or rotation of its key.
   * @param {Vault} vault
   * @param {Req} req
   * @param {Credentials} credentials
   * @returns {{ vault: Vault, credentials: Credentials }}
   */
  resolveWriteTarget(vault, req, credentials) {
    const keyHook = this.#keyHook
    if (!keyHook) return { vault, credentials }
    const createView = () => createKeyView(vault, (id) => keyHook(req, id))
    const { context, signal } = credentials
    return { vault: this.#keyViews.getOrInsertComputed(Object(req), createView), credentials: { context, signal } }
  }

  /**
   * Decides which error the client receives. An HttpError passes through, and so does a hook's error with a status from
   * 400 to 499, unless it is a ChunkcryptError: a hook's NOT_FOUND, such as for a key file, is not about the request.
   * Anything else is a server error: it is passed to `onError`, and becomes a generic 500 or 503.
   * @param {unknown} error
   * @param {Req} req
   * @returns {{ publicError: any, status: number, cause: unknown }} `publicError` is for the client; `cause` is the
   *   original.
   */
  classifyError(error, req) {
    const isHookError = error instanceof HookError
    const cause = /** @type {any} */ (isHookError ? error.cause : error)
    const status = cause?.status ?? cause?.statusCode
    const isPublic = cause instanceof HttpError || (isHookError && !(cause instanceof ChunkcryptError))
    if (isPublic && status >= 400 && status < 500) return { publicError: cause, status, cause }
    this.reportError(cause, req)
    if (error instanceof HttpError) return { publicError: error, status, cause }
    const publicError = createOpaqueError(cause, error instanceof ChunkcryptError ? error.code : undefined)
    return { publicError, status: publicError.status, cause }
  }

  /**
   * Calls `onError`. Never rejects.
   * @param {unknown} error
   * @param {Req} req
   */
  async reportError(error, req) {
    const { runInContext = runInCurrentContext } = this.#arrivals.get(/** @type {object} */ (req)) ?? {}
    const endActivity = this.#activity?.begin()
    try {
      await runInContext(() => this.#onError(error, req))
    } catch (failure) {
      console.error(failure)
    } finally {
      endActivity?.()
    }
  }

  /**
   * Calls `onAccess`, whose own failure is passed to `onError`. Never rejects, and the request does not wait for it.
   * @param {Omit<AccessEvent, 'duration'> & { duration?: number }} event
   * @param {Req} req
   */
  async reportAccess(event, req) {
    const onAccess = this.#onAccess
    if (!onAccess) return
    const {
      time = performance.now(),
      ip,
      runInContext = runInCurrentContext,
    } = this.#arrivals.get(/** @type {object} */ (req)) ?? {}
    const endActivity = this.#activity?.begin()
    try {
      await runInContext(() => onAccess({ duration: performance.now() - time, ip, ...event }, req))
    } catch (error) {
      await this.reportError(error, req)
    } finally {
      endActivity?.()
    }
  }
}
