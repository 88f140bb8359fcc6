import { copyOptions } from '../arguments.js'
import { CallbackGuard } from '../callbacks.js'
import { iterateInput } from '../container/inputs.js'
import { quote } from '../errors.js'
import { formatEscapedPath, formatPath } from '../fs/names.js'
import { EncryptedArchive } from './reading/encrypted-archive.js'
import { createNameLimitError, truncateLongName } from './entry-names.js'
import { createIncompleteError } from './problems.js'
import { parseArchiveOptions } from './reading/options.js'
import { Selection } from './reading/selection.js'
import { getModifiedDate } from './tar/blocks.js'
import { createUnsupportedEntryError } from './tar/unsupported.js'

/** @import { ArchiveSource } from './reading/source.js' */
/** @import { Problem } from './problems.js' */
/** @import { ListOptions } from './reading/options.js' */
/** @import { Row } from './tar/index-format.js' */

/**
 * Entry fields are controlled by the archive's author. Treat them as untrusted input.
 * @typedef {object} ArchiveEntry
 * @property {string} path Has no leading or trailing slash. May contain `..`. A non-UTF-8 byte is escaped as `\xe9`.
 * @property {string} displayPath Safe to print, and unique per name. The `paths` option accepts this form.
 * @property {'file' | 'folder' | 'symlink' | 'hardlink' | 'fifo' | 'device' | 'unknown'} type
 * @property {number} size Holes included.
 * @property {number} mode
 * @property {Date} modified
 * @property {number} [uid]
 * @property {number} [gid]
 * @property {string} [user]
 * @property {string} [group]
 * @property {string} [target] What a link points to.
 * @property {string} [displayTarget]
 * @property {{ kind: 'character' | 'block', major: number, minor: number }} [device]
 */

/**
 * @param {Row} row
 * @returns {ArchiveEntry}
 */
function toArchiveEntry(row) {
  const { name, type, size, mode, uid, gid, user, group, target, device } = row
  const isLink = type === 'symlink' || type === 'hardlink'
  return {
    path: formatPath(name),
    displayPath: formatEscapedPath(name),
    type,
    size,
    mode,
    modified: getModifiedDate(row),
    uid,
    gid,
    user: formatPath(user) || undefined,
    group: formatPath(group) || undefined,
    target: isLink ? formatPath(target) : undefined,
    displayTarget: isLink ? formatEscapedPath(target) : undefined,
    ...(device && { device: { kind: device.kind, major: device.major, minor: device.minor } }),
  }
}

/**
 * @param {ArchiveSource} source
 * @param {ListOptions} options
 */
async function* listEntries(source, options) {
  const guard = new CallbackGuard()
  const { readOptions, selection, onWarning, reportError } = parseArchiveOptions(
    guard.wrapOptions(options, ['onError', 'onWarning']),
  )
  // Problems are matched apart from entries, so that a path which the archive records as missing is still "not found".
  const problemSelection = new Selection(options)
  /** @param {Problem} problem */
  const onProblem = (problem) =>
    problemSelection.isAffectedBy(problem) && onWarning?.(createIncompleteError(problem).message)
  const archive = new EncryptedArchive(source, readOptions)
  await archive.open()
  try {
    for await (const row of archive.list({ onWarning, onProblem })) {
      readOptions.signal?.throwIfAborted()
      const limitError = createNameLimitError(row.name)
      if (limitError) reportError(limitError, formatPath(truncateLongName(row.name)))
      else if (selection.isSelected(row.name)) {
        const entry = toArchiveEntry(row)
        yield entry
        if (row.type === 'unknown')
          reportError(
            createUnsupportedEntryError(`${quote(formatPath(row.name))} is`, row.unsupportedReason),
            entry.path,
          )
      }
    }
    for (const { text, error } of selection.getUnmatched()) reportError(error, text)
    await guard.waitForCalls(readOptions.signal)
  } finally {
    await archive.close()
  }
}

/**
 * Yields the entries of an encrypted tar, which may be compressed with gzip or zstd. Reads only the index if there is one.
 * Calls `onWarning` for each file that the archive records as incomplete or missing.
 * @param {ArchiveSource} source
 * @param {ListOptions} options
 * @returns {AsyncGenerator<ArchiveEntry, void>}
 */
export function listArchive(source, options) {
  options = copyOptions(options)
  return iterateInput(source, { container: true }, (acquiredSource) => listEntries(acquiredSource, options))
}
