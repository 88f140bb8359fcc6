import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { text } from 'node:stream/consumers'
import { fileURLToPath } from 'node:url'
import { KiB } from './plaintext.js'

/** @import { ChildProcess, StdioOptions } from 'node:child_process' */
/** @import { Readable } from 'node:stream' */
/** @import { Cost } from './measure.js' */

/** @typedef {{ env?: Record<string, string> }} JobOptions */

/**
 * @param {string} program
 * @returns {string | undefined} The first line of `program --version`, or undefined if it is not installed.
 */
export function getProgramVersion(program) {
  const { status, stdout } = spawnSync(program, ['--version'], { encoding: 'utf8' })
  return status === 0 ? stdout.split('\n')[0] : undefined
}

/**
 * A child inherits its parent's ru_maxrss, so the measured command must be spawned by a small intermediate process.
 * Without GNU time, commands are timed but have no CPU or memory figures.
 */
export const GNU_TIME = ['time', 'gtime'].find((program) => getProgramVersion(program)?.includes('GNU'))

/** @type {Set<number>} */
const processGroups = new Set()

// Runs before the temporary directories are removed, because the children may be writing to them.
process.prependListener('exit', () => {
  for (const pid of processGroups) {
    try {
      process.kill(-pid, 'SIGKILL')
    } catch {
      // The process group has already exited.
    }
  }
})

/**
 * Spawns `command` in its own process group, which is killed when this process exits.
 * @param {string[]} command
 * @param {{ stdio: StdioOptions, env?: Record<string, string> }} options
 * @returns {ChildProcess}
 */
function spawnProcessGroup([program, ...args], { stdio, env }) {
  const child = spawn(program, args, { stdio, env: { ...process.env, ...env }, detached: true })
  const { pid } = child
  if (pid) {
    processGroups.add(pid)
    child.on('exit', () => processGroups.delete(pid))
  }
  return child
}

/**
 * @param {string[]} command
 * @param {string} [label] Distinguishes commands that share one stderr.
 * @returns {string[]} `command`, wrapped to print the resource usage that `parseUsage` reads.
 */
export const wrapWithGnuTime = (command, label = 'usage') =>
  GNU_TIME ? [GNU_TIME, '-f', `${label} %U %S %M`, ...command] : command

/**
 * @param {string} stderr
 * @param {string} [label]
 * @returns {Omit<Cost, 'seconds'>}
 */
export function parseUsage(stderr, label = 'usage') {
  const fields = new RegExp(`${label} ([\\d.]+) ([\\d.]+) (\\d+)`).exec(stderr)?.map(Number)
  return fields ? { cpu: fields[1] + fields[2], peak: fields[3] / KiB } : {}
}

/**
 * Runs `command` to completion, and rejects if its exit code is not 0.
 * @param {string[]} command
 * @param {{ env?: Record<string, string>, input?: string, read?: (stdout: Readable) => Promise<string | void> }} [options]
 */
export async function executeCommand(command, { env, input, read = text } = {}) {
  const child = spawnProcessGroup(command, { stdio: [input ? 'pipe' : 'ignore', 'pipe', 'pipe'], env })
  child.stdin?.end(input)
  const [out, err] = /** @type {Readable[]} */ ([child.stdout, child.stderr])
  const [stdout = '', stderr, [code, signal]] = await Promise.all([read(out), text(err), once(child, 'close')])
  if (code !== 0) throw new Error(`${command.join(' ')} exited with ${code ?? signal}:\n${stderr}`)
  return { stdout: stdout.trim(), stderr }
}

/** @param {string[]} command */
const quoteCommand = (command) => command.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ')

/**
 * @param {string[][]} stages
 * @param {string} [output] A file for the last stage's output.
 * @returns {string[]} A bash pipeline of `stages` (Node would connect them with sockets) that fails if any stage fails.
 */
export function buildPipelineCommand(stages, output) {
  const redirection = output ? ` > ${quoteCommand([output])}` : ''
  return ['bash', '-o', 'pipefail', '-c', stages.map(quoteCommand).join(' | ') + redirection]
}

/**
 * Times `command` from spawn to exit.
 * @param {string[]} command
 * @param {{ env?: Record<string, string>, after?: () => Promise<unknown> }} [options] `after` is timed too.
 * @returns {Promise<Cost>}
 */
export async function timeCommand(command, { env, after } = {}) {
  const startTime = performance.now()
  const { stderr } = await executeCommand(wrapWithGnuTime(command), { env })
  await after?.()
  return { seconds: (performance.now() - startTime) / 1000, ...parseUsage(stderr) }
}

/**
 * Starts a module of bench/jobs/ in a new process.
 * @param {string} name
 * @param {JobOptions} [options]
 * @returns {{ call: (exported: string, argument?: unknown) => Promise<any>, stop: () => Promise<unknown> }} Make one
 *   call at a time. Arguments and results are JSON.
 */
export function startJob(name, { env } = {}) {
  const host = fileURLToPath(new URL('job-host.js', import.meta.url))
  const command = [process.execPath, host, name]
  const child = spawnProcessGroup(command, { stdio: ['ignore', 'inherit', 'inherit', 'ipc'], env })
  const exited = once(child, 'exit')
  return {
    async call(exported, argument) {
      child.send({ exported, argument })
      const failed = exited.then(([code, signal]) => Promise.reject(new Error(`${name} exited with ${code ?? signal}`)))
      const [{ result }] = await Promise.race([once(child, 'message'), failed])
      return result
    },
    stop() {
      if (child.connected) child.disconnect()
      return exited
    },
  }
}

/**
 * Calls one export of a module of bench/jobs/, in a process of its own.
 * @param {string} name
 * @param {string} exported
 * @param {unknown} argument
 * @param {JobOptions} [options]
 */
export function runJob(name, exported, argument, options) {
  const job = startJob(name, options)
  return job.call(exported, argument).finally(job.stop)
}
