export { inspect, open, verify } from './container/examine.js';
export { decryptFile, encryptFile } from './container/files.js';
export { readKeyFile } from './container/key-file.js';
export { createPool } from './engine/pool.js';
export { ChunkcryptError } from './errors.js';
export { MAX_CHUNK_SIZE, MIN_CHUNK_SIZE } from './format/frames.js';
export { CIPHERS } from './format/header.js';
export { fileMetadata } from './fs/file-metadata.js';
export { readPasswordFile, writeKeyFile } from './fs/key-file.js';
export { removeUnfinishedFiles } from './fs/output-file.js';
export { createUrlSigner } from './adapters/url-signer.js';
export { parseKey, parseKeys } from './keys/parse.js';
export { password } from './keys/password.js';
export { generateKey, generateKeyPair, secretKey } from './keys/random-keys.js';
export { createFrameOpener } from './container/frame-opener.js';
export { decrypt, encrypt } from './container/in-memory.js';
export { createDecryptStream, createEncryptStream } from './container/streams.js';
export { keyService } from './keys/key-service.js';
export { nativeStatus } from './native/status.js';
export { rekey } from './container/rekey.js';
export { createVault } from './vault/vault.js';
export type Key = import('./keys/key.js').Key;
export type KeyOption = import('./keys/parse.js').KeyOption;
export type Metadata = import('./format/metadata.js').Metadata;
export type Pool = import('./container/options.js').Pool;
export type ReadOptions = import('./container/options.js').ReadOptions;
export type WriteOptions = import('./container/options.js').WriteOptions;
export type EncryptedFile = import('./container/encrypted-file.js').EncryptedFile;
export type Vault = import('./vault/vault.js').Vault;
export type StoredFile = import('./vault/vault.js').StoredFile;
export type VaultEvent = import('./vault/activity.js').VaultEvent;
export type RekeyOptions = import('./container/rekey.js').RekeyOptions;
export type RotationReport = import('./vault/rekey.js').RotationReport;
export type UrlSigner = import('./adapters/url-signer.js').UrlSigner;
export type Store = import('./stores/contract.js').Store;
/** @typedef {import('./keys/key.js').Key} Key */
/** @typedef {import('./keys/parse.js').KeyOption} KeyOption */
/** @typedef {import('./format/metadata.js').Metadata} Metadata */
/** @typedef {import('./container/options.js').Pool} Pool */
/** @typedef {import('./container/options.js').ReadOptions} ReadOptions */
/** @typedef {import('./container/options.js').WriteOptions} WriteOptions */
/** @typedef {import('./container/encrypted-file.js').EncryptedFile} EncryptedFile */
/** @typedef {import('./vault/vault.js').Vault} Vault */
/** @typedef {import('./vault/vault.js').StoredFile} StoredFile */
/** @typedef {import('./vault/activity.js').VaultEvent} VaultEvent */
/** @typedef {import('./container/rekey.js').RekeyOptions} RekeyOptions */
/** @typedef {import('./vault/rekey.js').RotationReport} RotationReport */
/** @typedef {import('./adapters/url-signer.js').UrlSigner} UrlSigner */
/** @typedef {import('./stores/contract.js').Store} Store */
