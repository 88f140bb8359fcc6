import { formatSize } from './report/format.js'
import { formatComponentTables, formatRowsTable } from './report/tables.js'

/** @typedef {{ quick: boolean, beside?: string }} Options `beside` is the directory of another checkout. */
/** @typedef {(options: Options) => Promise<import('./harness/rounds.js').Row[]>} Run */
/** @typedef {ReturnType<typeof import('./harness/machine.js').describeMachine>} Machine */
/** @typedef {{ date: string, seconds: number, machine: Machine, rows: any[] }} SuiteResult */
/** @typedef {Record<string, SuiteResult>} Results By suite. */

/**
 * @typedef {object} Suite
 * @property {string} about
 * @property {(options: Options) => Promise<any[]>} run Resolves to JSON-serializable rows.
 * @property {(rows: any[]) => string} tabulate Returns Markdown for the terminal.
 * @property {boolean} [takesCheckout] Whether `run` supports `beside`.
 */

/**
 * `module` is imported only when the suite runs, so that `--report` needs no peer or driver.
 * @param {string} about
 * @param {string} module
 * @param {string} exported
 * @param {Suite['tabulate']} [tabulate]
 * @returns {Suite}
 */
const defineSuite = (about, module, exported, tabulate = formatRowsTable) => ({
  about,
  run: async (options) => (await import(`./${module}.js`))[exported](options),
  tabulate,
})

/** @type {typeof defineSuite} */
const defineCheckoutSuite = (...args) => ({ ...defineSuite(...args), takesCheckout: true })

/** @type {Suite['tabulate']} */
const tabulateBySize = (rows) => formatRowsTable(rows, { heading: 'Size', format: formatSize })

/**
 * Groups of suites. `main` produces the README's figures.
 * @type {Record<string, string[]>}
 */
export const GROUPS = {
  main: 'start-up cli pipes signatures cli-secretbox streams ranges small-files zstd memory'.split(' '),
}

/** @type {Record<string, Suite>} */
export const SUITES = {
  cli: defineCheckoutSuite('The CLI from file to file on tmpfs, against age and cp', 'suites/cli', 'runTmpfsSuite'),
  pipes: defineCheckoutSuite('The CLI in pipes, against age', 'suites/cli', 'runPipeSuite'),
  'cli-disk': defineCheckoutSuite('The CLI on disk, flushed, against age', 'suites/cli', 'runDiskSuite'),
  'cli-secretbox': defineCheckoutSuite(
    'The CLI with secretbox, against rclone crypt',
    'suites/cli',
    'runSecretboxSuite',
  ),
  signatures: defineSuite(
    'The CLI with --sign and --signer, against age and minisign',
    'suites/cli',
    'runSignatureSuite',
  ),
  'start-up': defineCheckoutSuite('The CLI on 1 KiB, against node -e 0', 'suites/cli', 'runStartupSuite'),
  streams: defineCheckoutSuite(
    'Transform streams between files, against three others',
    'suites/streams',
    'runStreamSuite',
  ),
  ranges: defineCheckoutSuite('Range requests, against express.static', 'suites/http', 'runRangeSuite'),
  forms: defineSuite("Form uploads on tmpfs, against multer's disk storage", 'suites/forms', 'runFormSuite'),
  memory: defineCheckoutSuite(
    "The CLI's peak memory, with files and pipes",
    'suites/memory',
    'runMemorySuite',
    tabulateBySize,
  ),

  objects: defineCheckoutSuite(
    'Each operation on one file, against node:fs and node:crypto',
    'operations/suites',
    'runObjectSuite',
  ),
  trees: defineCheckoutSuite(
    'Each operation on many small files, against node:fs',
    'operations/suites',
    'runTreeSuite',
  ),
  commands: defineCheckoutSuite('The commands for trees, against coreutils', 'operations/suites', 'runCommandSuite'),

  'chunk-size': defineSuite(
    'Chunk size against speed and the time of a seek',
    'suites/settings',
    'runChunkSizeSuite',
    tabulateBySize,
  ),
  'pool-start': defineSuite(
    'The break-even input size for starting a worker',
    'suites/settings',
    'runPoolStartSuite',
    tabulateBySize,
  ),

  tus: defineSuite('A resumable upload, against @tus/file-store', 'tus', 'run', formatComponentTables),
  'small-files': defineSuite(
    'Archiving small files, against tar and age',
    'suites/archives',
    'runSmallFileSuite',
    formatComponentTables,
  ),
  zstd: defineSuite(
    'node_modules with zstd, against tar, zstd and age',
    'suites/archives',
    'runZstdSuite',
    formatComponentTables,
  ),
  archive: defineSuite(
    'node_modules with gzip, and extracting one file from a large archive',
    'suites/archives',
    'runArchiveSuite',
    formatComponentTables,
  ),
  browser: defineSuite('Bundle size, and speed in Chromium', 'browser', 'run', formatComponentTables),
  stores: defineSuite('Each store, against its driver on plaintext', 'stores', 'run', formatComponentTables),
}
