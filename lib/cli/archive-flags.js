// Archive and compression flags, and the sources that they build from a command's inputs.

import { readFile } from 'node:fs/promises'
import { basename } from 'node:path'
import { InvalidArgumentError, Option } from 'commander'
import { leaveOutSigningKey } from '../container/upstream.js'
import { toAbsolutePath } from '../fs/directory-path.js'
import { formatPath } from '../fs/names.js'
import { UsageError } from './failures.js'
import {
  addFlagDependency,
  collectValues,
  createIntegerParser,
  createAllowChangedOption,
  parseTextFlag,
} from './flags.js'
import { warn } from './terminal.js'

/** @import { Command } from 'commander' */
/** @import { compress } from '../archive/index.js' */

/** @typedef {{ include?: string[], exclude?: string[] }} PatternFlags */

/**
 * @typedef {object} ArchiveFlags
 * @property {boolean} [compress]
 * @property {boolean} [zstd]
 * @property {number} [level]
 * @property {string[]} [exclude]
 * @property {string[]} [excludeFrom]
 * @property {boolean} [excludeCaches]
 * @property {string[]} [ignoreFile]
 * @property {boolean} [xattrs] False with --no-xattrs.
 * @property {boolean} [quiet]
 * @property {boolean} [oneFileSystem]
 * @property {boolean} [keepGoing]
 * @property {boolean} [keepPaths]
 * @property {boolean} [allowChanged]
 * @property {boolean} [failIfEmpty]
 * @property {number} [threads]
 */

const COMPRESSIONS = /** @type {const} */ ({
  gzip: { format: 'gzip', suffix: '.gz', type: 'application/gzip', maxLevel: 9 },
  zstd: { format: 'zstd', suffix: '.zst', type: 'application/zstd', maxLevel: 19 },
})

/** @param {ArchiveFlags} flags */
const getCompression = ({ compress, zstd }) => (zstd ? COMPRESSIONS.zstd : compress ? COMPRESSIONS.gzip : undefined)

/** Metadata is limited to 64 KiB, and a command can have thousands of inputs. */
const MAX_SOURCES_BYTES = 16 * 1024

/** @type {(value: string, earlier?: string[]) => string[]} */
const collectText = (value, previous) => collectValues(parseTextFlag(value), previous)

/** @type {(value: string, earlier?: string[]) => string[]} */
function collectFileName(value, previous) {
  if (basename(value) === value) return collectText(value, previous)
  throw new InvalidArgumentError('Expected a file name such as .gitignore, not a path.')
}

/**
 * Adds the flags with which `encrypt` writes an archive.
 * @param {Command} command
 * @returns {Command}
 */
export function addArchiveFlags(command) {
  return addFlagDependency(command, '--level', ['--zstd', '--compress'])
    .option('--zstd', 'compress the data with zstd first, on all cores')
    .addOption(new Option('--compress', 'the same with gzip, which is slower').conflicts('zstd'))
    .option(
      '--level <n>',
      'up to 19 for zstd (default: 3), or 9 for gzip (default: 6)',
      createIntegerParser(1, COMPRESSIONS.zstd.maxLevel),
    )
    .option('--exclude <pattern>', 'leave out of a directory what matches, as tar does (repeatable)', collectText)
    .option('--exclude-from <file>', 'the same for each line of a file (repeatable)', collectText)
    .option('--exclude-caches', 'leave out the contents of each directory that a CACHEDIR.TAG marks')
    .option('--ignore-file <name>', "follow each file of this name, by git's rules (repeatable)", collectFileName)
    .option('--no-xattrs', 'do not store extended attributes and ACLs')
    .option('--one-file-system', 'do not go into other file systems below a directory')
    .option('--keep-going', 'name the files that change, vanish or cannot be read, go on, and exit with 5')
    .addOption(createAllowChangedOption())
    .option('--keep-paths', 'name each input by its path as given, as tar does, and not by its last part')
}

/**
 * Adds the argument and the flags with which `list` and `extract` select entries.
 * @param {Command} command
 * @returns {Command}
 */
export function addSelectionFlags(command) {
  return command
    .argument('[path...]', 'only these files or directories, as "list" shows them')
    .option('--include <pattern>', 'only what matches, such as "*.conf" (repeatable)', collectText)
    .option('--exclude <pattern>', 'nothing that matches (repeatable)', collectText)
}

/**
 * @param {string[]} paths
 * @param {PatternFlags} flags
 */
export function parseSelection(paths, { include, exclude }) {
  if (paths.includes('')) throw new UsageError('A path argument is empty. Check for an unset shell variable.')
  return { paths: paths.length > 0 ? paths : undefined, include, exclude }
}

/**
 * Throws if a directory-only flag is set and no input is a directory, which usually indicates a wrong path, or if
 * --level is invalid for the compression format.
 * @param {ArchiveFlags} flags
 * @param {{ hasDirectory: boolean }} inputs
 */
export function checkArchiveFlags(flags, { hasDirectory }) {
  const compression = getCompression(flags)
  if (flags.level && compression && flags.level > compression.maxLevel)
    throw new UsageError(
      `--level is at most ${compression.maxLevel} for ${compression.format}, but got ${flags.level}.`,
    )
  const directoryFlags = {
    exclude: flags.exclude,
    'exclude-from': flags.excludeFrom,
    'exclude-caches': flags.excludeCaches,
    'ignore-file': flags.ignoreFile,
    'no-xattrs': flags.xattrs === false,
    'one-file-system': flags.oneFileSystem,
    'keep-going': flags.keepGoing,
    'keep-paths': flags.keepPaths,
    'allow-changed': flags.allowChanged,
  }
  const [flag] = Object.entries(directoryFlags).find(([, value]) => value) ?? []
  if (flag && !hasDirectory)
    throw new UsageError(`--${flag} applies to directories, but no input is a directory. Check the path.`)
}

/** @type {(input: { isDirectory: boolean }, flags: ArchiveFlags) => string} Returns the suffix that precedes `.ccr`. */
export const getArchiveSuffix = ({ isDirectory }, flags) =>
  (isDirectory ? '.tar' : '') + (getCompression(flags)?.suffix ?? '')

/**
 * Reads an --exclude-from file, one pattern per line. As in tar, blank lines and trailing whitespace are ignored, and
 * there is no comment syntax.
 * @param {string} path
 * @returns {Promise<string[]>}
 */
async function readPatterns(path) {
  const text = await readFile(path, 'utf8').catch((error) => {
    throw new UsageError(`--exclude-from cannot read ${JSON.stringify(path)} (${error.code}). Check the path.`)
  })
  if (/[\0\ufffd]/.test(text)) throw new UsageError(`${JSON.stringify(path)} is not UTF-8 text. Save it as UTF-8.`)
  return text
    .replace(/^\ufeff/, '')
    .split(/[\r\n]/)
    .map((line) => line.trimEnd())
    .filter(Boolean)
}

/**
 * Reads each --exclude-from file, and applies all patterns to the inputs. Call it only once, because a file may be a pipe.
 * @param {string[]} inputs
 * @param {ArchiveFlags} flags
 * @returns {Promise<{ exclude: string[], includedInputs: string[] }>} `exclude` has the patterns of both flags.
 */
export async function resolveExclusions(inputs, { exclude = [], excludeFrom = [] }) {
  const patterns = [...exclude, ...(await Promise.all(excludeFrom.map(readPatterns))).flat()]
  if (patterns.length === 0) return { exclude: patterns, includedInputs: inputs }
  const { selectInputs } = await import('../archive/packing/exclusions.js')
  const { included, warnings } = selectInputs(inputs, patterns)
  for (const warning of warnings) warn(warning)
  return { exclude: patterns, includedInputs: included }
}

/**
 * Returns the application metadata that records the path of each input.
 * @param {{ path: string, top: string }[]} roots
 */
function describeSources(roots) {
  let byteCount = 0
  const sources = roots
    .map(({ path, top }) => ({ name: formatPath(top) || '.', path: toAbsolutePath(path) }))
    .filter((source) => (byteCount += Buffer.byteLength(JSON.stringify(source))) <= MAX_SOURCES_BYTES)
  return { sources, ...(sources.length < roots.length && { omittedSources: roots.length - sources.length }) }
}

/**
 * Creates the tar stream that `encrypt` uses as its source.
 * @param {string[]} paths The inputs of one archive.
 * @param {ArchiveFlags & { sign?: string }} flags `exclude` must come from `resolveExclusions`.
 * @param {{ output: unknown }} job `output` is excluded from the archive. So is the signing key, or every reader could sign.
 * @returns `problems` and `skipped` are populated as `source` is read.
 */
export async function createDirectorySource(paths, flags, { output }) {
  const { packFolders } = await import('../archive/pack-directories.js')
  const { nameRoots } = await import('../archive/packing/roots.js')
  const compression = getCompression(flags)
  const { level, threads, exclude, failIfEmpty, oneFileSystem, keepGoing } = flags
  /** @type {{ path: string, code?: string, message: string }[]} */
  const problems = []
  /** @type {(error: Error & { code?: string }, path: string) => void} */
  function onError({ code, message }, path) {
    problems.push({ path, code, message })
    warn(message)
  }
  /** @type {{ path: string, reason: string }[]} */
  const skipped = []
  const isLocal = typeof output === 'string' || (output instanceof Object && 'fd' in output)
  const source = packFolders(paths, {
    compress: compression && { format: compression.format, level, threads },
    exclude,
    excludeCaches: flags.excludeCaches,
    ignoreFiles: flags.ignoreFile,
    xattrs: flags.xattrs,
    failIfEmpty,
    oneFileSystem,
    keepPaths: flags.keepPaths,
    allowChanged: flags.allowChanged,
    leaveOut: isLocal ? [/** @type {string | { fd: number }} */ (output)] : [],
    onError: keepGoing ? onError : undefined,
    onSkip({ path, reason, message }) {
      skipped.push({ path, reason })
      // A socket has no data to lose, so --quiet suppresses this warning.
      if (!flags.quiet || reason !== 'socket') warn(message)
    },
    onWarning: warn,
  })
  if (flags.sign !== undefined) leaveOutSigningKey(source, [flags.sign])
  const stem = paths.length > 1 ? 'archive' : basename(toAbsolutePath(paths[0])) || 'root'
  const metadata = {
    name: stem + getArchiveSuffix({ isDirectory: true }, flags),
    type: compression?.type ?? 'application/x-tar',
    modified: new Date(),
    user: describeSources(nameRoots(paths, flags)),
  }
  return { source, metadata, problems, skipped }
}

/**
 * @template {Parameters<typeof compress>[0]} Source
 * @template {{ name?: string, type?: string }} Metadata
 * @param {Source} source
 * @param {Metadata | undefined} metadata
 * @param {ArchiveFlags} flags
 * @returns The source and its metadata, which are unchanged without compression.
 */
export async function createCompressedSource(source, metadata, flags) {
  const compression = getCompression(flags)
  if (!compression) return { source, metadata }
  const { format, suffix, type } = compression
  const { compress } = await import('../archive/compress.js')
  return {
    source: compress(source, { format, level: flags.level, threads: flags.threads, failIfEmpty: flags.failIfEmpty }),
    metadata: { ...metadata, name: metadata?.name && metadata.name + suffix, type },
  }
}
