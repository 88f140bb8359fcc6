// The command line's peak memory at two sizes, from file to file and through pipes.

import { setTimeout as sleep } from 'node:timers/promises'
import { listCheckouts } from '../harness/checkouts.js'
import { executeCommand, GNU_TIME, buildPipelineCommand, parseUsage, wrapWithGnuTime } from '../harness/children.js'
import { setUpChunkcrypt, timeRoundTrip } from '../harness/commands.js'
import { runRounds } from '../harness/rounds.js'
import { checkBuffers, GiB, MiB, writePlaintext } from '../harness/plaintext.js'
import { removeFiles, withSuiteDirectory } from '../harness/temp-directory.js'

const FIRST_PAUSE_MS = 1000
const PAUSE_MS = 20
const BYTES_BETWEEN_PAUSES = 32 * MiB

/**
 * Yields `buffers` with pauses, so that a writer that ignores backpressure shows a higher peak RSS.
 * @param {AsyncIterable<Uint8Array>} buffers
 */
async function* throttleBuffers(buffers) {
  let sincePause = 0
  await sleep(FIRST_PAUSE_MS)
  for await (const buffer of buffers) {
    yield buffer
    if ((sincePause += buffer.length) < BYTES_BETWEEN_PAUSES) continue
    sincePause = 0
    await sleep(PAUSE_MS)
  }
}

/**
 * Runs `cat | encrypt | decrypt | cat`, so that one slow reader applies backpressure to both commands.
 * @param {import('../harness/commands.js').Program} program
 * @param {string} input
 * @param {number} size
 */
async function measurePipeline({ encrypt, decrypt }, input, size) {
  const stages = [
    ['cat', input],
    wrapWithGnuTime(encrypt('-', '-'), 'sealing'),
    wrapWithGnuTime(decrypt('-', '-'), 'opening'),
    ['cat'],
  ]
  const { stderr } = await executeCommand(buildPipelineCommand(stages), {
    read: (stdout) => checkBuffers(throttleBuffers(stdout), size, 'chunkcrypt in a pipe'),
  })
  return { 'encrypt, pipes': parseUsage(stderr, 'sealing'), 'decrypt, pipes': parseUsage(stderr, 'opening') }
}

/** @type {import('../suites.js').Run} */
export const runMemorySuite = ({ quick, beside }) =>
  withSuiteDirectory('tmpfs', async (resolvePath) => {
    if (!GNU_TIME) throw new Error('GNU time is missing. Install it as "time" or "gtime".')
    const programs = listCheckouts(beside).map(await setUpChunkcrypt(resolvePath))
    const sizes = quick ? [16 * MiB, 48 * MiB] : [256 * MiB, 2 * GiB]
    for (const size of sizes) await writePlaintext(resolvePath(`plain-${size}`), size)
    const contenders = programs.flatMap((program) =>
      sizes.map((size) => ({
        tool: program.tool,
        x: size,
        async run() {
          const input = `plain-${size}`
          const pipelineUsage = await measurePipeline(program, resolvePath(input), size)
          const { encrypt, decrypt } = await timeRoundTrip(program, { resolvePath, size, input })
          await removeFiles(resolvePath('sealed'), resolvePath('opened'))
          return {
            'encrypt, files': { cpu: encrypt.cpu, peak: encrypt.peak },
            'decrypt, files': { cpu: decrypt.cpu, peak: decrypt.peak },
            ...pipelineUsage,
          }
        },
      })),
    )
    return runRounds(contenders, { rounds: 1, warmUp: false })
  })
