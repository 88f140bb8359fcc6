import { Selection } from './selection.js';
import type { ReadOptions } from '../../container/options.js';
import type { SelectionOptions } from './selection.js';
export type Reporting = {
    /**
     * Called for each entry that fails, and each path or pattern
     * that matches nothing. Processing then continues. Without it, the first such error is thrown.
     */
    onError?: (error: Error, path: string) => void;
    onWarning?: (message: string) => void;
};
export type ListOptions = ReadOptions & SelectionOptions & Reporting;
/**
 * @param {ListOptions} options Its callbacks must be under a CallbackGuard.
 * @param {string[]} [otherOptions] Additional option names, which the caller validates.
 */
export declare function parseArchiveOptions(options: ListOptions, otherOptions?: string[]): {
    readOptions: {
        signingKey?: import("../../keys/parse.js").KeyOption;
        signers?: import("../../keys/parse.js").KeyOption;
        key: import("../../keys/parse.js").KeyOption;
        context: string | Uint8Array<ArrayBufferLike> | undefined;
        pool: import("../../engine/pool.js").Pool | undefined;
        signal: AbortSignal | undefined;
    };
    selection: Selection;
    onWarning: ((message: string) => void) | undefined;
    reportError(error: unknown, path: string): void;
};
