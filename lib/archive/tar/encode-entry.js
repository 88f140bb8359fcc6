// Encodes all the headers of one entry: its own block, and before it the extended headers for what the block cannot hold.

import { isAscii, tryDecodeUtf8 } from '../../fs/names.js'
import { formatTrivialAcl } from '../acl.js'
import {
  encodeBlock,
  encodeExtension,
  fitsOctal,
  MAX_EXTENSION_BYTES,
  NAME_BYTES,
  OWNER_BYTES,
  roundUpToBlock,
  getStoredContentSize,
  TAR_BLOCK_BYTES,
} from './blocks.js'
import { encodeRecord, FOLLOWED_LINK_COMMENT, PARENT_COMMENT, formatPaxTime } from './pax-records.js'

/** @import { RawName } from '../../fs/names.js' */
/** @import { EntryType, Header } from './blocks.js' */

/** @type {Partial<Record<EntryType, string>>} */
const FLAGS = { file: '0', hardlink: '1', symlink: '2', folder: '5', fifo: '6' }
const DEVICE_FLAGS = { character: '3', block: '4' }

/** @type {(name: RawName, width: number) => boolean} */
export const fitsField = (name, width) => name === '' || (name.length < width && isAscii(name))
/** @type {(name: RawName) => string} Returns the name that a reader without extension support sees. */
const createPlaceholder = (name) => name.slice(0, NAME_BYTES - 1).replace(/[^ -~]|\/$/g, '_')

/**
 * A pax record must be UTF-8, and bsdtar converts it to NFC, after which one file may replace another. The common readers
 * keep the bytes of a GNU long name.
 * @param {RawName} name
 */
function needsLongName(name) {
  const text = tryDecodeUtf8(name)
  return text === undefined || text !== text.normalize('NFC')
}

/**
 * The pax records for extended attributes and ACLs, in the form that both GNU tar and bsdtar read.
 * @param {Header} header
 * @returns {RawName}
 */
function encodeAttributes({ mode, xattrs, acl, defaultAcl }) {
  let records = ''
  let libarchiveRecords = ''
  // bsdtar takes the mode from the access ACL as soon as there is any ACL record.
  if (acl || defaultAcl) records += encodeRecord('SCHILY.acl.access', acl || formatTrivialAcl(mode))
  if (defaultAcl) records += encodeRecord('SCHILY.acl.default', defaultAcl)
  for (const [name, value] of xattrs ?? []) {
    // An equals sign would end the record's key, so GNU tar escapes it as a URL does. bsdtar decodes escapes only in its
    // own records, of which GNU tar warns. So only the characters that need it are escaped.
    const isEscaped = /=|%25|%3D/.test(name)
    const key = isEscaped ? name.replace(/[%=]/g, encodeURIComponent) : name
    records += encodeRecord(`SCHILY.xattr.${key}`, value)
    if (isEscaped) libarchiveRecords += encodeRecord(`LIBARCHIVE.xattr.${key}`, btoa(value))
  }
  // The copies for bsdtar must not push the header past its limit.
  return records.length + libarchiveRecords.length <= MAX_EXTENSION_BYTES / 2 ? records + libarchiveRecords : records
}

/**
 * The map with which a sparse file's contents start, in version 1.0 of GNU's pax format. It has the number of runs, and
 * then each position and length, one number to a line.
 * @param {number[]} runs
 * @param {number} size
 * @returns {Buffer}
 */
function encodeSparseMap(runs, size) {
  const dataEnd = runs.length > 0 ? runs[runs.length - 2] + runs[runs.length - 1] : 0
  // GNU tar ends a file where its last run ends, so a final hole needs an empty run after it.
  const numbers = dataEnd < size ? [...runs, size, 0] : runs
  const text = `${numbers.length / 2}\n${numbers.join('\n')}\n`
  return Buffer.concat([Buffer.from(text)], roundUpToBlock(text.length))
}

/** Collects what does not fit into an entry's own block. */
class Extensions {
  records = ''
  /** @type {Buffer[]} */
  longNames = []

  /**
   * @param {string} key
   * @param {RawName | number} value
   */
  add(key, value) {
    this.records += encodeRecord(key, value)
  }

  /**
   * @param {string} key
   * @param {'L' | 'K'} flag
   * @param {RawName} name
   * @returns {string} What to put into the block's field.
   */
  encodeName(key, flag, name) {
    if (fitsField(name, NAME_BYTES)) return name
    if (needsLongName(name)) this.longNames.push(encodeExtension(flag, `${name}\0`))
    else this.add(key, name)
    return createPlaceholder(name)
  }

  /**
   * @param {string} key
   * @param {RawName} name Of a user or a group.
   * @returns {string} What to put into the block's field.
   */
  encodeOwner(key, name) {
    if (fitsField(name, OWNER_BYTES)) return name
    if (tryDecodeUtf8(name) !== undefined) this.add(key, name)
    return ''
  }

  /**
   * Marks the entry as a sparse file. A reader that does not know the format would write the map and the runs as the
   * file's contents, so the block gets another name, and such a reader does not leave wrong bytes under the true one.
   * @param {Header} header
   * @returns {string} What to put into the block's name field.
   */
  markSparse({ name, size }) {
    this.add('GNU.sparse.major', 1)
    this.add('GNU.sparse.minor', 0)
    this.add('GNU.sparse.realsize', size)
    if (needsLongName(name)) return this.encodeName('path', 'L', name)
    this.add('GNU.sparse.name', name)
    return createPlaceholder(`GNUSparseFile.0/${name}`)
  }
}

/**
 * Encodes all that goes before an entry's contents, the map of a sparse file included.
 * @param {Header} header
 * @returns {Buffer}
 */
export function encodeHeader(header) {
  const { type, mode, mtime, uid = 0, gid = 0, device, runs } = header
  const extensions = new Extensions()
  const name = runs
    ? extensions.markSparse(header)
    : extensions.encodeName('path', 'L', type === 'folder' ? `${header.name}/` : header.name)
  const target = extensions.encodeName('linkpath', 'K', header.target)
  const user = extensions.encodeOwner('uname', header.user)
  const group = extensions.encodeOwner('gname', header.group)
  const sparseMap = runs && encodeSparseMap(runs, header.size)
  const size = (sparseMap?.length ?? 0) + getStoredContentSize(header)
  // Readers take a `size` record for a sparse file's real size. They all read the block's field in base 256.
  if (!fitsOctal(size, 12) && !runs) extensions.add('size', size)
  // The record is written for a fraction of zero too, which distinguishes an exact time from one that was truncated to seconds.
  if (header.nanoseconds !== undefined || !fitsOctal(mtime, 12)) extensions.add('mtime', formatPaxTime(header))
  if (!fitsOctal(uid, 8)) extensions.add('uid', uid)
  if (!fitsOctal(gid, 8)) extensions.add('gid', gid)
  if (header.isFollowedLink) extensions.add('comment', FOLLOWED_LINK_COMMENT)
  if (header.isParent) extensions.add('comment', PARENT_COMMENT)
  const flag = device ? DEVICE_FLAGS[device.kind] : /** @type {string} */ (FLAGS[type])
  const fields = { mode, uid, gid, size, mtime, target, user, group, device }

  const records = extensions.records + encodeAttributes(header)
  // The common case takes one allocation.
  if (records && !sparseMap && extensions.longNames.length === 0) {
    const bytes = encodeExtension('x', records, TAR_BLOCK_BYTES)
    encodeBlock(flag, name, fields, bytes.subarray(-TAR_BLOCK_BYTES))
    return bytes
  }
  const parts = [...extensions.longNames, encodeBlock(flag, name, fields)]
  if (records) parts.unshift(encodeExtension('x', records))
  if (sparseMap) parts.push(sparseMap)
  return Buffer.concat(parts)
}
