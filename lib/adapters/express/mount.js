// Matches URLs against an app's layers again, since Express has no API for a router's mount path or for the middleware
// that a URL reaches. `req.params` omits the parameters of a parent router, unless `mergeParams` is set.

import { LRUCache } from '../../lru-cache.js'

/** @import { Request } from './types.js' */

/**
 * The fields of a router's layer that are used here.
 * @typedef {object} Layer
 * @property {string} name
 * @property {{ methods: Record<string, boolean> }} [route]
 * @property {object} handle
 * @property {(path: string) => any} match Returns `{ path, params }` or false. In Express 4 and early
 *   releases of Express 5, it sets those fields on the layer and returns true.
 * @property {RegExp} [regexp] Express 4's compiled path.
 * @property {Function[]} [matchers] Express 5's compiled paths.
 */

/** Express 4's compiled form of one or more mount paths that are constant text. */
const CONSTANT_MOUNT_PATTERN = /^(?:\^(?:[^\\()[\]{}*+?.|$]|\\\W)*\\\/\?\(\?=\\\/\|\$\)\|?)+$/

/** Stands for the path below a mount. A catch-all such as `app.use('*', sendNotFound)` consumes it, and a mount does not. */
const SUBPATH = '/_/_'

/** @type {WeakMap<object, LRUCache<string, string[]>>} For each app, by `baseUrl`. Matching would slow every range request. */
const variableCaches = new WeakMap()

/**
 * @param {any} handler
 * @returns {Layer[] | undefined} The layers of a router or an app. The `router` getter of Express 4 throws.
 */
const getStack = (handler) => handler.stack ?? (handler.lazyrouter ? handler._router : handler.router)?.stack

/** @type {(app: any) => Layer[][]} The layers of the outermost known app, followed by those of each sub-app down to `app`. */
const getAncestorStacks = (app) => (app ? [...getAncestorStacks(app.parent), getStack(app) ?? []] : [])

/**
 * An app has no `parent` if a router mounts it or a function calls it, so the root app is taken from the server.
 * @param {Request} req
 * @returns {Layer[][]} The layers of the root app, followed by those of each sub-app down to `req.app`.
 */
function getAppStacks({ app, socket }) {
  const stacks = getAncestorStacks(app)
  const [listener] = /** @type {any} */ (socket)?.server?.listeners('request') ?? []
  const rootStack = listener && getStack(listener)
  return rootStack && rootStack !== stacks[0] ? [rootStack, ...stacks.slice(1)] : stacks
}

/** @type {(layer: Layer, subAppStacks: Layer[][]) => Layer[][]} */
const getInnerStacks = ({ name, handle }, subAppStacks) =>
  name === 'mounted_app' ? subAppStacks : [getStack(handle) ?? [], ...subAppStacks]

/**
 * @param {Layer} layer
 * @param {object} params
 * @returns {string[]} The names of its parameters, or `'*'` for a regular expression that has none.
 */
function getVariables({ regexp, matchers }, params) {
  const names = Object.keys(params)
  const isPattern = regexp
    ? !CONSTANT_MOUNT_PATTERN.test(regexp.source)
    : matchers?.some(({ name }) => name === 'regexpMatcher')
  return names.length === 0 && isPattern ? ['*'] : names
}

/** @type {(layer: Layer, path: string) => boolean} Unlike `match`, it needs no copy of the layer, which is slow. */
const matchesRoute = ({ regexp, matchers }, path) =>
  regexp ? path.search(regexp) !== -1 : (matchers?.some((match) => match(path)) ?? true)

/**
 * Returns the layers that match `path`, depth first, in the order in which Express runs them.
 * @param {string} path
 * @param {Layer[][]} stacks The layers to match, followed by those of the sub-apps.
 * @param {(layer: Layer) => boolean} includesRoute Selects the routes to match. They are most of an app's layers.
 * @param {string[]} [outerVariables]
 * @returns {{ layer: Layer, remainder: string, variables: string[] }[]} `variables` includes the outer mounts'.
 */
function matchLayers(path, [layers = [], ...subAppStacks], includesRoute, outerVariables = []) {
  const matches = []
  for (const layer of layers) {
    if (layer.route && !(includesRoute(layer) && matchesRoute(layer, path))) continue
    /** @type {Layer} `match` may mutate its layer, which other requests use too. */
    const copy = Object.create(layer)
    const result = copy.match?.(path)
    if (!result) continue
    const match = result === true ? copy : result
    const remainder = path.slice(match.path.length)
    const variables = [...outerVariables, ...getVariables(layer, match.params)]
    matches.push(
      { layer, remainder, variables },
      ...matchLayers(remainder || '/', getInnerStacks(layer, subAppStacks), includesRoute, variables),
    )
  }
  return matches
}

/**
 * Returns the variable parts of `req.baseUrl`, such as `['tenant']` for the mount path `/:tenant`. Unrelated middleware
 * may match the same URL, so the chain of mounts with the fewest is used.
 * @param {Request} req
 * @returns {string[]}
 */
export function getMountVariables(req) {
  const { app, baseUrl } = req
  if (!app || !baseUrl) return []
  const cache = variableCaches.getOrInsertComputed(app, () => new LRUCache({ max: 100 }))
  let variables = cache.get(baseUrl)
  if (!variables) {
    const chains = matchLayers(baseUrl + SUBPATH, getAppStacks(req), () => false)
      .filter(({ remainder }) => remainder === SUBPATH)
      .map((match) => match.variables)
    variables = chains.sort((a, b) => a.length - b.length)[0] ?? []
    cache.set(baseUrl, variables)
  }
  return variables
}

/**
 * Yields each layer of `stacks`, depth first, in the order in which Express runs them.
 * @param {Layer[][]} stacks
 * @returns {Generator<Layer>}
 */
function* listLayers([layers = [], ...subAppStacks]) {
  for (const layer of layers) {
    yield layer
    yield* listLayers(getInnerStacks(layer, subAppStacks))
  }
}

/** @type {(layer: Layer, req: Request, handler?: object) => boolean} */
const isHandlerLayer = ({ route, handle }, req, handler) => (route ? route === req.route : handle === handler)

/**
 * Whether `otherPath` matches middleware or a route that precedes the request's handler, and that `path` does not match.
 * @param {Request} req
 * @param {string} path The request's path, from the root app.
 * @param {string} otherPath
 * @param {object} [handler] It identifies the layer of a handler that is mounted without a route.
 */
export function bypassesLayer(req, path, otherPath, handler) {
  const stacks = getAppStacks(req)
  const method = req.method === 'HEAD' ? 'get' : String(req.method).toLowerCase()
  /** @type {(text: string, includesRoute: (layer: Layer) => boolean) => Set<Layer>} */
  const findLayers = (text, includesRoute) =>
    new Set(matchLayers(text, stacks, includesRoute).map(({ layer }) => layer))
  const otherMatched = findLayers(otherPath, ({ route }) => Boolean(route?.methods._all || route?.methods[method]))
  const matched = findLayers(path, (layer) => layer.route === req.route || otherMatched.has(layer))
  const bypassed = otherMatched.difference(matched)
  if (bypassed.size === 0) return false
  for (const layer of listLayers(stacks)) {
    if (matched.has(layer) && isHandlerLayer(layer, req, handler)) break
    if (bypassed.has(layer)) return true
  }
  return false
}

/**
 * Whether the request may have passed through a sub-app that does not contain its handler. A `mounted_app` layer does
 * not expose its app, so each one is matched as if it were the handler's, and they are counted.
 * @param {Request} req
 * @param {string} path The request's path, from the root app.
 * @param {object} [handler] As for `bypassesLayer`.
 */
export function followsOtherSubApp(req, path, handler) {
  const stacks = getAppStacks(req)
  const layers = matchLayers(path, stacks, ({ route }) => route === req.route).map(({ layer }) => layer)
  const handlerIndex = layers.findLastIndex((layer) => isHandlerLayer(layer, req, handler))
  const precedingLayers = handlerIndex === -1 ? layers : layers.slice(0, handlerIndex)
  return new Set(precedingLayers.filter(({ name }) => name === 'mounted_app')).size >= stacks.length
}
