import type { WriteOptions } from '../container/options.js';
import type { Key } from '../keys/key.js';
import type { Vault } from '../vault/vault.js';
import type { OnBytes, TreeOptions, TreeReport } from './job.js';
import type { Tree } from './resolve.js';
export type ImportSettings = {
    /**
     * Prepended to each file's path to form its id, such as `'acme/'`.
     */
    prefix?: string;
    /**
     * Also replaces a container that may be an upload, that came from another source, or whose
     * keys are not exactly those given. Default false.
     */
    overwrite?: boolean;
    /**
     * Files to exclude from the import. The files from which `readKeyFile` loaded its secret or
     * private keys are always excluded, since a server would serve them to any client.
     */
    leaveOut?: string[];
};
export type ImportOptions = Partial<Omit<WriteOptions, 'metadata'>> & TreeOptions & ImportSettings;
export type FileOptions = {
    /**
     * Without them, the vault resolves the keys of each id.
     */
    callKeys?: Key[];
    context?: string | Uint8Array;
    overwrite: boolean;
    signal?: AbortSignal;
    onProgress: OnBytes;
};
/**
 * Encrypts each file below a directory, or below `s3://BUCKET/PREFIX`, with its path as its id. It skips a file whose
 * container is up to date, and removes nothing. The `result` of a skipped file names any `otherKeys` that still open it.
 * @param {string | URL} source
 * @param {Tree | Vault} destination A vault supplies the keys, the cipher and `bindIds`. Anything else needs a `key`.
 * @param {ImportOptions} [options]
 * @returns {Promise<TreeReport<'imported' | 'upToDate'>>} `size` counts what was imported.
 */
export declare function importTree(source: string | URL, destination: Tree | Vault, options?: ImportOptions): Promise<TreeReport<'imported' | 'upToDate'>>;
