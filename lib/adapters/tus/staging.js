/**
 * How uploads are staged.
 *
 * A tus upload arrives in any number of requests, which may reach different processes, and any of which may be aborted.
 * A container cannot be continued by a later request: a client may send other bytes for an offset that it has sent
 * before, and sealing those under the same key and nonce would expose both. So each request's bytes become containers
 * of their own, called segments (transfer.js), and the last request encrypts them all again into one ordinary file
 * (assembly.js).
 *
 * All state is in the store's hidden namespace (STAGING in stores/id.js), so processes share nothing else:
 *
 *     NAME             The record (records.js): the target file's id and metadata, and a random key for the log. It is
 *                      sealed to the vault's keys, so it is the only object that a rotation has to change.
 *     NAME.label       The file's id, readable without a key (vault/staged-uploads.js).
 *     NAME.marker      Like the label, but in the destination's store, if that is not the staging store.
 *     NAME.NONCE.0     The log (staged-upload.js). Each entry is a container that is sealed to the record's key and bound
 *     NAME.NONCE.1 ... to its own id. It holds the next segment, which may be empty, and the upload's Progress after it.
 *
 * NAME is "tus." and a hash of the upload's id, since that id grants write access to the upload. NONCE separates the
 * logs of uploads that had the same id. Once the file is published, the record is replaced by a finished one, which has
 * no key and only a receipt (receipt.js), and the log is removed.
 *
 * There are no locks. Correctness depends on these invariants, which rely on the store's conditional writes:
 *
 * 1. An entry is created only if it is absent, and only after the entry before it. So the log has no gaps, its last
 *    entry determines the upload's offset, and of two requests that would add the same entry, one fails.
 * 2. A log is removed only after its record has been removed or marked finished. So a request's reads of and appends to
 *    a log are valid only if the record is still open afterwards. If it is not, that request removes the log again.
 * 3. A file is published only after its ETag is in the log, and a record is marked finished only after that.
 * 4. An upload is reported as finished only while its record is marked finished and its file exists (describe.js).
 *
 * No request lists the store unless its upload is damaged. So the cost of a request does not depend on how many other
 * uploads there are.
 */

import { randomBytes, sha256 } from '#primitives'
import { encodeUtf8 } from '../../bytes.js'
import { ChunkcryptError, hasCode } from '../../errors.js'
import { metadataToJson } from '../../format/metadata.js'
import { LRUCache } from '../../lru-cache.js'
import { removeFromStore } from '../../stores/capabilities.js'
import { STAGING } from '../../stores/id.js'
import { isStaleKeyError } from '../../vault/commit.js'
import { addStagingVault } from '../../vault/removal.js'
import { listUploads, RECORD_PREFIX, removeUpload } from '../../vault/staged-uploads.js'
import { getVaultState } from '../../vault/state.js'
import { createIdInUseError } from './errors.js'
import { RecordStore } from './records.js'
import { StagedUpload } from './staged-upload.js'

/** @import { StoreEntry } from '../../stores/contract.js' */
/** @import { Vault } from '../../vault/vault.js' */
/** @import { UploadRecord } from './records.js' */

/** @param {string} uploadId */
const computeRecordId = async (uploadId) => RECORD_PREFIX + (await sha256(encodeUtf8(uploadId))).toHex().slice(0, 40)

/** @type {(cause: unknown) => never} */
function throwMissingKeyError(cause) {
  if (!(cause instanceof TypeError) && !hasCode(cause, 'WRONG_KEY')) throw cause
  const advice = 'If the vault has no key or only a public one, pass tusStore() a "staging" vault with its own key.'
  throw new ChunkcryptError('WRONG_KEY', `The vault cannot decrypt its staged uploads. ${advice}`, { cause })
}

/** All the uploads in one store. */
export class Staging {
  #store
  #records
  #lifetimeMs
  /**
   * The last observed entry count of each log, by nonce. The search for the log's end starts there.
   * @type {LRUCache<string, number>}
   */
  #entryCounts = new LRUCache({ max: 10_000 })

  /**
   * @param {Vault} staging The vault whose store and keys hold the uploads.
   * @param {Vault} destination The vault that receives the finished files.
   * @param {number} lifetimeMs The lifetime of an upload, in milliseconds.
   */
  constructor(staging, destination, lifetimeMs) {
    if (staging !== destination) addStagingVault(getVaultState(destination), getVaultState(staging))
    this.#store = getVaultState(staging).store
    this.#records = new RecordStore(staging, destination)
    this.#lifetimeMs = lifetimeMs
  }

  /** @param {UploadRecord} record */
  hasExpired(record) {
    return Date.now() > Date.parse(record.created) + this.#lifetimeMs
  }

  /**
   * Writes the record of a new upload. An app may choose upload ids, so the id of a finished or expired upload can be
   * reused.
   * @param {string} uploadId
   * @param {Omit<UploadRecord, 'nonce'>} record
   */
  async create(uploadId, record) {
    const id = await computeRecordId(uploadId)
    const readRecord = () => this.#records.peek(id).catch(throwMissingKeyError)
    const existing = await readRecord()
    if (existing && !existing.record.finished && !this.hasExpired(existing.record)) throw createIdInUseError()
    // Invalid file metadata is rejected here, before the client sends any content.
    const file = { id: record.file.id, metadata: JSON.parse(metadataToJson(record.file.metadata)) }
    await this.#records
      .create(id, { ...record, file, nonce: randomBytes(8).toHex() }, existing)
      .catch((error) =>
        Promise.reject(hasCode(error, 'EXISTS', 'CHANGED') && !isStaleKeyError(error) ? createIdInUseError() : error),
      )
    // The record is read back, because a vault with only a public key can write one but could never resume its upload.
    await readRecord()
  }

  /**
   * @param {string} uploadId
   * @returns {Promise<UploadRecord | undefined>}
   */
  async readRecord(uploadId) {
    return (await this.#records.peek(await computeRecordId(uploadId)))?.record
  }

  /**
   * Opens an upload and loads its offset and progress. The log of a finished or expired upload may be partly removed,
   * and is not read.
   * @param {string} uploadId
   * @returns {Promise<StagedUpload | undefined>}
   */
  async open(uploadId) {
    const id = await computeRecordId(uploadId)
    const stored = await this.#records.read(id)
    if (!stored) return undefined
    const upload = new StagedUpload(this.#records, id, stored)
    const { record } = upload
    if (record.finished || this.hasExpired(record)) return upload
    try {
      const [search] = await Promise.allSettled([upload.loadProgress(this.#entryCounts.get(record.nonce) ?? 0)])
      if ((await upload.readState()) === 'open') {
        if (search.status === 'rejected') throw search.reason
        this.#entryCounts.set(record.nonce, upload.entryCount)
        return upload
      }
    } catch (error) {
      upload.close()
      throw error
    }
    // Another request has finished or removed the upload during the search.
    upload.close()
    return this.open(uploadId)
  }

  /**
   * @param {string} uploadId
   * @returns {Promise<boolean>} Whether the upload existed.
   */
  async remove(uploadId) {
    /** @type {StagedUpload | undefined} */
    let upload
    try {
      upload = await this.open(uploadId)
    } catch {
      return this.removeByListing(uploadId)
    }
    await upload?.remove().finally(() => upload.close())
    return upload !== undefined
  }

  /**
   * Removes an upload whose record cannot be opened, or whose log may have gaps.
   * @param {string} uploadId
   * @returns {Promise<boolean>} Whether the upload existed.
   */
  async removeByListing(uploadId) {
    const id = await computeRecordId(uploadId)
    const [upload] = await listUploads(this.#store, STAGING + id)
    if (upload) {
      await removeUpload(this.#store, upload)
      await this.#records.removeMarker(id)
    }
    return upload?.record !== undefined
  }

  /**
   * Every object is written after its upload was created. So if an object is older than the expiration time, its upload
   * has expired too, and no key is needed to know that.
   * @returns {Promise<number>} The number of uploads removed.
   */
  async removeExpired() {
    const cutoffTime = Date.now() - this.#lifetimeMs
    /** @param {StoreEntry} entry */
    const isExpired = ({ modified }) => modified.getTime() < cutoffTime
    let removedCount = 0
    for (const upload of await listUploads(this.#store)) {
      const { record, label, segments } = upload
      if (record && isExpired(record)) {
        await removeUpload(this.#store, upload)
        removedCount++
      } else {
        // Expired objects without an expired record were orphaned by a killed server, or their record was rewritten later,
        // as by a rekey. A label is kept while its record exists, because the record cannot be opened without it.
        const entries = label && !record ? [...segments, label] : segments
        for (const { id } of entries.filter(isExpired)) await removeFromStore(this.#store, id)
      }
    }
    await this.#removeOrphanedMarkers(isExpired)
    return removedCount
  }

  /** @param {(entry: StoreEntry) => boolean} isExpired A newer marker may be that of an upload that is being created. */
  async #removeOrphanedMarkers(isExpired) {
    const { markerStore } = this.#records
    if (!markerStore) return
    const uploads = await listUploads(this.#store)
    const stagedIds = new Set(uploads.filter(({ label }) => label).map(({ id }) => id))
    for (const { id, marker } of await listUploads(markerStore))
      if (marker && isExpired(marker) && !stagedIds.has(id)) await removeFromStore(markerStore, marker.id)
  }
}
