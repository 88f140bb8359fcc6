// Assembly: encrypts a fully staged upload into its target file. staging.js describes the design.

import { acquireInput } from '../../container/input-reader.js'
import { hasCode } from '../../errors.js'
import { createObjectExistsError } from '../../stores/errors.js'
import { createUploadNotFoundError, UNREADABLE_CODES } from './errors.js'

/** @import { Upload } from '@tus/server' */
/** @import { UploadRules } from '../../http/upload-rules.js' */
/** @import { StoredFile, Vault } from '../../vault/vault.js' */
/** @import { StagedUpload } from './staged-upload.js' */

/**
 * @param {Vault} vault
 * @param {string} id
 * @returns {Promise<{ etag: string, size: number } | undefined>} Undefined if the file is missing or unreadable.
 */
export const findReadableFile = (vault, id) =>
  vault.inspect(id).catch((error) => (hasCode(error, ...UNREADABLE_CODES) ? undefined : Promise.reject(error)))

/**
 * Assembles and publishes an upload's file, unless an earlier request has done so.
 *
 * A container's ETag is appended to the log before the container is published. So after a crash, the next request can
 * distinguish this upload's file from any other file with that id. Of several requests that assemble concurrently, only
 * one can append that entry, so only one publishes.
 * @param {StagedUpload} staged
 * @param {AsyncIterable<Uint8Array>} content The whole file. It must not end before all of it has been staged.
 * @param {object} destination
 * @param {Vault} destination.vault
 * @param {UploadRules<[upload: Upload]>} destination.rules
 * @param {Upload} destination.upload Passed to the app's hooks.
 * @param {() => boolean} destination.isTerminating Whether a DELETE of the upload is waiting for this request.
 * @returns {Promise<string>} The file's ETag.
 */
export async function assembleFile(staged, content, { vault, rules, upload, isTerminating }) {
  const { id, metadata } = staged.record.file
  const { size = 0, etags = [] } = staged.progress
  const { overwrite } = rules
  const credentials = await rules.access.authorizeRequest(upload, id)
  const existing = etags.length > 0 || !overwrite ? await findReadableFile(vault, id) : undefined
  if (existing && etags.includes(existing.etag)) return existing.etag
  if (existing && !overwrite) throw createObjectExistsError(id)

  const reader = acquireInput(content, { size })
  try {
    const check = await rules.createPublishCheck(reader, [upload])
    /** @param {StoredFile} file */
    async function beforePublish(file) {
      await check?.(file).catch((error) => {
        staged.hasFailedCheck = true
        throw error
      })
      await staged.append([], { etags: [...etags, file.etag] })
      if (isTerminating()) throw createUploadNotFoundError()
    }
    const target = rules.access.resolveWriteTarget(vault, upload, credentials)
    return (await target.vault.put(id, reader, { ...target.credentials, overwrite, metadata, beforePublish })).etag
  } finally {
    reader.return()
  }
}
