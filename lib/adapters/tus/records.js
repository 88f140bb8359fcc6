// Reads and writes the record of an upload, under the keys for its file's id. staging.js describes the design.

import { randomBytes } from '#primitives'
import { concatBytes, decodeText, encodeUtf8 } from '../../bytes.js'
import { KEY_BYTES } from '../../crypto/contract.js'
import { ChunkcryptError } from '../../errors.js'
import { createKeyView } from '../../http/key-view.js'
import { removeFromStore } from '../../stores/capabilities.js'
import { STAGING } from '../../stores/id.js'
import { resolveObjectKeys } from '../../vault/keyring.js'
import {
  LABEL_SUFFIX,
  MARKER_SUFFIX,
  resolveRecordFileId,
  writeLabel,
  writeMarker,
} from '../../vault/staged-uploads.js'
import { getVaultState } from '../../vault/state.js'
import { createStagingVault } from '../../vault/vault.js'
import { ignoreNotFound } from '../../stores/errors.js'

/** @import { MetadataInput } from '../../format/metadata.js' */
/** @import { Vault } from '../../vault/vault.js' */

/** @typedef {Record<string, string | null>} UploadMetadata The tus metadata that the client and the app have set. */

/**
 * @typedef {object} UploadRecord
 * @property {string} nonce
 * @property {string} created In ISO 8601.
 * @property {string} [serverPath] The `path` option of the server that created the upload. Dropped when it finishes.
 * @property {number} [size] Absent while the length is deferred.
 * @property {UploadMetadata} [metadata] Dropped when the upload finishes.
 * @property {{ id: string, metadata?: MetadataInput }} file The target file. A finished record keeps only `id`.
 * @property {boolean} [finished] Whether the file is published.
 * @property {string} [receipt] Set on a finished upload: see receipt.js.
 */

/**
 * @typedef {object} StoredRecord
 * @property {UploadRecord} record
 * @property {Uint8Array} secret The key of the upload's log. The reader must zero it.
 * @property {string} etag
 */

const createRecordKeyError = () =>
  new ChunkcryptError(
    'WRONG_KEY',
    'No key of the vault opens the record of this upload. Keep a former key in "oldKeys" until its uploads have expired.',
  )

/** A record's content is the key of its log, and then JSON. In the record of a finished upload, that key is all zeros. */
export class RecordStore {
  #vault

  /**
   * @param {Vault} staging The vault whose store and keys hold the uploads.
   * @param {Vault} destination The vault that receives the finished files.
   */
  constructor(staging, destination) {
    this.#vault = getVaultState(staging)
    /** The store's hidden namespace, as a vault. It holds the logs too. */
    this.stagingVault = createStagingVault(staging)
    const { store } = getVaultState(destination)
    /** The destination's store, if it is not the staging store. It has a marker for each upload. */
    this.markerStore = store === this.#vault.store ? undefined : store
  }

  /**
   * @param {string} id
   * @returns {Promise<string | undefined>} The record's ETag, if it exists. It changes when the record is written.
   */
  async readEtag(id) {
    return (await this.stagingVault.inspect(id).catch(ignoreNotFound))?.etag
  }

  /**
   * @param {string} id
   * @returns {Promise<StoredRecord | undefined>}
   */
  async read(id) {
    const { hasKeyFunction } = this.#vault
    const owner = hasKeyFunction ? await resolveRecordFileId(this.#vault, STAGING + id) : id
    if (owner === undefined) return (await this.readEtag(id)) ? Promise.reject(createRecordKeyError()) : undefined
    const { readKeys: key, release } = await resolveObjectKeys(this.#vault, owner)
    const opening = this.stagingVault.openRange(id, ({ size }) => ({ start: 0, end: size - 1 }), { key })
    const opened = await opening.catch(ignoreNotFound).finally(release)
    if (!opened) return undefined

    /** @type {Uint8Array[]} */
    const buffers = []
    for await (const buffer of opened.body ?? []) buffers.push(buffer)
    const bytes = concatBytes(buffers)
    for (const buffer of buffers) buffer.fill(0)
    /** @type {UploadRecord} */
    const record = JSON.parse(decodeText(bytes.subarray(KEY_BYTES)))
    // Anyone who can write to the store can write a label. One tenant's key must not authorize another tenant's file.
    if (hasKeyFunction && record.file.id !== owner) {
      bytes.fill(0)
      throw createRecordKeyError()
    }
    return { record, secret: bytes.subarray(0, KEY_BYTES), etag: opened.file.etag }
  }

  /**
   * Reads a record without the key of its log.
   * @param {string} id
   * @returns {Promise<Omit<StoredRecord, 'secret'> | undefined>}
   */
  async peek(id) {
    const stored = await this.read(id)
    stored?.secret.fill(0)
    return stored
  }

  /**
   * Writes the record of a new upload, with a new key for its log.
   * @param {string} id
   * @param {UploadRecord} record
   * @param {Omit<StoredRecord, 'secret'>} [existing] The record of a finished or expired upload with the same id.
   */
  async create(id, record, existing) {
    // The old record could not be read under another file's label, so it is removed first.
    const shouldRemoveExisting = existing && existing.record.file.id !== record.file.id
    if (shouldRemoveExisting) await this.stagingVault.remove(id)
    const condition =
      existing && !shouldRemoveExisting ? { ifMatch: existing.etag } : { overwrite: /** @type {const} */ (false) }
    const beforePublish = async () => {
      const upload = { fileId: record.file.id, stagingStore: this.#vault.store }
      if (this.markerStore) await writeMarker(this.markerStore, STAGING + id, upload)
      await writeLabel(upload.stagingStore, STAGING + id, upload.fileId)
    }
    await this.#write(id, record, { ...condition, beforePublish })
  }

  /**
   * Rejects with CHANGED unless the record's ETag still equals `etag`.
   * @param {string} id
   * @param {UploadRecord} record
   * @param {string} etag
   */
  replace(id, record, etag) {
    return this.#write(id, record, { ifMatch: etag })
  }

  /**
   * @param {string} id
   * @param {UploadRecord} record
   * @param {import('../../vault/put.js').PutConditions} conditions
   */
  async #write(id, record, conditions) {
    /** @type {(() => void)[]} */
    const releases = []
    const lookUpKeys = async () => {
      const { keys, release } = await this.#vault.keyring.getCurrentKeys(record.file.id)
      releases.push(release)
      return keys
    }
    // A key function is called with the file's id, and not with the record's.
    const vault = this.#vault.keyring.isKeyAFunction ? createKeyView(this.stagingVault, lookUpKeys) : this.stagingVault
    const bytes = concatBytes([new Uint8Array(KEY_BYTES), encodeUtf8(JSON.stringify(record))])
    if (!record.finished) bytes.set(randomBytes(KEY_BYTES))
    // Rotation and erasure find the records of one prefix by this field.
    const metadata = { user: { target: record.file.id } }
    try {
      await vault.put(id, bytes, { ...conditions, metadata })
    } finally {
      bytes.fill(0)
      for (const release of releases) release()
    }
  }

  /**
   * Removes the label and the marker last, so that erasure can still find the segments of a log that fails to be removed.
   * @param {string} id
   * @param {() => Promise<void>} removeLog
   */
  async remove(id, removeLog) {
    await this.stagingVault.remove(id)
    await removeLog()
    await this.stagingVault.remove(id + LABEL_SUFFIX)
    await this.removeMarker(id)
  }

  /** @param {string} id */
  async removeMarker(id) {
    if (this.markerStore) await removeFromStore(this.markerStore, STAGING + id + MARKER_SUFFIX)
  }
}
