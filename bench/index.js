import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { constants } from 'node:os'
import { join, resolve } from 'node:path'
import { parseArgs } from 'node:util'
import { OTHER_CHECKOUT } from './harness/checkouts.js'
import { describeMachine } from './harness/machine.js'
import { getTempRoot } from './harness/temp-directory.js'
import { writePages } from './report/pages.js'
import { GROUPS, SUITES } from './suites.js'

/** @import { Results } from './suites.js' */

const USAGE = `Usage: npm run bench -- [--quick] [--beside DIR [--save]] [--list] [--report] [SUITE...]

  SUITE         run only these, or the group "main" (see --list)
  --quick       a smoke test with small inputs; writes only to bench/results/quick/
  --beside DIR  add another checkout of chunkcrypt as a contender, and save nothing
  --save        with --beside, save the other contenders' results as usual
  --list        list the suites
  --report      fill README.md and docs/performance.md from the saved results, without measuring`

/** @param {string} message */
function exitWithUsage(message) {
  console.error(`${message}\n\n${USAGE}`)
  return process.exit(2)
}

function readArguments() {
  const flag = /** @type {const} */ ({ type: 'boolean' })
  try {
    return parseArgs({
      options: { quick: flag, beside: { type: 'string' }, save: flag, list: flag, report: flag, help: flag },
      allowPositionals: true,
    })
  } catch (error) {
    return exitWithUsage(/** @type {Error} */ (error).message)
  }
}

const { values: flags, positionals } = readArguments()
const quick = flags.quick ?? false
const beside = flags.beside === undefined ? undefined : resolve(flags.beside)
const shouldSave = !beside || flags.save
const directory = new URL(quick ? 'results/quick/' : 'results/', import.meta.url)
const resultsFile = new URL('results.json', directory)

/** @returns {Results} */
const loadResults = () => (existsSync(resultsFile) ? JSON.parse(readFileSync(resultsFile, 'utf8')) : {})

/** @param {Results} results */
function saveResults(results) {
  const compactJson = (/** @type {string} */ numbers) => JSON.stringify(JSON.parse(numbers))
  mkdirSync(directory, { recursive: true })
  writeFileSync(resultsFile, `${JSON.stringify(results, null, 1).replace(/\[\n[-+\d.e,\s]+\]/g, compactJson)}\n`)
}

/**
 * A suite that fails keeps its saved results, and does not stop the others.
 * @param {string[]} names
 */
async function runSuites(names) {
  // The first two slow Node's start-up. The others would change what is measured.
  for (const name of ['NODE_EXTRA_CA_CERTS', 'NODE_OPTIONS', 'CHUNKCRYPT_NATIVE', 'CHUNKCRYPT_PASSWORD'])
    delete process.env[name]
  // So that temporary files of servers and browsers are removed at exit too.
  process.env.TMPDIR = getTempRoot('disk')
  for (const signal of /** @type {const} */ (['SIGINT', 'SIGTERM', 'SIGHUP'])) {
    process.on(signal, () => process.exit(128 + constants.signals[signal]))
  }
  const machine = describeMachine()
  const failed = []
  for (const name of names) {
    console.log(`## ${name}: ${SUITES[name].about}\n`)
    const startTime = performance.now()
    try {
      const rows = await SUITES[name].run({ quick, beside })
      const seconds = Math.round((performance.now() - startTime) / 1000)
      const savedRows = rows.filter(({ tool }) => tool !== OTHER_CHECKOUT)
      const result = { date: new Date().toISOString().slice(0, 10), seconds, machine, rows: savedRows }
      if (shouldSave) saveResults({ ...loadResults(), [name]: result })
      console.log(`${SUITES[name].tabulate(rows)}\n\n${name} took ${seconds} s.\n`)
    } catch (error) {
      console.error(error)
      failed.push(name)
    }
  }
  if (failed.length === 0) return
  console.error(`Failed: ${failed.join(', ')}`)
  process.exitCode = 1
}

function selectSuites() {
  if (beside && !existsSync(join(beside, 'bin/chunkcrypt.js')))
    exitWithUsage(`${beside} is not a checkout of chunkcrypt: bin/chunkcrypt.js is missing.`)
  const available = Object.keys(SUITES).filter((name) => shouldSave || SUITES[name].takesCheckout)
  const names = positionals.flatMap((name) =>
    Object.hasOwn(GROUPS, name) ? GROUPS[name].filter((member) => available.includes(member)) : [name],
  )
  for (const name of names) {
    if (!available.includes(name))
      exitWithUsage(
        `There is no suite "${name}"${shouldSave ? '' : ' for --beside'}. They are: ${available.join(', ')}.`,
      )
  }
  return names.length > 0 ? [...new Set(names)] : available
}

function printSuites() {
  for (const [name, { about }] of Object.entries(SUITES)) console.log(name.padEnd(16), about)
  for (const [name, members] of Object.entries(GROUPS)) console.log(name.padEnd(16), `= ${members.join(' ')}`)
}

if (flags.help) console.log(USAGE)
else if (flags.list) printSuites()
else {
  if (!flags.report) await runSuites(selectSuites())
  if (shouldSave) await writePages(loadResults(), quick ? directory : new URL('../', import.meta.url))
}
