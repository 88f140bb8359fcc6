import { chmodSync, existsSync, mkdtempSync, rmSync } from 'node:fs'
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

/** @typedef {'tmpfs' | 'disk'} Medium */

/** @type {Record<Medium, string>} */
const PARENTS = {
  tmpfs: process.env.BENCH_TMPFS ?? '/dev/shm',
  // Many systems keep /tmp in memory.
  disk: process.env.BENCH_DISK ?? (existsSync('/var/tmp') ? '/var/tmp' : tmpdir()),
}

/** @type {Map<Medium, string>} */
const roots = new Map()

/**
 * Returns this process's temporary directory on `medium`, which is removed at exit.
 * @param {Medium} medium
 */
export function getTempRoot(medium) {
  let root = roots.get(medium)
  if (root) return root
  if (!existsSync(PARENTS[medium])) {
    throw new Error(`${PARENTS[medium]} does not exist. Set BENCH_${medium.toUpperCase()} to a directory on ${medium}.`)
  }
  const directory = (root = mkdtempSync(join(PARENTS[medium], 'chunkcrypt-bench-')))
  // PostgreSQL runs as another user when this process is root.
  chmodSync(directory, 0o755)
  process.on('exit', () => rmSync(directory, { recursive: true, force: true, maxRetries: 5 }))
  roots.set(medium, root)
  return root
}

/**
 * @template T
 * @param {Medium} medium
 * @param {(resolvePath: (name: string) => string) => Promise<T>} callback The directory is removed when its promise
 *   settles.
 */
export async function withSuiteDirectory(medium, callback) {
  const directory = await mkdtemp(join(getTempRoot(medium), 'suite-'))
  return callback((name) => join(directory, name)).finally(() => rm(directory, { recursive: true, force: true }))
}

/** @param {string[]} paths */
export const removeFiles = (...paths) => Promise.all(paths.map((path) => rm(path, { force: true })))
