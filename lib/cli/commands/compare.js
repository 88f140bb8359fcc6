import { isAddress, redactAddress } from '../addresses.js'
import { addSelectionFlags, parseSelection } from '../archive-flags.js'
import { combineExitCodes, EXIT_CODES, FailureReporter, UsageError } from '../failures.js'
import { addReadFlags, createAllowChangedOption, parseTextFlag } from '../flags.js'
import { loadLibraryOptions } from '../keys.js'
import { isDirectory, resolveInputs, resolveSource } from '../paths.js'
import { print, printJson, quote, warn, withProgress } from '../terminal.js'

/** @import { Command } from 'commander' */
/** @import { PatternFlags } from '../archive-flags.js' */
/** @import { ReadFlags } from '../flags.js' */

/** @param {Command} command */
export function defineCommand(command) {
  command
    .summary('check an encrypted directory against the disk')
    .description(
      'Compares the content, mode, owner, time, links and attributes of each entry with the disk, and exits with 1 if ' +
        'anything differs.',
    )
    .argument('<archive>')
    .option('-C, --directory <directory>', 'where the entries are (default: the current directory)', parseTextFlag)
    .option('--no-xattrs', 'do not compare extended attributes and ACLs')
    .addOption(createAllowChangedOption())
  addReadFlags(addSelectionFlags(command))
}

/**
 * @param {string} archive
 * @param {string[]} paths
 * @param {ReadFlags & PatternFlags & { directory?: string, xattrs?: boolean, allowChanged?: boolean }} flags
 * @returns {Promise<number>}
 */
export async function runCommand(archive, paths, flags) {
  const [input] = resolveInputs([archive], { containers: true })
  const { directory = '.', xattrs, allowChanged } = flags
  if (isAddress(directory) || !isDirectory(directory))
    throw new UsageError(`-C takes a local directory, and ${quote(redactAddress(directory))} is not one.`)
  const name = redactAddress(input)
  const failures = new FailureReporter(flags)
  /** @type {(error: unknown, path: string) => void} */
  const onError = (error, path) => failures.add(path, error)
  const compareOptions = { ...parseSelection(paths, flags), xattrs, allowChanged, onError, onWarning: warn }
  const options = { ...(await loadLibraryOptions(flags)), ...compareOptions }
  const source = await resolveSource(input)
  const { compareArchive } = await import('../../archive/compare-archive.js')
  const result = await withProgress({ name, summary: `Compared ${name}`, flags }, (onProgress) =>
    compareArchive(source, directory, { ...options, onProgress }),
  ).catch((error) => failures.add(input, error))
  if (!result) return failures.exitCode

  const { equal, entries, size, differences } = result
  if (flags.json) printJson({ input: name, ok: equal, entries, size, differences, failed: failures.count })
  else {
    for (const { displayPath, kinds } of differences)
      print(
        `${displayPath}: ${kinds[0] === 'missing' ? 'is missing' : `differs in ${kinds.join(', ').replace('links', 'hard links')}`}`,
      )
    if (!flags.quiet) print(`${entries} compared, ${differences.length} differ, ${failures.count} failed`)
  }
  // In order of precedence: damage, a difference, an incomplete archive.
  return combineExitCodes(failures.exitCode, differences.length > 0 ? EXIT_CODES.other : EXIT_CODES.done)
}
