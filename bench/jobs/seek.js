import { randomInt } from 'node:crypto'
import { open, readKeyFile } from '../../lib/index.js'
import { checkOutput } from '../harness/rounds.js'
import { isPlaintext, KiB } from '../harness/plaintext.js'
import { computeMedian } from '../harness/statistics.js'

const READ_LENGTH = 4 * KiB

/**
 * @param {{ path: string, keyFile: string, seeks: number }} plan
 * @returns {Promise<number>} The median milliseconds to read 4 KiB at a random offset of an open file.
 */
export async function measureSeek({ path, keyFile, seeks }) {
  const file = await open(path, { key: await readKeyFile(keyFile) })
  const times = []
  while (times.length < seeks) {
    const start = randomInt(file.size / READ_LENGTH) * READ_LENGTH
    const startTime = performance.now()
    const bytes = await file.read({ start, end: start + READ_LENGTH - 1 })
    times.push(performance.now() - startTime)
    checkOutput(bytes.length === READ_LENGTH && isPlaintext(bytes, start), 'A seek')
  }
  await file.close()
  return computeMedian(times)
}
