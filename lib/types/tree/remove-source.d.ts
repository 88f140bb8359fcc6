import { encryptFile } from '../container/files.js';
import type { Output } from '../container/destinations.js';
import type { StoreObject } from '../container/source.js';
export type Container = string | URL | StoreObject;
/**
 * Encrypts a regular file, reads the container back to prove that it holds that file, and only then removes the file.
 * @param {string | URL} source
 * @param {Output} destination
 * @param {Parameters<typeof encryptFile>[2]} options As for `encryptFile`, except that `overwrite` defaults to
 *   false: an existing container may be the only copy of an earlier source. A file that `keep` names is neither replaced nor removed.
 * @returns {Promise<{ size: number, otherLinks: number }>} `otherLinks` counts the hard links that keep the plaintext.
 */
export declare function encryptAndRemove(source: string | URL, destination: Output, options: Parameters<typeof encryptFile>[2]): Promise<{
    size: number;
    otherLinks: number;
}>;
