/** The bytes of key slots. A slot is one reader's encrypted copy of the file key, and docs/format.md has their layout. */

import { hkdf, sha256 } from '#primitives'
import { concatBytes, encodeUtf8, toDataView } from '../bytes.js'
import { openBox, sealBox } from '../crypto/header-ciphers.js'
import { KEY_BYTES, NONCE_BYTES, TAG_BYTES } from '../crypto/contract.js'

/** @typedef {{ type: number, body: Uint8Array }} Slot */

export const SLOT = /** @type {const} */ ({ secret: 1, password: 2, x25519: 3, xwing: 4, service: 5 })
export const MAX_SLOTS = 255
export const MAX_PASSWORD_SLOTS = 4
export const KEY_ID_BYTES = 8

const WRAPPED_BYTES = KEY_BYTES + TAG_BYTES
/**
 * A slot's body is its public part, which anyone can read, and then the wrapped file key. A key service's slot differs.
 * @type {Record<number, number | undefined>}
 */
const PUBLIC_PART_BYTES = { [SLOT.secret]: 24, [SLOT.password]: 40, [SLOT.x25519]: 40, [SLOT.xwing]: 1128 }

/**
 * @param {Slot} slot
 * @returns {boolean}
 */
export const isKnownSlot = ({ type }) => type >= SLOT.secret && type <= SLOT.service

/**
 * A slot of unknown type may have any size.
 * @param {Slot} slot
 * @returns {boolean}
 */
export function hasValidSize({ type, body }) {
  if (type === SLOT.service) return body.length > 0 && body.length >= 1 + body[0]
  const publicBytes = PUBLIC_PART_BYTES[type]
  return publicBytes === undefined || body.length === publicBytes + WRAPPED_BYTES
}

/**
 * @param {Slot} slot Any known slot but a key service's.
 * @returns {Uint8Array}
 */
export const getSlotPublicPart = ({ body }) => body.subarray(0, -WRAPPED_BYTES)

/**
 * @param {Slot} slot
 * @returns {Uint8Array | undefined}
 */
export function getSlotKeyId({ type, body }) {
  return type === SLOT.secret || type === SLOT.x25519 || type === SLOT.xwing
    ? body.subarray(0, KEY_ID_BYTES)
    : undefined
}

/**
 * @param {Slot} slot A password's slot.
 * @returns {{ memory: number, passes: number, salt: Uint8Array }}
 */
export function parsePasswordSlot({ body }) {
  return { memory: toDataView(body).getUint32(0), passes: toDataView(body).getUint32(4), salt: body.subarray(8, 24) }
}

/**
 * @param {Slot} slot A key service's slot.
 * @returns {{ name: Uint8Array, wrapped: Uint8Array }}
 */
export const parseServiceSlot = ({ body }) => ({
  name: body.subarray(1, 1 + body[0]),
  wrapped: body.subarray(1 + body[0]),
})

/**
 * @param {Uint8Array} key A secret key or a public key.
 * @returns {Promise<Uint8Array>}
 */
export async function deriveKeyId(key) {
  return (await hkdf(key, new Uint8Array(0), encodeUtf8('chunkcrypt v1 key id'))).subarray(0, KEY_ID_BYTES)
}

/**
 * @param {number} type
 * @param {Uint8Array} publicPart
 * @param {Uint8Array} secret
 * @param {Uint8Array} binding
 * @returns {Promise<Uint8Array>}
 */
async function deriveWrapKey(type, publicPart, secret, binding) {
  return hkdf(
    secret,
    binding,
    concatBytes([encodeUtf8('chunkcrypt v1 slot'), Uint8Array.of(type), await sha256(publicPart)]),
  )
}

/**
 * @param {{ type: number, publicPart: Uint8Array, secret: Uint8Array }} reader The public part must hold fresh
 *   randomness, because the nonce is fixed.
 * @param {Uint8Array} fileKey
 * @param {Uint8Array} binding
 * @returns {Promise<Slot>}
 */
export async function sealSlot({ type, publicPart, secret }, fileKey, binding) {
  const wrapKey = await deriveWrapKey(type, publicPart, secret, binding)
  return { type, body: concatBytes([publicPart, await sealBox(wrapKey, new Uint8Array(NONCE_BYTES), fileKey)]) }
}

/**
 * @param {Slot} slot Any known slot but a key service's.
 * @param {Uint8Array} secret
 * @param {Uint8Array} binding
 * @returns {Promise<Uint8Array | null>} The file key, or null if this secret does not open the slot.
 */
export async function openSlot(slot, secret, binding) {
  const wrapKey = await deriveWrapKey(slot.type, getSlotPublicPart(slot), secret, binding)
  return openBox(wrapKey, new Uint8Array(NONCE_BYTES), slot.body.subarray(-WRAPPED_BYTES))
}
