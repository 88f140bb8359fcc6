// The generated tables of README.md and docs/performance.md.

import { mkdir, readFile, writeFile } from 'node:fs/promises'
import { computeMedian } from '../harness/statistics.js'
import { formatNumber, formatSize, formatSpread } from './format.js'
import { fillMarkers, formatRatio, getPrimaryMetric, computeRatio, formatTable } from './tables.js'

/** @import { Row } from '../harness/rounds.js' */
/** @import { Results } from '../suites.js' */
/** @import { Metric } from './format.js' */

/** @typedef {(suite: string) => any[]} GetRows */
/** @typedef {(getRows: GetRows, results: Results) => string} Section Returns '' if there are no results. */

const ROOT = new URL('../../', import.meta.url)
const PAGES = ['README.md', 'docs/performance.md']
const [OURS, PORTABLE, BASELINE] = ['chunkcrypt', 'portable', 'baseline']
const FORM_PEER = 'multer to disk'

/** @type {Partial<Record<Metric, string>>} */
const UNITS = { speed: 'MiB/s', rate: 'req/s', ms: 'ms', firstByte: 'ms', peak: 'MiB' }

/** @type {<T>(values: T[]) => T[]} */
const getUnique = (values) => [...new Set(values)]
/** @type {(values?: number[]) => string} */
const formatMedian = (values) => (values ? formatNumber(computeMedian(values)) : '')
/** @type {(ratio: number) => string} */
const formatFactor = (ratio) => `${formatRatio(ratio)}x`
/** @type {(figures: (string | undefined)[]) => string} */
const joinFigures = (figures) => figures.filter(Boolean).join('/')
/** @type {typeof formatTable} */
const formatOptionalTable = (headings, lines) => (lines.length > 0 ? formatTable(headings, lines) : '')

/**
 * Like `computeRatio`, but above 1 always means that `ours` is faster.
 * @type {typeof computeRatio}
 */
const computeSpeedRatio = (ours, peer) => (peer?.samples.ms ? computeRatio(peer, ours) : computeRatio(ours, peer))

/**
 * The label of a line, by suite. `%` stands for the input, which is a workload's name without its direction.
 * @type {Record<string, string>}
 */
const COMPARISON_LABELS = {
  'start-up': '1 KiB, file to file',
  cli: '%, file to file',
  'cli-disk': '%, on disk',
  pipes: '1 GiB, %',
  signatures: '%, signed',
  'cli-secretbox': '%, secretbox',
  streams: 'Stream, %',
  ranges: 'Range requests, %',
}
const DIRECTION_PREFIX = /^(?:en|de)crypt(?:, )?/

/**
 * Returns a line for each input beside the suite's first peer, and then one for each other peer on its last input.
 * @param {string} suite
 * @param {Row[]} rows
 * @returns {{ isFirstPeer: boolean, cells: string[] }[]}
 */
function createComparisonLines(suite, rows) {
  /** @type {(row: Row) => string} */
  const getInput = ({ work }) => work.replace(DIRECTION_PREFIX, '')
  const peers = rows.filter(({ tool, missing }) => !missing && ![OURS, PORTABLE, BASELINE].includes(tool))
  return [...Map.groupBy(peers, ({ tool }) => tool)].flatMap(([peerTool, peerRows], index) => {
    const isFirstPeer = index === 0
    return [...Map.groupBy(peerRows, getInput)].slice(isFirstPeer ? 0 : -1).map(([input, inputRows]) => {
      // A workload that names no direction, such as a range request, decrypts.
      const directions = [true, false].map((encrypts) =>
        inputRows.find(({ work }) => work.startsWith('encrypt') === encrypts),
      )
      /** @type {(tool: string, peer?: Row) => Row | undefined} */
      const findRow = (tool, peer) => rows.find((row) => row.tool === tool && row.work === peer?.work)
      /** @type {(tool: string) => ReturnType<typeof computeRatio>[]} */
      const computeRatios = (tool) => directions.map((peer) => computeSpeedRatio(findRow(tool, peer), peer))
      const metric = /** @type {Metric} */ (getPrimaryMetric(inputRows[0]))
      const cells = [
        COMPARISON_LABELS[suite].replace('%', input),
        peerTool,
        ...computeRatios(OURS).map((ratio) => (ratio ? formatSpread(ratio, formatRatio) : '')),
        `${joinFigures(directions.map((peer) => formatMedian(findRow(OURS, peer)?.samples[metric])))} ${UNITS[metric]}`,
        ...[PORTABLE, BASELINE].map((tool) =>
          isFirstPeer ? joinFigures(computeRatios(tool).map((ratio) => ratio && formatRatio(ratio.median))) : '',
        ),
      ]
      return { isFirstPeer, cells }
    })
  })
}

/** @type {(getRows: GetRows, suites?: string[]) => ReturnType<typeof createComparisonLines>} */
const listComparisons = (getRows, suites = Object.keys(COMPARISON_LABELS)) =>
  suites.flatMap((suite) => createComparisonLines(suite, getRows(suite)))

/**
 * Returns a line for each input that chunkcrypt and a pipeline both archived and extracted.
 * @param {any[]} rows
 */
function createArchiveLines(rows) {
  return [...Map.groupBy(rows, ({ measure }) => measure.replace(/^\w+ /, ''))].flatMap(([input, inputRows]) => {
    const [ours, peers] = [true, false].map((isOurs) =>
      inputRows.filter(({ tool }) => tool.startsWith(OURS) === isOurs),
    )
    if (peers.length === 0) return []
    return [
      [
        `Archive of ${input}`,
        peers[0].tool,
        ...ours.map(({ median }, index) => formatRatio(peers[index].median / median)),
        `${joinFigures(ours.map(({ median }) => formatNumber(median)))} ms`,
        `${joinFigures(ours.map(({ peakMiB }) => String(peakMiB)))} MiB`,
        formatRatio(ours[0].sizeRatio),
      ],
    ]
  })
}

const SUMMARY_HEADINGS = ['Work', 'Beside', 'Encrypt', 'Decrypt']

/** @type {Section} */
function renderSummary(getRows) {
  const suites = Object.keys(COMPARISON_LABELS).filter((suite) => suite !== 'cli-disk')
  const lines = [
    ...listComparisons(getRows, suites).flatMap(({ isFirstPeer, cells }) => (isFirstPeer ? [cells] : [])),
    ...createArchiveLines(['small-files', 'zstd'].flatMap(getRows)),
  ]
  return formatOptionalTable(
    SUMMARY_HEADINGS,
    lines.map((cells) => cells.slice(0, SUMMARY_HEADINGS.length)),
  )
}

/** @type {Section} */
function renderMemory(getRows) {
  const peaks = [...Map.groupBy(getRows('memory'), ({ x }) => x)].map(
    ([size, rows]) =>
      `${formatNumber(Math.max(...rows.flatMap(({ samples }) => samples.peak)))} MiB for ${formatSize(size)}`,
  )
  return peaks.length > 0 ? `With files or pipes, the command's memory peaks at ${peaks.join(', and ')}.` : ''
}

/**
 * One column per size, and one row per tool and entry of `figures`.
 * @param {string} suite
 * @param {string} heading
 * @param {[work: string, metric: Metric][]} figures
 * @returns {Section}
 */
const createSweepSection = (suite, heading, figures) => (getRows) => {
  /** @type {Row[]} */
  const rows = getRows(suite)
  const sizes = getUnique(rows.map(({ x = 0 }) => x))
  const lines = getUnique(rows.map(({ tool }) => tool)).flatMap((tool) =>
    figures.map(([work, metric]) => [
      `${tool === OURS ? work : tool}, ${UNITS[metric]}`,
      ...sizes.map((x) =>
        formatMedian(rows.find((row) => row.tool === tool && row.work === work && row.x === x)?.samples[metric]),
      ),
    ]),
  )
  return formatOptionalTable([heading, ...sizes.map(formatSize)], lines)
}

/** @type {Section} */
function renderStores(getRows) {
  const rows = getRows('stores')
  const lines = rows
    .filter(({ measure }) => measure === 'read')
    .map(({ store, peer }) => {
      const figures = ['write', 'read', 'first byte'].map((measure) => {
        const row = rows.find((row) => row.store === store && row.peer === peer && row.measure === measure)
        if (!row) return ''
        const speedRatio = row.unit === 'ms' ? 1 / row.ratio.median : row.ratio.median
        return `${formatNumber(row.chunkcrypt.median)} (${formatFactor(speedRatio)})`
      })
      return [store, peer, ...figures, String(rows.find((row) => row.store === store && row.peak)?.peak ?? '')]
    })
  return formatOptionalTable(['Store', 'Beside', 'Write, MB/s', 'Read, MB/s', 'First byte, ms', 'Peak, MiB'], lines)
}

/** @type {Section} */
function renderFeatures(getRows) {
  const tusSpeed = getRows('tus').find(({ tool }) => tool === OURS)?.medianMiBs
  /** @type {[work: string, rows: any[], formatRow: (row: any) => string][]} */
  const lines = [
    [
      'Extracting one small file from an archive',
      getRows('archive').filter(({ measure }) => measure === 'extract one small file'),
      (row) => `${formatNumber(row.median)} ms ${row.tool.replace(`${OURS}, `, '')}`,
    ],
    [
      'The command on S3 at 20 MB/s per connection, beside one GetObject',
      getRows('stores').filter(({ store }) => store === 's3-capped'),
      (row) => `${row.measure} ${formatFactor(row.ratio.median)}`,
    ],
    [
      "Form uploads on tmpfs, beside multer's disk storage",
      getRows('forms').filter(({ tool }) => tool !== FORM_PEER),
      (row) => {
        const peer = getRows('forms').find(({ tool, work }) => tool === FORM_PEER && work === row.work)
        return `${row.tool} ${formatFactor(computeSpeedRatio(row, peer)?.median ?? NaN)} for ${row.work}`
      },
    ],
    [
      'A tus upload to disk, assembly included',
      getRows('tus'),
      (row) => (row.tool === OURS ? `${tusSpeed} MiB/s` : `${formatFactor(tusSpeed / row.medianMiBs)} ${row.tool}`),
    ],
    [
      'Decrypting in Chromium, beside one WebCrypto AES-GCM call',
      getRows('browser').filter(({ measure }) => measure === 'decrypt'),
      (row) => `${row.cipher} ${formatNumber(row.chunkcrypt.median)} MB/s (${formatFactor(row.ratio.median)})`,
    ],
    [
      'Browser bundles, gzipped',
      getRows('browser').filter(({ bytes }) => bytes),
      (row) => `${row.of}: ${Math.round(row.bytes / 1000)} kB`,
    ],
  ]
  return lines
    .filter(([, rows]) => rows.length > 0)
    .map(([work, rows, formatRow]) => `- **${work}:** ${rows.map(formatRow).join('; ')}.`)
    .join('\n')
}

/**
 * One row per entry of `names` that was measured, on its smallest and largest input. A workload's label is its name, a
 * comma and the input.
 * @param {string[]} suites
 * @param {string[]} names
 * @returns {Section}
 */
const createOperationSection = (suites, names) => (getRows) => {
  /** @type {Row[]} */
  const rows = suites.flatMap(getRows)
  const inputs = getUnique([rows.at(0), rows.at(-1)].flatMap((row) => row?.work.split(', ').at(-1) ?? []))
  /** @param {string} work */
  function formatCell(work) {
    const [ours, plain] = [OURS, 'plain'].map((tool) => rows.find((row) => row.work === work && row.tool === tool))
    const ratio = computeSpeedRatio(ours, plain)
    return ratio ? `${formatMedian(ours?.samples.ms)} (${Number(ratio.median.toPrecision(2))}x)` : ''
  }
  const lines = names.map((name) => [name, ...inputs.map((input) => formatCell(`${name}, ${input}`))])
  return formatOptionalTable(
    ['Time, ms', ...inputs],
    lines.filter((cells) => cells.slice(1).some(Boolean)),
  )
}

/**
 * One line per machine and date. Suites can be run separately, so with several lines each names its suites.
 * @type {Section}
 */
function renderMachines(_, results) {
  const runs = Object.entries(results)
  const machines = Map.groupBy(runs, ([, { date, machine }]) => {
    const { processor, cores, memoryGiB, system, node, openssl } = machine
    return `${processor}, ${cores} cores, ${memoryGiB} GiB, ${system}, Node ${node} with OpenSSL ${openssl}, on ${date}`
  })
  const lines = [...machines].map(
    ([machine, machineRuns]) =>
      `- ${machine}${machines.size > 1 ? `: ${machineRuns.map(([suite]) => suite).join(', ')}` : ''}.`,
  )
  const peers = runs.flatMap(([, { machine }]) => Object.entries(machine.peers))
  // A peer is missing only if no run had it.
  const versions = peers.filter(
    ([name, version]) => version !== 'missing' || peers.every((p) => p[0] !== name || p[1] === version),
  )
  return runs.length === 0
    ? ''
    : [...lines, `- Peers: ${getUnique(versions.map((peer) => peer.join(' '))).join(', ')}.`].join('\n')
}

/** @type {Record<string, Section>} By the name of its marker. */
const SECTIONS = {
  summary: renderSummary,
  machines: renderMachines,
  comparisons: (getRows) =>
    formatOptionalTable(
      [...SUMMARY_HEADINGS, 'Ours', 'Portable', 'Baseline'],
      listComparisons(getRows).map(({ cells }) => cells),
    ),
  memory: renderMemory,
  archives: (getRows) =>
    formatOptionalTable(
      [...SUMMARY_HEADINGS, 'Ours', 'Peak', 'Size ratio'],
      createArchiveLines(['small-files', 'zstd', 'archive'].flatMap(getRows)),
    ),
  stores: renderStores,
  features: renderFeatures,
  // The common operations, and those with the worst ratios.
  objects: createOperationSection(
    ['objects'],
    [
      ...['encrypt', 'decrypt', 'encryptFile', 'decryptFile', 'verify', 'inspect', 'open, 4 KiB reads', 'rekey'],
      ...['vault.put', 'vault.get', 'vault.get, uncached', 'vault.update', 'vault.move'],
    ],
  ),
  trees: createOperationSection(
    ['trees', 'commands'],
    ['vault.list', 'import', 'import, repeated', 'decrypt -R', 'rekey -R', 'verifyTree', 'copyTree'],
  ),
  'chunk-size': createSweepSection('chunk-size', 'Chunk', [
    ['encrypt', 'speed'],
    ['decrypt', 'speed'],
    ['seek', 'firstByte'],
  ]),
  'pool-start': createSweepSection('pool-start', 'Encrypting', [['encrypt', 'ms']]),
}

/**
 * Fills the markers of each of PAGES.
 * @param {Results} results
 * @param {URL} outputDirectory Receives the pages, under their paths in the repository.
 */
export async function writePages(results, outputDirectory) {
  /** @type {GetRows} */
  const getRows = (suite) => results[suite]?.rows ?? []
  for (const page of PAGES) {
    const template = await readFile(new URL(page, ROOT), 'utf8')
    const output = new URL(page, outputDirectory)
    await mkdir(new URL('.', output), { recursive: true })
    await writeFile(
      output,
      fillMarkers(template, (name) => SECTIONS[name](getRows, results) || 'Not measured.'),
    )
  }
}
