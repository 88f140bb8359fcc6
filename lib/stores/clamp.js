/** @import { StoreReadOptions } from './contract.js' */

/**
 * Returns the byte range of a read, clamped to `size`.
 * @param {StoreReadOptions} options
 * @param {number} size
 * @returns {{ start: number, end: number }} `end` is exclusive.
 */
export function clampRead({ offset = 0, length = Infinity }, size) {
  return { start: Math.min(offset, size), end: Math.min(offset + length, size) }
}
