/** The bytes of key slots. A slot is one reader's encrypted copy of the file key, and docs/format.md has their layout. */
export type Slot = {
    type: number;
    body: Uint8Array;
};
/** @typedef {{ type: number, body: Uint8Array }} Slot */
export declare const SLOT: {
    readonly secret: 1;
    readonly password: 2;
    readonly x25519: 3;
    readonly xwing: 4;
    readonly service: 5;
};
export declare const MAX_SLOTS = 255;
export declare const MAX_PASSWORD_SLOTS = 4;
export declare const KEY_ID_BYTES = 8;
/**
 * @param {Slot} slot
 * @returns {boolean}
 */
export declare const isKnownSlot: ({ type }: Slot) => boolean;
/**
 * A slot of unknown type may have any size.
 * @param {Slot} slot
 * @returns {boolean}
 */
export declare function hasValidSize({ type, body }: Slot): boolean;
/**
 * @param {Slot} slot Any known slot but a key service's.
 * @returns {Uint8Array}
 */
export declare const getSlotPublicPart: ({ body }: Slot) => Uint8Array;
/**
 * @param {Slot} slot
 * @returns {Uint8Array | undefined}
 */
export declare function getSlotKeyId({ type, body }: Slot): Uint8Array | undefined;
/**
 * @param {Slot} slot A password's slot.
 * @returns {{ memory: number, passes: number, salt: Uint8Array }}
 */
export declare function parsePasswordSlot({ body }: Slot): {
    memory: number;
    passes: number;
    salt: Uint8Array;
};
/**
 * @param {Slot} slot A key service's slot.
 * @returns {{ name: Uint8Array, wrapped: Uint8Array }}
 */
export declare const parseServiceSlot: ({ body }: Slot) => {
    name: Uint8Array;
    wrapped: Uint8Array;
};
/**
 * @param {Uint8Array} key A secret key or a public key.
 * @returns {Promise<Uint8Array>}
 */
export declare function deriveKeyId(key: Uint8Array): Promise<Uint8Array>;
/**
 * @param {{ type: number, publicPart: Uint8Array, secret: Uint8Array }} reader The public part must hold fresh
 *   randomness, because the nonce is fixed.
 * @param {Uint8Array} fileKey
 * @param {Uint8Array} binding
 * @returns {Promise<Slot>}
 */
export declare function sealSlot({ type, publicPart, secret }: {
    type: number;
    publicPart: Uint8Array;
    secret: Uint8Array;
}, fileKey: Uint8Array, binding: Uint8Array): Promise<Slot>;
/**
 * @param {Slot} slot Any known slot but a key service's.
 * @param {Uint8Array} secret
 * @param {Uint8Array} binding
 * @returns {Promise<Uint8Array | null>} The file key, or null if this secret does not open the slot.
 */
export declare function openSlot(slot: Slot, secret: Uint8Array, binding: Uint8Array): Promise<Uint8Array | null>;
