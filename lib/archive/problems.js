// Records of files that an archive does not store intact. They are stored in the index, because the warnings printed at
// backup time are rarely available at restore time.

import { ChunkcryptError, escapeControls, quote } from '../errors.js'
import { formatPath } from '../fs/names.js'
import { truncateLongName } from './entry-names.js'

/** @import { RawName } from '../fs/names.js' */

/**
 * @typedef {object} Problem
 * @property {RawName} name The name that the entry has, or would have had, in the archive.
 * @property {'changed' | 'padded' | 'missing' | 'unlisted'} kind A `changed` file is stored, but may mix old and new
 *   bytes. A `padded` file has its end replaced by zeros. A `missing` file is omitted. An `unlisted` entry is, or may be,
 *   a directory, and is omitted with its contents.
 * @property {string} reason The system's error code, such as `EACCES`, or `CHANGED`.
 */

/** @type {Record<string, string | undefined>} */
const CONSEQUENCES = {
  changed: 'may be out of date, or a mix of old and new contents',
  padded: 'is incomplete, and has zeros in place of its end',
  missing: 'is missing from the archive',
  unlisted: 'is missing from the archive, with all its contents',
}

/** @type {Record<string, string | undefined>} */
const CAUSES = { CHANGED: 'changed', ENOENT: 'vanished' }

/**
 * Accepts any `kind`, so that a problem of an unknown kind is still reported.
 * @param {any} value
 * @returns {value is Problem}
 */
export const isProblem = (value) => [value?.name, value?.kind, value?.reason].every((text) => typeof text === 'string')

/** @type {(problem: Problem) => boolean} Whether the file was read to its end, but was modified meanwhile. */
export const isOnlyChanged = ({ kind, reason }) => kind === 'changed' && reason === 'CHANGED'

/**
 * @param {Problem} problem
 * @returns {string}
 */
export function describeProblem({ name, kind, reason }) {
  const consequence = Object.hasOwn(CONSEQUENCES, kind) ? CONSEQUENCES[kind] : 'is not stored intact'
  const cause = Object.hasOwn(CAUSES, reason) ? CAUSES[reason] : `could not be read (${escapeControls(reason)})`
  return `${quote(formatPath(truncateLongName(name)))} ${consequence}, because it ${cause} while the archive was being written.`
}

/** @type {(problem: Problem) => ChunkcryptError} */
export const createIncompleteError = (problem) =>
  new ChunkcryptError('INCOMPLETE', `${describeProblem(problem)} Look for it in another backup.`)
