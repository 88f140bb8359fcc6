// Derives a file's id from a request's URL. The id must end the path, and the text before it must be constant. Otherwise
// different URLs would share one file, as under `/:tenant/:id`, or under `/:id/avatar` and `/:id/banner`.

import { posix } from 'node:path'
import { unescape } from 'node:querystring'
import { checkCanonicalPath, decodePath, getUrlPath, HttpError, isCanonicalPath } from '../../http/http-error.js'
import { bypassesLayer, followsOtherSubApp, getMountVariables } from './mount.js'

/** @import { Request } from './types.js' */

/** `:id` or `*id` at the end of a route, in the syntax of Express 4 or 5. */
const TRAILING_ID_PATTERN = /[:*]id(\((?:[^()]|\([^()]*\))*\))?[?*+]?\}?\/?$/

/** Part of a route that has no parameter, wildcard or regular expression. */
const CONSTANT_TEXT_PATTERN = /^(?:[^:*+|([\\]|\\\W)*$/

/** A path that has only one spelling. */
const PLAIN_PATH_PATTERN = /^(?:\/[^/%.][^/%]*)*$/

const createAmbiguousRouteError = () =>
  new HttpError(
    'UNSUPPORTED',
    'The route or its mount path has a variable part other than ":id", or continues after it, so different URLs could ' +
      'share one file. Pass an "id" option that returns a distinct file id for each URL.',
  )

/** @type {(req: Request) => unknown[]} */
const getRoutePaths = ({ route }) => [route?.path ?? []].flat(Infinity)

/** @param {Request} req */
const hasTrailingId = (req) => getRoutePaths(req).some((path) => TRAILING_ID_PATTERN.test(String(path)))

/**
 * Whether `id` ends the request's path, and nothing else in that path can vary.
 * @param {Request} req
 * @param {string} id
 */
function isOnlyVariable(req, id) {
  const isConstantBeforeId = (/** @type {unknown} */ path) =>
    typeof path === 'string' && CONSTANT_TEXT_PATTERN.test(path.replace(TRAILING_ID_PATTERN, ''))
  if (!getRoutePaths(req).every(isConstantBeforeId)) return false
  // Express 4 repeats the groups of `:id(*)` as numbered parameters.
  if (Object.keys(req.params).some((name) => name !== 'id' && !/^\d+$/.test(name))) return false
  const mountVariables = getMountVariables(req)
  if (hasTrailingId(req)) return mountVariables.length === 0
  const endsMountPath = getUrlPath(req.url) === '/' && unescape(req.baseUrl ?? '').endsWith(id)
  return endsMountPath && mountVariables.every((name) => name === 'id')
}

/**
 * Returns the parameter `id`, which must identify the file on its own.
 * @param {Request} req
 * @returns {string | undefined}
 */
function getRouteId(req) {
  const parameter = req.params?.id
  // Express 5 represents a wildcard as an array of segments.
  const id = Array.isArray(parameter) ? parameter.join('/') : parameter
  if (id !== undefined && !isOnlyVariable(req, id)) throw createAmbiguousRouteError()
  return id
}

/**
 * Like `checkCanonicalPath`, but `/:id` needs an encoded slash for an id that has one. That spelling, and an encoded
 * reserved character, are rejected only if they may bypass a layer.
 * @param {Request} req
 * @param {object} [handler]
 */
function checkNoMiddlewareIsBypassed(req, handler) {
  const routedPath = (req.baseUrl ?? '') + getUrlPath(req.url)
  checkCanonicalPath(routedPath.replace(/%2f/gi, '/'))
  // Middleware may have rewritten `url`, and Express 4 drops a repeated slash after a mount path from it.
  for (const path of new Set([routedPath, getUrlPath(req.originalUrl)])) {
    if (PLAIN_PATH_PATTERN.test(path)) continue
    const normalizedPath = encodeURI(posix.normalize(unescape(path)))
    if (normalizedPath === path) continue
    const mayBypassLayer =
      bypassesLayer(req, path, normalizedPath, handler) ||
      (!isCanonicalPath(path) && followsOtherSubApp(req, path, handler))
    if (!mayBypassLayer) continue
    const message =
      'This spelling of the path may bypass middleware. Send it with no encoded slash or redundant segment.'
    throw new HttpError('FORBIDDEN', message, { status: 403 })
  }
}

/**
 * Returns the file id in a download's URL: the `:id` that ends the route, or else the path below the mount path.
 * @param {Request} req
 * @param {object} handler
 * @returns {string}
 */
export function getDownloadId(req, handler) {
  let id = hasTrailingId(req) ? getRouteId(req) : undefined
  if (id === undefined && getMountVariables(req).length > 0) throw createAmbiguousRouteError()
  id ??= decodePath(getUrlPath(req.url).slice(1))
  checkNoMiddlewareIsBypassed(req, handler)
  return id
}

/**
 * Returns the file id in an upload's URL. A PUT replaces the file at its URL. A POST to `/users/:id/files` adds a file,
 * and must not replace the last one.
 * @param {Request} req
 * @param {object} [handler]
 * @returns {string | undefined}
 */
export function getUploadId(req, handler) {
  const id = req.method === 'PUT' || hasTrailingId(req) ? getRouteId(req) : undefined
  if (id !== undefined) checkNoMiddlewareIsBypassed(req, handler)
  return id
}

/**
 * Whether the route of `req` registers `handler` for PATCH explicitly. `app.all` registers it for GET too.
 * @param {Request} req
 * @param {object} handler
 */
export function isPatchHandler(req, handler) {
  /** @type {{ method?: string, handle: object }[]} */
  const layers = req.route?.stack ?? []
  const methods = layers.filter(({ handle }) => handle === handler).map(({ method }) => method)
  return methods.includes('patch') && !methods.includes('get')
}
