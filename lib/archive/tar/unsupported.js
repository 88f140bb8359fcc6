// The type flags and pax keywords of GNU tar, libarchive, star and Solaris with which an entry's data is not the file's
// contents, and which `TarReader` does not implement. Ignoring one would restore wrong bytes.
//
// `TarReader` implements `size`, the GNU sparse formats, and the flags `D`, `V` and `A`. The other keywords of these
// programs describe names, times, owners, attributes or directory listings.

import { ChunkcryptError } from '../../errors.js'
import { FLAGS_WITHOUT_CONTENTS } from './blocks.js'

/**
 * The first matching row applies. `record` is tested against each `keyword=value`.
 * @type {{ reason: string, flag?: string, record?: RegExp }[]}
 */
const UNSUPPORTED_FEATURES = [
  {
    reason: 'the continuation of a file from an earlier volume',
    flag: 'M',
    record: /^(GNU\.volume\.(filename|size|offset)=|SCHILY\.offset=|SCHILY\.tarfiletype=multivol)/,
  },
  { reason: "a file's metadata without its contents", flag: 'I', record: /^SCHILY\.tarfiletype=meta/ },
  { reason: 'a script that renames files', flag: 'N' },
  { reason: 'a Solaris extended attribute', flag: 'E' },
  {
    reason: 'a sparse file in an unsupported format',
    flag: 'S',
    record: /^(SUN\.holesdata=|SCHILY\.realsize=|SCHILY\.filetype=sparse|GNU\.sparse\.(major|minor)=(?![01]$))/,
  },
  { reason: 'a special file of an unsupported type', record: /^SCHILY\.filetype=(?!(regular|contiguous|directory)$)/ },
]

/** Matches the prefix of every keyword in `UNSUPPORTED_FEATURES`, so that other records need no further test. */
export const VENDOR_KEYWORD = /GNU\.|SUN\.|SCHILY\.(?!xattr|acl)/

/** @type {(flag: string, block: Buffer) => boolean} star uses the same flag, with another magic number and another map. */
const isOldGnuSparse = (flag, block) => flag === 'S' && block.toString('latin1', 257, 263) === 'ustar '

/** Collects the extended headers that precede an entry, and tests the entry against `UNSUPPORTED_FEATURES`. */
export class UnsupportedEntryDetector {
  /** The index of the first row that a record has matched since the previous entry. */
  #rowIndex = Infinity

  /** @param {[string, string][]} records Of a pax header. GNU tar describes a continued file in a global one. */
  addRecords(records) {
    for (const [keyword, value] of records) {
      if (!VENDOR_KEYWORD.test(keyword)) continue
      const index = UNSUPPORTED_FEATURES.findIndex(({ record }) => record?.test(`${keyword}=${value}`))
      if (index !== -1) this.#rowIndex = Math.min(this.#rowIndex, index)
    }
  }

  /**
   * Call it once for each entry.
   * @param {string} flag The entry's type flag.
   * @param {Buffer} block Its header block.
   * @returns {string | undefined} A noun phrase that describes the entry, if it must be refused.
   */
  takeReason(flag, block) {
    const rowIndex = this.#rowIndex
    this.#rowIndex = Infinity
    if (FLAGS_WITHOUT_CONTENTS.includes(flag) || flag === 'D') return undefined
    if (rowIndex !== Infinity) return UNSUPPORTED_FEATURES[rowIndex].reason
    return isOldGnuSparse(flag, block) ? undefined : UNSUPPORTED_FEATURES.find((row) => row.flag === flag)?.reason
  }
}

/**
 * @param {string} subject The start of the message, up to its verb.
 * @param {string} [reason]
 */
export const createUnsupportedEntryError = (subject, reason = 'an entry of an unknown type') =>
  new ChunkcryptError(
    'BAD_ARCHIVE',
    `${subject} ${reason}, which cannot be restored. Use "decrypt", and then the program that wrote the tar.`,
  )
