// Signals a process and all its descendants.

import { spawnSync } from 'node:child_process'
import { readdirSync, readFileSync } from 'node:fs'

/** @typedef {{ pid: number, parent: number }} Process */

/** Grace period between SIGTERM and SIGKILL. */
const GRACE_PERIOD_MS = 3000

/** @returns {Process[]} All processes except zombies. */
function listProcesses() {
  // A Linux container often has no `ps`, and other systems have no /proc.
  const rows =
    process.platform === 'linux'
      ? readdirSync('/proc').flatMap((name) => (/^\d+$/.test(name) ? readProcessStatus(name) : []))
      : String(spawnSync('ps', ['-A', '-o', 'pid=', '-o', 'state=', '-o', 'ppid=']).stdout).split('\n')
  return rows.flatMap((row) => {
    const [pid, state, parent] = row.trim().split(/\s+/)
    return parent && !state.startsWith('Z') ? [{ pid: Number(pid), parent: Number(parent) }] : []
  })
}

/**
 * @param {string} pid
 * @returns {string[]} One row that starts with the pid, state and parent pid, or no row if the process has exited.
 */
function readProcessStatus(pid) {
  try {
    // The program name is in parentheses, and may contain any character.
    return [readFileSync(`/proc/${pid}/stat`, 'latin1').replace(/\(.*\)/s, '')]
  } catch {
    return []
  }
}

/**
 * @param {number} pid
 * @param {string} name
 * @returns {boolean} Whether the process was started with that environment variable. False without /proc.
 */
function hasVariable(pid, name) {
  try {
    return readFileSync(`/proc/${pid}/environ`).includes(`${name}=`)
  } catch {
    return false
  }
}

/**
 * @param {number} pid
 * @param {NodeJS.Signals} signal
 * @returns {boolean} False if it belongs to another user, as a command under `sudo` does.
 */
function sendSignal(pid, signal) {
  try {
    return process.kill(pid, signal)
  } catch (error) {
    return /** @type {NodeJS.ErrnoException} */ (error).code !== 'EPERM'
  }
}

/**
 * Signals `roots` and all their descendants. They receive SIGSTOP first, so that none can fork in the meantime, or read
 * EOF when the preceding process in a pipeline exits.
 *
 * A process group would need one call, but Node creates one only with a new session, and a command in another session
 * cannot prompt for a password on the terminal.
 * @param {number[]} roots
 * @param {'SIGTERM' | 'SIGKILL'} signal
 * @param {string} [markerName] An environment variable that identifies descendants whose parent has exited.
 * @returns {{ pids: number[], signalledAll: boolean }}
 */
export function signalTrees(roots, signal, markerName) {
  if (process.platform === 'win32') {
    const results = roots.map((pid) => spawnSync('taskkill', ['/pid', String(pid), '/t', '/f']))
    return { pids: [], signalledAll: results.every(({ status }) => status === 0) }
  }
  /** @type {number[]} */
  const pids = []
  /** @type {(process: Process) => boolean} */
  const isDescendant = ({ pid, parent }) => pids.includes(parent) || (!!markerName && hasVariable(pid, markerName))
  const findDescendants = () =>
    listProcesses().flatMap((entry) => (!pids.includes(entry.pid) && isDescendant(entry) ? [entry.pid] : []))
  for (let frontier = markerName && roots.length === 0 ? findDescendants() : roots; frontier.length > 0;) {
    for (const pid of frontier) sendSignal(pid, 'SIGSTOP')
    pids.push(...frontier)
    frontier = findDescendants()
  }
  const unsignalledPids = pids.filter((pid) => !sendSignal(pid, signal))
  for (const pid of pids) sendSignal(pid, 'SIGCONT')
  return { pids, signalledAll: unsignalledPids.length === 0 }
}

/**
 * Waits up to `GRACE_PERIOD_MS` for `pids` to exit after SIGTERM, then sends SIGKILL. Blocks the thread, so that after a
 * signal no callback can treat the command's early exit as success.
 * @param {number[]} pids
 */
export function killAfterGracePeriod(pids) {
  const deadline = performance.now() + GRACE_PERIOD_MS
  while (pids.length > 0 && performance.now() < deadline) {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20)
    pids = listProcesses().flatMap(({ pid }) => (pids.includes(pid) ? [pid] : []))
  }
  signalTrees(pids, 'SIGKILL')
}
