// The service worker's side of requesting a file key from its pages. share-keys.js is the pages' side.

import { unlock } from '../container/open.js'
import { pinVersion } from '../container/source.js'
import { ChunkcryptError } from '../errors.js'
import { ACKNOWLEDGE, UNLOCK } from './messages.js'

/** @import { Source } from '../container/source.js' */
/** @import { KeyResponse, Grant, KeyRequest } from './messages.js' */
/** @import { Page } from './types.js' */

const createNoResponseError = () =>
  new ChunkcryptError('WRONG_KEY', 'No page answered with a key. Call shareKeys() before loading from this URL.')

/**
 * @param {Page} page
 * @param {KeyRequest} keyRequest
 * @param {number} timeout Milliseconds for the page to acknowledge the request. The response itself has no timeout,
 *   since the page may be prompting for a password.
 * @returns {Promise<Grant>}
 */
function requestKey(page, keyRequest, timeout) {
  const { port1, port2 } = new MessageChannel()
  const { promise: grant, resolve, reject } = /** @type {PromiseWithResolvers<Grant>} */ (Promise.withResolvers())
  const timer = setTimeout(() => reject(createNoResponseError()), timeout)
  port1.onmessage = (/** @type {MessageEvent<KeyResponse | typeof ACKNOWLEDGE>} */ { data }) => {
    clearTimeout(timer)
    if (data === ACKNOWLEDGE) return
    if ('grant' in data) resolve(data.grant)
    else reject(new ChunkcryptError(data.refusal.code, data.refusal.message))
  }
  page.postMessage(keyRequest, [port2])
  return grant.finally(() => port1.close())
}

/**
 * Sends a container's header to `pages`, and opens the container with the first file key that is returned.
 * @param {Source} source
 * @param {{ id: string, expectedId?: string }} object
 * @param {Page[]} pages
 * @param {number} timeout
 * @returns {Promise<import('../container/open.js').UnlockedContainer>}
 */
export async function unlockThroughPages(source, { id, expectedId }, pages, timeout) {
  // The page enforces `signers` on this header, so the worker must not read another one.
  const { header, source: pinnedSource } = await pinVersion(source)
  /** @type {KeyRequest} */
  const keyRequest = { type: UNLOCK, id, header: header.bytes }
  const { fileKey, context } = await Promise.any(pages.map((page) => requestKey(page, keyRequest, timeout))).catch(
    ({ errors: [firstError = createNoResponseError()] }) => Promise.reject(firstError),
  )
  return unlock(pinnedSource, { keys: [], fileKey, context, expectedId }).finally(() => fileKey.fill(0))
}
