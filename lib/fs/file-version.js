import fs from 'node:fs/promises'
import { ignoreMissingFile } from './error-codes.js'

/** @import { BigIntStats } from 'node:fs' */

/**
 * Returns a version string that changes whenever the file is replaced or modified.
 * @param {BigIntStats} stats
 * @returns {string}
 */
export const computeFileVersion = ({ dev, ino, size, mtimeNs, ctimeNs }) =>
  `${dev}-${ino}-${size}-${mtimeNs}-${ctimeNs}`

/**
 * Compares the fields of `computeFileVersion`, without the cost of formatting them.
 * @type {(a: BigIntStats, b: BigIntStats) => boolean}
 */
export const hasSameVersion = (a, b) =>
  a.dev === b.dev && a.ino === b.ino && a.size === b.size && a.mtimeNs === b.mtimeNs && a.ctimeNs === b.ctimeNs

/**
 * @param {string} path
 * @param {string} version
 * @returns {Promise<BigIntStats | undefined>} Undefined if the file does not exist or has a different version.
 */
export async function statIfVersionMatches(path, version) {
  const stats = await fs.stat(path, { bigint: true }).catch(ignoreMissingFile)
  return stats && computeFileVersion(stats) === version ? stats : undefined
}
