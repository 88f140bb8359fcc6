// Encodes consecutive headers. Most files differ from the previous one only in name, size and mtime, and overwriting
// those fields in the previous output takes a fraction of the time of `encodeHeader`.

import { fitsOctal, NAME_BYTES, overwriteBlockFields, TAR_BLOCK_BYTES, writeDigits } from './blocks.js'
import { encodeHeader, fitsField } from './encode-entry.js'

/** @import { Header } from './blocks.js' */

/** The offsets of the ten digits of seconds and the nine of nanoseconds, in a pax header whose only record is `mtime`. */
const SECONDS_OFFSET = TAR_BLOCK_BYTES + '30 mtime='.length
const NANOSECONDS_OFFSET = SECONDS_OFFSET + 11

/**
 * Whether `header` is a regular file's, and needs no extension but an `mtime` record with ten digits of seconds.
 * @param {Header} header
 * @returns {header is Header & { nanoseconds: number }}
 */
const isPlainFile = (header) =>
  header.type === 'file' &&
  header.nanoseconds !== undefined &&
  header.mtime >= 1e9 &&
  fitsOctal(header.mtime, 12) &&
  fitsOctal(header.size, 12) &&
  fitsField(header.name, NAME_BYTES) &&
  !(header.target || header.runs || header.device || header.xattrs || header.acl || header.defaultAcl) &&
  !(header.isFollowedLink || header.isParent)

/** @type {(left: Header, right: Header) => boolean} */
const hasEqualOwnerAndMode = (left, right) =>
  left.mode === right.mode &&
  left.uid === right.uid &&
  left.gid === right.gid &&
  left.user === right.user &&
  left.group === right.group

export class HeaderEncoder {
  /** @type {{ header: Header, bytes: Buffer, block: Buffer } | undefined} `block` views the entry's own block in `bytes`. */
  #template

  /**
   * @param {Header} header
   * @returns {Buffer} Equal to `encodeHeader(header)`. It is valid until the next call.
   */
  encode(header) {
    if (!isPlainFile(header)) return encodeHeader(header)
    const template = this.#template
    if (template && hasEqualOwnerAndMode(template.header, header)) {
      writeDigits(template.bytes, SECONDS_OFFSET, 10, header.mtime, 10)
      writeDigits(template.bytes, NANOSECONDS_OFFSET, 9, header.nanoseconds, 10)
      overwriteBlockFields(template.block, header)
      return template.bytes
    }
    const bytes = encodeHeader(header)
    // An owner may need records too, which would precede the `mtime` record or follow it.
    const hasOnlyMtimeRecord = bytes.indexOf(0, TAR_BLOCK_BYTES) === NANOSECONDS_OFFSET + 10
    if (hasOnlyMtimeRecord) this.#template = { header, bytes, block: bytes.subarray(-TAR_BLOCK_BYTES) }
    return bytes
  }
}
