import type { RawName } from '../../fs/names.js';
import type { DirectoryChild, WalkEntry } from '../../fs/walk.js';
export type ExclusionRules = {
    exclude: string[];
    excludeCaches?: boolean;
    ignoreFiles: string[];
    onWarning?: (message: string) => void;
};
export type Filter = (directory: WalkEntry, children: DirectoryChild[]) => DirectoryChild[];
/** @import { Ignore } from 'ignore' */
/** @import { RawName } from '../../fs/names.js' */
/** @import { DirectoryChild, WalkEntry } from '../../fs/walk.js' */
/**
 * @typedef {object} ExclusionRules
 * @property {string[]} exclude
 * @property {boolean} [excludeCaches]
 * @property {string[]} ignoreFiles
 * @property {(message: string) => void} [onWarning]
 */
/** @typedef {(directory: WalkEntry, children: DirectoryChild[]) => DirectoryChild[]} Filter Must be called on directories in walk order. */
/** From the Cache Directory Tagging Specification. */
export declare const CACHE_TAG: {
    name: string;
    signature: string;
};
/**
 * Applies the patterns to the inputs themselves, which may come from a shell glob. A sole input is deliberate. An input is
 * not matched by its name in the archive, since `/media` must not exclude `/srv/media`.
 * @param {string[]} paths
 * @param {string[]} patterns
 * @returns {{ included: string[], warnings: string[] }} There is one warning for each excluded input.
 */
export declare function selectInputs(paths: string[], patterns: string[]): {
    included: string[];
    warnings: string[];
};
/**
 * @param {{ path: string, top: RawName }} root A directory as passed by the caller, and its name in the archive.
 * @param {ExclusionRules} rules
 * @returns {Promise<Filter>} A filter that returns the children to store.
 */
export declare function createExclusionFilter({ path, top }: {
    path: string;
    top: RawName;
}, rules: ExclusionRules): Promise<Filter>;
