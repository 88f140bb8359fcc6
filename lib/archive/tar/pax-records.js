// Encodes and decodes the records of a pax extended header. blocks.js frames that header.

/** @import { RawName } from '../../fs/names.js' */
/** @import { Header } from './blocks.js' */

/** The `comment` record of an entry that has `isFollowedLink`. */
export const FOLLOWED_LINK_COMMENT = 'chunkcrypt-followed-link'
/** The `comment` record of an entry that has `isParent`. */
export const PARENT_COMMENT = 'chunkcrypt-parent'

/**
 * A pax record starts with its own length, those digits included.
 * @param {string} key
 * @param {RawName | number} value
 * @returns {RawName}
 */
export function encodeRecord(key, value) {
  const recordBody = ` ${key}=${value}\n`
  return `${recordBody.length + String(recordBody.length + String(recordBody.length).length).length}${recordBody}`
}

/**
 * @param {Buffer} body Of a pax header.
 * @returns {[string, RawName][] | undefined} Undefined if it is malformed.
 */
export function decodeRecords(body) {
  /** @type {[string, RawName][]} */
  const records = []
  const text = body.toString('latin1')
  const start = /[ \t]*(\d{1,9})[ \t]+([^= \t][^=]*)=/y
  for (let offset = 0; offset < text.length && text[offset] !== '\0';) {
    start.lastIndex = offset
    const match = start.exec(text)
    const end = offset + Number(match?.[1]) - 1
    if (!match || end < start.lastIndex || text[end] !== '\n') return undefined
    records.push([match[2], text.slice(start.lastIndex, end)])
    offset = end + 1
  }
  return records
}

/** @type {(text: string | undefined) => number} NaN unless `text` is a decimal integer, the only form that pax allows. */
export const parseDecimal = (text = '') => (/^-?\d+$/.test(text) ? Number(text) : NaN)

/** @type {(time: Pick<Header, 'mtime' | 'nanoseconds'>) => string} Returns the value of a pax `mtime` record. */
export function formatPaxTime({ mtime, nanoseconds }) {
  if (nanoseconds === undefined) return String(mtime)
  if (mtime < 0 && nanoseconds > 0) return `-${formatPaxTime({ mtime: -mtime - 1, nanoseconds: 1e9 - nanoseconds })}`
  return `${mtime}.${String(nanoseconds).padStart(9, '0')}`
}

/**
 * @param {string} [text] The value of a pax `mtime` record.
 * @returns {Pick<Header, 'mtime' | 'nanoseconds'> | undefined} Rounded down. Undefined if `text` is malformed.
 */
export function parsePaxTime(text = '') {
  const match = /^(-?)(\d{1,19})(?:\.(\d{0,9})(\d*))?/.exec(text)
  if (!match) return undefined
  const seconds = Number(match[2])
  if (match[3] === undefined) return { mtime: match[1] ? 0 - seconds : seconds }
  const fraction = Number(match[3].padEnd(9, '0'))
  if (!match[1]) return { mtime: seconds, nanoseconds: fraction }
  const roundedFraction = fraction + (/[1-9]/.test(match[4]) ? 1 : 0)
  return { mtime: 0 - seconds - Math.sign(roundedFraction), nanoseconds: (1e9 - roundedFraction) % 1e9 }
}
