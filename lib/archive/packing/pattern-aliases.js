// Patterns match text, so one that reaches an input through a symbolic link or `..` excludes nothing. Resolving it could
// omit data instead: `/data/www/*` may be listed because `/var/www`, a link to that directory, is the input. So it is refused.

import { posix } from 'node:path'
import { quote } from '../../errors.js'
import { tryResolveRawPath } from '../../fs/directory-path.js'
import { getInputPrefixes, toPrefix } from './input-prefixes.js'

/** The leading directories of a pattern that starts with `/` or `../`, up to the first that has a wildcard. */
const LITERAL_DIRECTORY_PATTERN = /^(?:(?:\.\/)*\.\.)?\/(?:[^/*?[\\]*\/(?=.))*/s

/**
 * @param {string} path
 * @returns {string | undefined} The real path with a final slash, or undefined if `path` does not exist.
 */
function resolveDirectory(path) {
  const realPath = tryResolveRawPath(path)
  return realPath && toPrefix(realPath.toString())
}

/**
 * Throws if a pattern names a path below an input, but starts with none of the inputs' spellings.
 * @param {string[]} paths The inputs.
 * @param {string[]} patterns
 */
export function checkPatternsAreNotAliases(paths, patterns) {
  const pathPatterns = patterns.filter((pattern) => LITERAL_DIRECTORY_PATTERN.test(pattern))
  if (pathPatterns.length === 0) return
  const inputs = paths.map((path) => {
    const { passedPrefix, absolutePrefixes } = getInputPrefixes(path)
    return {
      realPrefix: resolveDirectory(path),
      prefixes: [...absolutePrefixes, passedPrefix],
      // A leading slash also anchors a pattern to the input's name in the archive.
      archivePrefixes: [posix.basename(path), path].map((name) => posix.join('/', name, '/')),
    }
  })
  for (const pattern of pathPatterns) {
    const directory = LITERAL_DIRECTORY_PATTERN.exec(pattern)?.[0] ?? ''
    const text = toPrefix(directory)
    const isBelow = (/** @type {string} */ prefix) =>
      text.startsWith(prefix) && !text.slice(prefix.length).split('/').includes('..')
    if (inputs.some(({ prefixes }) => prefixes.some(isBelow))) continue
    const realDirectory = resolveDirectory(directory) ?? ''
    for (const { realPrefix, prefixes, archivePrefixes } of inputs) {
      if (!realPrefix || !realDirectory.startsWith(realPrefix)) continue
      const relativePattern = realDirectory.slice(realPrefix.length) + pattern.slice(directory.length)
      if ([...prefixes, ...archivePrefixes].some((prefix) => patterns.includes(prefix + relativePattern))) continue
      const error = new RangeError(
        `The exclude pattern ${quote(pattern)} reaches an input by another path, so it would exclude nothing. ` +
          `Write ${quote(prefixes[0] + relativePattern)}, or remove it.`,
      )
      throw Object.assign(error, { code: 'USAGE' })
    }
  }
}
