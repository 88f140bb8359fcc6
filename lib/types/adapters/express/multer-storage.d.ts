/** A storage engine for multer. */
import type { IncomingMessage } from 'node:http';
import type { StoredFile, Vault } from '../../vault/vault.js';
import type { FormFile, MulterStorageOptions } from './types.js';
export type StorageEngine = {
    _handleFile: (req: IncomingMessage, file: FormFile, done: (error?: any, stored?: StoredFile) => void) => void;
    _removeFile: (req: IncomingMessage, file: FormFile, done: (error: Error | null) => void) => void;
};
/**
 * A storage engine for multer that encrypts each file of a form into a vault as it arrives, and adds `id`, `size`,
 * `metadata` and `etag` to it.
 * @param {Vault} vault
 * @param {MulterStorageOptions} [options]
 * @returns {StorageEngine}
 */
export declare function multerStorage(vault: Vault, options?: MulterStorageOptions): StorageEngine;
