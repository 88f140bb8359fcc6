// Validates entry names. `list` and `extract` reject a name that exceeds a limit, and `extract` also one that could
// escape the destination.

import { ChunkcryptError, quote } from '../errors.js'
import { formatPath } from '../fs/names.js'

/** @import { RawName } from '../fs/names.js' */
/** @import { Header } from './tar/blocks.js' */

export const MAX_NAME_BYTES = 2 ** 16
/** The kernel resolves the full path for each mkdir, so the cost is quadratic in the depth. */
const MAX_NAME_DEPTH = 4096
/**
 * On Windows, a backslash or colon changes path resolution, a trailing dot or space is dropped, and these names are
 * devices.
 */
const INVALID_WINDOWS_NAME = /[\\:]|[. ](\/|$)|(^|\/)(con|prn|aux|nul|com\d|lpt\d)($|[./])/i

/**
 * @param {RawName} name
 * @returns {string | undefined} A description of the exceeded limit, worded to follow "its name".
 */
export function findExceededNameLimit(name) {
  if (name.length > MAX_NAME_BYTES) return 'is longer than the limit of 65,536 bytes'
  if (name.length > 2 * MAX_NAME_DEPTH && name.split('/').length - 1 > MAX_NAME_DEPTH) {
    return 'is deeper than the limit of 4,096 directories'
  }
  return undefined
}

/** @type {(name: string) => string} Truncates a name that exceeds a limit to 100 characters, for use in messages. */
export const truncateLongName = (name) => (findExceededNameLimit(name) ? `${name.slice(0, 100)}...` : name)

/**
 * @param {RawName} name
 * @returns {ChunkcryptError | undefined} `BAD_ARCHIVE`, if `name` exceeds a limit.
 */
export function createNameLimitError(name) {
  const limit = findExceededNameLimit(name)
  if (!limit) return undefined
  return new ChunkcryptError(
    'BAD_ARCHIVE',
    `${quote(formatPath(truncateLongName(name)))} is refused: its name ${limit}.`,
  )
}

/**
 * @param {Header} entry
 * @returns {string | undefined}
 */
function findNameViolation({ name, type, target }) {
  if (name.includes('\0') || target.includes('\0')) return 'its name, or that of its target, holds a zero byte'
  if (/(^|\/)\.\.($|\/)/.test(name)) return 'its name holds "..", and could escape the destination directory'
  if (name === '.') return type === 'folder' ? undefined : 'it has no name'
  if (process.platform === 'win32' && INVALID_WINDOWS_NAME.test(name)) return 'Windows does not allow its name'
  return undefined
}

/**
 * Throws `BAD_ARCHIVE` if `entry` is unsafe to extract.
 * @param {Header} entry
 */
export function checkEntryName(entry) {
  const limitError = createNameLimitError(entry.name)
  if (limitError) throw limitError
  const violation = findNameViolation(entry)
  if (!violation) return
  throw new ChunkcryptError('BAD_ARCHIVE', `${quote(formatPath(entry.name))} is not extracted: ${violation}.`)
}
