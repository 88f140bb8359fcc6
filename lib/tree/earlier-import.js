// Decides what an import does with the container at its target id. `isUpToDate` and `checkReplaceable` each demand
// evidence: sizes, times and metadata prove nothing, since an upload or an edit can have the same ones.

import { EncryptedFile } from '../container/encrypted-file.js'
import { inspect } from '../container/examine.js'
import { withSource } from '../container/inputs.js'
import { describeSlot, unlock } from '../container/open.js'
import { encodeContext } from '../container/options.js'
import { RangeReader } from '../container/range-reader.js'
import { createStoreSource, pinVersion, readSourceBuffers } from '../container/source.js'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { getPlaintextSize } from '../format/frames.js'
import { haveEqualBytes } from './compare.js'
import { canDecrypt, parseImportField, readSaltMarker, readSealedMarker } from './import-marker.js'
import { getSlotName } from './slot-names.js'

/** @import { SlotInfo } from '../container/open.js' */
/** @import { Source } from '../container/source.js' */
/** @import { Metadata } from '../format/metadata.js' */
/** @import { SigningOptions } from '../keys/envelope.js' */
/** @import { Key } from '../keys/key.js' */
/** @import { Store } from '../stores/contract.js' */
/** @import { MarkerEvidence } from './import-marker.js' */
/** @import { Original } from './originals.js' */

/**
 * The existing container at the destination of one file.
 * @typedef {object} Target
 * @property {Store} store
 * @property {string} id
 * @property {string} name The display name for error messages.
 * @property {string} version The version that is classified, and that a write may replace.
 */

/**
 * `oldKeys` are those of a vault during a rotation.
 * @typedef {SigningOptions & { key: Key[], oldKeys?: Key[], context?: string | Uint8Array, signal?: AbortSignal }} Credentials
 */

/**
 * @typedef {object} OpenedContainer
 * @property {EncryptedFile} [file] Absent if there are only public keys.
 * @property {number[]} [directoryModes]
 * @property {number} size Of the plaintext.
 * @property {SlotInfo[]} slots
 */

/** @typedef {MarkerEvidence & OpenedContainer} Evidence */

const UNREADABLE_CODES = [
  'NOT_A_CONTAINER',
  'TRUNCATED',
  'UNSUPPORTED',
  'HEADER_DAMAGED',
  'CHUNK_DAMAGED',
  'END_DAMAGED',
  'LIMIT',
]

/** @type {(target: Target, reason: string) => ChunkcryptError} */
const createExistsError = ({ name }, reason) =>
  new ChunkcryptError('EXISTS', `${quote(name)} already exists, and ${reason}.`)

/** @param {Target} target */
const createSignerMismatchError = (target) => createExistsError(target, 'has no valid signature of an expected signer')

/** @type {(target: Target) => (error: unknown) => never} */
const createReadErrorHandler = (target) => (error) => {
  if (hasCode(error, 'WRONG_KEY', 'WRONG_CONTEXT')) throw createExistsError(target, 'has another key or context')
  if (hasCode(error, 'BAD_SIGNATURE')) throw createSignerMismatchError(target)
  throw hasCode(error, ...UNREADABLE_CODES) ? createExistsError(target, 'is damaged or is not a container') : error
}

/**
 * @param {Target} target
 * @param {AbortSignal} [signal]
 */
async function readTargetHeader({ store, id, version }, signal) {
  /** @type {Source} */
  const source = { read: (range) => createStoreSource(store, id).read({ ...range, version }) }
  const { header, size: storedSize, source: pinnedSource } = await pinVersion(source, signal)
  return { header, storedSize, source, pinnedSource }
}

/**
 * @param {Target & Awaited<ReturnType<typeof readTargetHeader>>} target
 * @param {Original} original
 * @param {Credentials} credentials
 * @returns {Promise<Evidence>} The caller closes its `file`.
 */
async function readEvidence(target, original, credentials) {
  const { key: keys, oldKeys = [], context, signingKey, signers = signingKey, signal } = credentials
  const { id, header, storedSize, source, pinnedSource } = target
  const size = getPlaintextSize(storedSize - header.bytes.length, header)
  if (signers && !header.signed) throw createSignerMismatchError(target)
  const slots = header.slots.map(describeSlot)
  if (!canDecrypt(keys)) {
    const keyIds = await Promise.all(keys.map((key) => key.id()))
    if (header.bound !== (context !== undefined) || !slots.some(({ keyId }) => keyIds.includes(keyId))) {
      throw createExistsError(target, 'has another key or context')
    }
    return { size, slots, ...(await readSaltMarker(header, id, original, { signingKey, context })) }
  }
  /** @type {Record<string, unknown>} */
  let fields = {}
  /** @param {Record<string, unknown>} sealedFields */
  function onFields(sealedFields) {
    fields = sealedFields
    if ((fields.id ?? id) !== id) throw createExistsError(target, 'was written under another id')
  }
  const unlocked = await unlock(pinnedSource, {
    keys: [...keys, ...oldKeys],
    context: encodeContext(context),
    signers,
    signal,
    onFields,
  })
  const marker = await readSealedMarker({ metadata: unlocked.metadata, fields }, id, original)
  const file = new EncryptedFile(new RangeReader(source, unlocked), signal)
  return { size, slots, file, directoryModes: parseImportField(fields)?.directoryModes, ...marker }
}

/** @type {(evidence: { metadata: Metadata, directoryModes?: number[] }, original: Original) => boolean} */
const hasSameAttributes = ({ metadata, directoryModes }, original) =>
  metadata.mode === original.metadata.mode &&
  metadata.type === original.metadata.type &&
  metadata.user?.importedEncoding === original.metadata.user?.importedEncoding &&
  // JSON gives a Date and a string one form, and keeps the string's nanoseconds.
  JSON.stringify(metadata.modified) === JSON.stringify(original.metadata.modified) &&
  String(directoryModes) === String(original.directoryModes)

/**
 * Returns whether the container holds the content of `original`, by an unchanged fingerprint or else by comparison.
 * @param {Evidence} evidence
 * @param {Original} original
 * @param {{ overwrite: boolean, signal?: AbortSignal }} options
 * @returns {Promise<boolean>}
 */
async function isUpToDate(evidence, original, { overwrite, signal }) {
  const { file, size, directoryModes, hasSameSource, hasSameFingerprint, isUneditedImport } = evidence
  if (size !== original.size) return false
  // With `overwrite`, every container gets the marker of this source, so that later runs do not need the option.
  if (overwrite && !hasSameSource) return false
  // Files in two file systems can have one fingerprint, so those of another source are compared if a key can decrypt.
  if (hasSameFingerprint && (hasSameSource || !file)) return true
  if (!file) return false
  // A container that may be replaced must also record the current media type, modes and mtime.
  const isReplaceable = (isUneditedImport && hasSameSource) || overwrite
  if (isReplaceable && !hasSameAttributes({ metadata: file.metadata, directoryModes }, original)) return false
  return withSource(original.input, { container: false }, async (source) => {
    const { buffers } = await readSourceBuffers(source, { signal })
    return haveEqualBytes(/** @type {AsyncIterable<Uint8Array>} */ (buffers), file.pieces())
  })
}

/**
 * Rejects with EXISTS unless the container has the marker of an import of the same source, nothing has edited it, and
 * each key that opens it will open its replacement.
 * @param {Target} target
 * @param {Evidence} evidence
 * @param {Credentials} credentials
 */
async function checkReplaceable(target, { isUneditedImport, hasSameSource, slots }, credentials) {
  if (!isUneditedImport) throw createExistsError(target, 'may be an upload or an edit, or come from another source')
  if (!hasSameSource) throw createExistsError(target, 'was imported from another source, or from one that has moved')
  const { otherKeys } = await compareKeys(target, slots, credentials)
  if (otherKeys.length === 0) return
  throw createExistsError(target, `replacing it would remove a key that was not given (${otherKeys.join(', ')})`)
}

/**
 * Matches the keys of an import with the slots of a container.
 * @param {Target} target
 * @param {SlotInfo[]} slots
 * @param {Credentials} credentials
 * @returns {Promise<{ hasEveryKey: boolean, otherKeys: string[] }>} `otherKeys` names the slots that belong to none of
 *   the keys. A slot of an old key satisfies `hasEveryKey`, because the rotation adds the others.
 */
async function compareKeys(target, slots, { key: currentKeys, oldKeys = [], context, signal }) {
  const keys = [...new Set([...currentKeys, ...oldKeys])]
  const otherSlots = [...slots]
  /** @type {Set<Key>} */
  const matchedKeys = new Set()
  for (const key of keys) {
    const id = await key.id()
    const index = otherSlots.findIndex(({ type, keyId }) => (id ? keyId === id : type === key.type))
    // A password or a key service has no id, so it must be tried. If it is the only key, it already opened the container.
    const tryInspect = () => inspect(target, { key, context, signal }).catch(() => false)
    const hasSlot = id ? slots.some(({ keyId }) => keyId === id) : keys.length === 1 || (await tryInspect())
    if (!hasSlot) continue
    matchedKeys.add(key)
    if (index >= 0) otherSlots.splice(index, 1)
  }
  const hasEveryKey = matchedKeys.isSupersetOf(new Set(currentKeys)) || oldKeys.some((key) => matchedKeys.has(key))
  return { hasEveryKey, otherKeys: otherSlots.map(getSlotName) }
}

/**
 * Without `overwrite`, rejects with EXISTS for a container that is neither up to date nor replaceable. Even with it, rejects
 * with INVALID_KEY if a signed container would be replaced with an unsigned one.
 * @param {Target} target
 * @param {Original} original
 * @param {Credentials & { overwrite: boolean }} options
 * @returns {Promise<{ otherKeys: string[] } | undefined>} Undefined if the file must be imported again.
 */
export async function checkEarlierImport(target, original, options) {
  await using stack = new AsyncDisposableStack()
  const handleReadError = createReadErrorHandler(target)
  let isSigned = false
  try {
    const stored = await readTargetHeader(target, options.signal).catch(handleReadError)
    isSigned = stored.header.signed
    const evidence = await readEvidence({ ...target, ...stored }, original, options).catch(handleReadError)
    stack.defer(() => evidence.file?.close())
    if (await isUpToDate(evidence, original, options).catch(handleReadError)) {
      const { hasEveryKey, otherKeys } = await compareKeys(target, evidence.slots, options)
      if (!hasEveryKey) throw createExistsError(target, 'lacks one of the keys given. A rekey can add one')
      if (!options.overwrite || otherKeys.length === 0) return { otherKeys }
    } else if (!options.overwrite) await checkReplaceable(target, evidence, options)
  } catch (error) {
    if (!options.overwrite || !hasCode(error, 'EXISTS')) throw error
  }
  if (!isSigned || options.signingKey) return
  const advice = 'Pass the option "signingKey", or delete the container.'
  throw new ChunkcryptError('INVALID_KEY', `Replacing ${quote(target.name)} would drop its signature. ${advice}`)
}
