import type { MetadataInput } from '../format/metadata.js';
/**
 * Returns a regular file's metadata: its name, media type (from the extension), mtime and permission bits. Bits that
 * depend on the file's ACL, or on a group other than the user's own, are cleared.
 * @param {string} path
 * @param {{ mode: number, gid?: number }} stats
 * @param {MetadataInput['modified']} [modified] By default, the mtime of `path`.
 * @returns {Promise<MetadataInput>}
 */
export declare function fileMetadata(path: string, stats: {
    mode: number;
    gid?: number;
}, modified?: MetadataInput['modified']): Promise<MetadataInput>;
