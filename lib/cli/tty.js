// The controlling terminal's settings, and its sharing between the commands of a pipeline.

import { spawnSync } from 'node:child_process'
import { closeSync, existsSync, openSync, readFileSync, rmdirSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { activeClaims } from '../fs/lock-owner.js'
import { getSidecarPath, withLock } from '../fs/lock.js'
import { hasCode } from './failures.js'
import { onInterrupt } from './signals.js'

/**
 * Runs `stty` on the controlling terminal. In a background job, a change blocks until the job is in the foreground.
 * @param {...string} args
 * @returns {string | undefined} Its output, or undefined if it fails or does not exist.
 */
export function runStty(...args) {
  if (process.platform === 'win32') return undefined
  const fd = openSync('/dev/tty', 'r')
  // A query runs in its own session. Ctrl-Z would otherwise stop it while this process is blocked on its exit.
  const options = { detached: args[0] === '-a', env: { PATH: process.env.PATH, LC_ALL: 'C' } }
  const { status, stdout } = spawnSync('stty', args, { ...options, stdio: [fd, 'pipe', 'ignore'], encoding: 'utf8' })
  closeSync(fd)
  return status === 0 ? stdout : undefined
}

/** @returns {{ processGroup?: string, foregroundGroup?: string }} The ids of this process's group and the terminal's. */
export function getProcessGroups() {
  if (process.platform === 'win32') return {}
  if (existsSync('/proc/self/stat')) {
    const fields = readFileSync('/proc/self/stat', 'utf8').replace(/.*\) /s, '').split(' ')
    return { processGroup: fields[2], foregroundGroup: fields[5] }
  }
  const { stdout } = spawnSync('ps', ['-o', 'pgid=', '-o', 'tpgid=', '-p', `${process.pid}`], { encoding: 'utf8' })
  const [processGroup, foregroundGroup] = stdout?.match(/\d+/g) ?? []
  return { processGroup, foregroundGroup }
}

/**
 * Runs `prompt` when no other prompt of this process group is active, so that each line reaches the prompt that is
 * displayed. If the temporary directory is not writable, `prompt` runs without the lock.
 * @template Result
 * @param {() => Promise<Result>} prompt
 * @returns {Promise<Result>}
 */
export async function withPromptLock(prompt) {
  const name = `chunkcrypt-prompt-${getProcessGroups().processGroup ?? process.ppid}`
  const path = join(tmpdir(), name)
  const lockDirectory = await getSidecarPath(path, name, 'lock')
  const unregister = onInterrupt(() => {
    for (const claim of activeClaims) rmSync(join(lockDirectory, claim), { force: true })
    rmdirSync(lockDirectory)
  })
  /** @type {Promise<Result> | undefined} */
  let result
  try {
    while (!result) {
      await withLock(path, {}, () => (result = prompt())).catch((error) => {
        if (!hasCode(error, 'LOCKED')) result ??= prompt()
      })
    }
    return await result
  } finally {
    unregister()
  }
}
