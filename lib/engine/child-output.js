// The stdout of a child process or a worker thread ends cleanly even if that child fails, and has no reference to it. So
// every child is recorded when it is created, through Node's diagnostics channels.

import { subscribe } from 'node:diagnostics_channel'
import { ChunkcryptError } from '../errors.js'

/** @import { ChildProcess } from 'node:child_process' */
/** @import { Readable } from 'node:stream' */
/** @import { Worker } from 'node:worker_threads' */

/** @type {WeakMap<object, ChildProcess>} */
const childrenByOutput = new WeakMap()
/** @type {WeakMap<object, Promise<number>>} A worker does not retain its exit code. */
const workerExitCodesByOutput = new WeakMap()
/** @type {WeakSet<object>} The outputs that had not ended when their child was sent a termination signal. */
const interruptedOutputs = new WeakSet()
/** @type {WeakSet<object>} The outputs whose bytes have flowed to no listener. */
const discardedOutputs = new WeakSet()

/** The signals that a process can handle by exiting early with 0, by name and by number. */
const TERMINATION_SIGNAL = /^(SIG(HUP|INT|QUIT|TERM)|1|2|3|15)$/i

subscribe('worker_threads', (message) => {
  const { worker } = /** @type {{ worker: Worker }} */ (message)
  workerExitCodesByOutput.set(worker.stdout, new Promise((resolve) => worker.once('exit', resolve)))
})

/**
 * stderr is excluded, because a failed child's diagnostics are complete.
 * @param {ChildProcess} child
 */
const getOutputs = (child) =>
  /** @type {Readable[]} */ ([child.stdout, ...(child.stdio?.slice(3) ?? [])].filter(Boolean))

/**
 * `timeout` and `signal` call `kill` too. `child.killed` is no evidence, because any signal sets it, even 0 or SIGCONT.
 * @param {ChildProcess} child
 */
function watchKill(child) {
  /** @type {ChildProcess['kill']} */
  function kill(signal) {
    const wasSent = Object.getPrototypeOf(child).kill.call(child, signal)
    if (wasSent && TERMINATION_SIGNAL.test(String(signal ?? 'SIGTERM'))) {
      for (const output of getOutputs(child)) if (!output.readableEnded) interruptedOutputs.add(output)
    }
    return wasSent
  }
  Object.defineProperty(child, 'kill', { value: kill, writable: true, configurable: true })
}

/**
 * Node resumes the outputs of a child that has exited. This wraps `emit`, because a "data" listener would affect the flow.
 * @param {Readable} output
 */
function watchDiscardedBytes(output) {
  const emit = output.emit.bind(output)
  output.emit = (/** @type {string} */ event, /** @type {unknown[]} */ ...values) => {
    const hadListeners = emit(event, ...values)
    if (event === 'data' && !hadListeners && output.readableFlowing) discardedOutputs.add(output)
    return hadListeners
  }
}

subscribe('child_process', (message) => {
  const { process: child } = /** @type {{ process: ChildProcess }} */ (message)
  watchKill(child)
  // The constructor publishes this message, before the streams exist.
  queueMicrotask(() => {
    for (const output of getOutputs(child)) childrenByOutput.set(output, child)
    child.once('exit', () => getOutputs(child).forEach(watchDiscardedBytes))
  })
})

/** @type {(child: ChildProcess) => boolean} */
const hasExited = (child) => child.exitCode !== null || child.signalCode !== null

/** @type {(producer: string, status: string) => ChunkcryptError} */
const createFailedChildError = (producer, status) =>
  new ChunkcryptError('TRUNCATED', `The source is the output of a ${producer} that failed with ${status}.`)

/**
 * If `stream` is a child's stdout or one of its pipes from `stdio[3]` on, waits for that child to exit. Rejects if it
 * failed or was terminated, or if Node has discarded some of its output.
 * @param {Readable} stream Its reader has reached its end, or has closed it.
 * @param {{ isContainer?: boolean }} rules A container's own tags show whether it is complete.
 * @returns {Promise<void>}
 */
export async function checkChildExit(stream, { isContainer }) {
  if (isContainer) return
  const workerExitCode = workerExitCodesByOutput.has(stream) && (await workerExitCodesByOutput.get(stream))
  if (workerExitCode) throw createFailedChildError('worker thread', `exit code ${workerExitCode}`)
  const child = childrenByOutput.get(stream)
  if (!child) return
  if (!hasExited(child)) await new Promise((resolve) => child.once('exit', resolve))
  if (child.signalCode) throw createFailedChildError('process', `signal ${child.signalCode}`)
  if (child.exitCode !== 0) throw createFailedChildError('process', `exit code ${child.exitCode}`)
  if (interruptedOutputs.has(stream) || Reflect.get(child, 'timedOut')) {
    const message = 'The source is the output of a process that was terminated by kill(), "timeout" or "signal".'
    throw new ChunkcryptError('TRUNCATED', message)
  }
  if (discardedOutputs.has(stream)) {
    const message = "Node has discarded output of the source's process, which exited before it had a reader."
    throw new ChunkcryptError(
      'BODY_CONSUMED',
      `${message} Pass the output in the event loop turn in which you spawn it.`,
    )
  }
}
