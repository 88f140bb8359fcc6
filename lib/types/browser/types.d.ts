/**
 * The shared code is typed for Node, where bytes are Buffers and streams are Readables. These types describe the same
 * things in a browser, where they are Uint8Arrays and ReadableStreams.
 */
import type { RangeOptions } from '../container/encrypted-file.js';
import type { ObjectOptions } from '../vault/vault.js';
export type Bytes = ReturnType<Uint8Array['slice']>;
export type Binary = Uint8Array | ArrayBuffer | Blob;
export type Metadata = import('../format/metadata.js').Metadata;
export type ReadOptions = Omit<import('../container/options.js').ReadOptions, 'pool'>;
export type WriteOptions = Omit<import('../container/options.js').WriteOptions, 'pool'>;
export type VaultOptions = Omit<import('../vault/vault.js').VaultOptions, 'pool'>;
export type EncryptedFile = Omit<import('../container/encrypted-file.js').EncryptedFile, 'read' | 'createReadStream'> & {
    read(options?: RangeOptions): Promise<Bytes>;
    createReadStream(options?: RangeOptions): ReadableStream<Bytes>;
};
export type Vault = Omit<import('../vault/vault.js').Vault, 'open' | 'get' | 'createReadStream'> & {
    get(id: string, options?: ObjectOptions & RangeOptions): Promise<Bytes>;
    createReadStream(id: string, options?: ObjectOptions & RangeOptions): ReadableStream<Bytes>;
    open(id: string, options?: ObjectOptions): Promise<EncryptedFile>;
};
export type FrameOpener = Omit<import('../container/frame-opener.js').FrameOpener, 'open'> & {
    open(index: number, frame: Uint8Array | ArrayBuffer): Promise<{
        data: Bytes;
        offset: number;
        last: boolean;
    }>;
};
export type KeyAndContext = Pick<ReadOptions, 'key' | 'context' | 'signers'>;
export type KeyLookup = (id: string) => KeyAndContext | null | undefined | Promise<KeyAndContext | null | undefined>;
export type Page = {
    id: string;
    url: string;
    type: string;
    postMessage(message: unknown, ports?: MessagePort[]): void;
};
export type Clients = {
    get(id: string): Promise<Page | undefined>;
    matchAll(): Promise<Page[]>;
    claim(): Promise<void>;
};
export type ExtendableEvent = {
    waitUntil(work: Promise<unknown>): void;
};
/** @import { RangeOptions } from '../container/encrypted-file.js' */
/** @import { ObjectOptions } from '../vault/vault.js' */
/** @typedef {ReturnType<Uint8Array['slice']>} Bytes A Uint8Array over a plain ArrayBuffer, as Blob and fetch require. */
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
 * @typedef {Omit<import('../vault/vault.js').Vault, 'open' | 'get' | 'createReadStream'> & {
 *   get(id: string, options?: ObjectOptions & RangeOptions): Promise<Bytes>,
 *   createReadStream(id: string, options?: ObjectOptions & RangeOptions): ReadableStream<Bytes>,
 *   open(id: string, options?: ObjectOptions): Promise<EncryptedFile>,
 * }} Vault
 */
/**
 * @typedef {Omit<import('../container/frame-opener.js').FrameOpener, 'open'> & {
 *   open(index: number, frame: Uint8Array | ArrayBuffer): Promise<{ data: Bytes, offset: number, last: boolean }>,
 * }} FrameOpener
 */
/** @typedef {Pick<ReadOptions, 'key' | 'context' | 'signers'>} KeyAndContext The credentials for one container. */
/**
 * Returns the key of the container with this id, or null or undefined to deny access.
 * @typedef {(id: string) => KeyAndContext | null | undefined | Promise<KeyAndContext | null | undefined>} KeyLookup
 */
/**
 * The parts of a service worker's globals that we use. TypeScript cannot load their own types beside those of a page.
 * @typedef {{ id: string, url: string, type: string, postMessage(message: unknown, ports?: MessagePort[]): void }} Page
 * @typedef {{ get(id: string): Promise<Page | undefined>, matchAll(): Promise<Page[]>, claim(): Promise<void> }} Clients
 * @typedef {{ waitUntil(work: Promise<unknown>): void }} ExtendableEvent
 */
export {};
