// Changes the keys, metadata or context of an existing container. A plan describes the new container, independently of
// storage. `rewriteObject` applies a plan in a store, and rekey.js applies one to a file or to bytes.

import { raceAbort } from '../abort.js'
import { copyBytes, areBytesEqual } from '../bytes.js'
import { releaseBuffer, withRecycler } from '../buffers.js'
import { ChunkcryptError, hasCode } from '../errors.js'
import { createShortReadError } from '../format/frames.js'
import { parseHeader } from '../format/header.js'
import { pickKnownFields, sealMetadata } from '../format/metadata.js'
import { deriveKey, signingLoader, withFileSecret } from '../keys/envelope.js'
import { findKeysForSlots, planSlots, rekeyHeader } from '../keys/slot-changes.js'
import { replaceStoredHeader, rewriteInStore } from '../stores/capabilities.js'
import { verifyDownload } from '../stores/verify-download.js'
import { openBuffers, sealBuffers } from './pump.js'
import { retryOnChange } from './retry.js'
import { readHeader } from './source.js'

/** @import { Header } from '../format/header.js' */
/** @import { Metadata } from '../format/metadata.js' */
/** @import { SlotChanges } from '../keys/slot-changes.js' */
/** @import { Store } from '../stores/contract.js' */
/** @import { ReadSettings, WriteSettings } from './options.js' */
/** @import { SourceState } from './source.js' */

/**
 * @typedef {object} Changes
 * @property {SlotChanges} slots
 * @property {boolean} [reencrypt] Seals every frame again, under a new file key.
 * @property {{ context: Uint8Array | undefined }} [bindTo] The new context. The container's keys derive from the
 *   context, so a different one requires re-encryption.
 * @property {(fields: Record<string, unknown>) => Record<string, unknown>} [revise] Maps the old metadata to the new.
 *   The container gets a new ETag, even if no field has changed.
 * @property {string | null} [id] The id to record in the metadata, or null for none. By default the field is preserved. The
 *   ETag stays, unless the metadata was revised before.
 * @property {string} [copiedTo] The id of a copy. If the container was imported under that id, the copy counts as an edit,
 *   so that a later import does not replace it. It then gets a new ETag.
 * @property {boolean} [mayChangeSigner] `signers` applies only to the old container, which may also be signed by
 *   `signingKey`, so that an interrupted change of signer can be repeated. By default it must accept the new one too.
 * @property {boolean} [keepsSource] The old container stays, so the new one's key services need not allow `unwrap`.
 * @property {boolean} [reseal] Seals the same metadata again, so that the header's bytes are new. The ETag stays, unless
 *   the metadata was revised before.
 */

/**
 * @typedef {object} Plan
 * @property {'nothing' | 'header' | 'all'} writes
 * @property {Header} header The new header. With "all", it is the old one until `apply` has yielded its first buffer.
 * @property {(frames: AsyncIterable<Uint8Array>) => AsyncIterable<Uint8Array>} apply Turns the old frames into the
 *   whole new container.
 */

/**
 * Joins a header and its frames into a container.
 * @param {Uint8Array} header
 * @param {AsyncIterable<Uint8Array>} frames
 */
function prependHeader(header, frames) {
  async function* generateBuffers() {
    yield header
    yield* frames
  }
  return withRecycler(generateBuffers(), (buffer) => buffer === header || releaseBuffer(frames, buffer))
}

/**
 * Returns a plan that preserves the frames. By default it also preserves the header, and writes nothing.
 * @param {Header} header
 * @param {'nothing' | 'header'} [writes]
 * @returns {Plan}
 */
export const createKeepFramesPlan = (header, writes = 'nothing') => ({
  writes,
  header,
  apply: (frames) => prependHeader(header.bytes, frames),
})

/**
 * Returns the plan for a container that needs no change. It opens the header only to enforce `signers`.
 * @param {Header} header
 * @param {Omit<ReadSettings, 'release'>} settings
 * @returns {Promise<Plan>}
 */
export async function planNoChange(header, settings) {
  try {
    if (settings.signers) await withFileSecret(header, settings, async () => {})
  } catch (error) {
    // An earlier run may have removed the slots of `settings.keys`.
    if (!header.signed || !hasCode(error, 'WRONG_KEY', 'INVALID_KEY')) throw error
    const message =
      'The container already has the new keys, but its signer cannot be checked, because no key that was passed ' +
      'decrypts it. Pass one that does, or omit "signers" (--signer).'
    throw new ChunkcryptError('WRONG_KEY', message, { cause: error })
  }
  return createKeepFramesPlan(header)
}

/**
 * Returns a plan that re-encrypts everything. The plaintext passes between the ciphers in memory, one batch at a time.
 * @param {Header} header
 * @param {ReadSettings} decryptSettings
 * @param {WriteSettings} encryptSettings
 * @returns {Plan}
 */
function createReencryptPlan(header, decryptSettings, encryptSettings) {
  /** @type {Plan} */
  const plan = {
    writes: 'all',
    header,
    apply(frames) {
      const sealed = sealBuffers(openBuffers(prependHeader(header.bytes, frames), decryptSettings), encryptSettings)
      async function* generateBuffers() {
        for await (const buffer of sealed) {
          if (plan.header === header) plan.header = await parseHeader(copyBytes(buffer))
          yield buffer
        }
      }
      return withRecycler(generateBuffers(), (buffer) => releaseBuffer(sealed, buffer))
    },
  }
  return plan
}

/** @type {(a?: Uint8Array, b?: Uint8Array) => boolean} */
const isSameContext = (a, b) => (a && b ? areBytesEqual(a, b) : a === b)

/**
 * @param {Record<string, unknown>} fields
 * @param {string | undefined} copiedTo
 * @returns {Changes['revise']} Undefined unless the `import` field has the id `copiedTo`. It removes that field's digest.
 */
function createImportMarkerReviser(fields, copiedTo) {
  const marker = /** @type {{ id?: unknown } | undefined} */ (fields.import)
  if (copiedTo === undefined || marker?.id !== copiedTo) return undefined
  return () => ({ ...fields, import: { ...marker, digest: undefined } })
}

/**
 * Opens a header, and plans the minimal write that applies `changes`.
 * @param {Header} header
 * @param {Omit<ReadSettings, 'release'>} settings The caller owns the keys, and must keep them until the plan is applied.
 * @param {Changes} changes
 * @returns {Promise<Plan & { metadata: Metadata }>}
 */
export function planRewrite(header, settings, changes) {
  const { slots, reencrypt, bindTo = { context: settings.context }, reseal, id, copiedTo } = changes
  const { signers, signingKey } = settings
  if (changes.mayChangeSigner && signers && signingKey)
    settings = { ...settings, signers: [signers, signingKey].flat(2) }
  return withFileSecret(header, settings, async (secret, _, oldFields) => {
    const opened = { header, secret, signal: settings.signal }
    settings.onSecret?.(secret)
    const revise = changes.revise ?? createImportMarkerReviser(oldFields, copiedTo)
    const fields = { ...(revise?.(oldFields) ?? oldFields) }
    if (id !== undefined) fields.id = id ?? undefined
    const metadata = pickKnownFields(fields)
    const { signatureKeys } = secret
    if (reencrypt || !isSameContext(settings.context, bindTo.context)) {
      if (signatureKeys || signingKey) await (await signingLoader.load()).checkReencryption(settings, signatureKeys)
      const { kept, added } = await planSlots(opened, { ...slots, renew: true })
      const keys = [...(await findKeysForSlots(opened, kept, settings.keys)), ...added]
      const decryptSettings = { ...settings, release() {} }
      const { cipher, chunkSize } = header
      const checksServices = !changes.keepsSource
      const content = { metadataJson: JSON.stringify(fields), ...(changes.mayChangeSigner && { signers: undefined }) }
      const encryptSettings = { ...decryptSettings, ...bindTo, ...content, keys, cipher, chunkSize, checksServices }
      return Object.assign(createReencryptPlan(header, decryptSettings, encryptSettings), { metadata })
    }
    const { kept, added } = await planSlots(opened, slots)
    const sealsMetadata = revise !== undefined || reseal || fields.id !== oldFields.id
    const keepsSlots = added.length === 0 && kept.length === header.slots.length
    if (keepsSlots && !sealsMetadata) return { ...createKeepFramesPlan(header), metadata }
    // Metadata that has been revised is marked by its odd length, and keeps that mark.
    const revised = revise !== undefined || header.sealedMetadata.length % 2 === 1
    const metadataJson = signatureKeys
      ? await (await signingLoader.load()).signRevision({ oldFields, fields }, settings, signatureKeys)
      : JSON.stringify(fields)
    const sealed = sealsMetadata
      ? await sealMetadata(metadataJson, await deriveKey(secret, 'metadata'), { revised })
      : undefined
    return {
      ...createKeepFramesPlan(await parseHeader(await rekeyHeader(opened, kept, added, sealed)), 'header'),
      metadata,
    }
  })
}

/**
 * Whether `plan` can be applied by overwriting only the old header.
 * @param {Plan} plan
 * @param {Header} oldHeader
 * @returns {boolean}
 */
export const fitsInPlace = ({ writes, header }, oldHeader) =>
  writes === 'header' && header.bytes.length === oldHeader.bytes.length

/** @typedef {SourceState & { header: Header }} ObjectSnapshot */

/**
 * @typedef {object} RewriteHooks
 * @property {AbortSignal} [signal]
 * @property {(progress: { done: number, total: number }) => void} [onProgress]
 * @property {(header: Header, condition: { version: string }) => Promise<void>} [beforePublish] Awaited after the last byte. If it rejects, nothing is written.
 */

/**
 * Yields the container that `plan` makes of `frames`, and awaits `beforeEnd` after its last byte.
 * @param {Plan} plan
 * @param {AsyncIterable<Uint8Array>} frames
 * @param {() => Promise<void> | undefined} beforeEnd
 * @returns {AsyncIterable<Uint8Array>}
 */
export function applyPlan(plan, frames, beforeEnd) {
  const buffers = plan.apply(frames)
  async function* generateBuffers() {
    yield* buffers
    await beforeEnd()
  }
  return withRecycler(generateBuffers(), (buffer) => releaseBuffer(buffers, buffer))
}

/**
 * Yields the frames of the version in `current`. The read starts at the first `next`.
 * @param {Store} store
 * @param {string} id
 * @param {ObjectSnapshot} current
 * @param {Plan} plan Unless it re-encrypts the frames, which authenticates them, the download is verified.
 * @param {RewriteHooks} hooks
 * @returns {AsyncGenerator<Uint8Array>}
 */
export async function* readObjectFrames(store, id, { header, version, size }, plan, { signal, onProgress }) {
  let done = header.bytes.length
  /** @param {{ offset: number, length?: number }} range */
  const read = (range) => store.read(id, { ...range, version, signal })
  const download = await read({ offset: done })
  const frames = plan.writes === 'all' ? download.body : verifyDownload(download, read, { prefix: header.bytes })
  for await (const buffer of frames) {
    done += buffer.length
    yield buffer
    if (onProgress) await raceAbort(onProgress({ done, total: size }), signal)
  }
  if (done !== size) throw createShortReadError(done - header.bytes.length, size - header.bytes.length)
}

/**
 * Rewrites an object. Every write is conditional on the version that was read, so it cannot overwrite a newer upload.
 * On a conflict, the rewrite restarts from the newer version.
 * @template {Plan} Planned
 * @param {Store} store
 * @param {string} id
 * @param {(header: Header, found: ObjectSnapshot) => Promise<Planned>} createPlan It may run user code, so its errors
 *   propagate unchanged. A NOT_FOUND or CHANGED from it does not refer to this object, and causes no retry.
 * @param {RewriteHooks} hooks
 * @returns {Promise<{ missing: unknown } | { plan: Planned, found: ObjectSnapshot, inPlace: boolean, otherLinks: number }>}
 *   `missing` is the store's NOT_FOUND. `otherLinks` counts the hard links that keep the old bytes.
 */
export async function rewriteObject(store, id, createPlan, hooks) {
  const { signal } = hooks
  const outcome = await retryOnChange(async () => {
    try {
      const found = await readHeader({ read: (range) => store.read(id, { ...range, settle: true }) }, signal)
      const [planned] = await Promise.allSettled([createPlan(found.header, found)])
      if (planned.status === 'rejected') return planned
      const [plan, { version }] = [planned.value, found]
      const inPlace = store.replaceHeader !== undefined && fitsInPlace(plan, found.header)
      signal?.throwIfAborted()
      const beforePublish = () => hooks.beforePublish?.(plan.header, { version })
      /** @type {{ version?: string, otherLinks?: number }} */
      let written = {}
      if (inPlace) {
        await beforePublish()
        written = await replaceStoredHeader(store, id, version, plan.header.bytes)
      } else if (plan.writes !== 'nothing') {
        const container = applyPlan(plan, readObjectFrames(store, id, found, plan, hooks), beforePublish)
        written = await rewriteInStore(store, id, container, { version, signal })
      }
      return { plan, found, inPlace, otherLinks: written.otherLinks ?? 0 }
    } catch (error) {
      signal?.throwIfAborted()
      if (hasCode(error, 'NOT_FOUND')) return { missing: error }
      throw error
    }
  }, signal)
  if ('reason' in outcome) throw outcome.reason
  return outcome
}

/**
 * Checks whether a store retains older versions, which the old keys would still open. The rewrite has already completed
 * and its result must not be lost, so if the query fails, the store is assumed to retain them.
 * @param {Store} store
 * @param {import('../stores/contract.js').VersionScope} [scope]
 * @returns {Promise<{ oldVersionsRemain?: true }>}
 */
export async function checkOldVersions(store, scope) {
  const keepsOldVersions = await Promise.resolve(store.keepsOldVersions?.(scope)).catch(() => true)
  return keepsOldVersions ? { oldVersionsRemain: true } : {}
}
