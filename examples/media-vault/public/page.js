/**
 * A file as /api/files lists it.
 * @typedef {{ id: string, name: string, type: string, size: number, error?: string }} Entry
 */

/** @param {string} id */
export const getElement = (id) => /** @type {HTMLElement} */ (document.getElementById(id))

/**
 * String children become text nodes, so a file name cannot inject HTML.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties)
  node.append(...children)
  return node
}

/** @param {number} bytes */
export function formatSize(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10))
  return power === 0 ? `${bytes} B` : `${Number((bytes / 1024 ** power).toFixed(1))} ${' KMGT'[power]}iB`
}

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds))

/** @param {{ id: string }} file */
export const getMediaUrl = ({ id }) => `/media/${encodeURIComponent(id)}`

export const SERVER_DOWN = 'The server is not answering. If you stopped it, run “npm start” again.'

/**
 * @param {string} id The id of an element that is hidden while it is empty.
 * @param {string} [text]
 */
export function showMessage(id, text = '') {
  if (getElement(id).textContent !== text) getElement(id).textContent = text
}

/**
 * Calls `fetch`, and rejects with a user-facing message on a network error or an error status.
 * @param {string} url
 * @param {RequestInit} [options]
 */
export async function fetchOrThrow(url, options) {
  const response = await fetch(url, options).catch(() => {
    options?.signal?.throwIfAborted()
    throw new Error(SERVER_DOWN)
  })
  if (response.ok) return response
  const { error } = await response.json().catch(() => ({}))
  throw new Error(error ?? `The server answered ${response.status} ${response.statusText}.`)
}
