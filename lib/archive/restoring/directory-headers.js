import { DamagedArchive } from '../reading/damaged-archive.js'
import { TAR_BLOCK_BYTES } from '../tar/blocks.js'

/** @import { EncryptedArchive } from '../reading/encrypted-archive.js' */
/** @import { Entry } from '../tar/reader.js' */
/** @import { DirectoryAttributes } from './directory-attributes.js' */

/**
 * The ancestors of selected entries are known only from index rows, which have no ACLs or extended attributes. Fetches
 * the tar headers of each such directory that has an extended header.
 * @param {EncryptedArchive | DamagedArchive} archive
 * @param {DirectoryAttributes} directoryAttributes
 */
export async function fetchDirectoryHeaders(archive, directoryAttributes) {
  // A salvage has read every header that is left.
  if (archive instanceof DamagedArchive) return
  const headers = /** @type {Entry[]} */ (directoryAttributes.activeHeaders)
  const rows = headers.filter(({ reader, start, offset }) => !reader && offset - start > TAR_BLOCK_BYTES)
  if (rows.length === 0) return
  const pendingOffsets = new Set(rows.map(({ offset }) => offset))
  for await (const entry of archive.select({ isSelected: ({ offset }) => pendingOffsets.has(offset) }, {})) {
    if (entry.type === 'folder') directoryAttributes.recordHeader(entry)
    pendingOffsets.delete(entry.offset)
    if (pendingOffsets.size === 0) break
  }
}
