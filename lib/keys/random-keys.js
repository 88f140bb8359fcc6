/** The kinds of key that are random bytes, and their text form: secret keys, and both halves of a key pair. */

import { bech32, bech32m } from '@scure/base'
import { randomBytes } from '#primitives'
import { checkBoolean, checkBytes, checkOptions, createTypeError } from '../arguments.js'
import { concatBytes, copyBytes } from '../bytes.js'
import { KEY_BYTES } from '../crypto/contract.js'
import { KEMS } from '../crypto/kems.js'
import { ChunkcryptError } from '../errors.js'
import { deriveKeyId, KEY_ID_BYTES, openSlot, getSlotPublicPart, sealSlot, SLOT } from '../format/slots.js'
import { checkUsable, Key, getKeyParts } from './key.js'

/** @import { KeyParts } from './key.js' */

/** @typedef {'x25519' | 'xwing'} Scheme */

/**
 * A public or private key, in its original encoding.
 * @typedef {object} KeyForm
 * @property {Uint8Array} material It is not copied, and the key zeroes it when it is destroyed.
 * @property {() => string} text
 * @property {() => Promise<Uint8Array>} [convert] If `material` is an SSH key, returns the X25519 key in a new buffer.
 * @property {KeyParts['ssh']} [ssh]
 */

const SCHEMES = /** @type {const} */ (['x25519', 'xwing'])
const PREFIX = /** @type {const} */ ({
  secret: 'cckey',
  x25519: { public: 'ccpub', private: 'ccpriv' },
  xwing: { public: 'ccpubpq', private: 'ccprivpq' },
})

/**
 * age keys have the same bytes as chunkcrypt keys, with different prefixes and a Bech32 checksum instead of Bech32m.
 * @type {Map<string, string>}
 */
const PREFIX_BY_AGE_PREFIX = new Map([
  ['age', PREFIX.x25519.public],
  ['age-secret-key-', PREFIX.x25519.private],
  ['age1pq', PREFIX.xwing.public],
  ['age-secret-key-pq-', PREFIX.xwing.private],
])

/**
 * @param {string} prefix
 * @param {Uint8Array} bytes
 * @returns {string}
 */
export const encodeKey = (prefix, bytes) => bech32m.encode(prefix, bech32m.toWords(bytes), false)

/**
 * @param {string} text In any letter case.
 * @returns {{ prefix?: string, bytes: Uint8Array } | undefined} The prefix is ours, for a key of age too. This never
 *   throws, because the library's error would quote the key.
 */
function decodeKey(text) {
  const isAge = /^age/i.test(text)
  const decoded = (isAge ? bech32 : bech32m).decodeUnsafe(text.toLowerCase(), false)
  const bytes = decoded && bech32m.fromWordsUnsafe(decoded.words)
  if (!decoded || !bytes) return undefined
  return { prefix: isAge ? PREFIX_BY_AGE_PREFIX.get(decoded.prefix) : decoded.prefix, bytes }
}

/**
 * @param {string} text One key and nothing else: one of ours, one of age, or 64 hex digits.
 * @returns {Key | undefined}
 */
export function decodeKeyText(text) {
  const digits = /^(?:0x)?([0-9a-f]{64})$/i.exec(text)?.[1]
  if (digits) return createSecretKey(Uint8Array.fromHex(digits))
  const { prefix, bytes } = decodeKey(text) ?? {}
  if (!bytes) return undefined
  if (prefix === PREFIX.secret && bytes.length === KEY_BYTES) return createSecretKey(bytes)
  for (const scheme of SCHEMES) {
    if (prefix === PREFIX[scheme].private && bytes.length === KEY_BYTES) return createNativePrivateKey(scheme, bytes)
    if (prefix === PREFIX[scheme].public && bytes.length === KEMS[scheme].publicKeyBytes) {
      return createPublicKey(scheme, createNativePublicForm(scheme, bytes))
    }
  }
}

/**
 * @param {Uint8Array} secret It is not copied, and the key zeroes it when it is destroyed.
 * @returns {Key}
 */
function createSecretKey(secret) {
  /** @type {Promise<Uint8Array> | undefined} */
  let cachedId
  const getId = () => (cachedId ??= deriveKeyId(secret))
  return new Key('secret', {
    slotType: SLOT.secret,
    material: secret,
    id: getId,
    text: () => encodeKey(PREFIX.secret, secret).toUpperCase(),
    wrap: async ({ fileKey, binding }) =>
      sealSlot(
        { type: SLOT.secret, publicPart: concatBytes([await getId(), randomBytes(16)]), secret },
        fileKey,
        binding,
      ),
    unwrap: (slot, binding) => openSlot(slot, secret, binding),
  })
}

/**
 * Creates a key from a copy of 32 existing random bytes.
 * @param {Uint8Array | ArrayBuffer} bytes
 * @returns {Key}
 */
export function secretKey(bytes) {
  const secret = checkBytes('bytes', bytes)
  if (secret.length !== KEY_BYTES) {
    throw new RangeError(
      `"bytes" must have ${KEY_BYTES} bytes, but has ${secret.length}. For a password, use password()`,
    )
  }
  return createSecretKey(copyBytes(secret))
}

/**
 * Generates a secret key. Save `key.export()`: the data cannot be decrypted without it.
 * @returns {Key}
 */
export const generateKey = () => createSecretKey(randomBytes(KEY_BYTES))

/** @type {(scheme: Scheme, bytes: Uint8Array) => KeyForm} */
const createNativePublicForm = (scheme, bytes) => ({
  material: bytes,
  text: () => encodeKey(PREFIX[scheme].public, bytes),
})

/** @type {(scheme: Scheme, bytes: Uint8Array) => Key} */
const createNativePrivateKey = (scheme, bytes) =>
  createPrivateKey(scheme, { material: bytes, text: () => encodeKey(PREFIX[scheme].private, bytes).toUpperCase() })

/**
 * @param {Scheme} scheme
 * @param {KeyForm} form
 * @returns {KeyParts & { id: () => Promise<Uint8Array> }}
 */
function createPublicKeyParts(scheme, { material, text, convert, ssh }) {
  /** @type {{ bytes: Uint8Array, id: Uint8Array } | undefined} */
  let resolvedKey
  // The result is cached rather than its promise, because a failure to load libsodium may be transient.
  async function resolveKey() {
    if (resolvedKey) return resolvedKey
    const bytes = convert ? await convert() : material
    return (resolvedKey = { bytes, id: await deriveKeyId(bytes) })
  }
  return {
    slotType: SLOT[scheme],
    material,
    text,
    ssh,
    id: async () => (await resolveKey()).id,
    async wrap({ fileKey, binding }) {
      const { bytes, id } = await resolveKey()
      const encapsulation = await KEMS[scheme].encapsulate(bytes)
      if (!encapsulation) {
        throw new ChunkcryptError('INVALID_KEY', 'The public key is invalid. Ask its owner for it again.')
      }
      const { ciphertext, secret } = encapsulation
      const publicPart = concatBytes([id, ciphertext])
      return sealSlot({ type: SLOT[scheme], publicPart, secret }, fileKey, binding).finally(() => secret.fill(0))
    },
  }
}

/**
 * @param {Scheme} scheme
 * @param {KeyForm} form
 * @returns {Key}
 */
export function createPublicKey(scheme, form) {
  return new Key('public', createPublicKeyParts(scheme, form))
}

/**
 * @param {Scheme} scheme
 * @param {KeyForm} form
 * @returns {Key}
 */
export function createPrivateKey(scheme, { material, text, convert, ssh }) {
  /** @type {<T>(use: (bytes: Uint8Array) => Promise<T>) => Promise<T>} */
  async function withPrivateKeyBytes(callback) {
    if (!convert) return callback(material)
    const bytes = await convert()
    return callback(bytes).finally(() => bytes.fill(0))
  }
  /** @type {ReturnType<typeof createPublicKeyParts> | undefined} */
  let publicParts
  const getPublicParts = async () =>
    (publicParts ??= createPublicKeyParts(
      scheme,
      createNativePublicForm(scheme, await withPrivateKeyBytes(KEMS[scheme].derivePublicKey)),
    ))
  return new Key('private', {
    slotType: SLOT[scheme],
    material,
    text,
    ssh,
    id: async () => (await getPublicParts()).id(),
    publicKey: async () =>
      createPublicKey(scheme, createNativePublicForm(scheme, copyBytes((await getPublicParts()).material))),
    wrap: async (secret) => (await getPublicParts()).wrap(secret),
    async unwrap(slot, binding) {
      const ciphertext = getSlotPublicPart(slot).subarray(KEY_ID_BYTES)
      const secret = await withPrivateKeyBytes((bytes) => KEMS[scheme].decapsulate(ciphertext, bytes))
      return secret && openSlot(slot, secret, binding).finally(() => secret.fill(0))
    },
  })
}

/**
 * Makes an X25519 key pair, or with `postQuantum` an X-Wing one. The public key encrypts, and only the private key
 * decrypts.
 * @param {{ postQuantum?: boolean }} [options]
 * @returns {Promise<{ publicKey: Key, privateKey: Key }>}
 */
export async function generateKeyPair(options = {}) {
  const { postQuantum = false } = checkOptions(options, ['postQuantum'])
  checkBoolean('postQuantum', postQuantum)
  const privateKey = createNativePrivateKey(postQuantum ? 'xwing' : 'x25519', randomBytes(KEY_BYTES))
  return { publicKey: await privateKey.publicKey(), privateKey }
}

/**
 * Creates a public key with which a writer can verify its own output. It retains the file key of each slot that it
 * wraps, and so opens only those slots.
 * @param {Key} publicKey
 * @returns {Key} Destroy it after the check, which zeroes the file keys.
 */
export function createReadBackKey(publicKey) {
  if (publicKey.type !== 'public') throw createTypeError('publicKey', 'a public key', publicKey)
  const parts = getKeyParts(publicKey)
  /** @type {Map<string, Uint8Array>} */
  const fileKeys = new Map()
  return new Key('public', {
    ...parts,
    material: copyBytes(parts.material),
    async wrap(secret) {
      const slot = await parts.wrap(secret)
      checkUsable(publicKey)
      fileKeys.set(slot.body.toHex(), copyBytes(secret.fileKey))
      return slot
    },
    async unwrap(slot) {
      const fileKey = fileKeys.get(slot.body.toHex())
      return fileKey ? copyBytes(fileKey) : null
    },
    forget: () => fileKeys.forEach((fileKey) => fileKey.fill(0)),
  })
}
