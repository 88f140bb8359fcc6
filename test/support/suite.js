import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readdirSync, readFileSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { join, resolve, sep } from 'node:path'
import { fileURLToPath } from 'node:url'

export const ROOT = fileURLToPath(new URL('../..', import.meta.url))

const NEEDS_MORE_THAN_NODE = /\.(full|servers)\.test\.js$/
/** The machine's network settings. Tests talk only to loopback, and extra certificates add 100 ms to each start of Node. */
export const NETWORK_SETTINGS = /^((https?|all|no)_proxy|AWS_CA_BUNDLE|NODE_EXTRA_CA_CERTS)$/i
/** About ten times the duration of the slowest file. It is the limit for a file that blocks tap's own timeout. */
const FILE_TIMEOUT_MS = 31 * 60_000
const STARTS_A_PROCESS = /\b(run|cli|start|startCli|spawn|fork)\(/g
/** These are slow for their loops, which their text does not show. */
const SLOW_FILES =
  /\/(many-files|gridfs-sharded|s3-outages|s3|firefox|media-vault|processes|docs|toolchains|install)\.|conformance/

/** The test files of one suite. Arguments on the command line keep those whose path holds one of them. */
export function listTestFiles({ full }) {
  const filters = process.argv.slice(2)
  return readdirSync(join(ROOT, 'test'), { recursive: true })
    .map((name) => `test/${name.replaceAll(sep, '/')}`)
    .filter((name) => name.endsWith('.test.js') && NEEDS_MORE_THAN_NODE.test(name) === full)
    .filter((name) => filters.length === 0 || filters.some((filter) => name.includes(filter)))
    .sort()
}

/**
 * Counts the tests in a file's TAP output. A test is a `t.test()` with no other inside it, however many assertions it
 * makes. A skipped one is a failure, and so is one that asserts nothing.
 */
export function countTests(output) {
  const totals = { passed: 0, failed: 0 }
  const open = [{ indent: -4, assertions: 0, subtests: 0, hasFailed: false }]
  function countTest({ assertions, subtests, hasFailed }) {
    if (hasFailed || assertions + subtests === 0) totals.failed++
    else if (subtests === 0) totals.passed++
  }
  // Diagnostics may quote the TAP output of a child process.
  for (const line of output.replace(/^( *) {2}---\n[^]*?^\1 {2}\.\.\.$/gm, '').split('\n')) {
    const [, spaces, kind] = /^( *)(# Subtest\b|ok \d|not ok \d)/.exec(line) ?? []
    if (!kind) continue
    const test = open.at(-1)
    const skipped = /(?<!\\)# (SKIP|TODO)\b/i.test(line)
    if (kind === '# Subtest') {
      test.subtests++
      open.push({ indent: spaces.length, assertions: 0, subtests: 0, hasFailed: false, failedBefore: totals.failed })
    } else if (spaces.length === test.indent) {
      // This line closes the test. A group fails by itself only if nothing inside it did.
      test.hasFailed ||= skipped || (kind.startsWith('not') && totals.failed === test.failedBefore)
      countTest(open.pop())
    } else {
      test.assertions++
      test.hasFailed ||= skipped || kind.startsWith('not')
    }
  }
  // The file itself is the outermost test. Any other that is still open was interrupted by a crash.
  if (open.length > 1) totals.failed++
  else countTest(open[0])
  return totals
}

async function runFile(file, env) {
  const started = Date.now()
  // A full test may install packages, for which it needs the machine's network.
  const inherited = Object.entries(process.env).filter(
    ([name]) => file.includes('.full.') || !NETWORK_SETTINGS.test(name),
  )
  const child = spawn(process.execPath, ['test/support/run-file.js', file], {
    cwd: ROOT,
    env: {
      ...Object.fromEntries(inherited),
      TAP_TIMEOUT: '1800',
      ...env,
    },
    stdio: ['ignore', 'pipe', 'pipe'],
    timeout: FILE_TIMEOUT_MS,
    // tap handles SIGTERM, so a test that blocks its event loop would survive that.
    killSignal: 'SIGKILL',
  })
  const output = { stdout: '', stderr: '' }
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text))
  const [code] = await once(child, 'close')
  const { passed, failed: failedTests } = countTests(output.stdout)
  const failed = failedTests || Number(code !== 0)
  const seconds = ((Date.now() - started) / 1000).toFixed(1)
  console.log(`${failed ? 'FAIL' : 'ok  '} ${file} (${passed + failed} tests, ${seconds} s)`)
  if (failed) {
    console.log(output.stdout.replace(/^ *ok \d+(?!.*# (SKIP|TODO)).*\n/gm, '').slice(-20_000))
    console.log(output.stderr.slice(-5000))
  }
  return { passed, failed }
}

/**
 * Starting slow files first keeps every core busy to the end. Child processes are what takes time, so a file's rank is
 * the number of call sites that start one.
 */
function sortSlowestFirst(files) {
  const getRank = (file) => readFileSync(resolve(ROOT, file), 'utf8').match(STARTS_A_PROCESS)?.length ?? 0
  const ranks = new Map(files.map((file) => [file, SLOW_FILES.test(file) ? 1000 : getRank(file)]))
  return files.toSorted((a, b) => ranks.get(b) - ranks.get(a))
}

/**
 * Runs each tap file in a plain Node process. tap's own runner injects loaders into every descendant, and these tests
 * are about how real child processes and workers start, fail and exit. A test spends some of its time waiting for a
 * disk, a server or a browser, so one more file runs than there are cores.
 */
export async function runFiles(files, { getEnv, jobs = Math.min(6, availableParallelism() + 1) } = {}) {
  const queue = sortSlowestFirst(files)
  const totals = { passed: 0, failed: 0 }
  async function runQueue() {
    while (queue.length > 0) {
      const file = queue.shift()
      const { passed, failed } = await runFile(file, getEnv?.(file))
      totals.passed += passed
      totals.failed += failed
    }
  }
  await Promise.all(Array.from({ length: jobs }, runQueue))
  return totals
}

export function reportTotals({ passed, failed }) {
  console.log(`${passed} passed, ${failed} failed`)
  process.exitCode = failed > 0 || passed === 0 ? 1 : 0
}
