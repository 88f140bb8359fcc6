import { basename, dirname, join, resolve } from 'node:path'
import { Option } from 'commander'
import { joinLocalPath, resolveParentSegments } from '../../fs/directory-path.js'
import { isAddress } from '../addresses.js'
import { addArchiveFlags, getArchiveSuffix, checkArchiveFlags, resolveExclusions } from '../archive-flags.js'
import { encryptAndRemoveSource, encryptCommand, encryptDirectories, encryptFileOrPipe } from '../encrypt-jobs.js'
import { createSigningKeyCheck } from '../encrypt-key-checks.js'
import { combineExitCodes, EXIT_CODES, forEachInput, UsageError } from '../failures.js'
import { addCipherFlags, addFlagDependency, addReadFlags, parseTextFlag } from '../flags.js'
import { getKeyPaths, loadLibraryOptions } from '../keys.js'
import { EXTENSION, resolveInputs, isDirectory, isStdin, OutputResolver, splitAtCommand } from '../paths.js'

/** @import { Command } from 'commander' */
/** @import { ArchiveFlags } from '../archive-flags.js' */
/** @import { WriteFlags } from '../flags.js' */

/**
 * @typedef {WriteFlags & ArchiveFlags & { output?: string, exec?: boolean, removeSource?: boolean,
 *   failIfEmpty?: boolean }} Flags
 */

/** @param {Command} command */
export function defineCommand(command) {
  command
    .summary("encrypt files, directories, standard input or a command's output")
    .description(
      'Encrypts each input: a.mp4 becomes a.mp4.ccr, and the directory b becomes b.tar.ccr. Several directories with ' +
        '-o FILE become one archive. With no input, or "-", it is a filter.',
    )
    .argument('[input...]')
    .option('-o, --output <path>', 'a file, s3://BUCKET/KEY, a directory, or "-" for standard output', parseTextFlag)
    .option('--exec', 'run the command that follows "--", and keep its output only if it exits with 0')
    .option('--fail-if-empty', 'if the input is empty, exit with 1 and leave the output as it is')
    .option('--no-fail-if-empty', 'with -f, let an empty pipe, command output or directory replace an output')
    .addOption(
      new Option('--remove-source', 'delete each file once its output is flushed and verified').conflicts([
        'exec',
        'compress',
        'zstd',
      ]),
    )
  addFlagDependency(command, '--no-fail-if-empty', ['-f'])
  addArchiveFlags(command)
  addReadFlags(addCipherFlags(command), { force: 'replace an existing output' })
}

/**
 * @param {string} input
 * @param {Flags} flags
 * @returns {string} A sibling path of `input`, even if `input` is `.` or ends in a slash.
 */
function getContainerName(input, flags) {
  const suffix = getArchiveSuffix({ isDirectory: isDirectory(input) }, flags) + EXTENSION
  if (!isDirectory(input)) return input + suffix
  const path = resolveParentSegments(input)
  const name = basename(resolve(path))
  if (name === '')
    throw new UsageError('The root directory has no base name for its archive. Specify the output with -o FILE.')
  return joinLocalPath(basename(path) === name ? dirname(path) : join(path, '..'), name + suffix)
}

/**
 * @param {string[]} args
 * @param {Flags} flags
 * @returns {{ inputs: string[], command?: string[] }} With --exec, `inputs` is `-`, because a command's output has no
 *   name, just as standard input has none.
 */
function checkInputs(args, flags) {
  if (flags.exec) {
    const { inputs, command } = splitAtCommand(args)
    if (inputs.length === 0 && command[0]) return { inputs: ['-'], command }
    throw new UsageError('--exec takes no input, and a command after "--", as in: --exec -o app.ccr -- pg_dump app')
  }
  const inputs = resolveInputs(args, { containers: false })
  if (inputs.some(isAddress)) throw new UsageError('"encrypt" reads only local inputs. Only -o can be an address.')
  if (inputs.some(isStdin) && getKeyPaths(flags).includes('/dev/stdin')) {
    throw new UsageError('Standard input cannot carry both the key and the data. Name a file for one of them.')
  }
  return { inputs }
}

/**
 * @param {string[]} args
 * @param {Flags} flags
 * @returns {Promise<number>}
 */
export async function runCommand(args, flags) {
  const { inputs, command } = checkInputs(args, flags)
  const hasDirectory = inputs.some(isDirectory)
  checkArchiveFlags(flags, { hasDirectory })
  const canJoin = hasDirectory && !flags.removeSource && !inputs.some(isStdin)
  const outputs = new OutputResolver(inputs, flags, {
    getDefaultName: (input) => getContainerName(input, flags),
    canJoin,
    isInput: hasDirectory
      ? (await import('../directory-inputs.js')).createDirectoryInputPredicate(inputs, { containers: false })
      : undefined,
  })
  if (flags.password && inputs.length === 1) await outputs.checkPaths(inputs[0])
  const { cipher, chunkSize, failIfEmpty } = flags
  const options = { ...(await loadLibraryOptions(flags, { confirm: true })), cipher, chunkSize, failIfEmpty }

  const { exclude, includedInputs } = await resolveExclusions(inputs, flags)
  // A sole input is deliberate, and an archive leaves the key out.
  const checkIsNotSigningKey =
    flags.sign && inputs.length > 1 && !outputs.joinsInputs ? await createSigningKeyCheck(flags.sign) : undefined
  let isIncomplete = false
  // One name per output. Only a command's first word is displayed, because its arguments may contain a password.
  const names = command ? [command[0].split(/\s/)[0]] : outputs.joinsInputs ? [inputs.join(', ')] : includedInputs
  const exitCode = await forEachInput(names, flags, async (input) => {
    const job = {
      output: await outputs.resolveName(command ? '-' : input),
      outputs,
      flags: { ...flags, exclude },
      options,
    }
    if (command) return encryptCommand(job, command)
    checkIsNotSigningKey?.(input)
    if (flags.removeSource) return encryptAndRemoveSource(job, input)
    if (!outputs.joinsInputs && !isDirectory(input)) return encryptFileOrPipe(job, input)
    const result = await encryptDirectories(job, outputs.joinsInputs ? includedInputs : [input])
    isIncomplete ||= 'problems' in result
    return result
  })
  return combineExitCodes(exitCode, isIncomplete ? EXIT_CODES.incomplete : EXIT_CODES.done)
}
