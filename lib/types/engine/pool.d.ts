/**
 * The worker thread pool and its scheduling policy.
 *
 * Workers are optional. The calling thread processes a batch when no worker has capacity. So no job waits for a worker
 * to start, a small job never starts one, and where none can run (as in a bundle) only throughput is lost.
 *
 * Invariants:
 * - A task is submitted only when a running worker has capacity, so none waits in a queue that might never be served.
 * - Every task settles. If its worker dies, the task fails with WORKER_FAILED, and the next job gets new workers.
 * - Idle workers do not keep the process alive.
 */
import type { BatchResult, BatchTask } from './batch.js';
import type { DescriptorJob, Outcome } from './descriptor-loop.js';
export type PoolMembers = {
    /**
     * The maximum concurrency, including the calling thread.
     */
    threads: number;
    /**
     * How many worker threads are running now.
     */
    workers: number;
    /**
     * How many batches the workers have finished.
     */
    completed: number;
    /**
     * Starts the workers now, rather than with the first large job.
     */
    ready: () => Promise<void>;
    /**
     * Stops the workers permanently. Jobs continue on the calling thread.
     */
    close: () => Promise<void>;
};
export type Pool = PoolMembers & AsyncDisposable;
/** Decides when workers start, and whether one has capacity for a task. */
export declare class WorkerPool {
    #private;
    completed: number;
    /** @param {number} [threads] */
    constructor(threads?: number);
    get threads(): number;
    get running(): number;
    /**
     * Whether a worker is free to join a descriptor job. Deno's workers cannot: they do not share their parent's descriptors.
     */
    get canJoin(): boolean;
    /** A worker in a descriptor job handles no other task until it leaves, so no batch may queue behind one. */
    get hasCapacity(): boolean;
    /** @type {Workers['startIfAboveThreshold']} */
    startIfAboveThreshold(bytes: number, kind: import("../format/frame-cipher.js").FrameKind): void;
    /** @type {Workers['recordDemand']} */
    recordDemand(bytes: number, kind: import("../format/frame-cipher.js").FrameKind): void;
    /**
     * Starts the workers, unless they are running, or a start has just failed, or the pool is closed.
     * @returns {Promise<unknown> | undefined} Resolves when they run or have failed to start.
     */
    start(): Promise<unknown> | undefined;
    close(): Promise<void>;
    /**
     * Runs another layer's function on a worker. Call it only when `hasCapacity`, and otherwise run it on this thread.
     *
     * The promise always settles. It rejects with WORKER_FAILED if the worker dies or the function throws, and the workers
     * are then replaced. So the function should return an expected failure, such as a system error, as data.
     * @param {URL} module It is loaded in the worker on first use.
     * @param {string} name The function's name among the module's exports.
     * @param {unknown} input The function's argument, which is copied as by `structuredClone`.
     * @param {ArrayBuffer[]} [transferList] Buffers of `input` that are transferred to the worker instead of copied.
     * @returns {Promise<any>} What the function returned.
     */
    runTask(module: URL, name: string, input: unknown, transferList?: ArrayBuffer[]): Promise<any>;
    /** @type {Workers['runBatch']} */
    runBatch(task: BatchTask): Promise<BatchResult>;
    /**
     * Assigns a worker to a descriptor job, for as long as the job has work for it. Call it only when `canJoin`.
     * @param {Pick<BatchTask, 'keys'> & { job: DescriptorJob }} task
     * @returns {Promise<Outcome>}
     */
    joinJob(task: Pick<BatchTask, 'keys'> & {
        job: DescriptorJob;
    }): Promise<Outcome>;
}
/**
 * @param {Pool} [pool]
 * @returns {WorkerPool}
 */
export declare function getPoolWorkers(pool?: Pool): WorkerPool;
/**
 * Creates a pool to use instead of the default one. Workers start with the first large job, stop after ten idle seconds
 * and never keep the process alive.
 * @param {{ threads?: number }} [options] `threads` counts the calling thread, so 1 means no workers. Default: the
 *   number of cores, at most 4.
 * @returns {Pool}
 */
export declare function createPool(options?: {
    threads?: number;
}): Pool;
