import { computeMedian, computeSpread } from '../harness/statistics.js'
import { formatNumber, formatSamples, formatSpread, METRICS } from './format.js'

/** @import { Row } from '../harness/rounds.js' */
/** @import { Metric } from './format.js' */

/**
 * Formats a Markdown table, with columns aligned for the terminal.
 * @param {string[]} headings
 * @param {string[][]} lines
 */
export function formatTable(headings, lines) {
  const rows = [headings, ...lines].map((cells) => cells.map((cell) => cell.replaceAll('|', '\\|')))
  const widths = headings.map((_, column) => Math.max(3, ...rows.map((cells) => cells[column].length)))
  rows.splice(
    1,
    0,
    widths.map((width) => '-'.repeat(width)),
  )
  return rows.map((cells) => `| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`).join('\n')
}

/** @param {Row} row */
export const getPrimaryMetric = ({ samples }) =>
  /** @type {Metric[]} */ (Object.keys(METRICS)).find((name) => samples[name])

/** @type {(values: number[], metric: Metric) => number} */
const getBestValue = (values, metric) => (['speed', 'rate'].includes(metric) ? Math.max : Math.min)(...values)

/**
 * Divides the primary metric of `ours` by that of `peer`.
 * @param {Row | undefined} ours
 * @param {Row | undefined} peer
 * @returns {(import('../harness/statistics.js').Spread & { best: number }) | undefined} The ratio of the medians, the
 *   minimum and maximum per-round ratio, and the ratio of the best rounds.
 */
export function computeRatio(ours, peer) {
  const metric = ours && getPrimaryMetric(ours)
  const [a, b] = metric ? [ours.samples[metric], peer?.samples[metric]] : []
  if (!metric || !a || !b) return undefined
  const ratio = computeMedian(a) / computeMedian(b)
  const rounds = a.length === b.length ? a.map((value, round) => value / b[round]) : [ratio]
  return { ...computeSpread(rounds), median: ratio, best: getBestValue(a, metric) / getBestValue(b, metric) }
}

/** @param {number} ratio */
export const formatRatio = (ratio) => ratio.toFixed(2)

/**
 * Formats every row of a suite for the terminal. The primary metric includes its range.
 * @param {Row[]} rows
 * @param {{ heading: string, format: (x: number) => string }} [sweep] Describes `x`.
 */
export function formatRowsTable(rows, sweep) {
  const metrics = /** @type {Metric[]} */ (Object.keys(METRICS)).filter((name) => rows.some((row) => row.samples[name]))
  const lines = rows.map((row) => {
    const { work, tool, x, missing, samples } = row
    const primaryMetric = getPrimaryMetric(row)
    const figures = metrics.map((name, column) => {
      const values = samples[name]
      if (!values) return missing && column === 0 ? 'missing' : ''
      return name === primaryMetric ? formatSamples(values) : formatNumber(computeMedian(values))
    })
    const sweepCells = sweep ? [x === undefined ? '' : sweep.format(x)] : []
    const ours = rows.find((other) => other.tool === 'chunkcrypt' && other.work === work && other.x === x)
    const ratio = ours === row ? undefined : computeRatio(ours, row)
    const compared = ratio ? `${formatRatio(ratio.median)}, best ${formatRatio(ratio.best)}` : ''
    return [work, tool, ...sweepCells, ...figures, String(Object.values(samples)[0]?.length ?? 0), compared]
  })
  const headings = [...(sweep ? [sweep.heading] : []), ...metrics.map((name) => METRICS[name])]
  return formatTable(['Work', 'With', ...headings, 'Rounds', 'Ours over it'], lines)
}

/** @param {any} value */
function formatCell(value) {
  if (typeof value === 'number') return formatNumber(value)
  return typeof value?.median === 'number' ? formatSpread(value) : String(value ?? '')
}

/**
 * Formats the rows of the standalone benchmarks. Rows with the same fields share a table.
 * @param {Record<string, unknown>[]} rows
 */
export function formatComponentTables(rows) {
  /** @type {Map<string, string[][]>} */
  const shapes = new Map()
  for (const row of rows) {
    const entries = Object.entries(row).filter(([, value]) => value !== undefined)
    const shape = entries.map(([field]) => field).join()
    shapes.set(shape, [...(shapes.get(shape) ?? []), entries.map(([, value]) => formatCell(value))])
  }
  return [...shapes].map(([shape, lines]) => formatTable(shape.split(','), lines)).join('\n\n')
}

/**
 * Replaces the text between `<!-- bench:NAME -->` and `<!-- /bench -->`.
 * @param {string} page
 * @param {(name: string) => string} renderSection
 */
export const fillMarkers = (page, renderSection) =>
  page.replace(
    /<!-- bench:([\w-]+) -->(?:(?!<!-- bench:)[^])*?<!-- \/bench -->/g,
    (_, name) => `<!-- bench:${name} -->\n${renderSection(name)}\n<!-- /bench -->`,
  )
