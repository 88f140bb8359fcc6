import { ChunkcryptError, escapeControls, getErrorMessage, hasCode, quote } from '../errors.js'

/** A no-op rejection handler. */
export const ignoreError = () => {}

/**
 * A `promise.catch` handler for a store read. Rethrows every error except NOT_FOUND.
 * @param {unknown} error
 * @returns {undefined}
 */
export function ignoreNotFound(error) {
  if (!hasCode(error, 'NOT_FOUND')) throw error
}

/**
 * @param {string} id
 * @returns {ChunkcryptError}
 */
export const createObjectNotFoundError = (id) =>
  new ChunkcryptError('NOT_FOUND', `The store has no object ${quote(id)}. Check the id.`)

/**
 * @param {string} id
 * @returns {ChunkcryptError}
 */
export const createObjectChangedError = (id) =>
  new ChunkcryptError('CHANGED', `${quote(id)} was replaced or removed while it was in use. Open it again.`)

/**
 * @param {string} id
 * @returns {ChunkcryptError}
 */
export const createObjectExistsError = (id) =>
  new ChunkcryptError(
    'EXISTS',
    `The store already has an object ${quote(id)}. Choose another id, or allow overwriting.`,
  )

/**
 * @param {string} server
 * @param {unknown} cause The driver's error. A ChunkcryptError is returned as it is.
 * @returns {ChunkcryptError}
 */
export function createDriverError(server, cause) {
  if (cause instanceof ChunkcryptError) return cause
  const detail = escapeControls(getErrorMessage(cause) || String(cause)).replace(/\.$/, '')
  const message = `A request to ${server} failed: ${detail}. Check the server, the network and the client's settings.`
  return new ChunkcryptError('STORE_FAILED', message, { cause })
}

/**
 * @param {string} id
 * @returns {ChunkcryptError}
 */
export const createMissingBytesError = (id) =>
  new ChunkcryptError(
    'STORE_FAILED',
    `Part of ${quote(id)} is missing from the store's response. If this persists, restore the object from a backup.`,
  )

/** @type {(firstSize: number, secondSize: number) => ChunkcryptError} */
export const createSizeMismatchError = (firstSize, secondSize) =>
  new ChunkcryptError(
    'STORE_FAILED',
    `The store reported sizes of ${firstSize} and ${secondSize} bytes for one version of an object. Check the server and any proxy.`,
  )

/**
 * @param {string} id
 * @returns {ChunkcryptError}
 */
export const createUploadSweptError = (id) =>
  new ChunkcryptError(
    'STORE_FAILED',
    `The upload of ${quote(id)} sent no heartbeat for so long that a sweep removed it. Upload it again.`,
  )

/** @param {string} id */
export const createChunksLostError = (id) =>
  new ChunkcryptError(
    'STORE_FAILED',
    `The database lost chunks of the upload of ${quote(id)}, as in a rollback or a failover. Upload it again.`,
  )
