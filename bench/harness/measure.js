import { readFileSync, writeFileSync } from 'node:fs'
import { KiB, MiB } from './plaintext.js'

/** @typedef {{ seconds: number, cpu?: number, peak?: number }} Cost CPU seconds of all threads, and resident MiB. */

const IS_LINUX = process.platform === 'linux'

/** Returns this process's peak RSS. On Linux, ru_maxrss is inherited from the parent, but VmHWM is not. */
export function getPeakRssMiB() {
  if (!IS_LINUX) return process.resourceUsage().maxRSS / KiB
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))?.[1]) / KiB
}

/** Resets the peak RSS to the current RSS. Linux only. */
export function resetPeak() {
  if (IS_LINUX) writeFileSync('/proc/self/clear_refs', '5')
}

/**
 * @template T
 * @param {() => T | Promise<T>} callback
 * @returns {Promise<Required<Cost> & { value: T }>}
 */
export async function measureCost(callback) {
  const [usage, startTime] = [process.cpuUsage(), performance.now()]
  const value = await callback()
  const seconds = (performance.now() - startTime) / 1000
  const { user, system } = process.cpuUsage(usage)
  return { value, seconds, cpu: (user + system) / 1e6, peak: getPeakRssMiB() }
}

/**
 * @param {Cost} cost
 * @param {number} bytes
 * @returns {import('./rounds.js').Sample}
 */
export const toThroughputSample = ({ seconds, cpu, peak }, bytes) => ({ speed: bytes / MiB / seconds, cpu, peak })
