// The page's side of the service worker protocol: it requests control, unwraps file keys, and sends keep-alive replies.

import { createTypeError } from '../arguments.js'
import { resolveReadSettings } from '../container/options.js'
import { ChunkcryptError, quote } from '../errors.js'
import { withFileSecret } from '../keys/envelope.js'
import { parseHeader } from '../format/header.js'
import { CLAIM, ACKNOWLEDGE, KEEP_ALIVE, UNLOCK } from './messages.js'

/** @import { KeyResponse, KeyRequest } from './messages.js' */
/** @import { KeyLookup } from './types.js' */

const CLAIM_TIMEOUT_MS = 30_000

/**
 * A page may call `shareKeys` several times. One listener tries the lookups in order, so the worker gets one response.
 * @type {Set<{ keyFor?: KeyLookup }>}
 */
const registrations = new Set()

/** @param {string} id */
async function findKey(id) {
  for (const { keyFor } of registrations) {
    const keyAndContext = await keyFor?.(id)
    if (keyAndContext) return keyAndContext
  }
  throw new ChunkcryptError('WRONG_KEY', `The page has no key for ${quote(id)}.`)
}

/**
 * Unwraps the file key in the header that the worker has sent, and replies with the key or with an error.
 * @param {KeyRequest} request
 * @param {(response: KeyResponse) => void} reply
 */
async function handleKeyRequest({ id, header }, reply) {
  let settings
  try {
    const { context } = (settings = resolveReadSettings(await findKey(id)))
    await withFileSecret(await parseHeader(header), settings, async (secret) =>
      reply({ grant: { ...secret, context } }),
    )
  } catch (error) {
    if (error instanceof ChunkcryptError) return reply({ refusal: { code: error.code, message: error.message } })
    reply({
      refusal: {
        code: 'KEY_SERVICE_FAILED',
        message: "The page's key lookup failed. The page's console shows the error of its shareKeys() function.",
      },
    })
    reportError(error)
  } finally {
    settings?.release()
  }
}

/** @param {MessageEvent} event */
function onMessage({ data, source, ports: [port] }) {
  if (data?.type === KEEP_ALIVE) source?.postMessage({ type: KEEP_ALIVE })
  if (data?.type !== UNLOCK) return
  port.postMessage(ACKNOWLEDGE)
  handleKeyRequest(data, (reply) => port.postMessage(reply))
}

/** @param {ServiceWorkerContainer} workers */
async function waitForController(workers) {
  if (workers.controller) return
  if (!(await workers.getRegistration())) {
    throw new ChunkcryptError(
      'WORKER_FAILED',
      'No service worker covers this page. Await navigator.serviceWorker.register() first.',
    )
  }
  const { promise: controlled, resolve, reject } = Promise.withResolvers()
  const message = 'The service worker did not take control of the page. Check that it calls serve().'
  const timer = setTimeout(() => reject(new ChunkcryptError('WORKER_FAILED', message)), CLAIM_TIMEOUT_MS)
  workers.addEventListener('controllerchange', resolve, { once: true })
  workers.ready.then(({ active }) => (workers.controller ? resolve(undefined) : active?.postMessage({ type: CLAIM })))
  await controlled.finally(() => clearTimeout(timer))
}

/**
 * Starts handling the worker's messages, and waits until the worker controls the page.
 * @param {KeyLookup} [keyFor]
 * @returns {Promise<() => void>}
 */
async function startListening(keyFor) {
  const workers = globalThis.navigator?.serviceWorker
  if (!workers) {
    throw new ChunkcryptError(
      'UNSUPPORTED',
      'This page has no service workers. Serve it over HTTPS, or from localhost.',
    )
  }
  const registration = { keyFor }
  const stop = () => {
    registrations.delete(registration)
    if (registrations.size === 0) workers.removeEventListener('message', onMessage)
  }
  registrations.add(registration)
  workers.addEventListener('message', onMessage)
  workers.startMessages()
  try {
    await waitForController(workers)
  } catch (error) {
    stop()
    throw error
  }
  return stop
}

/**
 * Lets this page's service worker open containers. The worker requests a file's key when it needs it, and receives only the
 * key of that one file. A page that calls this need not call `keepWorkerAlive`.
 * @param {KeyLookup} keyFor
 * @returns {Promise<() => void>} Settles when the worker controls the page, with a function that stops the sharing.
 */
export async function shareKeys(keyFor) {
  if (typeof keyFor !== 'function') throw createTypeError('keyFor', 'a function from an id to { key }', keyFor)
  return startListening(keyFor)
}

/**
 * Keeps Firefox from stopping the service worker in mid-response. Call it in a page whose worker has keys of its own.
 * @returns {Promise<() => void>} Settles when the worker controls the page, with a function that stops the replies.
 */
export const keepWorkerAlive = () => startListening()
