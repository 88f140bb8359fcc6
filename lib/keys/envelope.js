/** Connects keys to the header format: creates a header with a new file key, or opens one with the caller's keys. */

import { hkdf, randomBytes, sha256 } from '#primitives'
import { concatBytes, copyBytes, encodeUtf8 } from '../bytes.js'
import { KEY_BYTES } from '../crypto/contract.js'
import { ChunkcryptError, quote } from '../errors.js'
import { FrameCipher } from '../format/frame-cipher.js'
import {
  createPreamble,
  encodeHeader,
  createHeaderDamagedError,
  isAuthentic,
  getMinHeaderLength,
} from '../format/header.js'
import { pickKnownFields, openMetadata, sealMetadata } from '../format/metadata.js'
import { checkServicesUnwrap, unwrapFileKey, wrapFileKey } from './wrapping.js'

/** @import { CipherName } from '../crypto/contract.js' */
/** @import { FileSecret, Key } from './key.js' */
/** @import { Header } from '../format/header.js' */
/** @import { Metadata } from '../format/metadata.js' */
/** @import { SignatureKeys } from '../format/signatures.js' */
/** @import { KeyOption } from './parse.js' */

/**
 * @typedef {object} SigningOptions
 * @property {KeyOption} [signingKey] An Ed25519 SSH private key, which signs the frames and metadata that are written.
 * @property {KeyOption} [signers] Ed25519 SSH public keys. A container that none of them signed fails with `BAD_SIGNATURE`.
 */

/** @typedef {FileSecret & { signatureKeys?: SignatureKeys }} ContainerSecret A signed container has `signatureKeys`. */

/** A service worker replaces `load`, because it cannot import on demand. */
export const signingLoader = { load: () => import('./signing.js') }

/**
 * @typedef {object} Credentials
 * @property {Key[]} keys
 * @property {Uint8Array} [context]
 * @property {KeyOption} [signingKey]
 * @property {KeyOption} [signers]
 * @property {Uint8Array} [fileKey] The file key of one container, used instead of `keys`. The caller retains ownership
 *   and must zero it.
 * @property {string} [expectedId] A container whose metadata records another id fails with `WRONG_CONTEXT`.
 * @property {string[]} [idPrefixes] The recorded id may also be `expectedId` with one of these in front.
 * @property {boolean} [checksServices] A new container is created only if each key service unwraps its slot.
 * @property {(fields: Record<string, unknown>) => void} [onFields] Receives all sealed fields of a container that is opened.
 * @property {(secret: FileSecret) => void} [onSecret] Borrows the secret of a container that is created or rewritten.
 * @property {AbortSignal} [signal]
 */

/**
 * @param {FileSecret} secret
 * @param {'header' | 'metadata' | 'payload' | 'payload mac'} label
 * @returns {Promise<Uint8Array>}
 */
export const deriveKey = async ({ fileKey, binding }, label) =>
  hkdf(fileKey, binding, encodeUtf8(`chunkcrypt v1 ${label}`))

/**
 * The binding is an input to every derived key of a container, so none is valid with another preamble or context.
 * @type {(preamble: Uint8Array, context?: Uint8Array) => Promise<Uint8Array>}
 */
export const computeBinding = async (preamble, context) => sha256(context ? concatBytes([preamble, context]) : preamble)

/**
 * @template T
 * @param {FileSecret} secret
 * @param {(headerKey: Uint8Array) => Promise<T>} callback
 * @returns {Promise<T>}
 */
export async function withHeaderKey(secret, callback) {
  const headerKey = await deriveKey(secret, 'header')
  return callback(headerKey).finally(() => headerKey.fill(0))
}

/**
 * @param {ContainerSecret} secret
 * @param {{ cipher: CipherName, chunkSize: number }} settings
 * @returns {Promise<FrameCipher>}
 */
async function createFrameCipher(secret, { cipher, chunkSize }) {
  const macKey = cipher === 'aes-ctr' ? await deriveKey(secret, 'payload mac') : new Uint8Array(0)
  const { signatureKeys } = secret
  const key = await deriveKey(secret, 'payload')
  return new FrameCipher(
    { cipher, chunkSize, key, macKey, signed: Boolean(signatureKeys), signatureKeys },
    signatureKeys && (await signingLoader.load()).addSignatures,
  )
}

/**
 * Starts a container under a new file key.
 * @param {Credentials & { cipher: CipherName, chunkSize: number, metadataJson: string, preamble?: Uint8Array }}
 *   settings `preamble` is for a caller that needs the salt beforehand. It must be unique.
 * @param {number} spareBytes
 * @returns {Promise<{ header: Uint8Array, frames: FrameCipher }>}
 */
export async function createEnvelope(settings, spareBytes) {
  const { keys, context, signingKey, signers, signal } = settings
  const preamble =
    settings.preamble ?? createPreamble({ ...settings, bound: context !== undefined, signed: Boolean(signingKey) })
  const binding = await computeBinding(preamble, context)
  const { metadataJson, signatureKeys } =
    signingKey || signers
      ? await (await signingLoader.load()).signNewContainer(settings, binding)
      : { metadataJson: settings.metadataJson }
  const secret = { fileKey: randomBytes(KEY_BYTES), binding, signatureKeys }
  try {
    const slots = await wrapFileKey(keys, secret, signal)
    if (settings.checksServices) await checkServicesUnwrap(keys, slots, secret, signal)
    settings.onSecret?.(secret)
    const sealedMetadata =
      metadataJson === '{}' ? new Uint8Array(0) : await sealMetadata(metadataJson, await deriveKey(secret, 'metadata'))
    const content = { preamble, slots, sealedMetadata }
    const header = await withHeaderKey(secret, (key) =>
      encodeHeader(content, getMinHeaderLength(content) + spareBytes, key),
    )
    return { header, frames: await createFrameCipher(secret, settings) }
  } catch (error) {
    signatureKeys?.secretKey?.fill(0)
    throw error
  } finally {
    secret.fileKey.fill(0)
  }
}

/** @param {string} id The recorded id is omitted from the message, because it may be another tenant's. */
const createWrongIdError = (id) =>
  new ChunkcryptError(
    'WRONG_CONTEXT',
    `${quote(id)} was stored under another id, so it was swapped or renamed in the store, or the store has another ` +
      'root or prefix. Restore its name, or see "Ids" in docs/vault.md.',
  )

/**
 * Unwraps the file key, authenticates the header and enforces `signers`, for every reader. The key is zeroed when
 * `callback` settles.
 * @template T
 * @param {Header} header
 * @param {Credentials} credentials
 * @param {(secret: ContainerSecret, metadata: Metadata, allFields: Record<string, unknown>) => Promise<T>} callback `allFields`
 *   is the metadata including unknown fields, for a writer that must preserve them.
 * @returns {Promise<T>}
 */
export async function withFileSecret(header, credentials, callback) {
  const { keys, context, fileKey: providedFileKey, expectedId, idPrefixes = [], signers, signal } = credentials
  if (header.bound !== (context !== undefined)) {
    const message = header.bound
      ? 'The container is bound to a context. Pass the one that it was encrypted with.'
      : 'The container is bound to no context, but one was given. If it should have one, it may have been swapped.'
    throw new ChunkcryptError('WRONG_CONTEXT', message)
  }
  const binding = await computeBinding(header.preamble, context)
  /** @param {Uint8Array} fileKey */
  const isFileKeyValid = (fileKey) => withHeaderKey({ fileKey, binding }, (key) => isAuthentic(header, key))
  if (providedFileKey && !(await isFileKeyValid(providedFileKey))) throw createHeaderDamagedError('its MAC is wrong')
  const fileKey = providedFileKey
    ? copyBytes(providedFileKey)
    : await unwrapFileKey(keys, header, { binding, isFileKeyValid, signal })
  /** @type {ContainerSecret} */
  const secret = { fileKey, binding }
  try {
    const { sealedMetadata } = header
    const fields = sealedMetadata.length ? await openMetadata(sealedMetadata, await deriveKey(secret, 'metadata')) : {}
    if (!fields) throw createHeaderDamagedError('its metadata cannot be read')
    if (header.signed || signers)
      secret.signatureKeys = await (await signingLoader.load()).verifySigner(header, fields, { binding, signers })
    if (expectedId !== undefined && fields.id !== undefined) {
      if (!['', ...idPrefixes].some((prefix) => fields.id === prefix + expectedId)) throw createWrongIdError(expectedId)
    }
    credentials.onFields?.(fields)
    return await callback(secret, pickKnownFields(fields), fields)
  } finally {
    secret.fileKey.fill(0)
  }
}

/**
 * @param {Header} header
 * @param {Credentials} credentials
 * @returns {Promise<{ metadata: Metadata, frames: FrameCipher }>}
 */
export function openEnvelope(header, credentials) {
  return withFileSecret(header, credentials, async (secret, metadata) => ({
    metadata,
    frames: await createFrameCipher(secret, header),
  }))
}
