import { ChunkcryptError, getErrorMessage } from '../errors.js'

/** @import { Piscina } from 'piscina' */

/** A worker holds this many tasks, so that it does not go idle while the calling thread is busy. */
export const TASKS_PER_WORKER = 3
/** Workers that have had no task for this long are stopped. */
const IDLE_TIMEOUT_MS = 10_000

/**
 * One generation of a pool's workers. It retires when it has been idle, when its pool is closed, or when it loses a worker,
 * and it never restarts: the pool creates a new one.
 */
export class WorkerSet {
  /** @type {Piscina | undefined} */
  #piscina
  /** @type {NodeJS.Timeout | undefined} */
  #idleTimer
  /** @type {PromiseWithResolvers<unknown>} */
  #start = Promise.withResolvers()
  /** @type {PromiseWithResolvers<void>} */
  #stop = Promise.withResolvers()
  /** Resolves to the error if the workers could not start. */
  started = this.#start.promise
  stopped = this.#stop.promise
  /** Shared with the workers. It is 1 when they are to leave the jobs that they have joined. */
  retiredFlag = new Int32Array(new SharedArrayBuffer(4))
  tasks = 0
  running = 0

  /** @param {number} workerCount */
  constructor(workerCount) {
    this.#startWorkers(workerCount).catch((error) => this.retire(error))
  }

  get retired() {
    return this.retiredFlag[0] === 1
  }

  /** @param {number} workerCount */
  async #startWorkers(workerCount) {
    const filename = new URL('./worker.js', import.meta.url).href
    const [{ Piscina }, { registerExitLock }] = await Promise.all([import('piscina'), import('./exit-lock.js')])
    if (this.retired) return
    registerExitLock()
    this.#piscina = new Piscina({
      filename,
      minThreads: workerCount,
      maxThreads: workerCount,
      maxQueue: workerCount * TASKS_PER_WORKER,
      concurrentTasksPerWorker: TASKS_PER_WORKER,
      idleTimeout: Infinity,
      recordTiming: false,
      // With atomics, a worker dequeues all its tasks and posts their results together, and then idles.
      atomics: 'disabled',
      // Flags such as --input-type would stop a worker from loading its file.
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: 2 },
    })
    this.#idleTimer = setTimeout(
      () => (this.tasks === 0 ? this.retire() : this.#idleTimer?.refresh()),
      IDLE_TIMEOUT_MS,
    ).unref()
    this.#piscina.on('error', (error) => this.retire(error))
    this.#piscina.on('workerDestroy', () => queueMicrotask(() => this.retire()))
    let loadedCount = 0
    this.#piscina.on('message', (message) => {
      if (message !== 'loaded' || ++loadedCount < workerCount || this.retired) return
      this.running = workerCount
      this.#start.resolve(undefined)
    })
  }

  /**
   * A task is never retried: its input was transferred, and re-reading it could seal other bytes under the same nonce.
   * A task gets no abort signal, because piscina aborts a task by killing its worker.
   * @param {unknown} task
   * @param {{ name: string, filename?: string, transferList?: ArrayBuffer[] }} options `name` is an export of the module
   *   `filename`, which is worker.js by default.
   * @returns {Promise<any>}
   */
  async run(task, options) {
    this.tasks++
    this.#idleTimer?.refresh()
    try {
      return await /** @type {Piscina} */ (this.#piscina).run(task, /** @type {any} */ (options))
    } catch (cause) {
      Atomics.store(this.retiredFlag, 0, 1)
      const message = `A worker thread failed (${getErrorMessage(cause)}). Try again: the next job gets new workers.`
      throw new ChunkcryptError('WORKER_FAILED', message, { cause })
    } finally {
      this.tasks--
      if (this.retired) this.retire()
    }
  }

  /**
   * Accepts no more tasks, and stops the workers once they have none. Stopping them sooner would fail their tasks while
   * they might still be writing, to a descriptor that the job would then close.
   * @param {unknown} [error]
   */
  retire(error) {
    Atomics.store(this.retiredFlag, 0, 1)
    this.running = 0
    this.#start.resolve(error)
    clearTimeout(this.#idleTimer)
    if (this.tasks > 0) return
    const piscina = this.#piscina
    this.#piscina = undefined
    this.#stop.resolve(piscina?.destroy())
  }
}
