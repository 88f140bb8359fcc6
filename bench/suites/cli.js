// The command line, as a whole process, between files and in pipes.

import { listCheckouts, PORTABLE } from '../harness/checkouts.js'
import { executeCommand, buildPipelineCommand, timeCommand, parseUsage, wrapWithGnuTime } from '../harness/children.js'
import {
  setUpAge,
  setUpAgeWithMinisign,
  setUpChunkcrypt,
  createProgramContender,
  baselineProgram,
  copyProgram,
  setUpRclone,
  timeRoundTrip,
} from '../harness/commands.js'
import { runRounds } from '../harness/rounds.js'
import { checkBuffers, GiB, KiB, MiB, writePlaintext } from '../harness/plaintext.js'
import { withSuiteDirectory } from '../harness/temp-directory.js'
import { toThroughputSample, measureCost } from '../harness/measure.js'
import { formatSize } from '../report/format.js'

/** @import { PathResolver, Program } from '../harness/commands.js' */
/** @import { Contender, Sample } from '../harness/rounds.js' */
/** @import { Run } from '../suites.js' */

/**
 * @param {{ medium: import('../harness/temp-directory.js').Medium, sizes?: number[], cipher?: string, signs?: boolean, portable?: boolean, peers: (typeof setUpAge)[], rounds: number }} plan
 * @returns {Run}
 */
function createLargeFileSuite({ medium, sizes = [GiB], cipher, signs, portable, peers, rounds }) {
  return ({ quick, beside }) =>
    withSuiteDirectory(medium, async (resolvePath) => {
      const createProgram = await setUpChunkcrypt(resolvePath)
      const signingKey = signs ? resolvePath('ssh.key') : undefined
      if (signingKey) await executeCommand(['ssh-keygen', '-q', '-t', 'ed25519', '-N', '', '-f', signingKey])
      const programs = [
        ...[...listCheckouts(beside), ...(portable ? [PORTABLE] : [])].map((checkout) =>
          createProgram({ ...checkout, cipher, signingKey }),
        ),
        ...(await Promise.all(peers.map((peer) => peer(resolvePath)))),
      ]
      const rows = []
      for (const size of quick ? [16 * MiB] : sizes) {
        const files = { resolvePath, size, flushed: medium === 'disk' }
        await writePlaintext(resolvePath('plain'), size)
        const contenders = programs.map((program) => createProgramContender(program, files))
        // The first files written use pages that the system has never touched, which is slow. This run absorbs that cost.
        await timeRoundTrip(copyProgram, files)
        const sizeRows = await runRounds(contenders, { rounds: quick ? 1 : rounds, warmUp: false })
        rows.push(...sizeRows.map((row) => ({ ...row, work: `${row.work}, ${formatSize(size)}` })))
      }
      return rows
    })
}

export const runTmpfsSuite = createLargeFileSuite({
  medium: 'tmpfs',
  sizes: [10 * MiB, 100 * MiB, GiB],
  portable: true,
  peers: [setUpAge, async () => copyProgram, async () => baselineProgram],
  rounds: 5,
})
export const runDiskSuite = createLargeFileSuite({ medium: 'disk', peers: [setUpAge], rounds: 3 })
export const runSignatureSuite = createLargeFileSuite({
  medium: 'tmpfs',
  signs: true,
  peers: [setUpAgeWithMinisign],
  rounds: 3,
})
export const runSecretboxSuite = createLargeFileSuite({
  medium: 'tmpfs',
  cipher: 'secretbox',
  peers: [setUpRclone],
  rounds: 3,
})

/**
 * The timed runs discard their output, so the first run starts with a verified round trip through pipes, which also
 * creates the input for decryption.
 * @param {Program} program
 * @param {{ resolvePath: PathResolver, size: number }} files
 * @returns {Contender}
 */
function createPipeContender({ tool, encrypt, decrypt, env, rounds }, { resolvePath, size }) {
  const [plain, sealed] = [resolvePath('plain'), resolvePath(`sealed by ${tool}`)]
  /** @type {Record<string, (step: Program['encrypt'], from: string) => string[][]>} */
  const topologies = {
    'pipe to pipe': (step, from) => [['cat', from], wrapWithGnuTime(step('-', '-')), ['cat']],
    'file to pipe': (step, from) => [wrapWithGnuTime(step(from, '-')), ['cat']],
  }
  async function verifyRoundTrip() {
    await executeCommand(buildPipelineCommand(topologies['pipe to pipe'](encrypt, plain), sealed), { env })
    const read = (/** @type {AsyncIterable<Uint8Array>} */ stdout) => checkBuffers(stdout, size, tool)
    await executeCommand(buildPipelineCommand(topologies['file to pipe'](decrypt, sealed)), { env, read })
  }
  /** @param {string[][]} stages */
  async function timePipeline(stages) {
    const { seconds, value } = await measureCost(() =>
      executeCommand(buildPipelineCommand(stages, '/dev/null'), { env }),
    )
    return toThroughputSample({ seconds, ...parseUsage(value.stderr) }, size)
  }
  /** @type {Promise<void> | undefined} */
  let verification
  return {
    tool,
    rounds,
    async run() {
      await (verification ??= verifyRoundTrip())
      /** @type {Record<string, Sample>} */
      const results = {}
      for (const [topology, stages] of Object.entries(topologies)) {
        results[`encrypt, ${topology}`] = await timePipeline(stages(encrypt, plain))
        results[`decrypt, ${topology}`] = await timePipeline(stages(decrypt, sealed))
      }
      return results
    },
  }
}

/** @type {Run} */
export const runPipeSuite = ({ quick, beside }) =>
  withSuiteDirectory('tmpfs', async (resolvePath) => {
    const files = { resolvePath, size: quick ? 16 * MiB : GiB }
    await writePlaintext(resolvePath('plain'), files.size)
    const programs = [
      ...[...listCheckouts(beside), PORTABLE].map(await setUpChunkcrypt(resolvePath)),
      await setUpAge(resolvePath),
      baselineProgram,
    ]
    const contenders = programs.map((program) =>
      'missing' in program ? createProgramContender(program, files) : createPipeContender(program, files),
    )
    return runRounds(contenders, { rounds: quick ? 1 : 5, warmUp: false })
  })

/** @type {(cost: import('../harness/measure.js').Cost) => Sample} */
const toLatencySample = ({ seconds, cpu, peak }) => ({ ms: seconds * 1000, cpu, peak })

/** @type {Run} */
export const runStartupSuite = ({ quick, beside }) =>
  withSuiteDirectory('tmpfs', async (resolvePath) => {
    await writePlaintext(resolvePath('plain'), KiB)
    const commands = listCheckouts(beside)
      .map(await setUpChunkcrypt(resolvePath))
      .map((program) => ({
        tool: program.tool,
        async run() {
          const { encrypt, decrypt } = await timeRoundTrip(program, { resolvePath, size: KiB })
          return { encrypt: toLatencySample(encrypt), decrypt: toLatencySample(decrypt) }
        },
      }))
    const timeEmptyScript = async () => toLatencySample(await timeCommand([process.execPath, '-e', '0']))
    const baseline = {
      tool: 'node -e 0',
      run: async () => ({ encrypt: await timeEmptyScript(), decrypt: await timeEmptyScript() }),
    }
    return runRounds([...commands, baseline], { rounds: quick ? 2 : 21 })
  })
