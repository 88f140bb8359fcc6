// Exclusion filters for packing: patterns, ignore files and cache tags.

import fs from 'node:fs'
import { posix } from 'node:path'
import { ChunkcryptError, getErrorMessage, quote } from '../../errors.js'
import { toIoError } from '../../fs/io-errors.js'
import { withNativePath, toRawName, formatPath, normalizePath } from '../../fs/names.js'
import { joinChildPath } from '../../fs/walk.js'
import { Patterns } from '../patterns.js'
import { getInputPrefixes, toMatchPrefix, toPrefix } from './input-prefixes.js'
import { checkPatternsAreNotAliases } from './pattern-aliases.js'

/** @import { Ignore } from 'ignore' */
/** @import { RawName } from '../../fs/names.js' */
/** @import { DirectoryChild, WalkEntry } from '../../fs/walk.js' */

/**
 * @typedef {object} ExclusionRules
 * @property {string[]} exclude
 * @property {boolean} [excludeCaches]
 * @property {string[]} ignoreFiles
 * @property {(message: string) => void} [onWarning]
 */

/** @typedef {(directory: WalkEntry, children: DirectoryChild[]) => DirectoryChild[]} Filter Must be called on directories in walk order. */

/** From the Cache Directory Tagging Specification. */
export const CACHE_TAG = { name: 'CACHEDIR.TAG', signature: 'Signature: 8a477f597d28d172789f06886806bc55' }
const MAX_IGNORE_FILE_BYTES = 16 * 2 ** 20
/** Matches an ignore rule that has the path component `.git` or `.git*`. */
const GIT_DIRECTORY_RULE_PATTERN = /(^!?|\/)\.git\*?(\/|[ \t\r]*$)/

/** @type {(name: RawName) => string} */
const normalizeName = (name) => formatPath(name).normalize()

/** @type {(name: RawName) => RawName} Git matches the bytes of a name, which it precomposes only on macOS. */
const toGitName = (name) => (process.platform === 'darwin' ? toRawName(normalizeName(name)) : name)

/**
 * Matches each pattern against several forms of an entry's path: the archive name, the path as passed, and the absolute
 * path. A wildcard must not match a component that the user did not type: inside `buildbot/`, `. --exclude 'build*'` would
 * otherwise exclude everything. A form with such components is only matched by patterns that start with a literal one.
 * @param {string[]} patterns
 * @param {string} directory As passed by the caller.
 * @param {RawName} top The directory's name in the archive.
 * @returns {Filter}
 */
function createPatternFilter(patterns, directory, top) {
  const archivePrefix = toMatchPrefix(toPrefix(formatPath(top)))
  const { passedPrefix, absolutePrefixes } = getInputPrefixes(directory)
  const inputPrefix = toMatchPrefix(passedPrefix)
  const typedPart = inputPrefix.replace(/^(.*\/)?\.\.\//s, '')
  // A lone slash stands for a directory with no name, so that `*/cache` still matches just below `.`, as it does in tar.
  const typedPrefix = `/${typedPart}`.endsWith(`/${archivePrefix}`) ? archivePrefix : `/${typedPart}`
  const pathPatterns = patterns.filter((pattern) => /^(?![*?[]).*\/./s.test(pattern))
  const literalPrefixPatterns = pathPatterns.filter(
    (pattern) => /^(?:[^/*?[\\]|\\.)+\//s.test(normalizePath(pattern)) || /^\/\*\//.test(pattern),
  )
  const pathForms = [
    { prefix: typedPrefix, patterns: new Patterns(patterns) },
    { prefix: archivePrefix, patterns: new Patterns(typedPrefix === archivePrefix ? [] : literalPrefixPatterns) },
    { prefix: inputPrefix, patterns: new Patterns(pathPatterns, { anchored: true }) },
    ...absolutePrefixes.map((absolutePrefix) => ({
      prefix: toMatchPrefix(absolutePrefix),
      patterns: new Patterns(literalPrefixPatterns, { anchored: true }),
    })),
  ].filter(({ patterns }) => !patterns.isEmpty)
  return ({ name }, children) =>
    children.filter((child) => {
      const path = normalizeName(name ? `${name}/${child.name}` : child.name)
      return !pathForms.some(({ prefix, patterns }) => patterns.matches(prefix + path))
    })
}

/**
 * A pattern such as `build*` also matches `buildbot/data`, because `*` matches slashes. That must not exclude an input.
 * @param {Patterns} patterns
 * @param {string} prefix From `getInputPrefixes`.
 * @returns {boolean} Whether a pattern matches that input but not its parent.
 */
function matchesLastComponent(patterns, prefix) {
  const normalizedPath = toMatchPrefix(prefix).slice(0, -1)
  if (['', '..'].includes(posix.basename(normalizedPath))) return false
  const parent = posix.dirname(normalizedPath)
  const parentMatches = parent === '.' ? [] : patterns.findMatches(parent)
  return patterns.findMatches(normalizedPath).some((pattern) => !parentMatches.includes(pattern))
}

/**
 * Applies the patterns to the inputs themselves, which may come from a shell glob. A sole input is deliberate. An input is
 * not matched by its name in the archive, since `/media` must not exclude `/srv/media`.
 * @param {string[]} paths
 * @param {string[]} patterns
 * @returns {{ included: string[], warnings: string[] }} There is one warning for each excluded input.
 */
export function selectInputs(paths, patterns) {
  checkPatternsAreNotAliases(paths, patterns)
  if (paths.length === 1 || patterns.length === 0) return { included: paths, warnings: [] }
  const absolutePatterns = new Patterns(patterns.filter((pattern) => pattern.startsWith('/')))
  const relativePatterns = new Patterns(patterns.filter((pattern) => !pattern.startsWith('/')))
  const { included, excluded = [] } = Object.groupBy(paths, (path) => {
    const { passedPrefix, absolutePrefixes } = getInputPrefixes(path)
    const isExcluded =
      matchesLastComponent(relativePatterns, passedPrefix) ||
      absolutePrefixes.some((prefix) => matchesLastComponent(absolutePatterns, prefix))
    return isExcluded ? 'excluded' : 'included'
  })
  if (!included)
    throw new ChunkcryptError('EMPTY_INPUT', 'Every input matches an exclude pattern, so nothing was written.')
  return {
    included,
    warnings: excluded.map((path) => `The input ${quote(path)} matches an exclude pattern, and is left out.`),
  }
}

/**
 * @param {RawName} path
 * @param {number} maxLength
 * @returns {Buffer} The start of the file. It is empty for anything but a regular file, such as a named pipe.
 */
function readFilePrefix(path, maxLength) {
  const stats = withNativePath(path, (resolvedPath) => fs.statSync(resolvedPath))
  if (!stats.isFile()) return Buffer.alloc(0)
  const fd = withNativePath(path, (resolvedPath) =>
    fs.openSync(resolvedPath, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK),
  )
  try {
    const bytes = Buffer.alloc(Math.min(maxLength, stats.size))
    return bytes.subarray(0, fs.readSync(fd, bytes))
  } finally {
    fs.closeSync(fd)
  }
}

/**
 * As in tar, a cache keeps its directory and its tag, so that it is still marked as a cache after a restore. The tag of
 * an input is ignored, because the caller named that directory, and one file must not exclude a whole backup.
 * @type {Filter}
 */
function filterCacheDirectory({ name: directoryName, path }, children) {
  const tag = directoryName && children.find(({ name }) => name === CACHE_TAG.name)
  if (!tag) return children
  try {
    const start = readFilePrefix(joinChildPath(path, tag.name), CACHE_TAG.signature.length)
    return start.toString('latin1') === CACHE_TAG.signature ? [tag] : children
  } catch {
    // The directory is then stored in full, and the tag is reported like any other file that cannot be read.
    return children
  }
}

/**
 * An unusable file contributes no rules, so a failure never excludes data.
 * @param {RawName} path
 * @param {ExclusionRules['onWarning']} onWarning
 * @returns {RawName} One character per byte, because `?` and a set in brackets match one byte in git.
 */
function readIgnoreFile(path, onWarning) {
  let reason
  try {
    const bytes = readFilePrefix(path, MAX_IGNORE_FILE_BYTES + 1)
    if (bytes.length > MAX_IGNORE_FILE_BYTES) reason = `${quote(formatPath(path))} is larger than 16 MiB.`
    else if (bytes.includes(0)) reason = `${quote(formatPath(path))} is not UTF-8 text. Save it as that.`
    else return bytes.toString('latin1').replace(/^\xef\xbb\xbf/, '')
  } catch (error) {
    reason = getErrorMessage(toIoError(error, 'read', formatPath(path)))
  }
  onWarning?.(`${reason} Its rules are not applied.`)
  return ''
}

/**
 * Git never applies a `.gitignore` to `.git`, where common rules such as `tags` and `*.pack` would corrupt the repository.
 * @param {RawName} fileName The name of an ignore file.
 * @param {string} text Its contents.
 * @returns {string[]} The rules that apply to `.git` and its contents.
 */
const selectGitDirectoryRules = (fileName, text) =>
  text.split(/\r?\n/).filter((rule) => fileName !== '.gitignore' || GIT_DIRECTORY_RULE_PATTERN.test(rule))

/**
 * Applies git's rules: an ignore file covers its own directory and all below it, and the deepest file that has a matching
 * rule decides.
 * @param {ExclusionRules} rules
 * @returns {Promise<Filter>}
 */
async function createIgnoreFileFilter({ ignoreFiles, onWarning }) {
  const { default: ignore } = await import('ignore')
  const createMatcher = () => ignore({ ignorecase: false, allowRelativePaths: true })
  const fileNames = ignoreFiles.map(toRawName)
  /** @type {{ prefix: string, rules: Ignore, gitDirectoryRules: Ignore }[]} The ignore files above the current directory, deepest first. */
  let levels = []

  /**
   * @param {string} prefix That of the current directory.
   * @param {boolean} isGitPath Whether the paths to test have the component `.git`.
   */
  const createLevelMatchers = (prefix, isGitPath) =>
    levels.map((level) => {
      const rules = isGitPath ? level.gitDirectoryRules : level.rules
      const relativePrefix = prefix.slice(level.prefix.length)
      // If these rules ignore the current directory, a deeper file re-included it, so they must not ignore its contents.
      if (relativePrefix && createMatcher().add(rules).ignores(relativePrefix))
        rules.add(`!/${relativePrefix.replace(/[\\*?[]/g, '\\$&')}`)
      // A matcher caches every path that it tests, so each directory gets a new one to bound memory use.
      return { relativePrefix, matcher: createMatcher().add(rules) }
    })

  return (directory, children) => {
    const prefix = directory.name && `${toGitName(directory.name)}/`
    levels = levels.filter((level) => prefix.startsWith(level.prefix))
    // Git does not follow a `.gitignore` that is a symbolic link.
    const ownFiles = fileNames.filter((name) =>
      children.some((child) => child.name === name && (name !== '.gitignore' || child.isFile())),
    )
    if (ownFiles.length > 0) {
      const level = { prefix, rules: createMatcher(), gitDirectoryRules: createMatcher() }
      for (const name of ownFiles) {
        const text = readIgnoreFile(joinChildPath(directory.path, name), onWarning)
        level.rules.add(text)
        level.gitDirectoryRules.add(selectGitDirectoryRules(name, text))
      }
      levels.unshift(level)
    }
    const matchers = createLevelMatchers(prefix, `/${prefix}`.includes('/.git/'))
    return children.filter((child) => {
      for (const { relativePrefix, matcher } of child.name === '.git' ? createLevelMatchers(prefix, true) : matchers) {
        const { ignored, unignored } = matcher.test(
          relativePrefix + toGitName(child.name) + (child.isDirectory() ? '/' : ''),
        )
        if (ignored || unignored) return unignored
      }
      return true
    })
  }
}

/**
 * @param {{ path: string, top: RawName }} root A directory as passed by the caller, and its name in the archive.
 * @param {ExclusionRules} rules
 * @returns {Promise<Filter>} A filter that returns the children to store.
 */
export async function createExclusionFilter({ path, top }, rules) {
  /** @type {Filter[]} */
  const filters = []
  if (rules.ignoreFiles.length > 0) filters.push(await createIgnoreFileFilter(rules))
  if (rules.excludeCaches) filters.push(filterCacheDirectory)
  if (rules.exclude.length > 0) filters.push(createPatternFilter(rules.exclude, path, top))
  // Each filter receives all children, so an ignore file or cache tag applies even if it is itself excluded.
  return (directory, children) =>
    filters.reduce((kept, filter) => {
      const passed = new Set(filter(directory, children))
      return kept.filter((child) => passed.has(child))
    }, children)
}
