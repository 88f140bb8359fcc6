// Range requests to chunkcrypt's middleware and to express.static. Each server runs in its own process, and the files are in the page cache.

import { randomInt } from 'node:crypto'
import { mkdir, writeFile } from 'node:fs/promises'
import { listCheckouts } from '../harness/checkouts.js'
import { executeCommand, startJob } from '../harness/children.js'
import { setUpChunkcrypt, baselineProgram } from '../harness/commands.js'
import { checkOutput, runRounds } from '../harness/rounds.js'
import { runAutocannon } from '../harness/http-load.js'
import { isPlaintext, KiB, MiB, writePlaintext } from '../harness/plaintext.js'
import { withSuiteDirectory } from '../harness/temp-directory.js'
import { formatSize } from '../report/format.js'

/** @import { Contender, Row, Sample } from '../harness/rounds.js' */
/** @import { Setup } from '../jobs/server.js' */
/** @import { Run } from '../suites.js' */

/** @typedef {{ tool: string, origin: string, wrkScript: string, takeUsage: () => Promise<{ cpu: number, peak: number }> }} Server */

const CONNECTIONS = 16
const CHECKED_RANGES = 5

/**
 * Makes wrk request ranges of `length` bytes at random offsets, and print its totals as JSON. A `response` function
 * would make wrk copy every body, so separate requests verify the bytes.
 */
const WRK_SCRIPT = `
function init(args) size, length = tonumber(args[1]), tonumber(args[2]) end
function request()
  local start = math.random(0, size - length)
  return wrk.format(nil, nil, { Range = string.format("bytes=%d-%d", start, start + length - 1) })
end
function done(totals)
  local e = totals.errors
  print(string.format('{"requests":%d,"bytes":%d,"microseconds":%d,"errors":%d}',
    totals.requests, totals.bytes, totals.duration, e.connect + e.read + e.write + e.status))
end
`

/** @typedef {Omit<Setup, 'directory' | 'keyFile'> & { tool: string, rounds?: number }} Target */

/**
 * @param {Target[]} targets
 * @param {number} size The size of the only file, which is served at `/<size>`.
 * @param {Parameters<typeof runRounds>[1]} plan
 * @param {...(server: Server) => Promise<Record<string, Sample>>} workloads Each has its own
 *   rounds, so that the samples of a ratio are adjacent in time.
 * @returns {Promise<Row[]>}
 */
function compareServers(targets, size, plan, ...workloads) {
  return withSuiteDirectory('disk', async (resolvePath) => {
    const [directory, plain, keyFile] = ['files', `files/${size}`, 'chunkcrypt.key'].map(resolvePath)
    const wrkScript = resolvePath('requests.lua')
    await writeFile(wrkScript, WRK_SCRIPT)
    await mkdir(directory)
    await writePlaintext(plain, size)
    await executeCommand((await setUpChunkcrypt(resolvePath))().encrypt(plain, `${plain}.ccr`))
    await executeCommand(baselineProgram.encrypt(plain, `${directory}/baseline`))
    const servers = targets.map((target) => ({ target, job: startJob('server') }))
    try {
      const listening = await Promise.all(
        servers.map(async ({ target, job }) => {
          const origin = await job.call('listen', { ...target, directory, keyFile })
          return { ...target, origin, wrkScript, takeUsage: () => job.call('takeUsage') }
        }),
      )
      /** @type {Row[]} */
      const rows = []
      for (const run of workloads) {
        /** @type {Contender[]} */
        const contenders = listening.map((server) => ({ ...server, run: () => run(server) }))
        rows.push(...(await runRounds(contenders, plan)))
      }
      return rows
    } finally {
      await Promise.all(servers.map(({ job }) => job.stop()))
    }
  })
}

/** @typedef {{ size: number, length: number, connections: number }} RangeLoad */

/**
 * Requests ranges of `length` bytes at random offsets with autocannon, and verifies every response.
 * @param {Server} server
 * @param {RangeLoad & { amount: number }} load `amount` is the request count.
 */
async function checkRanges({ tool, origin }, { size, length, ...options }) {
  let incorrectCount = 0
  const { latencies, failedCount } = await runAutocannon({ url: origin, ...options }, () => {
    const start = randomInt(size - length + 1)
    return {
      path: `/${size}`,
      headers: { Range: `bytes=${start}-${start + length - 1}` },
      onResponse({ status, body }) {
        if (status !== 206 || body.length !== length || !isPlaintext(Buffer.from(body), start)) incorrectCount++
      },
    }
  })
  checkOutput(latencies.length > 0 && failedCount === 0 && incorrectCount === 0, tool)
}

/**
 * Runs WRK_SCRIPT, and checks its error and byte counts.
 * @param {Server} server
 * @param {RangeLoad & { duration: number }} load `duration` is in whole seconds.
 * @returns {Promise<{ requests: number, seconds: number }>}
 */
async function runWrk({ tool, origin, wrkScript }, { size, length, connections, duration }) {
  const flags = ['--threads=1', `--connections=${connections}`, `--duration=${duration}s`, `--script=${wrkScript}`]
  const { stdout } = await executeCommand(['wrk', ...flags, `${origin}/${size}`, '--', String(size), String(length)])
  const { requests, bytes, microseconds, errors } = JSON.parse(stdout.slice(stdout.lastIndexOf('\n') + 1))
  // `bytes` includes headers, and responses in flight at the end, which `requests` does not count.
  const hasExpectedByteCount = bytes >= requests * length && bytes <= (requests + connections) * (length + KiB)
  checkOutput(errors === 0 && requests > 0 && hasExpectedByteCount, tool)
  return { requests, seconds: microseconds / 1e6 }
}

/** @type {Run} */
export function runRangeSuite({ quick, beside }) {
  /** @type {Target[]} */
  const targets = [
    ...listCheckouts(beside).map((checkout) => /** @type {Target} */ ({ ...checkout, app: 'express' })),
    { tool: 'express.static', app: 'expressStatic' },
    { tool: baselineProgram.tool, app: 'baseline', rounds: 2 },
  ]
  const size = quick ? 16 * MiB : 256 * MiB
  const workloads = [4 * KiB, 64 * KiB, MiB].map((length) => async (/** @type {Server} */ server) => {
    await checkRanges(server, { size, length, connections: 1, amount: CHECKED_RANGES })
    await server.takeUsage()
    const { requests, seconds } = await runWrk(server, { size, length, connections: CONNECTIONS, duration: 1 })
    const { cpu, peak } = await server.takeUsage()
    return { [formatSize(length)]: { rate: requests / seconds, cpuEach: (cpu * 1e6) / requests, peak } }
  })
  return compareServers(targets, size, { rounds: quick ? 1 : 5, warmUp: !quick }, ...workloads)
}
