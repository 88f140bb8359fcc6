import { randomBytes } from 'node:crypto'
import { createVault, generateKey } from '../../lib/index.js'
import { computeRoundedSpread } from '../harness/statistics.js'
import { splitBytes } from './drivers.js'

/** @typedef {import('./drivers.js').Driver} Driver */
/** @typedef {import('../../lib/stores/contract.js').Store} Store */
/** @typedef {import('../harness/statistics.js').Spread} Spread */

const MEASURES = /** @type {const} */ (['write', 'read', 'first byte'])
const SEEKS_PER_ROUND = 15
const SEEK_LENGTH = 64 * 1024

/**
 * Every read opens the object, as the peer's does. After the first, the vault has its header cached.
 * @param {Store} store
 * @param {Store} writer
 * @returns {Driver}
 */
export function createVaultDriver(store, writer = store) {
  const key = generateKey()
  const [readVault, writeVault] = [store, writer].map((store) => createVault({ store, key }))
  return {
    name: 'chunkcrypt',
    write: (bytes) => writeVault.put('sealed', splitBytes(bytes)),
    async *read(start, end) {
      const file = await readVault.open('sealed')
      try {
        yield* file.createReadStream({ start, end: end - 1 })
      } finally {
        await file.close()
      }
    },
    remove: () => writeVault.remove('sealed'),
  }
}

/**
 * @param {Driver} driver
 * @param {Buffer} bytes The stored content.
 * @param {{ start?: number, end?: number, verifyAllBytes: boolean }} range Comparing every byte would add the same time to
 *   both sides, and bias the ratio towards 1. Timed reads compare each buffer's first byte, and the total length.
 * @returns {Promise<{ first: number, last: number }>} Milliseconds to the first and the last byte.
 */
async function timeRead(driver, bytes, { start = 0, end = bytes.length, verifyAllBytes }) {
  const startTime = performance.now()
  let [position, first, isCorrect] = [start, 0, true]
  for await (const buffer of driver.read(start, end)) {
    if (buffer.length === 0) continue
    first ||= performance.now() - startTime
    isCorrect &&= verifyAllBytes
      ? bytes.subarray(position, position + buffer.length).equals(buffer)
      : bytes[position] === buffer[0]
    position += buffer.length
  }
  if (!isCorrect || position !== end)
    throw new Error(`${driver.name} returned incorrect bytes for range ${start}-${end - 1}`)
  return { first, last: performance.now() - startTime }
}

/**
 * @param {Driver} driver
 * @param {Buffer} bytes
 * @param {boolean} verifyAllBytes
 */
async function runRound(driver, bytes, verifyAllBytes) {
  const startTime = performance.now()
  await driver.write(bytes)
  const write = bytes.length / 1000 / (performance.now() - startTime)
  // An untimed read, which absorbs any work that the server deferred during the write.
  await timeRead(driver, bytes, { verifyAllBytes })
  const read = bytes.length / 1000 / (await timeRead(driver, bytes, { verifyAllBytes })).last
  const seeks = []
  for (let i = 0; i < SEEKS_PER_ROUND; i++) {
    const start = Math.floor(((i + 0.5) / SEEKS_PER_ROUND) * (bytes.length - SEEK_LENGTH))
    seeks.push((await timeRead(driver, bytes, { start, end: start + SEEK_LENGTH, verifyAllBytes: true })).first)
  }
  await driver.remove()
  return { write, read, 'first byte': computeRoundedSpread(seeks).median }
}

/**
 * Runs the drivers in an order that reverses each round. Round 0 is a warm-up that verifies every byte.
 * @param {{ ours: Driver, peers: Driver[], size: number, rounds: number }} options
 * @returns One row per peer and measure. `ratio` is the per-round ratio of `ours` to the peer.
 */
export async function compareDrivers({ ours, peers, size, rounds }) {
  const bytes = randomBytes(size)
  const drivers = [ours, ...peers]
  /** @type {Awaited<ReturnType<typeof runRound>>[][]} */
  const results = drivers.map(() => [])
  for (let round = 0; round <= rounds; round++) {
    for (const driver of round % 2 ? drivers : drivers.toReversed()) {
      const result = await runRound(driver, bytes, round === 0)
      if (round > 0) results[drivers.indexOf(driver)].push(result)
    }
  }
  return peers.flatMap((peer, index) =>
    MEASURES.map((measure) => {
      const [sealed, plain] = [results[0], results[index + 1]].map((list) => list.map((result) => result[measure]))
      return {
        measure,
        unit: measure === 'first byte' ? 'ms' : 'MB/s',
        peer: peer.name,
        chunkcrypt: computeRoundedSpread(sealed),
        plain: computeRoundedSpread(plain),
        ratio: computeRoundedSpread(sealed.map((value, round) => value / plain[round])),
      }
    }),
  )
}
