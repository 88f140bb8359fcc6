// Guesses a file's media type from its name or its first bytes. The table of extensions is too large for a browser's
// bundle, so respond.js does not import this module.

import mime from 'mime-types'
import { sanitizeMediaType } from './media-type.js'

/** @import { Metadata } from '../format/metadata.js' */

/** The types that a page can execute. A file that was declared as plain text never becomes one of these. */
const EXECUTABLE_TYPE_PATTERN = /[/+](?:html|xml|javascript|css|wasm)$/
const TEXT_TYPE_PATTERN = /^text\/|[/+]json$/

/**
 * @param {string} [path]
 * @returns {string | undefined}
 */
const lookupTypeByExtension = (path = '') => mime.lookup(/[^/](\.[^./]+)$/.exec(path)?.[1] ?? '') || undefined

/**
 * The type of a form's part that came as `text/plain`. multer also reports that for a part whose type is missing or
 * malformed, so the name is better evidence.
 * @param {string} id
 * @param {string | undefined} name
 * @returns {string | undefined} Undefined if neither has a known extension.
 */
export function guessPlainPartType(id, name) {
  const type = lookupTypeByExtension(name) ?? lookupTypeByExtension(id)
  return type && EXECUTABLE_TYPE_PATTERN.test(type) ? 'text/plain' : type
}

/**
 * The Content-Type of a stored file: its metadata's, else by the extension of its id, then of its name.
 * @param {string} id
 * @param {Metadata} metadata
 * @returns {string | undefined}
 */
export function resolveContentType(id, { type, name }) {
  let resolvedType = sanitizeMediaType(type) ?? lookupTypeByExtension(id) ?? lookupTypeByExtension(name)
  if (type === 'text/plain' && name) {
    // A stored `text/plain` may be multer's default for a part of unknown type. A name overrides it only for a binary
    // format.
    const typeFromName = guessPlainPartType(id, name)
    if (typeFromName && !TEXT_TYPE_PATTERN.test(typeFromName)) resolvedType = typeFromName
  }
  return (resolvedType && mime.contentType(resolvedType)) || undefined
}

/**
 * The offset, the signature and the type of each format that browsers record in. A recording's own type lists its codecs
 * without the quotes that they need, so multer drops it as malformed.
 */
const RECORDING_SIGNATURES = /** @type {const} */ ([
  [0, '\x1a\x45\xdf\xa3', 'video/webm'],
  [0, 'OggS\0', 'audio/ogg'],
  [4, 'ftyp', 'video/mp4'],
])

export const SIGNATURE_BYTES = 8

/**
 * Detects a recording's type from its first bytes. Its name is uninformative, since in a form it defaults to "blob".
 * @param {Uint8Array} head The first `SIGNATURE_BYTES`, or more.
 * @returns {string | undefined}
 */
export function detectRecordingType(head) {
  const text = String.fromCharCode(...head.subarray(0, SIGNATURE_BYTES))
  return RECORDING_SIGNATURES.find(([offset, signature]) => text.startsWith(signature, offset))?.[2]
}
