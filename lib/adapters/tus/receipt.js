/**
 * The receipt in a finished upload's record. It verifies that the currently stored file came from this upload.
 *
 * tus must keep returning a finished upload's metadata, which apps use to authorize requests. That metadata may identify
 * a person, and should not outlive the file. So the receipt is the metadata, encrypted under a key that is derived from
 * the upload's id, which only its client has, and from the file's random salt, which is deleted with the file.
 */

import { sha256 } from '#primitives'
import { decodeText, encodeUtf8 } from '../../bytes.js'
import { decrypt, encrypt } from '../../container/in-memory.js'
import { hasCode } from '../../errors.js'
import { secretKey } from '../../keys/random-keys.js'

/** @import { UploadMetadata } from './records.js' */

/**
 * @param {string} uploadId
 * @param {string} etag Only its first part is used, which comes from the file's salt. `vault.update` preserves that
 *   part, so the receipt stays valid.
 */
async function deriveReceiptKey(uploadId, etag) {
  const [salt] = etag.slice(1, -1).split('-')
  return secretKey(await sha256(encodeUtf8(`chunkcrypt tus receipt ${salt} ${uploadId}`)))
}

/**
 * @param {string} uploadId
 * @param {string} etag The ETag of the upload's file.
 * @param {UploadMetadata} [metadata]
 * @returns {Promise<string>}
 */
export async function sealReceipt(uploadId, etag, metadata) {
  const container = await encrypt(JSON.stringify({ metadata }), { key: await deriveReceiptKey(uploadId, etag) })
  return Buffer.from(container).toString('base64')
}

/**
 * @param {string} uploadId
 * @param {string} etag The ETag of the currently stored file.
 * @param {string} receipt
 * @returns {Promise<{ metadata?: UploadMetadata } | undefined>} Undefined if the receipt is for another file.
 */
export async function openReceipt(uploadId, etag, receipt) {
  try {
    const json = await decrypt(Buffer.from(receipt, 'base64'), { key: await deriveReceiptKey(uploadId, etag) })
    return JSON.parse(decodeText(json))
  } catch (error) {
    if (!hasCode(error, 'WRONG_KEY')) throw error
  }
}
