// Validates media types that come from clients, and identifies those that a browser might execute.

import { parseLeadingValue } from './header-syntax.js'

export const UNKNOWN_TYPE = 'application/octet-stream'

const MAX_LENGTH = 255

/**
 * The types that a browser shows without running script on the page's origin. They are served with no sandbox, because
 * Chromium shows no PDF or video in one.
 */
const PASSIVE_TYPE_PATTERN =
  /^(?:(?:image|audio|video)\/(?![^;]*(?:xml|svg|html))[^;]+|application\/pdf|text\/plain) *(?:;|$)/i

/**
 * Whether `text` is exactly one media type, which all clients parse identically. Of a list such as `image/png,
 * text/html`, a browser would take the last.
 * @param {string} text
 * @returns {boolean}
 */
function isMediaType(text) {
  if (text.length > MAX_LENGTH || /[^ -~]|\\|;$/.test(text)) return false
  return /^[^/*]+\/[^/*]+$/.test(parseLeadingValue(text) ?? '')
}

/**
 * Sanitizes untrusted text, such as a file's metadata, for a Content-Type header. Malformed parameters are dropped and
 * the type is kept, since recorders in browsers write `video/webm;codecs=vp8,opus` without the quotes that it needs.
 * @param {string | null | undefined} text
 * @returns {string | undefined}
 */
export const sanitizeMediaType = (text) =>
  text ? [text.trim(), text.split(';', 1)[0].trim()].find(isMediaType) : undefined

/**
 * Whether a browser might run script in a file of this type. Every type is active unless it is known not to be.
 * @param {string} type A Content-Type.
 * @returns {boolean}
 */
export const isActiveContent = (type) => !(isMediaType(type) && PASSIVE_TYPE_PATTERN.test(type))
