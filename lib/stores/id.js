import { createTypeError } from '../arguments.js'
import { encodeUtf8 } from '../bytes.js'
import { ChunkcryptError, quote } from '../errors.js'

/** The file, S3 and HTTP stores add this to an id to make an object's name. */
export const EXTENSION = '.ccr'

/**
 * The directory in which a vault keeps unfinished resumable uploads. Its name has a control character, so no user's id can
 * contain it. Stores accept it at the start of an id, but `checkPublicId` does not.
 */
export const STAGING = '.staged\u007f/'

// With the extension and a prefix, these fit an S3 key (1,024 bytes) and a file name (255).
const MAX_ID_BYTES = 800
const MAX_SEGMENT_BYTES = 250

/** Most ids are short and plain. A server checks one per request, so these have a fast path. */
const PLAIN_ID = /^[\w-][\w .-]*(?:\/[\w-][\w .-]*)*$/

/**
 * Whether `text` is longer than `maxBytes` in UTF-8. Each UTF-16 unit takes 1 to 3 bytes, so `text.length`
 * usually decides this without encoding it.
 * @type {(text: string, maxBytes: number) => boolean}
 */
const isLongerThan = (text, maxBytes) =>
  text.length > maxBytes || (text.length * 3 > maxBytes && encodeUtf8(text).length > maxBytes)

/**
 * @param {string} id
 * @param {boolean} allowStaging
 * @returns {string | undefined} Why the id is not valid, if it is not.
 */
function findIdViolation(id, allowStaging) {
  if (id.length <= MAX_SEGMENT_BYTES && PLAIN_ID.test(id)) return undefined
  if (isLongerThan(id, MAX_ID_BYTES)) return `it is longer than ${MAX_ID_BYTES} bytes`
  const path = allowStaging && id.startsWith(STAGING) ? id.slice(STAGING.length) : id
  if (!path.isWellFormed() || /[\p{Cc}\\]/u.test(path)) {
    return 'it has a control character, a backslash or a lone surrogate'
  }
  for (const segment of path.split('/')) {
    if (segment === '' || segment === '.' || segment === '..') return 'a path segment is empty, "." or ".."'
    if (isLongerThan(segment, MAX_SEGMENT_BYTES)) {
      return `a path segment is longer than ${MAX_SEGMENT_BYTES} bytes`
    }
  }
}

/**
 * @param {unknown} id
 * @param {boolean} allowStaging
 * @returns {string}
 */
function validateId(id, allowStaging) {
  if (typeof id !== 'string') throw createTypeError('id', 'a string', id)
  const violation = findIdViolation(id, allowStaging)
  if (violation === undefined) return id
  throw new ChunkcryptError(
    'INVALID_ID',
    `${quote(id.slice(0, 80))} cannot be an id: ${violation}. Use a relative path such as "videos/a.mp4".`,
  )
}

/**
 * @param {string} id
 * @returns {boolean}
 */
export const isId = (id) => findIdViolation(id, true) === undefined

/**
 * Checks an id that is passed to a store. All stores have the same rule, so that objects can move between them.
 * @param {unknown} id
 * @returns {string}
 */
export const checkId = (id) => validateId(id, true)

/**
 * Checks a user-supplied id, which must not be in the staging directory.
 * @param {unknown} id
 * @returns {string}
 */
export const checkPublicId = (id) => validateId(id, false)

/**
 * Throws if no valid id starts with `prefix`. A bulk operation would select nothing, and report success.
 * @param {unknown} prefix
 */
export function checkIdPrefix(prefix) {
  if (typeof prefix !== 'string') throw createTypeError('prefix', 'a string', prefix)
  const violation = isId(prefix) ? undefined : findIdViolation(`${prefix}x`, true)
  if (violation === undefined) return
  throw new ChunkcryptError(
    'INVALID_ID',
    `No id can start with the "prefix" ${quote(prefix.slice(0, 80))}: ${violation}. Use a relative path such as "videos/".`,
  )
}

/**
 * Returns the subdirectory below `prefix` that contains `id`, as an id prefix with its final slash.
 * @param {string} id
 * @param {string} prefix
 * @returns {string | undefined} Undefined if `id` does not start with `prefix`, or has no slash after it.
 */
export function getSubdirectory(id, prefix) {
  const slashIndex = id.startsWith(prefix) ? id.indexOf('/', prefix.length) : -1
  return slashIndex < 0 ? undefined : id.slice(0, slashIndex + 1)
}

/**
 * UTF-16 sorts the surrogates, which encode the characters past U+FFFF, before U+E000 to U+FFFF. UTF-8 sorts them last.
 * @param {number} unit
 */
const getSortRank = (unit) => (unit >= 0xd800 && unit < 0xe000 ? unit + 0x10000 : unit)

/**
 * The order in which every store lists: that of the ids' UTF-8 bytes.
 * @param {string} a
 * @param {string} b
 * @returns {number}
 */
export function compareIds(a, b) {
  const commonLength = Math.min(a.length, b.length)
  for (let i = 0; i < commonLength; i++) {
    if (a.charCodeAt(i) !== b.charCodeAt(i)) return getSortRank(a.charCodeAt(i)) - getSortRank(b.charCodeAt(i))
  }
  return a.length - b.length
}

/** @type {(a: string, b: string) => boolean} Whether an id can start with both prefixes. */
export const arePrefixesNested = (a, b) => a.startsWith(b) || b.startsWith(a)
