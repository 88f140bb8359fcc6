export type Counter = 'assigned' | 'written' | 'carried' | 'claimed' | 'ended';
export type Turn = 'readTurn' | 'writeTurn';
export type Wait = (words: BigInt64Array, index: number, value: bigint) => string | Promise<string>;
/** @typedef {'assigned' | 'written' | 'carried' | 'claimed' | 'ended'} Counter */
/** @typedef {'readTurn' | 'writeTurn'} Turn */
/**
 * Waits until the word at `index` no longer equals `value`, or until a timeout. Returns the result of `Atomics.wait`.
 * @typedef {(words: BigInt64Array, index: number, value: bigint) => string | Promise<string>} Wait
 */
export declare const STATE_BYTES: number;
/** One thread's view of the shared memory. The numbers have 64 bits, as offsets do. */
export declare class SharedState {
    #private;
    /**
     * @param {Wait} wait
     * @param {ArrayBufferLike} buffer It has `STATE_BYTES`. A job that only one thread runs never waits, and needs no shared memory.
     */
    constructor(wait: Wait, buffer: ArrayBufferLike);
    /** @param {Counter | Turn} name */
    get(name: Counter | Turn): number;
    /**
     * @param {Counter | Turn} name
     * @param {number} value
     */
    set(name: Counter | Turn, value: number): void;
    /**
     * @param {Counter} name
     * @param {number} amount
     * @returns {number} The previous value.
     */
    add(name: Counter, amount: number): number;
    /** @returns {Promise<boolean>} False if reading has stopped, or if this thread's `wait` timed out. */
    acquireReadTurn(): Promise<boolean>;
    releaseReadTurn(): void;
    /**
     * Waits until every chunk before this one has been written.
     * @param {number} chunkIndex
     * @returns {Promise<boolean>} False if writing has stopped.
     */
    awaitWriteTurn(chunkIndex: number): Promise<boolean>;
    /**
     * @param {number} chunkIndex The index that was passed to `awaitWriteTurn`.
     * @param {number} chunkCount The number of chunks written.
     */
    advanceWriteTurn(chunkIndex: number, chunkCount: number): void;
    /** @param {Turn} turn */
    hasStopped(turn: Turn): boolean;
    /** @param {...Turn} turns */
    stop(...turns: Turn[]): void;
}
