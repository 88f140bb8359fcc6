// The marker by which an import recognizes its own containers. It is a stored format, and has two parts:
//
// - The reserved field `import` of the sealed metadata. An app cannot read or write it, so it is absent from an upload,
//   even from one that reuses the import's metadata.
// - The first half of the salt, for a host that has only public keys and so cannot open that field. The store can test
//   guesses against it, so it never depends on the plaintext.
//
// The salt is `T(id, source) || T(id, fingerprint) || R`, where R is 16 random bytes and T is `computeSaltTag`. The second
// tag is random instead if a key can decrypt, or if the fingerprint depends on the plaintext, as a bucket's ETag does.

import { randomBytes, sha256 } from '#primitives'
import { areBytesEqual, concatBytes, encodeUtf8 } from '../bytes.js'
import { encodeContext } from '../container/options.js'
import { metadataToJson } from '../format/metadata.js'
import { signingLoader } from '../keys/envelope.js'

/** @import { Header } from '../format/header.js' */
/** @import { MetadataInput } from '../format/metadata.js' */
/** @import { SigningOptions } from '../keys/envelope.js' */
/** @import { Key } from '../keys/key.js' */
/** @import { Original } from './originals.js' */

/**
 * @typedef {object} ImportField
 * @property {string} id
 * @property {string} source The digest of `Original.source`, which does not reveal the path to the file's readers.
 * @property {string} digest Of the metadata that the import wrote, so that `vault.update` invalidates the marker.
 * @property {string} fingerprint Of the original.
 * @property {number[]} directoryModes The permission bits of the original's directories, from the source down.
 */

/**
 * @typedef {object} MarkerEvidence
 * @property {boolean} isUneditedImport An import wrote the container under this id, and nothing has edited it since.
 * @property {boolean} hasSameSource That import read the same path of the same source directory or bucket.
 * @property {boolean} hasSameFingerprint The original has not changed since that import.
 */

/** @typedef {SigningOptions & { context?: string | Uint8Array }} MarkerSettings */

const TAG_BYTES = 8
/** The random half of the salt, which is also the ETag. */
const RANDOM_BYTES = 16

/** @param {Key[]} keys */
export const canDecrypt = (keys) => keys.some(({ type }) => type !== 'public')

/** @param {string} text */
const computeDigest = async (text) =>
  (await sha256(encodeUtf8(text))).toBase64({ alphabet: 'base64url', omitPadding: true })

/** @type {(random: Uint8Array, ...parts: string[]) => Promise<Uint8Array>} */
const computeSaltTag = async (random, ...parts) =>
  (await sha256(encodeUtf8(['chunkcrypt import', random.toHex(), ...parts].join('\0')))).subarray(0, TAG_BYTES)

/**
 * The tag covers the signer and the context, so that a container is not up to date after either has changed.
 * @param {Uint8Array} random
 * @param {{ id: string, fingerprint: string } & MarkerSettings} fields
 */
async function computeFingerprintTag(random, { id, fingerprint, signingKey, context }) {
  const signer = signingKey ? [(await (await signingLoader.load()).getSigningPublicKey(signingKey)).toHex()] : []
  const contextHex = encodeContext(context)?.toHex()
  return computeSaltTag(random, id, fingerprint, ...signer, ...(contextHex ? ['context', contextHex] : []))
}

/**
 * @param {string} id
 * @param {Original} original
 * @param {Key[]} keys
 * @param {MarkerSettings} [settings]
 * @returns {Promise<{ field: ImportField, salt: Uint8Array }>}
 */
export async function createImportMarker(id, original, keys, { signingKey, context } = {}) {
  const { source, fingerprint, directoryModes, metadata } = original
  const random = randomBytes(RANDOM_BYTES)
  const fingerprintTag =
    canDecrypt(keys) || original.isFingerprintSecret
      ? randomBytes(TAG_BYTES)
      : await computeFingerprintTag(random, { id, fingerprint, signingKey, context })
  return {
    field: {
      id,
      source: await computeDigest(source),
      digest: await computeDigest(metadataToJson(metadata)),
      fingerprint,
      directoryModes,
    },
    salt: concatBytes([await computeSaltTag(random, id, source), fingerprintTag, random]),
  }
}

/**
 * @param {Record<string, unknown>} fields All the sealed fields of a container. Its writer controls them.
 * @returns {ImportField | undefined}
 */
export function parseImportField(fields) {
  const field = /** @type {ImportField | undefined} */ (fields.import)
  const hasModes = Array.isArray(field?.directoryModes) && field.directoryModes.every(Number.isInteger)
  return hasModes && typeof field.id === 'string' ? field : undefined
}

/**
 * @param {{ metadata: MetadataInput, fields: Record<string, unknown> }} opened
 * @param {string} id
 * @param {Original} original
 * @returns {Promise<MarkerEvidence>}
 */
export async function readSealedMarker({ metadata, fields }, id, original) {
  const field = parseImportField(fields)
  if (field?.id !== id) return { isUneditedImport: false, hasSameSource: false, hasSameFingerprint: false }
  return {
    isUneditedImport: field.digest === (await computeDigest(metadataToJson(metadata))),
    hasSameSource: field.source === (await computeDigest(original.source)),
    hasSameFingerprint: field.fingerprint === original.fingerprint,
  }
}

/**
 * @param {Header} header
 * @param {string} id
 * @param {Original} original
 * @param {MarkerSettings} [settings]
 * @returns {Promise<MarkerEvidence>}
 */
export async function readSaltMarker({ preamble, sealedMetadata }, id, original, { signingKey, context } = {}) {
  const random = preamble.subarray(-RANDOM_BYTES)
  const tags = preamble.subarray(-RANDOM_BYTES - 2 * TAG_BYTES, -RANDOM_BYTES)
  // Metadata that was updated has an odd length.
  const isEdited = sealedMetadata.length % 2 === 1
  const hasSameSource = areBytesEqual(await computeSaltTag(random, id, original.source), tags.subarray(0, TAG_BYTES))
  const fingerprintTag = await computeFingerprintTag(random, {
    id,
    fingerprint: original.fingerprint,
    signingKey,
    context,
  })
  return {
    // The salt does not distinguish an import of another source from an upload.
    isUneditedImport: hasSameSource && !isEdited,
    hasSameSource,
    hasSameFingerprint: areBytesEqual(fingerprintTag, tags.subarray(TAG_BYTES)),
  }
}
