import { copyOptions } from '../arguments.js'
import { withGuardedCallbacks } from '../callbacks.js'
import { withInput } from '../container/inputs.js'
import { ChunkcryptError, quote } from '../errors.js'
import { toDirectoryPath } from '../fs/directory-path.js'
import { formatEscapedPath, formatPath } from '../fs/names.js'
import { getNativeFilesUnavailableReason } from '../native/files.js'
import { Comparison } from './comparing/comparison.js'
import { truncateLongName } from './entry-names.js'
import { createIncompleteError, describeProblem, isOnlyChanged } from './problems.js'
import { EncryptedArchive } from './reading/encrypted-archive.js'
import { parseArchiveOptions } from './reading/options.js'

/** @import { DifferenceKind } from './comparing/comparison.js' */
/** @import { Problem } from './problems.js' */
/** @import { ListOptions } from './reading/options.js' */
/** @import { ArchiveSource } from './reading/source.js' */

/**
 * @typedef {object} ComparisonSettings
 * @property {boolean} [xattrs] Default true. If false, extended attributes and ACLs are not compared.
 * @property {boolean} [allowChanged] A file that only changed while it was archived is a warning, and not `INCOMPLETE`.
 * @property {(progress: { done: number, total?: number }) => void} [onProgress]
 */

/** @typedef {ListOptions & ComparisonSettings} CompareOptions */
/** @typedef {{ path: string, displayPath: string, kinds: DifferenceKind[] }} Difference */
/** @typedef {{ equal: boolean, entries: number, size: number, differences: Difference[] }} CompareResult */

/**
 * @param {ArchiveSource} source
 * @param {string | URL} directory
 * @param {CompareOptions} options
 * @returns {Promise<CompareResult>}
 */
async function compare(source, directory, options) {
  const parsedOptions = parseArchiveOptions(options, ['xattrs', 'allowChanged', 'onProgress'])
  const { readOptions, selection, onWarning } = parsedOptions
  const { xattrs = true, allowChanged } = options
  let hasFailed = false
  /** @type {(name: string, error: unknown) => void} */
  function reportError(name, error) {
    hasFailed = true
    parsedOptions.reportError(error, name)
  }
  /** @type {(name: string, error: unknown) => void} */
  const onError = (name, error) => reportError(formatPath(truncateLongName(name)), error)
  /** @param {Problem} problem */
  function onProblem(problem) {
    if (allowChanged && isOnlyChanged(problem)) onWarning?.(describeProblem(problem))
    else onError(problem.name, createIncompleteError(problem))
  }

  const archive = new EncryptedArchive(source, readOptions)
  const unavailableReason = xattrs ? getNativeFilesUnavailableReason() : undefined
  const comparison = new Comparison(archive, toDirectoryPath('directory', directory), {
    xattrs: xattrs && !unavailableReason,
    onError,
    onProblem,
    onProgress: options.onProgress,
    signal: readOptions.signal,
  })
  const listener = {
    onWarning,
    onUnexpectedEnd: (/** @type {Error} */ error) => reportError(archive.name, error),
    onProblem: (/** @type {Problem} */ problem) => selection.isAffectedBy(problem) && onProblem(problem),
  }
  await archive.open()
  try {
    for await (const entry of selection.readEntries(archive, listener)) await comparison.add(entry)
    await comparison.compareHardlinks()
  } finally {
    await archive.close()
  }

  for (const { text, error } of selection.getUnmatched()) reportError(text, error)
  if (comparison.totals.entries === 0 && !hasFailed) {
    const message = `${quote(archive.name)} has no selected entry, so nothing was compared. Check the patterns.`
    reportError(archive.name, new ChunkcryptError('NOT_FOUND', message))
  }
  if (unavailableReason) {
    const message = `Extended attributes and ACLs were not compared, because ${unavailableReason}.`
    reportError(archive.name, new ChunkcryptError('IO_FAILED', `${message} To compare without them, use --no-xattrs.`))
  }
  const differences = Array.from(comparison.differences, ([name, kinds]) => ({
    path: formatPath(name),
    displayPath: formatEscapedPath(name),
    kinds,
  }))
  return { equal: !hasFailed && differences.length === 0, ...comparison.totals, differences }
}

/**
 * Compares each selected entry of an encrypted tar with the file of its name below `directory`: type, contents, mode,
 * owner, mtime, links, extended attributes and ACLs. Files that the archive lacks are not examined. Anything that cannot
 * be compared is an error.
 * @param {ArchiveSource} source
 * @param {string | URL} directory
 * @param {CompareOptions} options
 * @returns {Promise<CompareResult>} `equal` is true only if nothing differs and `onError` was never called.
 */
export function compareArchive(source, directory, options) {
  options = copyOptions(options)
  return withInput(source, { container: true }, (acquiredSource) =>
    withGuardedCallbacks(options, ['onError', 'onWarning', 'onProgress'], (guardedOptions) =>
      compare(acquiredSource, directory, guardedOptions),
    ),
  )
}
