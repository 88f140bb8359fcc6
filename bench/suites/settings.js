// The parameter sweeps that determine the default chunk size and the worker start threshold.

import { fileURLToPath } from 'node:url'
import { executeCommand, startJob, timeCommand } from '../harness/children.js'
import { setUpChunkcrypt, createProgramContender } from '../harness/commands.js'
import { runRounds } from '../harness/rounds.js'
import { checkFile, KiB, MiB, writePlaintext } from '../harness/plaintext.js'
import { removeFiles, withSuiteDirectory } from '../harness/temp-directory.js'

/** @import { Contender } from '../harness/rounds.js' */
/** @import { Run } from '../suites.js' */

/** @type {Run} */
export const runChunkSizeSuite = ({ quick }) =>
  withSuiteDirectory('tmpfs', async (resolvePath) => {
    const size = quick ? 16 * MiB : 512 * MiB
    await writePlaintext(resolvePath('plain'), size)
    const createProgram = await setUpChunkcrypt(resolvePath)
    const seekJob = startJob('seek')
    const seekPlan = { path: resolvePath('sealed'), keyFile: resolvePath('chunkcrypt.key'), seeks: quick ? 3 : 40 }
    const chunkSizes = quick ? [4, 64, 4096] : [4, 16, 64, 256, 1024, 4096]
    /** @type {Contender[]} */
    const contenders = chunkSizes.map((kib) => {
      const { tool, run } = createProgramContender(createProgram({ chunkSize: kib * KiB }), { resolvePath, size })
      return {
        tool,
        x: kib * KiB,
        run: async (round) => ({
          ...(await run(round)),
          seek: { firstByte: await seekJob.call('measureSeek', seekPlan) },
        }),
      }
    })
    return runRounds(contenders, { rounds: quick ? 1 : 3, warmUp: false }).finally(seekJob.stop)
  })

const COLD_POOL = fileURLToPath(new URL('../jobs/cold-pool.js', import.meta.url))

/** @type {Run} */
export const runPoolStartSuite = ({ quick }) =>
  withSuiteDirectory('tmpfs', async (resolvePath) => {
    const { decrypt } = (await setUpChunkcrypt(resolvePath))()
    const [plain, sealed, opened, keyFile] = ['plain', 'sealed', 'opened', 'chunkcrypt.key'].map(resolvePath)
    const rows = []
    for (const size of quick ? [4 * MiB] : [16, 64, 128, 256, 512].map((mib) => mib * MiB)) {
      await writePlaintext(plain, size)
      const contenders = Object.entries({ 'no worker': 1, 'one worker': 2 }).map(([tool, threads]) => ({
        tool,
        x: size,
        async run() {
          await removeFiles(sealed, opened)
          const { seconds, cpu } = await timeCommand([
            process.execPath,
            COLD_POOL,
            plain,
            sealed,
            keyFile,
            `${threads}`,
          ])
          await executeCommand(decrypt(sealed, opened))
          await checkFile(opened, size, tool)
          return { encrypt: { ms: seconds * 1000, cpu } }
        },
      }))
      rows.push(...(await runRounds(contenders, { rounds: quick ? 1 : 3, warmUp: false })))
    }
    return rows
  })
