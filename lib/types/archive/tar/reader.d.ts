import { ChunkcryptError } from '../../errors.js';
import { decodeBlock } from './blocks.js';
import type { TarInput } from './input.js';
import type { Row } from './index-format.js';
export type Entry = Row & {
    reader?: TarReader;
};
export type Records = Record<string, string | undefined>;
export type Block = NonNullable<ReturnType<typeof decodeBlock>>;
/**
 * @param {string} name The archive's name.
 * @param {string} description
 * @returns {ChunkcryptError}
 */
export declare const createBadArchiveError: (name: string, description: string, cause?: unknown) => ChunkcryptError;
export declare class TarReader {
    #private;
    input: TarInput;
    /** Where the next header starts. */
    position: number;
    /** Whether the tar has ended between two entries, without the blocks of zeros that mark its end. */
    isEndMarkerMissing: boolean;
    /**
     * @param {TarInput} input Its position is the start of a header.
     * @param {string} name The archive's name, for messages.
     * @param {(comment: string, range: { start: number, end: number }) => void} [onComment] Called with the comment of each
     *   global header. Index pages are stored in such comments.
     */
    constructor(input: TarInput, name: string, onComment?: (comment: string, range: {
        start: number;
        end: number;
    }) => void);
    createTruncatedError(): ChunkcryptError;
    /**
     * @param {Buffer} [firstBlock] The next header's first block, if the caller has just read it.
     * @returns {Promise<Entry | undefined>} Undefined at the end.
     */
    next(firstBlock?: Buffer): Promise<Entry | undefined>;
    /**
     * @param {Entry} entry The entry that `next` returned last. It must not be sparse.
     * @returns {Buffer | Promise<Buffer>}
     */
    readContents({ size }: Entry): Buffer | Promise<Buffer>;
    /**
     * @param {Entry} entry The entry that `next` returned last.
     * @returns {AsyncGenerator<{ position: number, bytes: Buffer }>} Ranges that are not yielded are holes.
     */
    streamContents({ size, runs }: Entry): AsyncGenerator<{
        position: number;
        bytes: Buffer;
    }>;
}
