import { Key } from './key.js';
import type { Header } from '../format/header.js';
import type { Slot } from '../format/slots.js';
import type { FileSecret } from './key.js';
import type { KeyOption } from './parse.js';
export type SlotOptions = {
    /**
     * Adds a slot for each key. An existing slot of the key is replaced.
     */
    add?: KeyOption;
    /**
     * Key ids, keys, "password" for every password, or "service:NAME" for a key service.
     */
    remove?: KeyOption;
    /**
     * Replaces all slots. Not with `add` or `remove`.
     */
    to?: KeyOption;
    /**
     * Makes the change idempotent: an existing slot in `add` is preserved, and a missing slot
     * in `remove` is ignored.
     */
    ifNeeded?: boolean;
};
export type SlotChanges = {
    /**
     * Each has a slot afterwards, even if `remove` names it too.
     */
    add: Key[];
    remove: (Key | string)[];
    /**
     * Removes every slot but those of `add`.
     */
    replace?: boolean;
    /**
     * Replaces the existing slot of a key in `add`.
     */
    renew?: boolean;
    /**
     * Throws if an item of `remove` has no slot, so that a mistyped id is not reported as
     * revoked.
     */
    mustRemove?: boolean;
    /**
     * Receives each item of `remove` that has a slot.
     */
    onRemovalMatch?: (item: Key | string) => void;
};
export type OpenedHeader = {
    header: Header;
    secret: FileSecret;
    signal?: AbortSignal;
};
/**
 * Whether text names slots, rather than being a key.
 * @param {string} text
 * @returns {boolean}
 */
export declare const isSlotName: (text: string) => boolean;
/**
 * @param {SlotOptions} options
 * @returns {SlotChanges & { release: () => void }} `release` zeroes the keys that were parsed here.
 */
export declare function resolveChanges({ add, remove, to, ifNeeded }: SlotOptions): SlotChanges & {
    release: () => void;
};
/**
 * Returns whether the key ids prove that the changes are already applied. This needs no decryption key, so it works on
 * a host whose new key is a public key.
 * @param {Slot[]} slots
 * @param {SlotChanges} changes
 * @returns {Promise<boolean>} False also where only opening the header can tell.
 */
export declare function areSlotChangesApplied(slots: Slot[], { add, remove, replace, renew, mustRemove }: SlotChanges): Promise<boolean>;
/**
 * @param {OpenedHeader} opened
 * @param {SlotChanges} changes
 * @returns {Promise<{ kept: Slot[], added: Key[] }>} The slots that stay, and the keys that need a new one.
 */
export declare function planSlots(opened: OpenedHeader, { add, remove, replace, renew, mustRemove, onRemovalMatch }: SlotChanges): Promise<{
    kept: Slot[];
    added: Key[];
}>;
/**
 * Selects the keys that can recreate `slots` for a new file key. Throws if a slot's key is not in `availableKeys`,
 * because that reader would lose access.
 * @param {OpenedHeader} opened
 * @param {Slot[]} slots
 * @param {Key[]} availableKeys
 * @returns {Promise<Key[]>}
 */
export declare function findKeysForSlots(opened: OpenedHeader, slots: Slot[], availableKeys: Key[]): Promise<Key[]>;
/**
 * Encodes a new header for the same frames. It keeps the old length if the content fits, and otherwise adds SPARE_BYTES.
 * @param {OpenedHeader} opened
 * @param {Slot[]} kept
 * @param {Key[]} added
 * @param {Uint8Array} [sealedMetadata] In place of the header's own.
 * @returns {Promise<Uint8Array>}
 */
export declare function rekeyHeader({ header, secret, signal }: OpenedHeader, kept: Slot[], added: Key[], sealedMetadata?: Uint8Array): Promise<Uint8Array>;
