// Converts a staged upload to the tus server's `Upload`, which that server passes to clients and to the app's hooks.

import { Upload } from '@tus/server'
import { findReadableFile } from './assembly.js'
import { createFileGoneError } from './errors.js'
import { openReceipt } from './receipt.js'

/** @import { Vault } from '../../vault/vault.js' */
/** @import { StagedUpload } from './staged-upload.js' */

/**
 * Returns the tus `Upload` for `staged`. Until the file is published, `offset` is at most `size - 1`, so that no client
 * treats the upload as finished. The request that resends the last byte assembles the file.
 * @param {string} id
 * @param {Pick<StagedUpload, 'record' | 'progress' | 'offset'>} staged
 */
export function toTusUpload(id, { record, progress: { size, deferred }, offset }) {
  const { finished, metadata, created, file } = record
  const unfinishedOffset = offset === size ? Math.max(0, offset - 1) : offset
  return new Upload({
    id,
    size: deferred ? undefined : size,
    offset: finished ? Number(size) : unfinishedOffset,
    metadata,
    creation_date: created,
    storage: { type: 'chunkcrypt', path: file.id },
  })
}

/**
 * Like `toTusUpload`, but verifies a finished upload against its file. A client that has cached a finished upload
 * reports success without sending a byte. So an upload counts as finished only while its file exists.
 * @param {string} id
 * @param {StagedUpload} staged
 * @param {Vault} vault The vault that has the file.
 * @returns {Promise<Upload>} It rejects with a 410 if the file has been removed or replaced.
 */
export async function describeUpload(id, staged, vault) {
  const upload = toTusUpload(id, staged)
  const { finished, receipt, file, size } = staged.record
  if (!finished) return upload
  const storedFile = await findReadableFile(vault, file.id)
  // For a finished record without a receipt, only the size can be compared.
  if (receipt === undefined && storedFile?.size === size) return upload
  const opened = storedFile && receipt && (await openReceipt(id, storedFile.etag, receipt))
  if (!opened) throw createFileGoneError()
  return Object.assign(upload, { metadata: opened.metadata })
}
