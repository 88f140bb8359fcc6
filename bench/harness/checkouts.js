// Checkouts of chunkcrypt to compare. They are used only through their CLI and their public entry points.

import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'

/**
 * @typedef {{ tool: string, root: string, env?: Record<string, string>, rounds?: number }} Checkout
 *   `rounds` limits its round count in the slow suites.
 */

/** @type {Checkout} */
export const CURRENT_CHECKOUT = { tool: 'chunkcrypt', root: fileURLToPath(new URL('../../', import.meta.url)) }

/**
 * This checkout with native calls disabled.
 * @type {Checkout}
 */
export const PORTABLE = { ...CURRENT_CHECKOUT, tool: 'portable', env: { CHUNKCRYPT_NATIVE: '0' }, rounds: 3 }

export const OTHER_CHECKOUT = 'the other checkout'

/**
 * @param {string} [beside] The directory of another checkout.
 * @returns {Checkout[]}
 */
export const listCheckouts = (beside) =>
  beside ? [CURRENT_CHECKOUT, { tool: OTHER_CHECKOUT, root: beside, rounds: 3 }] : [CURRENT_CHECKOUT]

/**
 * @param {string} root
 * @param {string} [entry] A key of `exports` in its package.json.
 * @returns {Promise<any>}
 */
export function importFromCheckout(root, entry = '.') {
  const { exports } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'))
  return import(pathToFileURL(join(root, exports[entry].default)).href)
}
