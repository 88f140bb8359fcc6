// Benchmarks each store through a vault against its driver on plaintext, then the peak memory of one large round trip.
//   node bench/stores.js [--quick] [--json] [STORE...]

import { fork } from 'node:child_process'
import { once } from 'node:events'
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { fileStore } from '../lib/stores/file.js'
import { httpStore } from '../lib/stores/http.js'
import { startServers } from '../test/support/servers.js'
import { gridfs, postgres, s3, openTempStore } from '../test/support/stores/backends.js'
import { compareCappedDownloads } from './stores/capped-download.js'
import { compareDrivers, createVaultDriver } from './stores/compare.js'
import {
  createFileDriver,
  createGridfsDriver,
  createHttpDriver,
  createPostgresDriver,
  createPostgresCopyDriver,
  createS3Driver,
} from './stores/drivers.js'

/** @typedef {{ size: number, rounds: number, largeSize: number }} Scale */
/** @typedef {Omit<Awaited<ReturnType<typeof compareDrivers>>[number], 'measure'> & { store: string, measure: string }} SpeedRow */
/** @typedef {{ store: string, measure: 'peak memory', unit: 'MiB', objectMiB: number, peak: number }} MemoryRow */
/** @typedef {(driver: any, storeConfig: import('../test/support/stores/open.js').StoreConfig) => import('./stores/drivers.js').Driver[]} Peers */

const MiB = 2 ** 20
const FULL = { size: 64 * MiB, rounds: 5, largeSize: 512 * MiB }
const QUICK = { size: 32 * MiB, rounds: 3, largeSize: 128 * MiB }

/**
 * @param {string} script
 * @param {string[]} [args]
 */
function startChild(script, args) {
  const child = fork(new URL(`stores/${script}`, import.meta.url), args, { execArgv: [] })
  const failed = once(child, 'close').then(([code]) => Promise.reject(new Error(`${script} exited with ${code}`)))
  return { child, reply: Promise.race([once(child, 'message'), failed]).then(([message]) => message) }
}

/**
 * @template T
 * @param {(directory: string) => Promise<T>} callback
 */
async function withTempDirectory(callback) {
  const directory = await mkdtemp(join(tmpdir(), 'chunkcrypt-bench-'))
  return callback(directory).finally(() => rm(directory, { recursive: true }))
}

/**
 * @param {import('../test/support/stores/backends.js').Backend} backend
 * @param {Peers} createPeers
 * @param {Scale} scale
 */
async function benchmarkBackend(backend, createPeers, scale) {
  const { env, stop } = await startServers([backend.server])
  try {
    const { store, driver, storeConfig, close } = await openTempStore(backend, env)
    try {
      const speeds = await compareDrivers({
        ours: createVaultDriver(store),
        peers: createPeers(driver, storeConfig),
        ...scale,
      })
      const { child, reply } = startChild('round-trip.js')
      child.send({ storeConfig, size: scale.largeSize })
      const { peakMiB: peak } = await reply
      return [
        ...speeds,
        /** @type {const} */ ({ measure: 'peak memory', unit: 'MiB', objectMiB: scale.largeSize / MiB, peak }),
      ]
    } finally {
      await close()
    }
  } finally {
    await stop()
  }
}

/** @type {Record<string, (scale: Scale) => Promise<(Omit<SpeedRow, 'store'> | Omit<MemoryRow, 'store'>)[]>>} */
const BENCHMARKS = {
  file: (scale) =>
    withTempDirectory((directory) =>
      compareDrivers({ ours: createVaultDriver(fileStore(directory)), peers: [createFileDriver(directory)], ...scale }),
    ),
  http: (scale) =>
    withTempDirectory(async (directory) => {
      const { child, reply } = startChild('static-server.js', [directory])
      const url = await reply
      const ours = createVaultDriver(httpStore(url), fileStore(directory))
      const rows = await compareDrivers({ ours, peers: [createHttpDriver(directory, url)], ...scale }).finally(() =>
        child.kill(),
      )
      return rows.filter(({ measure }) => measure !== 'write')
    }),
  gridfs: (scale) => benchmarkBackend(gridfs, (db, { name }) => [createGridfsDriver(db, name)], scale),
  postgres: (scale) =>
    benchmarkBackend(
      postgres,
      (pool, { name }) => [createPostgresDriver, createPostgresCopyDriver].map((peer) => peer(pool, `${name}_plain`)),
      scale,
    ),
  s3: (scale) =>
    benchmarkBackend(
      s3,
      (client, { name, env }) => [createS3Driver(client, { Bucket: env.S3_BUCKET, Key: `${name}/plain` })],
      scale,
    ),
  's3-capped': ({ largeSize }) =>
    withTempDirectory((directory) => compareCappedDownloads(directory, Math.min(largeSize, 256 * MiB))),
}

/**
 * @param {{ quick?: boolean, stores?: string[] }} [options]
 * @returns {Promise<(SpeedRow | MemoryRow)[]>}
 */
export async function run({ quick = false, stores = Object.keys(BENCHMARKS) } = {}) {
  const rows = []
  for (const store of stores) {
    if (!Object.hasOwn(BENCHMARKS, store))
      throw new RangeError(`Unknown store "${store}": expected one of ${Object.keys(BENCHMARKS).join(', ')}`)
    for (const row of await BENCHMARKS[store](quick ? QUICK : FULL)) rows.push({ store, ...row })
  }
  return rows
}

/** @param {SpeedRow | MemoryRow} row */
function toTableRow(row) {
  /** @param {import('./stores/compare.js').Spread} spread */
  const formatSpread = ({ median, min, max }) => `${median} (${min}-${max})`
  const label = { store: row.store, measure: `${row.measure}, ${row.unit}` }
  if ('peak' in row) return { ...label, chunkcrypt: `${row.peak} for ${row.objectMiB}` }
  return {
    ...label,
    chunkcrypt: formatSpread(row.chunkcrypt),
    plain: formatSpread(row.plain),
    ratio: formatSpread(row.ratio),
    peer: row.peer,
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const options = /** @type {const} */ ({ quick: { type: 'boolean' }, json: { type: 'boolean' } })
  const { values, positionals } = parseArgs({ options, allowPositionals: true })
  const rows = await run({ quick: values.quick, stores: positionals.length > 0 ? positionals : undefined })
  if (values.json) console.log(JSON.stringify(rows, null, 2))
  else console.table(rows.map(toTableRow))
}
