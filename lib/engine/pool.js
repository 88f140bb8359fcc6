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

import { availableParallelism } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import { checkInteger, checkOptions, createTypeError } from '../arguments.js'
import { hasCode, isResourceExhausted } from '../errors.js'
import { getFrameCost } from '../format/frame-cipher.js'
import { warnOnce } from '../warn.js'
import { TASKS_PER_WORKER, WorkerSet } from './worker-set.js'

/** @import { BatchResult, BatchTask, Workers } from './batch.js' */
/** @import { DescriptorJob, Outcome } from './descriptor-loop.js' */

/**
 * @typedef {object} PoolMembers
 * @property {number} threads The maximum concurrency, including the calling thread.
 * @property {number} workers How many worker threads are running now.
 * @property {number} completed How many batches the workers have finished.
 * @property {() => Promise<void>} ready Starts the workers now, rather than with the first large job.
 * @property {() => Promise<void>} close Stops the workers permanently. Jobs continue on the calling thread.
 */

/** @typedef {PoolMembers & AsyncDisposable} Pool Threads that seal and open. Jobs share a default pool without `pool`. */

/** Writes to one file do not run in parallel, so more threads than this add memory and no speed. */
const MAX_DEFAULT_THREADS = 4
const MAX_THREADS = 64
const NO_WORKERS_WARNING =
  'chunkcrypt cannot start a worker thread, so it works on the calling thread. ' +
  'If the app is bundled, mark chunkcrypt as external to get its full speed.'
/** How long `close` waits for a worker to leave a job. */
const CLOSE_TIMEOUT_MS = 1000
/** The time window of `recordDemand`. Work that stays below the threshold within it does not saturate one core. */
const DEMAND_WINDOW_MS = 2000
/** The retry delay after workers failed to start for lack of descriptors, memory or threads. */
const RESTART_DELAY_MS = 1000

/** The AES-GCM job size at which workers start. Below it, their startup costs more time than they save. */
const WORKER_START_THRESHOLD_BYTES = 128 * 2 ** 20

/** Decides when workers start, and whether one has capacity for a task. */
export class WorkerPool {
  /** @type {WorkerSet | undefined} */
  #workerSet
  #threads
  /** The earliest time at which workers may be started. Infinity once they are permanently disabled. */
  #nextStartTime = 0
  /** How many workers are in a descriptor job. */
  #joinedWorkerCount = 0
  #demand = { bytes: 0, since: 0 }
  completed = 0

  /** @param {number} [threads] */
  constructor(threads) {
    this.#threads = threads
  }

  get threads() {
    return (this.#threads ??= Math.min(availableParallelism(), MAX_DEFAULT_THREADS))
  }

  get running() {
    return this.#workerSet?.running ?? 0
  }

  /**
   * Whether a worker is free to join a descriptor job. Deno's workers cannot: they do not share their parent's descriptors.
   */
  get canJoin() {
    return this.#hasIdleWorker && !process.versions.deno
  }

  /** piscina prefers an idle worker for each task, so fewer tasks than workers means that one is idle. */
  get #hasIdleWorker() {
    return (this.#workerSet?.tasks ?? 0) < this.running
  }

  /** A worker in a descriptor job handles no other task until it leaves, so no batch may queue behind one. */
  get hasCapacity() {
    return this.#joinedWorkerCount > 0
      ? this.#hasIdleWorker
      : (this.#workerSet?.tasks ?? 0) < this.running * TASKS_PER_WORKER
  }

  /** @type {Workers['startIfAboveThreshold']} */
  startIfAboveThreshold(bytes, kind) {
    if (bytes * getFrameCost(kind) >= WORKER_START_THRESHOLD_BYTES) this.start()
  }

  /** @type {Workers['recordDemand']} */
  recordDemand(bytes, kind) {
    if (this.running > 0) return
    const now = performance.now()
    if (now > this.#demand.since + DEMAND_WINDOW_MS) this.#demand = { bytes: 0, since: now }
    this.startIfAboveThreshold((this.#demand.bytes += bytes), kind)
  }

  /**
   * Starts the workers, unless they are running, or a start has just failed, or the pool is closed.
   * @returns {Promise<unknown> | undefined} Resolves when they run or have failed to start.
   */
  start() {
    if (performance.now() < this.#nextStartTime || this.threads === 1) return undefined
    if (!this.#workerSet || this.#workerSet.retired) {
      this.#workerSet = new WorkerSet(this.threads - 1)
      this.#workerSet.started.then((failure) => {
        if (!failure) return
        const isTemporary = isResourceExhausted(failure) || hasCode(failure, 'ERR_WORKER_INIT_FAILED')
        this.#nextStartTime = Math.max(
          this.#nextStartTime,
          isTemporary ? performance.now() + RESTART_DELAY_MS : Infinity,
        )
        if (!isTemporary) warnOnce('NO_WORKERS', NO_WORKERS_WARNING)
      })
    }
    return this.#workerSet.started
  }

  async close() {
    this.#nextStartTime = Infinity
    this.#workerSet?.retire()
    // A worker cannot leave a job while it holds a batch for a full pipe, and that pipe's reader may never read again.
    await Promise.race([
      this.#workerSet?.stopped,
      ...(this.#joinedWorkerCount > 0 ? [sleep(CLOSE_TIMEOUT_MS, 0, { ref: false })] : []),
    ])
  }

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
  runTask(module, name, input, transferList) {
    return /** @type {WorkerSet} */ (this.#workerSet).run(input, { filename: module.href, name, transferList })
  }

  /** @type {Workers['runBatch']} */
  async runBatch(task) {
    const buffer = /** @type {ArrayBuffer} */ (task.input.buffer)
    /** @type {BatchResult} */
    const { damaged, output } = await /** @type {WorkerSet} */ (this.#workerSet).run(task, {
      name: 'runBatch',
      transferList: [buffer],
    })
    this.completed++
    // Structured cloning turns a Buffer into a plain Uint8Array.
    return { damaged, output: Buffer.from(output.buffer) }
  }

  /**
   * Assigns a worker to a descriptor job, for as long as the job has work for it. Call it only when `canJoin`.
   * @param {Pick<BatchTask, 'keys'> & { job: DescriptorJob }} task
   * @returns {Promise<Outcome>}
   */
  async joinJob(task) {
    const workerSet = /** @type {WorkerSet} */ (this.#workerSet)
    this.#joinedWorkerCount++
    /** @type {Outcome} */
    const outcome = await workerSet
      .run({ ...task, retiredFlag: workerSet.retiredFlag }, { name: 'joinJob' })
      .finally(() => this.#joinedWorkerCount--)
    this.completed += outcome.batches
    return outcome
  }
}

/** @type {WeakMap<Pool, WorkerPool>} */
const workersByPool = new WeakMap()
const defaultWorkers = new WorkerPool()

/**
 * @param {Pool} [pool]
 * @returns {WorkerPool}
 */
export function getPoolWorkers(pool) {
  const workers = pool === undefined ? defaultWorkers : workersByPool.get(pool)
  if (!workers) throw createTypeError('pool', 'a pool from createPool()', pool)
  return workers
}

/**
 * Creates a pool to use instead of the default one. Workers start with the first large job, stop after ten idle seconds
 * and never keep the process alive.
 * @param {{ threads?: number }} [options] `threads` counts the calling thread, so 1 means no workers. Default: the
 *   number of cores, at most 4.
 * @returns {Pool}
 */
export function createPool(options = {}) {
  const { threads } = checkOptions(options, ['threads'])
  const workers = new WorkerPool(threads === undefined ? undefined : checkInteger('threads', threads, 1, MAX_THREADS))
  /** @type {Pool} */
  const pool = {
    get threads() {
      return workers.threads
    },
    get workers() {
      return workers.running
    },
    get completed() {
      return workers.completed
    },
    ready: () => keepProcessAlive(workers.start()),
    close: () => keepProcessAlive(workers.close()),
    [Symbol.asyncDispose]: () => pool.close(),
  }
  workersByPool.set(pool, workers)
  return pool
}

/**
 * Keeps the process alive until `promise` settles, since idle workers are unreferenced.
 * @param {Promise<unknown> | undefined} promise
 */
async function keepProcessAlive(promise) {
  const timer = setInterval(() => {}, 1000)
  await promise
  clearInterval(timer)
}
