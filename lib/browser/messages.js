/**
 * The messages between a page and its service worker. An old worker may serve a new page, so a message may be
 * added, but never changed.
 *
 * The page unwraps each file key itself: the worker never holds the page's keys, and any kind of key works.
 */

/** Page to worker: call `clients.claim()`. A page's first visit, and a forced reload, start with no controller. */
export const CLAIM = 'chunkcrypt:claim'

/** Worker to page, with a port. The page posts `ACKNOWLEDGE` on it immediately, and later a KeyResponse. */
export const UNLOCK = 'chunkcrypt:unlock'
export const ACKNOWLEDGE = 'chunkcrypt:heard'

/** Worker to page, while it is sending a body. The page sends the same message back, which keeps the worker alive. */
export const KEEP_ALIVE = 'chunkcrypt:keep-alive'

/** @typedef {{ type: typeof UNLOCK, id: string, header: Uint8Array }} KeyRequest */
/** @typedef {import('../keys/key.js').FileSecret & { context?: Uint8Array }} Grant */
/** @typedef {{ grant: Grant } | { refusal: { code: import('../errors.js').ErrorCode, message: string } }} KeyResponse */
