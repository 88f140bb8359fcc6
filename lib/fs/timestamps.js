// Modification times with nanosecond precision.

/**
 * A time as in `struct timespec`.
 * @typedef {object} Timestamp
 * @property {number} mtime Whole seconds since 1970, rounded down.
 * @property {number} [nanoseconds] The fraction, from 0 to 999,999,999. Undefined if only the seconds were recorded.
 */

const NANOSECONDS_PER_SECOND = 1_000_000_000n

/**
 * @param {bigint} time Nanoseconds since 1970.
 * @returns {Required<Timestamp>}
 */
export function splitNanoseconds(time) {
  const fraction = ((time % NANOSECONDS_PER_SECOND) + NANOSECONDS_PER_SECOND) % NANOSECONDS_PER_SECOND
  return { mtime: Number((time - fraction) / NANOSECONDS_PER_SECOND), nanoseconds: Number(fraction) }
}

/**
 * @param {bigint} time Nanoseconds since 1970.
 * @returns {string | undefined} ISO 8601 in UTC, with 3 or 9 decimals. Undefined if no Date can hold the time.
 */
export function formatIsoTime(time) {
  const { mtime, nanoseconds } = splitNanoseconds(time)
  const decimals = String(nanoseconds).padStart(9, '0').replace(/0{6}$/, '')
  return new Date(mtime * 1000).toJSON()?.replace('.000Z', `.${decimals}Z`)
}

/**
 * @param {string} text ISO 8601.
 * @returns {Timestamp | undefined} Rounded down. Undefined if `text` is malformed.
 */
export function parseIsoTime(text) {
  const milliseconds = Date.parse(text)
  if (Number.isNaN(milliseconds)) return undefined
  const [, decimals = ''] = /\.(\d{1,9})/.exec(text) ?? []
  return { mtime: Math.floor(milliseconds / 1000), nanoseconds: Number(decimals.padEnd(9, '0')) }
}
