import { once } from 'node:events'
import { Option } from 'commander'
import { OutputGuard } from '../../container/output-guard.js'
import { hasCode } from '../../errors.js'
import { redactAddress, isAddress } from '../addresses.js'
import { addSelectionFlags, parseSelection } from '../archive-flags.js'
import { FailureReporter, UsageError } from '../failures.js'
import { addReadFlags, createAllowChangedOption, parseTextFlag } from '../flags.js'
import { getKeyPaths, loadLibraryOptions } from '../keys.js'
import { isStdin, resolveInputs, resolveSource } from '../paths.js'
import { onInterrupt } from '../signals.js'
import { printJson, reserveStdout, getStandardStream, warn, withProgress } from '../terminal.js'

/** @import { Command } from 'commander' */
/** @import { PatternFlags } from '../archive-flags.js' */
/** @import { ReadFlags } from '../flags.js' */

/**
 * @typedef {{ directory?: string, toStdout?: boolean, sameOwner?: boolean, xattrs?: boolean, salvage?: boolean,
 *   allowChanged?: boolean }} ExtractFlags
 */

/** @param {Command} command */
export function defineCommand(command) {
  command
    .summary('restore an encrypted directory, or a part of it')
    .description('Extracts an encrypted tar, or only the given paths of it. It seeks past the rest.')
    .argument('<archive>')
    .option('-C, --directory <directory>', 'where to extract (default: the current directory)', parseTextFlag)
    .addOption(
      new Option('-O, --to-stdout', "write the files' contents to standard output").conflicts([
        'directory',
        'sameOwner',
        'xattrs',
      ]),
    )
    .option('--same-owner', 'restore owners, set-id bits, capabilities and devices (needs root)')
    .option('--no-xattrs', 'do not restore extended attributes and ACLs')
    .option('--salvage', 'go on past damage: restore every whole file, and name the others')
    .addOption(createAllowChangedOption())
  addReadFlags(addSelectionFlags(command), { force: 'replace existing files' })
}

function createStdoutDestination() {
  const stdout = getStandardStream('stdout')
  reserveStdout()
  return { write: (/** @type {Uint8Array} */ bytes) => stdout.write(bytes) || once(stdout, 'drain') }
}

/**
 * Returns a function that rewrites damage errors. It suggests "extract --salvage" instead of "decrypt --salvage", once
 * per run. One damaged chunk often fails both a file and the next header, so a repeated message is replaced.
 * @param {ExtractFlags} flags
 * @returns {(error: any, isFatal: boolean) => unknown}
 */
function createDamageErrorMapper({ salvage }) {
  /** @type {string | undefined} */
  let lastDamageMessage
  let shouldSuggestSalvage = !salvage
  return (error, isFatal) => {
    if (!hasCode(error, 'HEADER_DAMAGED', 'CHUNK_DAMAGED', 'END_DAMAGED', 'TRUNCATED', 'BAD_ARCHIVE')) return error
    let { message } = error
    if (isFatal && message === lastDamageMessage) message = 'Nothing after that point is extracted.'
    else if (shouldSuggestSalvage && !hasCode(error, 'HEADER_DAMAGED', 'BAD_ARCHIVE')) {
      message += ' "extract --salvage" restores every whole file.'
      shouldSuggestSalvage = false
    }
    lastDamageMessage = error.message
    return Object.assign(new Error(message), { code: error.code, range: error.range })
  }
}

/**
 * @param {string} archive
 * @param {string[]} paths
 * @param {ReadFlags & PatternFlags & ExtractFlags} flags
 * @returns {Promise<number>}
 */
export async function runCommand(archive, paths, flags) {
  const [input] = resolveInputs([archive], { containers: true })
  const { directory = '.', force: overwrite, toStdout, sameOwner, xattrs, salvage } = flags
  if (isAddress(directory))
    throw new UsageError('-C takes a local directory: plaintext is never written to an address.')
  const name = redactAddress(input)
  const destination = toStdout ? createStdoutDestination() : directory
  const failures = new FailureReporter(flags)
  const mapError = createDamageErrorMapper(flags)
  /** @type {(error: unknown, path: string) => void} */
  const onError = (error, path) => failures.add(path, mapError(error, false))
  const extractOptions = {
    ...parseSelection(paths, flags),
    overwrite,
    sameOwner,
    xattrs,
    salvage,
    allowChanged: flags.allowChanged,
    keep: getKeyPaths(flags),
  }
  const options = { ...(await loadLibraryOptions(flags)), ...extractOptions, onError, onWarning: warn }
  const source = await resolveSource(input)
  const { extractArchive } = await import('../../archive/extract-archive.js')
  // Aborting stops the workers that write files, before the temporary files are removed.
  const abortController = new AbortController()
  onInterrupt(() => abortController.abort())
  const progressOptions = { name, summary: `Extracted from ${name}`, flags, hideProgressBar: toStdout }
  const runExtraction = () =>
    withProgress(progressOptions, (onProgress) =>
      extractArchive(source, destination, { ...options, onProgress, signal: abortController.signal }),
    )
  const guard = new OutputGuard([isStdin(input) ? { fd: 0 } : input, ...extractOptions.keep])
  const extraction = toStdout ? guard.write({ fd: 1, name: 'standard output' }, runExtraction) : runExtraction()
  const result = await extraction.catch((error) => failures.add(input, mapError(error, true)))
  if (flags.json && result) {
    printJson({
      input: name,
      ok: failures.count === 0,
      output: toStdout ? '-' : directory,
      ...result,
      failed: failures.count,
    })
  }
  return failures.exitCode
}
