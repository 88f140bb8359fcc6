// Signal handling. The callbacks that `onInterrupt` registered clean up local state synchronously. Aborting an upload
// needs a request, so the first signal aborts it and waits up to `ABORT_TIMEOUT_MS`. A second signal does not wait.
// In every case the process then re-raises the same signal.

import { closeSync, fstatSync, fsyncSync, openSync } from 'node:fs'
import { getErrorMessage } from '../errors.js'
import { isUnsupported } from '../fs/error-codes.js'
import { IS_FSYNC_DISABLED } from '../fs/flush.js'
import { removeUnfinishedFiles } from '../fs/output-file.js'

/** @type {Set<() => void>} */
const cleanupCallbacks = new Set([removeUnfinishedFiles])

/**
 * Registers a callback that runs synchronously when a signal terminates the process.
 * @param {() => void} callback Synchronous.
 * @returns {() => void} Cancels the registration.
 */
export function onInterrupt(callback) {
  cleanupCallbacks.add(callback)
  return () => void cleanupCallbacks.delete(callback)
}

function runCleanupCallbacks() {
  for (const callback of [...cleanupCallbacks].reverse()) {
    try {
      callback()
    } catch {
      // The remaining callbacks must still run.
    }
  }
}

/**
 * Runs the cleanup callbacks and re-raises `signal`, so that a shell sees the cause and stops its loop or script.
 * @param {NodeJS.Signals} signal
 */
export function exitWithSignal(signal) {
  runCleanupCallbacks()
  // Removing the last listener restores the default action, even for SIGPIPE, which Node ignores by default.
  process.on(signal, () => {}).removeAllListeners(signal)
  if (process.platform !== 'win32') process.kill(process.pid, signal)
  process.exit(1)
}

/** Timeout for aborting incomplete uploads, after which the signal terminates the process. */
const ABORT_TIMEOUT_MS = 3000

const abortController = new AbortController()
/** @type {Set<Promise<unknown>>} */
const remoteJobs = new Set()

/**
 * Runs a job that writes to `destination`. A temporary file can be removed synchronously, but aborting an upload needs a
 * request, so for a store the signal handler aborts the job and waits for it.
 * @template Result
 * @param {unknown} destination A store, a store's object, or anything else.
 * @param {(signal: AbortSignal | undefined) => Promise<Result>} job
 * @returns {Promise<Result>} After a signal it never settles, so that nothing more is reported or started.
 */
export async function runWithGracefulAbort(destination, job) {
  // A store's object has `store`, and a store has `list`.
  const { store, list } = Object(destination)
  if (!store && !list) return job(undefined)
  const running = job(abortController.signal)
  remoteJobs.add(running)
  return running.finally(() => (abortController.signal.aborted ? new Promise(() => {}) : remoteJobs.delete(running)))
}

/** @param {NodeJS.Signals} signal */
async function handleSignal(signal) {
  if (remoteJobs.size > 0 && !abortController.signal.aborted) {
    abortController.abort()
    runCleanupCallbacks()
    setTimeout(() => exitWithSignal(signal), ABORT_TIMEOUT_MS)
    await Promise.allSettled(remoteJobs)
  }
  exitWithSignal(signal)
}

/**
 * Fails a successful command if standard output is a file that cannot be flushed. A network file system can accept every
 * write, and report a full disk or quota only then.
 * @param {number} exitCode
 */
function flushStdout(exitCode) {
  if (exitCode !== 0 || IS_FSYNC_DISABLED || !fstatSync(1).isFile()) return
  try {
    fsyncSync(1)
  } catch (error) {
    if (isUnsupported(error)) return
    process.exitCode = 1
    console.error(`chunkcrypt: Cannot write to standard output: ${getErrorMessage(error)}`)
  }
}

/** Redirects to `/dev/null` each standard descriptor that must not be used after the "exit" event. */
function detachDescriptors() {
  for (const fd of [0, 1, 2].filter(shouldDetach)) {
    closeSync(fd)
    openSync('/dev/null', 'r+')
  }
}

/**
 * At exit, Node restores the terminal settings from its start on each standard descriptor that is still the same
 * terminal, which would enable echo during another program's password prompt. And koffi flushes standard error, and
 * deadlocks if that fails, as it can for a log file.
 * @param {number} fd
 */
function shouldDetach(fd) {
  const stats = fstatSync(fd)
  return stats.isCharacterDevice() || (fd === 2 && stats.isFile())
}

/** Installs handlers that remove temporary files on exit and on termination signals. */
export function installSignalHandlers() {
  for (const signal of /** @type {const} */ (['SIGINT', 'SIGTERM', 'SIGHUP'])) process.on(signal, handleSignal)
  process.on('exit', runCleanupCallbacks)
  if (process.platform === 'win32') return
  process.on('SIGQUIT', handleSignal)
  // Without a listener, Node starts its inspector, through which any local user can read the keys and run code.
  process.on('SIGUSR1', () => {})
  // Job schedulers and CPU limits send these. One with a listener, as for `--report-on-signal`, does not terminate.
  for (const signal of /** @type {const} */ (['SIGALRM', 'SIGUSR2', 'SIGXCPU']))
    if (process.listenerCount(signal) === 0) process.on(signal, handleSignal)
  process.on('exit', flushStdout)
  process.on('exit', detachDescriptors)
  // Node prints an uncaught exception after the "exit" event, when standard error is detached.
  process.on('uncaughtExceptionMonitor', (error) => shouldDetach(2) && console.error(error))
}
