// Checks of the options that serving and uploads share.

import { checkInteger, createTypeError } from '../arguments.js'
import { checkDuration } from '../durations.js'
import { quote } from '../errors.js'
import { parseSize } from '../sizes.js'
import { Vault } from '../vault/vault.js'

/** @import { Dotfiles } from './types.js' */

/**
 * Like `checkDuration`, but as in `express.static`, it also accepts Infinity, and digits as milliseconds.
 * @param {string} name
 * @param {unknown} value
 * @returns {number}
 */
export function parseDurationOption(name, value) {
  if (value === Infinity) return value
  return checkDuration(name, typeof value === 'string' && /^\d+$/.test(value) ? Number(value) : value)
}

/**
 * Parses a number of bytes, Infinity, or text with a unit.
 * @param {string} name
 * @param {unknown} value
 * @returns {number}
 */
export function parseSizeOption(name, value) {
  if (value === Infinity) return value
  if (typeof value !== 'string') return checkInteger(name, value, 0)
  const size = parseSize(value)
  if (size !== undefined) return size
  throw new RangeError(`"${name}" must be a number or text such as "5gb", but got ${quote(value)}`)
}

/**
 * @param {unknown} vault
 * @returns {Vault}
 */
export function checkVault(vault) {
  if (!(vault instanceof Vault)) throw createTypeError('vault', 'a vault from createVault()', vault)
  return vault
}

/**
 * @param {Dotfiles | undefined} dotfiles
 * @returns {Dotfiles | undefined}
 */
export function checkDotfiles(dotfiles) {
  if ([undefined, 'ignore', 'deny', 'allow'].includes(dotfiles)) return dotfiles
  throw new TypeError('"dotfiles" must be "ignore", "deny" or "allow"')
}

/** @param {string} id */
export const isDotfile = (id) => id.startsWith('.') || id.includes('/.')
