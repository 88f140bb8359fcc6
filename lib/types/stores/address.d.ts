import { isAddress } from './address/names.js';
import type { Store } from './contract.js';
import type { S3Settings } from './s3/store.js';
/** @import { Store } from './contract.js' */
/** @import { S3Settings } from './s3/store.js' */
export { isAddress };
/**
 * Opens the one object at `s3://BUCKET/KEY`, or (to read) at an HTTP URL. Any key is accepted, and nothing is added to it.
 * S3's credentials, region and endpoint come from the AWS environment variables and profiles. Nothing needs closing.
 * @param {string} address
 * @param {S3Settings} [options]
 * @returns {Promise<{ store: Store, id: string, name: string, baseName: string }>} The store holds only this object.
 *   `name` is the address without its user, password and query. `baseName` is what follows the last slash. It has not been
 *   checked, so it may be unfit for a file name.
 */
export declare function openAddress(address: string, options?: S3Settings): Promise<{
    store: Store;
    id: string;
    name: string;
    baseName: string;
}>;
/**
 * Opens the directory `s3://BUCKET/PREFIX/` as a store, which keeps each object at `PREFIX/<id>.ccr`.
 * @param {string} address The last slash may be left out.
 * @param {S3Settings & Partial<Record<'onInvalidKey' | 'onOtherKey', (name: string) => void>>} [options] A listing awaits
 *   these with the address of each object that it skips: `onInvalidKey` if the key ends in `.ccr` but makes no valid id,
 *   such as `a//b.ccr`, and `onOtherKey` if it has another ending.
 * @returns {Promise<{ store: import('./s3/store.js').S3Store, name: string }>} `name` ends in a slash.
 */
export declare function openPrefix(address: string, options?: S3Settings & Partial<Record<'onInvalidKey' | 'onOtherKey', (name: string) => void>>): Promise<{
    store: import('./s3/store.js').S3Store;
    name: string;
}>;
