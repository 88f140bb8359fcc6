// Helpers for the commands that operate on trees: `import`, `serve`, and those with -R.

import { ChunkcryptError } from '../errors.js'
import { isTerminalDescriptor } from '../fs/descriptors.js'
import { redactAddress, isAddress, openPrefix } from './addresses.js'
import { FailureReporter, hasCode, UsageError } from './failures.js'
import { resolveInputs, isWebAddress, statIfExists } from './paths.js'
import { runWithGracefulAbort } from './signals.js'
import { print, printJson, quote, warn, withProgress } from './terminal.js'

/** @import { Tree, TreeFile, TreeOptions } from '../tree/index.js' */
/** @import { CommonFlags } from './flags.js' */

const SKIP_REASONS = {
  symlink: 'is a symbolic link',
  special: 'is not a regular file',
  keyFile: 'is a key file',
  otherName: 'is not a container',
  container: 'is a container already',
  inDestination: 'is inside the destination',
  temporary: 'is a temporary file or a lock of a chunkcrypt run',
}

/**
 * Rejects names that cannot be trees, so that the error precedes the password prompt.
 * @param {string[]} names Directories or bucket prefixes.
 * @returns {string[]} The same names.
 */
export function validateTreeNames(names) {
  if (names.length === 0) throw new UsageError('-R needs a directory, or s3://BUCKET/PREFIX.')
  for (const name of resolveInputs(names, { containers: true })) {
    if (isWebAddress(name)) throw new UsageError('A web server cannot be listed. Specify a directory or s3://.')
    if (statIfExists(name)?.isDirectory() === false) throw new UsageError(`${quote(name)} is not a directory.`)
  }
  return names
}

/**
 * @param {string} name
 * @param {CommonFlags} flags
 * @returns {Promise<Tree>}
 */
export const openTree = async (name, { singleWriter, dropUnreadableAttributes }) =>
  isAddress(name) ? (await openPrefix(name, { singleWriter, dropUnreadableAttributes })).store : name

/**
 * The library's error for an empty tree cannot include the address, because it receives only a store.
 * @param {string} prefix
 */
function createEmptyPrefixError(prefix) {
  const advice = 'Check the name: -R takes a whole directory, not one object or a partial name.'
  return new ChunkcryptError('NOT_FOUND', `There is no .ccr file or other container below ${quote(prefix)}. ${advice}`)
}

/**
 * @template Report
 * @typedef {object} TreeCommand
 * @property {(tree: Tree, options: TreeOptions) => Promise<Report>} run
 * @property {(report: Report) => string} formatTotals Returns the prefix of the summary line.
 * @property {(name: string, file: TreeFile) => void} [onDone] Called for each file that has a result.
 * @property {boolean} [isCheck] A successful check prints its totals only on a terminal, so that cron sends no mail.
 * @property {boolean} [isImport] The inputs are plaintext, so `run` receives their names instead of opened trees.
 * @property {object} [fields] Additional fields for the JSON summary line.
 */

/**
 * Runs an operation on each tree. Reports each failed or skipped file, and prints the totals after each tree.
 * @template {import('../tree/index.js').TreeReport<never>} Report
 * @param {string[]} inputs
 * @param {CommonFlags & { bindIds?: boolean }} flags
 * @param {TreeCommand<Report>} command
 * @returns {Promise<number>} The exit code.
 */
export async function forEachTree(inputs, flags, { run, formatTotals, isCheck, onDone, isImport, fields }) {
  const failures = new FailureReporter(flags)
  for (const rawInput of inputs) {
    const input = redactAddress(rawInput)
    /** @param {TreeFile} file */
    function onFile(file) {
      const { id, isMisnamed, error, reason } = file
      const path = file.path ?? `${input.replace(/\/?$/, '/')}${id}${isMisnamed ? '' : '.ccr'}`
      if (file.outcome === 'failed') failures.add(path, error)
      else if (file.result) onDone?.(path, file)
      else if (reason) warn(`${quote(path)} ${SKIP_REASONS[reason]}, and is left out.`)
    }
    try {
      const initialFailureCount = failures.count
      const tree = isImport ? rawInput : await openTree(rawInput, flags)
      const report = await withProgress({ name: input, flags }, (onProgress) =>
        runWithGracefulAbort(tree, (signal) => run(tree, { bindIds: flags.bindIds, onFile, onProgress, signal })),
      )
      const failed = failures.count - initialFailureCount
      const shouldPrintTotals =
        !flags.quiet && (!isCheck || failed > 0 || isTerminalDescriptor(1) || isTerminalDescriptor(2))
      if (flags.json) printJson({ input, ok: failed === 0, ...fields, ...report, failed })
      else if (shouldPrintTotals) print(`${formatTotals(report)}, ${report.leftOut} left out, ${failed} failed`)
    } catch (error) {
      failures.add(
        input,
        isAddress(rawInput) && !isImport && hasCode(error, 'NOT_FOUND') ? createEmptyPrefixError(input) : error,
      )
    }
  }
  return failures.exitCode
}

/**
 * Returns a callback that prints, for each file of a tree, the same line as for a single input.
 * @param {CommonFlags} flags
 * @param {(name: string, file: TreeFile) => void} [printLine] Prints the line when --json is not set.
 * @returns {(name: string, file: TreeFile) => void}
 */
export const createFileReporter = (flags, printLine) => (input, file) =>
  flags.json ? printJson({ input, ok: true, ...file.result }) : printLine?.(input, file)
