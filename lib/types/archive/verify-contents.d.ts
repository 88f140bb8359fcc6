import type { verify } from '../container/examine.js';
import type { Problem } from './problems.js';
export type ChangeOptions = {
    /**
     * A file that only changed while it was archived is a warning, and not `INCOMPLETE`.
     */
    allowChanged?: boolean;
    onWarning?: (message: string) => void;
};
export type Scanner = {
    write: (bytes: Buffer) => Promise<void> | void;
    end: () => Promise<Problem[]> | Problem[];
    abort?: () => void;
};
/**
 * As `verify`. If the container is intact, but holds an archive that records missing or incomplete files, it rejects
 * with `INCOMPLETE`, and the message names each file.
 * @param {Parameters<typeof verify>[0]} source
 * @param {Parameters<typeof verify>[1] & ChangeOptions & { allowMalformedFiles?: boolean }} options With
 *   `allowMalformedFiles`, a malformed tar is a warning if the metadata shows that it is a stored file, and not the output
 *   of a pipe. A tree of uploads or imports may hold any bytes, such as the first part of a split tar.
 * @returns {ReturnType<typeof verify>}
 */
export declare function verifyContents(source: Parameters<typeof verify>[0], { allowChanged, allowMalformedFiles, onWarning, ...options }: Parameters<typeof verify>[1] & ChangeOptions & {
    allowMalformedFiles?: boolean;
}): ReturnType<typeof verify>;
/**
 * Rejects with `INCOMPLETE` if an intact archive records `problems`.
 * @param {Problem[]} problems
 * @param {ChangeOptions} options
 */
export declare function reportProblems(problems: Problem[], { allowChanged, onWarning }: ChangeOptions): Promise<void>;
