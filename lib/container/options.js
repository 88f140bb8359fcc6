// Validates the options that all jobs share, and converts them to settings, with keys parsed and defaults applied.

import { getPoolWorkers } from '#platform'
import { checkInteger, checkObject, checkOptions, checkText, createTypeError } from '../arguments.js'
import { copyBytes, encodeUtf8 } from '../bytes.js'
import { DEFAULT_CHUNK_SIZE, MAX_CHUNK_SIZE, MIN_CHUNK_SIZE } from '../format/frames.js'
import { CIPHERS } from '../format/header.js'
import { metadataToJson } from '../format/metadata.js'
import { resolveKeys } from '../keys/parse.js'

/** @import { CipherName } from '../crypto/contract.js' */
/** @import { Credentials, SigningOptions } from '../keys/envelope.js' */
/** @import { MetadataInput } from '../format/metadata.js' */
/** @import { KeyOption } from '../keys/parse.js' */
/** @import { Workers } from '../engine/batch.js' */

/** @typedef {import('../engine/pool.js').Pool} Pool */

/**
 * @typedef {object} ReadOptions
 * @property {KeyOption} key
 * @property {string | Uint8Array} [context] It is not stored in the container, and a reader must pass the same value.
 * @property {KeyOption} [signers] Ed25519 SSH public keys. A container that none of them signed fails with `BAD_SIGNATURE`.
 * @property {Pool} [pool]
 * @property {AbortSignal} [signal]
 */

/** @typedef {{ cipher?: CipherName, chunkSize?: number }} CipherOptions Defaults: aes-gcm and 65,536. */
/** @typedef {ReadOptions & SigningOptions & CipherOptions & { metadata?: MetadataInput }} WriteOptions */

/** @typedef {Credentials & { workers: Workers, release: () => void }} ReadSettings Call `release` when done with the keys. */
/** @typedef {ReadSettings & Required<CipherOptions> & { metadataJson: string, signed?: boolean, preamble?: Uint8Array }} WriteSettings */

export const SIGNING_OPTIONS = /** @type {const} */ (['signingKey', 'signers'])

/** Read functions also accept the write options, so that a program can pass one object to both. */
export const JOB_OPTIONS = [
  'key',
  'context',
  'pool',
  'signal',
  'cipher',
  'chunkSize',
  'metadata',
  'onProgress',
  'overwrite',
  ...SIGNING_OPTIONS,
]

/**
 * Returns the signing options that are present. One that is undefined or empty throws, because it usually comes from an
 * unset variable, and must not turn signatures off. keys/signing.js parses them.
 * @param {SigningOptions} options
 * @returns {SigningOptions}
 */
export function pickSigningOptions(options) {
  /** @type {SigningOptions} */
  const picked = {}
  for (const name of SIGNING_OPTIONS) {
    if (!(name in options)) continue
    const keys = [options[name] ?? []].flat(2)
    if (keys.length === 0) throw new TypeError(`"${name}" must hold at least one key`)
    picked[name] = keys
  }
  return picked
}

/**
 * For an inspection, in which `key` is optional.
 * @param {unknown} key
 * @param {SigningOptions} options
 */
export function checkSignersHaveKey(key, options) {
  if (key === undefined && 'signers' in options)
    throw new TypeError('"signers" needs "key", because the signer is encrypted')
}

/**
 * @param {unknown} context
 * @returns {Uint8Array | undefined}
 */
export function encodeContext(context) {
  if (context === undefined) return undefined
  if (typeof context === 'string') return encodeUtf8(checkText('context', context))
  if (!(context instanceof Uint8Array)) throw createTypeError('context', 'a string or a Uint8Array', context)
  if (context.length === 0) throw new RangeError('"context" must not be empty')
  return copyBytes(context)
}

/**
 * @param {AbortSignal | undefined} signal
 * @returns {AbortSignal | undefined}
 */
export function checkSignal(signal) {
  if (signal !== undefined && typeof signal?.throwIfAborted !== 'function') {
    throw createTypeError('signal', 'an AbortSignal', signal)
  }
  return signal
}

/**
 * @param {CipherOptions} options
 * @returns {Required<CipherOptions>}
 */
export function resolveCipherSettings({ cipher = 'aes-gcm', chunkSize = DEFAULT_CHUNK_SIZE }) {
  if (!CIPHERS.includes(cipher)) throw new RangeError(`"cipher" must be one of ${CIPHERS.join(', ')}`)
  return { cipher, chunkSize: checkInteger('chunkSize', chunkSize, MIN_CHUNK_SIZE, MAX_CHUNK_SIZE) }
}

/**
 * @param {ReadOptions} options
 * @returns {ReadSettings}
 */
export function resolveReadSettings(options) {
  const { key, context, pool, signal } = checkOptions(options, JOB_OPTIONS)
  return {
    context: encodeContext(context),
    workers: getPoolWorkers(pool),
    signal: checkSignal(signal),
    ...pickSigningOptions(options),
    ...resolveKeys(key),
  }
}

/**
 * @param {WriteOptions} options
 * @returns {WriteSettings}
 */
export function resolveWriteSettings(options) {
  const metadataJson = metadataToJson(checkObject('options', options).metadata)
  return {
    metadataJson,
    signed: 'signingKey' in options,
    ...resolveCipherSettings(options),
    ...resolveReadSettings(options),
  }
}

/**
 * @param {{ start?: number, end?: number }} range
 * @param {number} size
 * @returns {import('../errors.js').ByteRange} The range with its defaults filled in, and its end clamped to the plaintext.
 */
export function checkRange({ start = 0, end = Infinity }, size) {
  try {
    checkInteger('start', start, 0)
    if (end !== Infinity) checkInteger('end', end, start)
  } catch (error) {
    // A range usually comes from a request. A value of the wrong type is a fault of the app.
    throw error instanceof RangeError ? Object.assign(error, { status: 416 }) : error
  }
  return { start, end: Math.min(end, size - 1) }
}
