import type { ArchiveSource } from './reading/source.js';
import type { ListOptions } from './reading/options.js';
export type RestoreOptions = {
    /**
     * Default false.
     */
    overwrite?: boolean;
    /**
     * Restores owners, and with them set-id bits, devices, and the extended attributes
     * `security.*` and `trusted.*`. It needs root.
     */
    sameOwner?: boolean;
    /**
     * Default true. If false, extended attributes and ACLs are not restored.
     */
    xattrs?: boolean;
    /**
     * A file that only changed while it was archived is restored with a warning.
     */
    allowChanged?: boolean;
    /**
     * Continues after damage. Requires `onError`, whose last call summarizes the damage.
     */
    salvage?: boolean;
    /**
     * Files that are never replaced, in addition to the archive itself.
     */
    keep?: (string | URL | {
        fd: number;
    })[];
    onProgress?: (progress: {
        done: number;
        total?: number;
    }) => void;
};
export type ExtractOptions = ListOptions & RestoreOptions;
/**
 * Restores all or part of an encrypted tar. Writes nothing outside the directory, and creates each file atomically.
 * Rejects if the rest of the archive is unreadable or the disk is full. A selected file that the archive records as
 * incomplete or missing is an error with the code `INCOMPLETE`, and never replaces an existing file.
 * @param {ArchiveSource} source
 * @param {string | URL | { write: (bytes: Uint8Array) => unknown }} destination A directory, which is created if missing,
 *   or a writer that receives the concatenated file contents. Each `write` is awaited.
 * @param {ExtractOptions} options
 * @returns {Promise<{ entries: number, size: number }>} The entry count and byte count restored.
 */
export declare function extractArchive(source: ArchiveSource, destination: string | URL | {
    write: (bytes: Uint8Array) => unknown;
}, options: ExtractOptions): Promise<{
    entries: number;
    size: number;
}>;
