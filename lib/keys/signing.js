/**
 * The policy of signed containers: who signs one, whose signature a reader accepts, and what a rewrite may sign again.
 * envelope.js loads this module only for a signed container, or for a call with `signingKey` or `signers`.
 */

import { readKeyPairs, readPublicKeys } from '#signing-keys'
import { areBytesEqual, concatBytes } from '../bytes.js'
import { ChunkcryptError } from '../errors.js'
import { createMetadataSigner, getSignedJson } from '../format/signatures.js'
import { computeSshFingerprint, encodeSshPublicKey } from '../format/ssh-public-key.js'

export { addSignatures } from '../format/signatures.js'

/** @import { Ed25519Keys } from '../crypto/contract.js' */
/** @import { Header } from '../format/header.js' */
/** @import { SignatureKeys } from '../format/signatures.js' */
/** @import { SigningOptions } from './envelope.js' */

/** @typedef {Record<string, unknown>} Fields All the sealed fields of a container. */
/** @typedef {{ publicKey: string, fingerprint: string }} SignerInfo As `ssh-keygen -y` and `ssh-keygen -l` print them. */

/** @param {string} problem */
const createBadSignatureError = (problem) =>
  new ChunkcryptError('BAD_SIGNATURE', `${problem}, so it may be a forgery. Use another copy, or check the signers.`)

/**
 * Keys of other kinds are skipped, so that a list of recipients can be a list of signers too.
 * @param {unknown} signers
 * @returns {Promise<Uint8Array[]>} At least one Ed25519 public key.
 */
async function resolveSigners(signers) {
  const publicKeys = await readPublicKeys(signers)
  if (publicKeys.length > 0) return publicKeys
  throw new ChunkcryptError('INVALID_KEY', '"signers" holds no ssh-ed25519 key, and no other kind of key can sign.')
}

/**
 * @param {unknown} signingKey
 * @returns {Promise<Required<Ed25519Keys>>} The caller zeroes `secretKey`.
 */
async function resolveSigningKey(signingKey) {
  const keyPairs = await readKeyPairs(signingKey)
  const [keys] = keyPairs.map(({ seed, publicKey }) => ({ publicKey, secretKey: concatBytes([seed, publicKey]) }))
  for (const { seed } of keyPairs) seed.fill(0)
  if (keyPairs.length === 1) return keys
  keys?.secretKey.fill(0)
  const message = `"signingKey" must be one Ed25519 SSH private key, but holds ${keyPairs.length}.`
  throw new ChunkcryptError('INVALID_KEY', `${message} Make one with "ssh-keygen -t ed25519".`)
}

/** @param {unknown} signingKey */
export async function getSigningPublicKey(signingKey) {
  const { publicKey, secretKey } = await resolveSigningKey(signingKey)
  secretKey.fill(0)
  return publicKey
}

/** @type {(publicKeys: Uint8Array[], publicKey: Uint8Array) => boolean} */
const includesKey = (publicKeys, publicKey) => publicKeys.some((other) => areBytesEqual(other, publicKey))

/**
 * @param {SignatureKeys} keys
 * @param {Fields} fields
 * @returns {Promise<string>} The JSON of `fields` with their signature.
 */
async function signFields(keys, fields) {
  const value = await (await createMetadataSigner(keys, getSignedJson(fields))).sign()
  return JSON.stringify({ ...fields, signature: { key: keys.publicKey.toBase64(), value: value.toBase64() } })
}

/**
 * @param {Fields} fields
 * @returns {{ publicKey: Uint8Array, value: Uint8Array }}
 */
function parseSignatureField({ signature }) {
  const { key, value } = Object(signature)
  const isWellFormed =
    typeof key === 'string' &&
    typeof value === 'string' &&
    /^[A-Za-z0-9+/]{43}=$/.test(key) &&
    /^[A-Za-z0-9+/]{86}==$/.test(value)
  if (!isWellFormed) throw createBadSignatureError("The container's metadata has no well-formed signature")
  return { publicKey: Uint8Array.fromBase64(key), value: Uint8Array.fromBase64(value) }
}

/**
 * Signs the metadata of a new container. It refuses to write one that the same options could not read.
 * @param {SigningOptions & { metadataJson: string }} settings
 * @param {Uint8Array} binding
 * @returns {Promise<{ metadataJson: string, signatureKeys: SignatureKeys }>} The caller zeroes `signatureKeys.secretKey`.
 */
export async function signNewContainer({ signingKey, signers, metadataJson }, binding) {
  const publicKeys = signers && (await resolveSigners(signers))
  const signatureKeys = signingKey ? { ...(await resolveSigningKey(signingKey)), binding } : undefined
  if (!signatureKeys || (publicKeys && !includesKey(publicKeys, signatureKeys.publicKey))) {
    signatureKeys?.secretKey.fill(0)
    const message = 'The new container would have none of the expected signers, so nothing was written.'
    throw new ChunkcryptError('INVALID_KEY', `${message} Pass the private key of one in the option "signingKey".`)
  }
  return { metadataJson: await signFields(signatureKeys, JSON.parse(metadataJson)), signatureKeys }
}

/**
 * Verifies the metadata's signature, and that its key is one of `signers`. Without `signers`, any key is accepted.
 * @param {Header} header
 * @param {Fields} fields The signed ones are replaced with the values that their signed JSON represents.
 * @param {{ binding: Uint8Array, signers?: unknown }} expected
 * @returns {Promise<SignatureKeys>} The keys that verify the frames.
 */
export async function verifySigner({ signed }, fields, { binding, signers }) {
  const publicKeys = signers === undefined ? undefined : await resolveSigners(signers)
  if (!signed) throw createBadSignatureError('The container is not signed')
  const { publicKey, value } = parseSignatureField(fields)
  let signedJson
  try {
    signedJson = getSignedJson(fields)
  } catch {
    // JSON.parse accepts any depth, but JSON.stringify overflows the stack, as it would have for the signer.
    throw createBadSignatureError("The container's metadata is nested too deeply to verify")
  }
  if (!(await (await createMetadataSigner({ publicKey, binding }, signedJson)).verify(value))) {
    throw createBadSignatureError("The container's metadata does not match its signature")
  }
  if (publicKeys && !includesKey(publicKeys, publicKey)) {
    const fingerprint = await computeSshFingerprint(publicKey)
    throw createBadSignatureError(`The container is signed by ${fingerprint}, which is not an expected signer`)
  }
  // Distinct values can serialize alike, such as 1e999 and null, or -0 and 0.
  Object.assign(fields, JSON.parse(signedJson), { import: fields.import })
  return { publicKey, binding }
}

/**
 * Throws unless a container may be re-encrypted. Its signature must not be dropped, and `signingKey` signs only content
 * that `signers` or that key itself has signed.
 * @param {SigningOptions} options
 * @param {SignatureKeys} [verifiedKeys] From `verifySigner`, if the container is signed.
 */
export async function checkReencryption({ signingKey, signers }, verifiedKeys) {
  if (!signingKey) {
    const message = 'Re-encrypting would drop the signature, so nothing was changed. Pass the option "signingKey".'
    throw new ChunkcryptError('INVALID_KEY', message)
  }
  const publicKey = await getSigningPublicKey(signingKey)
  if (!verifiedKeys) {
    const message = 'The container is not signed, so it may be a forgery, and re-encrypting does not sign it.'
    throw new ChunkcryptError('BAD_SIGNATURE', `${message} If you trust its content, decrypt it and encrypt it again.`)
  }
  if (signers || areBytesEqual(publicKey, verifiedKeys.publicKey)) return
  const message = `The container is signed by another key (${await computeSshFingerprint(verifiedKeys.publicKey)}).`
  throw new ChunkcryptError('BAD_SIGNATURE', `${message} To sign it again, name that key in the option "signers".`)
}

/**
 * Returns the JSON of a signed container's new fields. If a signed field has changed, it signs them again, which
 * requires the key that signed the frames.
 * @param {{ oldFields: Fields, fields: Fields }} revision
 * @param {SigningOptions} options
 * @param {SignatureKeys} verifiedKeys From `verifySigner`.
 * @returns {Promise<string>}
 */
export async function signRevision({ oldFields, fields }, { signingKey }, { publicKey, binding }) {
  if (getSignedJson(fields) === getSignedJson(oldFields)) return JSON.stringify(fields)
  const keys = signingKey ? await resolveSigningKey(signingKey) : undefined
  try {
    if (keys && areBytesEqual(keys.publicKey, publicKey)) return await signFields({ ...keys, binding }, fields)
  } finally {
    keys?.secretKey.fill(0)
  }
  const message = `The metadata is signed by ${await computeSshFingerprint(publicKey)}, so nothing was changed.`
  throw new ChunkcryptError('INVALID_KEY', `${message} Pass that key as "signingKey", or re-encrypt with a new one.`)
}

/** @type {(keys: Ed25519Keys) => Promise<SignerInfo>} */
export const describeSigner = async ({ publicKey }) => ({
  publicKey: `ssh-ed25519 ${encodeSshPublicKey(publicKey).toBase64()}`,
  fingerprint: await computeSshFingerprint(publicKey),
})
