import type { RawName } from '../../fs/names.js';
import type { Problem } from '../problems.js';
import type { EncryptedArchive } from '../reading/encrypted-archive.js';
import type { Entry } from '../tar/reader.js';
export type DifferenceKind = 'missing' | 'type' | 'size' | 'content' | 'target' | 'device' | 'links' | 'mode' | 'owner' | 'time' | 'attributes';
export type ComparisonOptions = {
    xattrs: boolean;
    /**
     * Called for each entry that could not be compared.
     */
    onError: (name: RawName, error: unknown) => void;
    onProblem: (problem: Problem) => void;
    onProgress?: (progress: {
        done: number;
        total?: number;
    }) => void;
    signal?: AbortSignal;
};
export declare class Comparison {
    #private;
    /** @type {Map<RawName, DifferenceKind[]>} */
    differences: Map<RawName, DifferenceKind[]>;
    totals: {
        entries: number;
        size: number;
    };
    /**
     * @param {EncryptedArchive} archive
     * @param {string} root
     * @param {ComparisonOptions} options
     */
    constructor(archive: EncryptedArchive, root: string, options: ComparisonOptions);
    /** @param {Entry} entry */
    add(entry: Entry): Promise<void>;
    /**
     * Call after the last entry. A hard link is compared with its original's contents if that original was not compared, or
     * is another file on disk.
     */
    compareHardlinks(): Promise<void>;
}
