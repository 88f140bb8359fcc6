// Writes one output of `encrypt`, from a file, a pipe, a command or directories.

import { encryptFile } from '../container/files.js'
import { ChunkcryptError } from '../errors.js'
import { isTerminalDescriptor } from '../fs/descriptors.js'
import { fileMetadata } from '../fs/file-metadata.js'
import { redactAddress } from './addresses.js'
import { createCompressedSource, createDirectorySource } from './archive-flags.js'
import { checkOutputIsNotKeyFile } from './encrypt-key-checks.js'
import { hasCode, UsageError } from './failures.js'
import { getKeyPaths } from './keys.js'
import { describeInput, describeOutput, isStdin, isTerminal, resolveSource, statIfExists } from './paths.js'
import { runWithGracefulAbort } from './signals.js'
import { quote, warn, withProgress } from './terminal.js'

/** @import { Flags } from './commands/encrypt.js' */
/** @import { IoTarget, OutputResolver } from './paths.js' */

/** @typedef {Parameters<typeof encryptFile>[2]} Options */
/** @typedef {{ output: string, outputs: OutputResolver, flags: Flags, options: Options }} Job The parameters for writing one output. */

/**
 * Writes one output, and shows its progress.
 * @template {{ size: number }} Result
 * @param {Job} job
 * @param {{ name: string, hideProgressBar?: boolean }} inputInfo
 * @param {(destination: IoTarget, options: Options) => Promise<Result>} encrypt
 */
async function writeEncryptedOutput({ output, outputs, flags, options }, inputInfo, encrypt) {
  if (isTerminal(output)) throw new UsageError('Ciphertext is not written to a terminal. Use -o FILE, or a pipe.')
  const summary = `Encrypted ${inputInfo.name} to ${describeOutput(output)}`
  const result = await withProgress({ ...inputInfo, summary, flags }, (onProgress) =>
    outputs.write(output, async (destination, overwriteOptions) => {
      await checkOutputIsNotKeyFile(destination, options)
      return runWithGracefulAbort(destination, (signal) =>
        encrypt(destination, { ...options, ...overwriteOptions, onProgress, signal }),
      )
    }),
  )
  return { output: redactAddress(output), ...result }
}

/**
 * Encrypts any source other than a directory.
 * @param {Job} job
 * @param {Parameters<typeof createCompressedSource>[0]} plaintext
 * @param {{ name: string, hideProgressBar?: boolean, metadata?: Options['metadata'], emptyInputHint?: string }}
 *   inputInfo With `emptyInputHint`, an empty input produces a warning that ends with that text.
 */
async function encryptBytes(job, plaintext, { metadata: inputMetadata, emptyInputHint, ...inputInfo }) {
  // A stream has no mtime, so the current time is stored. The object's mtime is no substitute: a rekey or copy resets it.
  const metadataWithTime = { modified: new Date(), ...inputMetadata }
  const { source, metadata } = await createCompressedSource(plaintext, metadataWithTime, job.flags)
  const result = await writeEncryptedOutput(job, inputInfo, (destination, options) =>
    encryptFile(source, destination, { ...options, metadata, mode: inputMetadata?.mode }),
  )
  if (emptyInputHint && (Object(source).bytesRead ?? result.size) === 0)
    warn(`${inputInfo.name} was empty. ${emptyInputHint}`)
  return result
}

/**
 * @param {Job} job
 * @param {string} input
 */
export async function encryptFileOrPipe(job, input) {
  const stats = statIfExists(input)
  const [source, name] = [await resolveSource(input), describeInput(input)]
  if (stats?.isFile() && !isStdin(input)) {
    return encryptBytes(job, source, { name, metadata: await fileMetadata(input, stats) })
  }
  const emptyInputHint = 'Check the command that feeds it.'
  const inputInfo = { name, emptyInputHint, hideProgressBar: isStdin(input) && isTerminalDescriptor(0) }
  return runWithEmptyInputCheck(job, (job) => encryptBytes(job, source, inputInfo))
}

/**
 * @param {Job} job
 * @param {string[]} command
 */
export async function encryptCommand(job, command) {
  const { withCommandOutput } = await import('./exec.js')
  // The command shares the terminal, and may prompt for a password on it.
  const inputInfo = {
    name: `the output of ${command[0]}`,
    hideProgressBar: true,
    emptyInputHint: 'Check that it writes to standard output.',
  }
  return runWithEmptyInputCheck(job, (job) =>
    withCommandOutput(command, (source) => encryptBytes(job, source, inputInfo)),
  )
}

/**
 * @param {Job} job
 * @param {string[]} paths
 */
export const encryptDirectories = (job, paths) =>
  runWithEmptyInputCheck(job, (job) =>
    writeEncryptedOutput(job, { name: paths.join(', ') }, async (destination, options) => {
      const { source, metadata, problems, skipped } = await createDirectorySource(paths, job.flags, {
        output: destination,
      })
      const { size } = await encryptFile(source, destination, { ...options, metadata })
      return { size, ...(skipped.length > 0 && { skipped }), ...(problems.length > 0 && { ok: false, problems }) }
    }),
  )

/**
 * @param {Job} job
 * @param {string} input
 */
export async function encryptAndRemoveSource(job, input) {
  if (isStdin(input)) throw new UsageError('--remove-source takes only regular files. Nothing was done.')
  const { encryptAndRemove } = await import('../tree/remove-source.js')
  const stats = statIfExists(input)
  const metadata = stats && (await fileMetadata(input, stats))
  const { otherLinks, ...result } = await writeEncryptedOutput(job, { name: input }, (destination, options) =>
    encryptAndRemove(input, destination, { ...options, metadata, keep: getKeyPaths(job.flags) }),
  )
  if (otherLinks > 0) warn(`${quote(input)} had other hard links, and they still hold its plaintext.`)
  return { ...result, removed: true }
}

/**
 * An empty pipe, command output or directory usually means that its producer failed, or that a disk is not mounted. So
 * by default it does not replace an existing output.
 * @template Result
 * @param {Job} job
 * @param {(job: Job) => Promise<Result>} encrypt
 * @returns {Promise<Result>}
 */
async function runWithEmptyInputCheck(job, encrypt) {
  const { flags, options, output, outputs } = job
  if (flags.failIfEmpty !== undefined || !(await outputs.mayReplace(output))) return encrypt(job)
  const failIfEmpty = true
  return encrypt({ ...job, flags: { ...flags, failIfEmpty }, options: { ...options, failIfEmpty } }).catch((cause) => {
    if (!hasCode(cause, 'EMPTY_INPUT')) throw cause
    const advice = `To replace ${describeOutput(output)} anyway, add --no-fail-if-empty.`
    throw new ChunkcryptError('EMPTY_INPUT', `${cause.message} ${advice}`, { cause })
  })
}
