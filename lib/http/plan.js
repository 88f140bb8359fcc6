/** Evaluates a request's conditions and ranges, as RFC 9110 defines them, and plans the response. */

/** @import { ByteRange } from '../errors.js' */

/**
 * @typedef {object} PlannedRequest
 * @property {string} method
 * @property {(name: string) => string | null | undefined} getHeader `name` is in lower case.
 */

/**
 * @typedef {object} Representation
 * @property {number} size
 * @property {string} [etag] Strong, with its quotes.
 * @property {Date} [modified]
 */

/**
 * @typedef {object} Plan
 * @property {200 | 206 | 304 | 412 | 416} status
 * @property {Record<string, string>} headers Validators, length and range. The caller adds the media type.
 * @property {ByteRange} [range] The bytes to send, for a 200 too. Without it the response has no body.
 */

/** The headers that make a write conditional. */
export const CONDITIONAL_HEADERS = ['if-match', 'if-none-match', 'if-unmodified-since']

const RANGE_SPEC = /^[ \t]*(?:(\d+)-(\d*)[ \t]*|-(\d+)[ \t]*)?$/
const ENTITY_TAG = /(W\/)?("[^"]*")/g

const IMF_DATE = /^[A-Z][a-z]{2}, (\d\d) ([A-Z][a-z]{2}) (\d{4}) (\d\d:\d\d:\d\d) GMT$/
const RFC_850_DATE = /^[A-Z][a-z]{2,5}day, (\d\d)-([A-Z][a-z]{2})-(\d\d) (\d\d:\d\d:\d\d) GMT$/
const ASCTIME_DATE = /^[A-Z][a-z]{2} ([A-Z][a-z]{2}) ([ \d]\d) (\d\d:\d\d:\d\d) (\d{4})$/

/**
 * Plans the response for a file that exists, in the order of RFC 9110, section 13.2.2. Several ranges
 * that do not merge into one get the whole file. Methods other than GET and HEAD always do.
 * @param {PlannedRequest} request
 * @param {Representation} representation
 * @returns {Plan}
 */
export function planResponse(request, { size, etag, modified }) {
  const { method } = request
  const time = toHttpTime(modified)
  /** @type {Record<string, string>} */
  const headers = { 'Accept-Ranges': 'bytes' }
  if (etag) headers.ETag = etag
  if (!Number.isNaN(time)) headers['Last-Modified'] = formatHttpDate(time)

  if (method === 'GET' || method === 'HEAD') {
    if (hasChanged(request, etag, time)) return { status: 412, headers: { ...headers, 'Content-Length': '0' } }
    const noneMatch = request.getHeader('if-none-match')
    const since = request.getHeader('if-modified-since')
    const isFresh = noneMatch ? matchesEntityTag(noneMatch, etag, 'weak') : since && time <= parseHttpDate(since)
    if (isFresh) return { status: 304, headers }
  }

  const rangeHeader = method === 'GET' && size > 0 ? request.getHeader('range') : undefined
  const ifRange = rangeHeader && request.getHeader('if-range')
  // Two versions can share a date, so a client may send one only if it has no ETag (section 13.1.5). Each response has one.
  const isCurrent = ifRange == null || ifRange === etag || parseHttpDate(ifRange) === time
  const ranges = rangeHeader && isCurrent ? parseRange(rangeHeader, size) : undefined
  if (ranges?.length === 0) {
    return { status: 416, headers: { ...headers, 'Content-Range': `bytes */${size}`, 'Content-Length': '0' } }
  }
  if (ranges?.length === 1) {
    const [range] = ranges
    headers['Content-Range'] = `bytes ${range.start}-${range.end}/${size}`
    headers['Content-Length'] = String(range.end - range.start + 1)
    return { status: 206, headers, range }
  }
  headers['Content-Length'] = String(size)
  if (method === 'HEAD' || size === 0) return { status: 200, headers }
  return { status: 200, headers, range: { start: 0, end: size - 1 } }
}

/**
 * Reads a Range header (RFC 9110, section 14).
 * @param {string} header
 * @param {number} size More than 0.
 * @returns {ByteRange[] | undefined} The ranges that can be satisfied: clamped, in order, and merged where adjacent or
 *   overlapping. Undefined if the header is malformed or has another unit.
 */
export function parseRange(header, size) {
  if (header.slice(0, 6).toLowerCase() !== 'bytes=') return undefined
  const ranges = []
  let isEmpty = true
  const specs = header.slice(6)
  // `split` is a slow runtime call, and nearly every request has one range.
  for (const spec of specs.includes(',') ? specs.split(',') : [specs]) {
    const match = RANGE_SPEC.exec(spec)
    if (!match) return undefined
    const [, first, last, suffix] = match
    if (first === undefined && suffix === undefined) continue
    isEmpty = false
    // A numeral too large to be exact is past the end of any file, so rounding it changes nothing.
    const start = suffix ? Math.max(0, size - Number(suffix)) : Number(first)
    const end = last ? Number(last) : Infinity
    if (end < start) return undefined
    if (start < size) ranges.push({ start, end: Math.min(end, size - 1) })
  }
  if (isEmpty) return undefined
  return ranges.length > 1 ? mergeRanges(ranges) : ranges
}

/**
 * @param {ByteRange[]} ranges
 * @returns {ByteRange[]}
 */
function mergeRanges(ranges) {
  const [first, ...others] = ranges.sort((a, b) => a.start - b.start)
  const merged = [first]
  for (const range of others) {
    const previous = merged[merged.length - 1]
    if (range.start > previous.end + 1) merged.push(range)
    else previous.end = Math.max(previous.end, range.end)
  }
  return merged
}

/**
 * The tags of an If-Match or If-None-Match header that can match a strong one.
 * @param {string} header
 * @param {'strong' | 'weak'} comparison
 * @returns {string[]} With their quotes, or only `*`.
 */
export function parseEntityTags(header, comparison) {
  if (header === '*') return ['*']
  return [...header.matchAll(ENTITY_TAG)].filter(([, weak]) => !weak || comparison === 'weak').map(([, , tag]) => tag)
}

/**
 * Whether an If-Match or If-None-Match header matches `etag`.
 * @param {string} header
 * @param {string | undefined} etag Strong, with its quotes.
 * @param {'strong' | 'weak'} comparison
 * @returns {boolean}
 */
function matchesEntityTag(header, etag, comparison) {
  return parseEntityTags(header, comparison).some((tag) => tag === '*' || tag === etag)
}

/**
 * Whether an If-None-Match header forbids replacing the file that has `etag`. Any member that is not an entity tag
 * does, such as an unquoted tag or the `*, *` of a repeated header.
 * @param {string} header
 * @param {string | undefined} etag Strong, with its quotes.
 * @returns {boolean}
 */
export function forbidsReplacement(header, etag) {
  return /[^ \t,]/.test(header.replaceAll(ENTITY_TAG, '')) || matchesEntityTag(header, etag, 'weak')
}

/**
 * Parses only the three HTTP date formats: `Date.parse` alone accepts almost any string.
 * @param {string | null | undefined} text
 * @returns {number} Milliseconds, or NaN, with which every comparison is false.
 */
export function parseHttpDate(text) {
  if (!text) return NaN
  if (IMF_DATE.test(text)) return Date.parse(text)
  if (ASCTIME_DATE.test(text)) return Date.parse(`${text} GMT`)
  const match = RFC_850_DATE.exec(text)
  if (!match) return NaN
  const [, day, month, shortYear, time] = match
  const latest = new Date().getUTCFullYear() + 50
  return Date.parse(`${day} ${month} ${latest - ((latest - Number(shortYear)) % 100)} ${time} GMT`)
}

/**
 * Rounds `modified` down to whole seconds, the resolution of HTTP dates.
 * @param {Date} [modified] A store without modification times returns the epoch, which counts as absent.
 * @returns {number} Milliseconds, or NaN if there is none.
 */
export const toHttpTime = (modified) => (modified?.getTime() ? Math.floor(modified.getTime() / 1000) * 1000 : NaN)

/** Caches the last formatted date, because consecutive requests are mostly for one file and formatting is slow. */
let lastDate = { time: NaN, text: '' }

/** @param {number} time */
function formatHttpDate(time) {
  if (time !== lastDate.time) lastDate = { time, text: new Date(time).toUTCString() }
  return lastDate.text
}

/**
 * Whether If-Match, or else If-Unmodified-Since, fails for a file that exists.
 * @param {PlannedRequest} request
 * @param {string | undefined} etag
 * @param {number} time From `toHttpTime`.
 * @returns {boolean}
 */
export function hasChanged(request, etag, time) {
  const match = request.getHeader('if-match')
  if (match) return !matchesEntityTag(match, etag, 'strong')
  const since = request.getHeader('if-unmodified-since')
  return since != null && time > parseHttpDate(since)
}
