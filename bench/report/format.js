import { computeSpread } from '../harness/statistics.js'

/** The metrics of a sample, and their column headings. */
export const METRICS = {
  speed: 'MiB/s',
  rate: 'Requests/s',
  ms: 'Time, ms',
  firstByte: 'First byte, ms',
  cpu: 'CPU, s',
  cpuEach: 'CPU a request, µs',
  peak: 'Peak, MiB',
}

/** @typedef {keyof typeof METRICS} Metric */

/**
 * Formats with three significant digits, or as an integer from 100.
 * @param {number} value
 */
export const formatNumber = (value) =>
  value.toLocaleString('en-US', Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 })

/**
 * Uses a binary unit if one divides `bytes`, and otherwise a decimal unit.
 * @param {number} bytes
 */
export function formatSize(bytes) {
  const units = { GiB: 2 ** 30, MiB: 2 ** 20, KiB: 2 ** 10, MB: 1e6, KB: 1e3 }
  const [unit, size] = Object.entries(units).find(([, size]) => bytes >= size && bytes % size === 0) ?? ['B', 1]
  return `${formatNumber(bytes / size)} ${unit}`
}

/**
 * @param {import('../harness/statistics.js').Spread} spread
 * @param {(value: number) => string} [format]
 */
export const formatSpread = ({ median, min, max }, format = formatNumber) =>
  min === max ? format(median) : `${format(median)} (${format(min)} to ${format(max)})`

/** @param {number[]} values */
export const formatSamples = (values) => formatSpread(computeSpread(values))
