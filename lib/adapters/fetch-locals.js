// Passes the second argument of a fetch handler, `locals`, to the app's hooks, and keeps the headers of Hono's context.

/** The options that may be functions. */
const HOOK_NAMES = 'id authorize key context limit metadata beforePublish setHeaders onError onAccess'.split(' ')

/**
 * One call of a handler. `lib/http/` passes it to hooks in place of the request and the response. `locals` belongs to
 * the call, because a Request may be cloned, or passed to several handlers.
 */
export class HandlerCall {
  /**
   * @param {Request | Headers} value What a hook receives in its place.
   * @param {unknown} locals
   */
  constructor(value, locals) {
    this.value = value
    this.locals = locals
  }

  // The default `onError` logs these two.
  get method() {
    return /** @type {Request} */ (this.value).method
  }

  get url() {
    return /** @type {Request} */ (this.value).url
  }
}

/**
 * Returns `options` with hooks that accept a HandlerCall, and that call the app's with `locals` as the last argument.
 * @param {Record<string, any>} options
 * @returns {any}
 */
export function bindLocals(options) {
  const boundOptions = { ...options }
  for (const name of HOOK_NAMES) {
    const hook = options[name]
    if (typeof hook !== 'function') continue
    boundOptions[name] = (/** @type {unknown[]} */ ...parameters) => {
      const index = parameters.findIndex((parameter) => parameter instanceof HandlerCall)
      const { value, locals } = /** @type {HandlerCall} */ (parameters[index])
      return hook(...parameters.with(index, value), locals)
    }
  }
  return boundOptions
}

/**
 * Returns the response headers that earlier middleware has set, if `locals` is Hono's context. It avoids `c.res`, whose
 * getter makes Hono convert every response body to a stream.
 * @param {any} locals
 * @returns {Headers | undefined}
 */
export const getHonoHeaders = (locals) => locals?.newResponse?.(null).headers

/**
 * Adds the middleware's headers to `response`. Hono drops them from a Response that it did not create, or else lets them
 * replace that Response's own, such as the Content-Security-Policy with the sandbox.
 * @param {Response} response
 * @param {Headers} honoHeaders
 * @param {any} context
 */
export function mergeHonoHeaders(response, honoHeaders, context) {
  for (const [name, value] of [...honoHeaders]) {
    if (name === 'set-cookie' || !response.headers.has(name)) response.headers.append(name, value)
    else context.header(name, response.headers.get(name))
  }
}
