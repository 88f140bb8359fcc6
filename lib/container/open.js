// Opening a container for random access, and describing one.

import { allocate, freeBuffer } from '#platform'
import { copyBytes, decodeText } from '../bytes.js'
import { computeEtag } from '../format/etag.js'
import { createDamagedChunkError, getPlaintextSize, createShortReadError } from '../format/frames.js'
import { VERSION } from '../format/header.js'
import { getSlotKeyId, parsePasswordSlot, parseServiceSlot, SLOT } from '../format/slots.js'
import { openEnvelope, signingLoader } from '../keys/envelope.js'
import { EncryptedFile } from './encrypted-file.js'
import { resolveReadSettings, checkSignersHaveKey } from './options.js'
import { RangeReader } from './range-reader.js'
import { retryOnChange } from './retry.js'
import { pinVersion, readBytes, readHeader } from './source.js'

/** @import { CipherName } from '../crypto/contract.js' */
/** @import { FrameCipher } from '../format/frame-cipher.js' */
/** @import { Metadata } from '../format/metadata.js' */
/** @import { Slot } from '../format/slots.js' */
/** @import { Credentials } from '../keys/envelope.js' */
/** @import { ReadOptions, ReadSettings } from './options.js' */
/** @import { Source } from './source.js' */

/**
 * The state that range reads need for one version of a container.
 * @typedef {object} UnlockedContainer
 * @property {FrameCipher} frames
 * @property {Metadata} metadata
 * @property {number} size The plaintext size, authenticated by the last frame.
 * @property {Uint8Array} preamble The part of the header that a rekey does not change. It identifies one encryption.
 * @property {string} etag
 * @property {number} headerLength
 * @property {string} version
 * @property {Date} modified
 */

/**
 * Opens the header and the last frame. Rejects with CHANGED if the container is replaced between the two reads.
 * @param {Source} source
 * @param {Credentials} credentials
 * @returns {Promise<UnlockedContainer>}
 */
export async function unlock(source, credentials) {
  const { signal } = credentials
  const { header, start, version, modified, size: storedSize } = await readHeader(source, signal)
  const { frames, metadata } = await openEnvelope(header, credentials)
  try {
    const { chunkSize, preamble, bytes } = header
    const size = getPlaintextSize(storedSize - bytes.length, header)
    const index = Math.floor(size / chunkSize)
    const offset = bytes.length + index * frames.getUnitSize('open')
    const length = storedSize - offset
    const frame =
      start.length === storedSize
        ? start.subarray(offset)
        : (await readBytes(source, { offset, length, version, signal })).bytes
    if (frame.length !== length) throw createShortReadError(frame.length, length)
    const chunk = allocate(size % chunkSize)
    const [rejectedFrame] = await frames.process({ direction: 'open', index, last: true }, frame, chunk)
    if (rejectedFrame) throw createDamagedChunkError(rejectedFrame, chunk.length, chunkSize)
    freeBuffer(chunk)
    const etag = computeEtag(header)
    return {
      frames,
      metadata,
      size,
      etag,
      preamble: copyBytes(preamble),
      headerLength: bytes.length,
      version,
      modified,
    }
  } catch (error) {
    frames.destroy()
    throw error
  }
}

/**
 * @param {Source} source Closed on failure, or with the file.
 * @param {ReadSettings} settings
 * @returns {Promise<EncryptedFile>}
 */
export async function openSource(source, settings) {
  const { signal } = settings
  try {
    const unlocked = await retryOnChange(() => unlock(source, settings), signal)
    return new EncryptedFile(new RangeReader(source, unlocked), signal)
  } catch (error) {
    await source.close?.()
    throw error
  }
}

/**
 * @typedef {object} SlotInfo
 * @property {keyof typeof SLOT | 'unknown'} type
 * @property {string} [keyId] For a secret key or a key pair.
 * @property {number} [memory] For a password, in KiB.
 * @property {number} [passes] For a password.
 * @property {string} [name] For a key service.
 */

/**
 * @typedef {object} ContainerInfo
 * @property {number} version
 * @property {CipherName} cipher
 * @property {number} chunkSize
 * @property {boolean} bound Whether it needs a context.
 * @property {true} [signed]
 * @property {import('../keys/signing.js').SignerInfo} [signer] With a key. Anyone can sign, so compare it or pass `signers`.
 * @property {SlotInfo[]} slots
 * @property {number} headerSize
 * @property {number} storedSize
 * @property {number} size Of the plaintext.
 * @property {boolean} authenticated Whether a key authenticated these fields. Without one, they are unverified.
 * @property {Metadata} [metadata] With a key.
 */

/**
 * @param {Slot} slot
 * @returns {SlotInfo}
 */
export function describeSlot(slot) {
  const names = /** @type {(keyof typeof SLOT)[]} */ (Object.keys(SLOT))
  const type = names.find((name) => SLOT[name] === slot.type) ?? 'unknown'
  if (type === 'service') return { type, name: decodeText(parseServiceSlot(slot).name) }
  if (type === 'password') {
    const { memory, passes } = parsePasswordSlot(slot)
    return { type, memory, passes }
  }
  const keyId = getSlotKeyId(slot)
  return keyId ? { type, keyId: keyId.toHex() } : { type }
}

/**
 * Returns the fields of a description that need a key, and destroys the cipher of `unlocked`.
 * @param {UnlockedContainer} unlocked
 * @returns {Promise<Pick<ContainerInfo, 'authenticated' | 'metadata' | 'signer'>>}
 */
export async function describeUnlocked({ frames, metadata }) {
  const { signatureKeys } = frames.keys
  frames.destroy()
  const signer = signatureKeys && (await (await signingLoader.load()).describeSigner(signatureKeys))
  return { authenticated: true, metadata, ...(signer && { signer }) }
}

/**
 * @param {Source} source
 * @param {Partial<ReadOptions>} options
 * @returns {Promise<ContainerInfo>}
 */
export async function inspectSource(source, { key, ...options }) {
  checkSignersHaveKey(key, options)
  const settings = key === undefined ? undefined : resolveReadSettings({ key, ...options })
  // The header is read once, so that the described header is the authenticated one.
  const {
    header,
    size: storedSize,
    authenticatedFields,
  } = await retryOnChange(async () => {
    const pinned = await pinVersion(source, options.signal)
    return {
      ...pinned,
      authenticatedFields: settings && (await describeUnlocked(await unlock(pinned.source, settings))),
    }
  }, options.signal).finally(settings?.release)
  const { cipher, chunkSize, bound, signed, slots, bytes } = header
  return {
    version: VERSION,
    cipher,
    chunkSize,
    bound,
    ...(signed && { signed }),
    slots: slots.map(describeSlot),
    headerSize: bytes.length,
    storedSize,
    size: getPlaintextSize(storedSize - bytes.length, header),
    authenticated: false,
    ...authenticatedFields,
  }
}
