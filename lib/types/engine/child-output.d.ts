import type { Readable } from 'node:stream';
/**
 * If `stream` is a child's stdout or one of its pipes from `stdio[3]` on, waits for that child to exit. Rejects if it
 * failed or was terminated, or if Node has discarded some of its output.
 * @param {Readable} stream Its reader has reached its end, or has closed it.
 * @param {{ isContainer?: boolean }} rules A container's own tags show whether it is complete.
 * @returns {Promise<void>}
 */
export declare function checkChildExit(stream: Readable, { isContainer }: {
    isContainer?: boolean;
}): Promise<void>;
