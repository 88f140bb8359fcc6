import type { FullStore } from './contract.js';
/**
 * Stores each object at `<dir>/<id>.ccr`. Ids may contain slashes. The directory is created on the first write.
 * @param {string | URL} dir
 * @param {{ mode?: number }} [options] The permission bits of new files. Default 0o600.
 * @returns {FullStore}
 */
export declare function fileStore(dir: string | URL, options?: {
    mode?: number;
}): FullStore;
