import { appendFile } from 'node:fs/promises'
import { basename } from 'node:path'
import { Option } from 'commander'
import { decryptFile, OBSERVER } from '../../container/files.js'
import { OutputGuard } from '../../container/output-guard.js'
// Every container file is checked for a journal, and a static import is faster than a dynamic one.
import '../../fs/journal.js'
import { redactAddress, isAddress, openAddress } from '../addresses.js'
import { ArchiveCheck } from '../archive-check.js'
import { forEachInput, hasCode, UsageError } from '../failures.js'
import { addReadFlags, addTreeFlags, createAllowChangedOption, parseRangeFlag, parseTextFlag } from '../flags.js'
import { getKeyPaths, loadLibraryOptions } from '../keys.js'
import {
  resolveContainerSource,
  describeInput,
  describeOutput,
  EXTENSION,
  resolveInputs,
  isDirectory,
  isStdout,
  isTerminal,
  OutputResolver,
  splitAtCommand,
  statIfExists,
} from '../paths.js'
import { formatSize, quote, reserveStdout, getStandardStream, warn, withProgress } from '../terminal.js'

/** @import { Command } from 'commander' */
/** @import { ReadOptions } from '../../container/options.js' */
/** @import { ReadFlags, TreeFlags } from '../flags.js' */

/**
 * @typedef {ReadFlags & TreeFlags & { output?: string, range?: { start: number, end: number }, salvage?: boolean,
 *   exec?: boolean, allowChanged?: boolean }} Flags
 */

/** @param {Command} command */
export function defineCommand(command) {
  command
    .summary('decrypt files, whole trees or standard input')
    .description('Decrypts each input: a.mp4.ccr becomes a.mp4. With no input, or "-", it is a filter.')
    .argument('[input...]', 'a file, s3://BUCKET/KEY or http(s)://...')
    .option('-o, --output <path>', 'a file, a directory for several, or "-" for standard output', parseTextFlag)
  for (const option of [
    new Option('--range <start-end>', 'only these bytes, both included (default output: standard output)').argParser(
      parseRangeFlag,
    ),
    new Option('--salvage', 'write every authentic chunk, and zeros for the others').conflicts(['range', 'exec']),
    new Option('--exec', 'feed the command that follows "--", and kill it if damage is detected').conflicts('output'),
  ]) {
    command.addOption(option.conflicts('recursive'))
  }
  command.addOption(createAllowChangedOption().conflicts('range'))
  addReadFlags(addTreeFlags(command), { force: 'replace an existing output, or show any bytes on a terminal' })
}

/**
 * Derives the output name from the input name. The name in the metadata is untrusted, so it is never used.
 * @param {string} input
 * @returns {Promise<string>} A path in the input's directory for a file, or in the current directory for an address.
 */
async function getPlaintextName(input) {
  const name = isAddress(input) ? (await openAddress(input)).baseName : input
  const plaintextName = name.slice(0, -EXTENSION.length)
  if (!name.toLowerCase().endsWith(EXTENSION) || basename(name).length === EXTENSION.length) {
    throw new UsageError(
      `${quote(redactAddress(input))} does not end in ${EXTENSION}, so the output name cannot be derived. Specify it with -o.`,
    )
  }
  if (!isAddress(input) || !/[\p{Cc}/\\:]|^-$/u.test(plaintextName)) return plaintextName
  throw new UsageError(`${quote(redactAddress(input))} does not end in a valid file name. Specify the output with -o.`)
}

/**
 * Creates a destination that rejects control characters, which the terminal would interpret.
 * @param {string} terminalName The output's name, such as `-` or `/dev/tty`.
 */
function createTextOnlyDestination(terminalName) {
  const decoder = new TextDecoder()
  return {
    /** @param {Uint8Array} bytes */
    async write(bytes) {
      if (/[^\P{Cc}\t\r\n]/u.test(decoder.decode(bytes, { stream: true }))) {
        throw new UsageError(
          'The plaintext is not plain text, so it is not shown. Use -o FILE or a pipe, or -f to show it.',
        )
      }
      return isStdout(terminalName) ? getStandardStream('stdout').write(bytes) : appendFile(terminalName, bytes)
    },
  }
}

/**
 * @param {string} input
 * @param {{ destination: Parameters<typeof decryptFile>[1], name: string, hideProgressBar: boolean }} output
 * @param {Flags} flags
 * @param {Parameters<typeof decryptFile>[2] & { [OBSERVER]?: ArchiveCheck }} options
 */
async function decryptInput(input, { destination, name, hideProgressBar }, flags, options) {
  const { range, salvage } = flags
  const source = await resolveContainerSource(input)
  const progressOptions = {
    name: describeInput(input),
    summary: `Decrypted ${describeInput(input)} to ${name}`,
    flags,
    hideProgressBar,
  }
  /** @type {typeof import('../../archive/compression/salvage.js').salvageFile} */
  const decryptOrSalvage = salvage ? (await import('../../archive/compression/salvage.js')).salvageFile : decryptFile
  return withProgress(progressOptions, (onProgress) =>
    decryptOrSalvage(source, destination, { ...options, range, restoreAttributes: true, onProgress }),
  ).catch((error) => {
    if (!range || !hasCode(error, 'ERR_OUT_OF_RANGE')) throw error
    throw new UsageError(`--range starts at byte ${range.start}, but the plaintext has only ${error.size} bytes.`)
  })
}

/**
 * @param {string[]} args
 * @param {Flags} flags
 */
async function decryptInputs(args, flags) {
  const inputs = resolveInputs(args, { containers: true })
  if (flags.range && inputs.length > 1) throw new UsageError('--range takes one input.')
  if (flags.range && flags.output && !isStdout(flags.output) && isDirectory(flags.output)) {
    throw new UsageError(`--range needs a file name for -o, but ${quote(flags.output)} is a directory.`)
  }
  // A range defaults to standard output, so that partial content is never written under the complete file's name.
  const outputs = new OutputResolver(inputs, flags.range ? { output: '-', ...flags } : flags, {
    getDefaultName: getPlaintextName,
  })
  if (flags.password && inputs.length === 1) await outputs.checkPaths(inputs[0])
  const options = await loadLibraryOptions(flags)

  return forEachInput(inputs, flags, async (input) => {
    // Reject a directory first, so that the error suggests -R instead of reporting a missing ".ccr" extension.
    await resolveContainerSource(input)
    const output = await outputs.resolveName(input)
    const existing = flags.salvage && !isStdout(output) ? statIfExists(output) : undefined
    if (existing?.isFile() && existing.size > 0) {
      const reason = '--salvage never replaces a file, because its result may have gaps'
      throw new UsageError(`${quote(output)} already exists, and ${reason}. Specify another output with -o.`)
    }
    const [name, hideProgressBar] = [describeOutput(output), isTerminal(output)]
    const archiveCheck = flags.range ? undefined : new ArchiveCheck(input, options, flags)
    const { size, metadata, damage, repairedFormat } = await outputs.write(output, (target, overwriteOptions) => {
      const destination =
        hideProgressBar && !flags.force ? createTextOnlyDestination(output) : /** @type {string} */ (target)
      return decryptInput(input, { destination, name, hideProgressBar }, flags, {
        ...options,
        ...overwriteOptions,
        [OBSERVER]: archiveCheck,
      })
    })
    if (!damage) {
      await archiveCheck?.finish(metadata)
      return { output, size }
    }
    if (repairedFormat)
      warn(
        `The ${repairedFormat} data in ${name} was repaired, and decompresses completely. The offsets below refer to decompressed bytes.`,
      )
    const { first: firstError, ranges: damaged, missingFrom, badSectors } = damage
    throw Object.assign(firstError, { damaged, missingFrom, badSectors, salvagedTo: name })
  })
}

/**
 * @param {string[]} args
 * @param {Flags} flags
 */
async function decryptIntoCommand(args, flags) {
  const { inputs: inputArgs, command } = splitAtCommand(args)
  if (inputArgs.length > 1 || !command[0]) {
    throw new UsageError('--exec takes one input, and a command after "--", as in: app.ccr --exec -- psql -1 app')
  }
  const inputs = resolveInputs(inputArgs, { containers: true })
  const options = await loadLibraryOptions(flags)
  const { withCommandInput } = await import('../exec.js')
  reserveStdout({ mustBeOpen: false })
  return forEachInput(inputs, flags, async (input) => {
    const archiveCheck = flags.range ? undefined : new ArchiveCheck(input, options, flags)
    const { size, metadata } = await withCommandInput(command, (destination) =>
      // The command shares the terminal, and may prompt for a password on it.
      decryptInput(input, { destination, name: command[0], hideProgressBar: true }, flags, {
        ...options,
        [OBSERVER]: archiveCheck,
      }),
    )
    await archiveCheck?.finish(metadata)
    return { size }
  })
}

/**
 * @param {string[]} args
 * @param {Flags} flags
 */
async function decryptTrees(args, flags) {
  const { output, force: overwrite } = flags
  const { forEachTree, createFileReporter, validateTreeNames } = await import('../trees.js')
  const inputs = validateTreeNames(args)
  if (output !== undefined && inputs.length > 1) throw new UsageError('-R with -o takes one directory or prefix.')
  if (output === undefined ? inputs.some(isAddress) : isStdout(output)) {
    throw new UsageError('-R needs an output directory. Specify it with -o.')
  }
  const { createDirectoryInputPredicate } = await import('../directory-inputs.js')
  const keep = getKeyPaths(flags)
  // Trees can overlap, so an output in one may be an input or an output of another.
  const outputGuard =
    inputs.length > 1 ? new OutputGuard(keep, createDirectoryInputPredicate(inputs, { containers: true })) : undefined
  /** @type {(source: unknown, readOptions: ReadOptions) => ArchiveCheck} */
  const createArchiveCheck = (source, readOptions) => new ArchiveCheck(source, readOptions, flags)
  const settings = { ...(await loadLibraryOptions(flags)), overwrite, keep, outputGuard, createArchiveCheck }
  const { decryptTree } = await import('../../tree/decrypt.js')
  return forEachTree(inputs, flags, {
    run: (tree, options) => decryptTree(tree, output ?? String(tree), { ...settings, ...options }),
    onDone: createFileReporter(flags),
    formatTotals: ({ decrypted, size }) => `${decrypted} decrypted (${formatSize(size)})`,
  })
}

/**
 * @param {string[]} args
 * @param {Flags} flags
 * @returns {Promise<number>}
 */
export async function runCommand(args, flags) {
  if (flags.output && isAddress(flags.output))
    throw new UsageError('Plaintext is not written to an address. Name a file.')
  return (flags.recursive ? decryptTrees : flags.exec ? decryptIntoCommand : decryptInputs)(args, flags)
}
