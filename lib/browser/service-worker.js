/**
 * `chunkcrypt/service-worker`: serves the plaintext of containers on a static host at ordinary URLs.
 *
 * A browser can stop and restart a service worker at any time, so the worker holds only cached state. For a file that
 * is not in its cache, it reads the header and requests that one file's key from a page (key-request.js, handled by
 * share-keys.js). Ranges are then planned and decrypted by the same code as on a server.
 */

import { createChildController } from '../abort.js'
import { checkOptionalFunction, checkOptions, checkText, createTypeError } from '../arguments.js'
import { resolveReadSettings } from '../container/options.js'
import { RangeReader } from '../container/range-reader.js'
import { retryOnChange } from '../container/retry.js'
import { unlock } from '../container/open.js'
import { loaders } from '../crypto/web/libraries.js'
import { checkTimeout } from '../durations.js'
import { ChunkcryptError, getErrorMessage, quote } from '../errors.js'
import { decodePath } from '../http/http-error.js'
import { createResponder } from '../http/respond.js'
import { createJsonResponse, toResponse } from '../http/web.js'
import { signingLoader } from '../keys/envelope.js'
import * as signing from '../keys/signing.js'
import { checkId } from '../stores/id.js'
import { HeaderCache } from '../vault/header-cache.js'
import { CLAIM } from './messages.js'
import { unlockThroughPages } from './key-request.js'
import { KeepAlive } from './keep-alive.js'

// A worker must get these from here. chunkcrypt/browser has dynamic imports, which a service worker cannot run.
export { password } from '../keys/password.js'
export { httpStore } from '../stores/http.js'

/** @import { Sodium } from '../crypto/wasm-secretbox.js' */
/** @import { Store } from '../stores/contract.js' */
/** @import { Source } from '../container/source.js' */
/** @import { ErrorCode } from '../errors.js' */
/** @import { Clients, ExtendableEvent, KeyLookup, Page } from './types.js' */

/**
 * @typedef {object} ServeOptions
 * @property {string} prefix A path such as `/media/`. What follows it in a URL is the id.
 * @property {KeyLookup} [keyFor] For a worker that has keys of its own. By default it asks the page: see `shareKeys`.
 * @property {false} [bindIds] Serves a container even if its metadata records another id.
 * @property {number | string} [timeout] The time for a page to acknowledge a key request. Default `'10s'`.
 * @property {(error: unknown, id: string) => void} [onError] Called when a request fails, before or after its first
 *   byte. A media or image element does not expose the error to its page.
 * @property {{ ready: Promise<unknown> }} [sodium] The default export of libsodium-wrappers: for secretbox files, and
 *   for private keys from `keyFor`.
 * @property {(options: any) => Promise<unknown>} [argon2id] From hash-wasm: for passwords from `keyFor`.
 */

/**
 * @typedef {ExtendableEvent & { request: Request, clientId: string, respondWith(response: Promise<Response>): void }}
 *   FetchEvent
 * @typedef {object} WorkerScope
 * @property {Clients} clients
 * @property {(type: string, listener: (event: FetchEvent & { data: any }) => void) => void} addEventListener
 */

const OPTIONS = ['prefix', 'keyFor', 'bindIds', 'timeout', 'onError', 'sodium', 'argon2id']
const MAX_CACHED_HEADERS = 100
const MIN_PART_BYTES = 256 * 1024
const MAX_PART_BYTES = 8 * 2 ** 20

/** @type {Partial<Record<ErrorCode, number>>} */
const STATUS_BY_CODE = { INVALID_ID: 400, WRONG_KEY: 403, WRONG_CONTEXT: 403, NOT_FOUND: 404, STORE_FAILED: 502 }

/**
 * The response never leaves the browser, so unlike a server's it can include the error's code and message.
 * @param {unknown} error
 */
function createErrorResponse(error) {
  const code = error instanceof ChunkcryptError ? error.code : undefined
  return createJsonResponse((code && STATUS_BY_CODE[code]) ?? 500, { code, message: getErrorMessage(error) })
}

/**
 * A player requests an open-ended range, and aborts when it has buffered enough. So a range is fetched in parts, on demand.
 * A part is whole frames, and about half of the bytes read so far, which bounds both overfetching and round trips.
 * @param {Source} source
 * @param {number} frameSize
 * @returns {Source}
 */
const createIncrementalSource = (source, frameSize) => ({
  async read(range = {}) {
    const { offset = 0, length = Infinity } = range
    /** @param {number} bytesRead */
    function getNextPart(bytesRead) {
      const targetBytes = Math.min(Math.max(MIN_PART_BYTES, bytesRead / 2), MAX_PART_BYTES)
      return {
        offset: offset + bytesRead,
        length: Math.min(length - bytesRead, Math.ceil(targetBytes / frameSize) * frameSize),
      }
    }
    let part = getNextPart(0)
    const first = await source.read({ ...range, ...part })
    const end = Math.min(first.size, offset + length)
    if (offset + part.length >= end) return first
    async function* readParts() {
      yield* first.body
      while (part.offset + part.length < end) {
        part = getNextPart(part.offset + part.length - offset)
        yield* (await source.read({ ...range, ...part, version: first.version })).body
      }
    }
    return { ...first, body: readParts() }
  },
})

/**
 * A service worker cannot import a library on demand, so the app imports those that it needs and passes them in.
 * @param {ServeOptions} options
 */
function registerLibraries({ sodium, argon2id }) {
  if (sodium !== undefined && !sodium?.ready)
    throw createTypeError('sodium', "libsodium-wrappers' default export", sodium)
  checkOptionalFunction('argon2id', argon2id)
  signingLoader.load = async () => signing
  if (sodium) loaders.sodium = () => sodium.ready.then(() => /** @type {Sodium} */ (sodium))
  if (argon2id) loaders.argon2id = async () => /** @type {(input: object) => Promise<Uint8Array>} */ (argon2id)
}

/**
 * Opens a container with the worker's own keys.
 * @param {Source} source
 * @param {{ id: string, expectedId?: string }} object
 * @param {KeyLookup} keyFor
 */
async function unlockInWorker(source, { id, expectedId }, keyFor) {
  const keyAndContext = await keyFor(id)
  if (!keyAndContext) throw new ChunkcryptError('WRONG_KEY', `The service worker has no key for ${quote(id)}.`)
  const settings = resolveReadSettings(keyAndContext)
  return unlock(source, { ...settings, expectedId }).finally(settings.release)
}

/**
 * Serves the store's objects, decrypted, under `options.prefix`, and ignores all other requests. Call it at the top
 * level of the worker's script, so that it runs each time the browser starts the worker.
 * @param {Pick<Store, 'read'>} store
 * @param {ServeOptions} options
 */
export function serve(store, options) {
  if (typeof store?.read !== 'function') throw createTypeError('store', 'a store, such as httpStore(url)', store)
  const { prefix, keyFor, bindIds, onError, timeout = 10_000 } = checkOptions(options, OPTIONS)
  checkText('prefix', prefix)
  checkOptionalFunction('keyFor', keyFor)
  if (bindIds !== undefined && bindIds !== false) throw createTypeError('bindIds', 'false or undefined', bindIds)
  checkOptionalFunction('onError', onError)
  const timeoutMs = checkTimeout('timeout', timeout)
  const scope = /** @type {WorkerScope} */ (/** @type {unknown} */ (globalThis))
  const { clients } = scope
  if (!clients) throw new TypeError('serve() must be called in a service worker')
  const base = new URL(prefix.replace(/\/?$/, '/'), location.href)
  if (base.origin !== location.origin) throw new TypeError('"prefix" must be a path on this origin')
  registerLibraries(options)
  const cache = new HeaderCache(MAX_CACHED_HEADERS)
  const keepAlive = new KeepAlive(clients)
  const respond = createResponder({ cacheControl: 'no-store' })

  /** @param {Page | undefined} client A tab that displays a decrypted file is a client too, but has no message listener. */
  const canProvideKeys = (client) => client?.type === 'window' && !client.url.startsWith(base.href)

  /**
   * Opens a file for one request. If a page made the request, only that page is asked for the key, and the result is
   * cached for that page alone. For a navigation or a web worker's request, every open page is asked.
   * @param {string} id
   * @param {FetchEvent} event
   */
  async function openFile(id, { request, clientId }) {
    const client = request.mode === 'navigate' ? undefined : await clients.get(clientId)
    const page = canProvideKeys(client) ? client : undefined
    const cacheKey = `${page?.id ?? ''}/${id}`
    /** @type {Source} */
    const source = { read: (range) => store.read(id, range) }
    let unlocked = cache.get(cacheKey)
    const confirmed = !unlocked
    if (!unlocked) {
      const object = { id, expectedId: bindIds === false ? undefined : id }
      if (keyFor) unlocked = await unlockInWorker(source, object, keyFor)
      else {
        const pages = page ? [page] : (await clients.matchAll()).filter(canProvideKeys)
        unlocked = await unlockThroughPages(source, object, pages, timeoutMs)
      }
      cache.set(cacheKey, unlocked)
    }
    const parts = createIncrementalSource(source, unlocked.frames.getUnitSize('open'))
    return new RangeReader(parts, unlocked, { confirmed, onFailure: () => cache.delete(cacheKey) })
  }

  /** @param {FetchEvent} event */
  async function handleFetch(event) {
    const { method, url, headers } = event.request
    if (method !== 'GET' && method !== 'HEAD') {
      return new Response(null, { status: 405, headers: { Allow: 'GET, HEAD' } })
    }
    const controller = createChildController()
    const release = keepAlive.hold(event, controller.abort)
    let id = new URL(url).pathname.slice(base.pathname.length)
    /** @type {(bytes: number, error?: unknown) => void} */
    function onEnd(bytes, error) {
      release()
      // A player aborts at every seek, which is not a failure. The hook runs in a microtask, so it cannot break the
      // response.
      if (error && onError && !controller.signal.aborted) queueMicrotask(() => onError(error, id))
    }
    try {
      id = checkId(decodePath(id))
      const reply = await respond({ method, getHeader: (name) => headers.get(name) }, id, (selectRange) =>
        retryOnChange(async () => {
          const reader = await openFile(id, event)
          return { file: reader.info, body: await reader.readAndClose(selectRange(reader.info), controller.signal) }
        }),
      )
      return await toResponse({ ...reply, onEnd }, controller)
    } catch (error) {
      onEnd(0, error)
      return createErrorResponse(error)
    }
  }

  scope.addEventListener('fetch', (event) => {
    keepAlive.onEvent()
    if (event.request.url.startsWith(base.href)) event.respondWith(handleFetch(event))
  })
  scope.addEventListener('message', (event) => {
    keepAlive.onEvent()
    if (event.data?.type === CLAIM) event.waitUntil(clients.claim())
  })
}
