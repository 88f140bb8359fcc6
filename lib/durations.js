import ms from 'ms'
import { checkInteger, createTypeError } from './arguments.js'
import { quote } from './errors.js'

/** @typedef {number | string} Duration Milliseconds, or text with one unit such as `'90s'` or `'1d'`. */

/** `setTimeout` treats a longer delay as 1 ms. */
export const MAX_TIMER_MS = 2 ** 31 - 1

/**
 * Parses a duration with one unit, such as `90s` or `1.5 hours`.
 * @param {string} text
 * @returns {number | undefined} Milliseconds. Undefined for a bare number other than 0, as it could mean seconds.
 */
export function parseDuration(text) {
  const duration = /^0$|[a-z]$/i.test(text.trim()) ? ms(/** @type {ms.StringValue} */ (text.trim())) : undefined
  return duration !== undefined && duration >= 0 ? Math.round(duration) : undefined
}

/**
 * Validates a duration option.
 * @param {string} name
 * @param {unknown} value Milliseconds, or text for `parseDuration`.
 * @param {number} [min]
 * @param {number} [max]
 * @returns {number} Milliseconds.
 */
export function checkDuration(name, value, min = 0, max) {
  const expected = 'milliseconds, or text with one unit such as "90s" or "1d"'
  if (typeof value !== 'number' && typeof value !== 'string') throw createTypeError(name, expected, value)
  const duration = typeof value === 'string' ? parseDuration(value) : value
  if (duration === undefined) throw new RangeError(`"${name}" must be ${expected}, but got ${quote(String(value))}`)
  return checkInteger(name, duration, min, max)
}

/**
 * Validates a duration option that is the delay of a timer.
 * @param {string} name
 * @param {unknown} value
 * @param {number} [min]
 * @returns {number} Milliseconds.
 */
export const checkTimeout = (name, value, min = 1) => checkDuration(name, value, min, MAX_TIMER_MS)
