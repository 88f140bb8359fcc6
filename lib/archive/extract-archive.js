import { copyOptions, createTypeError } from '../arguments.js'
import { withGuardedCallbacks } from '../callbacks.js'
import { createWriteFunction } from '../container/destinations.js'
import { withInput } from '../container/inputs.js'
import { getPoolWorkers } from '../engine/pool.js'
import { ChunkcryptError, quote } from '../errors.js'
import { checkFileList, toDirectoryPath } from '../fs/directory-path.js'
import { formatPath } from '../fs/names.js'
import { getFileIdentities } from '../fs/walk.js'
import { getKeyFilePaths } from '../keys/key.js'
import { describeSource } from './reading/source.js'
import { DamagedArchive } from './reading/damaged-archive.js'
import { Destination } from './restoring/destination.js'
import { EncryptedArchive } from './reading/encrypted-archive.js'
import { Extraction } from './restoring/extraction.js'
import { truncateLongName } from './entry-names.js'
import { createIncompleteError, describeProblem, isOnlyChanged } from './problems.js'
import { parseArchiveOptions } from './reading/options.js'
import { OutcomeTracker } from './restoring/outcome-tracker.js'
import { SmallFiles } from './restoring/small-files.js'

/** @import { ArchiveSource } from './reading/source.js' */
/** @import { Writer } from './restoring/to-writer.js' */
/** @import { Problem } from './problems.js' */
/** @import { ListOptions } from './reading/options.js' */

/**
 * @typedef {object} RestoreOptions
 * @property {boolean} [overwrite] Default false.
 * @property {boolean} [sameOwner] Restores owners, and with them set-id bits, devices, and the extended attributes
 *   `security.*` and `trusted.*`. It needs root.
 * @property {boolean} [xattrs] Default true. If false, extended attributes and ACLs are not restored.
 * @property {boolean} [allowChanged] A file that only changed while it was archived is restored with a warning.
 * @property {boolean} [salvage] Continues after damage. Requires `onError`, whose last call summarizes the damage.
 * @property {(string | URL | { fd: number })[]} [keep] Files that are never replaced, in addition to the archive itself.
 * @property {(progress: { done: number, total?: number }) => void} [onProgress]
 */

/** @typedef {ListOptions & RestoreOptions} ExtractOptions */

const RESTORE_OPTIONS = ['overwrite', 'sameOwner', 'xattrs', 'allowChanged', 'salvage', 'keep', 'onProgress']

/**
 * @param {string | URL | Writer} destination
 * @returns {string | Writer}
 */
function checkDestination(destination) {
  if (!destination || typeof destination !== 'object') return toDirectoryPath('destination', destination)
  if ('pipe' in destination) {
    throw createTypeError('destination', 'a directory, or { write } with a write that can be awaited', destination)
  }
  return 'write' in destination
    ? { write: createWriteFunction(destination) }
    : toDirectoryPath('destination', destination)
}

/**
 * @param {ArchiveSource} source
 * @param {string | URL | Writer} destination
 * @param {ExtractOptions} options
 */
async function extract(source, destination, options) {
  const { readOptions, selection, onWarning, reportError } = parseArchiveOptions(options, RESTORE_OPTIONS)
  const { overwrite = false, sameOwner = false, xattrs = true, allowChanged, salvage, onProgress } = options
  const keep = checkFileList('keep', options.keep)
  const { signal } = readOptions
  if (salvage && !options.onError)
    throw new TypeError('"salvage" needs "onError", which receives the names of lost files')
  const directoryOrWriter = checkDestination(destination)
  const { file } = describeSource(source)
  const protectedFiles = [...(file ? [file] : []), ...keep, ...getKeyFilePaths(readOptions.key)]
  const protectedIdentities = getFileIdentities(protectedFiles, ['statSync', 'lstatSync'])

  /** @type {Problem | undefined} Without `onError`, it is thrown last, so that all other entries are restored. */
  let firstProblem
  /** @type {(problem: Problem) => boolean} */
  const isAllowed = (problem) => Boolean(allowChanged) && isOnlyChanged(problem)
  /** @param {Problem} problem */
  function onProblem(problem) {
    if (isAllowed(problem)) onWarning?.(describeProblem(problem))
    else if (options.onError) reportError(createIncompleteError(problem), formatPath(truncateLongName(problem.name)))
    else firstProblem ??= problem
  }

  const archive = salvage ? new DamagedArchive(source, readOptions) : new EncryptedArchive(source, readOptions)
  /** @type {Destination | Writer} */
  let output
  const tracker = new OutcomeTracker({
    wrapError: (error, name) => ('wrapError' in output ? output.wrapError(error, name) : error),
    onError: (name, error) => reportError(error, formatPath(truncateLongName(name))),
    signal,
  })
  const smallFiles = new SmallFiles(getPoolWorkers(readOptions.pool), {
    onFailure: (entry, error) => tracker.reportDeferredFailure(entry, error),
    getProgress: () => archive.progress,
  })
  const stopWorkers = () => smallFiles.stop()
  await archive.open()
  try {
    signal?.addEventListener('abort', stopWorkers)
    const destinationOptions = { overwrite, sameOwner, xattrs, keep: protectedIdentities, smallFiles, onWarning }
    output =
      typeof directoryOrWriter === 'string'
        ? await Destination.create(directoryOrWriter, {
            ...destinationOptions,
            onError: (name, error) => tracker.fail(name, error),
            onDiscard: (entry) => tracker.subtractEntry(entry),
            isRecordLost: (offset) => archive instanceof DamagedArchive && archive.isRecordLost(offset),
            hasTrailingChecksum: () => archive instanceof EncryptedArchive && archive.hasTrailingChecksum,
          })
        : directoryOrWriter
    await new Extraction({
      archive,
      selection,
      output,
      tracker,
      onProblem,
      isAllowed,
      onWarning,
      onProgress,
      signal,
    }).run()
  } finally {
    signal?.removeEventListener('abort', stopWorkers)
    await archive.close()
  }

  const damage = archive instanceof DamagedArchive ? archive.error : undefined
  // If entries were lost with their names, an unmatched path may have been in the damaged range.
  const mayBeLost = damage && archive instanceof DamagedArchive && archive.hasUnnamedLosses
  for (const { text, error } of selection.getUnmatched()) {
    const message = `${quote(text)} is not in the readable part of the archive.`
    reportError(mayBeLost ? new ChunkcryptError(damage.code, message) : error, text)
  }
  if (damage) reportError(damage, archive.name)
  if (firstProblem) throw createIncompleteError(firstProblem)
  return tracker.totals
}

/**
 * Restores all or part of an encrypted tar. Writes nothing outside the directory, and creates each file atomically.
 * Rejects if the rest of the archive is unreadable or the disk is full. A selected file that the archive records as
 * incomplete or missing is an error with the code `INCOMPLETE`, and never replaces an existing file.
 * @param {ArchiveSource} source
 * @param {string | URL | { write: (bytes: Uint8Array) => unknown }} destination A directory, which is created if missing,
 *   or a writer that receives the concatenated file contents. Each `write` is awaited.
 * @param {ExtractOptions} options
 * @returns {Promise<{ entries: number, size: number }>} The entry count and byte count restored.
 */
export function extractArchive(source, destination, options) {
  options = copyOptions(options)
  return withInput(source, { container: true }, (acquiredSource) =>
    withGuardedCallbacks(options, ['onError', 'onWarning', 'onProgress'], (guardedOptions) =>
      extract(acquiredSource, destination, guardedOptions),
    ),
  )
}
