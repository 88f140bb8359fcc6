import { ChunkcryptError } from '../errors.js';
export type FileReference = string | URL | {
    fd: number;
    name?: string;
};
export declare class OutputGuard {
    #private;
    /**
     * @param {FileReference[]} inputs The files that the run reads, including key files. Missing ones are ignored.
     * @param {(realPath: string) => boolean | Promise<boolean>} [isInput] Identifies further inputs, such as the files
     *   of a directory. It is called only for an existing file.
     */
    constructor(inputs: FileReference[], isInput?: (realPath: string) => boolean | Promise<boolean>);
    /**
     * Calls `writeOutput`, or rejects with SAME_FILE. Calls may overlap: those whose paths can name one file run one at a time.
     * @template Result
     * @param {string | { fd: number, name: string }} output
     * @param {() => Promise<Result>} writeOutput
     * @returns {Promise<Result>}
     */
    write<Result>(output: string | {
        fd: number;
        name: string;
    }, writeOutput: () => Promise<Result>): Promise<Result>;
    /**
     * Protects the file behind a descriptor that the run writes to, such as redirected standard output.
     * @param {number} fd
     */
    reserveDescriptor(fd: number): void;
}
/** @param {string} quotedName */
export declare const createDuplicateOutputError: (quotedName: string) => ChunkcryptError;
