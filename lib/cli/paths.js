// Resolves command-line arguments to the library's sources and destinations.

import { fstatSync, realpathSync, statSync } from 'node:fs'
import { basename } from 'node:path'
import { createDuplicateOutputError, OutputGuard } from '../container/output-guard.js'
import { ChunkcryptError } from '../errors.js'
import { isTerminalDescriptor } from '../fs/descriptors.js'
import { joinLocalPath, resolveParentSegments } from '../fs/directory-path.js'
import { redactAddress, isAddress, isS3Address, openAddress } from './addresses.js'
import { hasCode, UsageError } from './failures.js'
import { getKeyPaths } from './keys.js'
import { quote, reserveStdout } from './terminal.js'

/** @import { Stats } from 'node:fs' */
/** @import { Store } from '../index.js' */
/** @import { CommonFlags, KeyFlags, S3Flags } from './flags.js' */

/** @typedef {string | { fd: number, name: string } | { store: Store, id: string }} IoTarget */

export const EXTENSION = '.ccr'

/** @type {(name: string) => boolean} */
export const isStdin = (name) => name === '-' || name === '/dev/stdin'
/** @type {(name: string) => boolean} */
export const isStdout = (name) => name === '-' || name === '/dev/stdout'
/** @type {(name: string) => boolean} */
export const isWebAddress = (name) => isAddress(name) && !isS3Address(name)
/** @type {(name: string) => boolean} */
const isBucketPrefix = (name) => /^s3:\/\/([^/]+|.*\/)$/is.test(name)
/** @type {(name: string) => boolean} */
export const isDirectory = (name) => !isStdin(name) && Boolean(statIfExists(name)?.isDirectory())

/** @type {(name: string) => string} */
export const describeInput = (name) => (isStdin(name) ? 'standard input' : redactAddress(name))
/** @type {(name: string) => string} */
export const describeOutput = (name) => (isStdout(name) ? 'standard output' : redactAddress(name))

/**
 * @param {string} name
 * @returns {Stats | undefined}
 */
export function statIfExists(name) {
  try {
    return isStdin(name) ? fstatSync(0) : statSync(name, { throwIfNoEntry: false })
  } catch {
    return undefined
  }
}

/**
 * Whether `output` is a terminal. Checks the device name, because opening a device such as a tape can have side effects.
 * @param {string} output
 */
export function isTerminal(output) {
  if (isStdout(output)) return isTerminalDescriptor(1)
  return Boolean(statIfExists(output)?.isCharacterDevice()) && /^\/dev\/(tty|pts\/|console)/.test(realpathSync(output))
}

const getArgsAfterPasswordFlag = () =>
  process.argv.filter((_, index, argv) => ['-p', '--password'].includes(argv[index - 1]))

/**
 * Validates a command's input names. Defaults to standard input if there are none.
 * @param {string[]} args
 * @param {{ containers: boolean }} kind Whether the inputs are encrypted. If so, a terminal as standard input is an error.
 * @returns {string[]}
 */
export function resolveInputs(args, { containers }) {
  const inputs = args.length > 0 ? args : ['-']
  const stdinCount = inputs.filter(isStdin).length
  if (inputs.includes('')) throw new UsageError('The name of an input is empty. Check for an unset shell variable.')
  // A password typed after -p would otherwise be printed as the name of a missing file.
  if (
    getArgsAfterPasswordFlag().some(
      (argument) => inputs.includes(argument) && !isAddress(argument) && !statIfExists(argument),
    )
  ) {
    throw new UsageError('-p takes no value, and no file has the name that follows it. Type the password when asked.')
  }
  if (stdinCount > 1) throw new UsageError('Standard input can be read only once.')
  if (stdinCount && containers && isTerminalDescriptor(0))
    throw new UsageError('No input was given. Name a file, or pipe one in.')
  return inputs
}

/**
 * Splits the arguments of a command with `--exec` at `--`. The separator is required: without it, a flag for the child
 * command, such as `-f`, would be parsed as a chunkcrypt flag.
 * @param {string[]} args
 * @returns {{ inputs: string[], command: string[] }} `command` is empty if there is none.
 */
export function splitAtCommand(args) {
  const separatorIndex = process.argv.indexOf('--')
  const command = separatorIndex < 0 ? [] : process.argv.slice(separatorIndex + 1)
  return { inputs: args.slice(0, args.length - command.length), command }
}

/** @type {(name: string, flags: S3Flags) => Promise<IoTarget>} */
async function resolveTarget(name, { singleWriter, dropUnreadableAttributes }) {
  if (!isAddress(name)) return name
  return openAddress(name, { singleWriter, ...(dropUnreadableAttributes && { dropUnreadableAttributes }) })
}

/**
 * @param {string} input A path, an address or `-`.
 * @param {S3Flags} [flags] For a command that modifies its input.
 * @returns {Promise<IoTarget>}
 */
export async function resolveSource(input, flags = {}) {
  if (isStdin(input)) return { fd: 0, name: 'standard input' }
  return resolveTarget(input, flags)
}

/**
 * Like `resolveSource`, but rejects a directory or bucket prefix with an error that suggests -R.
 * @param {string} input
 * @param {S3Flags} [flags]
 * @returns {Promise<IoTarget>}
 */
export async function resolveContainerSource(input, flags) {
  if (!isDirectory(input) && !isBucketPrefix(input)) return resolveSource(input, flags)
  throw new ChunkcryptError(
    'IO_FAILED',
    `${quote(redactAddress(input))} is a directory. Name a file, or add -R for all of them.`,
  )
}

/** @param {string} output */
const createExistsError = (output) => new ChunkcryptError('EXISTS', `${quote(redactAddress(output))} already exists.`)

/** Resolves the output of each input, and prevents an output from overwriting an input, a key file or another output. */
export class OutputResolver {
  #outputFlag
  #directory
  #getDefaultName
  #overwrite
  #singleWriter
  #guard
  /** @type {Set<string>} */
  #writtenAddresses = new Set()

  /**
   * @param {string[]} inputs
   * @param {KeyFlags & CommonFlags & { output?: string, excludeFrom?: string[] }} flags
   * @param {object} naming
   * @param {(input: string) => string | Promise<string>} naming.getDefaultName Returns an input's output when `-o`
   *   names no file.
   * @param {boolean} [naming.canJoin] Whether all inputs may be written to one output.
   * @param {(realPath: string) => Promise<boolean>} [naming.isInput] Identifies inputs that `inputs` does not name.
   */
  constructor(inputs, flags, { getDefaultName, canJoin, isInput }) {
    const { output, force = false } = flags
    if (output && isWebAddress(output))
      throw new UsageError('A web address can only be read. Write to a file or s3://.')
    this.#outputFlag = output
    this.#directory = output !== undefined && (isBucketPrefix(output) || isDirectory(output)) ? output : undefined
    this.#getDefaultName = getDefaultName
    this.#overwrite = force
    this.#singleWriter = flags.singleWriter
    const inputFiles = inputs.filter((name) => !isAddress(name)).map((name) => (isStdin(name) ? { fd: 0 } : name))
    this.#guard = new OutputGuard([...inputFiles, ...getKeyPaths(flags), ...(flags.excludeFrom ?? [])], isInput)
    /** Whether several inputs go into one output. */
    this.joinsInputs = output !== undefined && !this.#directory && inputs.length > 1
    if (output !== undefined && !this.#directory && ((this.joinsInputs && !canJoin) || /[/\\]$/.test(output))) {
      const advice = isAddress(output) ? 'End it with a slash.' : 'Create it, or omit -o.'
      throw new UsageError(`${quote(redactAddress(output))} is not a directory, and -o needs one here. ${advice}`)
    }
    if (output === undefined ? inputs.some(isStdin) : isStdout(output)) {
      reserveStdout()
      this.#guard.reserveDescriptor(1)
    }
  }

  /**
   * @param {string} input
   * @returns {Promise<string>} A path, an address or `-`.
   */
  async resolveName(input) {
    if (this.#outputFlag !== undefined && !this.#directory) return this.#outputFlag
    if (isStdin(input) && !this.#directory) return '-'
    const stats = statIfExists(input)
    if (isStdin(input) || (stats && !stats.isFile() && !stats.isDirectory())) {
      throw new UsageError('The output cannot be named after a pipe or a device. Specify it with -o FILE.')
    }
    const name = await this.#getDefaultName(input)
    if (!this.#directory) return name
    return isAddress(this.#directory)
      ? this.#directory.replace(/\/?$/, '/') + basename(name)
      : joinLocalPath(resolveParentSegments(this.#directory), basename(name))
  }

  /**
   * Throws for a missing input or an existing output, so that the error precedes the password prompt.
   * @param {string} input
   */
  async checkPaths(input) {
    try {
      if (!isStdin(input) && !isAddress(input)) statSync(input)
    } catch (error) {
      if (hasCode(error, 'ENOENT'))
        throw new ChunkcryptError(
          'NOT_FOUND',
          `Cannot read ${quote(input)}: there is no such file or directory. Check the path.`,
        )
    }
    const output = await this.resolveName(input)
    if (!this.#overwrite && !isStdout(output) && statIfExists(output)?.isFile()) {
      throw createExistsError(output)
    }
  }

  /**
   * @param {string} output From `resolveName`.
   * @returns {Promise<boolean>} Whether a write to `output` may replace a file or an object.
   */
  async mayReplace(output) {
    if (!this.#overwrite || isStdout(output)) return false
    if (!isAddress(output)) return Boolean(statIfExists(output)?.isFile())
    const { store, id } = await openAddress(output)
    // Write-only credentials cannot tell whether the object exists.
    return store.read(id, { length: 0 }).then(
      () => true,
      (error) => !hasCode(error, 'NOT_FOUND'),
    )
  }

  /**
   * @template Result
   * @param {string} output From `resolveName`.
   * @param {(destination: IoTarget, overwriteOptions: { overwrite: boolean }) => Promise<Result>} writeContent
   * @returns {Promise<Result>}
   */
  async write(output, writeContent) {
    const overwriteOptions = { overwrite: this.#overwrite }
    if (!isAddress(output)) {
      const destination = isStdout(output) ? { fd: 1, name: 'standard output' } : output
      return this.#guard.write(destination, () => writeContent(destination, overwriteOptions))
    }
    // Every address of a run is the value of -o plus a base name, so equal keys have equal addresses. An address is
    // recorded before its write, because a write that fails may have been published.
    if (this.#writtenAddresses.has(output)) throw createDuplicateOutputError(quote(redactAddress(output)))
    this.#writtenAddresses.add(output)
    const destination = await resolveTarget(output, { singleWriter: this.#singleWriter })
    return writeContent(destination, overwriteOptions).catch((error) => {
      // A store's error names the id, but the user specified an address.
      throw hasCode(error, 'EXISTS') ? createExistsError(output) : error
    })
  }
}
