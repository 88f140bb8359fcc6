/** Reads and writes the bytes of a container's header, as docs/format.md lays them out. */

import { TOOL_OUTPUT_HINTS } from '#errors'
import { hmac, hmacMatches, randomBytes, sha256 } from '#primitives'
import { areBytesEqual, toDataView } from '../bytes.js'
import { ChunkcryptError } from '../errors.js'
import { getFrameOverhead, MAX_CHUNK_SIZE, MIN_CHUNK_SIZE } from './frames.js'
import { MAX_SEALED_METADATA, MIN_SEALED_METADATA } from './metadata.js'
import { hasValidSize } from './slots.js'

/** @import { CipherName } from '../crypto/contract.js' */
/** @import { Slot } from './slots.js' */

/**
 * A well-formed header with a valid checksum. Nothing in it is authentic until its MAC is verified.
 * @typedef {object} Header
 * @property {Uint8Array} bytes The whole header. The other byte fields are views into this.
 * @property {Uint8Array} preamble The first bytes, with the settings and the salt. A rekey never changes them.
 * @property {CipherName} cipher
 * @property {boolean} bound Whether it needs a context.
 * @property {boolean} signed Whether its frames and metadata have signatures.
 * @property {number} chunkSize
 * @property {number} overhead How many bytes longer a frame is than its chunk.
 * @property {Slot[]} slots
 * @property {Uint8Array} sealedMetadata Empty if there is no metadata.
 */

/** @typedef {Pick<Header, 'preamble' | 'slots' | 'sealedMetadata'>} HeaderContent */

/**
 * The ciphers, in the order of their numbers in the header, which start at 1.
 * @type {CipherName[]}
 */
export const CIPHERS = ['secretbox', 'aes-ctr', 'aes-gcm']
export const VERSION = 1
const PREAMBLE_BYTES = 48
/** The number of leading bytes needed to determine the header's length. */
export const PREFIX_BYTES = 53
/** Most headers fit in this many bytes, and so cost one read. */
export const FIRST_READ_BYTES = 4096
export const MAX_HEADER_BYTES = 2 ** 20
/** Padding reserved for more slots, so that a rekey need not move the frames. */
export const SPARE_BYTES = 512

const MAGIC = Uint8Array.of(0x89, 0x43, 0x43, 0x52, 0x0d, 0x0a, 0x1a, 0x0a)
const FIELD_OFFSETS = { version: 8, cipher: 9, flags: 10, chunkSize: 12, salt: 16, length: 48, slotCount: 52 }
const BOUND_FLAG = 1
const SIGNED_FLAG = 2
const MIN_HEADER_BYTES = 100
const CHECKSUM_BYTES = 8
/** A header ends with its MAC and its checksum. */
const TRAILER_BYTES = 32 + CHECKSUM_BYTES

/**
 * Signatures of files that are commonly mistaken for a container. Each character of a pattern matches one byte.
 * @type {[RegExp, string][]}
 */
const FILE_SIGNATURE_HINTS = [
  [/^$/, 'It is empty. Check the command that made it.'],
  [/^\s*<(!doctype|html|\?xml)/i, 'It is a web page, perhaps an error page. Fetch it again.'],
]

/**
 * @param {Uint8Array} start The first bytes of an input that lacks the magic number.
 * @returns {ChunkcryptError}
 */
function createNotAContainerError(start) {
  const text = String.fromCharCode(...start.subarray(0, 32))
  const cause =
    [...FILE_SIGNATURE_HINTS, ...TOOL_OUTPUT_HINTS].find(([pattern]) => pattern.test(text))?.[1] ??
    'Check that it is the encrypted file.'
  return new ChunkcryptError('NOT_A_CONTAINER', `This is not a chunkcrypt container. ${cause}`)
}

/**
 * @param {string} detail
 * @returns {ChunkcryptError}
 */
export const createHeaderDamagedError = (detail) =>
  new ChunkcryptError('HEADER_DAMAGED', `The container's header is damaged: ${detail}. Use another copy.`)

/**
 * @param {string} feature
 * @returns {ChunkcryptError}
 */
const createUnsupportedError = (feature) =>
  new ChunkcryptError(
    'UNSUPPORTED',
    `The container uses ${feature}, which this release cannot read. Upgrade chunkcrypt.`,
  )

const createTruncatedHeaderError = () =>
  new ChunkcryptError('TRUNCATED', 'The container is truncated inside its header. Copy it again.')

/** @type {(bytes: Uint8Array) => Promise<Uint8Array>} */
const computeChecksum = async (bytes) => (await sha256(bytes.subarray(0, -CHECKSUM_BYTES))).subarray(0, CHECKSUM_BYTES)

/**
 * Whether `start` begins with the container magic number.
 * @param {Uint8Array} start At least its first 8 bytes, or the entire input if shorter.
 * @returns {boolean}
 */
export const hasMagic = (start) => areBytesEqual(start.subarray(0, MAGIC.length), MAGIC)

/**
 * @param {Uint8Array} start At least PREFIX_BYTES of a container, or the entire input if shorter.
 * @returns {number}
 */
export function getHeaderLength(start) {
  if (!hasMagic(start)) throw createNotAContainerError(start)
  if (start.length < PREFIX_BYTES) throw createTruncatedHeaderError()
  if (start[FIELD_OFFSETS.version] !== VERSION)
    throw createUnsupportedError(`format version ${start[FIELD_OFFSETS.version]}`)
  const length = toDataView(start).getUint32(FIELD_OFFSETS.length)
  if (length < MIN_HEADER_BYTES || length > MAX_HEADER_BYTES)
    throw createHeaderDamagedError(`its length (${length}) is out of range`)
  return length
}

/**
 * @param {Uint8Array} start At least the header of a container, or the entire input if shorter.
 * @returns {Promise<Header>}
 */
export async function parseHeader(start) {
  const length = getHeaderLength(start)
  if (start.length < length) throw createTruncatedHeaderError()
  const bytes = start.subarray(0, length)
  if (!areBytesEqual(await computeChecksum(bytes), bytes.subarray(-CHECKSUM_BYTES))) {
    throw createHeaderDamagedError(`container bytes 0-${length - 1} do not match their checksum`)
  }
  const cipher = CIPHERS[bytes[FIELD_OFFSETS.cipher] - 1]
  const flags = toDataView(bytes).getUint16(FIELD_OFFSETS.flags)
  const chunkSize = toDataView(bytes).getUint32(FIELD_OFFSETS.chunkSize)
  if (!cipher) throw createUnsupportedError(`cipher ${bytes[FIELD_OFFSETS.cipher]}`)
  if (flags > (BOUND_FLAG | SIGNED_FLAG)) throw createUnsupportedError(`a feature (header flags ${flags})`)
  if (chunkSize < MIN_CHUNK_SIZE || chunkSize > MAX_CHUNK_SIZE)
    throw createHeaderDamagedError(`its chunk size (${chunkSize}) is out of range`)
  const preamble = bytes.subarray(0, PREAMBLE_BYTES)
  const { slots, sealedMetadata, padding } = parseBody(bytes)
  if (padding.some((byte) => byte !== 0)) throw createHeaderDamagedError('its padding is not zero')
  const [bound, signed] = [(flags & BOUND_FLAG) !== 0, (flags & SIGNED_FLAG) !== 0]
  const overhead = getFrameOverhead(signed)
  return { bytes, preamble, cipher, bound, signed, chunkSize, overhead, slots, sealedMetadata }
}

/**
 * Recomputes the derived parts of a header: its padding and its checksum. Only the MAC can then verify that nothing
 * else was damaged.
 * @param {Uint8Array} start As for `parseHeader`. The repair is made on a copy.
 * @returns {Promise<Header>}
 */
export async function repairHeader(start) {
  const bytes = new Uint8Array(start.subarray(0, getHeaderLength(start)))
  parseBody(bytes).padding.fill(0)
  bytes.set(await computeChecksum(bytes), bytes.length - CHECKSUM_BYTES)
  return parseHeader(bytes)
}

/**
 * @param {Uint8Array} bytes
 * @returns {Pick<Header, 'slots' | 'sealedMetadata'> & { padding: Uint8Array }}
 */
function parseBody(bytes) {
  let remaining = bytes.subarray(PREFIX_BYTES, -TRAILER_BYTES)
  /** @param {number} length */
  const readField = (length) => {
    if (length > remaining.length) throw createHeaderDamagedError('a field runs past its end')
    const field = remaining.subarray(0, length)
    remaining = remaining.subarray(length)
    return field
  }
  const slots = Array.from({ length: bytes[FIELD_OFFSETS.slotCount] }, () => ({
    type: readField(1)[0],
    body: readField(toDataView(readField(2)).getUint16(0)),
  }))
  if (slots.length === 0 || !slots.every(hasValidSize)) throw createHeaderDamagedError('its key slots are malformed')
  const sealedMetadata = readField(toDataView(readField(4)).getUint32(0))
  const { length } = sealedMetadata
  if (length > 0 && (length < MIN_SEALED_METADATA || length > MAX_SEALED_METADATA)) {
    throw createHeaderDamagedError(`its metadata length (${length}) is out of range`)
  }
  return { slots, sealedMetadata, padding: remaining }
}

/**
 * @param {Header} header
 * @param {Uint8Array} headerKey
 * @returns {Promise<boolean>}
 */
export async function isAuthentic({ bytes }, headerKey) {
  return hmacMatches(headerKey, bytes.subarray(0, -TRAILER_BYTES), bytes.subarray(-TRAILER_BYTES, -CHECKSUM_BYTES))
}

/**
 * @param {Pick<Header, 'cipher' | 'bound' | 'chunkSize'> & { signed?: boolean }} settings
 * @returns {Uint8Array}
 */
export function createPreamble({ cipher, bound, signed, chunkSize }) {
  const preamble = new Uint8Array(PREAMBLE_BYTES)
  preamble.set(MAGIC)
  preamble[FIELD_OFFSETS.version] = VERSION
  preamble[FIELD_OFFSETS.cipher] = CIPHERS.indexOf(cipher) + 1
  toDataView(preamble).setUint16(FIELD_OFFSETS.flags, (bound ? BOUND_FLAG : 0) | (signed ? SIGNED_FLAG : 0))
  toDataView(preamble).setUint32(FIELD_OFFSETS.chunkSize, chunkSize)
  preamble.set(randomBytes(PREAMBLE_BYTES - FIELD_OFFSETS.salt), FIELD_OFFSETS.salt)
  return preamble
}

/**
 * The length of a header with no spare bytes.
 * @param {HeaderContent} content
 * @returns {number}
 */
export function getMinHeaderLength({ slots, sealedMetadata }) {
  const slotBytes = slots.reduce((sum, { body }) => sum + 3 + body.length, 0)
  return Math.max(MIN_HEADER_BYTES, PREFIX_BYTES + slotBytes + 4 + sealedMetadata.length + TRAILER_BYTES)
}

/**
 * @param {HeaderContent} content
 * @param {number} length At least `getMinHeaderLength(content)`.
 * @param {Uint8Array} headerKey
 * @returns {Promise<Uint8Array>}
 */
export async function encodeHeader({ preamble, slots, sealedMetadata }, length, headerKey) {
  if (length > MAX_HEADER_BYTES) throw new ChunkcryptError('LIMIT', 'A header takes at most 1 MiB. Use fewer keys.')
  const bytes = new Uint8Array(length)
  const view = toDataView(bytes)
  bytes.set(preamble)
  view.setUint32(FIELD_OFFSETS.length, length)
  bytes[FIELD_OFFSETS.slotCount] = slots.length
  let offset = PREFIX_BYTES
  for (const { type, body } of slots) {
    bytes[offset] = type
    view.setUint16(offset + 1, body.length)
    bytes.set(body, offset + 3)
    offset += 3 + body.length
  }
  view.setUint32(offset, sealedMetadata.length)
  bytes.set(sealedMetadata, offset + 4)
  bytes.set(await hmac(headerKey, bytes.subarray(0, -TRAILER_BYTES)), length - TRAILER_BYTES)
  bytes.set(await computeChecksum(bytes), length - CHECKSUM_BYTES)
  return bytes
}
