export { ChunkcryptError } from '../errors.js';
export { keyService } from '../keys/key-service.js';
export { parseKey } from '../keys/parse.js';
export { password } from '../keys/password.js';
export { generateKey, generateKeyPair, secretKey } from '../keys/random-keys.js';
export { httpStore } from '../stores/http.js';
export { decrypt, encrypt, inspect, open } from './blobs.js';
export { keepWorkerAlive, shareKeys } from './share-keys.js';
export { createDecryptStream, createEncryptStream } from './streams.js';
/** @type {(options: import('./types.js').VaultOptions) => Vault} */
export declare const createVault: (options: import('./types.js').VaultOptions) => Vault;
/**
 * Opens frames one at a time, in any order.
 * @type {(header: Uint8Array | ArrayBuffer, options: ReadOptions) => Promise<import('./types.js').FrameOpener>}
 */
export declare const createFrameOpener: (header: Uint8Array | ArrayBuffer, options: ReadOptions) => Promise<import('./types.js').FrameOpener>;
export type Key = import('../keys/key.js').Key;
export type KeyOption = import('../keys/parse.js').KeyOption;
export type Store = import('../stores/contract.js').Store;
export type Metadata = import('./types.js').Metadata;
export type ReadOptions = import('./types.js').ReadOptions;
export type WriteOptions = import('./types.js').WriteOptions;
export type EncryptedFile = import('./types.js').EncryptedFile;
export type Vault = import('./types.js').Vault;
/** @typedef {import('../keys/key.js').Key} Key */
/** @typedef {import('../keys/parse.js').KeyOption} KeyOption */
/** @typedef {import('../stores/contract.js').Store} Store */
/** @typedef {import('./types.js').Metadata} Metadata */
/** @typedef {import('./types.js').ReadOptions} ReadOptions */
/** @typedef {import('./types.js').WriteOptions} WriteOptions */
/** @typedef {import('./types.js').EncryptedFile} EncryptedFile */
/** @typedef {import('./types.js').Vault} Vault */
