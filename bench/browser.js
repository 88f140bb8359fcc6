// Measures the browser bundle's size, and each cipher's throughput in Chromium against a single WebCrypto AES-GCM call.
//   node bench/browser.js [--quick] [--json]

import { once } from 'node:events'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import express from 'express'
import { CIPHERS } from '../lib/format/header.js'
import { launchBrowser } from '../test/support/browser.js'
import { buildBundle, findChunkByDependency, getEagerSize, ENTRY_SOURCES } from './browser/bundles.js'
import { computeRoundedSpread } from './harness/statistics.js'

/** @typedef {import('./harness/statistics.js').Spread} Spread */
/** @typedef {{ measure: 'gzipped size', unit: 'bytes', of: string, bytes: number }} SizeRow */
/** @typedef {{ measure: string, unit: 'MB/s', cipher: string, peer: string, chunkcrypt: Spread, plain: Spread, ratio: Spread }} SpeedRow */

const FULL = { size: 64 * 2 ** 20, rounds: 7 }
const QUICK = { size: 16 * 2 ** 20, rounds: 3 }

/** @returns {Promise<SizeRow[]>} */
async function measureBundleSizes() {
  /** @type {Record<string, number>} */
  const sizes = {}
  for (const [use, source] of Object.entries(ENTRY_SOURCES))
    sizes[use] = getEagerSize((await buildBundle(source)).chunks)
  const { chunks } = await buildBundle(ENTRY_SOURCES['every export'])
  for (const name of ['libsodium', 'hash-wasm'])
    sizes[`${name}, on demand`] = findChunkByDependency(chunks, name)?.gzipped ?? NaN
  return Object.entries(sizes).map(([of, bytes]) => ({ measure: 'gzipped size', unit: 'bytes', of, bytes }))
}

/**
 * @param {typeof FULL} scale
 * @returns {Promise<SpeedRow[]>}
 */
async function measureSpeeds(scale) {
  const { chunks } = await buildBundle(
    `import { measureCipher } from './bench/browser/page.js'; globalThis.measureCipher = measureCipher`,
  )
  const app = express().get('/', (_, res) => void res.send('<script type="module" src="/stdin.js"></script>'))
  for (const { name, text } of chunks) app.get(`/${name}`, (_, res) => void res.type('js').send(text))
  const browser = await launchBrowser()
  const server = app.listen(0, '127.0.0.1')
  try {
    await once(server, 'listening')
    const page = await browser.newPage()
    const peer = `WebCrypto AES-GCM in one call, Chromium ${browser.version()}`
    /** @type {SpeedRow[]} */
    const rows = []
    for (const cipher of CIPHERS) {
      await page.goto(`http://127.0.0.1:${/** @type {import('node:net').AddressInfo} */ (server.address()).port}/`)
      /** @type {Awaited<ReturnType<typeof import('./browser/page.js').measureCipher>>} */
      const results = await page.evaluate(`measureCipher(${JSON.stringify({ cipher, ...scale })})`)
      for (const { measure, ours, bare } of results) {
        const ratio = computeRoundedSpread(ours.map((speed, round) => speed / bare[round]))
        rows.push({
          measure,
          unit: 'MB/s',
          cipher,
          peer,
          chunkcrypt: computeRoundedSpread(ours),
          plain: computeRoundedSpread(bare),
          ratio,
        })
      }
    }
    return rows
  } finally {
    await browser.close()
    server.close()
  }
}

/**
 * @param {{ quick?: boolean }} [options]
 * @returns {Promise<(SizeRow | SpeedRow)[]>}
 */
export async function run({ quick = false } = {}) {
  return [...(await measureBundleSizes()), ...(await measureSpeeds(quick ? QUICK : FULL))]
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const { values } = parseArgs({ options: { quick: { type: 'boolean' }, json: { type: 'boolean' } } })
  const rows = await run({ quick: values.quick })
  /** @param {Spread} spread */
  const formatSpread = ({ median, min, max }) => `${median} (${min}-${max})`
  /** @param {SpeedRow} row */
  const toTableRow = ({ cipher, measure, chunkcrypt, plain, ratio }) => ({
    cipher,
    measure,
    'MB/s': formatSpread(chunkcrypt),
    'bare AES-GCM': formatSpread(plain),
    ratio: formatSpread(ratio),
  })
  if (values.json) console.log(JSON.stringify(rows, null, 2))
  else {
    console.table(rows.flatMap((row) => ('bytes' in row ? { bundle: row.of, 'gzipped bytes': row.bytes } : [])))
    console.table(rows.flatMap((row) => ('ratio' in row ? toTableRow(row) : [])))
  }
}
