import { randomBytes } from '#primitives'
import { checkInteger, checkObject, createTypeError } from '../arguments.js'
import { concatBytes, decodeText, encodeUtf8 } from '../bytes.js'
import { openBox, sealBox } from '../crypto/header-ciphers.js'
import { NONCE_BYTES, TAG_BYTES } from '../crypto/contract.js'
import { ChunkcryptError, quote } from '../errors.js'

/**
 * A container's description of its content. The file's writer controls it, so treat it as untrusted input.
 * @typedef {object} Metadata
 * @property {string} [name]
 * @property {string} [type] A media type.
 * @property {string} [modified] ISO 8601, in UTC.
 * @property {number} [mode]
 * @property {Record<string, any>} [user] The application's own JSON.
 */

/** @typedef {Omit<Metadata, 'modified'> & { modified?: string | Date }} MetadataInput */

export const MIN_SEALED_METADATA = NONCE_BYTES + TAG_BYTES
export const MAX_SEALED_METADATA = 65536
const MAX_JSON_BYTES = MAX_SEALED_METADATA - MIN_SEALED_METADATA
const PADDING_STEP = 64

/**
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
const isObject = (value) => typeof value === 'object' && value !== null && !Array.isArray(value)
/** @type {(value: unknown) => boolean} */
const isString = (value) => typeof value === 'string'

/** @type {(value: unknown) => boolean} A test runner's sandbox has its own Date, which fails `instanceof`. */
const isDate = (value) => Object.prototype.toString.call(value) === '[object Date]'

/** @param {number} limit */
const createMetadataLimitError = (limit) =>
  new ChunkcryptError('LIMIT', `Metadata takes at most ${limit} bytes as JSON. Store the rest as data.`)

const FIELD_VALIDATORS = { name: isString, type: isString, modified: isString, mode: Number.isInteger, user: isObject }

/**
 * Validates `metadata` and serializes it immediately, so that later changes to the object have no effect.
 * @param {MetadataInput} [metadata]
 * @returns {string}
 */
export function metadataToJson(metadata = {}) {
  const { name, type, modified, mode, user, ...unknownFields } = checkObject('metadata', metadata)
  for (const field of Object.keys(unknownFields)) {
    throw new TypeError(`"metadata" has no field ${quote(field)}. Put your own fields in "metadata.user".`)
  }
  if (name !== undefined && !isString(name)) throw createTypeError('metadata.name', 'a string', name)
  if (type !== undefined && !isString(type)) throw createTypeError('metadata.type', 'a string', type)
  if (mode !== undefined) checkInteger('metadata.mode', mode, 0, 0xffffffff)
  if (user !== undefined && !isObject(user?.toJSON?.() ?? user))
    throw createTypeError('metadata.user', 'an object', user)
  let json
  try {
    json = JSON.stringify({ name, type, modified: modified === undefined ? undefined : toUtc(modified), mode, user })
  } catch (error) {
    throw error instanceof RangeError ? new ChunkcryptError('LIMIT', 'Metadata is nested too deeply.') : error
  }
  if (encodeUtf8(json).length > MAX_JSON_BYTES) throw createMetadataLimitError(MAX_JSON_BYTES)
  return json
}

/**
 * Adds fields that are sealed with the metadata, but that readers do not show, such as `id`.
 * @param {string} json From `metadataToJson`.
 * @param {Record<string, unknown>} reservedFields
 * @returns {string}
 */
export const addReservedFields = (json, reservedFields) => JSON.stringify({ ...JSON.parse(json), ...reservedFields })

/**
 * @param {string | Date} time
 * @returns {string}
 */
function toUtc(time) {
  // Without a zone, or in another form, a string means different instants on different machines.
  const isUnambiguous =
    isDate(time) || (typeof time === 'string' && /^[+-]?\d+-\d\d-\d\d(T.+(Z|[+-]\d\d:\d\d))?$/.test(time))
  if (!isUnambiguous || Number.isNaN(new Date(time).getTime())) {
    throw createTypeError('metadata.modified', 'a valid Date, or an ISO 8601 time with its zone', time)
  }
  return typeof time === 'string' && time.endsWith('Z') ? time : new Date(time).toISOString()
}

/**
 * Pads the JSON with spaces, to obscure its length, and seals it.
 * @param {string} json
 * @param {Uint8Array} key It is zeroed after its use.
 * @param {{ revised?: boolean }} [options] `revised` is for metadata that replaces earlier metadata. It is padded to an
 *   odd length, which lets `computeEtag` detect the change without a key.
 * @returns {Promise<Uint8Array>}
 */
export async function sealMetadata(json, key, { revised = false } = {}) {
  const text = encodeUtf8(json)
  const odd = Number(revised)
  const length = Math.min(Math.ceil((text.length + odd) / PADDING_STEP) * PADDING_STEP, MAX_JSON_BYTES) - odd
  if (text.length > length) {
    key.fill(0)
    throw createMetadataLimitError(length)
  }
  const padded = new Uint8Array(length)
  padded.fill(0x20).set(text)
  const nonce = randomBytes(NONCE_BYTES)
  return concatBytes([nonce, await sealBox(key, nonce, padded)])
}

/**
 * Returns every stored field, including unknown ones.
 * @param {Uint8Array} sealed
 * @param {Uint8Array} key It is zeroed after its use.
 * @returns {Promise<Record<string, unknown> | null>} Null if it does not open, or is not a serializable JSON object.
 */
export async function openMetadata(sealed, key) {
  const text = await openBox(key, sealed.subarray(0, NONCE_BYTES), sealed.subarray(NONCE_BYTES))
  try {
    const fields = text && JSON.parse(decodeText(text, { fatal: true }))
    // JSON.parse accepts any depth, but JSON.stringify can overflow the stack, as it would have for the writer.
    return isObject(fields) && JSON.stringify(fields) ? fields : null
  } catch {
    return null
  }
}

/**
 * Drops reserved names, and fields of the wrong type.
 * @param {Record<string, unknown>} fields
 * @returns {Metadata}
 */
export function pickKnownFields(fields) {
  const present = Object.entries(FIELD_VALIDATORS).filter(([name, isValid]) => isValid(fields[name]))
  return Object.fromEntries(present.map(([name]) => [name, fields[name]]))
}
