import { once } from 'node:events'
import { addSelectionFlags, parseSelection } from '../archive-flags.js'
import { FailureReporter } from '../failures.js'
import { addReadFlags } from '../flags.js'
import { loadLibraryOptions } from '../keys.js'
import { resolveInputs, resolveSource } from '../paths.js'
import { print, printJson, getStandardStream, warn } from '../terminal.js'

/** @import { Command } from 'commander' */
/** @import { ArchiveEntry } from '../../archive/index.js' */
/** @import { PatternFlags } from '../archive-flags.js' */
/** @import { ReadFlags } from '../flags.js' */

/** @param {Command} command */
export function defineCommand(command) {
  command
    .summary('list an encrypted directory')
    .description('Lists the entries of an encrypted tar. If it has an index, only that is read.')
    .argument('<archive>')
    .option('-l, --long', 'show modes, owners, sizes, times (UTC) and the targets of links')
  addReadFlags(addSelectionFlags(command))
}

/** @type {Partial<Record<ArchiveEntry['type'], string>>} */
const TYPE_LETTERS = { file: '-', folder: 'd', symlink: 'l', hardlink: 'h', fifo: 'p' }
const DEVICE_LETTERS = { character: 'c', block: 'b' }

/**
 * Formats `mode` as `ls` does: a setuid, setgid or sticky bit replaces the `x`, in upper case if `x` is not set.
 * @param {number} mode
 */
function formatPermissions(mode) {
  const groups = [...'sst'].map((special, index) => {
    const bits = mode >> (6 - 3 * index)
    const [withX, withoutX] = mode & (0o4000 >> index) ? [special, special.toUpperCase()] : 'x-'
    return (bits & 4 ? 'r' : '-') + (bits & 2 ? 'w' : '-') + (bits & 1 ? withX : withoutX)
  })
  return groups.join('')
}

/** @type {(entry: ArchiveEntry) => string} */
const formatShortLine = ({ displayPath, type }) => displayPath + (type === 'folder' ? '/' : '')

/**
 * @param {ArchiveEntry} entry
 * @returns {string}
 */
function formatLongLine(entry) {
  const { type, mode, size, modified, uid, gid, user, group, displayTarget, device } = entry
  const owner = `${user ?? uid ?? '?'}/${group ?? gid ?? '?'}`
  const time = modified.toISOString().slice(0, -5).replace('T', ' ')
  const link = displayTarget === undefined ? '' : ` ${type === 'symlink' ? '->' : 'link to'} ${displayTarget}`
  const letter = device ? DEVICE_LETTERS[device.kind] : (TYPE_LETTERS[type] ?? '?')
  const sizeOrNumbers = device ? `${device.major},${device.minor}` : String(size)
  const columns = [letter + formatPermissions(mode), owner.padEnd(17), sizeOrNumbers.padStart(12), time]
  return `${columns.join(' ')} ${formatShortLine(entry)}${link}`
}

/**
 * A backslash in `path` is either literal or escapes a non-UTF-8 byte, so only such a name needs `displayPath`.
 * @param {ArchiveEntry} entry
 */
const toJsonEntry = (entry) => ({
  ...entry,
  displayPath: entry.path.includes('\\') ? entry.displayPath : undefined,
  displayTarget: entry.target?.includes('\\') ? entry.displayTarget : undefined,
})

/**
 * @param {string} archive
 * @param {string[]} paths
 * @param {ReadFlags & PatternFlags & { long?: boolean }} flags
 * @returns {Promise<number>}
 */
export async function runCommand(archive, paths, flags) {
  const [input] = resolveInputs([archive], { containers: true })
  const selection = parseSelection(paths, flags)
  const { listArchive } = await import('../../archive/list-archive.js')
  const stdout = getStandardStream('stdout')
  const failures = new FailureReporter(flags)
  /** @type {(error: Error, path: string) => void} */
  const onError = (error, path) => failures.add(path, error)
  const options = { ...(await loadLibraryOptions(flags)), ...selection, onError, onWarning: warn }
  for await (const entry of listArchive(await resolveSource(input), options)) {
    if (flags.json) printJson(toJsonEntry(entry))
    else print((flags.long ? formatLongLine : formatShortLine)(entry))
    if (stdout.writableNeedDrain) await once(stdout, 'drain')
  }
  return failures.exitCode
}
