/**
 * The shared code is typed for Node, where bytes are Buffers and streams are Readables. These are the same things as a
 * browser has them.
 */

/** @import { RangeOptions } from '../container/encrypted-file.js' */
/** @import { ObjectOptions } from '../vault/vault.js' */

/** @typedef {ReturnType<Uint8Array['slice']>} Bytes A Uint8Array over a plain ArrayBuffer, as Blob and fetch want. */
/** @typedef {Uint8Array | ArrayBuffer | Blob} Binary A File is a Blob. */
/** @typedef {import('../format/metadata.js').Metadata} Metadata */
/** @typedef {Omit<import('../container/options.js').ReadOptions, 'pool'>} ReadOptions */
/** @typedef {Omit<import('../container/options.js').WriteOptions, 'pool'>} WriteOptions */
/** @typedef {Omit<import('../vault/vault.js').VaultOptions, 'pool'>} VaultOptions */

/**
 * @typedef {Omit<import('../container/encrypted-file.js').EncryptedFile, 'read' | 'createReadStream'> & {
 *   read(options?: RangeOptions): Promise<Bytes>,
 *   createReadStream(options?: RangeOptions): ReadableStream<Bytes>,
 * }} EncryptedFile
 */

/**
 * @typedef {Omit<import('../vault/vault.js').Vault, 'open'> & {
 *   open(id: string, options?: ObjectOptions): Promise<EncryptedFile>,
 * }} Vault
 */

/**
 * @typedef {Omit<import('../container/frame-opener.js').FrameOpener, 'open'> & {
 *   open(index: number, frame: Uint8Array | ArrayBuffer): Promise<{ data: Bytes, offset: number, last: boolean }>,
 * }} FrameOpener
 */

/** @typedef {Pick<ReadOptions, 'key' | 'context'>} Access What opens one container. */

/**
 * Says what opens the container with this id, or gives nothing to refuse.
 * @typedef {(id: string) => Access | null | undefined | Promise<Access | null | undefined>} KeyLookup
 */

export {}
