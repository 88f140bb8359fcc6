// Runs the command after `--exec`: the source of `encrypt`, or the destination of `decrypt`. Its arguments are never
// printed, because they may contain a password.

import { setImmediate as waitForImmediate } from 'node:timers/promises'
import { randomBytes } from '#primitives'
import { startOnDemand } from '../container/stream-readers.js'
import { ChunkcryptError, hasCode, getErrorMessage } from '../errors.js'
import { hasReplacementCharacter } from './encoding.js'
import { killAfterGracePeriod, signalTrees } from './process-tree.js'
import { onInterrupt } from './signals.js'
import { createSocketPair } from './socket-pair.js'
import { spawnWithStatus } from './spawn-command.js'
import { quote, warn } from './terminal.js'

/** @import { ChildProcess, IOType } from 'node:child_process' */
/** @import { Readable, Stream, Writable } from 'node:stream' */

/**
 * @typedef {object} RunningCommand
 * @property {ChildProcess} child
 * @property {Promise<string | undefined>} failure Resolves on exit: to undefined for exit code 0, and otherwise to a
 *   description such as "exited with code 1". Rejects if the command cannot be spawned.
 * @property {() => number[]} getRootPids Its pid, until it exits.
 */

const UNREAD_INPUT_REASON = 'exited before it had read all of the plaintext'

function createChildEnvironment() {
  const variables = Object.entries(process.env).filter(([name]) => !/^CHUNKCRYPT_/i.test(name))
  for (const [name, value] of variables) {
    if (hasReplacementCharacter(value))
      warn(`The variable ${name} is not valid UTF-8, so the command receives different bytes.`)
  }
  return Object.fromEntries(variables)
}

/**
 * @param {string} program
 * @param {unknown} cause
 * @returns {ChunkcryptError}
 */
function createSpawnError(program, cause) {
  // `program` may mistakenly be a full command line that contains a password, so only its first word is printed.
  const [firstWord, ...otherWords] = program.split(/\s/)
  const reason = hasCode(cause, 'ENOENT')
    ? 'there is no such program. No shell is used, so pass each word as a separate argument'
    : hasCode(cause, 'EACCES')
      ? 'permission is denied. Check that it is executable'
      : getErrorMessage(cause).replaceAll(program, firstWord)
  return new ChunkcryptError(
    'COMMAND_FAILED',
    `Cannot run ${quote(otherWords.length ? `${firstWord} ...` : firstWord)}: ${reason}.`,
  )
}

/** @type {(command: string[], reason: string) => ChunkcryptError} */
const createCommandError = ([program], reason) => new ChunkcryptError('COMMAND_FAILED', `${quote(program)} ${reason}.`)

/**
 * Spawns a command. Returns synchronously, so that the caller can terminate the command as soon as it runs.
 * @param {string[]} command
 * @param {(IOType | Stream)[]} stdio
 * @param {Record<string, string>} [variables] Added to its environment.
 * @returns {RunningCommand}
 */
function spawnCommand([program, ...args], stdio, variables) {
  try {
    const env = { ...createChildEnvironment(), ...variables }
    const { child, status } = spawnWithStatus({ program, args, env }, stdio)
    const failure = status.then(({ code, signal, spawnError }) => {
      if (spawnError) throw createSpawnError(program, spawnError)
      if (code === 0) return undefined
      return code ? `exited with code ${code}` : `was ended by ${signal || 'a real-time signal'}`
    })
    // After the child exits, its pid may be reused by another process, which must not be signalled.
    const getRootPids = () => (child.pid && child.exitCode === null && child.signalCode === null ? [child.pid] : [])
    return { child, failure, getRootPids }
  } catch (error) {
    throw createSpawnError(program, error)
  }
}

/**
 * Passes `use` a command's standard output, which ends without an error only if the command exits with 0. The command
 * is spawned on the first read, and is terminated if `use` settles before it exits.
 * @template Result
 * @param {string[]} command
 * @param {(source: AsyncIterable<Uint8Array>) => Promise<Result>} use
 * @returns {Promise<Result>}
 */
export async function withCommandOutput(command, use) {
  /** @type {RunningCommand | undefined} */
  let running
  async function* readOutput() {
    const { child, failure } = (running = spawnCommand(command, ['inherit', 'pipe', 'inherit']))
    // The rejection is reported after the output has ended.
    failure.catch(() => {})
    // Keep the pipe open until the command has been signalled.
    yield* /** @type {Readable} */ (child.stdout).iterator({ destroyOnReturn: false })
    const reason = await failure
    if (reason) throw createCommandError(command, `${reason}, so the container was not completed`)
  }

  function terminateCommand() {
    const signalled = running ? signalTrees(running.getRootPids(), 'SIGTERM').pids : []
    running?.child.stdout?.destroy()
    running = undefined
    killAfterGracePeriod(signalled)
  }

  const unregister = onInterrupt(terminateCommand)
  return use(startOnDemand(readOutput())).finally(() => {
    unregister()
    terminateCommand()
  })
}

/**
 * Spawns a command that reads from `reader`. Its `failure` also reports data that it left unread in the socket's buffer.
 * @param {string[]} command
 * @param {Awaited<ReturnType<typeof createSocketPair>>} socketPair
 * @param {{ markerName: string, killCommand: () => boolean }} orphans `killCommand` returns whether it found a process.
 * @returns {RunningCommand}
 */
function spawnSocketReader(command, { reader, writer }, { markerName, killCommand }) {
  const running = spawnCommand(command, [reader, 'inherit', 'inherit'], { [markerName]: '1' })
  reader.destroy()
  const failure = running.failure.then(async (reason) => {
    // The exit has closed the socket. Two immediates enclose one I/O poll, which delivers the result.
    await waitForImmediate()
    await waitForImmediate()
    // An orphaned process would read EOF once `writer` is closed.
    const hasUnreadData = killCommand() || hasCode(writer.errored, 'ECONNRESET')
    writer.destroy()
    return reason ?? (hasUnreadData ? UNREAD_INPUT_REASON : undefined)
  })
  return { ...running, failure }
}

/**
 * Passes `use` a command's standard input. The command is spawned on the first write, so a wrong key never spawns it. It
 * reads EOF only if `use` succeeds. Otherwise it receives SIGKILL first, because a command such as `psql -1` commits on
 * EOF.
 * @template Result
 * @param {string[]} command
 * @param {(destination: { write: (bytes: Uint8Array) => Promise<void> }) => Promise<Result>} use
 * @returns {Promise<Result>}
 */
export async function withCommandInput(command, use) {
  /** @type {RunningCommand | undefined} */
  let running
  const socketPair = process.platform === 'linux' ? await createSocketPair() : undefined
  // The name is unique and lacks the CHUNKCRYPT_ prefix, so that the command of a nested run inherits it.
  const markerName = `CCR_EXEC_${randomBytes(8).toHex()}`
  let isInputComplete = false

  function ensureStarted() {
    if (!running) {
      running = socketPair
        ? spawnSocketReader(command, socketPair, { markerName, killCommand })
        : spawnCommand(command, ['pipe', 'inherit', 'inherit'])
      // `write` receives errors through its callback, so the event is ignored.
      running.child.stdin?.on('error', () => {})
      // The rejection is reported by a failed write, or after the last write.
      running.failure.catch(() => {})
    }
    return { ...running, input: socketPair?.writer ?? /** @type {Writable} */ (running.child.stdin) }
  }

  /** @param {Uint8Array} bytes */
  async function write(bytes) {
    const { input, failure } = ensureStarted()
    if (!(await new Promise((resolve) => input.write(bytes, resolve)))) return
    throw createCommandError(command, (await failure) ?? UNREAD_INPUT_REASON)
  }

  /** After the whole input, orphaned processes are left running, since the command may have started a daemon. */
  function killCommand() {
    if (!running) return false
    const { pids, signalledAll } = signalTrees(
      running.getRootPids(),
      'SIGKILL',
      isInputComplete ? undefined : markerName,
    )
    if (!signalledAll)
      warn(
        `${quote(command[0])} runs as another user and cannot be killed. It may treat its partial input as complete.`,
      )
    return pids.length > 0
  }

  const unregister = onInterrupt(killCommand)
  try {
    const result = await use({ write })
    const { input, failure } = ensureStarted()
    isInputComplete = true
    input.end()
    const reason = await failure
    if (reason) throw createCommandError(command, reason)
    return result
  } finally {
    killCommand()
    for (const stream of [running?.child.stdin, socketPair?.writer, socketPair?.reader]) stream?.destroy()
    unregister()
  }
}
