import { readFile } from 'node:fs/promises'
import { loopMp4 } from './loop-mp4.js'

/** @import { Pool, Vault } from 'chunkcrypt' */

const SAMPLE = 'sample.mp4'
const MINUTES = 120
/** An empty object that outlives the sample, so that a deleted sample is not recreated. The leading dot hides it. */
const MARKER = '.sample-added'

/**
 * At the first start, encrypts a long video, and fetches a range from its middle as a player would.
 * @param {Vault} vault
 * @param {Pool} pool The vault's.
 * @param {string} origin
 */
export async function addSampleOnce(vault, pool, origin) {
  if (await vault.exists(MARKER)) return

  const buffers = loopMp4(await readFile(new URL(SAMPLE, import.meta.url)), MINUTES)
  await pool.ready()
  const startTime = performance.now()
  const { size } = await vault.put(SAMPLE, buffers, { metadata: { name: 'Two-hour sample.mp4', type: 'video/mp4' } })
  const [mib, seconds] = [size / 2 ** 20, (performance.now() - startTime) / 1000]
  console.log(`Encrypted and stored a video of ${mib.toFixed(0)} MiB at ${(mib / seconds).toFixed(0)} MiB/s.`)
  const workers = `${pool.workers} worker${pool.workers === 1 ? '' : 's'}, which took ${pool.completed} batches`
  console.log(`Threads: the main one${pool.completed > 0 ? ` and ${workers}` : ' alone'}.`)

  const middle = MINUTES / 2
  const start = buffers.slice(0, middle).reduce((sum, buffer) => sum + buffer.length, 0)
  const range = `${start}-${start + buffers[middle].length - 1}`
  const response = await fetch(`${origin}/media/${SAMPLE}`, { headers: { Range: `bytes=${range}` } })
  if (response.status !== 206 || !buffers[middle].equals(Buffer.from(await response.arrayBuffer()))) {
    throw new Error(`Bytes ${range} of the sample differ from the original, with status ${response.status}.`)
  }
  console.log(`Fetched bytes ${range} over HTTP: the bytes match the original.`)
  await vault.put(MARKER, '')
}
