// Encodes and decodes a tar's header blocks. The base format is ustar. What its fixed fields cannot hold goes into
// extended headers before the entry's own block: pax records, or GNU's long names. encode-entry.js puts them together.

/** @import { RawName } from '../../fs/names.js' */

/** @typedef {'file' | 'folder' | 'symlink' | 'hardlink' | 'fifo' | 'device' | 'unknown'} EntryType */
/** @typedef {{ kind: 'character' | 'block', major: number, minor: number }} Device */

/**
 * The metadata of one tar entry.
 * @typedef {object} Header
 * @property {RawName} name Has no leading or trailing slash. May contain `..`.
 * @property {EntryType} type
 * @property {number} mode
 * @property {number} mtime Whole seconds since 1970, rounded down.
 * @property {number} [nanoseconds] The fraction of the mtime. Undefined if the tar records only seconds.
 * @property {number} size The file's length, holes included.
 * @property {RawName} target What a link points to. It is empty for other types.
 * @property {number} [uid]
 * @property {number} [gid]
 * @property {RawName} user Empty if it is not known.
 * @property {RawName} group
 * @property {Device} [device]
 * @property {number[]} [runs] Only for a sparse file: the position and the length of each part that holds data.
 * @property {[name: RawName, value: RawName][]} [xattrs] The extended attributes, apart from the two that hold ACLs.
 * @property {RawName} [acl] The access ACL, as text.
 * @property {RawName} [defaultAcl] The default ACL of a directory, as text.
 * @property {boolean} [isFollowedLink] Set for an input that was read through a symbolic link of this name.
 * @property {boolean} [isParent] Set for a directory that is stored only because an input lies below it.
 */

export const TAR_BLOCK_BYTES = 512
export const FLAGS_WITHOUT_CONTENTS = '123456'
export const EXTENSION_FLAGS = 'xXgLK'
/** The largest extended header that the common readers accept. */
export const MAX_EXTENSION_BYTES = 2 ** 20
/** The most runs that a sparse file's map may have. */
export const MAX_SPARSE_RUNS = 2 ** 20

export const NAME_BYTES = 100
export const OWNER_BYTES = 32
const EXTENSION_NAMES = { x: 'PaxHeader', g: 'pax_global_header', L: '././@LongLink', K: '././@LongLink' }
const GLOBAL_HEADER_NAME = Buffer.from(`${EXTENSION_NAMES.g}\0`)
const CHECKSUM_OFFSET = 148
const checksumBuffer = new Uint8Array(TAR_BLOCK_BYTES)
const checksumWords = new Int32Array(checksumBuffer.buffer)

/** @type {(size: number) => number} */
export const getPaddingLength = (size) => (TAR_BLOCK_BYTES - (size % TAR_BLOCK_BYTES)) % TAR_BLOCK_BYTES
/** @type {(size: number) => number} */
export const roundUpToBlock = (size) => size + getPaddingLength(size)

/** @type {(bytes: Buffer, offset: number) => boolean} Whether a block at `offset` is named as an index page's header. */
export const hasGlobalHeaderName = (bytes, offset) =>
  bytes[offset] === GLOBAL_HEADER_NAME[0] &&
  GLOBAL_HEADER_NAME.equals(bytes.subarray(offset, offset + GLOBAL_HEADER_NAME.length))

/** @type {(bytes: Buffer) => boolean} Whether a block is named as chunkcrypt's pax header. Other tars add the entry's name. */
export const hasOwnPaxHeaderName = (bytes) =>
  bytes.toString('latin1', 0, NAME_BYTES).startsWith(`${EXTENSION_NAMES.x}\0`)

/**
 * @param {Pick<Header, 'size' | 'runs'>} header
 * @returns {number} How many bytes of the file's contents the tar holds. Holes are not stored.
 */
export function getStoredContentSize({ size, runs }) {
  return runs ? runs.reduce((sum, value, index) => (index % 2 === 1 ? sum + value : sum), 0) : size
}

/** @type {(entry: Header) => Date} A time that no Date can hold becomes 1970. */
export function getModifiedDate({ mtime, nanoseconds = 0 }) {
  const time = new Date(mtime * 1000 + Math.floor(nanoseconds / 1e6))
  return Number.isNaN(time.getTime()) ? new Date(0) : time
}

/** @type {(value: number, width: number) => boolean} A numeric field has 7 or 11 octal digits, and then a NUL. */
export const fitsOctal = (value, width) => value >= 0 && value < (width === 12 ? 2 ** 33 : 2 ** 21)
/** @type {(name: RawName) => boolean} Whether `name` may be the prefix of a longer name stored in an extended header. */
export const isPossiblyTruncated = (name) => name.length >= NAME_BYTES - 1

/**
 * Writes `value` as `digitCount` ASCII digits, with leading zeros.
 * @param {Buffer} bytes
 * @param {number} offset
 * @param {number} digitCount
 * @param {number} value
 * @param {8 | 10} radix
 * @returns {number} The sum of the bytes that were written, less that of the bytes that they replace.
 */
export function writeDigits(bytes, offset, digitCount, value, radix) {
  let sum = 0
  for (let index = offset + digitCount - 1; index >= offset; index--) {
    const quotient = Math.floor(value / radix)
    sum -= bytes[index]
    sum += bytes[index] = 48 + value - quotient * radix
    value = quotient
  }
  return sum
}

/**
 * Writes a number in octal, or in GNU's base 256 if the field is too narrow for that.
 * @param {Buffer} block
 * @param {number} offset
 * @param {number} width
 * @param {number} value
 * @returns {number} The sum of the bytes that were written.
 */
function writeNumber(block, offset, width, value) {
  if (fitsOctal(value, width)) return writeDigits(block, offset, width - 1, value, 8)
  let sum = 0
  for (let index = offset + width - 1, remainingBits = BigInt(value); index >= offset; index--, remainingBits >>= 8n) {
    sum += block[index] = Number(remainingBits & 255n) | (index === offset ? 0x80 : 0)
  }
  return sum
}

/** @type {(byte: number) => boolean} */
const isSpace = (byte) => byte === 32 || (byte >= 9 && byte <= 13)

/**
 * @param {Buffer} block
 * @param {number} offset
 * @param {number} width
 * @returns {number | undefined} Undefined if the field is blank, and NaN if it holds no number.
 */
function readNumber(block, offset, width) {
  const end = offset + width
  if (block[offset] & 0x80) {
    return Number(BigInt.asIntN(8 * width - 1, BigInt(`0x${block.toString('hex', offset, end)}`)))
  }
  // Some old programs start a field with a NUL when the field before it overflows.
  if (block[offset] === 0) offset++
  while (offset < end && isSpace(block[offset])) offset++
  let value
  for (; offset < end && block[offset] >= 48 && block[offset] < 56; offset++)
    value = (value ?? 0) * 8 + block[offset] - 48
  return offset === end || block[offset] === 0 || isSpace(block[offset]) ? value : NaN
}

/**
 * Sums a block's bytes, counting the checksum field as spaces. Adds four bytes at a time, as two pairs, because this
 * dominates the cost of reading a small file's header.
 * @param {Buffer} block
 */
function computeChecksum(block) {
  checksumBuffer.set(block)
  checksumBuffer.fill(32, CHECKSUM_OFFSET, CHECKSUM_OFFSET + 8)
  let sum = 0
  for (let index = 0; index < TAR_BLOCK_BYTES / 4; index++) {
    const pairs = (checksumWords[index] & 0xff00ff) + ((checksumWords[index] >>> 8) & 0xff00ff)
    sum += (pairs & 0xffff) + (pairs >>> 16)
  }
  return sum
}

/**
 * For strings this short, a loop is faster than `Buffer#write`.
 * @param {Buffer} block
 * @param {number} offset
 * @param {RawName} text
 * @returns {number} The sum of the bytes that were written.
 */
function writeText(block, offset, text = '') {
  let sum = 0
  for (let index = 0; index < text.length; index++) sum += block[offset + index] = text.charCodeAt(index)
  return sum
}

/**
 * @param {string} flag The type of the entry, as ustar spells it.
 * @param {string} name
 * @param {Partial<Header>} fields The caller has made sure that each text fits its field.
 * @param {Buffer} [block] The output, which must start with a block of zeros.
 * @returns {Buffer}
 */
export function encodeBlock(flag, name, fields, block = Buffer.allocUnsafe(TAR_BLOCK_BYTES).fill(0)) {
  const { mode = 0o644, uid = 0, gid = 0, size = 0, mtime = 0, target, user, group, device } = fields
  // The checksum counts its own field as eight spaces.
  let sum = 8 * 32
  sum += writeText(block, 0, name)
  sum += writeNumber(block, 100, 8, mode)
  sum += writeNumber(block, 108, 8, uid)
  sum += writeNumber(block, 116, 8, gid)
  sum += writeNumber(block, 124, 12, size)
  sum += writeNumber(block, 136, 12, mtime)
  sum += writeText(block, 156, flag)
  sum += writeText(block, 157, target)
  sum += writeText(block, 257, 'ustar\x0000')
  sum += writeText(block, 265, user)
  sum += writeText(block, 297, group)
  if (device) sum += writeNumber(block, 329, 8, device.major) + writeNumber(block, 337, 8, device.minor)
  writeNumber(block, CHECKSUM_OFFSET, 7, sum)
  block[CHECKSUM_OFFSET + 7] = 32
  return block
}

/**
 * Replaces the name, size and mtime in a block from `encodeBlock`, and updates its checksum.
 * @param {Buffer} block Its size and mtime are in octal.
 * @param {Header} header `name` fits its field, and `size` and `mtime` fit theirs in octal.
 */
export function overwriteBlockFields(block, { name, size, mtime }) {
  let sum = 0
  for (let index = CHECKSUM_OFFSET; block[index] !== 0; index++) sum = sum * 8 + block[index] - 48
  for (let index = 0; index < name.length || block[index] !== 0; index++) {
    sum -= block[index]
    sum += block[index] = index < name.length ? name.charCodeAt(index) : 0
  }
  sum += writeDigits(block, 124, 11, size, 8) + writeDigits(block, 136, 11, mtime, 8)
  writeDigits(block, CHECKSUM_OFFSET, 6, sum, 8)
}

/**
 * An extended header: a block, and the text that follows it.
 * @param {'x' | 'g' | 'L' | 'K'} flag
 * @param {RawName} text
 * @param {number} [trailingBytes] Appends this many zeros, for the caller to fill.
 * @returns {Buffer}
 */
export function encodeExtension(flag, text, trailingBytes = 0) {
  const bytes = Buffer.allocUnsafe(TAR_BLOCK_BYTES + roundUpToBlock(text.length) + trailingBytes).fill(0)
  encodeBlock(flag, EXTENSION_NAMES[flag], { size: text.length }, bytes)
  bytes.write(text, TAR_BLOCK_BYTES, 'latin1')
  return bytes
}

/**
 * @param {Buffer} bytes
 * @returns {RawName} The text up to the first NUL.
 */
export function readTextField(bytes, offset = 0, width = bytes.length) {
  let end = offset
  while (end < offset + width && bytes[end] !== 0) end++
  if (end - offset > 8) return bytes.toString('latin1', offset, end)
  // For strings this short, a loop is faster.
  let text = ''
  while (offset < end) text += String.fromCharCode(bytes[offset++])
  return text
}

/** @param {Buffer} block */
export function hasValidChecksum(block) {
  const checksum = readNumber(block, CHECKSUM_OFFSET, 8)
  const sum = computeChecksum(block)
  // Some old programs summed signed bytes.
  return checksum === sum || (Boolean(checksum) && checksum === sum - 256 * block.filter((byte) => byte > 127).length)
}

/**
 * Returns the raw fields of one block. Preceding extended headers may override them.
 * @param {Buffer} block
 * @returns Undefined if the block is not a valid header.
 */
export function decodeBlock(block) {
  if (!hasValidChecksum(block)) return undefined
  const { flag, size } = readEntryLayout(block)
  if (!Number.isSafeInteger(size) || size < 0) return undefined
  const isDevice = block[156] === 0x33 || block[156] === 0x34
  const magic = readTextField(block, 257, 6)
  const prefix = magic === 'ustar' ? readTextField(block, 345, 155) : ''
  const hasOwners = magic.startsWith('ustar')
  return {
    flag,
    name: (prefix && `${prefix}/`) + readTextField(block, 0, NAME_BYTES),
    target: readTextField(block, 157, NAME_BYTES),
    size,
    mode: (readNumber(block, 100, 8) ?? 0) & 0o7777,
    uid: readNumber(block, 108, 8),
    gid: readNumber(block, 116, 8),
    mtime: readNumber(block, 136, 12),
    user: hasOwners ? readTextField(block, 265, OWNER_BYTES) : '',
    group: hasOwners ? readTextField(block, 297, OWNER_BYTES) : '',
    major: isDevice ? (readNumber(block, 329, 8) ?? 0) : 0,
    minor: isDevice ? (readNumber(block, 337, 8) ?? 0) : 0,
  }
}

/**
 * Reads the fields that determine where the next header starts. It does not validate `block`.
 * @param {Buffer} block
 */
export function readEntryLayout(block) {
  return { flag: block[156] === 0 ? '0' : String.fromCharCode(block[156]), size: readNumber(block, 124, 12) ?? 0 }
}

/**
 * The part of an old GNU sparse file's map that one block holds.
 * @param {Buffer} block The entry's header, or one of the blocks that continue it.
 * @param {boolean} isHeader
 * @returns {{ map: number[], continues: boolean, size?: number }} `map` has a position and a length for each run.
 */
export function decodeSparseBlock(block, isHeader) {
  const [start, end] = isHeader ? [386, 482] : [0, 504]
  const map = []
  for (let offset = start; offset < end && block[offset + 12] !== 0; offset += 24) {
    map.push(readNumber(block, offset, 12) ?? NaN, readNumber(block, offset + 12, 12) ?? NaN)
  }
  return { map, continues: block[end] !== 0, size: isHeader ? readNumber(block, 483, 12) : undefined }
}

/** @type {(bytes: Buffer) => boolean} */
export const isTarHeader = (bytes) => bytes.length === TAR_BLOCK_BYTES && decodeBlock(bytes) !== undefined
