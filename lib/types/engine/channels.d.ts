/**
 * How the calling thread reads or writes a descriptor, without blocking its event loop.
 *
 * A file is read and written on libuv's threads. That is unsuitable for a pipe, whose peer may stay idle indefinitely:
 * such a call cannot be interrupted, and the process cannot exit until it returns. So a pipe is used through a
 * non-blocking descriptor that the event loop polls.
 */
import type { Stats } from 'node:fs';
export type Channel = {
    /**
     * For workers. It may differ from the descriptor that the channel was opened with.
     */
    fd: number;
    /**
     * Whether `fd` is non-blocking, so that a worker must wait until it is ready.
     */
    isPipe: boolean;
    /**
     * Whether workers can use `fd` now, with no risk of a call that never returns.
     */
    isShareable: boolean;
    /**
     * Waits for at least one byte, and
     * resolves to 0 at EOF.
     */
    read: (bytes: Uint8Array, position: number | null) => Promise<number>;
    /**
     * Writes all the
     * bytes. With `inBackground`, a libuv thread copies them even to a pipe.
     */
    write: (bytes: Uint8Array, position: number | null, inBackground?: boolean) => Promise<void>;
    /**
     * Rejects the pending call, if possible. Once this resolves, the channel starts
     * no more system calls, so the owner may close the descriptor that it was opened with.
     */
    close: () => Promise<void>;
};
export declare class ChannelClosedError extends Error {
    message: string;
}
/**
 * For a process that runs only chunkcrypt jobs, such as the CLI. Large jobs may then read and write local files on the
 * calling thread, which saves two round trips to libuv's threads per batch.
 */
export declare function allowBlockingCalls(): void;
/**
 * Whether the calling thread may use a descriptor with synchronous calls.
 * @param {number} fd
 */
export declare function canUseBlockingCalls(fd: number): boolean;
/**
 * A file, a device, or a pipe for which there is no non-blocking descriptor.
 * @implements {Channel}
 */
export declare class FileChannel implements Channel {
    #private;
    fd: number;
    isShareable: boolean;
    isPipe: boolean;
    /**
     * @param {number} fd
     * @param {boolean} hasBoundedLatency False if a call may block on another process or on user input.
     */
    constructor(fd: number, hasBoundedLatency: boolean);
    /** @type {Channel['read']} */
    read(bytes: Uint8Array<ArrayBufferLike>, position: number | null): Promise<number>;
    /** @type {Channel['write']} */
    write(bytes: Uint8Array<ArrayBufferLike>, position: number | null): Promise<void>;
    close(): Promise<void>;
}
/**
 * @param {{ fd: number, stats: Stats }} file The descriptor stays open, and its owner closes it.
 * @param {'read' | 'write'} action
 * @returns {Channel} The caller closes it.
 */
export declare function openChannel({ fd, stats }: {
    fd: number;
    stats: Stats;
}, action: 'read' | 'write'): Channel;
