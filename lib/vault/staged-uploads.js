/**
 * Maps each staged object of a resumable upload to its target file, for rotation and erasure.
 * adapters/tus/staging.js describes the objects themselves.
 *
 * An upload's record is sealed to the keys of its file, and has the file's id in its metadata. A key function needs that
 * id before the record can be opened, and erasure needs it with no key. So a record has a label, which requires no secret
 * to read. A label reveals only the file's id, which the store sees anyway once the file is published.
 *
 * An upload that is staged in another store has a marker in its file's store, so that erasure can detect it there.
 */

import { sha256 } from '#primitives'
import { decodeText, encodeUtf8 } from '../bytes.js'
import { decrypt, encrypt } from '../container/in-memory.js'
import { readBytes, readHeader, createStoreSource } from '../container/source.js'
import { ChunkcryptError, hasCode } from '../errors.js'
import { openEnvelope } from '../keys/envelope.js'
import { secretKey } from '../keys/random-keys.js'
import { removeFromStore, writeToStore } from '../stores/capabilities.js'
import { STAGING } from '../stores/id.js'
import { ignoreNotFound } from '../stores/errors.js'

/** @import { Header } from '../format/header.js' */
/** @import { Store, StoreEntry } from '../stores/contract.js' */
/** @import { VaultState } from './state.js' */

export const RECORD_PREFIX = 'tus.'
export const LABEL_SUFFIX = '.label'
export const MARKER_SUFFIX = '.marker'

const RECORD_NAME_PATTERN = /^tus\.[0-9a-f]{40}/

/** The objects of batch-objects.js. Each name continues with BATCH-INDEX.LABEL, where LABEL is the start of its file's id in hex. */
export const BATCH_PREFIX = `${STAGING}batch.`
const MAX_BATCH_LABEL_BYTES = 100

/** @type {(id: string) => string} */
export const encodeBatchLabel = (id) => encodeUtf8(id).subarray(0, MAX_BATCH_LABEL_BYTES).toHex()

/** A label is sealed to this public value only because every object in a store has to be a container. */
const createLabelKey = () => secretKey(encodeUtf8('chunkcrypt: this is not a secret'))

/**
 * @param {string} storedId
 * @returns {string | undefined} The stored id of the record that the object is, or belongs to.
 */
function parseRecordId(storedId) {
  const name = storedId.startsWith(STAGING) ? RECORD_NAME_PATTERN.exec(storedId.slice(STAGING.length))?.[0] : undefined
  return name && STAGING + name
}

/**
 * Returns whether `storedId` is an upload's segment, label or marker, which no user key opens, or the temporary object of a
 * batch, whose keys are checked when it is committed. None of those needs a rotation.
 * @param {string} storedId
 * @returns {boolean}
 */
export const isSegmentOrLabel = (storedId) =>
  storedId.startsWith(BATCH_PREFIX) || (parseRecordId(storedId) ?? storedId) !== storedId

/**
 * @param {Store} store
 * @param {string} storedId The id of a label or a marker.
 * @param {AbortSignal} [signal]
 * @returns {Promise<string | undefined>} Undefined if the object does not exist.
 */
async function readPublicText(store, storedId, signal) {
  const stored = await readBytes(createStoreSource(store, storedId), { signal }).catch(ignoreNotFound)
  return stored && decodeText(await decrypt(stored.bytes, { key: createLabelKey(), context: storedId }))
}

/** @type {(store: Store, storedId: string, text: string) => Promise<void>} */
export async function writePublicText(store, storedId, text) {
  async function* generateContainer() {
    yield await encrypt(text, { key: createLabelKey(), context: storedId })
  }
  await writeToStore(store, storedId, generateContainer())
}

/** @type {(store: Store, recordId: string, signal?: AbortSignal) => Promise<string | undefined>} */
const readLabel = (store, recordId, signal) => readPublicText(store, recordId + LABEL_SUFFIX, signal)

/** @type {(store: Store, recordId: string, fileId: string) => Promise<void>} */
export const writeLabel = (store, recordId, fileId) => writePublicText(store, recordId + LABEL_SUFFIX, fileId)

/** @type {(store: Store) => Promise<string>} The digest is the same for all stores that have no `locate`. */
export async function computeLocationDigest(store) {
  const { namespace, server, path } = (await store.locate?.()) ?? {}
  return (await sha256(encodeUtf8(JSON.stringify([namespace, server, path])))).toHex()
}

/**
 * Records in `store` that an upload to `fileId` is staged in `stagingStore`.
 * @param {Store} store
 * @param {string} recordId
 * @param {{ fileId: string, stagingStore: Store }} upload
 */
export async function writeMarker(store, recordId, { fileId, stagingStore }) {
  const marker = { fileId, locationDigest: await computeLocationDigest(stagingStore) }
  await writePublicText(store, recordId + MARKER_SUFFIX, JSON.stringify(marker))
}

/**
 * @param {Store} store
 * @param {string} recordId
 * @param {AbortSignal} [signal]
 * @returns {Promise<{ fileId: string, locationDigest: string } | undefined>} Undefined if the marker does not exist.
 */
export async function readMarker(store, recordId, signal) {
  const text = await readPublicText(store, recordId + MARKER_SUFFIX, signal)
  return text === undefined ? undefined : JSON.parse(text)
}

/**
 * Reads the file's id from an unlabelled record, using the keys that are available without that id. A key function is
 * called with the record's own id, and may throw for it.
 * @param {Header} header
 * @param {string} storedId
 * @param {VaultState} vault
 * @returns {Promise<string | undefined>} Undefined if no such key opens the record.
 */
async function readFileIdFromHeader(header, storedId, { keyring }) {
  const results = await Promise.allSettled([keyring.getCurrentKeys(storedId), keyring.getOldKeys(storedId)])
  const keyLists = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []))
  const keys = keyLists.flatMap((list) => list.keys)
  try {
    if (keys.length === 0) return undefined
    const { frames, metadata } = await openEnvelope(header, { keys, context: encodeUtf8(storedId) })
    frames.destroy()
    return /** @type {string | undefined} */ (metadata.user?.target)
  } catch (error) {
    if (!hasCode(error, 'WRONG_KEY')) throw error
  } finally {
    for (const { release } of keyLists) release()
  }
}

/**
 * Resolves the id of a record's target file, to pass to the vault's key function. If the record has no label, this
 * writes one, so that the record stays readable after it is rotated to its file's keys.
 * @param {VaultState} vault
 * @param {string} storedId The record's id in the store.
 * @param {AbortSignal} [signal]
 * @returns {Promise<string | undefined>} Undefined if the record does not exist, or has no label and no key opens it.
 */
export async function resolveRecordFileId(vault, storedId, signal) {
  const label = await readLabel(vault.store, storedId, signal)
  if (label !== undefined) return label
  const record = await readHeader(createStoreSource(vault.store, storedId), signal).catch(ignoreNotFound)
  const fileId = record && (await readFileIdFromHeader(record.header, storedId, vault))
  if (fileId !== undefined) await writeLabel(vault.store, storedId, fileId)
  return fileId
}

const createUnknownOwnerError = () =>
  new ChunkcryptError(
    'WRONG_KEY',
    "This vault has no key for an upload's record, so it cannot tell whether the upload is to be removed. " +
      'Call removeAll on a vault with the key that staged it, or run cleanUpExpiredUploads() once it has expired.',
  )

/**
 * @param {Store} store
 * @param {string} recordId
 * @param {VaultState[]} vaults Those whose keys may have sealed the record.
 * @param {AbortSignal} [signal]
 * @returns {Promise<string | undefined>} The target file's id. Undefined if the record is missing.
 */
export async function findUploadFileId(store, recordId, vaults, signal) {
  const label = await readLabel(store, recordId, signal)
  if (label !== undefined) return label
  const record = await readHeader(createStoreSource(store, recordId), signal).catch(ignoreNotFound)
  if (!record) return undefined
  for (const vault of vaults) {
    const fileId = await readFileIdFromHeader(record.header, recordId, vault)
    if (fileId !== undefined) return fileId
  }
  throw createUnknownOwnerError()
}

/**
 * The listed objects of one upload.
 * @typedef {object} ListedUpload
 * @property {string} id The stored id of its record.
 * @property {StoreEntry} [record] Absent if a killed process has left only other parts.
 * @property {StoreEntry} [label]
 * @property {StoreEntry} [marker]
 * @property {StoreEntry[]} segments
 */

/**
 * @param {Store} store
 * @param {string} [prefix] The stored id of one record, for that upload alone.
 * @returns {Promise<ListedUpload[]>}
 */
export async function listUploads(store, prefix = STAGING + RECORD_PREFIX) {
  /** @type {Map<string, ListedUpload>} */
  const uploads = new Map()
  for await (const entry of store.list({ prefix })) {
    const id = parseRecordId(entry.id)
    if (id === undefined) continue
    const upload = uploads.get(id) ?? { id, segments: [] }
    if (entry.id === id) upload.record = entry
    else if (entry.id === id + LABEL_SUFFIX) upload.label = entry
    else if (entry.id === id + MARKER_SUFFIX) upload.marker = entry
    else upload.segments.push(entry)
    uploads.set(id, upload)
  }
  return [...uploads.values()]
}

/**
 * Removes the record first, which stops the upload. Removes the label last, so that a retry after a failure can still
 * map the remaining segments to their file.
 * @param {Store} store
 * @param {ListedUpload} upload
 */
export async function removeUpload(store, { id, segments, label }) {
  await removeFromStore(store, id)
  for (const segment of segments) await removeFromStore(store, segment.id)
  if (label) await removeFromStore(store, label.id)
}
