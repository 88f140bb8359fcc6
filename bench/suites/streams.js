// Transform streams. Every run uses a new process, so chunkcrypt's time includes loading the native cipher.

import { listCheckouts, PORTABLE } from '../harness/checkouts.js'
import { runJob } from '../harness/children.js'
import { runRounds } from '../harness/rounds.js'
import { getPackageVersion } from '../harness/machine.js'
import { checkFile, KiB, MiB, writePlaintext } from '../harness/plaintext.js'
import { removeFiles, withSuiteDirectory } from '../harness/temp-directory.js'
import { toThroughputSample } from '../harness/measure.js'
import { formatSize } from '../report/format.js'

const PEERS = [
  { tool: 'createCipheriv' },
  { tool: 'AWS Encryption SDK', rounds: 1, missing: !getPackageVersion('@aws-crypto/client-node') },
  { tool: 'age-encryption', rounds: 1, missing: !getPackageVersion('age-encryption') },
]

/** @type {import('../suites.js').Run} */
export const runStreamSuite = ({ quick, beside }) =>
  withSuiteDirectory('tmpfs', async (resolvePath) => {
    const size = quick ? 4 * MiB : 512 * MiB
    const [plain, sealed, opened] = ['plain', 'sealed', 'opened'].map(resolvePath)
    await writePlaintext(plain, size)
    const contenders = [...listCheckouts(beside), PORTABLE, ...PEERS].map((candidate) => {
      /** @type {(direction: string, from: string, to: string, readBytes: number) => Promise<import('../harness/rounds.js').Sample>} */
      async function timeDirection(direction, from, to, readBytes) {
        await removeFiles(to)
        const options = { env: 'env' in candidate ? candidate.env : undefined }
        return toThroughputSample(
          await runJob('streams', 'measureFileToFile', { ...candidate, direction, from, to, readBytes }, options),
          size,
        )
      }
      async function run() {
        /** @type {Record<string, import('../harness/rounds.js').Sample>} */
        const results = {}
        // The slow peers, which run one round, use only the default read size.
        for (const readBytes of 'missing' in candidate ? [64 * KiB] : [64 * KiB, MiB]) {
          const label = `${formatSize(readBytes)} reads`
          results[`encrypt, ${label}`] = await timeDirection('encrypt', plain, sealed, readBytes)
          results[`decrypt, ${label}`] = await timeDirection('decrypt', sealed, opened, readBytes)
          await checkFile(opened, size, candidate.tool)
        }
        return results
      }
      return { ...candidate, run }
    })
    return runRounds(contenders, { rounds: quick ? 1 : 5, warmUp: false })
  })
